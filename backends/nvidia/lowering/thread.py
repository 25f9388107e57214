"""NVIDIA's primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tritium import knobs
from tritium.backends import launch
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.chips import chip_numbered
from tritium.backends.nvidia.lowering import atomics, floats, memory
from tritium.backends.nvidia.lowering.ptx import PtxThread, address, operands
from tritium.ir.core import FloatType, Location, Op, Region
from tritium.ir.llvm import BF16, F16, F32, GLOBAL, I32, I64, PTR, Patterns, Registers, Type, Unit, Value
from tritium.ir.tile import arith, math, tt
from tritium.ir.tile.functions.table import BY_SYMBOL

TRIPLE = "nvptx64-nvidia-cuda"
LANES = 32
UNCHECKED = "tritium.unchecked"
"""Named metadata: the module calls an intrinsic that the user chose, and which the target may lack."""

_HIDDEN: dict[type, tuple[Type, str]] = {
    launch.Scalar: (I32, ""),
    launch.Workspace: (GLOBAL, ""),
    launch.TensorMap: (PTR, 'byval([128 x i8]) align 64 "nvvm.grid_constant"'),
}
_REDUCTIONS: dict[type[Op], str] = {
    arith.AddI: "add", arith.AndI: "and", arith.OrI: "or", arith.XOrI: "xor",
    arith.MinSI: "min", arith.MaxSI: "max", arith.MinUI: "umin", arith.MaxUI: "umax",
}  # fmt: skip
_FLOAT_REDUCTIONS: dict[type[Op], tuple[str, int]] = {
    arith.MaxNumF: ("max", -(2**31)), arith.MinNumF: ("min", 2**31 - 1),
    arith.MaximumF: ("max", 2**31 - 1), arith.MinimumF: ("min", -(2**31)),
}  # fmt: skip
"""The reduction of integer keys that orders floats, and the key for NaN: one that always loses, or always wins."""
_FAULTY = {"__nv_jn", "__nv_jnf", "__nv_yn", "__nv_ynf"}
"""From order 2, libdevice's `jn` is NaN at zero and near it, and its float64 `yn` is +inf at -0.0."""


class NvidiaThread(PtxThread):
    paired_types = (F16, BF16)
    tensor_memory: Value
    """The address of the block's tensor memory, once it has been reserved."""
    own_shared: Value | None = None
    """If each warp runs a program of its own, the offset of this one's shared memory."""
    is_sole_block = False
    """Whether a second block would find no room, or add nothing. ptxas cannot tell, and would save registers for it."""

    def __init__(
        self,
        kernel: tt.Func,
        patterns: Patterns,
        arch: int,
        num_warps: int,
        *,
        block_warps: int = 0,
        maxnreg: int | None = None,
        num_ctas: int = 1,
        fp_fusion: bool = True,
        flush_subnormals: bool = False,
    ) -> None:
        unit = Unit(TRIPLE, None if knobs.compilation.disable_line_info else "DebugDirectivesOnly")
        super().__init__(unit, kernel, patterns, LANES, num_warps, block_warps)
        self.chip = chip = chip_numbered(arch)
        self.maxnreg = maxnreg
        self.num_ctas = num_ctas
        self.float_flags = "contract " * fp_fusion
        self.flush_subnormals = flush_subnormals
        unit.add_flag(4, "nvvm-reflect-ftz", int(flush_subnormals))
        self.has_paired_extrema = chip.has("paired_extrema")
        self.matrix_loads, self.matrix_stores = chip.has("ldmatrix"), chip.has("stmatrix")
        self.hidden_parameters: dict[launch.Parameter, Value] = {}

    # The kernel and the grid

    @functools.cached_property
    def wgmma_count(self) -> int:
        return sum(1 for _ in self.kernel.body.find(nvg.Wgmma))

    @functools.cached_property
    def angle_count(self) -> int:
        """Of sines and cosines."""
        return sum(isinstance(op, math.Sin | math.Cos) for op in self.kernel.body.walk())

    @functools.cached_property
    def waiting_regions(self) -> set[Region]:
        """Those that wait for products."""
        return {wait.parent for wait in self.kernel.body.find(nvg.WgmmaWait)}

    def hidden_parameter(self, need: launch.Parameter) -> Value:
        """An i32 or an address, from a parameter that the first use appends."""
        if need not in self.hidden_parameters:
            self.hidden_parameters[need] = self.parameter(*_HIDDEN[type(need)])
        return self.hidden_parameters[need]

    def launch_value(self, value: launch.Expr) -> Value:
        """An i32 that the launcher computes."""
        return self.hidden_parameter(launch.Scalar("i32", value))

    def finish_kernel(self) -> None:
        limit = f' "nvvm.maxnreg"="{self.maxnreg}"' if self.maxnreg else ' "nvvm.minctasm"="1"' * self.is_sole_block
        self.finish("ptx_kernel", f'convergent nounwind "nvvm.reqntid"="{self.block_warps * LANES}"{limit}')

    def special_register(self, name: str) -> Value:
        return self.nvvm(f"read.ptx.sreg.{name}", I32)

    def thread_in_block(self) -> Value:
        return self.special_register("tid.x")

    def block_rank(self) -> Value:
        return self.special_register("cluster.ctarank").below(self.num_ctas)

    def in_block(self, address: Value, rank: Value) -> Value:
        generic = self.cast("addrspacecast", address, PTR)
        return self.ptx("mapa.u64 $0, $1, $2;", [PTR], [generic, rank], pure=True)[0]

    def program_id(self, axis: int) -> Value:
        return self.special_register(f"{'clusterid' if self.num_ctas > 1 else 'ctaid'}.{'xyz'[axis]}")

    def num_programs(self, axis: int) -> Value:
        return self.special_register(f"{'nclusterid' if self.num_ctas > 1 else 'nctaid'}.{'xyz'[axis]}")

    # Between threads

    def shared_address(self, offset: int) -> Value:
        start = super().shared_address(0)
        return (start if self.own_shared is None else start + self.own_shared) + offset

    def barrier(self) -> None:
        if self.own_shared is not None:
            return self.warp_barrier()
        name, number = "llvm.nvvm.barrier.cta.sync.aligned", self.i32(self.group.barrier)
        if self.group.warps == self.block_warps:
            self.call_void(f"{name}.all", number)
        else:
            self.call_void(f"{name}.count", number, self.i32(self.group.warps * LANES))

    def warp_barrier(self) -> None:
        self.ptx("bar.warp.sync 0xffffffff;")

    def _shuffle(self, mode: str, word: Value, lane: Value, pure: bool = False) -> Value:
        bound = self.i32(0 if mode == "up" else LANES - 1)
        return self.call(f"llvm.nvvm.shfl.sync.{mode}.i32", I32, self.i32(-1), word, lane, bound, pure=pure)

    def shuffle(self, word: Value, lane: Value) -> Value:
        return self._shuffle("idx", word, lane)

    def shuffle_xor(self, word: Value, mask: int) -> Value:
        return self._shuffle("bfly", word, self.i32(mask))

    def shuffle_by(self, word: Value, distance: int) -> Value:
        return self._shuffle("down" if distance > 0 else "up", word, self.i32(abs(distance)))

    def uniform(self, word: Value) -> Value:
        """An i32 that is equal in all lanes, in a form from which ptxas can tell, and use a uniform register."""
        if word.constant is not None:
            return word
        result = self._shuffle("idx", word, self.i32(0), pure=True)
        result.ones &= word.ones
        return result

    def and_xor(self, word: Value, mask: int, bits: int) -> Value:
        """With two constants, ptxas would leave it as two instructions."""
        return self.ptx(f"lop3.b32 $0, $1, {mask}, {bits}, 0x6A;", [I32], [word], pure=True)[0]

    def reduce_lanes(self, kind: type[Op], value: Value, mask: int) -> Value | None:
        if not self.chip.has("redux") or mask != LANES - 1:
            return None
        if value.type is I32 and kind in _REDUCTIONS:
            return self.call(f"llvm.nvvm.redux.sync.{_REDUCTIONS[kind]}", I32, value, self.i32(-1))
        if value.type is not F32 or kind not in _FLOAT_REDUCTIONS:
            return None

        def flip_if_negative(bits: Value) -> Value:
            return bits ^ self.binary("ashr", bits, 31) & 0x7FFFFFFF

        name, nan = _FLOAT_REDUCTIONS[kind]
        key = value.ne(value).select(nan, flip_if_negative(value.bitcast(I32)))
        return flip_if_negative(self.call(f"llvm.nvvm.redux.sync.{name}", I32, key, self.i32(-1))).bitcast(F32)

    def load_matrices(self, pointer: Value, count: int, transposed: bool) -> Registers:
        place, base = address(pointer, count)
        text = f"ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16 {operands(0, count)}, {place};"
        return self.ptx(text, [I32] * count, [base])

    def store_matrices(self, pointer: Value, words: Registers, transposed: bool) -> None:
        (place, base), count = address(pointer, 0), len(words)
        text = f"stmatrix.sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16 {place}, {operands(1, count)};"
        self.ptx(text, (), [base, *words])

    # Global memory

    def load_global(self, op: tt.Load, pointer: Value, mask: Value, other: Registers) -> Registers:
        return memory.load(self, op, pointer, mask, other)

    def store_global(self, op: tt.Store, pointer: Value, values: Registers, mask: Value) -> None:
        memory.store(self, op, pointer, values, mask)

    def atomic_width(self, op: tt.AtomicRMW) -> int:
        return atomics.width(op, self.chip)

    def atomic_rmw(self, op: tt.AtomicRMW, pointer: Value, values: Registers, mask: Value) -> Registers:
        return atomics.update(self, op, pointer, values, mask)

    def atomic_cas(self, op: tt.Atomic, pointer: Value, expected: Value, value: Value, mask: Value) -> Value:
        return atomics.swap(self, op, pointer, expected, value, mask)

    # Arithmetic

    def divide(self, x: Value, y: Value) -> Value:
        return floats.divide(self, x, y)

    def math(self, name: str, x: Value) -> Value:
        return floats.elementary(self, name, x)

    def flushing_exp2(self, x: Value) -> Value:
        return self.nvvm("ex2.approx.ftz.f32", F32, x)

    def convert_floats(self, values: Registers, source: FloatType, target: FloatType, rounding: str) -> Registers:
        return floats.convert(self, values, source, target, rounding)

    def library(self, symbol: str, result: Type, *arguments: Value, pure: bool = True) -> Value:
        if symbol.startswith("llvm."):
            self.unit.named_metadata[UNCHECKED] = []
        if symbol in _FAULTY and len(arguments) == 2:
            from tritium.ir.tile.functions.expansion import scalar_body  # Few kernels need the formulas.

            return self.inline(scalar_body(BY_SYMBOL[symbol], True), *([argument] for argument in arguments))[0][0]
        return self.call(symbol, result, *arguments, pure=pure)

    # Output, through the system calls of the PTX Writer's Guide to Interoperability

    def _text(self, text: str) -> Value:
        return self.cast("addrspacecast", self.string(text, GLOBAL), PTR)

    def printf(self, format: str, arguments: Sequence[Value]) -> None:
        offsets, size = [], 0
        for argument in arguments:
            offsets.append(size + -size % argument.type.bytes)
            size = offsets[-1] + argument.type.bytes
        buffer = self.temporary(size, PTR)
        for argument, offset in zip(arguments, offsets, strict=True):
            self.store(argument, buffer + offset)
        self.call("vprintf", I32, self._text(format), buffer)

    def fail(self, message: str, location: Location | None, function: str) -> None:
        file, line = (location.file, location.line) if location else ("unknown", 0)
        texts = [self._text(text) for text in (message, file, function)]
        self.call_void("__assertfail", *texts[:2], self.i32(line), texts[2], self.constant(I64, 1))
