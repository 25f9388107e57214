"""Atomic operations."""

import functools

import numpy as np

import tritium as triton
import tritium.language as tl
from tritium.tools.conformance.registry import case
from tritium.tools.conformance.source import define
from tritium.tools.conformance.values import WARPS, assert_same, blank, is_float, sample, whole

UPDATES = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "xchg": lambda old, new: new,
}
KINDS = (
    *(("add", dtype) for dtype in ("float32", "float16", "bfloat16", "float64")),
    *((name, dtype) for name in ("max", "min", "xchg") for dtype in ("float32", "float64")),
    *((name, dtype) for name in UPDATES for dtype in ("int32", "uint64")),
    *((name, dtype) for name in ("max", "min") for dtype in ("uint32", "int64")),
)


def require_width(device, dtype):
    device.require({2: "atomics_16bit", 4: "atomics", 8: "atomics_64bit"}[np.dtype(dtype).itemsize])


def operands(device, dtype, shape):
    require_width(device, dtype)
    return whole(device.random, dtype, shape) if is_float(dtype) else sample(device.random, dtype, shape)


@case(kind=KINDS, size=(512, 8))
def update_and_old_value(device, kind, size):
    name, dtype = kind
    kernel = define(f"""
@triton.jit
def kernel(cells, old, x, limit):
    index = tl.arange(0, {size})
    found = tl.atomic_{name}(cells + index, tl.load(x + index), mask=index < limit)
    tl.store(old + index, found, mask=index < limit)
""")
    cells, x, old = operands(device, dtype, size), operands(device, dtype, size), blank(dtype, size)
    before, limit = cells.copy(), size - 3
    device.launch(kernel, 1, cells, old, x, limit)
    assert_same(cells, np.concatenate([UPDATES[name](before, x)[:limit], before[limit:]]))
    assert_same(old[:limit], before[:limit], "the old value")


@case(kind=[kind for kind in KINDS if kind[0] != "xchg"], warps=WARPS[:2])
def contended(device, kind, warps):
    """Four programs, and eight rows of each, meet in one row of cells."""
    name, dtype = kind
    kernel = define(f"""
@triton.jit
def kernel(cells, x):
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 32)[None, :]
    tl.atomic_{name}(cells + column + 0 * row, tl.load(x + (tl.program_id(0) * 8 + row) * 32 + column), sem="relaxed")
""")
    cells, x = operands(device, dtype, 32), operands(device, dtype, (32, 32))
    expected = functools.reduce(UPDATES[name], x, cells)
    device.launch(kernel, 4, cells, x, num_warps=warps)
    assert_same(cells, expected)


@triton.jit
def _tickets(counter, seen, SEM: tl.constexpr, SCOPE: tl.constexpr):
    ticket = tl.atomic_add(counter, 1, sem=SEM, scope=SCOPE)
    tl.store(seen + ticket * 256 + tl.arange(0, 256), ticket)


@case("atomics", sem=("acq_rel", "relaxed", "acquire", "release"), scope=("gpu", "sys", "cta"), warps=WARPS[:3])
def scalar_runs_once(device, sem, scope, warps):
    programs = 1 if scope == "cta" else 6
    counter, seen = np.zeros(1, "int32"), blank("int32", (programs, 256))
    device.launch(_tickets, programs, counter, seen, sem, scope, num_warps=warps)
    assert_same(counter, programs)
    assert_same(seen, np.arange(programs)[:, None])


@triton.jit
def _after_reduction(cells, spread, x):
    row, column = tl.arange(0, 16), tl.arange(0, 64)
    old = tl.atomic_add(cells + row, tl.sum(tl.load(x + row[:, None] * 64 + column[None, :]), 1))
    tl.store(spread + row[:, None] * 64 + column[None, :], old[:, None])


@case("atomics", warps=WARPS)
def replicated_values_count_once(device, warps):
    x, cells, spread = whole(device.random, "int32", (16, 64)), np.arange(16, dtype="int32"), blank("int32", (16, 64))
    device.launch(_after_reduction, 1, cells, spread, x, num_warps=warps)
    assert_same(cells, np.arange(16) + x.sum(1))
    assert_same(spread, np.arange(16)[:, None])


@triton.jit
def _swap(cells, old, compare, x, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.store(old + index, tl.atomic_cas(cells + index, tl.load(compare + index), tl.load(x + index)))


@case(dtype=("int32", "int64", "float32", "float16"), size=(256, 4))
def compare_and_swap(device, dtype, size):
    require_width(device, dtype)
    cells, compare, x = (whole(device.random, dtype, size, 1) for _ in range(3))
    before, old = cells.copy(), blank(dtype, size)
    device.launch(_swap, 1, cells, old, compare, x + 5, size)
    assert_same(cells, np.where(before == compare, x + 5, before))
    assert_same(old, before)


@triton.jit
def _locked(total, lock):
    index = tl.arange(0, 256)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + index, tl.load(total + index) + index)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@case("atomics", warps=WARPS[:3])
def spin_lock(device, warps):
    total = np.zeros(256, "int32")
    device.launch(_locked, 12, total, np.zeros(1, "int32"), num_warps=warps)
    assert_same(total, 12 * np.arange(256))


@triton.jit
def _load_and_store(cells, out, x):
    index = tl.arange(0, 128)
    tl.store(out + index, tl.atomic_load(cells + index, sem="acquire"))
    tl.atomic_store(cells + index, tl.load(x + index), mask=index < 100, sem="release")


@case(dtype=("int32", "float32", "int64"))
def load_and_store(device, dtype):
    cells, x, out = operands(device, dtype, 128), operands(device, dtype, 128), blank(dtype, 128)
    before = cells.copy()
    device.launch(_load_and_store, 1, cells, out, x)
    assert_same(out, before)
    assert_same(cells, np.concatenate([x[:100], before[100:]]))


@triton.jit
def _relay(values, tickets, turn):
    """A program waits only for one that took its ticket earlier, and so is running already."""
    ticket = tl.atomic_add(tickets, 1)
    index = tl.arange(0, 128)
    tl.atomic_poll(turn, ticket)
    tl.store(values + (ticket + 1) * 128 + index, tl.load(values + ticket * 128 + 127 - index) + 1)
    tl.debug_barrier()
    tl.atomic_store(turn, ticket + 1, sem="release")


@triton.jit
def _poll_each(flags, out, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.store(out + index, tl.atomic_poll(flags + index, index % 3, timeout_ns=500))
    tl.atomic_poll(flags + index * 0, 1)


@case("atomics", size=(4, 6, 256))
def block_of_polls(device, size):
    out = blank("int32", (size,))
    device.launch(_poll_each, 1, np.ones(size, "int32"), out, size)
    assert_same(out, (np.arange(size) % 3 == 1).astype("int32"))


@case("atomics")
def poll(device):
    values = blank("int32", (5, 128))
    values[0] = np.arange(128)
    device.launch(_relay, 4, values, np.zeros(1, "int32"), np.zeros(1, "int32"))
    assert_same(values, [values[0, :: (-1) ** step] + step for step in range(5)])
