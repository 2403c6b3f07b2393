"""Nodes of any op that TensorFlow has a signature for, its private ones included: `op.Sum(x, 0, keep_dims=True)`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from .values import Array, typed


@dataclasses.dataclass(frozen=True)
class Output:
    node: Node
    index: int


@dataclasses.dataclass(eq=False)
class Node:
    """As an input, it stands for its first output."""

    op: str
    inputs: list[Output | Array]
    attrs: dict[str, Any]
    # For each output its type, and its name within a function.
    types: list[Any]
    labels: list[str]
    controls: Sequence[Node] = ()
    # Runs before the first step of a case that has this node.
    initializer: Node | None = None
    # What TensorFlow runs in its place. See `like`.
    stand_in: Node | None = None

    def __getitem__(self, index: int) -> Output:
        return Output(self, index)

    def __iter__(self) -> Iterator[Output]:
        return (self[index] for index in range(len(self.types)))

    def pick(self, *indices: int) -> list[Output]:
        return [self[index] for index in indices]


@dataclasses.dataclass(eq=False)
class Function:
    name: str
    arguments: list[Node]
    results: list[Output]


def signature(name: str) -> Any:
    found = op_def_registry.get(name)
    if found is None:
        raise ValueError(f"TensorFlow has no op {name}")
    return found


def type_of(value: Output | Array) -> Any:
    return value.node.types[value.index] if isinstance(value, Output) else tf.as_dtype(value.dtype)


def has_type(value: Any) -> bool:
    return isinstance(value, Node | Output | np.ndarray | np.generic)


def as_input(value: Any, dtype: Any = None) -> Output | Array:
    """Python's numbers and lists get `dtype`, or else 32 bits."""
    if isinstance(value, Node | Output):
        return value[0] if isinstance(value, Node) else value
    if has_type(value):
        return np.asarray(value)
    by_kind = {"b": "bool", "i": "int32", "f": "float32", "c": "complex64"}
    name = by_kind.get(np.array(value).dtype.kind, "string") if dtype is None else tf.as_dtype(dtype).name
    return typed(name, value)


def _bind_inputs(definition: Any, arguments: Sequence[Any], attrs: dict[str, Any]) -> list[Output | Array]:
    """Flattens the arguments, and adds to `attrs` the types and lengths that they imply."""
    pairs = [
        (formal, list(given) if formal.number_attr or formal.type_list_attr else [given])
        for formal, given in zip(definition.input_arg, arguments, strict=True)
    ]
    for formal, items in pairs:
        for item in filter(has_type, items if formal.type_attr else []):
            attrs.setdefault(formal.type_attr, type_of(as_input(item)))
    inputs = []
    for formal, items in pairs:
        converted = [as_input(item, formal.type or attrs.get(formal.type_attr)) for item in items]
        if formal.type_attr and converted:
            attrs.setdefault(formal.type_attr, type_of(converted[0]))
        if formal.number_attr:
            attrs[formal.number_attr] = len(items)
        if formal.type_list_attr:
            attrs[formal.type_list_attr] = [type_of(item) for item in converted]
        inputs += converted
    return inputs


def _output_types(definition: Any, formal: Any, attrs: dict[str, Any]) -> list[Any]:
    defaults = {attr.name: attr.default_value for attr in definition.attr}
    if formal.type_list_attr:
        return list(attrs.get(formal.type_list_attr, defaults[formal.type_list_attr].list.type))
    count: int = attrs.get(formal.number_attr, defaults[formal.number_attr].i) if formal.number_attr else 1
    return [formal.type or attrs.get(formal.type_attr, defaults[formal.type_attr].type)] * count


def make_node(name: str, /, *arguments: Any, after: Sequence[Node] = (), **attrs: Any) -> Node:
    definition = signature(name)
    node = Node(name, _bind_inputs(definition, arguments, attrs), attrs, [], [], after)
    for formal in definition.output_arg:
        for index, dtype in enumerate(_output_types(definition, formal, attrs)):
            node.types.append(tf.as_dtype(dtype))
            node.labels.append(f"{formal.name}:{index}")
    return node


class _Ops:
    def __getitem__(self, name: str) -> Callable[..., Node]:
        return functools.partial(make_node, name)

    def __getattr__(self, name: str) -> Callable[..., Node]:
        return self[name]


op = _Ops()


def each(names: str) -> Iterable[Callable[..., Node]]:
    return (op[name] for name in names.split())


def like(node: Node, stand_in: Node) -> Node:
    """For what TensorFlow cannot run on a CPU: the answer is that of a node which by definition gives the same."""
    node.stand_in = stand_in
    return node


def function(name: str, types: Sequence[str], body: Callable[..., Iterable[Node | Output]]) -> Function:
    arguments = [op.Placeholder(dtype=dtype) for dtype in types]
    return Function(name, arguments, [out[0] if isinstance(out, Node) else out for out in body(*arguments)])


def reference(value: Any) -> Node:
    """A reference variable that starts with `value`."""
    array = as_input(value)
    assert isinstance(array, np.ndarray)
    variable = op.VariableV2(dtype=type_of(array), shape=array.shape)
    variable.initializer = op.Assign(variable, array)
    return variable


def resource(value: Any) -> Node:
    """The handle of a resource variable that starts with `value`."""
    array = as_input(value)
    assert isinstance(array, np.ndarray)
    handle = op.VarHandleOp(dtype=type_of(array), shape=array.shape)
    handle.initializer = op.AssignVariableOp(handle, array)
    return handle


def read(variable: Node) -> Node:
    """The value of a variable of either kind."""
    if variable.op == "VarHandleOp":
        return op.ReadVariableOp(variable, dtype=variable.attrs["dtype"])
    return op.Identity(variable)
