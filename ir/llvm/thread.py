"""One GPU thread's view of a kernel: the registers that it holds of each IR value, and its vendor's primitives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tritium.ir import core
from tritium.ir.core import CompileError, Location, Op, Region, VerifyError
from tritium.ir.gpu.chips import SHARED_MEMORY
from tritium.ir.gpu.layouts import Layout, log2, redundant
from tritium.ir.gpu.ttg import Allocation, BufferType, Specialize
from tritium.ir.llvm import floats
from tritium.ir.llvm.emitter import Emitter
from tritium.ir.llvm.patterns import DECLINE, Patterns, Registers
from tritium.ir.llvm.types import BF16, F16, F32, F64, GLOBAL, I1, I8, I32, I64, SHARED, Type, integer, vector
from tritium.ir.llvm.unit import Unit
from tritium.ir.llvm.values import Value
from tritium.ir.tile import tt

_FLOATS: dict[core.Type, Type] = {core.f16: F16, core.bf16: BF16, core.f32: F32, core.f64: F64}


class WarpGroup(NamedTuple):
    """The consecutive warps that run a region together, and the hardware barrier at which they meet."""

    first: int
    warps: int
    barrier: int = 0


class Thread(Emitter, ABC):
    """Emits a kernel. A vendor subclasses it with the primitives below; patterns use nothing else of the hardware.

    `num_warps` run the kernel's body, and `block_warps` counts the warps that the compiler added too.
    """

    matrix_loads: bool = False
    matrix_stores: bool = False
    """Whether `load_matrices` and `store_matrices` exist."""
    paired_types: tuple[Type, ...] = (F16,)
    """The float types in which one instruction works on two elements."""
    has_paired_extrema: bool = False
    """Whether that goes for minima and maxima too."""
    has_paired_sums: bool = False
    """Whether a reduction should add two elements at a time, in those types."""

    def __init__(
        self, unit: Unit, kernel: tt.Func, patterns: Patterns, lanes: int, num_warps: int, block_warps: int = 0
    ) -> None:
        place = kernel.location
        super().__init__(unit, kernel.symbol, (place.file, place.line) if place else None)
        self.kernel = kernel
        self.patterns = patterns
        self.lanes = lanes
        self.block_warps = block_warps or num_warps
        self.group = WarpGroup(0, num_warps)
        self.location = place
        self.is_alone = False
        """Whether the code is for one element, so that its scalars are this thread's own and no other comes along."""
        self._registers: dict[core.Value, Registers] = {}
        self.block_id = self.thread_in_block().below(self.block_warps * lanes)
        self.lane = self.block_id & (lanes - 1)
        self.id = self.block_id & (num_warps * lanes - 1)
        """The thread's number within its warp group: the lane in the low bits, and the warp above."""
        for argument in kernel.body.args:
            self[argument] = [self.kernel_parameter(argument)]
        self._grid: tuple[list[Value], list[Value]] | None = None

    # IR values

    def __getitem__(self, value: core.Value) -> Registers:
        return self._registers[value]

    def __setitem__(self, value: core.Value, registers: Registers) -> None:
        self._registers[value] = registers

    def scalar(self, value: core.Value) -> Value:
        (register,) = self._registers[value]
        return register

    def type_of(self, type: core.Type) -> Type:
        """The type of one register. fp8 values are held as i8, and a buffer as its address, or its offset."""
        element = type.element
        if isinstance(element, core.PointerType):
            return GLOBAL
        if isinstance(element, BufferType):
            return SHARED if element.space == SHARED_MEMORY else I32
        return _FLOATS.get(element) or integer(element.bits)

    def layout_of(self, type: core.Type) -> Layout:
        """A tensor's layout; for a scalar, the one in which every thread has a copy."""
        layout: Layout = type.layout or Layout((), (), (0,) * log2(self.lanes), (0,) * log2(self.group.warps))
        return layout

    def kernel_parameter(self, argument: core.Value) -> Value:
        type = self.type_of(argument.type)
        if type is I1:
            return self.parameter(I8).ne(0)
        value, divisor = self.parameter(type), self.kernel.arg_attr(argument, "tt.divisibility", 1)
        value.ones &= -(divisor & -divisor)
        return value

    def map(self, function: Callable[..., Value], *operands: Registers) -> Registers:
        """Applies a pure function register by register, once to each distinct combination. Scalars are repeated."""
        count = max(map(len, operands))
        rows = list(zip(*(operand * (count // len(operand)) for operand in operands), strict=True))
        results = {row: function(*row) for row in dict.fromkeys(rows)}
        return [results[row] for row in rows]

    # Lowering

    def lower(self, op: Op) -> None:
        self.move_to(op.location)
        for pattern in self.patterns.candidates(type(op)):
            outcome = pattern(op, self)
            if outcome is not DECLINE:
                results = () if outcome is None else outcome if isinstance(outcome, tuple) else (outcome,)
                if len(results) != len(op.results):
                    given = f"the pattern `{pattern.__name__}` returned the registers of {len(results)} results"
                    raise VerifyError(f"{given}, but '{op.name}' has {len(op.results)}", op.location)
                self._registers.update(zip(op.results, results, strict=True))
                return
        raise CompileError(f"this target cannot compile {op.name}", op.location)

    def inline(self, region: Region, *arguments: Registers) -> list[Registers]:
        """Lowers a region here, and gives the operands of its terminator."""
        outer = self.location
        self._registers.update(zip(region.args, arguments, strict=True))
        op = region.first
        while op is not None and not op.is_terminator:
            self.lower(op)
            op = op.next
        self.move_to(outer)
        return [self[operand] for operand in op.operands] if op else []

    def move_to(self, location: Location | None) -> None:
        if location is not None and location is not self.location:
            self.location = location
            self.locate(location.file, location.line, location.column)

    # The grid

    def place_in_grid(self, axis: int) -> Value:
        return self._grid[0][axis] if self._grid else self.program_id(axis)

    def size_of_grid(self, axis: int) -> Value:
        return self._grid[1][axis] if self._grid else self.num_programs(axis)

    def assume_place(self, place: Sequence[Value], sizes: Sequence[Value]) -> None:
        """From now on, the kernel sees this grid, and not the device's."""
        self._grid = list(place), list(sizes)

    def unfold_grid(self) -> None:
        """Appends the user's grid as three parameters, and finds this program in it. A block past its end returns."""
        sizes = [self.parameter(I32).below(2**31) for _ in range(3)]
        row, length, column = (n.zext(I64) for n in (self.program_id(1), self.num_programs(0), self.program_id(0)))
        number, places = (row * length + column).below(2**62), []
        for size in sizes[:2]:
            places.append(number % size.zext(I64))
            number //= size.zext(I64)
        with self.when(number >= sizes[2].zext(I64)):
            self.statement("ret void")
        self.assume_place([place.trunc(I32) for place in (*places, number)], sizes)

    # Threads

    @contextmanager
    def warp_group(self, group: WarpGroup) -> Iterator[None]:
        """Lowers for other warps. The caller sees to it that only those warps get here."""
        outer = self.group, self.id
        self.group = group
        self.id = (self.block_id - group.first * self.lanes) & (group.warps * self.lanes - 1)
        yield
        self.group, self.id = outer

    @property
    def warp(self) -> Value:
        """The warp's number within its group."""
        return self.id >> log2(self.lanes)

    def linear(self, number: Value, bases: Sequence[int]) -> Value:
        """The XOR of the bases that the bits of `number` select. Bits that move equally far share one mask."""
        masks: dict[int, int] = {}
        for position, basis in enumerate(bases):
            for target in range(basis.bit_length()):
                if basis >> target & 1:
                    masks[target - position] = masks.get(target - position, 0) | 1 << position
        image = self.constant(number.type, 0)
        for distance, mask in masks.items():
            image ^= (number & mask) << distance if distance >= 0 else (number & mask) >> -distance
        return image

    def first_index(self, layout: Layout, move: Callable[[int], int] = lambda index: index) -> Value:
        """The row-major index of the element in register 0, or its image under a linear map."""
        first = self.linear(self.id, [move(basis) for basis in layout.threads])
        blocks = [move(basis) for basis in layout.blocks]
        return first ^ self.linear(self.block_rank(), blocks) if any(blocks) else first

    def indices(self, layout: Layout) -> Registers:
        """The row-major index of the element in each register."""
        first = self.first_index(layout)
        return [first ^ index for index in layout.indices]

    def is_owner(self, layout: Layout) -> Value:
        """Whether this is the one thread, of those that hold copies of its elements, that acts on them. What is done
        in each block's own memory takes `layout.local`."""
        if self.is_alone:
            return self.constant(I1, 1)
        is_owner, blocks = (self.id & layout.copies).eq(0), redundant(layout.blocks)
        return is_owner & (self.block_rank() & blocks).eq(0) if blocks else is_owner

    def is_writer(self, layout: Layout) -> Value:
        """Whether this thread does a plain store of its elements. A vendor may let those with copies do it too."""
        return self.is_owner(layout)

    def shared_address(self, offset: int) -> Value:
        """A byte of the block's shared memory, which starts at a multiple of 1024."""
        self.unit.symbols["@tritium_shared"] = "@tritium_shared = external addrspace(3) global [0 x i8], align 1024"
        return Value(self, SHARED, "@tritium_shared") + offset

    def scratch(self, op: Op) -> Value:
        """The shared memory that the allocator set aside for `op`."""
        if (allocation := Allocation.find(op)) is None:
            advice = "call `set_scratch(patterns.scratch_bytes)` on the chip's class before `place_in_shared` runs"
            raise VerifyError(f"'{op.name}' needs scratch memory, and was allocated none: {advice}", op.location)
        return self.shared_address(allocation.offset)

    def by_words(self, value: Value, move: Callable[[Value], Value]) -> Value:
        """Applies a function that moves an i32 between lanes to a value of any width."""
        if value.constant is not None:
            return value
        if value.type.bits < 32:
            bits = integer(value.type.bits)
            return move(value.bitcast(bits).zext(I32)).trunc(bits).bitcast(value.type)
        words = [move(word) for word in self.repack([value], I32)]
        return (words[0] if len(words) == 1 else self.pack(words)).bitcast(value.type)

    # Primitives that every vendor supplies

    @abstractmethod
    def finish_kernel(self) -> None:
        """Calls `finish` with the vendor's calling convention and attributes."""

    @abstractmethod
    def thread_in_block(self) -> Value:
        """The hardware's thread number, an i32."""

    @abstractmethod
    def program_id(self, axis: int) -> Value: ...

    @abstractmethod
    def num_programs(self, axis: int) -> Value: ...

    def warp_barrier(self) -> None:
        """Orders the accesses to shared memory within each warp. All the warps of the group call it."""
        self.barrier()

    @abstractmethod
    def barrier(self) -> None:
        """Waits for the warps of `self.group`, and orders their accesses to shared and global memory."""

    @abstractmethod
    def shuffle(self, word: Value, lane: Value) -> Value:
        """The i32 that another lane of this warp holds. `lane` wraps round."""

    @abstractmethod
    def math(self, name: str, x: Value) -> Value:
        """exp, exp2, log, log2, sin, cos, erf, sqrt or rsqrt of an f32 or f64, subnormal numbers included."""

    @abstractmethod
    def library(self, symbol: str, result: Type, *arguments: Value, pure: bool = True) -> Value:
        """Calls a function of the user's libraries, or a standard one, which has its libdevice name on every target."""

    @abstractmethod
    def atomic_rmw(self, op: tt.AtomicRMW, pointer: Value, values: Registers, mask: Value) -> Registers:
        """Updates consecutive elements where `mask` holds, and gives their old contents, or zeros."""

    @abstractmethod
    def atomic_cas(self, op: tt.Atomic, pointer: Value, expected: Value, value: Value, mask: Value) -> Value:
        """Compares and swaps an integer, with the ordering and scope of `op`, and gives the old contents."""

    @abstractmethod
    def printf(self, format: str, arguments: Sequence[Value]) -> None:
        """C's printf. The arguments are i32, i64 and f64."""

    @abstractmethod
    def fail(self, message: str, location: Location | None, function: str) -> None:
        """Reports a failed assertion and stops the kernel."""

    # Primitives with a portable default

    def carrier(self, type: core.Type) -> Type | None:
        """The type in which a tile's neighbouring registers travel together through a phi, if they do."""
        is_narrow = type.shape and type.bits in (8, 16) and type.bits << len(type.layout.registers) >= 32
        return I32 if is_narrow else None

    def uniform(self, word: Value) -> Value:
        """An i32 that is equal in all lanes, in a form from which the assembler can tell."""
        return word

    def hidden(self, value: Value) -> Value:
        """The same integer, which a vendor may keep LLVM from folding into anything else."""
        return value

    def block_rank(self) -> Value:
        """This block's number among those that share a program, an i32."""
        raise CompileError("this target has no clusters of blocks", self.location)

    def in_block(self, address: Value, rank: Value) -> Value:
        """A pointer to the same byte of shared memory in another of those blocks."""
        raise CompileError("this target has no clusters of blocks", self.location)

    def clock(self) -> Value:
        """A counter of cycles, an i64, which is read in order with other effects. The profiler's timelines need it."""
        raise CompileError("this target has no clock", self.location)

    def start_roles(self, op: Specialize) -> None:
        """All the block's warps call it before they part. Each then sees the channels that were set up."""
        with self.warp_group(WarpGroup(0, self.block_warps)):
            self.barrier()

    def shuffle_xor(self, word: Value, mask: int) -> Value:
        return self.shuffle(word, self.lane ^ mask)

    def shuffle_by(self, word: Value, distance: int) -> Value:
        """The i32 of lane `self.lane + distance`; anything, if there is no such lane."""
        return self.shuffle(word, self.lane + distance)

    def reduce_lanes(self, kind: type[Op], value: Value, mask: int) -> Value | None:
        """Combines, by the binary op `kind`, the lanes whose numbers differ within `mask`, and gives all of them
        the same result. None leaves it to shuffles."""
        return None

    def and_xor(self, word: Value, mask: int, bits: int) -> Value:
        """`word & mask ^ bits`, of an i32."""
        return word & mask ^ bits

    def flushing_exp2(self, x: Value) -> Value:
        """`exp2` of an f32, which may give zero for a subnormal result."""
        return self.math("exp2", x)

    def divide(self, x: Value, y: Value) -> Value:
        """An f32 quotient within 2 ulps."""
        return x / y

    def convert_floats(
        self, values: Registers, source: core.FloatType, target: core.FloatType, rounding: str
    ) -> Registers:
        """One rounding, "rtne" or "rtz". Overflow to fp8 saturates."""
        return self.map(lambda value: floats.convert(value, source, target, rounding), values)

    def load_global(self, op: tt.Load, pointer: Value, mask: Value, other: Registers) -> Registers:
        """As many consecutive elements as `other` has, aligned to their whole size; `other` if `mask` is false."""
        type = vector(other[0].type, len(other))
        volatile = "volatile " * op.is_volatile

        def load() -> Registers:
            return [self.effect(type, f"load {volatile}{type}, {pointer}, align {type.bytes}")]

        return self.unpack(self.branch(mask, load, lambda: [self.pack(other)])[0])

    def store_global(self, op: tt.Store, pointer: Value, values: Registers, mask: Value) -> None:
        with self.when(mask):
            self.store(self.pack(values), pointer)

    def increment_shared(self, address: Value) -> None:
        """Atomically adds 1 to an i32 in shared memory."""
        self.effect(I32, f"atomicrmw add {address}, i32 1 monotonic")

    def atomic_width(self, op: tt.AtomicRMW) -> int:
        """The most elements that one `atomic_rmw` takes."""
        return 1

    def load_matrices(self, address: Value, count: int, transposed: bool) -> Registers:
        """An i32 of each of 1, 2 or 4 matrices of eight 16-byte rows. Lane `8m + r` has the address of row `r` of
        matrix `m`. Lane `4r + c` gets word `c` of row `r`; if `transposed`, halfword `r` of rows `2c` and `2c + 1`."""
        raise NotImplementedError

    def store_matrices(self, address: Value, words: Registers, transposed: bool) -> None:
        """The inverse of `load_matrices`."""
        raise NotImplementedError


def lower(thread: Thread) -> str:
    """The LLVM module of the thread's kernel."""
    kernel = thread.kernel
    thread.inline(kernel.body, *(thread[argument] for argument in kernel.body.args))
    thread.finish_kernel()
    return str(thread.unit)
