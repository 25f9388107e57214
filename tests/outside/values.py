"""Which of upstream's test functions check a kernel's values, judged from their source alone."""

import ast
from pathlib import Path

from .sources import text_assertions

_TYPES = ("int", "str")  # As in `OrderedSet[int]()`, which is no launch.


def _reach(function, functions):
    """A function, and each that it names, directly or through others."""
    found = [function]
    for caller in found:
        names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(caller)}
        found += [functions[name] for name in names & functions.keys() if functions[name] not in found]
    return found


def _launches(function):
    called = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    return any(isinstance(callee, ast.Subscript) and ast.unparse(callee.slice) not in _TYPES for callee in called)


def _asserts(function):
    def is_check(node):
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        name = ast.unparse(node.value.func).rpartition(".")[2] if is_call else ""
        return isinstance(node, ast.Assert) or name.startswith("assert")

    return any(map(is_check, set(ast.walk(function)) - set(text_assertions(function))))


def _functions(tree):
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def checking_values(root):
    """The `file::function` of each test in `unit` that launches a kernel, and asserts on anything but its text."""
    trees = {path: ast.parse(path.read_bytes()) for path in Path(root, "test/unit").rglob("*.py")}
    found = set()
    for path, tree in trees.items():
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        modules = {getattr(node, "module", None) or node.names[0].name for node in imports}
        beside = [trees[other] for module in modules if (other := path.parent / f"{module}.py") in trees]
        # An imported function may have the name of the test that calls it.
        functions = {name: node for source in (tree, *beside) for name, node in _functions(source).items()}
        for name, test in _functions(tree).items():
            reach = _reach(test, functions) if name.startswith("test") else ()
            if any(map(_launches, reach)) and any(map(_asserts, reach)):
                found.add(f"{path.relative_to(root)}::{name}")
    return found
