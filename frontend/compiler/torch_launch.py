"""What Inductor expects of a compiled kernel in order to launch it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import MethodType, SimpleNamespace
from typing import Any

from tritium.compiler.direct import DirectLauncher
from tritium.errors import BackendError
from tritium.launcher.specialize import Leaf


class KernelMetadata(SimpleNamespace):
    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def require_plain(self) -> None:
        if self.launcher_needs:
            advice = "" if self.plain_launch else "; compile it with plain_launch=True, or set TRITIUM_PLAIN_LAUNCH=1"
            needs = ", ".join(self.launcher_needs)
            raise BackendError(f"only Tritium's launcher can start {self.name}, which needs {needs}{advice}")

    @property
    def profile_scratch_size(self) -> int:
        """Asked for by whatever means to start the binary itself, with the parameters that Triton's would take."""
        self.require_plain()
        return 0


class LaunchedByTorch(ABC):
    packed_metadata = ()

    @abstractmethod
    def _launcher(self, is_trusted: bool) -> DirectLauncher: ...

    @abstractmethod
    def _init_handles(self) -> object: ...

    @property
    def run(self) -> Callable[..., None]:
        """Asking loads the kernel. A property, because torch stores None under this name when it pickles."""
        self._init_handles()
        return MethodType(_run, self._launcher(is_trusted=True))

    def leaves_of(self, args: tuple[Any, ...]) -> list[Leaf]:
        """What `run` would pass for these arguments."""
        return self._launcher(is_trusted=True).contract.bind(args, is_trusted=True).leaves


def _run(
    direct: DirectLauncher, x: int, y: int, z: int, stream: int, _f: Any, _p: Any, _m: Any, _e: Any, _x: Any, *args: Any
) -> None:
    """The function, the metadata and the hooks that come between the stream and the arguments are known already."""
    direct.dispatch((direct, (x, y, z), stream), *args)
