"""Kernels that grow in one way each, for `benchmarks.growth`. Each takes `(p, q, out, n)`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple


class Family(NamedTuple):
    body: str | Callable[[int], str]
    """The kernel's statements, in which `N` is the size."""
    sizes: tuple[int, ...]
    element: str = "fp32"
    option: str | None = None
    """The launch option that takes the size."""

    def source(self, size: int) -> str:
        body = textwrap.dedent(self.body if isinstance(self.body, str) else self.body(size)).strip("\n")
        start = f"N: tl.constexpr = {size}\ni = tl.arange(0, 64)\nx = tl.load(p + i)\n"
        return f"{_HELPER}\n@triton.jit\ndef kernel(p, q, out, n):\n{textwrap.indent(start + body, '    ')}\n"

    def options(self, size: int) -> dict[str, Any]:
        return {} if self.option is None else {self.option: size}


_HELPER = """
@triton.jit
def step(x, K: tl.constexpr):
    return x * x + K
"""


def _unrolled(statements: str, start: str = "") -> str:
    body = textwrap.indent(statements, "    ")
    return f"{start}\nfor k in tl.static_range(N):\n{body}\ntl.store(out + i, x)"


def _nested(opening: str, innermost: str = "x += tl.load(q + i + k0)", start: str = "") -> Callable[[int], str]:
    def body(depth: int) -> str:
        lines = [textwrap.indent(opening.format(level), " " * level) for level in range(depth)]
        return "\n".join([start, *lines, textwrap.indent(innermost, " " * depth), "tl.store(out + i, x)"])

    return body


def _product(m: str, n: str, k: str, precision: str = "None") -> str:
    return f"""
    rows, columns, depth = tl.arange(0, {m})[:, None], tl.arange(0, {n})[None, :], tl.arange(0, {k})
    a, b = tl.load(p + rows * {k} + depth[None, :]), tl.load(q + depth[:, None] * {n} + columns)
    tl.store(out + rows * {n} + columns, tl.dot(a, b, input_precision={precision}))
    """


_SQUARE = "square = i[:, None] * 64 + i[None, :]\ntotal = tl.zeros((64, 64), tl.float32)"
_DOT = "total = tl.dot(tl.load(p + k * 4096 + square), tl.load(q + k * 4096 + square), total)"
_LONG = "j = tl.arange(0, N)\ny = tl.load(p + j, j < n)\n"
_BLOCK = "y += tl.load(tl.make_block_ptr(p, (n, n), (n, 1), (k, k), (64, 64), (1, 0)), boundary_check=(0, 1))"
_WIDE = "i = tl.arange(0, 2048)\nx = tl.load(p + i)"

FAMILIES = {
    "arithmetic": Family(_unrolled("x = x * x + k"), (1000, 8000)),
    "calls": Family(_unrolled("x = step(x, k)"), (250, 2000)),
    "functions": Family(_unrolled("x = tl.sin(x) + tl.exp(x)"), (125, 1000)),
    "loads": Family(_unrolled("x += tl.load(q + k * 64 + i)"), (250, 2000)),
    "stores": Family(_unrolled("tl.store(out + k * 64 + i, x + k)"), (250, 2000)),
    "scalar_stores": Family(_unrolled("tl.store(out + k, n + k)"), (250, 2000)),
    "masked_stores": Family(_unrolled("tl.store(out + k * 64 + i, x + k, k * 64 + i < n)"), (250, 2000)),
    "updates": Family(_unrolled("tl.store(out + k * n + i, tl.load(out + k * n + 63 - i) + x)"), (125, 1000)),
    "reductions": Family(_unrolled("x -= tl.max(x)"), (125, 1000)),
    "branches": Family(_unrolled("if n > k:\n    x += tl.load(q + k * 64 + i)"), (125, 1000)),
    "returns": Family(_unrolled("if n == k:\n    return\nx += tl.load(q + k * 64 + i)"), (125, 1000)),
    "loops": Family(_unrolled("for j in range(n):\n    x += tl.load(q + j * 64 + k + i)"), (50, 400)),
    "dots": Family(f"{_unrolled(_DOT, _SQUARE)}\ntl.store(out + square, total)", (40, 400), "fp16"),
    "nested_loops": Family(_nested("for k{} in range(n):"), (4, 19)),
    "nested_whiles": Family(_nested("k{0} = n\nwhile k{0} > 0:\n k{0} -= 1"), (4, 19)),
    "nested_counts": Family(_nested("c{0}: tl.constexpr = 0\nfor k{0} in range(n):\n c{0} += 1"), (4, 19)),
    "nested_ifs": Family(_nested("if tl.load(q + {}) > 0:", "x += tl.load(q + i)"), (10, 80)),
    "stages": Family(
        f"{_SQUARE}\nfor k in range(n):\n    {_DOT}\ntl.store(out + square, total)", (5, 200), "fp16", "num_stages"
    ),
    "unroll_factor": Family(
        "for k in tl.range(n, loop_unroll_factor=N):\n    x += tl.load(q + k * 64 + i)\ntl.store(out + i, x)",
        (125, 1000),
    ),
    "tile": Family(f"{_LONG}tl.store(out + j, y * 2, j < n)", (16384, 131072)),
    "softmax": Family(f"{_LONG}y = tl.exp(y - tl.max(y))\ntl.store(out + j, y / tl.sum(y), j < n)", (16384, 131072)),
    "scan": Family(f"{_LONG}tl.store(out + j, tl.cumsum(y), j < n)", (4096, 32768)),
    "sort": Family(f"{_LONG}tl.store(out + j, tl.sort(y), j < n)", (1024, 8192)),
    "wide_dot": Family(_product("N", "N", "64"), (128, 512), "fp16"),
    "deep_dot": Family(_product("64", "64", "N"), (64, 512), "fp16"),
    "exact_dot": Family(_product("64", "192", "N", "'ieee'"), (16, 96)),
}
"""Kernels within the limits. Their time should be in proportion to their size."""

FAMILIES |= {
    "over_unrolled": Family(_unrolled("x = x * x + k"), (10**6,)),
    "over_statements": Family(_unrolled("\n".join(["x = x * x + k"] * 10)), (16000,)),
    "over_nested": Family(_unrolled("for j in tl.static_range(k):\n    x = x * x + j"), (16000,)),
    "over_factor": FAMILIES["unroll_factor"]._replace(sizes=(10**6,)),
    "over_operations": Family(_unrolled("x = " + " + ".join(["x * x"] * 10)), (16000,)),
    "over_accesses": FAMILIES["updates"]._replace(sizes=(16000,)),
    "over_rounds": Family("tl.store(out + i, tl.rand(n, i, N))", (10**6,)),
    "over_elements": FAMILIES["tile"]._replace(sizes=(2**20,)),
    "over_dots": FAMILIES["dots"]._replace(sizes=(1300,)),
    "over_decided": Family(_unrolled("if k >= 0:\n    x = x * x + k", _WIDE), (16000,)),
    "over_blocks": Family(
        _unrolled(_BLOCK, "y = tl.zeros((64, 64), tl.float32)") + "\ntl.store(q, tl.sum(y))", (1300,)
    ),
    "over_work": Family(_unrolled("x = x * x + k", _WIDE), (16000,)),
    "over_products": Family(_product("N", "N", "N", "'ieee'"), (512,)),
    "over_tile": FAMILIES["tile"]._replace(sizes=(2**21,)),
}
"""Kernels beyond a limit, which should be refused at once. Some of the limits are those of GPUs alone."""
