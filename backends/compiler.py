"""The compiling half of the backend interface: a target, its options, and an ordered list of stages.

A cache hit builds a `Backend` to get its options and its hash, so a backend imports its passes and LLVM inside its
stages, never at the top of the module that defines it.
"""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from tritium import knobs
from tritium.backends.launch import Launch
from tritium.errors import OptionError

if TYPE_CHECKING:
    from tritium.ir.tile.size import Quota


@dataclass(frozen=True)
class GPUTarget:
    """What to compile for: `GPUTarget("cuda", 90, 32)`, which is written `cuda:90`."""

    backend: str  # the `target` of its `Plugin`
    arch: int | str
    warp_size: int  # the lanes of a warp, or 1

    def __str__(self) -> str:
        return f"{self.backend}:{self.arch}" if self.arch else self.backend


@dataclass(frozen=True)
class Options:
    """What a launch may pass by keyword beside the kernel's arguments. A backend subclasses it, with JSON data."""

    num_warps: int = 4  # of one program; a power of two
    num_ctas: int = 1  # the blocks of a cluster that share one program
    num_stages: int = 3  # how deep loops are pipelined
    maxnreg: int | None = None  # the most registers of a thread
    debug: bool = False  # whether assertions are compiled
    sanitize_overflow: bool = True  # whether `debug` also asserts that integers do not wrap
    enable_fp_fusion: bool = True  # whether a product may be fused into an addition
    extern_libs: tuple[tuple[str, str], ...] = ()  # (name, path) pairs; users pass a dict
    launch_cooperative_grid: bool = False  # whether all programs must run at once
    launch_pdl: bool = False  # whether it may start before the stream's previous kernel has ended
    speculate: bool = True  # whether code may assume launch guards; a failed guard's fallback turns it off
    assume_in_place: bool = True  # whether overlapping arguments that are addressed alike are taken for one view
    plain_launch: bool = False  # whether a launcher that knows nothing of guards or hidden parameters may start it
    ir_override: str | None = None  # a file that replaces the stage named by its suffix
    instrumentation_mode: str = ""  # one of upstream's sanitizers; any but "" warns
    fpsan_homomorphic_casts: bool = False  # a setting of one of those, with no effect

    compiles_gluon: ClassVar[bool] = False  # whether the first stage takes a module that is `ttg.Explicit`

    # The typing rules that differ between targets.
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    narrowest_atomic_bits: int = 32  # below it, there are only the sum of 16-bit floats and a 16-bit compare-and-swap
    int8_scales_are_exponents: bool = False  # whether tl.dot_scaled takes an int8 scale s for 2**s, not for e8m0's bits
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5", "fp8e4b8", "fp8e5b16", "fp8e4b15")

    # Filled in from the target.
    backend_name: str = ""
    arch: int | str = ""
    warp_size: int = 1

    def __post_init__(self) -> None:
        for name in ("num_warps", "num_ctas"):
            count = getattr(self, name)
            if not isinstance(count, int) or count <= 0 or count & (count - 1):
                raise OptionError(f"{name} must be a power of 2, but got {count!r}")
        if not isinstance(self.num_stages, int) or self.num_stages < 0:
            raise OptionError(f"num_stages must be a non-negative integer, but got {self.num_stages!r}")

    def hash(self) -> str:
        import hashlib

        return hashlib.sha256(repr(self).encode()).hexdigest()


OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass
class Compilation(Generic[OptionsT]):
    """What the stages of one kernel share. All of it is kept in the compile cache."""

    name: str  # the kernel's symbol, in ASCII
    target: GPUTarget
    options: OptionsT
    argument_types: tuple[str, ...] = ()  # of the tile IR kernel's parameters, as `launch.own_parameters` takes them
    launch: Launch | None = None  # set by a stage that needs no outside tool
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON data; users see it as `kernel.metadata`

    @property
    def is_replaceable(self) -> bool:
        """Whether a file or a hook may stand in for what a stage makes."""
        return bool(self.options.ir_override or self.metadata.keys() & {"hooked", "dump_key"})


@dataclass(frozen=True)
class Stage:
    """One step of a compilation. `run` takes the previous stage's product and gives an IR module, text or bytes.

    The first stage of a backend takes the optimised tile IR (`ttir`), which it may change in place.
    """

    name: str  # the key in `kernel.asm`, and the suffix of its files
    run: Callable[[Any, Compilation[Any]], Any]
    form: str = "text"  # "ir", "text", "bytes", or "object", which keeps the kernel out of the disk cache
    tool: bool = False  # needs an outside tool: it runs when its product is asked for, and may raise MissingTool
    source: str | None = None  # for a `tool` stage: the earlier stage whose product it takes, if not the previous one
    listed: bool = True  # False keeps a `tool` stage out of the keys of `kernel.asm`; it can still be asked for


class Backend(ABC, Generic[OptionsT]):
    """Compiles for one target, with or without its hardware.

    A subclass sets `options_type` and defines `stages`. One instance is made for each target, as `Backend(target)`,
    and serves every kernel and every thread.
    """

    options_type: type[OptionsT]  # `Options`, or the backend's subclass of it
    warp_size: ClassVar[int] = 1  # what the default `parse_target` gives its targets
    optimizes: ClassVar[bool] = True  # False to receive the tile IR as the frontend wrote it
    reserved_names: ClassVar[str] = ""  # a regular expression: a kernel of such a name gets a prefix
    plain_options: ClassVar[Mapping[str, Any]] = {}  # what `plain_launch` sets: see `plain.launcher_needs`
    orders_arguments: ClassVar[bool] = False
    """Whether the code keeps a program's accesses in order whichever arguments they go through. If not, it need order
    only those that `Origins.groups` cannot tell apart, and each launch checks that the other arguments are apart."""

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @classmethod
    def parse_target(cls, name: str, arch: str) -> GPUTarget:
        """The target written `name:arch`. Raise ValueError, listing the choices, for an unknown architecture."""
        return GPUTarget(name, int(arch) if arch.isdecimal() else arch, cls.warp_size)

    def default_options(self) -> dict[str, Any]:
        """The defaults that depend on the architecture or on switches."""
        return {}

    def parse_options(self, given: Mapping[str, Any]) -> OptionsT:
        """Options from a launch's keywords. Unknown names and `None` values are left out."""
        known = {option.name for option in fields(self.options_type)}
        values: dict[str, Any] = {
            "backend_name": self.target.backend,
            "arch": self.target.arch,
            "warp_size": self.target.warp_size,
            "enable_fp_fusion": knobs.language.default_fp_fusion,
            "instrumentation_mode": knobs.compilation.instrumentation_mode,
            "plain_launch": knobs.compilation.plain_launch,
        } | self.default_options()
        values |= {name: _frozen(value) for name, value in given.items() if name in known and value is not None}
        if values["plain_launch"]:
            values |= {"assume_in_place": False, **self.plain_options}
        if knobs.language.force_disable_fp_fusion:
            values["enable_fp_fusion"] = False
        if mode := values["instrumentation_mode"]:
            advice = "run under `python -m tritium --sanitize` or `--check` instead"
            warnings.warn(f"Tritium has no instrumentation mode {mode!r}, and adds nothing: {advice}", stacklevel=1)
        return self.options_type(**values)

    @property
    def capabilities(self) -> frozenset[str]:
        """The optional features that this target supports, by the names that the conformance suite uses."""
        return frozenset()

    @abstractmethod
    def stages(self) -> Sequence[Stage]:
        """The stages after `ttir`, in order."""

    def hash(self) -> str:
        """What can change the generated code beside the backend's own files: tool versions and its switches."""
        return ""

    def quota(self, options: OptionsT) -> Quota | None:
        """A bound on a kernel's size that a stage checks. Given here too, it stops a long kernel in the frontend."""
        return None

    def may_fit(self, compilation: Compilation[OptionsT]) -> bool:
        """False if no device of the target could load it. Its binary is then made only on request."""
        return True

    def spreading_options(self, compilation: Compilation[OptionsT]) -> list[Mapping[str, Any]]:
        """Sets of options, under each of which this kernel's programs would use idle multiprocessors.

        They may reorder sums, and the autotuner tries them where a grid's last wave is far from full. What keeps every
        bit belongs among the launch's `alternatives` instead.
        """
        return []

    def describe(self, compilation: Compilation[OptionsT], asm: Mapping[str, Any]) -> dict[str, str]:
        """Facts about a whole compiled kernel for `--explain`, such as its registers and its occupancy."""
        return {}


def _frozen(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, int) and hasattr(value, "__index__"):
        return int(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    return tuple(_frozen(element) for element in value) if isinstance(value, list | tuple) else value


BaseBackend = Backend
