"""Values, ops and regions: the SSA graph."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Final, NamedTuple, Self, TypeVar, dataclass_transform

from tritium.ir.core.diagnostics import Location, VerifyError
from tritium.ir.core.types import Type

OpT = TypeVar("OpT", bound="Op")


class Value:
    """The result of an op, or an argument of a region. `name` is the variable that the source gave it."""

    __slots__ = ("type", "owner", "index", "users", "name")

    def __init__(self, type: Type, owner: Op | Region, index: int, name: str | None = None) -> None:
        self.type = type
        self.owner = owner
        self.index = index
        self.name = name
        self.users: dict[Op, None] = {}  # An ordered set, so that compilation is deterministic.

    def __repr__(self) -> str:
        return f"<%{self.name or '?'}: {self.type}>"

    @property
    def op(self) -> Op | None:
        """The op that computes this value; None for a region's argument."""
        return self.owner if isinstance(self.owner, Op) else None

    @property
    def region(self) -> Region:
        """The region in which this value is defined."""
        return self.owner if isinstance(self.owner, Region) else self.owner.parent

    def replace_with(self, other: Value, where: Callable[[Op], bool] | None = None) -> None:
        """Makes every user, or those that `where` accepts, use `other` instead."""
        other.name = other.name or self.name
        for user in list(self.users):
            if where is None or where(user):
                user.map_operands(lambda operand: other if operand is self else operand)


class Region:
    """Arguments and a list of ops. Control flow is structured, so a region is always a single block."""

    __slots__ = ("args", "owner", "first", "last")
    owner: Op

    def __init__(self, arg_types: Sequence[Type] = ()) -> None:
        self.args = [Value(type, self, index) for index, type in enumerate(arg_types)]
        self.first: Op | None = None
        self.last: Op | None = None

    def __iter__(self) -> Iterator[Op]:
        """The ops that are here now, skipping those that are erased or moved out before their turn."""
        return (op for op in self._ops() if op._parent is self)

    def __reversed__(self) -> Iterator[Op]:
        return (op for op in reversed(self._ops()) if op._parent is self)

    def _ops(self) -> list[Op]:
        ops = []
        op = self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    @property
    def terminator(self) -> Op:
        assert self.last is not None and self.last.is_terminator, "the region has no terminator"
        return self.last

    def add_arg(self, type: Type, name: str | None = None) -> Value:
        self.args.append(Value(type, self, len(self.args), name))
        return self.args[-1]

    def remove_arg(self, arg: Value) -> None:
        assert not arg.users
        del self.args[arg.index]
        for index, remaining in enumerate(self.args):
            remaining.index = index

    def insert(self, op: OpT, before: Op | None = None) -> OpT:
        """Puts `op` in front of `before`, or at the end, taking it from wherever it was."""
        op.detach()
        op._parent, op.previous, op.next = self, self.last if before is None else before.previous, before
        if op.previous is None:
            self.first = op
        else:
            op.previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op
        return op

    def walk(self) -> Iterator[Op]:
        """Every op inside, each before the ops that it contains."""
        pending = [(self, iter(self._ops()))]
        while pending:
            region, ops = pending[-1]
            for op in ops:
                if op._parent is region:
                    yield op
                    if op.regions and op._parent is not None:
                        pending += [(inner, iter(inner._ops())) for inner in reversed(op.regions)]
                        break
            else:
                pending.pop()

    def find(self, kind: type[OpT]) -> Iterator[OpT]:
        return (op for op in self.walk() if isinstance(op, kind))

    def holder_of(self, op: Op) -> Op:
        """The op of this region that is `op`, or contains it."""
        return next(outer for outer in (op, *op.ancestors()) if outer.parent is self)

    def clone(self, mapping: dict[Value, Value]) -> Region:
        copy = Region()
        for arg in self.args:
            mapping[arg] = copy.add_arg(arg.type, arg.name)
        for op in self:
            copy.insert(op.clone(mapping))
        return copy


class Effect:
    """The bits of `Op.effects`. They are plain integers, as every pass tests them on every op."""

    NONE: Final = 0
    READ: Final = 1
    """Reads global memory."""
    WRITE: Final = 2
    """Writes global memory."""
    LOCAL: Final = 4
    """Depends on on-chip memory: it may be dropped if unused, but neither moved nor merged."""
    OTHER: Final = 8
    """Anything else that must neither be dropped nor repeated: output, traps, synchronisation."""


class Kind(enum.Enum):
    """The role of an op's field, named by the annotation that declares it."""

    OPERAND = "Value"
    OPTIONAL = "Value | None"
    VARIADIC = "Sequence[Value]"
    REGION = "Region"
    RESULT_TYPE = "result_type"
    RESULT_TYPES = "result_types"
    ATTRIBUTE = "attribute"


class Field(NamedTuple):
    name: str
    kind: Kind
    annotation: str
    default: Any


REQUIRED: Any = object()
"""The default of a field that has none."""

OPS: dict[str, type[Op]] = {}
"""Every op that has been declared, by its name."""

_KINDS = {kind.value: kind for kind in Kind}
_OPERAND_KINDS = (Kind.OPERAND, Kind.OPTIONAL, Kind.VARIADIC)


def _operand_property(name: str) -> property:
    def assign(op: Op, operand: Any) -> None:
        op._bind({**op._groups, name: operand})

    return property(lambda op: op._groups[name], assign)


@dataclass_transform(eq_default=False)
class Op:
    """An operation. One declaration gives its constructor, accessors, syntax and verifier:

        class Splat(Op, name="tt.splat"):
            syntax = "$src attr-dict : type($src) -> type($result)"
            src: Value
            result_type: Type

    Fields annotated `Value`, `Value | None` or `Sequence[Value]` are operands, and assigning to one keeps the
    use lists right. `Region` fields are regions. `result_type` or `result_types` gives the results' types; an op
    with neither computes them in `infer`. All other fields are attributes, and must be hashable. `attrs` holds
    the hints that a kernel's author gave, and the `Fact`s that passes attach to any op.
    """

    name: ClassVar[str]
    syntax: ClassVar[str | None] = None
    fields: ClassVar[tuple[Field, ...]] = ()
    attribute_names: ClassVar[tuple[str, ...]] = ()
    is_terminator: ClassVar[bool] = False
    is_elementwise: ClassVar[bool] = False
    """Each element of a result depends only on the same element of the operands, which may also be scalars."""
    is_commutative: ClassVar[bool] = False
    is_speculatable: ClassVar[bool] = True
    """If it has no effects, it may also run where the program would not have run it."""
    own_effects: ClassVar[int] = Effect.NONE

    location: Location | None
    operands: tuple[Value, ...]
    results: list[Value]
    regions: tuple[Region, ...]
    attrs: dict[str, Any]
    previous: Op | None
    next: Op | None
    _parent: Region | None
    _groups: dict[str, Any]

    def __init_subclass__(cls, name: str | None = None) -> None:
        fields = {field.name: field for field in cls.fields}
        for key, annotation in cls.__dict__.get("__annotations__", {}).items():
            assert isinstance(annotation, str), "declare ops under `from __future__ import annotations`"
            if annotation.startswith("ClassVar"):
                continue
            kind = _KINDS.get(key if key.startswith("result_type") else annotation, Kind.ATTRIBUTE)
            fields[key] = Field(key, kind, annotation, cls.__dict__.get(key, REQUIRED))
            if kind in _OPERAND_KINDS:
                setattr(cls, key, _operand_property(key))
            elif kind is Kind.RESULT_TYPE:
                setattr(cls, key, property(lambda op: op.results[0].type))
            elif kind is Kind.RESULT_TYPES:
                setattr(cls, key, property(lambda op: [result.type for result in op.results]))
        cls.fields = tuple(fields.values())
        cls.attribute_names = tuple(field.name for field in cls.fields if field.kind is Kind.ATTRIBUTE)
        if name is not None:
            cls.name = name
            OPS[name] = cls

    def __init__(self, *args: Any, **named: Any) -> None:
        self._start(None, {})
        groups: dict[str, Any] = {}
        types = None
        for index, (name, kind, _, default) in enumerate(self.fields):
            given = args[index] if index < len(args) else named.pop(name, default)
            if given is REQUIRED:
                raise TypeError(f"{self.name} needs `{name}`")
            if kind in _OPERAND_KINDS:
                groups[name] = given
            elif kind is Kind.ATTRIBUTE:
                setattr(self, name, tuple(given) if type(given) is list else given)
            elif kind is Kind.REGION:
                self._adopt(name, given)
            else:
                types = [given] if kind is Kind.RESULT_TYPE else given
        if named or len(args) > len(self.fields):
            raise TypeError(f"{self.name} takes {', '.join(field.name for field in self.fields)}")
        self._bind(groups)
        self.results = [Value(type, self, i) for i, type in enumerate(self.infer() if types is None else types)]

    def _start(self, location: Location | None, attrs: dict[str, Any]) -> None:
        self.location, self.attrs = location, attrs
        self._parent = self.previous = self.next = None
        self.operands = self.regions = ()

    def _adopt(self, name: str, region: Region) -> None:
        region.owner = self
        setattr(self, name, region)
        self.regions += (region,)

    def _bind(self, groups: dict[str, Any]) -> None:
        for operand in self.operands:
            operand.users.pop(self, None)
        operands: list[Value] = []
        for name, group in groups.items():
            if isinstance(group, Value):
                operands.append(group)
            elif group is not None:
                groups[name] = group = tuple(group)
                operands += group
        for operand in operands:
            operand.users[self] = None
        self._groups, self.operands = groups, tuple(operands)

    def __str__(self) -> str:
        from tritium.ir.core.printer import print_op

        return print_op(self)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"

    def span_of(self, name: str) -> range:
        """The positions in `operands` of the field `name`."""
        start = 0
        for field, group in self._groups.items():
            count = 1 if isinstance(group, Value) else len(group or ())
            if field == name:
                return range(start, start + count)
            start += count
        raise KeyError(f"{self.name} has no operand `{name}`")

    def infer(self) -> Sequence[Type]:
        """The types of the results, for an op that is not told them."""
        return ()

    def verify(self) -> None:
        """Checks the op's own rules, with `require`."""

    def require(self, condition: object, rule: str) -> None:
        if not condition:
            raise VerifyError(f"'{self.name}' {rule}", self.location)

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def attributes(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.attribute_names)

    @property
    def effects(self) -> int:
        """What running the op does besides giving results, its regions included."""
        effects = self.own_effects
        for region in self.regions:
            for op in region:
                effects |= op.effects
        return effects

    @property
    def is_pure(self) -> bool:
        return not self.is_terminator and not self.effects

    @property
    def is_attached(self) -> bool:
        return self._parent is not None

    @property
    def parent(self) -> Region:
        assert self._parent is not None, f"{self.name} is in no region"
        return self._parent

    def ancestors(self) -> Iterator[Op]:
        """The ops that contain this one, innermost first."""
        op: Op | None = self
        while op is not None and (op := getattr(op._parent, "owner", None)) is not None:
            yield op

    def contains(self, item: Op | Value) -> bool:
        """Whether `item` is defined inside one of this op's regions, at any depth."""
        owner = getattr(item.region if isinstance(item, Value) else item._parent, "owner", None)
        return owner is not None and (owner is self or self in owner.ancestors())

    def walk(self) -> Iterator[Op]:
        """This op, then every op inside it."""
        yield self
        for region in self.regions:
            yield from region.walk()

    def captures(self) -> list[Value]:
        """The values from outside that this op's regions use."""
        ops = [op for region in self.regions for op in region.walk()]
        owners = {*self.regions, *ops, *(region for op in ops for region in op.regions)}
        return list({operand: None for op in ops for operand in op.operands if operand.owner not in owners})

    def map_operands(self, function: Callable[[Value], Value]) -> None:
        self._bind(self._mapped_groups(function))

    def _mapped_groups(self, function: Callable[[Value], Value]) -> dict[str, Any]:
        return {
            name: function(group) if isinstance(group, Value) else group and tuple(map(function, group))
            for name, group in self._groups.items()
        }

    def add_result(self, type: Type) -> Value:
        self.results.append(Value(type, self, len(self.results)))
        return self.results[-1]

    def remove_result(self, result: Value) -> None:
        assert not result.users
        del self.results[result.index]
        for index, remaining in enumerate(self.results):
            remaining.index = index

    def clone(self, mapping: dict[Value, Value] | None = None) -> Self:
        """A detached copy that uses `mapping`'s values where it has them. The new results are added to it."""
        values = {} if mapping is None else mapping
        copy = object.__new__(type(self))
        copy._start(self.location, dict(self.attrs))
        copy._bind(self._mapped_groups(lambda operand: values.get(operand, operand)))
        for name, kind, _, _ in self.fields:
            if kind is Kind.ATTRIBUTE:
                setattr(copy, name, getattr(self, name))
            elif kind is Kind.REGION:
                copy._adopt(name, getattr(self, name).clone(values))
        copy.results = [Value(result.type, copy, result.index, result.name) for result in self.results]
        values.update(zip(self.results, copy.results, strict=True))
        return copy

    def move_before(self, other: Op) -> None:
        other.parent.insert(self, other)

    def move_after(self, other: Op) -> None:
        self.detach()
        other.parent.insert(self, other.next)

    def detach(self) -> None:
        """Takes the op out of its region; it keeps its operands."""
        region = self._parent
        if region is None:
            return
        if self.previous is None:
            region.first = self.next
        else:
            self.previous.next = self.next
        if self.next is None:
            region.last = self.previous
        else:
            self.next.previous = self.previous
        self._parent = self.previous = self.next = None

    def erase(self) -> None:
        """Removes the op and all that it contains. Its results must have no users left."""
        for region in self.regions:
            for op in reversed(region):
                op.erase()
        for operand in self.operands:
            operand.users.pop(self, None)
        self.detach()

    def replace_with(self, *values: Value) -> None:
        """Erases the op, giving its users `values` in place of its results."""
        for result, value in zip(self.results, values, strict=True):
            result.replace_with(value)
        self.erase()


class Module(Op, name="builtin.module"):
    """The root of a program: its functions."""

    body: Region

    last_verified = list[object]()  # Replaced by `verify_if_changed`. An annotation would make it a field.
