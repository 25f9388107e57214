"""The rules for expressions whose elements move or meet: reshapes, reductions, scans and dots."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

from tritium.tools.fuzz.expressions import MOST_ELEMENTS, Site, convert, part, root, rule, stretch
from tritium.tools.fuzz.kernel import EXACT, UNBOUNDED, Goal, Shape

moving = functools.partial(rule, elementwise=False)


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _axis(site: Site) -> int:
    return site.node.integer("axis", 0, len(site.goal.shape) - 1)


def _room(site: Site) -> list[int]:
    """The sizes that one more axis could have."""
    if len(site.goal.shape) >= 3:
        return []
    return [size for size in site.writer.sizes if size * site.goal.size <= MOST_ELEMENTS]


@moving(lambda site: 3 * (len(site.goal.shape) > 1))
def permute(site: Site) -> str:
    shape = site.goal.shape
    order = site.node.pick("order", list(itertools.permutations(range(len(shape))))[1:])
    return (
        f"tl.permute({site.operand(0, shape=tuple(shape[order.index(axis)] for axis in range(len(shape))))}, {order})"
    )


@moving(lambda site: 2 * (site.goal.size > 1))
def reshape(site: Site) -> str:
    size = site.goal.size
    first = site.node.pick("first", [1, *(s for s in [*site.writer.sizes, 2, 4] if size % s == 0)])
    return f"tl.reshape({site.operand(0, shape=(first, size // first) if first > 1 else (size,))}, {site.goal.shape})"


@moving(lambda site: 4 * (len(site.goal.shape) > 1))
def broadcast(site: Site) -> str:
    axis, shape = _axis(site), site.goal.shape
    expanded = f"tl.expand_dims({site.operand(0, shape=shape[:axis] + shape[axis + 1 :])}, {axis})"
    return stretch(expanded, _with(shape, axis, 1), site.goal)


@moving(lambda site: 1 * (bool(site.goal.shape) and site.goal.shape[-1] % 2 == 0))
def interleave(site: Site) -> str:
    shape = site.goal.shape
    half = _with(shape, len(shape) - 1, shape[-1] // 2)
    first, second = site.operand(0, shape=half), site.operand(1, shape=half)
    if site.node.chance("concatenate", 0.4):
        return f"tl.cat({first}, {second}, dim={len(shape) - 1})"
    return f"tl.reshape(tl.join({first}, {second}), {shape})"


@moving(lambda site: 1 * (len(site.goal.shape) < 3 and 2 * site.goal.size <= MOST_ELEMENTS))
def split(site: Site) -> str:
    return f"tl.split({site.operand(0, shape=(*site.goal.shape, 2))})[{site.node.integer('half', 0, 1)}]"


@moving(lambda site: 1.5 * (bool(site.goal.shape) and 2 * site.goal.size <= MOST_ELEMENTS))
def take_slice(site: Site) -> str:
    axis, shape = _axis(site), site.goal.shape
    start = site.node.pick("start", [0, shape[axis], shape[axis] // 2, 1])
    return f"{site.operand(0, shape=_with(shape, axis, 2 * shape[axis]))}[{':, ' * axis}{start}:{start + shape[axis]}]"


@moving(lambda site: 0.7 * bool(_room(site)))
def take_row(site: Site) -> str:
    size = site.node.pick("size", _room(site))
    return f"{site.operand(0, shape=(size, *site.goal.shape))}[{site.node.integer('row', 0, size - 1)}]"


@moving(lambda site: 0.7 * (bool(site.goal.shape) and site.goal.dtype != "bool"))
def reorder(site: Site) -> str:
    if site.goal.shape[-1] <= 16 and site.goal.size <= 256 and site.node.chance("sort", 0.3):
        return f"tl.sort({site.operand(0)}){site.cast}"
    return f"tl.flip({site.operand(0)}, {_axis(site)})"


@moving(lambda site: 1 * bool(site.goal.shape))
def gather(site: Site) -> str:
    axis, shape = _axis(site), site.goal.shape
    return f"tl.gather({site.operand(0)}, ({site.other_type(1, 'int32')} & 1023) % {shape[axis]}, {axis})"


@moving(lambda site: (4 if site.goal.shape else 2) * bool(_room(site)))
def reduce(site: Site) -> str:
    goal, size = site.goal, site.node.pick("size", _room(site))
    axis = site.node.integer("axis", 0, len(goal.shape))
    shape = (*goal.shape[:axis], size, *goal.shape[axis:])
    if goal.dtype == "bool":
        return f"tl.reduce({site.operand(0, shape=shape)}, {axis}, either)"
    kind = site.node.weighted(
        "kind", {"max": 2, "min": 1, "sum": 4 * (goal.limit >= size), "xor_sum": goal.wraps, "argmax": 1}
    )
    if kind == "argmax":
        source = site.other_type(0, site.node.pick("type", site.writer.dtypes), shape)
        return convert(f"tl.argmax({source}, {axis})", Goal("int32", goal.shape, size), goal)
    source = site.operand(0, shape=shape, limit=part(goal.limit, size if kind == "sum" else 1))
    return f"tl.{kind}({source}, {axis}){site.cast}"


def _can_scan(site: Site) -> bool:
    return site.goal.dtype != "bool" and bool(site.goal.shape) and site.goal.limit >= max(site.goal.shape)


@moving(lambda site: 2 * _can_scan(site))
def scan(site: Site) -> str:
    axis, reverse = _axis(site), site.node.chance("reverse", 0.3)
    if site.goal.wraps and site.node.chance("ordered", 0.4):
        return f"tl.associative_scan(({site.operand(1)} | 1, {site.operand(0)}), {axis}, compose, reverse={reverse})[1]"
    source = site.operand(0, limit=part(site.goal.limit, site.goal.shape[axis]))
    return f"tl.cumsum({source}, {axis}, reverse={reverse}){site.cast}"


def _can_dot(site: Site) -> bool:
    shape = site.goal.shape
    return "dot" in site.writer.capabilities and len(shape) == 2 and min(shape) >= 8 and site.goal.dtype != "bool"


@moving(lambda site: 8 * _can_dot(site))
def dot(site: Site) -> str:
    (m, n), node = site.goal.shape, site.node
    k = node.pick("k", [32, *(size for size in site.writer.sizes if 16 <= size <= 64)])
    dtype = node.weighted(
        "type", {"float16": 4, "bfloat16": 2, "float32": 2, "int8": "dot_int8" in site.writer.capabilities}
    )
    if dtype == "int8":
        result, limit, k = Goal("int32", (m, n)), UNBOUNDED, max(k, 32)
    else:
        result = Goal("float32", (m, n), min(max(site.goal.limit, 2 * k), EXACT["float32"]))
        limit = min(root(result.limit // (2 * k)), 256)  # tf32 holds these exactly too
    inner = replace(site, goal=result)
    operands = [inner.operand(i, dtype=dtype, shape=shape, limit=limit) for i, shape in enumerate([(m, k), (k, n)])]
    if node.chance("accumulate", 0.4):
        operands.append(f"{inner.operand(2, limit=part(result.limit, 2))}, out_dtype=tl.{result.dtype}")
    if dtype == "float32" and node.chance("ieee", 0.3):
        operands.append("input_precision='ieee'")
    return convert(f"tl.dot({', '.join(operands)})", result, site.goal)
