"""From the text that Huawei's compiler gets to LLVM IR, by way of `mlir-opt` and `mlir-translate`.

The text changes only in spelling, in the ops to which Huawei's compiler gives another meaning, in handing to
the host the ops and functions that only that compiler knows, and in checks of each view of global memory and each round
of a waiting loop. One core runs at a time, so locks and barriers are dropped.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from typing import NamedTuple

from tritium.backends.ascend.attributes import unquoted
from tritium.backends.ascend.simulator.meanings import as_compiled
from tritium.backends.simulator import SimulationError
from tritium.errors import BackendError, MissingTool

_VERSIONS = ("", "-22", "-21")
_PIPELINE = (
    "convert-elementwise-to-linalg",
    "one-shot-bufferize{allow-return-allocs-from-loops bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map unknown-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref",
    "func.func(buffer-loop-hoisting)",
    "convert-linalg-to-loops",
    "expand-strided-metadata",
    "lower-affine",
    "convert-math-to-libm",
    "convert-scf-to-cf",
    "finalize-memref-to-llvm{use-generic-functions}",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)
_DROPPED = re.compile(
    r'^ *(?:%lock_cell =|hivm\.hir\.sync_block_(?:un)?lock|annotation\.mark|gpu\.barrier|"llvm\.intr\.assume").*\n',
    re.M,
)
_RESPELLED = (
    (r"^module .*", "module {"),
    (r"^  func\.func @\w+", "func.func @kernel"),
    (r"^( *\}) \{.*\}$", r"\1"),
    (r"scope\.scope : \(\) -> (\(.*\)) \{$", r"scf.execute_region -> \1 {"),
    (r"^ *scope\.return", "scf.yield"),
    (r"= memref\.memory_space_cast", "= memref.cast"),
    (
        r"^ *hivm\.hir\.copy ins\((\S+) : (tensor.*)\) outs\((\S+) : (.*)\)$",
        r"bufferization.materialize_in_destination \1 in writable \3 : (\2, \4) -> ()",
    ),
    (r"^ *hivm\.hir\.copy ins\((\S+) : (.*)\) outs\((\S+) : (.*)\)$", r"memref.copy \1, \3 : \2 to \4"),
    (r"hivm\.hir\.vor ins\((\S+), \S+ : (\S+), \S+\)", r"linalg.copy ins(\1 : \2)"),
    (
        r"%(\w+) = hivm\.hir\.vdiv ins\((\S+), (\S+) : f32, (\S+)\) outs\((\S+) .*",
        r"%over\1 = linalg.fill ins(\2 : f32) outs(\5 : \4) -> \4\n%\1 = arith.divf %over\1, \3 : \4",
    ),
    (r"^ *// starts to wait$", "func.call @host_starts_to_wait() : () -> ()"),
    (r"^ *// still waits$", "func.call @host_still_waits() : () -> ()"),
    # Since MLIR 20, these two name both of their types.
    (r"(bufferization\.to_tensor .* : memref<([^,>]*).*)$", r"\1 to tensor<\2>"),
    (r"bufferization\.to_memref (\S+) : memref(<.*>)$", r"bufferization.to_buffer \1 read_only : tensor\2 to memref\2"),
)
_BEYOND_SIMULATION = {
    r".*= llvm\.inline_asm": "inline assembly",
    r".*annotation\.mark \S+ \{bitwise_mask": "the hint bitwise_mask, which changes what a mask means",
    r"(?=.*get_sub_block_idx).*hivm\.hir\.copy [^\n]*<cbuf>": "two vector cores that fill one buffer in L1",
    r'(?=.*get_sub_block_idx)(?=.*mix_mode = "mix").*(GenericAtomicRMW|%lock_cell)': "sub_vec_id beside an atomic",
}
_VIEW = re.compile(r"(%\w+) = memref\.reinterpret_cast .* to (memref<.*>)$", re.M)
_DECLARATION = re.compile(r"func\.func private @(triton_(\w+)_\d+)\((.*?)\) -> (\S+)(?: attributes \{(.*)\})?$", re.M)
_HIVM_OP = re.compile(r"^ *((?:%\w+(?:, )?)+ = )?hivm\.hir\.(?!copy|vor|vdiv)(\w+)(.*)$", re.M)
_COMPARISON = re.compile(r"%(\w+) = hfusion\.compare .*<v(\w+)>\} ins\((\S+), (\S+) : (\S+), (\w+)\).*")
_OPERANDS = re.compile(r" (ins|outs)\((%.*?) : (.*?)\)")
_TYPE = re.compile(r"memref<[^<>]*(?:<[^<>]*>)?>|[\w<>]+")


class Routine(NamedTuple):
    """An op or a function that the host runs. It gets the operands, and then room for the results."""

    name: str
    types: list[str]
    details: str
    """The rest of its text."""

    def string(self, before: str) -> str:
        """The string attribute that follows this text."""
        return unquoted(self.details.rpartition(f'{before}"')[2].partition('"')[0])


class HostModule(NamedTuple):
    llvm: str
    routines: list[Routine]


def find_tool(name: str) -> str | None:
    return next(filter(None, (shutil.which(name + version) for version in _VERSIONS)), None)


def _run(name: str, argument: str, text: str) -> str:
    tool = find_tool(name)
    if tool is None:
        raise MissingTool(f"simulating Ascend needs {name} 21 or 22: Debian's mlir-22-tools, or conda-forge's mlir")
    done = subprocess.run([tool, argument], input=text, capture_output=True, text=True)
    if done.returncode:
        raise BackendError(f"{name} refused the kernel:\n{done.stderr[:4000]}")
    return done.stdout


def dimensions(type: str) -> tuple[list[str], str]:
    *sizes, element = re.split(r"(?<=[\d?])x", type.partition("<")[2].rstrip(">").partition(",")[0] or type)
    return sizes, element


def _hand_over(value: str, type: str, slot: int) -> str:
    """Puts the address and the offset of a value's elements into the table. Only a buffer's are not a copy."""
    memory = type if type.startswith("memref") else f"memref<{type.removeprefix('tensor<').rstrip('>')}>"
    name, rank = value if memory == type else f"%copy{slot}", len(dimensions(memory)[0])
    lines = [] if memory == type else [f"{name} = memref.alloc() : {memory}"]
    if value and type.startswith("tensor"):
        lines.append(f"bufferization.materialize_in_destination {value} in writable {name} : ({type}, {memory}) -> ()")
    elif value and memory != type:
        lines.append(f"memref.store {value}, {name}[] : {memory}")
    return (
        "\n".join(lines)
        + f"""
        %parts{slot}:{2 + 2 * rank} = memref.extract_strided_metadata {name}
            : {memory} -> memref<{dimensions(memory)[1]}>, {_indices(1 + 2 * rank)}
        %address{slot} = memref.extract_aligned_pointer_as_index {name} : {memory} -> index
        affine.store %address{slot}, %table[{slot}, 0] : memref<?x2xindex>
        affine.store %parts{slot}#1, %table[{slot}, 1] : memref<?x2xindex>"""
    )


def _take_back(type: str, slot: int) -> str:
    if not type.startswith("tensor"):
        return f"%result{slot} = memref.load %copy{slot}[] : memref<{type}>"
    return f"%result{slot} = bufferization.to_tensor %copy{slot} restrict writable : {type.replace('tensor', 'memref')}"


def _host_function(name: str, number: int, operands: list[str], results: list[str]) -> str:
    count = len(operands)
    given = [_hand_over(f"%x{slot}" * (slot < count), type, slot) for slot, type in enumerate(operands + results)]
    taken = [_take_back(type, slot) for slot, type in enumerate(results, count)]
    returned = ", ".join(f"%result{slot}" for slot in range(count, count + len(results)))
    parameters, line = ", ".join(f"%x{slot}: {type}" for slot, type in enumerate(operands)), "\n"
    return f"""func.func private @{name}({parameters}) -> ({", ".join(results)}) {{
        %slots = arith.constant {len(given)} : index
        %table = memref.alloca(%slots) : memref<?x2xindex>
        {line.join(given)}
        %place = memref.extract_aligned_pointer_as_index %table : memref<?x2xindex> -> index
        %number = arith.constant {number} : index
        func.call @host_routine(%number, %place) : (index, index) -> ()
        {line.join(taken)}
        return {f"{returned} : {', '.join(results)}" if results else ""}
    }}"""


def _checked(match: re.Match[str]) -> str:
    """Hands the host the view's address, and the lowest and highest index that it reaches, unless it is empty."""
    view, type = match.groups()
    rank, n = len(dimensions(type)[0]), f"%view{view[1:]}"
    lines = [
        match[0],
        f"{n}_base, {n}_low0, {n}_sizes:{rank}, {n}_strides:{rank} = memref.extract_strided_metadata {view} "
        f": {type} -> memref<{dimensions(type)[1]}>{', index' * (2 * rank + 1)}",
        f"{n}_address = memref.extract_aligned_pointer_as_index {view} : {type} -> index",
        f"{n}_size = arith.constant {int(dimensions(type)[1].lstrip('bfi')) // 8} : index",
    ]
    state = [f"{n}_low0", f"{n}_low0", f"{n}_sizes#0"]
    for dim in range(rank):
        arguments = ", ".join([*state, f"{n}_sizes#{dim}", f"{n}_strides#{dim}"])
        lines.append(f"{n}_{dim}:3 = func.call @reach({arguments}) : ({_indices(5)}) -> ({_indices(3)})")
        state = [f"{n}_{dim}#{part}" for part in range(3)]
    lines.append(f"func.call @host_check({n}_size, {n}_address, {', '.join(state)}) : ({_indices(5)}) -> ()")
    return "\n".join(lines)


def _indices(count: int) -> str:
    return ", ".join(["index"] * count)


_SUPPORT = f"""
func.func private @host_routine(index, index)
func.func private @host_starts_to_wait()
func.func private @host_still_waits()
func.func private @host_check({_indices(5)})
func.func private @reach(%low: index, %high: index, %least: index, %size: index, %stride: index) -> ({_indices(3)}) {{
  %whole = arith.muli %size, %stride : index
  %span = arith.subi %whole, %stride : index
  %below = arith.addi %low, %span : index
  %above = arith.addi %high, %span : index
  %0 = arith.minsi %low, %below : index
  %1 = arith.maxsi %high, %above : index
  %2 = arith.minsi %least, %size : index
  return %0, %1, %2 : {_indices(3)}
}}
"""


class _Translation:
    def __init__(self) -> None:
        self.routines: list[Routine] = []
        self.functions: list[str] = []

    def _define(self, symbol: str, name: str, operands: list[str], results: list[str], details: str) -> None:
        self.functions.append(_host_function(symbol, len(self.routines), operands, results))
        self.routines.append(Routine(name, operands + results, details))

    def define_declared(self, match: re.Match[str]) -> str:
        symbol, name, operands, result, attributes = match.groups()
        self._define(symbol, name, _TYPE.findall(operands), _TYPE.findall(result), attributes or "")
        return ""

    def call_for(self, match: re.Match[str]) -> str:
        """The call that stands for one of the `hivm` ops."""
        defined, name, details = match[1] or "", match[2], match[3]
        tail = details.rpartition('"')[2]
        groups = [(values, _TYPE.findall(types)) for _, values, types in _OPERANDS.findall(tail)]
        results, after = _TYPE.findall(tail.partition(" -> ")[2]), ""
        if name in ("sync_block_set", "sync_block_wait"):
            groups = [(tail.split()[-1], ["i64"])]
        elif name == "convert_layout":
            groups = [(tail.split()[0], _TYPE.findall(tail.partition(" : ")[2])[:1])]
            memory, results = results[0], [results[0].replace("memref", "tensor")]
            after, defined = (
                f"\n{defined}bufferization.to_memref %matrix{match.start()} : {memory}",
                f"%matrix{match.start()} = ",
            )
        values, operands = ", ".join(values for values, _ in groups), [type for _, types in groups for type in types]
        self._define(symbol := f"hivm_{len(self.routines)}", name, operands, results, details)
        return f"{defined}func.call @{symbol}({values}) : ({', '.join(operands)}) -> ({', '.join(results)}){after}"


def _comparison(match: re.Match[str]) -> str:
    name, relation, tile, scalar, type, element = match.groups()
    op = f"cmpi {relation}" if element[0] == "i" else f"cmpf {'u' if relation == 'ne' else 'o'}{relation}"
    return f"""%room{name} = tensor.empty() : {type}
        %bound{name} = linalg.fill ins({scalar} : {element}) outs(%room{name} : {type}) -> {type}
        %{name} = arith.{op}, {tile}, %bound{name} : {type}"""


def _respell(text: str) -> str:
    text = _COMPARISON.sub(_comparison, text)
    for pattern, replacement in _RESPELLED:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return text


def translate(text: str) -> HostModule:
    for pattern, what in _BEYOND_SIMULATION.items():
        if re.match(pattern, text, re.DOTALL):
            raise SimulationError(f"the simulator has no model of {what}")
    made = _Translation()
    text = _DECLARATION.sub(made.define_declared, _DROPPED.sub("", as_compiled(text)))
    text = re.sub(r", #hivm\.address_space<\w+>", "", text)
    text = _VIEW.sub(_checked, _HIVM_OP.sub(made.call_for, text))
    text = _respell(f"{text.rstrip().removesuffix('}')}\n{_SUPPORT}\n" + "\n".join(made.functions) + "\n}")
    lowered = _run("mlir-opt", f"--pass-pipeline=builtin.module({','.join(_PIPELINE)})", text)
    return HostModule(_run("mlir-translate", "--mlir-to-llvmir", lowered), made.routines)
