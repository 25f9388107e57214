"""Unsloth's kernels for fine-tuning and for decoding."""

import importlib
import sys
from typing import Any

import torch

from benchmarks.corpus.projects import BATCH, HEAD_SIZE, HEADS, HIDDEN, INNER, KV_HEADS, TOKENS, VOCABULARY
from benchmarks.corpus.tensors import backward, below, fp8, ints, learnt, normal, scales, shuffled
from tests.outside.sources import skip_initialisers

skip_initialisers("unsloth", "unsloth.kernels", "unsloth_zoo", "unsloth_zoo.temporary_patches")
sys.modules["unsloth_zoo"].DEVICE_TYPE = sys.modules["unsloth"].DEVICE_TYPE = "cuda"


def _op(module: str) -> Any:
    return importlib.import_module(f"unsloth.kernels.{module}")


def norms() -> None:
    for is_gemma in (False, True):
        norm = _op("rms_layernorm").Fast_RMS_Layernorm
        backward(norm.apply(learnt(1, TOKENS, HIDDEN), learnt(HIDDEN), 1e-5, is_gemma))
    backward(_op("layernorm").Fast_Layernorm.apply(learnt(1, TOKENS, HIDDEN), learnt(HIDDEN), learnt(HIDDEN), 1e-5))
    rows = normal(BATCH, 1, HIDDEN), normal(BATCH, 1, HIDDEN)
    _op("fused_add_rms_layernorm").fast_add_rms_layernorm_inference(*rows, normal(HIDDEN), 1e-5)


def activations() -> None:
    swiglu, geglu = _op("swiglu"), _op("geglu")
    for forward in (swiglu.swiglu_fg_kernel, geglu.geglu_exact_forward_kernel, geglu.geglu_approx_forward_kernel):
        forward(*(normal(1, TOKENS, INNER) for _ in range(2)))
    for back in (
        swiglu.swiglu_DWf_DW_dfg_kernel,
        geglu.geglu_exact_backward_kernel,
        geglu.geglu_approx_backward_kernel,
    ):
        back(*(normal(TOKENS, INNER) for _ in range(3)))


def losses() -> None:
    for classes, cap in ((32000, 0), (VOCABULARY, 30.0)):
        labels = below(classes, 1, 512, dtype=torch.int64)
        backward(_op("cross_entropy_loss").fast_cross_entropy_loss(learnt(1, 512, classes), labels, cap))


def ropes() -> None:
    q, k = (learnt(1, TOKENS, count, HEAD_SIZE) for count in (HEADS, KV_HEADS))
    angles = normal(TOKENS, HEAD_SIZE), normal(TOKENS, HEAD_SIZE)
    backward(_op("rope_embedding").fast_rope_embedding(q.transpose(1, 2), k.transpose(1, 2), *angles))
    weights = normal(HEAD_SIZE), normal(HEAD_SIZE)
    backward(_op("qk_norm_rope").Fast_QK_Norm_RoPE.apply(q, k, *weights, *angles, shuffled(TOKENS), 1e-6, 1e-6, True))


def four_bits() -> None:
    shape, blocks = (INNER, HIDDEN), INNER * HIDDEN // 64
    codes, peaks = below(256, blocks * 32, 1, dtype=torch.uint8), below(256, blocks, dtype=torch.uint8)
    state = peaks, scales(256), scales(blocks // 256), scales(1), normal(16, dtype=torch.float32), 64, 256
    _op("nf4").dequantize_nf4(codes, *state, shape, torch.bfloat16)
    _op("nf4_gemv").gemv_nf4(normal(1, 1, HIDDEN), codes, *state, shape, torch.bfloat16)


def eight_bits() -> None:
    kernels, weight, factors = _op("fp8"), fp8(INNER, HIDDEN), scales(INNER // 128, HIDDEN // 128)
    kernels.weight_dequant_block(weight, factors)
    kernels.act_quant(normal(TOKENS, HIDDEN))
    kernels.fp8_rowwise_gemv(normal(1, 1, HIDDEN), weight, scales(INNER, 1))
    kernels._fp8_block_gemv(normal(1, 1, HIDDEN), weight, factors, 128, 128)
    kernels.fp8_block_small_m_linear(normal(16, HIDDEN), weight, factors)
    kernels.w8a8_block_fp8_matmul_triton(fp8(512, HIDDEN), weight, scales(512, 32), factors, [128, 128], torch.bfloat16)


def attention() -> None:
    q, k, v = (learnt(1, count, 1024, 512) for count in (8, 2, 2))
    last = ints([range(1024)])
    backward(_op("large_head_attention").large_head_attention(q, k, v, torch.zeros_like(last), last))


def experts() -> None:
    kernels, (count, top, width, inner) = _op("moe.grouped_gemm.interface"), (32, 4, 2048, 1536)
    x, weights, gradients = normal(TOKENS * top, width), normal(count, inner, width), normal(TOKENS * top, inner)
    sizes, order = ints([TOKENS * top // count + (-40, 40)[i % 2] for i in range(count)]), shuffled(TOKENS * top)
    tile = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64, "num_stages": 3}
    kernels._grouped_gemm_forward_impl(x[:TOKENS], weights, top, sizes, order, permute_x=True, **tile)
    kernels._grouped_gemm_dX_impl(gradients, weights, order, sizes, top, **tile)
    kernels._launch_grouped_gemm_dW(x, gradients, sizes, order, top, **tile)
