"""Tensor descriptors that are made on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tritium.errors import OptionError
from tritium.launcher.arguments import describe, element_bytes, element_name, is_torch_tensor


def strides_of(tensor: Any) -> Any:
    """In elements, of torch's tensors and of NumPy's arrays."""
    return tensor.stride() if hasattr(tensor, "stride") else [step // tensor.itemsize for step in tensor.strides]


def _start_of(tensor: Any) -> tuple[int, str]:
    """Its address and element. Programs make descriptors for each launch, so a plain tensor is asked no more."""
    if type(tensor).__name__ == "Tensor" and is_torch_tensor(tensor):
        return tensor.data_ptr(), element_name(tensor.dtype)
    if (buffer := describe(tensor)) is None:
        raise TypeError(f"a descriptor's base must be a tensor, not a {type(tensor).__name__}")
    return buffer.address, buffer.element


@dataclass
class TensorDescriptor:
    """A strided tensor that a kernel loads and stores one block at a time. The kernel gets a `tl.tensor_descriptor`.

    Args:
        base: A tensor, at a multiple of 16 bytes.
        shape: Its sizes, in 1 to 5 dimensions.
        strides: In elements. The last is 1, and the others come to multiples of 16 bytes.
        block_shape: The sizes of a block.
        padding: What a load gives outside the tensor: "zero", or for floats "nan".
        round_f32_to_tf32: Loads round to the nearest tf32, where a dot would cut the bits off.

    Example:
        >>> from tritium.tools.tensor_descriptor import TensorDescriptor
        >>> @triton.jit
        ... def fill(vector):
        ...     vector.store([4], tl.arange(1, 5))
        >>> x = np.zeros(6, np.int32)
        >>> compiled = fill[(1,)](TensorDescriptor.from_tensor(x, [4]))
        >>> x.tolist()
        [0, 0, 0, 0, 1, 2]
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False
    layout = None  # Gluon's descriptors have that of the buffers which they fill
    block_rank = None  # where it is not the tensor's

    def __post_init__(self) -> None:
        self.check()

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        """The descriptor of a whole tensor or array, with its own shape and strides."""
        return TensorDescriptor(tensor, tensor.shape, strides_of(tensor), block_shape, padding, round_f32_to_tf32)

    def check(self) -> None:
        """Refuses what no target can describe. Hooks change descriptors, so a launch checks again."""
        rank = len(self.shape)
        if not 1 <= rank <= 5 or len(self.strides) != rank or len(self.block_shape) != (self.block_rank or rank):
            raise OptionError(
                "a descriptor's shape, strides and block_shape need one rank from 1 to 5, "
                f"but have {rank}, {len(self.strides)} and {len(self.block_shape)} entries"
            )
        if self.padding not in ("zero", "nan"):
            raise OptionError(f"a descriptor's padding is 'zero' or 'nan', not {self.padding!r}")
        if type(self.base).__name__ in ("FakeTensor", "FunctionalTensor"):  # torch.compile is tracing: no address yet.
            return
        address, element = _start_of(self.base)
        if address % 16:
            raise OptionError("a descriptor's base is not 16-byte aligned")
        if any(stride * element_bytes(element) % 16 for stride in self.strides[:-1]):
            raise OptionError(f"a descriptor's strides must be 16-byte aligned, but are {list(self.strides)} elements")
        if self.strides[-1] != 1:
            raise OptionError(f"a descriptor's last dimension must be contiguous, but has stride {self.strides[-1]}")
        if not all(0 <= size < 2**63 for size in self.shape) or not all(size > 0 for size in self.block_shape):
            raise OptionError(f"a descriptor cannot have shape {list(self.shape)} and blocks {list(self.block_shape)}")
        if self.padding == "nan" and element[0] in "iu":
            raise OptionError("padding with 'nan' needs a floating-point tensor")
        if self.round_f32_to_tf32 and element != "fp32":
            raise OptionError(f"round_f32_to_tf32 needs a float32 tensor, but the elements are {element}")
