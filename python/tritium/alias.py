"""Making `import triton` give Tritium.

After `--enable` every Python process imports this module, so it imports only what Python starts with.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import ModuleType
    from typing import Any

_SHIM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "shim")


class _Alias:
    """Imports `triton.x` as the very module `tritium.x`, so that classes and settings exist once.

    It also gives torch's Inductor the parts that it needs from Tritium.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith("torch._inductor."):
            from tritium.runtime import inductor

            return inductor.find_spec(name, path)
        package, dot, rest = name.partition(".")
        if package != "triton":
            return None
        from importlib.util import find_spec

        real = f"tritium{dot}{rest}"
        found = sys.modules[real].__spec__ if real in sys.modules else find_spec(real)
        if found is None and real not in sys.modules:
            return None
        spec = ModuleSpec(name, self, origin=found and found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations if found else None
        return spec

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Answers `importlib.metadata.version("triton")`, by which some libraries test for it."""
        if (getattr(context, "name", None) or "").lower() != "triton":
            return
        import pathlib
        from importlib.metadata import Distribution

        class Level(Distribution):
            def read_text(self, filename: str) -> str | None:
                version = sys.modules["tritium"].__version__
                return f"Name: triton\nVersion: {version}\n" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return pathlib.Path(_SHIM, path)

        yield Level()

    def get_code(self, name: str) -> Any:
        """For `python -m triton.tools.compile`."""
        from importlib.util import find_spec

        real: Any = find_spec("tritium" + name.removeprefix("triton"))
        return real.loader.get_code(real.name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # The import system gives whatever is in `sys.modules` after this call.
        name = placeholder.__name__
        _attach_internals()
        sys.modules[name] = importlib.import_module("tritium" + name.removeprefix("triton"))


def _attach_internals() -> None:
    from tritium import internals

    internals.attach()
    # Upstream's `import triton` brings this along, and code that then replaces `triton` by a mock counts on that.
    sys.modules["triton.runtime"] = importlib.import_module("tritium.runtime")


def _is_aliased() -> bool:
    return sys.modules.get("triton") is sys.modules["tritium"]


def is_answering() -> bool:
    return any(isinstance(finder, _Alias) for finder in sys.meta_path)


def answer() -> None:
    """Has this process's `import triton`, whenever it comes, give Tritium. `--enable` leaves a call of this."""
    if not is_answering():
        sys.meta_path.insert(0, _Alias())


def alias() -> None:
    """In this process alone."""
    sys.modules["triton"] = sys.modules["tritium"]
    _attach_internals()
    answer()


def install() -> None:
    """From now on `import triton` gives Tritium, in this process and in the Python processes that it starts."""
    if "triton" in sys.modules and not _is_aliased():
        raise RuntimeError(
            "upstream Triton has been imported already; call tritium.install() before anything imports triton, "
            "start the program with `python -m tritium`, or switch the environment with `python -m tritium --enable`"
        )
    alias()
    # A child runs shim/sitecustomize.py as it starts, or else finds shim/triton.py before any installed Triton.
    # `multiprocessing` passes `sys.path` on; others read the variable.
    if _SHIM not in sys.path:
        sys.path.insert(0, _SHIM)
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != _SHIM]
    os.environ["PYTHONPATH"] = os.pathsep.join([_SHIM, *inherited])
