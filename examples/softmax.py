"""A fused softmax over the rows of a matrix. It runs on the GPU if torch finds one, and else on NumPy arrays.

python examples/softmax.py
python -m tritium --simulate cuda:90 examples/softmax.py    # the GPU's code, with no GPU
"""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np

import tritium as triton
import tritium.language as tl


@triton.jit
def softmax_rows(out, x, columns, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(x + offsets, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + offsets, weights / tl.sum(weights), mask=inside)


def on_device(array: np.ndarray) -> Any:
    """A kernel runs where its arguments live."""
    if triton.runtime.driver.active.memory == "cpu" or importlib.util.find_spec("torch") is None:
        return array
    import torch

    return torch.from_numpy(array).cuda() if torch.cuda.is_available() else array


def main() -> None:
    rows, columns = 64, 781
    x = np.random.default_rng(0).standard_normal((rows, columns), dtype=np.float32)
    out = on_device(np.empty_like(x))
    kernel = softmax_rows[(rows,)](out, on_device(x), columns, BLOCK=triton.next_power_of_2(columns))

    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.array(out.tolist()), expected, rtol=1e-5)
    print(f"softmax of {rows}x{columns} on {kernel.metadata.target} matches NumPy")


if __name__ == "__main__":
    main()
