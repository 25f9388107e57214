"""The errors that every layer may raise. A mistake in a kernel's source is a `tritium.compiler.CompilationError`."""

from __future__ import annotations

from collections.abc import Iterable

from tritium import knobs


class TritonError(Exception):
    """The base of all of Tritium's own errors."""

    @property
    def error_message(self) -> str:
        """What is wrong, without the place or the kind of error that `str` may add."""
        return str(self.args[0] if len(self.args) == 1 else self)


class BackendError(TritonError, RuntimeError):
    """A backend, its driver or its device is missing or broken."""


class MissingTool(BackendError):
    """A stage needs an outside program or library that is not installed. The message names it."""


class OptionError(TritonError, ValueError, AssertionError):
    """An option or a setting has a value that no target takes. It is an AssertionError too, as Triton's is."""


class OutOfResources(TritonError):
    """A kernel needs more of something than the device has. The autotuner skips such a configuration."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        super().__init__(required, limit, name)
        self.required, self.limit, self.name = required, limit, name

    def __str__(self) -> str:
        return (
            f"out of resource: {self.name}, Required: {self.required}, Hardware limit: {self.limit}. "
            "Use smaller tiles, or fewer stages in the option `num_stages`."
        )


class AssemblerError(TritonError):
    """The vendor's assembler refused the generated code. The autotuner skips such a configuration."""


class CompileForbidden(TritonError, RuntimeError):
    """`TRITIUM_FORBID_COMPILE` is set, and a kernel would have to be compiled or tuned. The message says why."""

    def __str__(self) -> str:
        return f"TRITIUM_FORBID_COMPILE is set, but {super().__str__()}"


class InterpreterError(TritonError):
    """A kernel failed while the reference interpreter ran it."""


class AutotunerError(TritonError):
    def __str__(self) -> str:
        return f"Autotuner error: {super().__str__()}"


class SanitizerWarning(UserWarning):
    """A kernel did something that is defined, and often a mistake."""


class PortabilityWarning(UserWarning):
    """Upstream Triton would refuse a line that Tritium compiles."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, in any case, if one is near."""
    import difflib

    by_lower = {other.lower(): other for other in known}
    return "".join(
        f"; did you mean `{by_lower[near]}`?" for near in difflib.get_close_matches(name.lower(), by_lower, 1)
    )


def without_compiler_frames(error: TritonError) -> TritonError:
    """These errors say where the fault is, so the way to them through the compiler is noise. A cause keeps its own."""
    return error if knobs.compilation.front_end_debugging else error.with_traceback(None)
