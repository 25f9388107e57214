"""An autotuned matrix product, written as for upstream Triton. It needs torch, and uses the GPU if there is one.

python -m tritium examples/matmul.py
python -m tritium --explain examples/matmul.py    # how each line was compiled
"""

from __future__ import annotations

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"ROWS": 64, "COLUMNS": 64, "DEPTH": 32}, num_warps=4),
        triton.Config({"ROWS": 128, "COLUMNS": 256, "DEPTH": 64}, num_warps=8),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def multiply(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k))
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n))
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    multiply[lambda meta: (triton.cdiv(m, meta["ROWS"]), triton.cdiv(n, meta["COLUMNS"]))](a, b, c, m, n, k)
    return c


def main() -> None:
    device = triton.runtime.driver.active.get_active_torch_device()
    size = 208 if device.type == "cpu" else 4096
    a, b = torch.randn(2, size, size, device=device).half()
    torch.testing.assert_close(matmul(a, b), (a.double() @ b.double()).half(), rtol=2e-3, atol=2e-2)
    print(f"{size}x{size} product on {device} matches torch, with {multiply.best_config}")
    if device.type != "cpu":
        print(f"{2 * size**3 / triton.testing.do_bench(lambda: matmul(a, b)) / 1e9:.0f} TFLOP/s")


if __name__ == "__main__":
    main()
