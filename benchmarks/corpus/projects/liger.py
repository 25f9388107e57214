"""Liger-Kernel's operators, forward and backward."""

import importlib
from typing import Any

import torch

from benchmarks.corpus.projects import HEAD_SIZE, HEADS, HIDDEN, INNER, KV_HEADS, TOKENS, VOCABULARY
from benchmarks.corpus.tensors import backward, below, int8, learnt, normal, uniform
from tests.outside.sources import skip_initialisers

skip_initialisers("liger_kernel.transformers")
liger = importlib.import_module("liger_kernel.transformers.functional")


def _op(module: str) -> Any:
    return importlib.import_module(f"liger_kernel.ops.{module}")


def _rows(width: int = HIDDEN) -> torch.Tensor:
    return learnt(TOKENS, width)


def norms() -> None:
    backward(liger.liger_rms_norm(_rows(), learnt(HIDDEN), 1e-6))
    backward(liger.liger_rms_norm(learnt(TOKENS * HEADS, HEAD_SIZE), learnt(HEAD_SIZE), 1e-6))
    backward(liger.liger_fused_add_rms_norm(_rows(), _rows(), learnt(HIDDEN), 1e-6))
    backward(liger.liger_layer_norm(_rows(), learnt(HIDDEN), learnt(HIDDEN), 1e-6))
    backward(liger.liger_poly_norm(_rows(), learnt(3), learnt(())))
    backward(liger.liger_dyt(_rows(), learnt(1), learnt(HIDDEN), learnt(HIDDEN)))
    backward(liger.liger_group_norm(learnt(8, 320, 4096), learnt(320), learnt(320), 320, 32, 1e-6))
    backward(liger.liger_modulated_rms_norm(_rows(3072), learnt(3072), _rows(3072), _rows(3072)))


def activations() -> None:
    backward(liger.liger_swiglu(_rows(INNER), _rows(INNER)))
    backward(liger.liger_geglu(_rows(INNER), _rows(INNER)))
    backward(liger.liger_relu_squared(_rows(INNER)))
    backward(_op("swiglu").LigerFusedGateUpSiLUMulFunction.apply(_rows(2 * INNER)))
    backward(liger.liger_softmax(_rows()))
    backward(liger.liger_sparsemax(_rows()))
    backward(_op("experimental.embedding").LigerEmbeddingFunction.apply(learnt(8192, HIDDEN), below(8192, TOKENS)))


def ropes() -> None:
    def heads() -> list[torch.Tensor]:
        return [learnt(1, TOKENS, count, HEAD_SIZE) for count in (HEADS, KV_HEADS)]

    angles = [normal(1, TOKENS, HEAD_SIZE) for _ in range(2)]
    backward(liger.liger_rope(*(x.transpose(1, 2) for x in heads()), *angles))
    angles = [normal(3, 1, TOKENS, HEAD_SIZE) for _ in range(2)]
    backward(liger.liger_qwen2vl_mrope(*(x.transpose(1, 2) for x in heads()), *angles, [16, 24, 24]))
    turns = torch.view_as_complex(normal(TOKENS, HEAD_SIZE // 2, 2, dtype=torch.float32))
    backward(_op("llama4_rope").LigerLlama4RopeFunction.apply(*heads(), turns))


def losses() -> None:
    rows = 256

    def logarithms() -> torch.Tensor:
        return uniform(-14, -10, rows, VOCABULARY).requires_grad_()

    def shares() -> torch.Tensor:
        return uniform(1e-9, 2 / VOCABULARY, rows, VOCABULARY)

    labels = below(VOCABULARY, rows, dtype=torch.int64)
    backward(liger.liger_cross_entropy(learnt(rows, VOCABULARY), labels))
    liger.liger_cross_entropy(learnt(rows, VOCABULARY), labels, label_smoothing=0.1, softcap=30.0)
    backward(liger.liger_kl_div(logarithms(), shares()))
    backward(liger.liger_tvd(shares().requires_grad_(), shares()))


def policy_losses() -> None:
    grpo, (batch, length) = _op("grpo_loss"), (2, 128)
    logits, chosen = learnt(batch, length + 1, VOCABULARY), below(VOCABULARY, batch, length, dtype=torch.int64)
    grpo.fused_selective_log_softmax(logits, chosen)
    old, reference = (uniform(-14, -10, batch, length) for _ in range(2))
    settings = normal(batch, dtype=torch.float32), torch.ones_like(chosen), 0.9, 0.04, 0.2, 0.4, False
    for level in ("token", "sequence"):
        backward(grpo.GrpoLossFunction.apply(logits, old, reference, chosen, *settings, "grpo", None, True, level)[0])


def hyper_connections() -> None:
    x, lanes = learnt(1, TOKENS, 4, 2048), 4
    gains = [learnt((), dtype=torch.float32, deviation=0.1) for _ in range(3)]
    mixes = learnt(lanes * 2048, 24, deviation=0.02), learnt(24, dtype=torch.float32)
    before, after, across = liger.liger_mhc_coeffs(x, *mixes, *gains)
    backward(liger.liger_mhc_post_res(x, liger.liger_mhc_pre(x, before), after, across))
    backward(liger.liger_attn_res(learnt(8, 1, TOKENS, 2048), learnt(2048, deviation=0.02), learnt(2048)))


def attention() -> None:
    backward(liger.liger_fused_neighborhood_attention(*(learnt(2, 8, 1024, 64) for _ in range(3))))
    backward(liger.liger_multi_token_attention(learnt(64, 8, 128, 128), learnt(8, 8, 3, 3), None, 1, 1))


def products() -> None:
    _op("experimental.mm_int8int2").matmul(int8(512, HIDDEN), below(256, HIDDEN // 4, HIDDEN, dtype=torch.uint8))
    weights = [learnt(*shape, deviation=0.02) for shape in ((8192, 2048), (8192, 2048), (2048, 8192))]
    backward(_op("mlp").LigerMLPFunction.apply(learnt(1, TOKENS, 2048), *weights))
