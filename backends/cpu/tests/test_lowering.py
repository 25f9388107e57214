"""Fusion and buffer reuse keep the language's meaning, on every instruction set."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.backends import parse_target
from tritium.compiler import ASTSource


@tritium.jit
def attend(out, q, k, N: tl.constexpr):
    index = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    keys = tl.load(k + index)
    score = tl.dot(tl.load(q + index), keys.T)
    weight = tl.exp(score - tl.max(score, 1)[:, None])
    tl.store(out + index, tl.cumsum(weight / tl.sum(weight, 1)[:, None], 1))


def test_a_small_attention(isa):
    q, k = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float16)
    out = np.empty((64, 64), np.float32)
    attend[(1,)](out, q, k, 64)
    weight = np.exp(q.astype(np.float64) @ k.T.astype(np.float64))
    np.testing.assert_allclose(out, np.cumsum(weight / weight.sum(1, keepdims=True), 1), atol=1e-5)


@pytest.mark.parametrize(("isa", "instruction"), [("avx512", "zmm"), ("avx2", "vfmadd231ps"), ("neon", "fmla")])
def test_code_is_vectorised_and_does_not_grow_with_the_tile(isa, instruction):
    def assembly(size):
        source = ASTSource(attend, {"out": "*fp32", "q": "*fp16", "k": "*fp16", "N": "constexpr"}, {"N": size})
        return tritium.compile(source, target=parse_target(f"cpu:{isa}")).asm["asm"]

    large = assembly(1024)
    assert instruction in large and large.count("\n") < 1.2 * assembly(128).count("\n")


@pytest.mark.parametrize("shift", [-17, -1, 0, 1, 17])
def test_a_whole_tile_is_loaded_before_any_of_it_is_stored(shift):
    @tritium.jit
    def kernel(out, x):
        index = tl.arange(0, 256)
        tl.store(out + index, tl.load(x + index) + 1)

    memory = np.arange(320, dtype=np.int32)
    expected = memory.copy()
    expected[32 + shift : 288 + shift] = memory[32:288] + 1
    kernel[(1,)](memory[32 + shift :], memory[32:])
    np.testing.assert_array_equal(memory, expected)


def test_an_address_may_come_from_the_same_nest():
    @tritium.jit
    def kernel(out, rows, x):
        index = tl.arange(0, 64)
        row = tl.load(rows + index // 32)
        tl.store(out + index, tl.load(x + row * 64 + index) + tl.load(x + row) + tl.max(row))

    x, out = np.arange(256, dtype=np.int32), np.empty(64, np.int32)
    kernel[(1,)](out, np.array([3, 1], np.int32), x)
    np.testing.assert_array_equal(out, np.repeat([3, 1], 32) * 65 + np.arange(64) + 3)


def test_carried_tensors_change_all_at_once():
    @tritium.jit
    def kernel(out, x, n):
        index = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        a = tl.load(x + index)
        b, c = a * 2, a * 3
        for _ in range(n):
            a, b, c = b, a + b.T, c + a + tl.sum(c, 1)[None, :] % 5
        tl.store(out + index, a + 7 * b + 11 * c)

    a = x = np.arange(1024, dtype=np.int32).reshape(32, 32)
    b, c, out = a * 2, a * 3, np.empty_like(x)
    for _ in range(3):
        a, b, c = b, a + b.T, c + a + c.sum(1)[None, :] % 5
    kernel[(1,)](out, x, 3)
    np.testing.assert_array_equal(out, a + 7 * b + 11 * c)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_dividing_by_masked_zeros_does_not_trap(dtype):
    @tritium.jit
    def kernel(out, x, y):
        index = tl.arange(0, 32)
        tl.store(out + index, tl.load(x + index) // tl.load(y + index, mask=index < 20), mask=index < 20)

    x, y, out = np.full(32, np.iinfo(dtype).max, dtype), np.arange(1, 33).astype(dtype), np.zeros(32, dtype)
    kernel[(1,)](out, x, y)
    np.testing.assert_array_equal(out[:20], (x // y)[:20])


@pytest.mark.parametrize("start", [0, -40, 37, 2**31 - 30, -(2**31)])
@pytest.mark.parametrize("limit", [-(2**31) + 5, 0, 63, 64, 2**31 - 1])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_a_mask_is_dropped_only_if_all_of_it_is_true(start, limit, dtype):
    @tritium.jit(do_not_specialize=["start", "limit"])
    def kernel(out, x, start, limit, DTYPE: tl.constexpr):
        index = tl.arange(0, 64)
        position = (start + index).to(DTYPE)
        tl.store(out, tl.sum(tl.load(x + index, mask=position < limit.to(DTYPE))))
        tl.store(out + 1, tl.sum(tl.load(x + index, mask=position >= limit.to(DTYPE))))

    x, out = np.arange(1, 65, dtype=np.int32), np.empty(2, np.int32)
    kernel[(1,)](out, x, start, limit, getattr(tl, dtype))
    below = (start + np.arange(64)).astype(np.int32).astype(dtype) < np.int32(limit).astype(dtype)
    assert list(out) == [x[below].sum(), x[~below].sum()]


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_a_large_output_is_streamed_if_it_is_aligned(offset):
    @tritium.jit
    def kernel(out, x, n):
        index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + index, tl.load(x + index, index < n) + 1, index < n)

    n = 2**23 + 5
    x, out = np.arange(n, dtype=np.int32), np.zeros(n + 8, np.int32)
    compiled = kernel[(tritium.cdiv(n, 1024),)](out[offset:], x, n)
    assert ("nontemporal" in compiled.asm["llir"]) == (offset != 1)
    np.testing.assert_array_equal(out, np.pad(x + 1, (offset, 8 - offset)))
