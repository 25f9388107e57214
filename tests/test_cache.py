import errno
import os
import subprocess
import sys

import pytest

import tritium
import tritium.language as tl
from tritium import knobs
from tritium.compiler import ASTSource
from tritium.runtime.cache import FileCacheManager

SIMULATE = [sys.executable, "-m", "tritium", "--simulate", "cuda:80"]
SCRIPT = """
import sys
import numpy as np
import tritium
import tritium.language as tl

@tritium.jit
def put(out):
    tl.store(out, VALUE)

VALUE = tl.constexpr(int(sys.argv[1]))
out = np.zeros(1, np.int32)
put[(1,)](out)
print(out[0], any(name in sys.modules for name in ("llvmlite.binding", "tritium.ir.tile", "tritium.language.ops")))
"""


@tritium.jit
def put(out):
    tl.store(out, 1)


@pytest.fixture
def hits(tmp_path):
    seen = []
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = str(tmp_path / "cache")
        knobs.compilation.listener = lambda cache_hit, **_: seen.append(cache_hit)
        yield seen


def build(**options):
    return tritium.compile(ASTSource(put, {"out": "*i32"}), "cuda:80", options)


def test_an_entry_holds_the_whole_kernel(hits):
    first, second = build(), build()
    assert hits == [False, True]
    assert (first.asm.made, first.launch, first.metadata) == (second.asm.made, second.launch, second.metadata)


def test_options_and_switches_are_in_the_key(hits):
    hashes = {build().hash, build(num_warps=2).hash}
    knobs.compilation.disable_line_info = True
    assert len(hashes | {build().hash}) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"st.", b"ld.")]
)
def test_a_damaged_entry_is_made_again(hits, tmp_path, damage):
    ptx = build().asm["ptx"]
    (entry,) = tmp_path.glob("cache/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert build().asm["ptx"] == build().asm["ptx"] == ptx
    assert hits == [False, False, True]


def test_a_folder_that_cannot_be_made_costs_a_warning(hits, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    with pytest.warns(UserWarning, match="cannot write to its cache"):
        assert "st.global" in build().asm["ptx"]


def test_a_write_that_fails_leaves_nothing(hits, tmp_path, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with pytest.warns(UserWarning, match="No space left"):
        build()
    assert not list(tmp_path.glob("cache/*/*"))


def test_a_users_manager_sees_the_files(hits):
    class Recording(FileCacheManager):
        def put(self, data, filename, binary=True):
            hits.append(filename)
            return super().put(data, filename, binary)

    knobs.cache.manager_class = Recording
    build()
    assert hits[0] == "kernel.tritium"


def run_at_once(tmp_path, values):
    script = tmp_path / "script.py"
    if not script.exists():
        script.write_text(SCRIPT)
    started = [subprocess.Popen([*SIMULATE, script, str(value)], stdout=subprocess.PIPE) for value in values]
    return [process.communicate()[0].decode().split() for process in started]


def test_a_later_process_loads_no_compiler_and_sees_a_changed_global(hits, tmp_path):
    assert run_at_once(tmp_path, [123]) == [["123", "True"]]
    assert run_at_once(tmp_path, [123, 1234]) == [["123", "False"], ["1234", "True"]]


@pytest.mark.full
def test_sixteen_processes_share_one_entry(hits, tmp_path):
    assert [value for value, _ in run_at_once(tmp_path, [7] * 16)] == ["7"] * 16
    assert len(list(tmp_path.glob("cache/*/*"))) == 1
