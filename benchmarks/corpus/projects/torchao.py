"""torchao's kernels for quantised training and inference."""

import importlib
from typing import Any

import torch
import triton

from benchmarks.corpus.projects import HEAD_SIZE, HEADS, HIDDEN, KV_HEADS, TOKENS
from benchmarks.corpus.tensors import below, fp8, int8, ints, normal, scales

FP8 = torch.float8_e4m3fn


def _op(module: str) -> Any:
    return importlib.import_module(f"torchao.{module}")


def integer_products() -> None:
    kernels, a, b = _op("kernel.intmm_triton"), int8(TOKENS, HIDDEN), int8(HIDDEN, HIDDEN).T
    config = triton.Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64, "GROUP_M": 8}, num_stages=4, num_warps=4)
    kernels.int_matmul_kernel(a, b, below(1, TOKENS, HIDDEN), config)
    kernels.int_scaled_matmul_kernel(a, b, scales(TOKENS, 1).expand(-1, HIDDEN), normal(TOKENS, HIDDEN), config)
    factors = scales(TOKENS, dtype=torch.bfloat16), scales(HIDDEN, dtype=torch.bfloat16)
    _op("prototype.quantized_training.int8_mm").scaled_int8_mm_cuda(a, b, *factors)


def four_bit_products() -> None:
    weights = below(256, HIDDEN // 2, HIDDEN, dtype=torch.uint8)
    factors = [scales(HIDDEN // 128, HIDDEN, dtype=torch.bfloat16) for _ in range(2)]
    _op("prototype.hqq.mixed_mm").triton_mixed_mm(normal(512, HIDDEN), weights, *factors, 128)


def blocks() -> None:
    kernels = _op("kernel.blockwise_quantization")
    kernels.fp8_blockwise_act_quant(normal(TOKENS, HIDDEN))
    kernels.fp8_blockwise_weight_quant(normal(HIDDEN, HIDDEN))
    kernels.fp8_blockwise_weight_dequant(fp8(HIDDEN, HIDDEN), scales(32, 32))
    kernels.blockwise_fp8_gemm(fp8(512, HIDDEN), scales(512, 32), fp8(HIDDEN, HIDDEN), scales(32, 32))


def blocks_in_training() -> None:
    kernels = _op("prototype.blockwise_fp8_training.kernels")
    for name in (
        "act_quant_lhs act_quant_rhs act_quant_transposed_lhs weight_quant_rhs weight_quant_transposed_rhs"
    ).split():
        getattr(kernels, f"triton_fp8_blockwise_{name}")(normal(HIDDEN, HIDDEN))
    a, b, a_scales = fp8(TOKENS, HIDDEN), fp8(HIDDEN, HIDDEN).T, scales(32, TOKENS).T
    kernels.triton_fp8_gemm_1x128_128x128(a, b, a_scales, scales(32, 32).T, out_dtype=torch.bfloat16)
    kernels.triton_fp8_gemm_1x128_128x1(a, b, a_scales, scales(32, HIDDEN), out_dtype=torch.bfloat16)


def whole_tensors() -> None:
    kernels, config = _op("prototype.float8nocompile.kernels.fp8_dynamic_tensorwise"), _op("float8").LinearMMConfig()
    for order in "row_major row_major_t col_major col_major_t row_and_col_major row_major_t_and_non_t".split():
        getattr(kernels, f"hp_to_fp8_{order}")(normal(HIDDEN, HIDDEN), FP8, config)
    kernels.hp_to_fp8_col_major_t_and_non_t(normal(HIDDEN, HIDDEN), FP8, config, algo=kernels.KernelAlgorithm.REDUCTION)


def experts() -> None:
    jagged, even = (_op(f"prototype.moe_training.kernels.{x}") for x in ("jagged_float8_scales", "float8_rowwise"))
    ends = ints(range(1024, 8193, 1024))
    jagged.triton_fp8_per_group_colwise_scales(normal(8192, 2048), ends)
    jagged.triton_fp8_per_group_colwise_scales_dual(normal(8192, 2048), normal(8192, 2048), ends)
    even.triton_fp8_rowwise_2d_scale_and_cast(normal(8192, 2048))
    for name in ("rowwise_3d_transpose_rhs", "rowwise_3d_transpose_rhs_fused_reduction", "colwise_3d_scale_and_cast"):
        getattr(even, f"triton_fp8_{name}")(normal(8, 2048, 2048).mT)


def attention() -> None:
    def quantise(kind: str) -> Any:
        module = _op(f"prototype.attention.quantization.triton_{kind}qkv_quantization")
        return getattr(module, f"triton_fp8_{kind}sdpa_quantize")

    for kind in ("", "hadamard_"):
        quantise(kind)(*(normal(1, count, TOKENS, HEAD_SIZE) for count in (HEADS, KV_HEADS, KV_HEADS)))
    heads = [normal(1, TOKENS, count, HEAD_SIZE) for count in (HEADS, KV_HEADS, KV_HEADS)]
    quantise("rope_")(*heads, normal(TOKENS, HEAD_SIZE), normal(TOKENS, HEAD_SIZE))
