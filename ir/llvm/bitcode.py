"""Takes a few functions from a large bitcode library, without reading the bodies of all the others.

llvmlite cannot load bitcode lazily. But each body is a block that starts with its length (LLVM's "Bitcode File
Format"), so an unwanted one can be overwritten, in a copy, by an empty one that the reader is done with at once.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Collection
from typing import Any

import llvmlite.binding as llvm

from tritium.ir.llvm.codegen import Machine, parse_alone

_FUNCTION_BLOCK = struct.pack("<I", 1 | 12 << 3 | 4 << 11)
"""ENTER_SUBBLOCK, FUNCTION_BLOCK and the width of its abbreviations. A word with the block's length follows."""
_EMPTY_BODY = struct.pack("<Q", (3 | 1 << 4 | 1 << 10 | 1 << 16) | (3 | 15 << 4) << 22)
"""The records DECLAREBLOCKS(1) and UNREACHABLE, and then END_BLOCK."""


@functools.cache
def _bodies(library: bytes) -> list[int]:
    """The offset of each body. They come one after another, so they are the longest chain of such blocks."""
    longest: list[int] = []
    position = library.find(_FUNCTION_BLOCK)
    while position >= 0:
        chain, following = [], position
        while library.startswith(_FUNCTION_BLOCK, following):
            chain.append(following + 8)
            following += 8 + 4 * int.from_bytes(library[following + 4 : following + 8], "little")
        longest = max(longest, chain, key=len)
        position = library.find(_FUNCTION_BLOCK, chain[-1])
    return longest


def _parse(library: bytes, skipped: Collection[int]) -> Any:
    data = bytearray(library)
    for offset in skipped:
        data[offset : offset + len(_EMPTY_BODY)] = _EMPTY_BODY
    return parse_alone(bytes(data))[0]


def _defined(module: Any) -> dict[str, Any]:
    return {function.name: function for function in module.functions if not function.is_declaration}


@functools.cache
def _index(library: bytes) -> dict[str, int]:
    """The offset of each function's body; nothing, if the blocks that were found are not one for each function."""
    bodies = _bodies(library)
    names = _defined(_parse(library, bodies))
    return dict(zip(names, bodies, strict=True)) if len(names) == len(bodies) else {}


@functools.lru_cache(maxsize=256)
def excerpt(library: bytes, symbols: frozenset[str]) -> bytes:
    """The bitcode of `symbols`, and of what they call."""
    index, needed = _index(library), set(symbols)
    while True:
        module = _parse(library, [offset for name, offset in index.items() if name not in needed])
        for name, function in _defined(module).items():
            if name not in symbols:
                function.linkage = "internal"
        manager = llvm.create_new_module_pass_manager()
        manager.add_global_dead_code_eliminate_pass()
        machine = Machine(module.triple, "").create()
        manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        callees = (_defined(module).keys() & index.keys()) - needed
        if not callees:
            return bytes(module.as_bitcode())
        needed |= callees
