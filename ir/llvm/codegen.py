"""Drives LLVM, through llvmlite: text in, assembly or an object file out.

LLVM ends the process when it meets an intrinsic or inline assembly that the target cannot select. The patterns emit
only what their target has; a module that carries such things from the user is compiled in another process. So is every
module for a code generator that Tritium's own tests do not run.
"""

from __future__ import annotations

import functools
import json
import re
import shlex
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import llvmlite.binding as llvm

from tritium import knobs
from tritium.children import command_for
from tritium.ir.core import CompileError

_OPTIONS = ("-nvptx-short-ptr",)  # 32-bit addresses of shared memory, which other GPUs have anyway
_NO_STRENGTH_REDUCTION = f"-debug-counter=slsr-counter={1 << 62}"
"""The straight-line pass, which only GPUs run, makes only the rewrite of that number, and so none."""
_MANY_ADDRESSES = 1000
"""If that many are related, the pass takes a second to find their rewrites, and grows faster than their square."""
_TESTED_TRIPLES = ("nvptx", "amdgcn", "x86_64", "aarch64")
_STARTED = "LLVM starts\n"
"""The other process writes it between what Python has to say as it starts, and what LLVM has."""
_MISPLACED = re.compile(r"^(define [^@]*?) alwaysinline (.*\)(?: (?:local_)?unnamed_addr)?)", re.MULTILINE)

SHORT = ("instruction_combine", "simplify_cfg", "aggressive_dce")
"""The emitter has already folded, numbered and hoisted, so these few passes do about as well as -O3."""


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str = ""
    level: int = 2  # of code generation
    relocation: str = "default"
    verbose: bool = False  # whether the assembly has LLVM's comments
    options: tuple[str, ...] = ()  # LLVM's own. They hold for a whole process, so only `generate_apart` heeds them

    def create(self) -> Any:
        _initialize()
        try:
            target = llvm.Target.from_triple(self.triple)
        except RuntimeError:
            raise CompileError(f"llvmlite's LLVM has no code generator for the triple {self.triple!r}") from None
        machine = target.create_target_machine(self.cpu, self.features, self.level, self.relocation, "default")
        machine.set_asm_verbosity(self.verbose)
        return machine


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in (*_OPTIONS, *[_NO_STRENGTH_REDUCTION] * (not is_llvm_20()), *_requested_options()):
        llvm.set_option("tritium", option)


def _requested_options() -> list[str]:
    group = knobs.compilation
    options = shlex.split(group.llvm_options or "")
    if group.llvm_debug_only:
        return [*options, f"-debug-only={''.join(group.llvm_debug_only.split())}"]
    return [*options, "-debug"] if group.llvm_debug else options


def gpu_options(text: str) -> tuple[str, ...]:
    """A GPU machine's `options` for a module: none, unless strength reduction would take seconds to look through it.

    Disabling a pass is no choice for this process. Each `optimize` would leak a table of the passes' names, of 54 KB.
    """
    addresses = sum(text.count(f" = {name} ") for name in ("getelementptr", "add", "mul"))
    return ("-opt-disable=slsr",) * (addresses > _MANY_ADDRESSES and not is_llvm_20())


def version() -> str:
    return ".".join(map(str, llvm.llvm_version_info))


def is_llvm_20() -> bool:
    """Whether llvmlite is 0.47, which numba may hold it to. Each backend's `llvm20.py` has what differs there."""
    return bool(llvm.llvm_version_info[0] == 20)


def _parse(source: str | bytes, context: Any) -> Any:
    return checked(llvm.parse_bitcode if isinstance(source, bytes) else llvm.parse_assembly, source, context)


def parse_alone(source: str | bytes) -> tuple[Any, Any]:
    """A module and its own context, which no other thread uses and which is freed after the module."""
    context = llvm.create_context()
    module = _parse(source, context)
    # The garbage collector finalises a cycle in any order. A reference from outside keeps the context out of it.
    weakref.finalize(module, id, context)
    return module, context


class Program:
    """A parsed module on its way to machine code.

    Program(text, machine).link([library]).optimize().assembly()
    """

    def __init__(self, text: str, machine: Machine) -> None:
        self._description, self._machine = machine, machine.create()
        if "target datalayout" not in text:
            text = f'target datalayout = "{self._machine.target_data}" {text}'
        self.module, self._context = parse_alone(text)
        checked(self.module.verify)

    def __str__(self) -> str:
        return str(self.module)

    def undefined(self) -> list[str]:
        """The functions that are called but have no body, intrinsics aside."""
        return [f.name for f in self.module.functions if f.is_declaration and not f.name.startswith("llvm.")]

    def link(self, libraries: Sequence[bytes | str]) -> Program:
        """Inlines what the module calls from libraries, each bitcode or text, and drops the rest of them."""
        if not libraries:
            return self
        own = {function.name for function in self.module.functions if not function.is_declaration}
        for library in libraries:
            other = _parse(library, self._context)
            other.triple, other.data_layout = self.module.triple, self.module.data_layout
            # The linker takes a `linkonce` function only if it is called.
            for function in other.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            checked(self.module.link_in, other)
        for function in self.module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
                if b"noinline" not in b" ".join(function.attributes):
                    function.add_function_attribute("alwaysinline")
        if is_llvm_20():  # That llvmlite gives the attribute to the function's result.
            self.module = _parse(_MISPLACED.sub(r"\1 \2 alwaysinline", str(self.module)), self._context)
            weakref.finalize(self.module, id, self._context)
        return self.optimize(("always_inliner", "global_dead_code_eliminate", "sroa"))

    def optimize(self, passes: Sequence[str] | int = SHORT) -> Program:
        """Runs passes by llvmlite's names for them, or LLVM's own pipeline of a level from 1 to 3."""
        level = passes if isinstance(passes, int) else 1
        builder = llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(speed_level=level))
        if isinstance(passes, int):
            manager = builder.getModulePassManager()
        else:
            manager = llvm.create_new_module_pass_manager()
            for name in passes:
                getattr(manager, f"add_{name}_pass")()
        manager.run(self.module, builder)
        # In llvmlite 0.50 an empty method of another base class hides this one, so `close` would leak the passes.
        llvm.NewPassManager._dispose(manager)
        manager.detach()
        return self

    def assembly(self) -> str:
        """Code generation changes the module, so a program gives either its assembly or its object, once."""
        return self._generate("assembly").decode()

    def object(self) -> bytes:
        return self._generate("object")

    def _generate(self, kind: Literal["assembly", "object"], may_abort: bool = False) -> bytes:
        if not may_abort and not self._description.triple.startswith(_TESTED_TRIPLES):
            return generate_apart(str(self), self._description, kind)
        if kind == "object":
            return bytes(self._machine.emit_object(self.module))
        return str(self._machine.emit_assembly(self.module)).encode()


def checked(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function of llvmlite that rejects bad input."""
    try:
        return function(*arguments)
    except RuntimeError as error:
        raise CompileError(f"LLVM rejected the module: {str(error).strip()}") from None


def generate(text: str, machine: Machine, isolated: bool = False) -> str:
    """The assembly of a module. If `isolated`, another process makes it, so that LLVM's fatal errors are reported."""
    if isolated or machine.options:
        return generate_apart(text, machine, "assembly").decode()
    return Program(text, machine).assembly()


def generate_apart(text: str, machine: Machine, kind: Literal["assembly", "object"]) -> bytes:
    """The code of a module, from a process of its own, in which the machine's `options` hold.

    Where no Python can be started it is made here, without them.
    """
    request = json.dumps([text, machine, kind]).encode()
    errors = None if _requested_options() else subprocess.PIPE  # What those print is for the user to see.
    with tempfile.NamedTemporaryFile() as output:  # Whatever Python prints as it starts is no part of the code.
        if (command := command_for(__name__, "serve", output.name)) is None:
            return Program(text, machine)._generate(kind, may_abort=True)
        child = subprocess.run(command, input=request, stdout=subprocess.DEVNULL, stderr=errors)
        code = Path(output.name).read_bytes()
    if child.returncode or not code:  # A program that ignores SIGCHLD learns no status.
        start, has_started, complaint = (child.stderr or b"").decode(errors="replace").partition(_STARTED)
        lines = complaint.strip().splitlines() if has_started else start.strip().splitlines()[-1:]
        reason = next(iter(lines), f"it ended with status {child.returncode}")
        chip = machine.cpu or machine.triple
        raise CompileError(f"LLVM cannot compile this kernel for {chip}: {reason.removeprefix('LLVM ERROR: ')}")
    return code


def serve(output: str) -> None:
    """The other side of `generate_apart`."""
    text, fields, kind = json.load(sys.stdin)
    machine = Machine(*fields)
    _initialize()
    for option in machine.options:
        llvm.set_option("tritium", option)
    print(_STARTED * (not _requested_options()), end="", file=sys.stderr, flush=True)
    try:
        Path(output).write_bytes(Program(text, machine)._generate(kind, may_abort=True))
    except CompileError as error:
        sys.exit(error.message)
