"""Writes the table of op signatures as serialized OpDefs for src/graph/op_registry.cc: embed_signatures.py OUTPUT."""

import struct
import sys
from itertools import accumulate
from pathlib import Path
from typing import Any

from signatures import DATA_TYPES, FLAGS, TABLE, TEXT_TABLE, Arg, Attr, Op, read_table


def varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, value: int | float | str | bytes) -> bytes:
    """Returns one field in the wire format of protocol buffers."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def shape(dims: list[int] | str) -> bytes:
    return field(3, True) if isinstance(dims, str) else b"".join(field(2, field(1, size)) for size in dims)


def element(kind: str, value: Any) -> bytes:
    """Returns a field of an AttrValue or of its ListValue, which number them alike."""
    if kind == "type":
        return field(6, DATA_TYPES[value])
    if kind == "shape":
        return field(7, shape(value))
    if kind == "tensor":
        values = b"".join(field(7, number) for number in value["ints"])
        return field(8, field(1, DATA_TYPES[value["type"]]) + field(2, shape(value["shape"])) + values)
    if kind == "func":
        return field(10, b"")
    return field({"string": 2, "int": 3, "float": 4, "bool": 5}[kind], value)


def elements(kind: str, values: list[Any]) -> bytes:
    return field(1, b"".join(element(kind, value) for value in values))


def attr_def(attr: Attr) -> bytes:
    data = field(1, attr.name) + field(2, attr.type)
    if attr.default is not None:
        data += field(3, (elements if attr.is_list else element)(attr.kind, attr.default))
    if attr.minimum is not None:
        data += field(5, True) + field(6, attr.minimum)
    if attr.allowed is not None:
        data += field(7, elements(attr.kind, attr.allowed))
    return data


def arg_def(op: Op, arg: Arg) -> bytes:
    attr = op.attr(arg.type)
    data = field(1, arg.name)
    data += field(3, DATA_TYPES[arg.type]) if attr is None else field(6 if attr.is_list else 4, arg.type)
    return data + (field(5, arg.count) if arg.count else b"") + (field(16, True) if arg.is_ref else b"")


def op_def(op: Op) -> bytes:
    parts = [field(1, op.name)]
    parts += [field(2, arg_def(op, arg)) for arg in op.inputs]
    parts += [field(3, arg_def(op, arg)) for arg in op.outputs]
    parts += [field(4, attr_def(attr)) for attr in op.attrs]
    parts += [field(FLAGS[flag], True) for flag in op.flags]
    if op.removed_in is not None:
        parts.append(field(8, field(1, op.removed_in)))
    return b"".join(parts)


def main() -> None:
    entries = [op_def(op) for op in read_table((TABLE, TEXT_TABLE))]
    literals = "\n".join('"' + "".join(f"\\{byte:o}" for byte in entry) + '"' for entry in entries)
    starts = ", ".join(map(str, accumulate(map(len, entries), initial=0)))
    Path(sys.argv[1]).write_text(
        f"constexpr char kSignatureBytes[] =\n{literals};\nconstexpr uint32_t kSignatureStarts[] = {{{starts}}};\n"
    )


if __name__ == "__main__":
    main()
