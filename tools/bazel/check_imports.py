"""Fails if a library imports a part of Tritium that is not among its dependencies.

usage: check_imports.py STAMP LABEL AVAILABLE_FILES SOURCE...
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

# Their members are modules, or names that they load lazily from any layer.
NAMESPACES = ("tritium", "tritium.ir")


def imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and the module of each import that can run."""
    if isinstance(node, ast.Import):
        yield from ((node.lineno, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module in NAMESPACES:
        yield from ((node.lineno, f"{node.module}.{alias.name}") for alias in node.names if alias.name[0] != "_")
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.lineno, node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def main(stamp: str, label: str, available: str, *sources: str) -> None:
    modules = {path.partition(".")[0].removesuffix("/__init__").replace("/", ".") for path in available.split(",")}
    faults = [
        f"{source}:{line}: error: {label} does not depend on {module}"
        for source in sources
        for line, module in imports(ast.parse(Path(source).read_bytes()))
        if module.startswith("tritium.") and module not in modules
    ]
    if faults:
        sys.exit("\n".join(faults))
    Path(stamp).touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
