"""Teaching the native launcher to repeat a launch that Python has just made.

Python decides everything about a launch: the binding, the types, the device, the kernel. The native `Dispatcher`
(tritium/launcher.h) only remembers the outcome under a key computed from the raw arguments, and calls back on a miss.
"""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tritium import knobs
from tritium import language as tl
from tritium.backends import Driver
from tritium.language.source import JITCallable
from tritium.runtime._allocation import allocate
from tritium.runtime.arguments import TensorWrapper
from tritium.runtime.dependencies import Watch
from tritium.runtime.descriptor import TensorDescriptor
from tritium.runtime.specialize import Leaf

if TYPE_CHECKING:
    from tritium.compiler.kernel import CompiledKernel

# Constants that the native key may hold by identity: they are long-lived, and any change to them is watched.
_STABLE = (type(None), int, float, str, tl.dtype, JITCallable, enum.Enum, type, types.FunctionType)


def _miss(slow: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return slow(*args, **kwargs)


class Memo:
    """`dispatch(slow, grid, stream, *args, **kwargs)` repeats a launch, or else calls `slow` with the rest."""

    def __init__(self) -> None:
        self.dispatch: Callable[..., Any] = _miss
        self._dispatcher: Any = None
        self._identity: object = None

    def remember(
        self,
        driver: Driver,
        device: int,
        kernel: CompiledKernel,
        leaves: Sequence[Leaf],
        names: Sequence[str],
        is_constant: Sequence[bool],
        defaults: Mapping[str, Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        watches: Iterable[Watch] = (),
    ) -> None:
        """Remembers a launch, if the native key holds all that decided it."""
        if driver.launcher is None or knobs.runtime.launch_enter_hook or knobs.runtime.launch_exit_hook:
            return
        native = kernel.load(driver, device).native
        if native is None or "checked" in kernel.compilation.metadata or not _is_placed(driver, leaves):
            return
        tensor_types: set[type] = set()
        constant_names = {name for name, constant in zip(names, is_constant, strict=True) if constant}
        for name, value in {**defaults, **dict(zip(names, args, strict=False)), **kwargs}.items():
            if not _is_keyed(value, name in constant_names or name not in names, tensor_types):
                return
        identity = (driver, tuple(is_constant))
        if self._identity != identity or not self._dispatcher.is_current():
            self._dispatcher = driver.launcher.Dispatcher(
                names, is_constant, dict(defaults), tl.constexpr, TensorDescriptor, driver.stream_getter()
            )
            self._identity, self.dispatch = identity, self._dispatcher.entry()
            for name in ("revision", "compilation", "language", "runtime"):
                self._dispatcher.watch(vars(knobs), name, getattr(knobs, name))
        dispatcher = self._dispatcher
        for watch in watches:
            dispatcher.watch(*watch)
        scratch = functools.partial(allocate, driver, device)
        readers = {type: _exchange_api(type) for type in tensor_types}
        dispatcher.remember(tuple(args), dict(kwargs), readers, native, device, scratch, kernel)


def _exchange_api(kind: type) -> object:
    """The quickest way to read a tensor. It bypasses `data_ptr`, which a user's subclass may have changed."""
    is_torchs = kind.__module__ in ("torch", "torch.nn.parameter") and kind.__name__ in ("Tensor", "Parameter")
    return getattr(kind, "__dlpack_c_exchange_api__", None) if is_torchs else None


def _is_placed(driver: Driver, leaves: Sequence[Leaf]) -> bool:
    """Whether the tensors' own devices chose the device, and no value needs a range check that the key lacks."""
    buffers = [leaf.buffer for leaf in leaves if leaf.buffer is not None]
    is_narrow = any(leaf.type in ("i8", "u8", "i16", "u16") for leaf in leaves)
    return bool(buffers) and not is_narrow and all(buffer.memory == driver.memory for buffer in buffers)


def _is_keyed(value: Any, is_constant: bool, tensor_types: set[type]) -> bool:
    if isinstance(value, tl.constexpr):
        return _is_keyed(value.value, True, tensor_types)
    if isinstance(value, tuple):
        return all(_is_keyed(element, is_constant, tensor_types) for element in value)
    if isinstance(value, int | float) and not isinstance(value, enum.Enum):
        return type(value) in (bool, int, float)
    if isinstance(value, _STABLE):
        return True
    if is_constant:
        return False
    tensor = value.base if type(value) is TensorDescriptor else value
    inner = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    tensor_types.add(type(tensor))
    is_array = type(tensor).__module__ == "numpy" and type(tensor).__name__ == "ndarray"
    return is_array or (hasattr(inner, "get_device") and hasattr(inner, "untyped_storage"))
