"""The quickest ways in which the dispatcher may read a tensor of torch's (tritium/python/memory.h)."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

# Functions of torch's stable C interface, and `bool at::native::is_neg(const Tensor&)`, which that lacks.
_GETTERS = ("dtype", "dim", "sizes", "strides", "storage_size", "storage_offset")
_FUNCTIONS = [*(f"aoti_torch_get_{name}" for name in _GETTERS), "_ZN2at6native6is_negERKNS_6TensorE"]
_FUNCTIONS += ["aoti_torch_get_device_type", "aoti_torch_get_device_index"]
# A tensor's Python object starts with an `at::Tensor`, or in older releases with a flag and then one.
_OFFSETS = object.__basicsize__, object.__basicsize__ + 8


def quick_ways(tensor: Any) -> tuple[object, int]:
    """The capsule of DLPack's C interface or None, and the address of a `TorchFunctions` or 0.

    Neither is given if it would bypass something that a subclass has changed.
    """
    kind, torch = type(tensor), sys.modules["torch"]
    hook = getattr(kind.__torch_function__, "__func__", kind.__torch_function__)
    is_plain = (
        hook in (torch.Tensor.__torch_function__.__func__, torch.nn.Parameter.__torch_function__)
        and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and kind.data_ptr is torch.Tensor.data_ptr
    )
    if not is_plain:
        return None, 0
    offsets = [at for at in _OFFSETS if ctypes.c_void_p.from_address(id(tensor) + at).value == tensor._cdata]
    functions = _functions(offsets[0]) if offsets else None
    return _exchange_api(kind), ctypes.addressof(functions) if functions else 0


def _exchange_api(kind: type) -> object:
    return getattr(kind, "__dlpack_c_exchange_api__", None)


@functools.cache
def _functions(offset: int) -> ctypes.Array[ctypes.c_void_p] | None:
    """The cache keeps the result alive."""
    library = ctypes.CDLL(sys.modules["torch"]._C.__file__)
    if not all(hasattr(library, name) for name in _FUNCTIONS):
        return None
    addresses = [ctypes.cast(library[name], ctypes.c_void_p) for name in _FUNCTIONS]
    return (ctypes.c_void_p * (1 + len(addresses)))(offset, *addresses)
