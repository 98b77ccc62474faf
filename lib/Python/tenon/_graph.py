"""What a callback sees of a graph. The numbers are those of tenon/Plugin/Interface.h."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from tenon._native import Scope
from tenon._tensors import (
    Array,
    as_array,
    from_tensor,
    get_code,
    get_dtype,
    to_tensor,
)

Text = enum.IntEnum(
    "Text",
    "KIND NAME TYPE DOMAIN VALUE_NAME EXTENT CONTENT PATH WEIGHTS_PATH SUBGRAPH_NAME",
    start=0,
)
List = enum.IntEnum(
    "List",
    "INPUTS OUTPUTS OPS KERNELS PRODUCER USERS DEPENDENCIES SUBGRAPHS SUBGRAPH_OPS"
    " SUBGRAPH_INPUTS SUBGRAPH_OUTPUTS SUBGRAPH_CAPTURES OUTER_VALUE PARENT",
    start=0,
)
Number = enum.IntEnum(
    "Number", "INPUTS OUTPUTS VERSION DTYPE IS_CONSTANT EXISTS STREAM", start=0
)
Kind = enum.IntEnum("Kind", "INT FLOAT STRING INTS FLOATS STRINGS TENSOR EXTENTS TYPE")
Operation = enum.IntEnum("Operation", "ADD SUBTRACT MULTIPLY DIVIDE MIN MAX", start=0)

_REQUIRED: Any = object()


@dataclass(frozen=True, repr=False)
class Handle:
    """Valid only during the callback that it came from."""

    _scope: Scope
    _number: int = field(default=0)

    def _pass_to(self, scope: Scope) -> int:
        if scope is not self._scope:
            raise ValueError("an op, value or extent from another callback was used")
        return self._number


class Extent(Handle):
    """An extent that only a run knows; a static one is an `int`. It has `+ - * //`."""

    def _combine(self, how: int, lhs: Extent | int, rhs: Extent | int) -> Extent | int:
        scope = self._scope
        pair = scope.combine_extents(how, *unwrap_extents(scope, [lhs, rhs]))
        return wrap_extents(scope, [pair])[0]

    def __add__(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.ADD, self, other)

    def __sub__(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.SUBTRACT, self, other)

    def __rsub__(self, other: int) -> Extent | int:
        return self._combine(Operation.SUBTRACT, other, self)

    def __mul__(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.MULTIPLY, self, other)

    def __floordiv__(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.DIVIDE, self, other)

    def __rfloordiv__(self, other: int) -> Extent | int:
        return self._combine(Operation.DIVIDE, other, self)

    __radd__, __rmul__ = __add__, __mul__

    def min(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.MIN, self, other)

    def max(self, other: Extent | int) -> Extent | int:
        return self._combine(Operation.MAX, self, other)

    def __repr__(self) -> str:
        return self._scope.get_text(Text.EXTENT, self._number)


def wrap_extents(scope: Scope, pairs: list[tuple[int, int]]) -> list[Extent | int]:
    return [Extent(scope, handle) if handle else size for size, handle in pairs]


def unwrap_extents(
    scope: Scope, extents: Sequence[Extent | int]
) -> list[tuple[int, int]]:
    return [
        (0, e._pass_to(scope)) if isinstance(e, Extent) else (operator.index(e), 0)
        for e in extents
    ]


def wrap_attribute(scope: Scope, attribute: tuple[str, int, list[Any]]) -> Any:
    _, kind, items = attribute
    if kind == Kind.TENSOR:
        return from_tensor(items[0])
    if kind == Kind.TYPE:
        return get_dtype(items[0])
    if kind == Kind.EXTENTS:
        return wrap_extents(scope, items)
    return items[0] if kind <= Kind.STRING else items


def unwrap_attribute(scope: Scope, name: str, value: Any) -> tuple[str, int, list[Any]]:
    if isinstance(value, np.ndarray):
        return name, Kind.TENSOR, [to_tensor(value)]
    if isinstance(value, np.dtype | type):
        return name, Kind.TYPE, [get_code(value)]
    is_list = isinstance(value, list | tuple)
    items = list(value) if is_list else [value]
    forms: list[tuple[Any, Any, Kind, Kind]] = [
        (Integral | np.bool_, int, Kind.INT, Kind.INTS),
        (Real, float, Kind.FLOAT, Kind.FLOATS),
        (str | bytes, lambda text: text, Kind.STRING, Kind.STRINGS),
    ]
    for accepted, convert, one, many in forms:
        if all(isinstance(item, accepted) for item in items):
            return name, many if is_list else one, list(map(convert, items))
    if is_list and all(isinstance(item, Extent | Integral) for item in items):
        return name, Kind.EXTENTS, unwrap_extents(scope, items)
    raise TypeError(f"the attribute '{name}' cannot be {value!r}")


def make_constant(scope: Scope, value: Any, dtype: np.dtype[Any] | None) -> Value:
    attribute = unwrap_attribute(scope, "value", as_array(value, dtype))
    return Value(scope, scope.create(None, "constant", [], [attribute], 1)[0])


def _make_operator(kind: str, swaps: bool = False) -> Any:
    def apply(self: Value, other: Value | float | Array) -> Value:
        scope = self._scope
        if not isinstance(other, Value):
            other = make_constant(scope, other, self.dtype)
        numbers = [self._number, other._pass_to(scope)][:: -1 if swaps else 1]
        return Value(scope, scope.create(None, kind, numbers, [], 1)[0])

    return apply


class Value(Handle):
    """A tensor of the graph. `+ - * / < <= > >=` build ops; `==` asks if two are the same."""

    # NumPy would otherwise apply an operator to each element of an array on the left.
    __array_ufunc__ = None
    __add__, __radd__ = _make_operator("add"), _make_operator("add", True)
    __sub__, __rsub__ = _make_operator("sub"), _make_operator("sub", True)
    __mul__, __rmul__ = _make_operator("mul"), _make_operator("mul", True)
    __truediv__, __rtruediv__ = _make_operator("div"), _make_operator("div", True)
    __lt__, __gt__ = _make_operator("less"), _make_operator("less", True)
    __le__, __ge__ = _make_operator("less_equal"), _make_operator("less_equal", True)

    def __neg__(self) -> Value:
        scope = self._scope
        return Value(scope, scope.create(None, "neg", [self._number], [], 1)[0])

    @property
    def name(self) -> str:
        """The source model's name for it, or `""`."""
        return self._scope.get_text(Text.VALUE_NAME, self._number)

    @property
    def dtype(self) -> np.dtype[Any]:
        return get_dtype(self._scope.get_number(Number.DTYPE, self._number))

    @property
    def shape(self) -> list[Extent | int]:
        return wrap_extents(self._scope, self._scope.get_shape(self._number))

    @property
    def is_constant(self) -> bool:
        return bool(self._scope.get_number(Number.IS_CONSTANT, self._number))

    def constant(self) -> Array:
        """A copy of the elements. It is an error unless the value is a constant."""
        return from_tensor(self._scope.get_constant(self._number)[2][0])

    @property
    def producer(self) -> Op | None:
        """None for an input of the model, and for an input or capture of a subgraph."""
        numbers = self._scope.get_list(List.PRODUCER, self._number)
        return Op(self._scope, numbers[0]) if numbers else None

    @property
    def users(self) -> list[Op]:
        """The outputs of the model and of a subgraph are read by an op of the kind `"output"`."""
        numbers = self._scope.get_list(List.USERS, self._number)
        return [Op(self._scope, number) for number in numbers]

    @property
    def outer(self) -> Value | None:
        """For a subgraph's capture, the value that it stands for."""
        numbers = self._scope.get_list(List.OUTER_VALUE, self._number)
        return Value(self._scope, numbers[0]) if numbers else None


class Subject(Handle):
    """What a node and an op have in common."""

    @property
    def name(self) -> str:
        """The name of the source node."""
        return self._scope.get_text(Text.NAME, self._number)

    @property
    def type(self) -> str:
        """That node's type, such as `"Add"`, or a custom op's own."""
        return self._scope.get_text(Text.TYPE, self._number)

    @property
    def domain(self) -> str:
        return self._scope.get_text(Text.DOMAIN, self._number)

    @property
    def inputs(self) -> list[Value]:
        numbers = self._scope.get_list(List.INPUTS, self._number)
        return [Value(self._scope, number) for number in numbers]

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        """A number, a string, a list, an array or a dtype. With no default, it must exist."""
        if found := self._scope.find_attribute(self._number, name):
            return wrap_attribute(self._scope, found)
        if default is _REQUIRED:
            raise LookupError(f"the attribute '{name}' is missing")
        return default

    @property
    def attrs(self) -> dict[str, Any]:
        found = self._scope.get_attributes(self._number)
        return {row[0]: wrap_attribute(self._scope, row) for row in found}


class Op(Subject):
    """An op of the `nn` dialect. Only a graph pass may change it."""

    @property
    def kind(self) -> str:
        """Such as `"add"`, `"conv"` or `"custom"`."""
        return self._scope.get_text(Text.KIND, self._number)

    @property
    def exists(self) -> bool:
        """False once it is erased."""
        return bool(self._scope.get_number(Number.EXISTS, self._number))

    @property
    def outputs(self) -> list[Value]:
        numbers = self._scope.get_list(List.OUTPUTS, self._number)
        return [Value(self._scope, number) for number in numbers]

    @property
    def subgraphs(self) -> list[Subgraph]:
        """The two of an `"if"`, the one of a `"loop"`, and none of any other op."""
        numbers = self._scope.get_list(List.SUBGRAPHS, self._number)
        return [Subgraph(self._scope, number) for number in numbers]

    def subgraph(self, name: str) -> Subgraph:
        """`"then_branch"`, `"else_branch"` or `"body"`."""
        for found in self.subgraphs:
            if found.name == name:
                return found
        raise LookupError(f"'{self.kind}' has no subgraph '{name}'")

    @property
    def parent(self) -> Op | None:
        """The branch or loop whose subgraph it is in."""
        numbers = self._scope.get_list(List.PARENT, self._number)
        return Op(self._scope, numbers[0]) if numbers else None

    def set_input(self, index: int, value: Value) -> None:
        self._scope.set_input(self._number, index, value._pass_to(self._scope))

    def set_attr(self, name: str, value: Any) -> None:
        attribute = unwrap_attribute(self._scope, name, value)
        self._scope.set_attribute(self._number, attribute)

    def set_device(self, device: str) -> None:
        """Pins its source node to `"cpu"`, `"opencl"` or `"cuda"`."""
        self._scope.set_device(self._number, device)

    def infer_shapes(self) -> None:
        self._scope.infer_shapes(self._number)

    def erase(self) -> None:
        """Nothing may read its outputs any more."""
        self._scope.erase(self._number)


class Subgraph(Handle):
    """The body of a branch or a loop. Its ops read only its own values."""

    def _get_values(self, which: int) -> list[Value]:
        numbers = self._scope.get_list(which, self._number)
        return [Value(self._scope, number) for number in numbers]

    @property
    def name(self) -> str:
        return self._scope.get_text(Text.SUBGRAPH_NAME, self._number)

    def ops(self, kind: str | None = None) -> Iterator[Op]:
        """As `Graph.ops`, without the ops of the subgraphs that these run."""
        return walk(self._scope, List.SUBGRAPH_OPS, self._number, kind)

    @property
    def inputs(self) -> list[Value]:
        """Of a loop: the iteration's number and the carried values. Of a branch: none."""
        return self._get_values(List.SUBGRAPH_INPUTS)

    @property
    def outputs(self) -> list[Value]:
        """Of a loop: the next condition, the next carried values and those to stack."""
        return self._get_values(List.SUBGRAPH_OUTPUTS)

    @property
    def captures(self) -> list[Value]:
        """Its values that stand for `outer` ones. Constants are copied instead."""
        return self._get_values(List.SUBGRAPH_CAPTURES)

    def capture(self, outer: Value) -> Value:
        """Lets its ops read a value of any graph around it."""
        scope = self._scope
        return Value(scope, scope.capture(self._number, outer._pass_to(scope)))


def walk(scope: Scope, which: int, handle: int, kind: str | None) -> Iterator[Op]:
    """Puts new ops before each op that it yields, and afterwards at the end."""
    for number in scope.get_list(which, handle):
        op = Op(scope, number)
        if op.exists and kind in (None, op.kind):
            scope.insert_before(number)
            yield op
    scope.insert_before(0)
