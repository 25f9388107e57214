"""What `torch.compile` calls to learn which arguments a user's kernel reads and writes.

torch builds the kernel's TTIR and walks it through the API of MLIR's Python bindings. It is given a summary in that
API instead: a function with one `tt.load` or `tt.store` for each access, directly on the parameter that the access
analysis traces it to. If anything here raises, torch warns and assumes that every argument is written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tritium import backends

if TYPE_CHECKING:
    from tritium.ir.core import Module


class BackendView:
    """A backend, with the methods that torch calls on the way to `ASTSource.make_ir`, none of which has work to do."""

    def __init__(self, backend: backends.Backend[Any]) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def load_dialects(self, context: object) -> None:
        pass

    def get_codegen_implementation(self) -> None:
        pass

    def get_arg_specialization(self, *args: object, **kwargs: object) -> None:
        pass

    def parse_attr(self, description: str) -> list[Any]:
        return []


def make_backend(target: backends.GPUTarget | str) -> Any:
    return BackendView(backends.make_backend(target))


class _Value(NamedTuple):
    number: int

    def id(self) -> int:
        return self.number


_REGION = _Value(-1)


class _Block(NamedTuple):
    parameter_count: int

    def id(self) -> int:
        return 0

    def get_num_arguments(self) -> int:
        return self.parameter_count

    def get_argument(self, index: int) -> _Value:
        return _Value(index)

    def get_parent(self) -> _Value:
        return _REGION


class _Operation(NamedTuple):
    """An op in the function's `block`, or with no block the function itself."""

    name: str
    operands: Sequence[int] = ()
    block: _Block | None = None
    symbol: str = ""

    def get_name(self) -> str:
        return self.name

    def get_num_operands(self) -> int:
        return len(self.operands)

    def get_operand(self, index: int) -> _Value:
        return _Value(self.operands[index])

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return int(self.block is None)

    def get_region(self, index: int) -> _Value:
        return _REGION

    def get_block(self) -> _Block | None:
        return self.block

    def get_str_attr(self, name: str) -> str:
        return self.symbol


class Summary:
    def __init__(self, name: str, module: Module) -> None:
        from tritium.compiler.accesses import list_accesses
        from tritium.ir.core import Effect
        from tritium.ir.tile import pipeline, tt

        pipeline.optimize(module)
        kernel = tt.kernel_of(module)
        block = _Block(len(kernel.body.args))
        self.operations = []
        for effect, indices in list_accesses(kernel):
            if indices is None and effect is Effect.WRITE:
                raise ValueError(f"{name} writes through a pointer that cannot be traced to an argument")
            for index in range(block.parameter_count) if indices is None else indices:
                self.operations.append(_Operation("tt.load" if effect is Effect.READ else "tt.store", [index], block))
        self.operations += [_Operation("tt.return", (), block), _Operation("tt.func", symbol=name)]

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[_Operation], object]) -> None:
        for operation in self.operations:
            visit(operation)
