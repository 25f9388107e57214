"""Drivers: functions of no arguments that call a project's own wrappers of its kernels, at a model's shapes.

No kernel runs while it is recorded, so a wrapper that needs one's result on the host cannot be driven.
"""

import importlib
import inspect

PROJECTS = ("liger", "mamba", "unsloth", "torchao", "vllm", "sglang", "inductor")

TOKENS, HIDDEN, INNER, VOCABULARY = 2048, 4096, 14336, 128256
HEADS, KV_HEADS, HEAD_SIZE = 32, 8, 128
BATCH = 64
"""How many sequences a step of decoding has."""


def drivers(project: str) -> list[str]:
    module = importlib.import_module(f"{__name__}.{project}")
    own = [x for x in vars(module).values() if inspect.isfunction(x) and x.__module__ == module.__name__]
    return [x.__name__ for x in own if not x.__name__.startswith("_")]
