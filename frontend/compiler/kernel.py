"""A compiled kernel, as users see it: its stages, its metadata, and `kernel[grid](...)`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium.backends import Driver, Program, make_backend
from tritium.backends.launch import Expr, Launch
from tritium.backends.plain import launcher_needs
from tritium.compiler.direct import DirectLauncher
from tritium.compiler.loading import Loads
from tritium.compiler.products import Products
from tritium.compiler.sources import ASTSource, Source
from tritium.compiler.torch_launch import KernelMetadata, LaunchedByTorch
from tritium.compiler.variants import compile_variant
from tritium.errors import BackendError
from tritium.launcher import drivers
from tritium.launcher.executable import Executable, Pairs

if TYPE_CHECKING:
    from tritium.compiler.accesses import Accesses
    from tritium.compiler.jobs import Lowering


class LazyDict:
    """What launch hooks receive. `get` gives a dict, and only then runs the kernel's `launch_metadata`."""

    def __init__(self, make: Callable[[], dict[str, Any]], name: str = "") -> None:
        self._make, self.name = make, name
        self._made: dict[str, Any] | None = None

    def get(self) -> dict[str, Any]:
        if self._made is None:
            self._made = self._make()
        return self._made


class _Local:
    """The part of a kernel that belongs to one process, and so is left behind when the kernel is pickled."""

    def __init__(self) -> None:
        self.loads = Loads()
        self.variants: dict[object, CompiledKernel] = {}
        self.launchers: dict[bool, DirectLauncher] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Local, ()


class CompiledKernel(LaunchedByTorch):
    """A kernel that is compiled for one target and one set of types and constants.

    Launch it as `kernel[grid](*arguments)`, with an argument for every parameter, constexprs included. `asm` maps each
    stage's name to its text or bytes, and `metadata` has the options and such facts as `shared`, in bytes.
    """

    compiled_in = 0, 0, 0
    """The thread in which `compile` made it, and from when to when. A profile learns so of another process's work."""

    def __init__(self, src: Source, asm: Products) -> None:
        self.src, self.asm, self.hash = src, asm, asm.key
        self.compilation = compilation = asm.compilation
        self.name = compilation.name
        facts = {"name": self.name, "hash": self.hash, "target": compilation.target}
        facts["shared"] = compilation.launch.shared_bytes if compilation.launch else 0
        facts["launcher_needs"] = launcher_needs(compilation)
        self.metadata = KernelMetadata(**{**vars(compilation.options), **facts, **compilation.metadata})
        self.metadata_group: dict[str, str] = {}  # Triton's file for each stage; here they share one cache entry.
        self.module: int | None = None  # The driver's handles, once it is loaded.
        self.function: int | None = None
        self._local = _Local()

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {self.compilation.target}>"

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        launcher = self._launcher(is_trusted=False)

        def launch(*args: Any, stream: int | None = None) -> None:
            launcher.dispatch((launcher, grid, stream), *args)

        return launch

    def _launcher(self, is_trusted: bool) -> DirectLauncher:
        launchers = self._local.launchers
        return launchers.get(is_trusted) or launchers.setdefault(is_trusted, DirectLauncher(self, is_trusted))

    @property
    def launch(self) -> Launch:
        if self.compilation.launch is None:
            raise BackendError(f"{self.name} was compiled from a stage that does not say how to launch it")
        return self.compilation.launch

    def launch_metadata(self, grid: Sequence[int], stream: int | None, *args: Any) -> LazyDict:
        def make() -> dict[str, Any]:
            facts = {"name": self.name, "function": self.function, "stream": stream}
            if isinstance(self.src, ASTSource) and self.src.fn.launch_metadata is not None:
                named = dict(zip(self.src.fn.arg_names, args, strict=False))
                facts |= self.src.fn.launch_metadata(grid, self.metadata, named)
            return facts

        return LazyDict(make, self.name)

    def variant(
        self,
        overrides: Mapping[str, Any],
        wide: Pairs = (),
        overlapping: Pairs = (),
        broken: Expr | None = None,
        lowering: Lowering | None = None,
    ) -> CompiledKernel:
        """This kernel's `ttir`, compiled with other options, or with some parameters marked as wide or overlapping."""
        key, variants = (tuple(overrides.items()), wide, overlapping), self._local.variants
        return variants.get(key) or variants.setdefault(
            key, compile_variant(self.asm, overrides, wide, overlapping, broken, lowering)
        )

    def load(self, driver: Driver, device: int) -> Program:
        return self._local.loads.program(self, driver, device)

    def executable(self, driver: Driver, device: int) -> Executable:
        return self._local.loads.executable(self, driver, device)

    def _init_handles(self) -> Program:
        """Loads the kernel on the current device, unless it is loaded on one already."""
        if program := self._local.loads.first:
            return program
        driver = drivers.for_target(self.compilation.target)
        return self.load(driver, driver.get_current_device())

    @property
    def kernel(self) -> bytes | None:
        """The binary, such as `asm["cubin"]`. The interpreter has none."""
        stages = make_backend(self.compilation.target).stages()
        return next((self.asm[stage.name] for stage in stages if stage.form == "bytes"), None)

    @property
    def n_regs(self) -> int:
        """The registers of each thread. Asking loads the kernel."""
        return self._init_handles().registers

    @property
    def n_spills(self) -> int:
        """How much of each thread's state did not fit in registers, as its driver counts that."""
        return self._init_handles().spills

    @property
    def n_max_threads(self) -> int:
        """The most threads that a block of this kernel could have."""
        return self._init_handles().max_threads

    @functools.cached_property
    def accesses(self) -> Accesses:
        """Through which parameters of the IR the kernel reads and writes."""
        from tritium.compiler.accesses import find_accesses

        return find_accesses(self.asm["ttir"], make_backend(self.compilation.target).optimizes)

    @property
    def written(self) -> Container[int]:
        """The parameters of the IR through which it may write. Unlike `accesses`, this seldom needs the compiler."""
        if self.launch.written is not None:
            return self.launch.written
        return self.accesses.written if "ttir" in self.asm else ()

    def may_reach(self, index: int) -> bool:
        """Whether it may read or write what a parameter of the IR points to."""
        if "ttir" not in self.asm:
            return True
        found = self.accesses
        return index in found.read | found.written or found.reads_elsewhere or found.writes_elsewhere
