"""`tl.extra.libdevice`: inline code, or the C library, or for the rare rest the interpreter's own definition."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from tritium.backends.cpu.lowering import conversions, elementary, host, vectors
from tritium.backends.cpu.lowering.kernel import Kernel, functions
from tritium.ir.core import CompileError
from tritium.ir.llvm.types import I1, integer
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

Function = Callable[..., Value]


def _intrinsic(name: str, *flags: int) -> Function:
    return lambda x, *rest: x.emitter.intrinsic(name, x, *rest, *(x.emitter.constant(I1, flag) for flag in flags))


def _c(name: str) -> Function:
    return lambda *operands: elementary.apply(name, *operands)


def _unfused(opcode: str) -> Function:
    return lambda a, b: a.emitter.pure(a.type, f"{opcode} {a}, {b.text}", max(a.depth, b.depth))


_SQRT, _SIZE = _intrinsic("sqrt"), _intrinsic("fabs")
_IN_LIBM = (
    "exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh "
    "erf erfc lgamma tgamma j0 j1 y0 y1 cbrt hypot pow fmod remainder fdim logb nextafter ldexp scalbn"
)

_FUNCTIONS: dict[str, Function] = {
    **{name: _c(name) for name in _IN_LIBM.split()},
    **{name: _intrinsic(name) for name in "floor ceil trunc rint round sqrt fabs copysign fma".split()},
    **dict.fromkeys(("nearbyint", "llrint"), _intrinsic("rint")),
    **dict.fromkeys(("finite", "isfinite"), lambda x: _SIZE(x) < math.inf),
    **dict.fromkeys(("fdivide", "fdiv_rn", "ddiv_rn"), operator.truediv),
    **dict.fromkeys(("frcp_rn", "drcp_rn"), lambda x: 1.0 / x),
    **dict.fromkeys(("fsqrt_rn", "dsqrt_rn"), _SQRT),
    **dict.fromkeys(("fmaf_rn", "fma_rn"), _intrinsic("fma")),
    **{f"{size}{name}_rn": _unfused("f" + name) for size in "fd" for name in ("add", "sub", "mul")},
    **dict.fromkeys(("popc", "popcll"), _intrinsic("ctpop")),
    **dict.fromkeys(("clz", "clzll"), _intrinsic("ctlz", 0)),
    **dict.fromkeys(("brev", "brevll"), _intrinsic("bitreverse")),
    **dict.fromkeys(("abs", "llabs"), _intrinsic("abs", 0)),
    "llround": _intrinsic("round"),
    "rsqrt": lambda x: 1.0 / _SQRT(x),
    "powi": lambda x, n: elementary.apply("pow", x, vectors.cast("sitofp", n, x.type.element)),
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: _SIZE(x).eq(math.inf),
    "signbit": lambda x: vectors.reinterpret(x, integer(x.type.element.bits)) < 0,
}
"""The symbol may have `fast_` in front, and `f` or `d` behind."""


@functions.on(tt.ExternElementwise)
def call(kernel: Kernel, op: tt.ExternElementwise, *operands: Value) -> Value:
    if not op.symbol.startswith("__nv_"):
        raise CompileError(f"the CPU backend does not have the external function `{op.symbol}`", op.location)
    name, type = op.symbol.removeprefix("__nv_").removeprefix("fast_"), vectors.scalar_type(op.result_type)
    if "_as_" in name:
        return vectors.reinterpret(operands[0], type)
    function = _FUNCTIONS.get(name) or (_FUNCTIONS.get(name[:-1]) if name[-1] in "fd" else None)
    if function is None:
        return host.evaluate(kernel, op, operands)
    result = function(*operands)
    if result.type.element.kind == "float":
        return result if type.kind == "float" else conversions.to_integer(result, type, is_signed=True)
    return vectors.cast("zext" if result.type.element.bits < type.bits else "trunc", result, type)
