"""Names the nodes of a case and turns them into TensorFlow's messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import function_pb2

from .graph import Function, Node, Output, as_input, op, signature, type_of
from .values import Array


def _attr_value(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        items = [_attr_value(kind[5:-1], item) for item in value]
        field = items[0].WhichOneof("value") if items else "i"
        return tf.compat.v1.AttrValue(list={field: [getattr(item, field) for item in items]})
    fields: dict[str, Any]
    match kind:
        case "string":
            fields = {"s": tf.compat.as_bytes(value)}
        case "type":
            fields = {"type": tf.as_dtype(value).as_datatype_enum}
        case "shape":
            fields = {"shape": tf.TensorShape(value).as_proto()}
        case "tensor":
            fields = {"tensor": tf.make_tensor_proto(as_input(value))}
        case "func":
            fields = {"func": {"name": value.name}}
        case _:
            fields = {kind[0]: value}
    return tf.compat.v1.AttrValue(**fields)


class Graph:
    """The nodes that some roots need. Arrays become inputs named x0, x1..., and nodes are named n0, n1..."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.names: dict[Node, str] = {}
        self.inputs: dict[str, Array] = {}
        self.functions: dict[str, Function] = {}
        for root in roots:
            self._add(root)

    def _add(self, node: Node) -> None:
        if node in self.names:
            return
        self.names[node] = f"n{len(self.names)}"
        for source in node.inputs:
            if isinstance(source, Output):
                self._add(source.node)
        for other in (*node.controls, *filter(None, [node.initializer])):
            self._add(other)
        self._add_functions(node)

    def _add_functions(self, node: Node) -> None:
        for value in node.attrs.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Function):
                    self.functions[item.name] = item
                    self.functions.update(Graph(result.node for result in item.results).functions)

    def tensor_name(self, source: Output | Array) -> str:
        if isinstance(source, Output):
            self._add(source.node)
            return self.names[source.node] + (f":{source.index}" if source.index else "")
        for name, known in self.inputs.items():
            if (
                known.dtype == source.dtype
                and known.shape == source.shape
                and str(known.tolist()) == str(source.tolist())
            ):
                return name
        name = f"x{len(self.inputs)}"
        self.inputs[name] = source
        return name

    def node_def(self, node: Node, name: str) -> Any:
        inputs = [self.tensor_name(source) for source in node.inputs]
        inputs += ["^" + self.names[control] for control in node.controls]
        kinds = {"_XlaMustCompile": "bool"} | {attr.name: attr.type for attr in signature(node.op).attr}
        # Handles without a name would all be one variable.
        attrs = {"shared_name": name, **node.attrs} if node.op == "VarHandleOp" else node.attrs
        values = {key: _attr_value(kinds[key], value) for key, value in attrs.items()}
        return tf.compat.v1.NodeDef(name=name, op=node.op, input=inputs, attr=values)

    def node_defs(self) -> list[Any]:
        return [self.node_def(node, name) for node, name in self.names.items()]

    def producer(self) -> int:
        """The latest version of graphs in which none of the ops is retired."""
        retired = [signature(node.op).deprecation.version for node in self.names]
        return int(min([tf.version.GRAPH_DEF_VERSION, *(version - 1 for version in retired if version)]))

    def for_tensorflow(self, with_shapes: bool) -> Any:
        """The GraphDef with stand-ins, and with placeholders for the inputs. It may add to the nodes and inputs."""
        graph = tf.compat.v1.GraphDef()
        while len(graph.node) < len(self.names):
            node, name = list(self.names.items())[len(graph.node)]
            self._add_functions(node.stand_in or node)
            graph.node.append(self.node_def(node.stand_in or node, name))
        for name, value in self.inputs.items():
            hole = op.Placeholder(dtype=type_of(value), shape=value.shape if with_shapes else None)
            graph.node.append(self.node_def(hole, name))
        graph.library.function.extend(map(function_def, self.functions.values()))
        graph.versions.producer = self.producer()
        return graph


def function_def(function: Function) -> Any:
    body = Graph([*function.arguments, *(result.node for result in function.results)])
    nodes = body.node_defs()[len(function.arguments) :]
    # Within a function, a tensor goes by the name that the op's signature gives it.
    renamed = {name: f"{name}:output:0" for name in body.inputs}
    for node, name in list(body.names.items())[len(function.arguments) :]:
        renamed.update({body.tensor_name(output): f"{name}:{node.labels[output.index]}" for output in node})
    for node_def in nodes:
        node_def.input[:] = [renamed.get(name, name) for name in node_def.input]
    nodes += [body.node_def(op.Const(value=np.asarray(x), dtype=type_of(x)), name) for name, x in body.inputs.items()]

    result = function_pb2.FunctionDef(signature={"name": function.name}, node_def=nodes)
    for argument in function.arguments:
        result.signature.input_arg.add(name=body.names[argument], type=argument.types[0].as_datatype_enum)
    for index, output in enumerate(function.results):
        result.signature.output_arg.add(name=f"y{index}", type=type_of(output).as_datatype_enum)
        result.ret[f"y{index}"] = renamed.get(body.tensor_name(output), body.tensor_name(output))
    result.signature.is_stateful = any(signature(node.op).is_stateful for node in nodes)
    return result
