"""What the sanitizer must let pass, its exceptions, and its cost in memory."""

import mmap
import pickle
import resource
import warnings

import numpy as np
import pytest

import tritium as triton
import tritium.language as tl
from tritium import knobs
from tritium.backends.interpreter.sanitizer.tensors import Tensor
from tritium.backends.views import View
from tritium.ir.tile.findings import SanitizerError
from tritium.ir.tile.interpreter.memory import Origin


@triton.jit
def _set(out, stride, first, step):
    tl.store(out + tl.program_id(0) * stride + tl.arange(0, 4) // 2, first + tl.program_id(0) * step)


def test_one_value_may_be_stored_by_many():
    out = np.zeros(2, np.int32)
    _set[(5,)](out, 0, 7, 0)
    assert out.tolist() == [7, 7]


def test_a_store_that_changes_nothing_still_races_with_another_value():
    with pytest.raises(SanitizerError, match=r"race on out\[0\]") as raised:
        _set[(2,)](np.zeros(2, np.int32), 0, 0, 2)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_common_value_may_be_read_back_but_not_replaced():
    @triton.jit
    def kernel(shared, out, REPLACE: tl.constexpr):
        tl.store(shared, 3)
        tl.store(out + tl.program_id(0), tl.load(shared))
        if REPLACE and tl.program_id(0) == 2:
            tl.store(shared, 4)

    kernel[(3,)](np.zeros(1, np.int32), np.zeros(3, np.int32), False)
    with pytest.raises(SanitizerError, match=r"race on shared\[0\]"):
        kernel[(3,)](np.zeros(1, np.int32), np.zeros(3, np.int32), True)


def test_a_float8_scale_must_not_be_negative():
    @triton.jit
    def kernel(out, scale):
        ones, scales = tl.full([2, 16], 0x22, tl.uint8), tl.full([2, 2], scale, tl.float32).to(tl.float8e4nv)
        tl.store(out, tl.max(tl.dot_scaled(ones, None, "e2m1", ones.T, scales, "e2m1")))

    kernel[(1,)](out := np.zeros(1, np.float32), 2.0)
    assert out == 64
    with pytest.raises(SanitizerError, match=r"rhs_scale\[0, 0\] is negative .* it is -2"):
        kernel[(1,)](out, -2.0)


def test_barriers_between_programs_order_each_round():
    @triton.jit
    def meet(arrived, target):
        tl.atomic_add(arrived, 1, sem="release")
        while tl.atomic_load(arrived) < target:
            pass

    @triton.jit
    def rotate(x, arrived):
        me, count = tl.program_id(0), tl.num_programs(0)
        for round in range(3):
            value = tl.load(x + (me + 1) % count)
            meet(arrived, (2 * round + 1) * count)
            tl.store(x + me, value)
            meet(arrived, (2 * round + 2) * count)

    x = np.arange(4, dtype=np.int32)
    rotate[(4,)](x, np.zeros(1, np.int32))
    assert x.tolist() == [3, 0, 1, 2]


def test_the_last_program_may_reset_a_relaxed_counter():
    @triton.jit
    def kernel(counter):
        if tl.atomic_add(counter, 1, sem="relaxed") == tl.num_programs(0) - 1:
            tl.store(counter, 0)

    counter = np.zeros(1, np.int32)
    kernel[(5,)](counter)
    assert counter[0] == 0


def test_slots_taken_from_counters_are_private():
    @triton.jit
    def kernel(slots, counts):
        i = tl.program_id(0) * 8 + tl.arange(0, 8)
        tl.store(slots + i % 4 * 8 + tl.atomic_add(counts + i % 4, 1), i)

    slots = np.zeros((4, 8), np.int32)
    kernel[(4,)](slots, np.zeros(4, np.int32))
    assert sorted(slots.flat) == list(range(32))


def test_a_wait_that_gives_up_is_no_deadlock():
    @triton.jit
    def kernel(flag, out):
        tries = 0
        for _ in range(3):
            tries = 0
            while tl.atomic_add(flag, 0) == 0 and tries < 20:
                tries += 1
        tl.store(out + tl.program_id(0), tries)

    out = np.zeros(2, np.int32)
    kernel[(2,)](np.zeros(1, np.int32), out)
    assert out.tolist() == [20, 20]


def test_a_vector_of_flags_orders_only_its_own_cells():
    @triton.jit
    def kernel(data, flags, out, WAITS_FOR: tl.constexpr):
        me = tl.program_id(0)
        if me < 3:
            tl.store(data + me, 1.0)
            tl.atomic_add(flags + me, 1, sem="release")
        elif me == 3:  # It passes each flag's order on, and adds none.
            tl.atomic_add(flags + tl.arange(0, 3), 1, sem="relaxed")
        else:
            while tl.min(tl.atomic_add(flags + tl.arange(0, WAITS_FOR), 0, sem="acquire")) < 2:
                pass
            tl.store(out, tl.sum(tl.load(data + tl.arange(0, 3))))

    kernel[(5,)](np.zeros(3, np.float32), np.zeros(3, np.int32), np.zeros(1, np.float32), 3)
    with pytest.raises(SanitizerError, match=r"race on data\[2\]"):
        kernel[(5,)](np.zeros(3, np.float32), np.zeros(3, np.int32), np.zeros(1, np.float32), 2)


def test_what_is_discarded_or_was_given_draws_no_warning():
    @triton.jit
    def kernel(out, x, table):
        i = tl.arange(0, 8)
        given = tl.load(x + i, i < 6)
        hashed = tl.load(table + ((i * 0x61C88647) >> 7 & 3))
        quotient = tl.where(i > 0, 1.0 / i, 0.0)
        tl.store(out + i, given - given + hashed + quotient + tl.exp(tl.log(i * 0.0)), i < 6)

    out = np.zeros(6, np.float32)
    kernel[(1,)](out, np.array([np.nan, np.inf, 1, 2, 3, 4], np.float32), np.zeros(4, np.float32))
    assert np.isnan(out).tolist() == [True, True, False, False, False, False]


def test_repeated_elements_may_be_rounded_in_place():
    @triton.jit
    def kernel(x, indices):
        chosen = x + tl.load(indices + tl.arange(0, 2))
        tl.store(chosen, tl.load(chosen).to(tl.int32))

    x = np.full(2, 1.5, np.float32)
    kernel[(1,)](x, np.ones(2, np.int32))
    assert x.tolist() == [1.5, 1]


def test_a_paged_cache_need_not_be_filled():
    @triton.jit
    def kernel(cache, slots):
        tl.store(cache + tl.load(slots + tl.program_id(0)) * 4 + tl.arange(0, 4), 1.0)

    cache = np.zeros((6, 4), np.float32)
    kernel[(2,)](cache, np.array([4, 1], np.int32))
    assert cache[:, 0].tolist() == [0, 1, 0, 0, 1, 0]


def test_a_scan_may_look_back_past_unfinished_blocks():
    @triton.jit
    def kernel(totals, own, flags):
        me, before = tl.program_id(0), 0
        tl.store(own + me, me + 1)
        tl.atomic_xchg(flags + me, 1, sem="release")
        other = me - 1
        while other >= 0:
            flag = tl.atomic_add(flags + other, 0, sem="acquire")
            if flag > 0:
                before += tl.load(tl.where(flag == 2, totals, own) + other)
                other = tl.where(flag == 2, -1, other - 1)
        tl.store(totals + me, before + me + 1)
        tl.atomic_xchg(flags + me, 2, sem="release")

    totals, own, flags = np.zeros((3, 5), np.int32)
    kernel[(5,)](totals, own, flags)
    assert totals.tolist() == [1, 3, 6, 10, 15]


def test_exceptions_name_a_kernel_or_an_argument():
    base = np.zeros(8, np.int32)
    with pytest.raises(SanitizerError, match="set TRITIUM_ALLOW=view:_set.out"):
        _set[(4,)](base[:1], 2, 5, 0)
    knobs.runtime.allow = "view:_set.out, race:_s*"
    _set[(4,)](base[:1], 2, 5, 0)
    _set[(2,)](base[:2], 0, 0, 2)
    assert base.tolist() == [2, 2, 5, 5, 5, 5, 5, 5]
    with pytest.raises(RuntimeError, match="out-of-bounds"):
        _set[(5,)](base[:1], 2, 5, 0)
    knobs.runtime.allow = "veiw:_set"
    with pytest.raises(ValueError, match="'veiw:_set'"):
        _set[(1,)](base[:2], 0, 0, 0)


@pytest.mark.parametrize("seed", range(40))
def test_a_view_holds_exactly_its_elements(seed):
    random = np.random.default_rng(seed)
    whole = np.arange(6 * 7 * 8).astype(random.choice([np.int16, np.int64])).reshape(6, 7, 8)
    cuts = [slice(random.integers(3), random.integers(3, 9), random.integers(1, 4)) for _ in range(3)]
    part = np.flip(whole[tuple(cuts)], random.integers(3)).transpose(random.permutation(3))
    start, size = whole.ctypes.data, whole.itemsize
    view = View.of(part.ctypes.data, part.shape, part.strides, size)
    tensor = Tensor(Origin("x", view.address, start, start + whole.nbytes), None, view)
    inside = [n for n in range(whole.size) if tensor.first_outside(start + n * size, np.zeros(1, int), 0, size) is None]
    assert inside == sorted(part.flat)
    for index in np.ndindex(part.shape):
        assert tensor.element(start + int(part[index]) * size, size) == f"x[{', '.join(map(str, index))}]"


def test_cost_follows_the_accesses():
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000
    huge = np.frombuffer(mmap.mmap(-1, 1 << 35, flags), np.int32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.warns(UserWarning, match=r"stores out\[2\]"):
        _set[(8,)](huge, 1 << 30, 1, 1)
    assert huge[:: 1 << 30].tolist() == list(range(1, 9))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000


def _tuned(function):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in (8, 16)], key=["n"])(triton.jit(function))


def test_configurations_that_disagree_are_named():
    @_tuned
    def first_block(out, x, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(out, tl.sum(tl.load(x + i, i < n, 0.0)))

    out, x = np.zeros(1, np.float32), np.ones(12, np.float32)
    first_block[(1,)](out, x, 8)
    with pytest.raises(SanitizerError, match=r"(?s)disagree on out\[0\].*tl.store.*stays 8.0 with BLOCK: 8.*12.0 with"):
        first_block[(1,)](out, x, 12)
    assert out[0] == 8
    knobs.runtime.allow = "tuning:first_block.out"
    first_block[(1,)](out, x, 12)


def test_every_configuration_is_sanitized():
    @_tuned
    def unmasked(out, n, BLOCK: tl.constexpr):
        tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)

    with pytest.raises(SanitizerError, match="outside the view") as raised:
        unmasked[lambda meta: (triton.cdiv(24, meta["BLOCK"]),)](np.zeros(64, np.float32)[:24], 24)
    assert "BLOCK: 16" in raised.value.__notes__[0]


def test_configurations_may_round_differently_and_leave_partial_sums():
    @_tuned
    def add_up(total, parts, x, n, BLOCK: tl.constexpr):
        part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
        tl.store(parts + tl.program_id(0), part)
        tl.atomic_add(total, part)

    x, total = np.random.default_rng(0).standard_normal(64, np.float32), np.zeros(1, np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        add_up[lambda meta: (64 // meta["BLOCK"],)](total, np.zeros(8, np.float32), x, 64)
    np.testing.assert_allclose(total[0], x.sum(), rtol=1e-5)
