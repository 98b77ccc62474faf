"""Node parsers, passes and shape rules as Python functions.

Nodes, ops, values and extents are valid only during the callback that they came from.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike

from tenon._graph import (
    Extent,
    Handle,
    Kind,
    List,
    Number,
    Op,
    Subgraph,
    Subject,
    Text,
    Value,
    make_constant,
    unwrap_attribute,
    unwrap_extents,
    walk,
    wrap_extents,
)
from tenon._native import Scope
from tenon._tensors import get_code, get_dtype

__all__ = [
    "Extent",
    "Graph",
    "Kernel",
    "Node",
    "Op",
    "Option",
    "Plugin",
    "Shapes",
    "Subgraph",
    "Value",
]

# TenonExtensionKind.
Role = enum.IntEnum(
    "Role",
    "NODE_PARSER REMOVAL MODEL_PARSER GRAPH_PASS STREAM_PASS SCHEDULED SHAPE_RULE"
    " KERNEL DRIVER PASS_OPTION",
)
Values: TypeAlias = Value | Sequence[Value]
Function = TypeVar("Function", bound=Callable[..., Any])


def _listed(values: Values) -> Sequence[Value]:
    return [values] if isinstance(values, Value) else values


class Builder(Handle):
    """Creates ops, with their types and shapes inferred."""

    def _create(
        self,
        domain: str | None,
        name: str,
        inputs: Values,
        attrs: Mapping[str, Any],
        count: int,
    ) -> list[Value]:
        scope = self._scope
        numbers = [value._pass_to(scope) for value in _listed(inputs)]
        attributes = [unwrap_attribute(scope, *pair) for pair in attrs.items()]
        results = scope.create(domain, name, numbers, attributes, count)
        return [Value(scope, number) for number in results]

    def create(self, kind: str, inputs: Values, /, **attrs: Any) -> Value:
        """An op of the `nn` dialect, as in `create("softmax", [x], axis=1)`."""
        return self._create(None, kind, inputs, attrs, 1)[0]

    def custom(
        self,
        domain: str,
        type: str,
        inputs: Values,
        attrs: Mapping[str, Any] | None = None,
        outputs: int = 1,
    ) -> list[Value]:
        """A custom op, whose shape rule must be registered."""
        return self._create(domain, type, inputs, attrs or {}, outputs)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Value:
        """Copies an array, or makes one of `dtype` from numbers."""
        if dtype is not None:
            value = np.asarray(value, get_dtype(get_code(dtype)))
        return make_constant(self._scope, value, None)

    def from_extents(self, extents: Sequence[Extent | int]) -> Value:
        """The extents as a list of int64."""
        scope = self._scope
        return Value(scope, scope.from_extents(unwrap_extents(scope, extents)))

    def to_extents(self, value: Value) -> list[Extent | int]:
        """The elements of a short integer tensor, also if only a run knows them."""
        scope = self._scope
        return wrap_extents(scope, scope.to_extents(value._pass_to(scope)))

    def warn(self, message: str) -> None:
        self._scope.warn(message)


class Node(Subject, Builder):
    """What a node parser gets. An input or attribute that it does not read is an error."""

    @property
    def version(self) -> int:
        """The version of the node's domain that the model uses."""
        return self._scope.get_number(Number.VERSION, 0)

    @property
    def output_count(self) -> int:
        return self._scope.get_number(Number.OUTPUTS, 0)

    def optional_input(self, index: int) -> Value | None:
        number = self._scope.get_input(index)
        return Value(self._scope, number) if number else None

    def input(self, index: int) -> Value:
        if (value := self.optional_input(index)) is None:
            raise LookupError(f"input {index} is missing")
        return value

    def inline_subgraph(self, name: str, inputs: Values) -> list[Value]:
        """Builds the nodes of an attribute that is a graph on `inputs`, and gives its outputs."""
        scope = self._scope
        numbers = [value._pass_to(scope) for value in _listed(inputs)]
        return [Value(scope, n) for n in scope.inline_subgraph(name, numbers)]


class Graph(Builder):
    """What a graph pass gets. Afterwards Tenon sorts the ops, and erases unused ones."""

    @property
    def inputs(self) -> list[Value]:
        return [Value(self._scope, n) for n in self._scope.get_list(List.INPUTS, 0)]

    @property
    def outputs(self) -> list[Value]:
        return [Value(self._scope, n) for n in self._scope.get_list(List.OUTPUTS, 0)]

    def ops(self, kind: str | None = None) -> Iterator[Op]:
        """Each op, or each of a kind. What the loop's body creates stands for its node."""
        return walk(self._scope, List.OPS, 0, kind)

    def insert_before(self, op: Op | None) -> None:
        """Says where new ops go. With None, that is the end."""
        self._scope.insert_before(op._pass_to(self._scope) if op else 0)

    def replace(self, old: Op | Value, new: Values) -> None:
        """Makes the users of `old` read `new`, which may be built from it. An op is erased."""
        scope = self._scope
        before, after = old.outputs if isinstance(old, Op) else [old], _listed(new)
        if len(before) != len(after):
            raise ValueError(f"{len(before)} values cannot be replaced by {len(after)}")
        for pair in zip(before, after, strict=True):
            scope.replace(*(value._pass_to(scope) for value in pair))
        if isinstance(old, Op) and not any(value.users for value in before):
            old.erase()

    def infer_shapes(self) -> None:
        """Carries changes of type or shape through the whole graph."""
        self._scope.infer_shapes(0)

    def declare_tolerance(self, share: float) -> None:
        """Lets `verify` accept that each output moves by this share of its largest value."""
        self._scope.declare_tolerance(share)


class Shapes(Subject):
    """What a shape rule gets. What cannot be decided now is checked in each run."""

    def add_output(self, dtype: DTypeLike, shape: Sequence[Extent | int]) -> None:
        self._scope.add_result(get_code(dtype), unwrap_extents(self._scope, shape))

    def require_equal(self, lhs: Extent | int, rhs: Extent | int, message: str) -> None:
        """In `message`, `{0}` and `{1}` stand for the two."""
        first, second = unwrap_extents(self._scope, [lhs, rhs])
        self._scope.require_equal(first, second, message)

    def require_at_most(
        self, lhs: Extent | int, rhs: Extent | int, message: str
    ) -> None:
        first, second = unwrap_extents(self._scope, [lhs, rhs])
        self._scope.require_at_most(first, second, message)


class Kernel(Handle):
    """One launch of a planned model, as a stream pass sees it."""

    @property
    def name(self) -> str:
        return self._scope.get_text(Text.NAME, self._number)

    @property
    def kind(self) -> str:
        """The kind of its first op."""
        return self._scope.get_text(Text.KIND, self._number)

    @property
    def dependencies(self) -> list["Kernel"]:
        """The kernels whose results it reads."""
        numbers = self._scope.get_list(List.DEPENDENCIES, self._number)
        return [Kernel(self._scope, number) for number in numbers]

    @property
    def stream(self) -> int:
        return self._scope.get_number(Number.STREAM, self._number)

    def set_stream(self, stream: int) -> None:
        self._scope.set_stream(self._number, stream)


_OPTION_KINDS: dict[Any, tuple[Kind, type]] = {
    bool: (Kind.INT, bool),
    int: (Kind.INT, Integral),
    float: (Kind.FLOAT, Real),
    str: (Kind.STRING, str),
    list[int]: (Kind.INTS, Integral),
    list[float]: (Kind.FLOATS, Real),
    list[str]: (Kind.STRINGS, str),
}


@dataclass(frozen=True)
class Option:
    """What `passes={"after-fusion": "my_pass{name=value}"}` may set.

    The pass's function gets it as a keyword argument, with `_` for each `-` of its name.
    """

    name: str
    type: Any
    """`bool`, `int`, `float`, `str`, `list[int]`, `list[float]` or `list[str]`."""
    default: Any
    help: str

    def _describe(self) -> tuple[tuple[str, int, list[Any]], bool, str]:
        if self.type not in _OPTION_KINDS:
            raise TypeError(
                f"the option '{self.name}' cannot have the type {self.type!r}"
            )
        kind, accepted = _OPTION_KINDS[self.type]
        (element,) = get_args(self.type) or (self.type,)
        is_list = isinstance(self.default, list | tuple)
        items = self.default if is_list else [self.default]
        if is_list != (element is not self.type) or not all(
            isinstance(item, accepted) for item in items
        ):
            raise TypeError(
                f"the option '{self.name}' cannot have the default {self.default!r}"
            )
        convert = int if element is bool else element
        return (self.name, kind, list(map(convert, items))), element is bool, self.help

    def _read(self, scope: Scope) -> Any:
        value = Subject(scope).attr(self.name)
        return bool(value) if self.type is bool else value


def _read_options(scope: Scope, options: Sequence[Option]) -> dict[str, Any]:
    return {option.name.replace("-", "_"): option._read(scope) for option in options}


class Plugin:
    """A set of extensions. It counts only in a compilation whose option `plugins` has it.

    An exception in a callback fails the compilation, and is the cause of its `tenon.Error`.
    """

    def __init__(self, name: str = "python") -> None:
        self.name = name
        self._rows: list[tuple[int, str, str, str, str, int, Any]] = []

    def _add(
        self,
        role: Role,
        run: Callable[[Scope], object] | None,
        name: str,
        format: str = "",
        domain: str = "",
        stage: str = "",
        version: int = 1,
    ) -> None:
        self._rows.append((role, format, domain, name, stage, version, run))

    def _bind(self, raised: list[BaseException]) -> list[Any]:
        """The rows for one compilation. What their functions raise goes to `raised`."""

        def guard(run: Callable[[Scope], object]) -> Callable[[Scope], str | None]:
            def call(scope: Scope) -> str | None:
                try:
                    run(scope)
                except BaseException as error:
                    raised.append(error)
                    return str(error) or type(error).__name__
                return None

            return call

        return [
            (*row, guard(last) if callable(last) else last) for *row, last in self._rows
        ]

    def node_parser(
        self, format: str, domain: str, type: str, version: int = 1
    ) -> Callable[[Function], Function]:
        """Decorates a function that takes a `Node` and returns its output or outputs.

        It reads the op from that version of its domain on, in place of any built-in parser.
        """

        def register(parse: Function) -> Function:
            def run(scope: Scope) -> None:
                if (outputs := parse(Node(scope))) is None:
                    raise TypeError("a node parser must return the node's outputs")
                for index, value in enumerate(_listed(outputs)):
                    if value is not None:
                        scope.set_output(index, value._pass_to(scope))

            self._add(Role.NODE_PARSER, run, type, format, domain, version=version)
            return parse

        return register

    def _add_pass(
        self,
        role: Role,
        stage: str | None,
        name: str,
        run: Callable[[Scope], object],
        options: Sequence[Option],
    ) -> None:
        described = [option._describe() for option in options]
        self._add(role, run, name)
        self._rows += [
            (Role.PASS_OPTION, "", "", name, "", 1, row) for row in described
        ]
        if stage is not None:
            self._add(Role.SCHEDULED, None, name, stage=stage)

    def graph_pass(
        self,
        stage: str | None = "before-infer-shape",
        name: str | None = None,
        options: Sequence[Option] = (),
    ) -> Callable[[Function], Function]:
        """Decorates a function that takes a `Graph` and its options, and schedules it at a stage.

        With no stage, it runs only where the option `passes` names it. By default its name
        is the function's.
        """
        if callable(stage):
            raise TypeError("write @plugin.graph_pass(), with parentheses")

        def register(run: Function) -> Function:
            def call(scope: Scope) -> None:
                run(Graph(scope), **_read_options(scope, options))

            self._add_pass(Role.GRAPH_PASS, stage, name or run.__name__, call, options)
            return run

        return register

    def stream_pass(
        self,
        name: str | None = None,
        options: Sequence[Option] = (),
        scheduled: bool = True,
    ) -> Callable[[Function], Function]:
        """Decorates a function that takes the list of `Kernel`s and its options, and sets streams.

        Unless it is `scheduled`, it runs only where the option `passes` names it.
        """

        def register(run: Function) -> Function:
            def call(scope: Scope) -> None:
                kernels = [Kernel(scope, n) for n in scope.get_list(List.KERNELS, 0)]
                run(kernels, **_read_options(scope, options))

            stage = "after-stream-assignment" if scheduled else None
            self._add_pass(Role.STREAM_PASS, stage, name or run.__name__, call, options)
            return run

        return register

    def shape_rule(self, domain: str, type: str) -> Callable[[Function], Function]:
        """Decorates a function that takes `Shapes`, and adds each output of a custom op."""

        def register(infer: Function) -> Function:
            self._add(Role.SHAPE_RULE, lambda s: infer(Shapes(s)), type, domain=domain)
            return infer

        return register
