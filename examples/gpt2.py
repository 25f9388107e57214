"""Trains a transformer of GPT-2's size for a few steps under `torch.compile`, whose kernels Tritium compiles.

python -m tritium examples/gpt2.py [--mode max-autotune] [--steps 20]

Without a GPU it trains a tiny model, through Inductor's Triton backend for CPUs.
"""

from __future__ import annotations

import argparse
import time
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    context: int
    vocabulary: int
    batch: int


GPT2 = Size(layers=12, width=768, heads=12, context=1024, vocabulary=50257, batch=8)
TINY = Size(layers=1, width=32, heads=2, context=16, vocabulary=101, batch=2)


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width, self.heads = size.width, size.heads
        self.norm, self.project, self.merge = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.project(self.norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class Transformer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(size.vocabulary, size.width))
        self.positions = nn.Parameter(0.02 * torch.randn(size.context, size.width))
        self.blocks = nn.Sequential(*(Block(size) for _ in range(size.layers)), nn.LayerNorm(size.width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each token from those before it."""
        hidden = self.blocks(functional.embedding(tokens[:, :-1], self.words) + self.positions)
        return functional.cross_entropy((hidden @ self.words.T).flatten(0, 1), tokens[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mode", default="default", choices=["default", "reduce-overhead", "max-autotune"])
    parser.add_argument("--steps", type=int, default=10)
    flags = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    device, size = ("cuda", GPT2) if on_gpu else ("cpu", TINY)

    torch.manual_seed(0)
    model = Transformer(size).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4, fused=True)
    compiled = (
        torch.compile(model, mode=flags.mode) if on_gpu else torch.compile(model, options={"cpu_backend": "triton"})
    )
    tokens = torch.randint(size.vocabulary, (size.batch, size.context + 1), device=device)
    for step in range(flags.steps):
        started = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
            loss = compiled(tokens)
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f} in {(time.perf_counter() - started) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
