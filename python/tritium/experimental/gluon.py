"""`triton.experimental.gluon`: its `jit`, its descriptors, and the paths at which programs import its language."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tritium.compiler.sources import ASTSource as GluonASTSource
from tritium.language import gluon as language
from tritium.language.aggregates import aggregate
from tritium.language.constants import unwrap
from tritium.language.gluon.absent import namespace, refused_type
from tritium.language.gluon.im2col import Im2ColLayout
from tritium.language.source import constexpr_function, must_use_result
from tritium.launcher import descriptor
from tritium.runtime.jit import JITFunction

__all__ = [
    "GluonASTSource", "GluonJITFunction", "aggregate", "amd", "constexpr_function", "jit", "language",
    "must_use_result", "nvidia",
]  # fmt: skip
__path__: list[str] = []


class GluonJITFunction(JITFunction):
    dialect = "gluon"


def jit(fn: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Makes a function a Gluon kernel, or a function that one may call. It takes the settings of `triton.jit`."""
    if fn is not None and not callable(fn):
        raise TypeError(f"@gluon.jit decorates a function, not a {type(fn).__name__}")
    return functools.partial(jit, **settings) if fn is None else GluonJITFunction(fn, **settings)


@dataclass(init=False)
class TensorDescriptor(descriptor.TensorDescriptor):
    """A strided view of `base` that a kernel copies, one block at a time, from and to buffers that have `layout`."""

    layout: Any = None
    mode = "tiled"

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: Any,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> None:
        self.layout = unwrap(layout)
        super().__init__(base, shape, strides, block_shape, padding, round_f32_to_tf32)

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any, block_shape: Sequence[int], layout: Any, padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        strides = descriptor.strides_of(tensor)
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, layout, padding, round_f32_to_tf32)

    def check(self) -> None:
        super().check()
        if not isinstance(self.layout, language.NVMMASharedLayout):
            raise TypeError(f"a descriptor needs an NVMMASharedLayout, but got {self.layout!r}")


class TensorDescriptorIm2Col(TensorDescriptor):
    """Images, as [N, ..., C], whose blocks are [pixels, channels]. A kernel is compiled for each box and strides."""

    mode, block_rank = "im2col", 2  # type: ignore[assignment]

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: Any,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
        element_strides: Sequence[int] | None = None,
        pixel_box_lower_corner: Sequence[int] = (),
        pixel_box_upper_corner: Sequence[int] = (),
    ) -> None:
        first, *steps, last = element_strides or [1] * max(len(shape), 2)
        if (first, len(steps) + 2, last) != (1, len(shape), 1):
            raise ValueError("Tritium's im2col needs element_strides of [1, ..., 1]")
        box = {"steps": steps, "lower": pixel_box_lower_corner, "upper": pixel_box_upper_corner}
        walk = Im2ColLayout(**vars(unwrap(layout)) | box)
        super().__init__(base, shape, strides, block_shape, walk, padding, round_f32_to_tf32)

    @staticmethod
    def from_tensor(tensor: Any, *args: Any, **kwargs: Any) -> TensorDescriptorIm2Col:
        return TensorDescriptorIm2Col(tensor, tensor.shape, descriptor.strides_of(tensor), *args, **kwargs)

    element_strides = property(lambda self: (1, *self.layout.steps, 1))
    pixel_box_lower_corner = property(lambda self: tuple(self.layout.lower))
    pixel_box_upper_corner = property(lambda self: tuple(self.layout.upper))


_runtime = sys.modules[__name__]
_hopper = namespace(
    f"{__name__}.nvidia.hopper", TensorDescriptor=TensorDescriptor, TensorDescriptorIm2Col=TensorDescriptorIm2Col
)
_cdna5 = namespace(
    f"{__name__}.amd.cdna5", TensorDescriptor=refused_type("TensorDescriptor", "Tritium does not target gfx1250")
)
nvidia = namespace(f"{__name__}.nvidia", hopper=_hopper, blackwell=_hopper)
amd = namespace(f"{__name__}.amd", cdna5=_cdna5, gfx1250=_cdna5)


class _Attributes:
    """Imports `gluon.a.b` as the module that is the attribute `b` of `gluon.a`, wherever that has its home."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        found = getattr(sys.modules[parent], last, None) if name.startswith(f"{__name__}.") else None
        return ModuleSpec(name, self, loader_state=found) if isinstance(found, ModuleType) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: Any) -> None:
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        vars(module).setdefault("__path__", [])


sys.meta_path.insert(0, _Attributes())
