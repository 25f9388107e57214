"""SGLang's kernels, for a batch of prompts and for a step of decoding."""

import importlib
import sys
from types import SimpleNamespace
from typing import Any

import torch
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

skip_initialisers("sglang")
# The adapters' kernels import this module for an annotation, and it imports every model's configuration.
sys.modules["sglang.srt.lora.utils"] = SimpleNamespace(LoRABatchInfo=SimpleNamespace)

SCALE = HEAD_SIZE**-0.5


def _op(module: str) -> Any:
    return importlib.import_module(f"sglang.kernels.ops.{module}")


def _heads(tokens: int) -> list[torch.Tensor]:
    """Queries, keys, values and a place for the result."""
    return [normal(tokens, count, HEAD_SIZE) for count in (HEADS, KV_HEADS, KV_HEADS, HEADS)]


def _rows(width: int = HIDDEN) -> torch.Tensor:
    return normal(TOKENS, width)


def decode_attention() -> None:
    lengths, splits = contexts(32), 8
    (_, keys, values, _), latent, slots = _heads(sum(lengths)), normal(sum(lengths), 1, 576), shuffled(sum(lengths))
    for heads, k, v in ((HEADS, keys, values), (KV_HEADS, keys, values), (16, latent, latent[..., :512])):
        q, out = normal(32, heads, k.shape[-1]), normal(32, heads, v.shape[-1])
        parts = scales(32, heads, splits, v.shape[-1]), scales(32, heads, splits), ints([splits] * 32)
        attend = _op("attention.decode_attention").decode_attention_fwd
        attend(q, k, v, out, starts(lengths), slots, *parts, splits, SCALE, 1.0, 1.0)


def prefill_attention() -> None:
    attend = _op("attention.prefill_attention").context_attention_fwd
    attend(*_heads(TOKENS), starts(PROMPTS)[:-1], ints(PROMPTS), max(PROMPTS))
    tables = starts(PROMPTS), starts([512] * 4), shuffled(2048, torch.int64)
    attend = _op("attention.extend_attention").extend_attention_fwd
    attend(*_heads(TOKENS), *_heads(2048)[1:3], *tables, None, True, None, max(PROMPTS), 1.0, 1.0)


def around_attention() -> None:
    q, k, _, other = _heads(TOKENS)
    _op("attention.merge_state").merge_state_triton(q, scales(TOKENS, HEADS), other, scales(TOKENS, HEADS))
    flat = q.flatten(1), k.flatten(1)
    table, positions = normal(TOKENS, HEAD_SIZE), below(TOKENS, 3, TOKENS, dtype=torch.int64)
    rotate = _op("attention.rotary_triton").triton_mrope_fused
    rotate(*flat, table, positions, [16, 24, 24], HEAD_SIZE, HEAD_SIZE, False, False, True, None)
    turns = torch.view_as_complex(normal(TOKENS, HEAD_SIZE // 2, 2, dtype=torch.float32))
    _op("attention.vision_rope").apply_fused_qk_complex_rope(q, other, turns)
    _op("elementwise.elementwise").fused_sigmoid_mul(_rows(), _rows())


def latent_cache() -> None:
    cache, slots = normal(8192, 1, 576), shuffled(8192, torch.int64)[:TOKENS]
    parts = normal(TOKENS, 1, 512), normal(TOKENS, 1, 64)
    _op("kvcache.mla_buffer").get_mla_kv_buffer_triton(cache, slots, *parts)
    _op("kvcache.mla_buffer").set_mla_kv_buffer_triton_fp8_quant(fp8(8192, 1, 576), slots, *parts, torch.float8_e4m3fn)
    _op("quantization.dsa_quant_k_cache")._quantize_k_cache_fast(_rows(512), _rows(64))


def norms() -> None:
    weights, gemma = [normal(HIDDEN) for _ in range(3)], _op("layernorm.gemma4_fused_ops")
    _op("layernorm.fused_rmsnorm").fused_rmsnorm(_rows(), weights[0], 1e-6)
    _op("layernorm.fused_rmsnorm").fused_dual_residual_rmsnorm(_rows(), _rows(), *weights[:2], 1e-6)
    _op("layernorm.rmsnorm_fp32").rmsnorm_fp32(normal(BATCH, HIDDEN), weights[0], 1e-6)
    gemma.gemma_rmsnorm_residual_scalar(_rows(), weights[0], _rows(), normal(1))
    gemma.gemma_dual_rmsnorm_residual_scalar(_rows(), weights[0], _rows(), *weights[1:], _rows(), normal(1))
    heads = [x.flatten(1) for x in _heads(TOKENS)[:3]]
    gemma.gemma_qkv_rmsnorm(*heads, normal(HEAD_SIZE), normal(HEAD_SIZE), HEADS, KV_HEADS, HEAD_SIZE)
    x, gate = normal(TOKENS * HEADS, HEAD_SIZE), normal(TOKENS * HEADS, HEAD_SIZE)
    _op("attention.fla.fused_norm_gate").layer_norm_gated_fwd(x, gate, normal(HEAD_SIZE), None, is_rms_norm=True)
    _op("attention.fla.layernorm_gated")._layer_norm_fwd(x, normal(HEAD_SIZE), None, 1e-6, gate, is_rms_norm=True)


def experts() -> None:
    kernels = _op("moe.fused_moe_triton_kernels")
    for tokens, tile in ((TOKENS, expert_tile(64, 128, 64)), (BATCH, expert_tile(16, 64, 128))):
        shares, chosen = choices(tokens)
        x, weights = normal(tokens * TOP, EXPERT_INNER), normal(EXPERTS, WIDTH, EXPERT_INNER)
        out, routes = normal(tokens, TOP, WIDTH), routing(chosen, tile["BLOCK_SIZE_M"])
        common = shares, chosen, *routes, True, 1, tile, tl.bfloat16
        kernels.invoke_fused_moe_kernel(x, weights, None, out, None, None, None, *common, *[False] * 5)
    shares, chosen = choices(TOKENS)
    kernels.moe_sum_reduce_triton(normal(TOKENS, TOP, WIDTH), _rows(WIDTH), 2.5)
    kernels.act_and_mul_triton(normal(TOKENS * TOP, 2 * WIDTH), normal(TOKENS * TOP, WIDTH), tile, chosen)


def routers() -> None:
    router = _op("moe.router")
    router.fused_moe_router_cudacore(normal(BATCH, HIDDEN), normal(8, HIDDEN, deviation=0.02), 2, 30.0)
    router.fused_moe_router_tensorcore(_rows(), normal(16, HIDDEN, deviation=0.02), 2, 30.0, 32, 16, 256)
    scores = normal(TOKENS, 256, dtype=torch.float32)
    _op("moe.gate_topk").gate_topk(scores, 8)


def expert_parallel() -> None:
    kernels, (shares, chosen), places = _op("moe.ep_moe_kernels"), choices(TOKENS), shuffled(TOKENS * TOP).view(-1, TOP)
    spread, counts = normal(TOKENS * TOP, WIDTH), below(257, EXPERTS)
    kernels.ep_gather(spread, chosen, shares, places, _rows(WIDTH))
    kernels.post_reorder_deepgemm(spread, _rows(WIDTH), places, chosen, shares, TOP, TOKENS, WIDTH, 1.0)
    kernels.post_reorder_for_cutlass_moe(spread, _rows(WIDTH), places, chosen, shares, EXPERTS, TOP, TOKENS, WIDTH, 1.0)
    codes = fp8(TOKENS * TOP, WIDTH)
    kernels.pre_reorder_for_cutlass_moe(_rows(WIDTH), codes, places, chosen, scales(1), EXPERTS, TOP, TOKENS, WIDTH)
    gates, codes = normal(EXPERTS, 256, 2 * WIDTH), fp8(EXPERTS, 256, WIDTH)
    kernels.silu_and_mul_masked_fwd(gates, normal(EXPERTS, 256, WIDTH), counts)
    kernels.silu_and_mul_masked_post_quant_fwd(gates, codes, scales(EXPERTS, 256, WIDTH // 128), 128, counts)
    kernels.silu_and_mul_masked_post_per_tensor_quant_fwd(gates, codes, counts, scales(1))
    kernels.tma_align_input_scale(scales(TOKENS * TOP, 56))


def adapters() -> None:
    batch = SimpleNamespace(bs=4, num_segments=4, seg_indptr=starts(PROMPTS), seg_lens=ints(PROMPTS), max_len=1000)
    batch.weight_indices, batch.lora_ranks, batch.permutation = shuffled(4), ints([16] * 4), None
    batch.scalings, batch.use_cuda_graph, batch.is_prefill = scales(4), False, False
    _op("lora.dense.sgemm_lora_a").sgemm_lora_a_fwd(_rows(), normal(4, 16, HIDDEN), batch)
    _op("lora.dense.sgemm_lora_b").sgemm_lora_b_fwd(_rows(16), normal(4, HIDDEN, 16), batch, _rows())
    ends = starts([HIDDEN, 1024, 1024])
    _op("lora.dense.qkv_lora_b").qkv_lora_b_fwd(_rows(48), normal(4, 6144, 16), batch, ends, HIDDEN, _rows(6144))
    expand = _op("lora.dense.gate_up_lora_b").gate_up_lora_b_fwd
    expand(_rows(32), normal(4, 2 * INNER, 16), batch, INNER, _rows(2 * INNER))


def quantisers() -> None:
    eight = _op("quantization.fp8_kernel")
    eight.block_quant_fp8(normal(HIDDEN, HIDDEN), [128, 128])
    eight._per_token_group_quant_8bit_raw(_rows(), 128)
    eight._per_token_group_quant_8bit_raw(_rows(), 128, column_major_scales=True)
    eight.static_quant_fp8(_rows(), scales(1))
    eight.per_tensor_quant_mla_fp8(normal(16, TOKENS, 512), scales(1))
    eight.per_token_group_quant_mla_deep_gemm_masked_fp8(normal(16, TOKENS, 512))
    _op("quantization.int8_kernel").per_token_quant_int8(_rows(), cal_sum=True)
    _op("quantization.act_quant_triton").act_quant(_rows())
    _op("quantization.mxfp8_quant").to_mxfp8(_rows())


def products() -> None:
    for tokens in (TOKENS, 16):
        settings = scales(tokens, 32), scales(32, 32), [128, 128], torch.bfloat16
        _op("gemm.fp8_kernel").w8a8_block_fp8_matmul_triton(fp8(tokens, HIDDEN), fp8(HIDDEN, HIDDEN), *settings)
    _op("gemm.int8_kernel").w8a8_block_int8_matmul(int8(16, HIDDEN), int8(HIDDEN, HIDDEN), *settings)


def sampling() -> None:
    logits = normal(BATCH, VOCABULARY, dtype=torch.float32, deviation=3)
    _op("activation.gelu_and_mul_triton").gelu_and_mul_triton(_rows(2 * INNER))
    _op("sampling.softmax_triton").temperature_softmax(logits, uniform(0.5, 1.2, BATCH, 1))
    _op("speculative.row_argmax")._medium_row_argmax(logits)
    shares = uniform(0, 2 / VOCABULARY, BATCH, VOCABULARY)
    _op("sampling.renorm_triton")._renorm_from_pivots(shares, uniform(0, 1 / VOCABULARY, BATCH))
    numbers = [below(2**31, BATCH, dtype=torch.int64) for _ in range(2)]
    _op("sampling.murmur_hash").murmur_hash32(*numbers, below(VOCABULARY, 2 * VOCABULARY)[:VOCABULARY])
    _op("activation.softcap")._softcap_logits(logits, 30.0)
    _op("grammar.bitmask_ops").apply_token_bitmask_inplace_triton(logits, below(2**31, BATCH, VOCABULARY // 32))


def delta_rule() -> None:
    def heads(tokens: int) -> list[torch.Tensor]:
        return [normal(1, tokens, count, HEAD_SIZE) for count in (16, 16, 32)]

    states, rates, biases = scales(BATCH, 32, HEAD_SIZE, HEAD_SIZE), uniform(-3, -1, 32), normal(32)
    gate = _op("attention.linear.fused_gdn_gating").fused_gdn_gating
    gates = gate(rates, normal(TOKENS, 32), normal(TOKENS, 32), biases)
    update = _op("attention.linear.fused_sigmoid_gating_recurrent").fused_sigmoid_gating_delta_rule_update
    step = *heads(BATCH), normal(BATCH, 32), states, shuffled(BATCH), None, True, starts([1] * BATCH)
    update(rates, normal(BATCH, 32), biases, 1.0, 20.0, *step)
    settings = {"initial_state_indices": shuffled(4), "cu_seqlens": starts(PROMPTS), "use_qk_l2norm_in_kernel": True}
    _op("attention.fla.chunk").chunk_gated_delta_rule(*heads(TOKENS), *gates, initial_state=states, **settings)
