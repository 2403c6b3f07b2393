"""The lines of a recorded file. tests/ops/answers.h describes them."""

from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_encoding, text_format
from tensorflow.core.framework import types_pb2

from .values import Array


def _element(value: Any) -> str:
    if isinstance(value, bytes):
        return f'"{text_encoding.CEscape(value, as_utf8=False)}"'
    if isinstance(value, np.complexfloating):
        return f"{_element(value.real)}, {_element(value.imag)}"
    return str(value).lower().removesuffix(".0")


def tensor_text(array: Array) -> str:
    name = types_pb2.DataType.Name(tf.as_dtype(array.dtype).as_datatype_enum).removeprefix("DT_").lower()
    if array.dtype.names:
        array = array[name]
    elif name in ("half", "bfloat16"):
        array = array.astype(np.float32)
    return f"{name} [{','.join(map(str, array.shape))}] {', '.join(map(_element, array.flat))}".rstrip()


def message_text(message: Any) -> str:
    text: str = text_format.MessageToString(
        message, as_one_line=True, as_utf8=False, use_short_repeated_primitives=True
    )
    return text


def node_text(node: Any) -> str:
    attrs = [f"{key} {message_text(value)}".replace("|", r"\174") for key, value in sorted(node.attr.items())]
    return " | ".join([" ".join([node.name, node.op, *node.input]), *attrs])
