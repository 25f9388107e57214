"""The layers of Mamba-2 and Mamba-3, forward and backward, at the sizes of a model of about 1B parameters."""

import importlib
from typing import Any

import torch

from benchmarks.corpus.projects import BATCH, TOKENS
from benchmarks.corpus.tensors import backward, learnt, normal, uniform
from tests.outside.sources import skip_initialisers

skip_initialisers("mamba_ssm")
HEADS, HEAD_SIZE, STATE, CHUNK = 64, 64, 128, 256
INNER = HEADS * HEAD_SIZE


def _op(module: str) -> Any:
    return importlib.import_module(f"mamba_ssm.ops.triton.{module}")


def _learnt_within(low: float, high: float, *shape: int) -> torch.Tensor:
    return uniform(low, high, *shape).requires_grad_()


def _heads() -> torch.Tensor:
    return learnt(1, TOKENS, HEADS, HEAD_SIZE)


def _projection() -> torch.Tensor:
    return learnt(1, TOKENS, 1, STATE)


def scan() -> None:
    steps, decays = learnt(1, TOKENS, HEADS), _learnt_within(-2, -1, HEADS)
    extras = {"D": learnt(HEADS), "z": _heads(), "dt_bias": _learnt_within(-5, -4, HEADS), "dt_softplus": True}
    combined = _op("ssd_combined").mamba_chunk_scan_combined
    backward(combined(_heads(), steps, decays, _projection(), _projection(), CHUNK, **extras))


def scan_in_parts() -> None:
    chunks = TOKENS // CHUNK
    steps, sums = (_learnt_within(*bounds, 1, HEADS, chunks, CHUNK) for bounds in ((0.001, 0.1), (-1, -0.1)))
    backward(_op("ssd_chunk_state").chunk_state(_projection(), _heads(), steps, sums))
    states = learnt(1, chunks, HEADS, HEAD_SIZE, STATE)
    backward(_op("ssd_chunk_scan").chunk_scan(_projection(), _projection(), _heads(), steps, sums, states))


def step() -> None:
    def each(x: torch.Tensor, *sizes: int) -> torch.Tensor:
        return x.view(*x.shape, *[1] * len(sizes)).expand(*x.shape, *sizes)

    state, x = normal(BATCH, HEADS, HEAD_SIZE, STATE), normal(BATCH, HEADS, HEAD_SIZE)
    steps, decays = each(normal(BATCH, HEADS), HEAD_SIZE), each(uniform(-2, -1, HEADS), HEAD_SIZE, STATE)
    extras = {"D": each(normal(HEADS), HEAD_SIZE), "dt_bias": each(normal(HEADS), HEAD_SIZE), "dt_softplus": True}
    projections = normal(BATCH, 1, STATE), normal(BATCH, 1, STATE)
    _op("selective_state_update").selective_state_update(state, x, steps, decays, *projections, **extras)


def norms() -> None:
    backward(_op("layernorm_gated").rmsnorm_fn(learnt(TOKENS, INNER), learnt(INNER), None, learnt(TOKENS, INNER)))
    x, residual = learnt(TOKENS, 2048), learnt(TOKENS, 2048, dtype=torch.float32)
    backward(_op("layer_norm").rms_norm_fn(x, learnt(2048), None, residual, prenorm=True, residual_in_fp32=True))
    backward(_op("layer_norm").layer_norm_fn(x, learnt(2048), learnt(2048), dropout_p=0.1))
    backward(_op("k_activations").swiglu(learnt(TOKENS, 2 * INNER)))


def third_version() -> None:
    rates = [_learnt_within(*bounds, 1, HEADS, TOKENS) for bounds in ((-0.1, -0.001), (0.001, 0.1), (0, 1))]
    biases = learnt(HEADS, STATE), learnt(HEADS, STATE)
    combined = _op("mamba3.mamba3_siso_combined").mamba3_siso_combined
    angles, skips = learnt(1, TOKENS, HEADS, 32, dtype=torch.float32), learnt(HEADS, dtype=torch.float32)
    backward(combined(_projection(), _projection(), _heads(), *rates, *biases, angles, skips, _heads()))
