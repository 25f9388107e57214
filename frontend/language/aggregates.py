"""Classes whose instances live in kernels."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from tritium.language.constants import constexpr, unwrap
from tritium.language.context import current
from tritium.language.source import JITCallable
from tritium.language.values import base_value


class Aggregate(base_value):
    """A fixed set of named values. It is immutable once built, so that it can be carried through control flow."""

    __triton_aggregate__ = True
    __triton_builtin__ = True
    takes_plain_values = True

    @classmethod
    def from_parts(cls, parts: dict[str, Any]) -> Aggregate:
        instance = object.__new__(cls)
        vars(instance).update(parts)
        return instance


def aggregate(cls: type) -> type:
    """Lets kernels build, pass and return instances of a class. Its annotations declare the fields.

    Methods may be `@jit` or `@constexpr_function`. Without an `__init__`, the constructor takes the fields in order.
    """
    fields = {name: kind for base in reversed(cls.__mro__) for name, kind in inspect.get_annotations(base).items()}
    initialise = inspect.getattr_static(cls, "__init__")
    initialise = getattr(initialise, "__wrapped_init__", initialise)
    under_construction: set[int] = set()

    def __init__(self: Any, *args: Any, _semantic: object = None, **kwargs: Any) -> None:
        under_construction.add(id(self))
        try:
            if initialise is object.__init__:
                _assign_fields(self, args, kwargs)
            else:
                current().call(initialise, (self, *args), kwargs)
        finally:
            under_construction.discard(id(self))

    def _assign_fields(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        declared = [parameter(name, default=getattr(cls, name, inspect.Parameter.empty)) for name in fields]
        bound = inspect.Signature(declared).bind(*args, **kwargs)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            setattr(self, name, value)

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if id(self) not in under_construction:
            raise AttributeError(f"a {cls.__name__} cannot be changed once it is built; build a new one")
        if name not in fields:
            raise AttributeError(f"{cls.__name__} declares no field {name!r}")
        if fields[name] is constexpr and isinstance(value, base_value):
            raise TypeError(f"the field {cls.__name__}.{name} is a constexpr, but got a run-time value")
        vars(self)[name] = unwrap(value)

    members = (getattr(member, "__func__", member) for base in cls.__mro__[:-1] for member in vars(base).values())
    namespace = {
        "__init__": __init__,
        "__setattr__": __setattr__,
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "hash_attrs": [member for member in members if isinstance(member, JITCallable) or inspect.isfunction(member)],
    }
    vars(__init__)["__wrapped_init__"] = initialise
    return type(cls.__name__, (cls,) if issubclass(cls, Aggregate) else (cls, Aggregate), namespace)
