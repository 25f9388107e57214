"""What a thread can do on an AMD GPU."""

from __future__ import annotations

from collections.abc import Sequence

from tritium import knobs
from tritium.backends.amd.chips import Chip
from tritium.backends.amd.lowering import conversions, lanes, library, printing, waits
from tritium.backends.amd.matrix import fp8_formats, instructions
from tritium.backends.amd.ops import BufferAccess, BufferLoad, LastLoad, ReadOnly
from tritium.backends.amd.options import AmdOptions
from tritium.backends.amd.scaled import ScaledMma
from tritium.backends.amd.toolchain import OVERSIZED, OVERSIZED_REGISTERS, TRIPLE, machine_for
from tritium.ir import core
from tritium.ir.core import Location, Op
from tritium.ir.gpu.chips.matrix import FMA
from tritium.ir.gpu.layouts import Layout
from tritium.ir.gpu.memory.registers import Pressure
from tritium.ir.gpu.size import largest_tile
from tritium.ir.gpu.ttg import Fill, KernelInfo, Mma
from tritium.ir.llvm.patterns import Patterns, Registers
from tritium.ir.llvm.portable import PortableThread
from tritium.ir.llvm.types import BF16, F16, F32, GLOBAL, I1, I32, I64, Type, pointer, vector
from tritium.ir.llvm.unit import Unit, escape
from tritium.ir.llvm.values import Value
from tritium.ir.tile import scf, tt

_LDS = pointer(3, 32)
_ZEROS, _NEAR = "@tritium_zeros", 2048
_SIMDS, _MOST_WAVES = 4, 8
"""Of a compute unit, and of each of those, on CDNA."""
_LARGE_LOAD = 32  # registers
_RELEASING = ("release", "acq_rel")
_UNUSED_INPUTS = (
    "dispatch-ptr", "dispatch-id", "queue-ptr", "heap-ptr", "multigrid-sync-arg", "default-queue", "completion-action",
    "lds-kernel-id", "workitem-id-y", "workitem-id-z", "cluster-id-x", "cluster-id-y", "cluster-id-z",
)  # fmt: skip
"""What the hardware and the runtime would otherwise prepare for each wave."""


def _scopes(unit: Unit) -> tuple[str, str]:
    """The metadata of direct copies, and of all other accesses to LDS. Without it, LLVM has each of the latter wait
    for every copy in flight. Tritium's own waits order the two."""
    domain = unit.metadata('!{!"tritium.lds"}')
    nodes = (unit.metadata(f'!{{!"tritium.{name}", {domain}}}') for name in ("copies", "accesses"))
    copies, others = (unit.metadata(f"!{{{node}}}") for node in nodes)
    return f", !alias.scope {copies}", f", !alias.scope {others}, !noalias {copies}"


class AmdThread(PortableThread):
    sync_scopes = {"cta": "workgroup", "gpu": "agent"}
    has_paired_sums = True

    def __init__(self, kernel: tt.Func, patterns: Patterns, chip: Chip, options: AmdOptions) -> None:
        self.chip, self.options = chip, options
        unit = Unit(TRIPLE, None if knobs.compilation.disable_line_info else "LineTablesOnly")
        unit.add_flag(1, "amdhsa_code_object_version", 500)
        multiplies_singly = any(op.instruction == FMA.name for op in kernel.body.find(Mma))
        if largest_tile(kernel) >= (chip.registers(waves=1) if multiplies_singly else OVERSIZED_REGISTERS):
            unit.named_metadata[OVERSIZED] = []
        super().__init__(unit, kernel, patterns, chip.lanes, options.num_warps)
        self.float_flags = "contract " * options.enable_fp_fusion
        self.paired_types = (F16, F32) if chip.has("packed_f32") else (F16,)
        self._fenced = ""  # The memories that a barrier orders; all of them, unless this names some.
        loops = (op for op in kernel.body.walk() if isinstance(op, scf.For | scf.While) and not ReadOnly.find(op))
        self._loops_touch_memory = any(isinstance(op, tt.Access | BufferAccess) for loop in loops for op in loop.walk())
        rows = {op: row for op in kernel.body.find(Mma) if (row := instructions(chip).get(op.instruction))}
        self._accumulators = {
            op.result.type: vector(self.type_of(op.result.type), 1 << len(row.c.registers))
            for op, row in (*rows.items(), *((op, op.row) for op in kernel.body.find(ScaledMma)))
            if min(op.result.type.shape[-2:]) >= row.m
        }
        self._copying, self._beside_copies = _scopes(unit) if any(kernel.body.find(Fill)) else ("", "")

    def carrier(self, type: core.Type) -> Type | None:
        """An instruction's accumulator must lie in consecutive registers, which LLVM arranges only for a vector."""
        return self._accumulators.get(type) or super().carrier(type)

    def parameter(self, type: Type, attributes: str = "") -> Value:
        return super().parameter(type, attributes + " inreg" * self.chip.has("preloaded_arguments"))

    def finish_kernel(self) -> None:
        options, threads = self.options, self.block_warps * self.lanes
        attributes = {"amdgpu-flat-work-group-size": f"{threads},{threads}", "uniform-work-group-size": "true"}
        if options.waves_per_eu:
            attributes["amdgpu-waves-per-eu"] = f"{options.waves_per_eu},{options.waves_per_eu}"
        elif self.chip.is_cdna and (waves := self._useful_waves()) < _MOST_WAVES:
            attributes["amdgpu-waves-per-eu"] = f"{max(1, self.block_warps // _SIMDS)},{waves}"
        if self.chip.has("unified_registers") and (self.block_warps > 4 or options.waves_per_eu > 1):
            # Two waves on a SIMD have 256 registers each, which can all be of the kind that every instruction takes.
            attributes["amdgpu-agpr-alloc"] = "0"
        if options.allow_flush_denorm:
            attributes["denormal-fp-math-f32"] = "preserve-sign"
        attributes |= options.function_attributes
        if options.wgp_cu_mode == "cu" and not self.chip.is_cdna:  # A function's features replace the machine's.
            features = attributes.get("target-features") or machine_for(self.chip).features
            attributes["target-features"] = f"{features},+cumode"
        unused = [] if options.extern_libs else list(_UNUSED_INPUTS)
        if unused and not printing.is_used(self.unit):
            unused += ["hostcall-ptr"] + ["implicitarg-ptr"] * ("llvm.amdgcn.implicitarg.ptr" not in self.unit.symbols)
        words = [f'"{escape(name)}"="{escape(value)}"' for name, value in attributes.items()]
        words += [f'"amdgpu-no-{x}"' for x in unused]
        self.finish("amdgpu_kernel", " ".join(["nounwind", *words]))

    def _useful_waves(self) -> int:
        """Of a SIMD. To save registers for more, LLVM would wait for each load before it starts the next.

        It cannot see how many dynamic LDS has room for. And a few waves that load large tiles keep memory busy.
        """
        workgroups = self.chip.shared_bytes // max(1, KernelInfo.around(self.kernel).shared_bytes)
        waves = -(-max(1, workgroups) * self.block_warps // _SIMDS)
        tiles = (op.result for op in self.kernel.body.walk() if isinstance(op, tt.Load | BufferLoad))
        is_large = any(Pressure().of(tile) >= _LARGE_LOAD for tile in tiles)
        return min(waves, _MOST_WAVES // 2) if is_large else waves

    def shared_address(self, offset: int) -> Value:
        """All of LDS is dynamic, so it starts at zero. LLVM would learn that too late to drop the addition."""
        return self.encoded(_LDS, 0) + offset

    def hidden(self, value: Value) -> Value:
        """Outside a pixel shader, `softwqm` is a mere copy."""
        return self.call("llvm.amdgcn.softwqm.i32", I32, value, pure=True) if value.type is I32 else value

    def thread_in_block(self) -> Value:
        return self.call("llvm.amdgcn.workitem.id.x", I32, pure=True)

    def is_writer(self, layout: Layout) -> Value:
        """All the lanes of a kernel's only wave may store a scalar. That is one write, and needs no branch."""
        return self.constant(I1, 1) if self.block_warps == 1 and not layout.shape else self.is_owner(layout)

    def clock(self) -> Value:
        """RDNA 3's counter of cycles has only 20 bits, so RDNA gives the ticks of its 100 MHz timer."""
        time = self.call("llvm.readcyclecounter" if self.chip.is_cdna else "llvm.readsteadycounter", I64)
        self.asm("", "s", [], [time])  # It arrives like a load. Waiting here keeps that out of the kernel's own waits.
        return time

    def program_id(self, axis: int) -> Value:
        return self.call(f"llvm.amdgcn.workgroup.id.{'xyz'[axis]}", I32, pure=True)

    def num_programs(self, axis: int) -> Value:
        """The hidden arguments of code object version 5 begin with the three block counts."""
        hidden = self.call("llvm.amdgcn.implicitarg.ptr", pointer(4, 64), pure=True)
        return self.pure(I32, f"load i32, {hidden + 4 * axis}, align 4", hidden.depth)

    def lower(self, op: Op) -> None:
        outer = self._fenced
        if ReadOnly.find(op) and op.regions:
            self._fenced = ", !mmra " + self.unit.metadata('!{!"amdgpu-synchronize-as", !"local"}')
        if self._loops_touch_memory and isinstance(op, tt.AtomicRMW | tt.AtomicCAS) and op.sem in _RELEASING:
            waits.for_lds(self, self.chip)
            waits.for_global_memory(self, self.chip)
        super().lower(op)
        if LastLoad.find(op):
            self.call_void("llvm.amdgcn.sched.barrier", self.i32(0))
        self._fenced = outer

    def barrier(self) -> None:
        waits.for_lds(self, self.chip)
        if self._loops_touch_memory and not self.chip.is_cdna and not self._fenced:
            waits.for_global_memory(self, self.chip)  # On CDNA, one cache keeps a workgroup's accesses in order.
        # A fence would wait for every direct copy. On CDNA, which alone has them, it does nothing else.
        if not self._copying:
            self.statement(f'fence syncscope("workgroup") release{self._fenced}')
        # LLVM sinks a load into the branch that uses it unless a store is in the way, and neither a fence nor the
        # barrier counts as one.
        self.order_accesses()
        self.call_void("llvm.amdgcn.s.barrier")
        if self._copying:
            self.order_accesses()
        else:
            self.statement(f'fence syncscope("workgroup") acquire{self._fenced}')

    def order_accesses(self) -> None:
        """An empty statement, past which LLVM moves no access to memory."""
        self.asm("", "~{memory}", (), ())

    def load(self, type: Type, pointer: Value, align: int | None = None) -> Value:
        return self.effect(type, f"load {type}, {pointer}, align {align or type.bytes}{self._scope_of(pointer)}")

    def store(self, value: Value, pointer: Value, align: int | None = None) -> None:
        self.statement(f"store {value}, {pointer}, align {align or value.type.bytes}{self._scope_of(pointer)}")

    def _scope_of(self, address: Value) -> str:
        return self._beside_copies if address.type.name == _LDS.name else ""

    def read_lds(self, intrinsic: str, type: Type, address: Value) -> Value:
        return self.effect(type, f"call {self._callee(intrinsic, type.name, [address])}{self._beside_copies}")

    def copy_to_lds(self, intrinsic: str, *arguments: Value) -> None:
        self.statement(f"call {self._callee(intrinsic, 'void', arguments)}{self._copying}")

    def shuffle(self, word: Value, lane: Value) -> Value:
        if lane.constant is not None:
            return self.call("llvm.amdgcn.readlane.i32", I32, word, lane & self.lanes - 1)
        return self.call("llvm.amdgcn.ds.bpermute", I32, lane << 2, word)

    def shuffle_xor(self, word: Value, mask: int) -> Value:
        return lanes.exchange(self, self.chip, word, mask)

    def reduce_lanes(self, kind: type[Op], value: Value, mask: int) -> Value | None:
        return lanes.reduce(self, self.chip, kind, value, mask)

    def math(self, name: str, x: Value) -> Value:
        return library.elementary(self, name, x)

    def flushing_exp2(self, x: Value) -> Value:
        return self.intrinsic("amdgcn.exp2", x)

    def library(self, symbol: str, result: Type, *arguments: Value, pure: bool = True) -> Value:
        return library.call(self, symbol, result, arguments, pure)

    def convert_floats(
        self, values: Registers, source: core.FloatType, target: core.FloatType, rounding: str
    ) -> Registers:
        native = fp8_formats(self.chip)
        is_direct = target is core.bf16 or (target, source) == (core.f16, core.f8e4m3fn)
        if source in native and is_direct and self.chip.has("deep_mfma"):
            return conversions.widen(self, values, native[source], self.type_of(target))
        if source.bits == 8 and target is core.bf16:
            return conversions.high_halves(self, self.convert_floats(values, source, core.f32, "rtne"))
        if source in native and target.bits > 8 and source is not core.f8e5m2:
            return self.convert_floats(conversions.widen(self, values, native[source]), core.f32, target, "rtne")
        if target in native and source.bits in (16, 32) and rounding == "rtne":
            wide = self.convert_floats(values, source, core.f32, "rtne")
            return conversions.narrow(self, wide, target, native[target], self.chip.has("ieee_extrema"))
        if source is core.f8e4m3fn and target.bits > 8:
            return self.convert_floats(conversions.widen_in_pairs(self, values), core.f16, target, "rtne")
        if (source, target) == (core.bf16, core.f32):
            return conversions.from_bfloat(self, values)
        if (source, target, rounding) == (core.f32, core.bf16, "rtne") and not self.chip.has("bfloat_conversion"):
            return conversions.to_bfloat(self, values)
        if source is core.f32 and target.bits == 16 and rounding == "rtne" and self.chip.has("bfloat_conversion"):
            return conversions.in_pairs(self, values, self.type_of(target))
        return super().convert_floats(values, source, target, rounding)

    def load_global(self, op: tt.Load, pointer: Value, mask: Value, other: Registers) -> Registers:
        type = vector(other[0].type, len(other))
        volatile = "volatile " * (op.is_volatile or op.cache == "cv")
        source, hint = self.or_zeros(pointer, mask, bool(op.ptr.type.shape)), self._streaming(op.cache in ("cg", "cs"))
        if ReadOnly.find(op):  # LLVM loads into scalar registers only what it knows that the kernel has not written.
            hint += f", !amdgpu.noclobber {self.unit.metadata('!{}')}"
        data = self.effect(type, f"load {volatile}{type}, {source}, align {type.bytes}{hint}")
        if any(x.constant != 0 and not x.is_undefined for x in other):
            data = mask.select(data, self.pack(other))
        return self.unpack(data)

    def or_zeros(self, pointer: Value, mask: Value, varies: bool = True) -> Value:
        """A masked lane reads a constant. After a branch round a load, LLVM could not count what is in flight."""
        if mask.constant:
            return pointer
        self.unit.symbols[_ZEROS] = f"{_ZEROS} = private addrspace(1) constant [{_NEAR} x i8] zeroinitializer, align 16"
        zeros = Value(self, GLOBAL, _ZEROS)
        if varies:  # LLVM would compute the address again in each iteration of a loop.
            (zeros,) = self.asm("", "=v,0", [GLOBAL], [zeros], pure=True)
        # The immediate stays outside the choice, so that accesses under one mask share the rest.
        base, constant = pointer.split()
        immediate = constant & _NEAR - 16
        return mask.select(base + (constant - immediate), zeros) + immediate

    def store_global(self, op: tt.Store, pointer: Value, values: Registers, mask: Value) -> None:
        with self.when(mask):
            data, volatile = self.pack(values), "volatile " * (op.cache == "wt")
            self.statement(
                f"store {volatile}{data}, {pointer}, align {data.type.bytes}{self._streaming(op.cache == 'cs')}"
            )

    def _streaming(self, wanted: bool) -> str:
        return f", !nontemporal {self.unit.metadata('!{i32 1}')}" if wanted else ""

    def atomic_width(self, op: tt.AtomicRMW) -> int:
        return 2 if op.kind == "fadd" and self.type_of(op.value.type) in (F16, BF16) else 1

    def printf(self, format: str, arguments: Sequence[Value]) -> None:
        printing.printf(self, printing.STDOUT, format, arguments)

    def fail(self, message: str, location: Location | None, function: str) -> None:
        place = f"{location.file}:{location.line}" if location else "unknown:0"
        before, after = (text.replace("%", "%%") for text in (f"{place}: {function}", message))
        format = f"{before}: block: [%u,%u,%u], thread: [%u,0,0] Assertion `{after}` failed.\n"
        printing.printf(self, printing.STDERR, format, [*map(self.program_id, range(3)), self.block_id])
        self.call_void("llvm.trap")
