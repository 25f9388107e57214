"""Starts a fresh Python that imports what this one does."""

from __future__ import annotations

import os
import sys

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def command_for(module: str, function: str, argument: str) -> list[str] | None:
    """What calls `function(argument)` there. None in a frozen program, or one that embeds Python and has no other."""
    python = sys.executable or ""
    if not os.path.basename(python).lower().startswith("python"):  # It is the host's own, such as uWSGI.
        python = os.path.join(sys.prefix, "bin", "python{}.{}".format(*sys.version_info))
    if getattr(sys, "frozen", False) or not os.access(python, os.X_OK):
        return None
    # A relative path may mean another folder by now, whose files would hide the standard library's.
    paths = [path for path in sys.path if isinstance(path, str) and os.path.isabs(path)]
    program = f"import sys; sys.path[:] = sys.argv[2:]; from {module} import {function}; {function}(sys.argv[1])"
    return [python, "-c", program, argument, *[_ROOT] * (_ROOT not in paths), *paths]
