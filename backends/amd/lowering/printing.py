"""`printf`, through ockl's hostcalls: the host receives the format and a 64-bit word per argument, and formats them."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir.llvm.thread import Thread
from tritium.ir.llvm.types import I64, integer, pointer
from tritium.ir.llvm.unit import Unit
from tritium.ir.llvm.values import Value

STDOUT, STDERR = "stdout", "stderr"
_WORDS_PER_CALL = 7
_WORDS = ", ".join(f"i64 %word{i}" for i in range(_WORDS_PER_CALL))

# Each of ockl's functions holds a whole hostcall. These are never inlined, so that a kernel has one copy of each.
_BEGIN = """\
declare hidden i64 @__ockl_fprintf_STREAM_begin()
define internal i64 @tritium_print_to_STREAM(ptr addrspace(4) %text, i64 %size) noinline nounwind {
  %message = call i64 @__ockl_fprintf_STREAM_begin()
  %generic = addrspacecast ptr addrspace(4) %text to ptr
  %next = call i64 @__ockl_fprintf_append_string_n(i64 %message, ptr %generic, i64 %size, i32 0)
  ret i64 %next
}"""
_APPEND = f"""\
declare hidden i64 @__ockl_fprintf_append_string_n(i64, ptr, i64, i32)
declare hidden i64 @__ockl_fprintf_append_args(i64, i32, {", ".join(["i64"] * _WORDS_PER_CALL)}, i32)
define internal i64 @tritium_print_words(i64 %message, i32 %count, {_WORDS}, i32 %last) noinline nounwind {{
  %next = call i64 @__ockl_fprintf_append_args(i64 %message, i32 %count, {_WORDS}, i32 %last)
  ret i64 %next
}}"""


def is_used(unit: Unit) -> bool:
    return "tritium_print_words" in unit.symbols


def printf(thread: Thread, stream: str, format: str, arguments: Sequence[Value]) -> None:
    """There is at least one argument."""
    begin = f"tritium_print_to_{stream}"
    thread.unit.symbols.update({begin: _BEGIN.replace("STREAM", stream), "tritium_print_words": _APPEND})
    text, size = thread.string(format, pointer(4, 64)), len(format.encode(errors="surrogateescape")) + 1
    message = thread.call(begin, I64, text, thread.constant(I64, size))
    words = [argument.bitcast(integer(argument.type.bits)).zext(I64) for argument in arguments]
    while words:
        batch, words = words[:_WORDS_PER_CALL], words[_WORDS_PER_CALL:]
        padded = batch + [thread.constant(I64, 0)] * (_WORDS_PER_CALL - len(batch))
        message = thread.call(
            "tritium_print_words", I64, message, thread.i32(len(batch)), *padded, thread.i32(not words)
        )
