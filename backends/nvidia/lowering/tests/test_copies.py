"""What `cp.async` must not be given."""

import tritium
import tritium.language as tl
from tritium.compiler import ASTSource


@tritium.jit
def sum_rows(source, target, rows):
    columns = tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.float32)
    for row in tl.range(rows, num_stages=3):
        total += tl.load(source + row * 1024 + columns, eviction_policy="evict_first")
    tl.store(target + columns, total)


def test_an_asynchronous_copy_has_no_cache_hint():
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(2)}
    source = ASTSource(sum_rows, {"source": "*fp32", "target": "*fp32", "rows": "i32"}, attrs=aligned)
    ptx = tritium.compile(source, target="cuda:90").asm["ptx"]
    copies = [line for line in ptx.splitlines() if "cp.async.cg" in line]
    assert copies and not any("cache_hint" in line for line in copies)
