"""What `compile` takes: a `jit` function with a signature, or a file that holds one of the stages."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium.backends import GPUTarget, Options
from tritium.cache.descriptions import digest
from tritium.cache.reads import History, Reads
from tritium.compiler.torch_protocol import Summary
from tritium.launcher.specialize import Path

if TYPE_CHECKING:
    from tritium.ir.core import Module

# Version 1 of Tritium's ttgir has upstream's attributes too, but no target, and always its shared bytes.
_UPSTREAMS_HEADER = r'^module attributes (.*\bttg\.target"? =|(?!.*\bttg\.shared\b).*\bttg\.num-warps"? =)'


class ASTSource:
    """A kernel with the types of its arguments, the values of its constants, and what may be assumed of the rest.

    A key of `constexprs` or `attrs` is a parameter's name, or its index followed by indices into tuples:

        ASTSource(add, {"x": "*fp32", "n": "i32"}, {"BLOCK": 128}, {(0,): [["tt.divisibility", 16]]})
    """

    stage = "source"
    history: History | None = None
    """Set on the source of a kernel that a launch has compiled."""

    def __init__(
        self,
        fn: Any,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Sequence[Any]] | None = None,
    ) -> None:
        self.fn, self.name = fn, fn.__name__
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {
            self._path(key): [tuple(attribute) for attribute in value] for key, value in (attrs or {}).items()
        }
        for name in signature:
            if not isinstance(name, str):
                raise TypeError("the keys of a signature must be the names of parameters")
            self._path(name)
        self.signature: dict[str, Any] = {}
        for parameter in fn.params:
            if parameter.is_constexpr and (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment):
                _refuse_unspecialized_constant(fn, parameter.name)
            written = signature.get(parameter.name, "constexpr")
            if written == "constexpr" and (parameter.num,) not in self.constants:
                if not parameter.has_default and parameter.name not in signature:
                    raise TypeError(f"{self.name}'s parameter `{parameter.name}` has neither a type nor a value")
                self.constants[parameter.num,] = parameter.default if parameter.has_default else None
            self.signature[parameter.name] = written

    def _path(self, key: str | int | Path) -> Path:
        if isinstance(key, str):
            if key not in self.fn.arg_names:
                raise TypeError(f"{self.name} has no parameter `{key}`")
            return (self.fn.arg_names.index(key),)
        return (key,) if isinstance(key, int) else key

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "history"}

    def hash(self) -> str:
        """Names the kernel's dumps and overrides. Like `JITFunction.cache_key`, it is no key of compiled code."""
        from tritium.cache.footprint import Footprint

        constants = tuple(sorted(self.constants.items(), key=lambda item: item[0]))
        reached = Footprint(self.fn, constants, tuple(self.signature.values()), sources=True)
        return digest(reached.digest, self.signature, sorted(self.attrs.items()))

    def start_reads(self, target: GPUTarget) -> Reads:
        return Reads(self.fn, self.signature, self.constants, target)

    def symbol(self) -> str:
        return str(self.fn.repr(self))

    def read(self, form: str, target: GPUTarget, options: Options, reads: Reads | None = None) -> Module:
        from tritium.compiler.modules import build_module

        return build_module(self.fn, self.signature, self.constants, self.attrs, options, target, reads)

    def make_ir(self, options: Options, context: object) -> Summary:
        """For `torch.compile`: see `torch_protocol`."""
        target = GPUTarget(options.backend_name, options.arch, options.warp_size)
        return Summary(self.name, self.read("ir", target, options))


def _refuse_unspecialized_constant(fn: Any, name: str) -> None:
    from tritium.compiler.errors import CompilationError
    from tritium.ir.core import Location

    problem = f"`{name}` is a tl.constexpr, so each value is compiled apart, which do_not_specialize cannot prevent"
    hint = "drop the annotation for one kernel that takes any value, or else take the name out of the list"
    raise CompilationError(problem, Location(fn.file_name, fn.starting_line_number, fn.indentation + 1), hint)


class IRSource:
    """A stage, which the suffix names: `kernel.ttir`, `kernel.ptx`. Give `content` if it is on no disk."""

    history: History | None = None

    def __init__(
        self, path: str | os.PathLike[str], content: str | bytes | None = None, symbol: str | None = None
    ) -> None:
        self.path, self._symbol = os.fspath(path), symbol
        self.name, suffix = os.path.splitext(os.path.basename(self.path))
        self.stage = suffix[1:].lower()
        if content is None:
            with open(self.path, "rb") as file:
                content = file.read()
        self.content = content.encode() if isinstance(content, str) else content

    def hash(self) -> str:
        return hashlib.sha256(self.path.encode(errors="backslashreplace") + self.content).hexdigest()

    def symbol(self) -> str | None:
        """None if the text names its own kernel."""
        return self._symbol

    def read(self, form: str, target: GPUTarget, options: Options, reads: Reads | None = None) -> Any:
        if form == "bytes":
            return self.content
        from tritium.ir.core import CompileError, Location
        from tritium.ir.text import decode, parse

        text = decode(self.content, self.path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if form == "ir" and re.search(_UPSTREAMS_HEADER, text, re.MULTILINE):
            problem = "this ttgir is upstream Triton's, whose layouts Tritium does not read"
            raise CompileError(problem, Location(self.path, 1, 1), "compile the kernel's ttir instead")
        return parse(text, self.path) if form == "ir" else text


Source = ASTSource | IRSource
