"""The inputs that inference servers have in common."""

import torch

from benchmarks.corpus.tensors import ints, normal

EXPERTS, TOP, WIDTH, EXPERT_INNER = 32, 4, 2048, 1536
PROMPTS = [700, 324, 1000, 24]
"""The lengths of a batch of prompts."""


def contexts(count: int) -> list[int]:
    """The lengths of sequences that are being decoded, up to 2,048."""
    return [256 + 1792 * (37 * index % count) // count for index in range(count)]


def choices(tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each token's experts, after their shares."""
    shares, chosen = normal(tokens, EXPERTS, dtype=torch.float32).softmax(-1).topk(TOP)
    return shares, chosen.int()


def routing(chosen: torch.Tensor, block: int) -> list[torch.Tensor]:
    """The choices sorted by expert and padded to whole blocks, each block's expert, and the length."""
    order, owners = [], []
    for expert in range(EXPERTS):
        own = (chosen.flatten() == expert).nonzero().flatten().tolist()
        order += own + [chosen.numel()] * (-len(own) % block)
        owners += [expert] * -(-len(own) // block)
    return [ints(order), ints(owners), ints([len(order)])]


def expert_tile(rows: int, columns: int, inner: int) -> dict[str, int]:
    sizes = {"BLOCK_SIZE_M": rows, "BLOCK_SIZE_N": columns, "BLOCK_SIZE_K": inner}
    return {**sizes, "GROUP_SIZE_M": 8, "num_warps": 4, "num_stages": 3}
