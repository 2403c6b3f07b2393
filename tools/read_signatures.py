"""Rewrites src/graph/op_signatures.txt from the ops of an installed TensorFlow.

Run it from the repository's root with that TensorFlow's Python:

    PYTHONPATH=cmake/generate python tools/read_signatures.py path/to/libtensorflow.so.2
"""

import ctypes
import importlib
import sys
from typing import Any

from signatures import DATA_TYPES, FLAGS, TABLE, Arg, Attr, Op

HEADER = """\
# The signatures of TensorFlow {version}'s ops, written by tools/read_signatures.py. A line is
#   Name(inputs) -> (outputs) | attribute; attribute | flags
# An argument is `name: [ref] [count attribute *] type or type attribute`.
# An attribute is `name: kind [>= minimum] [{{allowed values}}] [= default, in JSON]`.
"""
TYPE_NAMES = {number: name for name, number in DATA_TYPES.items()}
FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
# TensorFlow's optimizer makes these for oneDNN, and they are never saved.
PRIVATE_PREFIXES = ("_Mkl", "_OneDnn")


def plain(kind: str, value: Any) -> Any:
    """Returns one element of an attribute as JSON holds it."""
    if kind == "string":
        return value.decode()
    if kind == "type":
        return TYPE_NAMES[value]
    if kind == "float":
        return float(str(importlib.import_module("numpy").float32(value)))
    if kind == "shape":
        return "unknown" if value.unknown_rank else [dim.size for dim in value.dim]
    if kind == "tensor":
        return {"type": TYPE_NAMES[value.dtype], "shape": plain("shape", value.tensor_shape), "ints": [*value.int_val]}
    return value.name if kind == "func" else value


def read_value(kind: str, value: Any) -> Any:
    name = FIELDS.get(kind, kind)
    if value.HasField("list"):
        return [plain(kind, item) for item in getattr(value.list, name)]
    return plain(kind, getattr(value, name))


def read_attr(proto: Any) -> Attr:
    attr = Attr(proto.name, proto.type, proto.minimum if proto.has_minimum else None)
    if proto.HasField("allowed_values"):
        attr.allowed = read_value(attr.kind, proto.allowed_values)
    if proto.HasField("default_value"):
        attr.default = read_value(attr.kind, proto.default_value)
    return attr


def read_arg(proto: Any) -> Arg:
    type_ = proto.type_attr or proto.type_list_attr or TYPE_NAMES[proto.type]
    return Arg(proto.name, type_, proto.number_attr, proto.is_ref)


def read_op(proto: Any) -> Op:
    op = Op(
        proto.name,
        [read_arg(arg) for arg in proto.input_arg],
        [read_arg(arg) for arg in proto.output_arg],
        [read_attr(attr) for attr in proto.attr],
        [flag for flag in FLAGS if getattr(proto, flag)],
        proto.deprecation.version if proto.HasField("deprecation") else None,
    )
    if Op.parse(str(op)) != op or any(arg.type and op.attr(TYPE_NAMES[arg.type]) for arg in proto.input_arg):
        raise ValueError(f"the table's format cannot hold {op}")
    return op


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


def main() -> None:
    # The C library is asked, and TensorBoard's protos decode the answer: importing TensorFlow would add its test ops.
    library = ctypes.CDLL(sys.argv[1])
    library.TF_Version.restype = ctypes.c_char_p
    library.TF_GetAllOpList.restype = ctypes.POINTER(Buffer)
    version = library.TF_Version().decode()
    answer = library.TF_GetAllOpList().contents
    ops = importlib.import_module("tensorboard.compat.proto.op_def_pb2").OpList()
    ops.ParseFromString(ctypes.string_at(answer.data, answer.length))
    lines = sorted(f"{read_op(op)}\n" for op in ops.op if not op.name.startswith(PRIVATE_PREFIXES))
    TABLE.write_text(HEADER.format(version=version) + "".join(lines))


if __name__ == "__main__":
    main()
