"""A kernel never runs stale: each case changes something that it reads, and launches again."""

import dataclasses
import enum
import types
import typing

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.runtime.dependencies import Dependencies

VALUE = tl.constexpr(123)
TABLE = tl.constexpr([123])
UNUSED = 0
settings = types.ModuleType("settings")
settings.VALUE = tl.constexpr(123)


class Holder:
    VALUE = tl.constexpr(123)


@tritium.jit
def small():
    return 123


@tritium.jit
def large():
    return 1234


alias = small


def plain():
    return VALUE.value


@tritium.constexpr_function
def through_python():
    return plain()


@tritium.jit
def reads_global():
    return VALUE


@tritium.jit
def reads_alias():
    return alias()


@tritium.jit
def reads_module():
    other_name: tl.constexpr = settings
    return other_name.VALUE


@tritium.jit
def reads_class():
    return Holder.VALUE


@tritium.jit
def reads_list():
    return TABLE[0]


@tritium.jit
def reads_python():
    return through_python()


@tritium.jit
def call(out, FUNCTION: tl.constexpr):
    tl.store(out, FUNCTION())


def result(kernel, *args):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, *args)
    return out[0]


@pytest.mark.parametrize(
    "function, change",
    [
        (reads_global, lambda patch: patch.setitem(globals(), "VALUE", tl.constexpr(1234))),
        (reads_python, lambda patch: patch.setitem(globals(), "VALUE", tl.constexpr(1234))),
        (reads_alias, lambda patch: patch.setitem(globals(), "alias", large)),
        (reads_alias, lambda patch: small._unsafe_update_src(small.src.replace("123", "1234"))),
        (reads_module, lambda patch: patch.setattr(settings, "VALUE", tl.constexpr(1234))),
        (reads_class, lambda patch: patch.setattr(Holder, "VALUE", tl.constexpr(1234))),
        (reads_list, lambda patch: TABLE.value.insert(0, 1234)),
    ],
)
def test_a_change_gives_the_new_result(function, change, monkeypatch):
    @tritium.jit
    def direct(out):
        tl.store(out, function())

    source = small.src
    assert result(call, function) == result(direct) == 123
    try:
        change(monkeypatch)
        assert result(call, function) == result(direct) == 1234
    finally:
        small._unsafe_update_src(source)


def test_closures_of_one_source_differ():
    def make(value):
        @tritium.jit
        def kernel(out):
            tl.store(out, value)

        return kernel

    assert [result(make(tl.constexpr(value))) for value in (123, 1234)] == [123, 1234]


def test_what_a_kernel_does_not_read_leaves_its_key_alone(monkeypatch):
    key = call.cache_key
    monkeypatch.setitem(globals(), "UNUSED", 1)
    monkeypatch.setitem(globals(), "out", object())
    assert call.cache_key == key


def test_the_languages_functions_differ_by_name_and_keep_launches_fast():
    from tritium.language.extra import libdevice

    functions = (
        tl.exp,
        tl.log,
        tl.math.rsqrt,
        tl.atomic_add,
        tl.atomic_max,
        libdevice.exp,
        libdevice.log,
        tritium.cdiv,
    )
    found = [Dependencies(function) for function in (*functions, tl.sum, tl.argmax, tl.argmin)]
    assert len({part.digest for part in found}) == len(found)
    assert all(part.is_current() for part in found)


def test_no_two_builtins_share_a_digest():
    from tritium.language.extra import libdevice

    values = [getattr(module, name) for module in (tl, libdevice) for name in dir(module) if name[0] != "_"]
    builtins = {value for value in values if hasattr(value, "__triton_builtin__")}
    assert len({Dependencies(function).digest for function in builtins}) == len(builtins) > 200


@tritium.jit
def store_attribute(out, HOLDER: tl.constexpr):
    tl.store(out, HOLDER.VALUE)


@tritium.jit
def store_call(out, holder):
    tl.store(out, holder.get())


def stored(kernel, argument):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, argument)
    return out[0]


@pytest.mark.parametrize("holder", [Holder, settings])
def test_an_attribute_of_a_constant_argument_changes(holder, monkeypatch):
    assert stored(store_attribute, holder) == 123
    monkeypatch.setattr(holder, "VALUE", tl.constexpr(124))
    assert stored(store_attribute, holder) == 124


def test_constant_arguments_that_print_alike_differ():
    @dataclasses.dataclass(frozen=True)
    class Quiet:
        VALUE: int = dataclasses.field(repr=False)

    def member(value):
        class Kind(enum.Enum):
            ONLY = 1
            VALUE = property(lambda self: value)

        return Kind.ONLY

    for make in (Quiet, member):
        assert [stored(store_attribute, make(value)) for value in (4, 5)] == [4, 5]


def test_named_tuples_with_other_methods_differ():
    def make(factor):
        factor = tl.constexpr(factor)

        class Box(typing.NamedTuple):
            x: int

            @tritium.jit
            def get(self):
                return self.x * factor

        return Box(3)

    assert [stored(store_call, make(factor)) for factor in (4, 5)] == [12, 15]


def test_a_comprehensions_variable_hides_no_global(monkeypatch):
    @tritium.jit
    def kernel(out, _):
        tl.store(out, len([alias for alias in (1, 2)]) + alias())

    assert stored(kernel, 0) == 125
    monkeypatch.setitem(globals(), "alias", large)
    assert stored(kernel, 0) == 1236
