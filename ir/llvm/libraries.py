"""Links the user's own libraries, each a file of LLVM bitcode or text, into a kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from tritium.ir.core import CompileError, Location
from tritium.ir.llvm.codegen import Program, checked, parse_alone

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
"""How a file of bitcode starts, bare or wrapped."""
_PROCESSOR = re.compile(r'"(?:target-cpu|target-features|tune-cpu)"="[^"]*"')
_CALL = re.compile(r'\bcall [^@\n]*@"([^"]+)"\(.*?\)(?=, !dbg |$)', re.MULTILINE)
_FEW_CALLS, _SHORT_FUNCTION, _MOST_INLINED = 32, 64, 100_000
"""The last two are in lines of the library's own code. That many are 266 sines, which take the tools some seconds."""


def _read(path: str, kernel: Any) -> str:
    """A library's text. It becomes a part of the kernel, and so is compiled for the kernel's processor."""
    content = Path(path).read_bytes()
    try:
        module = parse_alone(content if content.startswith(_BITCODE) else content.decode("utf-8-sig"))[0]
    except (CompileError, UnicodeDecodeError) as error:
        version = ".".join(map(str, llvm.llvm_version_info))
        raise CompileError(f"{path} is neither bitcode nor text that LLVM {version} reads: {error}") from None
    module.triple, module.data_layout = kernel.triple, kernel.data_layout
    own = {function.name for function in kernel.functions if not function.is_declaration}
    for function in module.functions:
        if function.is_declaration:
            continue
        if function.name in own:
            function.name = f"{function.name}_of_a_library"
        if function.linkage not in (llvm.Linkage.internal, llvm.Linkage.private):
            function.linkage = "weak_odr"  # Of several definitions, the first stays.
    return _PROCESSOR.sub("nounwind", str(module))


def _signature(function: Any) -> str:
    return re.sub(r" addrspace\(\d+\)", "", str(function.global_value_type))


def link(program: Program, paths: Sequence[str]) -> bool:
    """Inlines what the program calls from these files, in whatever order they call each other. False if it is nothing.

    A file that does not exist matters only if a function is left undefined, which `require` reports.
    """
    called = program.undefined()
    texts = [_read(path, program.module) for path in paths if called and Path(path).is_file()]
    if not texts:
        return False
    merged, context = parse_alone(texts[0])
    for text in texts[1:]:
        checked(merged.link_in, llvm.parse_assembly(text, context))
    exported = {function.name: function for function in merged.functions if function.linkage == llvm.Linkage.weak_odr}
    for name, function in exported.items():
        function.linkage = "external"
        if name in called and _signature(function) != (wanted := _signature(program.module.get_function(name))):
            problem = f"the kernel calls {name} as `{wanted}`, but its library defines it as `{_signature(function)}`"
            raise CompileError(problem, hint="correct the types in the table that is given to `extern_elementwise`")
    if exported.keys().isdisjoint(called):
        return False
    program.link([merged.as_bitcode()])
    return True


def require(missing: Collection[str], paths: Sequence[str], location: Location | None = None) -> None:
    """Raises an error if functions are `missing`, though the libraries at `paths` have been linked."""
    if missing:
        absent = "".join(f"; there is no file {path}" for path in paths if not Path(path).is_file())
        hint = "name the file that defines it, as `extern_elementwise`'s path or in the option extern_libs={name: path}"
        raise CompileError(f"no library defines the function {min(missing)}{absent}", location, hint)


def limit_inlining(text: str, prefix: str, library: Callable[[frozenset[str]], bytes]) -> str:
    """Keeps the calls of a library's long functions as calls, if their copies would be a great deal of code.

    The functions' names start with `prefix`, and `library` gives the bitcode that defines some of them.
    """
    if text.count(f'@"{prefix}') <= _FEW_CALLS:
        return text
    calls = Counter(name for name in _CALL.findall(text) if name.startswith(prefix))
    module = parse_alone(library(frozenset(calls)))[0]
    lines = {function.name: str(function).count("\n") for function in module.functions if function.name in calls}
    long = {name for name in lines if lines[name] > _SHORT_FUNCTION}
    if sum(calls[name] * lines[name] for name in long) <= _MOST_INLINED:
        return text
    return _CALL.sub(lambda call: call[0] + " noinline" * (call[1] in long), text)
