"""Switches: each has an environment variable, and can be assigned from Python.

    knobs.cache.dir                    # the assigned value, else $TRITON_CACHE_DIR, else the default
    with knobs.runtime.scope():
        knobs.runtime.debug = True     # until the block ends

A backend declares its own switches as a subclass of `base_knobs` in its own folder, and may name the group in its
`Plugin`, to be found here.
"""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, Self, TypeVar

import tritium

T = TypeVar("T")

propagate_env = True
"""Whether an assigned switch is also written to the environment, for child processes."""

env = object()
"""Assign it to a switch to have that follow its environment variable again."""

revision = object()
"""Replaced whenever a setting changes, which tells launchers to drop the decisions that they have memoised."""


def revise() -> None:
    global revision
    revision = object()


before_change: ContextVar[Callable[[], object]] = ContextVar("before_change", default=lambda: None)
"""Waits for the compilations that this thread has handed to others, which must see the settings that it had."""

refresh_knobs = revise
"""Makes kernels that have already run notice a change to `os.environ`."""


class Knob(Generic[T]):
    """One switch. A `compiled` switch changes generated code, and so is part of the compile cache's key."""

    def __init__(self, key: str, parse: Callable[[str], T], default: Callable[[], T], compiled: bool = False) -> None:
        self.key, self.parse, self.default = key, parse, default
        self.compiled = compiled

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, group: base_knobs, owner: type | None = None) -> T:
        if self.name in group.__dict__:
            assigned: T = group.__dict__[self.name]
            return assigned
        written = os.environ.get(self.key)
        if not written or written.isspace():
            return self.default()
        try:
            return self.parse(written)
        except ValueError as error:
            raise ValueError(f"{self.key}={written!r} is not valid: {error}") from None

    def __set__(self, group: base_knobs, value: T) -> None:
        if value is env:
            return self.__delete__(group)
        group.__dict__[self.name] = value
        if propagate_env and value is None:
            os.environ.pop(self.key, None)
        elif propagate_env and isinstance(value, str | int | os.PathLike):
            os.environ[self.key] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: base_knobs) -> None:
        before_change.get()()
        group.__dict__.pop(self.name, None)
        revise()


def _truth(written: str) -> bool:
    word = written.strip().lower()
    if word in ("1", "true", "on", "yes", "y"):
        return True
    if word in ("0", "false", "off", "no", "n"):
        return False
    raise ValueError("expected 1 or 0")


def _word(written: str) -> str | None:
    """A switch that takes a name, but that people also turn on and off like any other."""
    try:
        return "1" if _truth(written) else None
    except ValueError:
        return written.strip()


def _lower_word(written: str) -> str | None:
    return _word(written.lower())


def _stage(written: str) -> str | None:
    word = _lower_word(written)
    return "ttir" if word == "1" else word and word.lstrip(".")


def _diagnostics(written: str) -> str | None:
    word = _lower_word(written)
    return "warnings,remarks,operations" if word == "1" else word


def _bytes(written: str) -> int:
    number = written.strip().lower().removesuffix("b").removesuffix("i")
    power = "kmgt".find(number[-1:] or "?") + 1
    if not (size := number[: -1 if power else None].strip()).replace(".", "", 1).isdecimal():
        raise ValueError("expected a size, such as 500M or 4G")
    return int(float(size) * 1024**power)


def count(written: str) -> int:
    if int(written) < 1:
        raise ValueError("expected a positive number")
    return int(written)


def _load_class(written: str) -> Any:
    import pkgutil

    return pkgutil.resolve_name(written)


def flag(key: str, default: bool = False, *, compiled: bool = False) -> Knob[bool]:
    return Knob(key, _truth, lambda: default, compiled)


def choice(key: str, *, compiled: bool = False) -> Knob[bool | None]:
    """A flag that leaves the choice to Tritium until it is set."""
    return Knob(key, _truth, lambda: None, compiled)


def text(key: str, parse: Callable[[str], str | None] = str, *, compiled: bool = False) -> Knob[str | None]:
    return Knob(key, parse, lambda: None, compiled)


def idle(key: str, default: bool | None = False) -> Knob[bool | None]:
    """A flag that steers a part of upstream Triton which Tritium does not have. It can be set, and changes nothing."""
    return Knob(key, _truth, lambda: default)


def _folder(key: str, name: str) -> Knob[str]:
    return Knob(key, os.path.expanduser, lambda: cache.get_triton_dir(name))


class base_knobs:
    """A group of switches."""

    _descriptors: dict[str, Knob[Any]] = {}

    def __init_subclass__(cls) -> None:
        cls._descriptors = {name: knob for name, knob in vars(cls).items() if isinstance(knob, Knob)}

    @property
    def knob_descriptors(self) -> dict[str, Knob[Any]]:
        return dict(self._descriptors)

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def compiled_values(self) -> dict[str, Any]:
        """The switches of this group that change generated code, by environment variable."""
        return {knob.key: getattr(self, name) for name, knob in self._descriptors.items() if knob.compiled}

    def __setattr__(self, name: str, value: object) -> None:
        if not any(name in vars(kind) for kind in type(self).__mro__):
            from tritium.errors import did_you_mean

            group, meant = type(self).__name__.removesuffix("_knobs"), did_you_mean(name, vars(type(self)))
            warnings.warn(f"there is no switch knobs.{group}.{name}, so setting it has no effect{meant}", stacklevel=2)
        before_change.get()()
        super().__setattr__(name, value)
        revise()

    def copy(self) -> Self:
        return copy.copy(self)

    def reset(self) -> Self:
        """Forget every assigned value."""
        before_change.get()()
        self.__dict__.clear()
        revise()
        return self

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Undo, on leaving, the assignments made to this group and to its environment variables."""
        assigned = dict(self.__dict__)
        environment = {knob.key: os.environ.get(knob.key) for knob in self.knob_descriptors.values()}
        try:
            yield
        finally:
            self.reset().__dict__.update(assigned)
            for key, value in environment.items():
                if value is None:
                    os.environ.pop(key, None)
                else:
                    os.environ[key] = value


class HookChain:
    """Functions to call together. Profilers add theirs.

    `calls` is replaced and never changed, so a hook or another thread may add and remove while the chain runs.
    """

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., object]] = []
        self._step = -1 if reversed else 1

    def _replace(self, calls: list[Callable[..., object]]) -> None:
        if calls != self.calls:
            self.calls = calls
            revise()

    def add(self, hook: Callable[..., object]) -> None:
        self._replace(self.calls if hook in self.calls else [*self.calls, hook])

    def remove(self, hook: Callable[..., object]) -> None:
        self._replace([other for other in self.calls if other != hook])

    def __bool__(self) -> bool:
        return bool(self.calls)

    def __call__(self, *args: object, **kwargs: object) -> None:
        for hook in self.calls[:: self._step]:
            hook(*args, **kwargs)


class CompileTimes(NamedTuple):
    """What `compilation.listener` is told of a compilation, in microseconds."""

    ir_initialization: int
    lowering_stages: list[tuple[str, int]]
    store_results: int

    @property
    def total_lowering(self) -> int:
        return sum(time for _, time in self.lowering_stages)

    @property
    def total(self) -> int:
        return self.ir_initialization + self.total_lowering + self.store_results


class cache_knobs(base_knobs):
    home_dir: Knob[str] = Knob("TRITON_HOME", os.path.expanduser, lambda: os.path.expanduser("~/"))
    dir = _folder("TRITON_CACHE_DIR", "cache")
    size = Knob("TRITIUM_CACHE_SIZE", _bytes, lambda: 2**31)  # of the compiled code in `dir`, in bytes
    record = text("TRITIUM_RECORD", os.path.expanduser)  # a folder that receives each kernel and tuning that is used
    bundle = text("TRITIUM_BUNDLE", os.path.expanduser)  # a folder that `tritium.tools.bundle` made of records
    dump_dir = _folder("TRITON_DUMP_DIR", "dump")
    override_dir = _folder("TRITON_OVERRIDE_DIR", "override")
    manager_class: Knob[Any] = Knob("TRITON_CACHE_MANAGER", _load_class, lambda: None)
    remote_manager_class: Knob[Any] = Knob("TRITON_REMOTE_CACHE_BACKEND", _load_class, lambda: None)

    def get_triton_dir(self, name: str) -> str:
        return os.path.join(self.home_dir, ".triton", name)


class redis_knobs(base_knobs):
    host: Knob[str] = Knob("TRITON_REDIS_HOST", str, lambda: "localhost")
    port = Knob("TRITON_REDIS_PORT", int, lambda: 6379)
    key_format: Knob[str] = Knob("TRITON_REDIS_KEY_FORMAT", str, lambda: "triton:{key}:{filename}")


class build_knobs(base_knobs):
    """Tritium runs no C compiler, so these change nothing."""

    cc = text("CC")
    cudacrt_path = text("TRITON_CUDACRT_PATH")
    cudart_path = text("TRITON_CUDART_PATH")

    @property
    def backend_dirs(self) -> set[str]:
        return set(filter(None, (self.cudacrt_path, self.cudart_path)))


class compilation_knobs(base_knobs):
    always_compile = flag("TRITON_ALWAYS_COMPILE")
    forbid = flag("TRITIUM_FORBID_COMPILE")  # and tuning
    processes = Knob("TRITIUM_COMPILE_PROCESSES", count, lambda: min(32, len(os.sched_getaffinity(0))))
    dump_ir = flag("TRITON_KERNEL_DUMP")
    override = flag("TRITON_KERNEL_OVERRIDE")
    dump_passes = text("MLIR_ENABLE_DUMP", _word)  # "1", or the name of one kernel
    dump_passes_path = text("MLIR_DUMP_PATH", os.path.expanduser)
    timing = flag("MLIR_ENABLE_TIMING")
    diagnostics = text("MLIR_ENABLE_DIAGNOSTICS", _diagnostics)  # any of "warnings,remarks,operations"
    reproducer_path = text("TRITON_REPRODUCER_PATH", os.path.expanduser)
    front_end_debugging = flag("TRITON_FRONT_END_DEBUGGING")
    explain = flag("TRITIUM_EXPLAIN")
    portable = flag("TRITIUM_PORTABLE")
    verify = flag("TRITIUM_VERIFY")  # the IR, after every pass
    plain_launch = flag("TRITIUM_PLAIN_LAUNCH")  # the default of that option
    disable_line_info = flag("TRITON_DISABLE_LINE_INFO", compiled=True)
    use_ir_loc = text("USE_IR_LOC", _stage, compiled=True)  # a stage: later locations point into its text
    llvm_options = text("TRITIUM_LLVM_OPTIONS", compiled=True)  # LLVM's own options, such as "-print-after-all"
    llvm_debug = flag("TRITON_ENABLE_LLVM_DEBUG")
    llvm_debug_only = text("TRITON_LLVM_DEBUG_ONLY")  # LLVM's debug types, such as "isel,regalloc"
    allow_non_constexpr_globals = flag("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", compiled=True)
    instrumentation_mode: Knob[str] = Knob("TRITON_INSTRUMENTATION_MODE", str, lambda: "")  # any but "" warns
    fpsan_homomorphic_casts = idle("TRITON_FPSAN_HOMOMORPHIC_CASTS")
    enable_asan = idle("TRITON_ENABLE_ASAN")
    store_binary_only = idle("TRITON_STORE_BINARY_ONLY")
    dump_ir_extract_di_local_variables = idle("LLVM_EXTRACT_DI_LOCAL_VARIABLES")
    listener: Callable[..., object] | None = None


class autotuning_knobs(base_knobs):
    cache = flag("TRITON_CACHE_AUTOTUNING")
    print = flag("TRITON_PRINT_AUTOTUNING")
    keep_sum_order = flag("TRITIUM_KEEP_SUM_ORDER")
    listener: Callable[..., object] | None = None


class runtime_knobs(base_knobs):
    interpret = flag("TRITON_INTERPRET")
    debug = flag("TRITON_DEBUG")
    simulate = text("TRITIUM_SIMULATE", _word)  # a target, such as "cuda:90"
    check = flag("TRITIUM_CHECK")
    sanitize = flag("TRITIUM_SANITIZE")
    allow: Knob[str] = Knob("TRITIUM_ALLOW", str, lambda: "")  # the sanitizer's exceptions: "view:kernel.x,hint:kernel"
    override_arch = text("TRITON_OVERRIDE_ARCH", _lower_word, compiled=True)
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    kernel_unload_hook: Any = HookChain()
    add_stages_inspection_hook: Callable[..., Any] | None = None
    jit_cache_hook: Callable[..., bool | None] | None = None
    jit_post_compile_hook: Callable[..., bool | None] | None = None


class language_knobs(base_knobs):
    fp32_default = text("TRITON_F32_DEFAULT", _lower_word, compiled=True)
    default_fp_fusion = flag("TRITON_DEFAULT_FP_FUSION", True, compiled=True)
    force_disable_fp_fusion = flag("TRITON_FORCE_DISABLE_FP_FUSION", compiled=True)


class proton_knobs(base_knobs):
    disable = flag("TRITON_PROTON_DISABLE")


build = build_knobs()
cache = cache_knobs()
redis = redis_knobs()
compilation = compilation_knobs()
autotuning = autotuning_knobs()
runtime = runtime_knobs()
language = language_knobs()
proton = proton_knobs()


def compiled_values() -> dict[str, Any]:
    """Every core switch that changes generated code. A backend adds its own through `Backend.hash`."""
    values = compilation.compiled_values() | runtime.compiled_values() | language.compiled_values()
    hook = runtime.add_stages_inspection_hook
    return values if hook is None else values | {"stages": hook()}  # Called with nothing, it says what it stands for.


def __getattr__(name: str) -> Any:
    group = None if name.startswith("_") else tritium.backends.find_switches(name)
    if group is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}, and no installed backend provides it")
    return group
