"""Reaches the parts of a buffer that the other blocks of a cluster have."""

from __future__ import annotations

from collections.abc import Iterator

from tritium.ir.gpu.layouts import Layout, SharedLayout, span, union
from tritium.ir.llvm.packing import from_memory, memory_type, to_memory, to_words, word_type
from tritium.ir.llvm.patterns import Registers
from tritium.ir.llvm.shared import vector_addresses
from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import Type, vector
from tritium.ir.llvm.values import Value


def holding_blocks(thread: Thread, placement: SharedLayout, index: Value) -> Iterator[Value]:
    """The number of each block that has an element. The first is this block's, if it is one of them."""
    firsts, own, split = span(placement.blocks), thread.block_rank(), union(placement.blocks)
    steps = [firsts.index(1 << position & split) for position in range(split.bit_length())]
    nearest = own ^ thread.linear(index ^ placement.home ^ thread.linear(own, placement.blocks), steps)
    return (nearest ^ step for step, first in enumerate(firsts) if not first)


def holders(thread: Thread, placement: SharedLayout, index: Value, address: Value) -> Iterator[Value]:
    """An element's `address` in each of those."""
    return (thread.in_block(address, rank) for rank in holding_blocks(thread, placement, index))


def _vectors(
    thread: Thread, base: Value, placement: SharedLayout, layout: Layout, itemsize: int
) -> Iterator[tuple[list[int], Iterator[Value]]]:
    """The registers of each access, and its holders."""
    bits, addresses = vector_addresses(thread, base, placement, layout, itemsize)
    first = thread.first_index(layout)
    for group, address in zip(layout.groups(bits), addresses, strict=True):
        yield group, holders(thread, placement, first ^ layout.indices[group[0]], address)


def load_remote(thread: Thread, base: Value, placement: SharedLayout, layout: Layout, type: Type) -> Registers:
    element, loaded = memory_type(type), dict[int, Value]()
    for group, addresses in _vectors(thread, base, placement, layout, element.bytes):
        word = word_type(element, len(group))
        count = element.bits * len(group) // word.bits
        value = thread.load(vector(word, count) if count > 1 else word, next(addresses))
        loaded.update(zip(group, thread.repack(thread.unpack(value) if count > 1 else [value], element), strict=True))
    return [from_memory(loaded[register], type) for register in range(len(loaded))]


def store_remote(thread: Thread, base: Value, placement: SharedLayout, layout: Layout, values: Registers) -> None:
    values = [to_memory(value) for value in values]
    with thread.when(thread.is_owner(layout)):
        for group, addresses in _vectors(thread, base, placement, layout, values[0].type.bytes):
            words = to_words([values[register] for register in group])
            for address in addresses:
                thread.store(words[0] if len(words) == 1 else thread.pack(words), address)
