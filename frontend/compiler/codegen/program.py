"""One compilation: the module, the functions in it, and what calling anything from a kernel means."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tritium.backends import make_backend
from tritium.compiler.codegen import limits
from tritium.compiler.codegen.doubles import Doubles
from tritium.compiler.codegen.flow import RETURNED, run_block
from tritium.compiler.codegen.frame import Frame
from tritium.compiler.codegen.parameters import Parameters
from tritium.compiler.codegen.statements import body_of
from tritium.compiler.codegen.structure import Flat, flatten, name_values, renamed
from tritium.compiler.errors import CompilationError
from tritium.ir.core import Builder, Module, Region
from tritium.ir.tile import tt
from tritium.ir.tile.size import Size
from tritium.language.constants import unwrap
from tritium.language.context import declared_names, is_builtin
from tritium.language.ops.conversion import cast, constant
from tritium.language.source import BoundFunction, ConstexprFunction, JITCallable
from tritium.language.types import float64
from tritium.language.values import box, tensor

if TYPE_CHECKING:
    from tritium.backends.compiler import GPUTarget, Options
    from tritium.cache.reads import Reads
    from tritium.language.gluon.inference import Layouts


class _Instance(NamedTuple):
    """A function, compiled for one combination of argument types and compile-time values."""

    symbol: str
    origin: tuple[JITCallable, Flat]  # Kept alive, because the instance's key holds addresses.
    result: Flat
    size: Size
    doubles: tuple[int, ...]  # The tensors that it takes a second time, in float64.


class Program:
    """Implements `language.context.Context`."""

    frame_type: ClassVar[type[Frame]] = Frame
    layouts: Layouts | None = None

    def __init__(self, options: Options, target: GPUTarget | None, reads: Reads) -> None:
        self.options, self.target, self.reads = options, target, reads
        self.module = Module(Region())
        self.budget = limits.Budget(make_backend(target).quota(options) if target else None)
        self.builder: Builder = limits.CountingBuilder(self.module.body, self.budget)
        self.frames: list[Frame] = []
        self._instances: dict[Hashable, _Instance | None] = {}
        self._symbols: dict[str, int] = {}

    @property
    def function_name(self) -> str:
        return self.frames[-1].function.__name__

    def spend(self, statements: int) -> None:
        self.budget.spend(statements)

    def compile_kernel(self, function: JITCallable, parameters: Parameters) -> None:
        symbol = self._new_symbol(function)
        with self._frame(function, parameters.region) as frame:
            frame.variables.update(parameters.bind())
            run_block(frame, body_of(frame.definition))
            self.builder.insert(tt.Return())
            parameters.doubles.merge()
            kernel = tt.Func(symbol, parameters.region, arg_attrs=tuple(parameters.arg_attrs))
            self.module.location = kernel.location = self.builder.location
        self.module.body.insert(kernel, self.module.body.first)

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], is_used: bool = True) -> Any:
        if getattr(function, "takes_plain_values", False):
            return unwrap(self.reads.call(function, args, kwargs))
        if isinstance(function, BoundFunction):
            return self.call(function.function, (function.instance, *args), kwargs, is_used)
        if isinstance(function, JITCallable) and not isinstance(function, ConstexprFunction):
            if is_builtin(function.fn):  # As in `triton.jit(tl.sum.fn)`.
                return self.call(function.fn, args, kwargs)
            return self._call_compiled(function, args, kwargs, is_used)
        if hasattr(function, "fn") and hasattr(function, "run"):
            raise TypeError("a kernel cannot call a function that is autotuned or has heuristics; call its .fn")
        if inspect.isfunction(function) or inspect.ismethod(function):
            declared = declared_names(function)
            if is_builtin(function) or "_semantic" in declared:
                self.reads.prepare_call(function, args, kwargs)
                hidden = {name: self for name in ("_semantic", "_generator") if name in declared}
                return unwrap(function(*map(box, args), **{key: box(kwargs[key]) for key in kwargs}, **hidden))
        return unwrap(self.reads.call(function, args, kwargs))

    def call_JitFunction(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """How a builtin that declares `_generator` calls a `@jit` function."""
        return box(self.call(unwrap(function), unwrap(args), {name: unwrap(kwargs[name]) for name in kwargs}))

    def _call_compiled(self, function: JITCallable, args: Sequence[Any], kwargs: dict[str, Any], is_used: bool) -> Any:
        try:
            bound = function.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__name__}{function.signature} cannot be called so: {error}") from None
        bound.apply_defaults()
        arguments = flatten({name: unwrap(value) for name, value in bound.arguments.items()})
        self.reads.use(tuple(bound.arguments.values()))  # Instances are told apart by comparing them.
        known = tuple(leaf.constant if isinstance(leaf.constant, int) else None for leaf in arguments.tensors)
        narrow, held = tuple(not leaf.double for leaf in arguments.tensors), self.layouts
        key = (id(function), arguments.signature, known, narrow, is_used, held and held.key(arguments.handles))
        if key not in self._instances:
            self._instances[key] = None
            self._instances[key] = self._instantiate(function, arguments, is_used)
        elif (compiled := self._instances[key]) is not None:
            self.budget.spent = self.budget.spent.plus(compiled.size)
        instance = self._instances[key]
        if instance is None:
            raise TypeError(f"{function.__name__} calls itself with the same argument types, which would never end")
        types = [handle.type for handle in instance.result.handles]
        doubles = [cast(arguments.tensors[index], float64).handle for index in instance.doubles]
        call = self.builder.insert(tt.Call(instance.symbol, [*arguments.handles, *doubles], types))
        return instance.result.with_handles(iter(call.results))

    def _instantiate(self, function: JITCallable, arguments: Flat, is_used: bool) -> _Instance:
        limits.check_call_depth(len(self.frames))
        body = Region([handle.type for handle in arguments.handles])
        doubles = Doubles(body)
        site, spent, symbol = self.builder.location, self.budget.spent, self._new_symbol(function)
        try:
            with self._frame(function, body) as frame:
                frame.variables.update(_parameters(arguments, body, doubles))
                frame.result_is_used = is_used
                run_block(frame, body_of(frame.definition))
                result = flatten(frame.variables.get(RETURNED))
                self.builder.insert(tt.Return(result.handles))
                returns = tuple(handle.type for handle in result.handles)
                func = tt.Func(symbol, body, returns, public=False, noinline=bool(function.noinline))
                func.location = self.builder.location
        except CompilationError as error:
            error.location = error.location.called_from(site) if error.location else site
            raise
        self.module.body.insert(func)
        return _Instance(symbol, (function, arguments), result, self.budget.spent.minus(spent), tuple(doubles.added))

    @contextlib.contextmanager
    def _frame(self, function: JITCallable, body: Region) -> Iterator[Frame]:
        frame = self.frame_type(self, function)
        self.frames.append(frame)
        with self.builder.inside(body), frame.at(frame.definition):
            self.budget.expect(Size(statements=len(frame.definition.body)))
            yield frame
        self.frames.pop()

    def _new_symbol(self, function: JITCallable) -> str:
        name = function.__name__
        count = self._symbols[name] = self._symbols.get(name, 0) + 1
        return name if count == 1 else f"{name}.{count}"


def _parameters(arguments: Flat, body: Region, doubles: Doubles) -> dict[str, Any]:
    """The callee's view of its arguments. An integer that the caller knows, such as a unit stride, stays known."""
    handles = iter(body.args)

    def inside(leaf: Any) -> Any:
        if not isinstance(leaf, tensor):
            return leaf
        handle = next(handles)
        if leaf.double:
            return doubles.parameter(handle)
        return constant(leaf.constant, leaf.type) if isinstance(leaf.constant, int) else renamed(leaf, handle)

    values: dict[str, Any] = Flat(arguments.outline, list(map(inside, arguments.leaves))).assemble()
    for name, value in values.items():
        name_values(name, flatten(value).handles)
    return values
