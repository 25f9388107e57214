"""Loads the checkout's test modules, with the switch for assertions on upstream's PTX and IR text.

Such an assertion still runs. Its failure is noted rather than raised, so that one run gives the counts with the switch
and without it, and every assertion on values after it runs too.
"""

import ast
import builtins
import importlib.util
import sys
from pathlib import Path

text_mismatches = []
"""The lines of the text assertions that have failed in the current test."""

# A search that finds nothing gives None, whose groups are then asked for.
_GUARD = "try: pass\nexcept (AssertionError, AttributeError): _text_mismatches.append({line})"


class Missing:
    """A name that a test module imports and Tritium lacks. The cases that use it fail, rather than the whole file."""

    def __init__(self, error):
        self._error = str(error)

    def __call__(self, *args, **kwargs):
        raise ImportError(self._error)

    def __getattr__(self, name):
        if name.startswith("_") or name in ("pytestmark", "shape"):  # pytest looks for fixtures and marks.
            raise AttributeError(name)
        return self()


def _lenient_imports(statement):
    """An import from `triton`, as one statement for each name, which gives a `Missing` if it fails."""
    for alias in statement.names:
        single = type(statement)(**vars(statement) | {"names": [alias]})
        if (getattr(statement, "module", None) or alias.name).partition(".")[0] == "triton" and alias.name != "*":
            local = alias.asname or alias.name
            if "." not in local:
                text = f"try: pass\nexcept ImportError as error: {local} = _missing(error)"
                single = _wrapped(single, text)
        yield single


def _wrapped(statement, text):
    """The `try` statement that `text` spells, round another one."""
    guard = ast.parse(text).body[0]
    for part in ast.walk(guard):
        ast.copy_location(part, statement)
    guard.body = [statement]
    return guard


def _reads_text(node, tainted):
    return any(
        (isinstance(part, ast.Attribute) and part.attr == "asm") or (isinstance(part, ast.Name) and part.id in tainted)
        for part in ast.walk(node)
    )


def text_assertions(function):
    """The assertions of a test function, and its calls to checkers, that read `kernel.asm` or what came from it."""
    statements = sorted((node for node in ast.walk(function) if isinstance(node, ast.stmt)), key=lambda s: s.lineno)
    tainted, found = set(), []
    for statement in statements:
        if isinstance(statement, ast.Assign) and _reads_text(statement.value, tainted):
            tainted.update(target.id for target in statement.targets if isinstance(target, ast.Name))
        elif isinstance(statement, ast.Assert) and _reads_text(statement.test, tainted):
            found.append(statement)
        elif isinstance(statement, ast.Expr) and _reads_text(statement, ()):
            found.append(statement)
    return found


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree, on_cpu):
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        self.switched = {statement for function in functions for statement in text_assertions(function)}
        self.imports = {node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)}
        self.on_cpu = on_cpu

    def visit(self, node):
        if node in self.switched:
            return _wrapped(node, _GUARD.format(line=node.lineno))
        if node in self.imports:
            return list(_lenient_imports(node))
        if self.on_cpu and isinstance(node, ast.keyword) and node.arg == "device":
            if isinstance(node.value, ast.Constant) and node.value.value == "cuda":
                node.value.value = "cpu"
        return self.generic_visit(node)


def parse(path, on_cpu):
    """A file of the checkout, with its text assertions guarded and, `on_cpu`, with tensors made there."""
    tree = ast.parse(path.read_bytes(), str(path))
    return _Rewriter(tree, on_cpu).visit(tree)


class Checkout:
    """An import hook for the test modules in the `python` folder of Triton's checkout, and their support module."""

    def __init__(self, root, on_cpu, is_gluon=False, is_upstream=False):
        """Gluon's test modules have the same names as others. Upstream has a support module that fits it better."""
        self.paths = {path.stem: path for path in Path(root, "test/unit").rglob("test_*.py")}
        self.paths |= {path.stem: path for path in Path(root, "test/gluon").glob("test_*.py")} if is_gluon else {}
        for path in Path(root, "triton_kernels/tests").glob("test_*.py"):
            self.paths[f"tests.{path.stem}"] = path
        if not is_upstream:
            self.paths["triton._internal_testing"] = Path(root, "triton/_internal_testing.py")
        self.on_cpu = on_cpu
        builtins._text_mismatches, builtins._missing = text_mismatches, Missing

    def find_spec(self, name, path=None, target=None):
        if name not in self.paths:
            return None
        return importlib.util.spec_from_file_location(name, self.paths[name], loader=self)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        path = self.paths[module.__name__]
        exec(compile(parse(path, self.on_cpu), str(path), "exec", dont_inherit=True), vars(module))


def skip_initialisers(*packages):
    """Lets the kernels of a project be imported without the rest of it, which its `__init__.py` files would bring."""
    for name in packages:
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
