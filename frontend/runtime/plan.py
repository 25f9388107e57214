"""One call of a kernel, specialised and placed on a device, but not yet compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium.backends import make_backend, parse_target, plugins
from tritium.errors import BackendError, TritonError, without_compiler_frames
from tritium.runtime import driver as drivers
from tritium.runtime.dependencies import Dependencies
from tritium.runtime.launcher import buffers_of
from tritium.runtime.specialize import Specialization

if TYPE_CHECKING:
    from tritium.compiler import CompiledKernel
    from tritium.runtime.jit import JITFunction


class Plan:
    def __init__(
        self, function: JITFunction, special: Specialization, options: Mapping[str, Any], is_warmup: bool
    ) -> None:
        self.function, self.specialization, self.options, self.is_warmup = function, special, dict(options), is_warmup
        self.driver, self.device = drivers.choose(buffers_of(special.leaves))
        self.target = self.driver.get_target(self.device)
        if arch := self.options.pop("arch", None):
            self.target = parse_target(f"{self.target.backend}:{arch}")
        self.options["debug"] = bool(self.options.get("debug", function.debug) or knobs.runtime.debug)
        self.is_checked = knobs.runtime.check
        given = (*special.constants.values(), *special.signature.values())
        alone = Dependencies(given)
        # Only the kernel's source tells which of their attributes matter, if they have any.
        self.dependencies = [function.dependencies(), alone] if alone.is_plain else [Dependencies(function, given)]
        digests = [part.digest for part in self.dependencies]
        self.key = f"{digests}{special.signature}{special.attrs}{self.options}{self.target}{self.is_checked}"
        self.key += str(knobs.compiled_values())

    def compile(self) -> CompiledKernel | None:
        """Finds or makes the kernel, on any thread. None if `knobs.runtime.jit_cache_hook` forbids compiling."""
        kernels = self.function.device_caches[self.device][0]
        if self.key not in kernels:
            if self._notify(knobs.runtime.jit_cache_hook):
                return None
            try:
                kernels.setdefault(self.key, self._make())
            except TritonError as error:
                raise without_compiler_frames(error) from error.__cause__
            self._notify(knobs.runtime.jit_post_compile_hook)
        return kernels[self.key]

    def _make(self) -> CompiledKernel:
        from tritium.compiler.compiler import ASTSource, compile_source

        backend, special = make_backend(self.target), self.specialization
        options = backend.parse_options(self.options)
        for name in self.options:
            if not hasattr(options, name) and not _is_option_anywhere(name):
                raise TypeError(
                    f"{self.function.__name__}() got `{name}`, which is neither its parameter nor an option"
                )
        source = ASTSource(self.function, special.signature, special.constants, special.attrs)
        # The interpreter checks bounds by itself.
        return compile_source(source, backend, options, check=self.is_checked and backend.optimizes)

    def _notify(self, hook: Callable[..., bool | None] | None) -> bool | None:
        if hook is None:
            return None
        from tritium.runtime.preload import serialize

        function, special = self.function, self.specialization
        details = {
            "signature": special.signature,
            "constants": special.constants,
            "device": self.device,
            **self.options,
        }
        details["specialization_data"] = serialize(function, special, self.options)
        facts = {"key": self.key, "repr": repr(function), "fn": function, "is_manual_warmup": self.is_warmup}
        return hook(**facts, compile=details, already_compiled=False)


def _is_option_anywhere(name: str) -> bool:
    """Another target's option is ignored, so that one launch serves every target."""
    for plugin in plugins():
        try:
            if hasattr(plugin.load("backend").options_type, name):
                return True
        except BackendError:
            continue
    return False


on_warmup: ContextVar[Callable[[Plan], Any]] = ContextVar("on_warmup", default=Plan.compile)
"""What `warmup` does with its plan. The autotuner collects plans here, through any wrappers, and compiles them."""
