"""ROCm/aiter's kernels in its tuned configurations, against torch. Its own tests are too large for a simulator."""

import importlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl

os.environ["AITER_TRITON_ONLY"] = "1"

ARCH = triton.runtime.driver.active.get_current_target().arch
FP8 = torch.float8_e4m3fnuz if ARCH == "gfx942" else torch.float8_e4m3fn
N, K, HEADS, KV_HEADS, WIDTH, PAGE, EXPERTS = 256, 1024, 8, 1, 128, 16, 2

# These stand in for its core, which needs ROCm and builds C++ as it is imported.
aiter, utility = importlib.import_module("aiter"), importlib.import_module("aiter.utility")
aiter.dtypes = utility.dtypes = SimpleNamespace(fp8=FP8, fp16=torch.half, bf16=torch.bfloat16, fp32=torch.float)
sys.modules["aiter.jit.utils.chip_info"] = SimpleNamespace(get_gfx=lambda: ARCH, get_cu_num=lambda: 4)

needs_fp4 = pytest.mark.skipif(ARCH != "gfx950", reason="aiter has no configuration for this chip")
few_and_many_rows = pytest.mark.parametrize("m", [16, 256])


def op(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"aiter.ops.triton.{module}"), name)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda").to(dtype)


def empty(*shape, dtype=torch.bfloat16):
    return torch.zeros(*shape, dtype=dtype, device="cuda")


def ints(values):
    return torch.tensor(list(values), dtype=torch.int32, device="cuda")


def scales(*shape):
    return torch.rand(*shape, device="cuda") + 0.5


def quantised(*shape, dtype):
    return (randn(*shape) * 8).to(dtype)


def exponents(*shape):
    stored = torch.randint(125, 130, shape, dtype=torch.uint8, device="cuda")
    return stored, torch.exp2(stored - 127.0)


def unpacked(packed):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda")
    return torch.cat([sizes, -sizes])[torch.stack([packed & 15, packed >> 4], -1).flatten(-2).long()]


def mxfp4(*shape):
    """The packed elements, their scales, and the numbers that they stand for."""
    packed = torch.randint(0, 256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8, device="cuda")
    stored, factors = exponents(*shape[:-1], shape[-1] // 32)
    return packed, stored, unpacked(packed) * factors.repeat_interleave(32, -1)


def assert_near(actual, expected, dtype=torch.bfloat16):
    """To two roundings, at the scale of the largest element."""
    bound = 2 * torch.finfo(dtype).eps * expected.abs().max().item()
    torch.testing.assert_close(actual.float(), expected.float(), rtol=0, atol=bound)


def modules():
    package = Path(importlib.import_module("aiter.ops.triton").__file__).parent
    paths = (path.relative_to(package).with_suffix("") for path in sorted(package.rglob("*.py")))
    return [".".join(path.parts) for path in paths if path.name != "__init__" and "tunning" not in path.parts]


@pytest.mark.parametrize("module", modules())
def test_import(module):
    try:
        importlib.import_module(f"aiter.ops.triton.{module}")
    except ImportError as error:
        if (error.name or "triton").partition(".")[0] in ("triton", "tritium"):
            raise
        pytest.skip(f"needs {error.name}")
    except FileNotFoundError as error:
        pytest.skip(f"the checkout lacks {error.filename}")


# Matrix products


@few_and_many_rows
def test_gemm_a16w16(m):
    x, w = randn(m, K), randn(N, K)
    assert_near(op("gemm.basic.gemm_a16w16.gemm_a16w16")(x, w), x.float() @ w.float().T)


def test_gemm_a16w16_atomic():
    x, w = randn(32, K), randn(N, K)
    assert_near(op("gemm.basic.gemm_a16w16_atomic.gemm_a16w16_atomic")(x, w, torch.float32), x.float() @ w.float().T)


def test_gemm_a16w16_gated():
    x, w = randn(32, K), randn(N, K)
    gate, value = (x.float() @ w.float().T).chunk(2, 1)
    assert_near(op("gemm.basic.gemm_a16w16_gated.gemm_a16w16_gated")(x, w, activation="relu"), gate.relu() * value)


@pytest.mark.parametrize("dtype", [FP8, torch.int8], ids=["fp8", "int8"])
def test_gemm_a8w8(dtype):
    x, w, s, t = quantised(64, K, dtype=dtype), quantised(N, K, dtype=dtype), scales(64, 1), scales(1, N)
    assert_near(op("gemm.basic.gemm_a8w8.gemm_a8w8")(x, w, s, t), x.float() @ w.float().T * s * t)


def test_gemm_a8w8_per_token_scale():
    x, w, s, t = quantised(64, K, dtype=FP8), quantised(N, K, dtype=FP8), scales(64, 1), scales(N, 1)
    out = op("gemm.basic.gemm_a8w8_per_token_scale.gemm_a8w8_per_token_scale")(x, w, s, t)
    assert_near(out, x.float() @ w.float().T * s * t.T)


def by_blocks(w, factors):
    return w.float() * factors.repeat_interleave(128, 0).repeat_interleave(128, 1)


@few_and_many_rows
def test_gemm_a8w8_blockscale(m):
    x, w, s, t = quantised(m, K, dtype=FP8), quantised(N, K, dtype=FP8), scales(m, K // 128), scales(N // 128, K // 128)
    out = op("gemm.basic.gemm_a8w8_blockscale.gemm_a8w8_blockscale")(x, w, s, t)
    assert_near(out, (x.float() * s.repeat_interleave(128, 1)) @ by_blocks(w, t).T)


def test_gemm_a16w8_blockscale():
    x, w, t = randn(16, K), quantised(N, K, dtype=FP8), scales(N // 128, K // 128)
    assert_near(op("gemm.basic.gemm_a16w8_blockscale.gemm_a16w8_blockscale")(x, w, t), x.float() @ by_blocks(w, t).T)


@needs_fp4
@few_and_many_rows
def test_gemm_afp4wfp4(m):
    (x, s, left), (w, t, right) = mxfp4(m, K), mxfp4(N, K)
    assert_near(op("gemm.basic.gemm_afp4wfp4.gemm_afp4wfp4")(x, w, s, t), left @ right.T)


@needs_fp4
def test_gemm_afp4wfp4_preshuffle():
    (x, s, left), (w, t, right) = mxfp4(128, K), mxfp4(N, K)
    s, t = (op("utils.shuffle.shuffle_scale_gemm")(each, ARCH, 32, 8) for each in (s, t))
    w = op("utils.shuffle.shuffle_weight")(w).reshape(N // 16, -1)
    assert_near(op("gemm.basic.gemm_afp4wfp4.gemm_afp4wfp4_preshuffle")(x, w, s, t), left @ right.T)


@needs_fp4
def test_gemm_a16wfp4():
    """It quantises its activations, which changes nothing of these."""
    left, (w, t, right) = mxfp4(16, K)[2], mxfp4(N, K)
    assert_near(op("gemm.basic.gemm_a16wfp4.gemm_a16wfp4")(left.bfloat16(), w, t), left @ right.T)


@needs_fp4
def test_gemm_a8wfp4():
    x, s, (w, t, right), out = quantised(32, K, dtype=FP8), scales(32, 1), mxfp4(N, K), empty(32, N)
    op("gemm.basic.gemm_a8wfp4.gemm_a8wfp4")(x, w, out, s, t)
    assert_near(out, x.float() * s @ right.T)


@needs_fp4
def test_gemm_afp8wfp8():
    x, w = quantised(32, K, dtype=FP8), quantised(N, K, dtype=FP8)
    (s, left), (t, right) = exponents(32, K // 32), exponents(N // 128, K // 128)
    out = op("gemm.basic.gemm_afp8wfp8.gemm_afp8wfp8")(x, w, s, t)
    assert_near(out, (x.float() * left.repeat_interleave(32, 1)) @ by_blocks(w, right).T)


def test_batched_gemm_bf16():
    x, w = randn(2, 32, K), randn(2, 128, K)
    assert_near(op("gemm.batched.batched_gemm_bf16.batched_gemm_bf16")(x, w), x.float() @ w.float().mT)


def test_batched_gemm_a8w8():
    x, w = quantised(2, 32, K, dtype=torch.int8), quantised(2, 128, K, dtype=torch.int8)
    s, t = scales(2, 32, 1), scales(2, 1, 128)
    assert_near(op("gemm.batched.batched_gemm_a8w8.batched_gemm_a8w8")(x, w, s, t), x.float() @ w.float().mT * s * t)


@needs_fp4
def test_batched_gemm_afp4wfp4():
    (x, s, left), (w, t, right), out = mxfp4(2, 32, K), mxfp4(2, 128, K), empty(2, 32, 128)
    op("gemm.batched.batched_gemm_afp4wfp4.batched_gemm_afp4wfp4")(x, w, s, t, y=out)
    assert_near(out, left @ right.mT)


# Mixtures of experts


def routing(tokens, **kind):
    """The tuned configuration, and a fused kernel's arguments from the weights of the routes to `top_k`."""
    config = op("utils.moe_config_utils.get_optimal_moe_config")(torch.bfloat16, M=tokens, **kind)
    chosen, block = ints(token % EXPERTS for token in range(tokens))[:, None], config["BLOCK_SIZE_M"]
    order, experts = ints([tokens] * (EXPERTS * block + tokens)), ints([0] * (EXPERTS + tokens // block + 1))
    weights, padded = scales(tokens, 1), ints([0])
    op("moe.moe_align_block_size.moe_align_block_size_triton")(chosen, EXPERTS, block, order, experts, padded)
    return config, (weights, chosen, order, experts, padded, True, 1)


def through_experts(x, w, routes):
    return torch.einsum("tk,tnk->tn", x.float(), w.float()[routes[1][:, 0].long()]) * routes[0]


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_moe(kind):
    config, routes = routing(16, use_fp8_w8a8=kind == "fp8")
    x, w, out = randn(16, K), randn(EXPERTS, 128, K, dtype=FP8 if kind == "fp8" else torch.bfloat16), empty(16, 1, 128)
    s, t = (scales(1), scales(EXPERTS)) if kind == "fp8" else (None, None)
    op("moe.moe_op.fused_moe")(x, w, out, s, t, None, *routes, tl.bfloat16, kind == "fp8", False, False, config=config)
    expected = through_experts(x, w if t is None else w.float() * t[:, None, None], routes)
    assert_near(out[:, 0], expected, FP8 if kind == "fp8" else torch.bfloat16)


def test_moe_silu():
    (config, routes), x, w, out = routing(16), randn(16, K), randn(EXPERTS, 128, K), empty(16, 64)
    op("moe.moe_op_silu_fused.fused_moe_silu")(
        x, w, out, *[None] * 3, *routes, tl.bfloat16, *[False] * 3, config=config
    )
    gate, value = through_experts(x, w, routes).chunk(2, 1)
    assert_near(out, torch.nn.functional.silu(gate) * value)


@needs_fp4
@pytest.mark.parametrize("kind", ["mxfp4", "bf16"])
def test_moe_mxfp4(kind):
    (config, routes), (w, t, right), out = routing(16, use_mxfp4=True), mxfp4(EXPERTS, 128, K), empty(16, 1, 128)
    x, s, left = (each[:16] for each in mxfp4(17, K))  # It reads the scales of the token that stands for padding.
    x, s = (x, s) if kind == "mxfp4" else (left.bfloat16(), None)
    ones = empty(1, dtype=torch.float32) + 1, empty(EXPERTS, dtype=torch.float32) + 1
    op("moe.moe_op_mxfp4.fused_moe_mxfp4")(x, w, out, *ones, s, t, *routes, False, False, config, tl.bfloat16)
    assert_near(out[:, 0], through_experts(left, right, routes))


# Attention


def attention(q, k, v):
    """Of one sequence, whose queries are its last tokens."""
    k, v = (x.float().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q.float(), k) / q.shape[-1] ** 0.5
    is_seen = torch.ones(len(q), len(k), device=q.device).tril(len(k) - len(q)).bool()
    return torch.einsum("hqk,khd->qhd", scores.masked_fill(~is_seen, -torch.inf).softmax(-1), v)


def test_flash_attention():
    q, k, v = randn(1, 128, 1, WIDTH), randn(1, 384, 1, WIDTH), randn(1, 384, 1, WIDTH)
    assert_near(op("attention.mha.flash_attn_func")(q, k, v, causal=True)[0], attention(q[0], k[0], v[0]))


def test_prefill_attention():
    q, k, v, out = *(randn(150, 1, WIDTH) for _ in range(3)), empty(150, 1, WIDTH)
    op("attention.prefill_attention.context_attention_fwd")(q, k, v, out, ints([0]), ints([150]), 150)
    assert_near(out, attention(q, k, v))


def test_extend_attention():
    q, k, v, out = randn(32, 1, WIDTH), randn(200, 1, WIDTH), randn(200, 1, WIDTH), empty(32, 1, WIDTH)
    slots = torch.randperm(200, device="cuda")[:182].int()
    old, new = slots[:150], slots[150:].long()
    arguments = q, k[new], v[new], out, k, v, ints([0, 32]), ints([0, 150]), old, None, True, None, 32
    op("attention.extend_attention.extend_attention_fwd")(*arguments)
    assert_near(out, attention(q, k[slots.long()], v[slots.long()]))


def paged(length, kv_heads=KV_HEADS):
    """Caches of keys and values, a sequence's page table, and the keys and values that it has."""
    pages = 16 * triton.cdiv(length, 16 * PAGE)
    caches, table = [randn(pages, PAGE, kv_heads, WIDTH) for _ in "kv"], torch.randperm(pages, device="cuda")
    return *caches, table.int()[None], [cache[table].flatten(0, 1)[:length] for cache in caches]


@pytest.mark.parametrize("queries, length", [(1, 200), (1, 600), (20, 200)], ids=["decode", "split", "prefill"])
def test_unified_attention(queries, length):
    (k, v, table, own), q, out = paged(length), randn(queries, HEADS, WIDTH), empty(queries, HEADS, WIDTH)
    sizes = ints([0, queries]), queries, ints([length]), length
    op("attention.unified_attention.unified_attention")(
        q, k, v, out, *sizes, WIDTH**-0.5, True, (-1, -1), table, 0, None, None, None
    )
    assert_near(out, attention(q, *own))


@pytest.mark.parametrize("heads", [1, HEADS])
def test_paged_decode(heads):
    length = 100
    (k, v, table, own), q, out = paged(length), randn(1, heads, WIDTH), empty(1, heads, WIDTH)
    caches, one = (cache.transpose(1, 2).contiguous() for cache in (k, v)), torch.tensor([1.0])
    decode = op("attention.pa_decode.paged_attention_decode")
    decode(out, q, *caches, ints([length]), table, WIDTH**-0.5, length, tl.bfloat16, one, one)
    assert_near(out, attention(q, *own))


# Rows


def normalised(x, centred=False):
    x = x.float() - centred * x.float().mean(1, keepdim=True)
    return x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def test_rms_norm():
    x, w = randn(4, 4096), randn(4096)
    assert_near(op("normalization.rmsnorm.rms_norm")(x, w, 1e-5), normalised(x) * w)


def test_rms_norm_with_add():
    x, residual, w, out, total = randn(4, 4096), randn(4, 4096), randn(4096), empty(4, 4096), empty(4, 4096)
    op("normalization.rmsnorm.rmsnorm2d_fwd_with_add")(out, x, residual, total, w, 1e-5)
    assert_near(out, normalised(x + residual) * w)


def test_rms_norm_with_quantisation():
    x, w, out, factors = randn(4, 4096), randn(4096), empty(4, 4096, dtype=FP8), empty(4, 1, dtype=torch.float32)
    op("normalization.rmsnorm.rmsnorm2d_fwd_with_dynamicquant")(out, x, factors, w, 1e-5)
    assert_near(out.float() * factors, normalised(x) * w, FP8)


def test_layer_norm():
    x, w, bias = randn(4, 4096), randn(4096), randn(4096)
    assert_near(op("normalization.norm.layer_norm")(x, w, bias), normalised(x, centred=True) * w + bias)


def test_layer_norm_with_add():
    x, residual, w, bias, out = randn(4, 4096), randn(4, 4096), randn(4096), randn(4096), empty(4, 4096)
    op("normalization.norm.layernorm2d_fwd_with_add")(out, x, residual, empty(4, 4096), w, bias, 1e-5)
    assert_near(out, normalised(x + residual, centred=True) * w + bias)


def test_softmax():
    x = randn(4, 4096)
    assert_near(op("softmax.softmax")(x), x.float().softmax(1))


def test_topk():
    x = randn(4, 512, dtype=torch.float32)
    assert torch.equal(op("topk.topk")(x, 4)[0], x.topk(4)[0])


def test_per_token_quantisation():
    x, out, factors = randn(4, 4096), empty(4, 4096, dtype=FP8), empty(4, dtype=torch.float32)
    op("quant.quant.dynamic_per_token_quant_fp8_i8")(out, x, factors)
    assert_near(out.float() * factors[:, None], x, FP8)


def test_mxfp4_quantisation():
    numbers = mxfp4(32, 256)[2]
    packed, stored = op("quant.quant.dynamic_mxfp4_quant")(numbers.bfloat16())
    assert torch.equal(unpacked(packed) * torch.exp2(stored - 127.0).repeat_interleave(32, 1), numbers)


# Gluon. On gfx950 aiter chooses it unasked for the last two.

needs_gluon = pytest.mark.skipif(ARCH != "gfx950", reason="aiter has these Gluon kernels for gfx950 only")


@needs_gluon
@pytest.mark.parametrize("dtype", [FP8, torch.int8], ids=["fp8", "int8"])
def test_gluon_gemm_a8w8(dtype):
    x, w, s, t = quantised(64, K, dtype=dtype), quantised(N, K, dtype=dtype), scales(64, 1), scales(1, N)
    assert_near(op("gluon.gemm_a8w8.gemm_a8w8")(x, w, s, t), x.float() @ w.float().T * s * t)


@needs_gluon
def test_gluon_gemm_a8w8_blockscale():
    m = 256  # It reads the scales of whole tiles, past the last row.
    x, w, s, t = quantised(m, K, dtype=FP8), quantised(N, K, dtype=FP8), scales(m, K // 128), scales(N // 128, K // 128)
    out = op("gluon.gemm_a8w8_blockscale.gemm_a8w8_blockscale")(x, w, s, t)
    assert_near(out, (x.float() * s.repeat_interleave(128, 1)) @ by_blocks(w, t).T)


@needs_gluon
def test_gluon_gemm_afp4wfp4():
    (x, s, left), (w, t, right) = mxfp4(256, K), mxfp4(N, K)
    assert_near(op("gluon.gemm_afp4wfp4.gemm_afp4wfp4")(x, w, s, t), left @ right.T)


@needs_gluon
def test_gluon_gemm_afp4wfp4_by_columns():
    """The kernel's layouts are for scales that are contiguous down the rows."""
    (x, s, left), (w, t, right) = mxfp4(256, K), mxfp4(N, K)
    assert_near(op("gluon.gemm_afp4wfp4.gemm_afp4wfp4")(x, w, s.T.contiguous().T, t.T.contiguous().T), left @ right.T)


@pytest.mark.parametrize("parts", [1, 2])
def test_gluon_paged_decode(parts):
    (k, v, table, own), q, out = paged(300), randn(1, HEADS, WIDTH), empty(1, HEADS, WIDTH)
    caches = k.unflatten(3, (-1, 8)).permute(0, 2, 3, 1, 4).contiguous(), v.permute(0, 2, 3, 1).contiguous()
    op("gluon.pa_decode_gluon.pa_decode_gluon")(
        out, q, *caches, ints([300]), table, WIDTH**-0.5, 1, parts, ps=parts == 1
    )
    assert_near(out, attention(q, *own))


@needs_gluon
@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8], ids=["bf16", "fp8"])
def test_gluon_latent_attention(dtype):
    q, cache, out = randn(1, 16, 576), randn(256, 576, dtype=dtype), empty(1, 16, 512)
    table = torch.randperm(256, device="cuda")
    op("gluon.mla_gluon.mla_gluon")(q[..., :512], q[..., 512:], cache, out, table.int()[None], ints([200]), 576**-0.5)
    own = cache.float()[table[:200], None]
    assert_near(out, attention(q, own, own[..., :512]))


@needs_gluon
def test_gluon_sparse_decode():
    q, cache, slots = randn(1, 16, 512), randn(256, 512), torch.randperm(256, device="cuda")[:136]
    no_sink = empty(16, dtype=torch.float32) - 1e4
    out = op("attention.pa_decode_sparse.pa_decode_sparse")(q, cache, slots.int(), ints([0, 136]), no_sink, 512**-0.5)
    assert_near(out, attention(q, cache[slots, None], cache[slots, None]))


@needs_gluon
def test_gluon_indexer_logits():
    q, k, s, weights = randn(2, 32, 64, dtype=FP8), randn(113, 64, dtype=FP8), scales(113), scales(2, 32)
    out = op("attention.fp8_mqa_logits.fp8_mqa_logits")(q, k, s, weights, ints([0, 0]), ints([113, 113]))
    assert_near(out, torch.einsum("qhk,qh->qk", (q.float() @ k.float().T * s).relu(), weights))


@pytest.mark.skipif(ARCH != "gfx942", reason="aiter has this Gluon kernel for gfx942 only")
def test_gluon_int8_experts(monkeypatch):
    monkeypatch.delattr("aiter.ops.triton.moe.moe_op_gemm_int8_smoothquant._moe_gemm_int8_smoothquant")
    rows, counts = 4096, ints([70, 10])  # It chooses Gluon for so many rows, of which few are routed here.
    x, w = quantised(rows, 128, dtype=torch.int8), quantised(EXPERTS, 128, 1024, dtype=torch.int8)
    s, t, blocks = scales(rows), scales(EXPERTS, 1024), op("moe.moe_routing.routing.compute_expt_data_torch")
    routes = op("moe.moe_routing.routing.RoutingData")(64, None, counts, EXPERTS, 1, blocks(counts, EXPERTS, rows, 64))
    out = op("moe.moe_op_gemm_int8_smoothquant.moe_gemm_int8_smoothquant")(x, w, s, t, None, routes)
    expected = torch.cat([x[part].float() @ w[n].float() * t[n] for n, part in enumerate((slice(70), slice(70, 80)))])
    assert_near(out[:80], expected * s[:80, None])
