"""What Triton's TTIR says in other words than the tile IR, reworded as the text is read."""

from __future__ import annotations

from collections.abc import Sequence

from tritium.ir.core import Builder, Module, PointerType, TensorDescType, Type, Value, i32, i64
from tritium.ir.core.elements import Draft, Types
from tritium.ir.core.parser import Parser
from tritium.ir.tile import arith, tt


class Bitcast(arith.Cast, name="arith.bitcast"):
    growth = 0


class SqueezedLoad(tt.DescriptorAccess):
    """A descriptor load that drops the leading dimensions of size 1 from its block."""

    name = tt.DescriptorLoad.name
    indices: Sequence[Value]
    result_type: Type
    cache: tt.CacheModifier = "none"
    evict: tt.EvictionPolicy = "evict_normal"

    def verify(self) -> None:
        kept = self.block.with_shape(self.block.shape[-self.result_type.rank :])
        self.require(self.result_type is kept and kept.size == self.block.size, f"must give {self.block}")
        types = [index.type for index in self.indices]
        self.require(types == [i32] * self.block.rank, f"needs {self.block.rank} indices of type i32")


class BlockType(Types):
    """The type of a descriptor load, which tells whether it is a `SqueezedLoad`."""

    def __init__(self) -> None:
        super().__init__("$result")

    def parse(self, draft: Draft, parser: Parser) -> None:
        super().parse(draft, parser)
        descriptor = draft.fields["desc"].type
        if isinstance(descriptor, TensorDescType) and any(
            t.rank < descriptor.block.rank for t in draft.result_types or ()
        ):
            draft.kind = SqueezedLoad


def adopt(module: Module) -> None:
    for load in module.body.find(SqueezedLoad):
        b = Builder.before(load)
        block = b(tt.DescriptorLoad(load.desc, load.indices, load.cache, load.evict))
        load.replace_with(b(tt.Reshape(block, load.result_type)))
    for op in module.body.find(Bitcast):
        op.replace_with(_bitcast(Builder.before(op), op.src, op.result_type))
    for function in tt.functions(module):
        for parameter in function.body.args if function.public else ():
            _describe_in_kernel(parameter)


def _describe_in_kernel(parameter: Value) -> None:
    """Triton passes a host's descriptor with its shape and strides behind it. Here, its place is the base pointer's."""
    type, body = parameter.type, parameter.region
    if not isinstance(type, TensorDescType):
        return
    rank = type.block.rank
    following = body.args[parameter.index + 1 :][: 2 * rank]
    if [value.type for value in following] == [i32] * rank + [i64] * rank:
        parameter.type = PointerType(type.block.element)
        made = Builder.at_start(body).insert(tt.MakeTensorDesc(parameter, following[:rank], following[rank:], type))
        parameter.replace_with(made.result, where=lambda user: user is not made)


def _bitcast(b: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else b(tt.Bitcast(value, type))
