"""vLLM's kernels, for a batch of prompts and for a step of decoding."""

import importlib
import sys
from types import ModuleType
from typing import Any

import torch
import triton
import triton.language as tl

from benchmarks.corpus.projects import BATCH, HEAD_SIZE, HEADS, HIDDEN, INNER, KV_HEADS, TOKENS, VOCABULARY
from benchmarks.corpus.projects.serving import (
    EXPERT_INNER,
    EXPERTS,
    PROMPTS,
    TOP,
    WIDTH,
    choices,
    contexts,
    expert_tile,
    routing,
)
from benchmarks.corpus.tensors import below, fp8, int8, ints, normal, scales, shuffled, starts, uniform
from tests.outside.sources import skip_initialisers

sys.modules["vllm._C_stable_libtorch"] = ModuleType("vllm._C_stable_libtorch")
torch.ops._C_cuda_utils.get_max_shared_memory_per_block_device_attribute = triton.compiler.max_shared_mem
for feature in ("fp4", "fp8", "block_fp8"):
    setattr(torch.ops._C, f"cutlass_scaled_mm_supports_{feature}", lambda capability: False)
importlib.import_module("vllm.platforms").builtin_platform_plugins = {
    "cuda": lambda: "vllm.platforms.cuda.CudaPlatform"
}
importlib.import_module("vllm.utils.torch_utils").PIN_MEMORY = False
skip_initialisers("vllm.vllm_flash_attn")

PAGE, SCALE = 16, HEAD_SIZE**-0.5


def _op(module: str) -> Any:
    return importlib.import_module(f"vllm.{module}")


def _layer(module: str) -> Any:
    return _op(f"model_executor.layers.{module}")


def _pages(count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Keys and values for `count` sequences of 2,048, and their table."""
    pages = count * TOKENS // PAGE
    return *(normal(pages, PAGE, KV_HEADS, HEAD_SIZE) for _ in range(2)), shuffled(pages).view(count, -1)


def _heads(tokens: int) -> list[torch.Tensor]:
    """Queries, keys, values and a place for the result."""
    return [normal(tokens, count, HEAD_SIZE) for count in (HEADS, KV_HEADS, KV_HEADS, HEADS)]


def unified_attention() -> None:
    attend = _op("v1.attention.ops.triton_unified_attention").unified_attention
    for new, seen in ((PROMPTS, [n + 512 for n in PROMPTS]), ([1] * BATCH, contexts(BATCH)), ([1] * 8, contexts(8))):
        (keys, values, table), (q, _, _, out) = _pages(len(new)), _heads(sum(new))
        parts = [scales(16, HEADS, 16, *rest) for rest in ([HEAD_SIZE], [], [])]
        lengths = starts(new), max(new), ints(seen), max(seen)
        attend(q, keys, values, out, *lengths, SCALE, True, (-1, -1), table, 0, None, None, None, 16, 16, *parts)


def prefill_attention() -> None:
    attend = _op("v1.attention.ops.triton_prefill_attention").context_attention_fwd
    attend(*_heads(TOKENS), starts(PROMPTS), ints(PROMPTS), max(PROMPTS))
    attend = _op("v1.attention.ops.chunked_prefill_paged_decode").chunked_prefill_paged_decode
    new, seen = PROMPTS + [1] * 28, [n + 512 for n in PROMPTS] + contexts(28)
    keys, values, table = _pages(len(new))
    cache = keys.view(-1, KV_HEADS, HEAD_SIZE // 8, PAGE, 8), values.view(-1, KV_HEADS, HEAD_SIZE, PAGE)
    attend(*_heads(sum(new)), "auto", *cache, table, starts(new), ints(seen), TOKENS, max(new), scales(1), scales(1))


def decode_attention() -> None:
    attend, splits = _op("v1.attention.ops.triton_decode_attention").decode_attention_fwd, 4
    keys, values, table = _pages(BATCH)
    latent = normal(len(keys), PAGE, 1, 576)
    for heads, k, v in ((HEADS, keys, values), (KV_HEADS, keys, values), (16, latent, latent[..., :512])):
        q, out = normal(BATCH, heads, k.shape[-1]), normal(BATCH, heads, v.shape[-1])
        parts = scales(BATCH, heads, splits, v.shape[-1] + 1)
        attend(q, k, v, out, scales(BATCH, heads), table, ints(contexts(BATCH)), parts, splits, SCALE, PAGE)


def around_attention() -> None:
    (q, k, v, out), (keys, values, _) = _heads(TOKENS), _pages(4)
    merge = _op("v1.attention.ops.triton_merge_attn_states").merge_attn_states
    merge(out, q, scales(HEADS, TOKENS), normal(*q.shape), scales(HEADS, TOKENS))
    store = _op("v1.attention.ops.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash
    store(k, v, keys, values, shuffled(TOKENS, torch.int64), "auto", scales(1), scales(1))
    weights, positions = (normal(HEAD_SIZE), normal(HEAD_SIZE), normal(TOKENS, 64)), shuffled(TOKENS, torch.int64)
    fused = _layer("fused_qk_norm_rope").fused_qk_rmsnorm_rope_gate
    fused(normal(TOKENS, 2 * HIDDEN), k.flatten(1), *weights, positions, 1e-6, HEADS, KV_HEADS, HEAD_SIZE, 64)
    _op("vllm_flash_attn.ops.triton.rotary").apply_rotary(q[None], normal(TOKENS, 64), normal(TOKENS, 64))


def experts() -> None:
    invoke = _layer("fused_moe.fused_moe").invoke_fused_moe_triton_kernel
    for tokens, tile in ((TOKENS, expert_tile(64, 128, 64)), (BATCH, expert_tile(16, 64, 128))):
        shares, chosen = choices(tokens)
        routes, out = routing(chosen, tile["BLOCK_SIZE_M"]), normal(tokens, TOP, EXPERT_INNER)
        common = shares, *routes, False, TOP, tile, tl.bfloat16
        invoke(normal(tokens, WIDTH), normal(EXPERTS, EXPERT_INNER, WIDTH), out, None, None, *common, *[False] * 5)
        factors = scales(tokens, WIDTH // 128), scales(EXPERTS, EXPERT_INNER // 128, WIDTH // 128)
        operands = fp8(tokens, WIDTH), fp8(EXPERTS, EXPERT_INNER, WIDTH)
        invoke(*operands, out, *factors, *common, True, *[False] * 4, [128, 128])
    weights = below(256, EXPERTS, EXPERT_INNER, WIDTH // 2, dtype=torch.uint8)
    factors = scales(EXPERTS, EXPERT_INNER, WIDTH // 128, dtype=torch.bfloat16), None
    tile["SPLIT_K"] = 1
    invoke = _layer("fused_moe.fused_moe").invoke_fused_moe_wna16_triton_kernel
    invoke(normal(BATCH, WIDTH), weights, out, *factors, *common, False, True, [0, 128])


def around_experts() -> None:
    shares, chosen = choices(TOKENS)
    _layer("fused_moe.moe_fused_mul_sum").moe_fused_mul_sum(normal(TOKENS, TOP, WIDTH), shares)
    _layer("fused_moe.utils").count_expert_num_tokens(chosen, EXPERTS, None)
    _layer("activation").swiglustep_and_mul_triton(normal(TOKENS, INNER), normal(TOKENS, 2 * INNER))
    operands = normal(EXPERTS, 256, WIDTH), normal(EXPERTS, EXPERT_INNER, WIDTH), normal(EXPERTS, 256, EXPERT_INNER)
    invoke = _layer("fused_moe.experts.fused_batched_moe").invoke_moe_batched_triton_kernel
    invoke(*operands, below(257, EXPERTS), tl.bfloat16, *[None] * 3, *[False] * 3, expert_tile(64, 128, 64), False)


def adapters() -> None:
    for tokens in (TOKENS, BATCH):
        each, slots = tokens // 4, ints([0, 1, 2, 3, -1])
        tables = below(4, tokens), shuffled(tokens), ints([each] * 4 + [0]), starts([each] * 4 + [0]), slots
        counts, low = (torch.tensor([False]), torch.tensor([5])), scales(1, tokens, 16)
        shrink = _op("lora.ops.triton_ops.lora_shrink_op")._lora_shrink
        shrink(normal(tokens, HIDDEN), [normal(4, 16, HIDDEN)], low, *tables, *counts, 0.5)
        expand = _op("lora.ops.triton_ops.lora_expand_op")._lora_expand
        expand(low, [normal(4, HIDDEN, 16)], normal(tokens, HIDDEN), *tables, *counts, 0, True)


def batch_invariant() -> None:
    kernels, x = _op("model_executor.determinism.batch_invariant"), normal(TOKENS, HIDDEN)
    kernels.matmul_persistent(x, normal(HIDDEN, HIDDEN).T)
    kernels.bmm_batch_invariant(normal(16, 512, 512), normal(16, 512, 128))
    kernels.log_softmax(normal(BATCH, VOCABULARY))
    kernels.softmax(x)
    kernels.mean_dim(x, 1)
    kernels.rms_norm_batch_invariant(x, normal(HIDDEN))
    kernels.native_layer_norm_batch_invariant(x, [HIDDEN], normal(HIDDEN), normal(HIDDEN), 1e-5)


def quantised() -> None:
    eight = _layer("quantization.utils.fp8_utils")
    eight.silu_mul_per_token_group_quant_fp8_colmajor(normal(TOKENS, 2 * HIDDEN), use_ue8m0=False)
    eight.silu_mul_quant_fp8_packed_triton(normal(TOKENS, 2 * HIDDEN))
    for tokens in (TOKENS, 16):
        operands = fp8(tokens, HIDDEN), fp8(HIDDEN, HIDDEN), scales(tokens, 32), scales(32, 32)
        eight.w8a8_triton_block_scaled_mm(*operands, [128, 128], torch.bfloat16)
        operands = int8(tokens, HIDDEN), int8(HIDDEN, HIDDEN).T, scales(tokens, 1), scales(HIDDEN, 1)
        _layer("quantization.compressed_tensors.triton_scaled_mm").triton_scaled_mm(*operands, torch.bfloat16)
    _layer("quantization.utils.int8_utils").per_token_quant_int8(normal(TOKENS, HIDDEN))
    packed = below(2**31, HIDDEN, HIDDEN // 8), scales(32, HIDDEN, dtype=torch.float16), below(2**31, 32, HIDDEN // 8)
    _layer("quantization.awq_triton").awq_dequantize_triton(*packed)
    _layer("quantization.awq_triton").awq_gemm_triton(normal(16, HIDDEN, dtype=torch.float16), *packed, 8)
    multiply = _op("model_executor.kernels.linear.mixed_precision.triton_w4a16")._triton_w4a16_gemm_impl
    multiply(normal(BATCH, HIDDEN, dtype=torch.float16), *packed, 128)


def sampling() -> None:
    def logits() -> torch.Tensor:
        return normal(BATCH, VOCABULARY, dtype=torch.float32, deviation=3)

    requests, numbers = shuffled(BATCH), [below(9999, BATCH, dtype=torch.int64) for _ in range(2)]
    gumbel, temperatures = _op("v1.worker.gpu.sample.gumbel"), uniform(0.5, 1.2, BATCH)
    gumbel.apply_temperature(logits(), requests, temperatures)
    gumbel.gumbel_sample(logits(), requests, temperatures, *numbers, True, False)
    _op("v1.worker.gpu.sample.min_p").apply_min_p(logits(), requests, scales(BATCH))
    _op("v1.worker.gpu.sample.greedy_argmax").greedy_argmax(logits())
    _op("v1.worker.gpu.sample.logprob").compute_topk_scores(logits(), 0, numbers[0])
    _op("v1.worker.gpu.metrics.logits").get_num_nans(logits())
    penalties = uniform(1.1, 1.3, BATCH), scales(BATCH), scales(BATCH)
    seen = below(2**31, BATCH, VOCABULARY // 32), below(2, BATCH, VOCABULARY)
    penalise = _op("v1.worker.gpu.sample.penalties").apply_penalties
    penalise(logits(), requests, below(VOCABULARY, BATCH), below(1, BATCH), *penalties, *seen)


def convolutions() -> None:
    kernels, channels = _layer("mamba.ops.causal_conv1d"), 6144
    filters, states = (normal(channels, 4), normal(channels)), normal(BATCH + 1, 3, channels).mT
    slots, has_state = ints(range(1, 5)), ints([1] * 4, torch.bool)
    kernels.causal_conv1d_fn(normal(TOKENS, channels).T, *filters, states, starts(PROMPTS), slots, has_state)
    kernels.causal_conv1d_update(normal(BATCH, channels), states, *filters, "silu", ints(range(1, BATCH + 1)))


def state_spaces() -> None:
    heads, size, state, chunk = 64, 64, 128, 256
    x, chunks = normal(TOKENS, heads, size), TOKENS // chunk
    parts = normal(TOKENS, heads), uniform(-2, -1, heads), normal(TOKENS, 8, state), normal(TOKENS, 8, state)
    tables = starts([TOKENS]), starts([chunk] * chunks), ints([chunks - 1]), ints([0] * chunks)
    scan = _layer("mamba.ops.ssd_combined").mamba_chunk_scan_combined_varlen
    scan(x, *parts, chunk, *tables, normal(*x.shape), normal(heads), None, uniform(-5, -4, heads), dt_softplus=True)


def lightning() -> None:
    kernels, slopes = _layer("lightning_attn"), scales(HEADS, 1, 1)
    history = scales(BATCH, HEADS, HEAD_SIZE, HEAD_SIZE)
    step = [normal(BATCH, HEADS, 1, HEAD_SIZE) for _ in range(3)]
    kernels.linear_decode_forward_triton(*step, history, slopes, shuffled(BATCH))
    kernels._attention.apply(
        *(normal(1, HEADS, TOKENS, HEAD_SIZE, dtype=torch.float32) for _ in range(3)), slopes, history[:1]
    )


def _delta_inputs(tokens: int) -> list[torch.Tensor]:
    heads = [normal(1, tokens, count, HEAD_SIZE) for count in (16, 16, 32)]
    return [*heads, uniform(-0.2, -0.01, 1, tokens, 32), uniform(0.1, 0.9, 1, tokens, 32, dtype=torch.bfloat16)]


def delta_rule() -> None:
    kernels, states = _op("third_party.flash_linear_attention.ops"), scales(BATCH + 1, 32, HEAD_SIZE, HEAD_SIZE)
    settings = {"cu_seqlens": starts(PROMPTS), "use_qk_l2norm_in_kernel": True}
    kernels.chunk_gated_delta_rule(*_delta_inputs(TOKENS), None, states[:4], True, **settings)
    settings |= {"cu_seqlens": starts([1] * BATCH), "ssm_state_indices": ints(range(1, BATCH + 1))}
    kernels.fused_recurrent_gated_delta_rule(*_delta_inputs(BATCH), None, states, **settings)


def channelwise_delta_rule() -> None:
    shape, kernels = (1, TOKENS, 16, HEAD_SIZE), _op("third_party.flash_linear_attention.ops.kda")
    gates, state = (uniform(-0.2, -0.01, *shape), uniform(0.1, 0.9, *shape[:3])), scales(4, 16, HEAD_SIZE, HEAD_SIZE)
    kernels.chunk_kda(*(normal(*shape) for _ in range(3)), *gates, None, state, True, True, starts(PROMPTS))
