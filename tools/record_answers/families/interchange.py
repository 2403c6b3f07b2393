"""Values as other programs store them: protocol buffers of any type, narrow numbers, and TF Transform's buckets."""

from typing import Any

from google.protobuf import descriptor_pb2

from ..cases import EXACT, Cases, fails
from ..graph import like, op
from ..values import NAN, f32, f64, i32, i64, typed

TOLERANCE = EXACT

# For each type of field, the type of its tensor and two values.
FIELDS: dict[str, tuple[str, list[Any]]] = {
    "double": ("float64", [0.1, -2]),
    "float": ("float32", [0.5, -3]),
    "int64": ("int64", [-1, 1 << 40]),
    "uint64": ("uint64", [(1 << 64) - 1, 3]),
    "int32": ("int32", [-5, 300]),
    "fixed64": ("uint64", [1 << 63, 1]),
    "fixed32": ("uint32", [1 << 31, 2]),
    "bool": ("bool", [True, False]),
    "string": ("string", ["text", ""]),
    "bytes": ("string", [b"\xff\x01", b"b"]),
    "uint32": ("uint32", [(1 << 32) - 1, 0]),
    "sfixed32": ("int32", [-7, 7]),
    "sfixed64": ("int64", [-8, 8]),
    "sint32": ("int32", [-(1 << 31), 9]),
    "sint64": ("int64", [-(1 << 63), 10]),
}


def schema(label: str, packed: bool = False) -> dict[str, Any]:
    files: Any = descriptor_pb2.FileDescriptorSet()
    message = files.file.add(name="m.proto").message_type.add(name="M")
    for index, kind in enumerate(FIELDS):
        field = message.field.add(name=kind, number=40 - index, type=f"TYPE_{kind.upper()}", label=f"LABEL_{label}")
        if packed and FIELDS[kind][0] != "string":
            field.options.packed = True
        if label == "OPTIONAL" and kind in ("int32", "float", "string"):
            field.default_value = "42"
    return {"message_type": "M", "descriptor_source": b"bytes://" + files.SerializeToString()}


def protos() -> Cases:
    names, types = list(FIELDS), [dtype for dtype, _ in FIELDS.values()]
    values = [typed(dtype, [pair] * 3) for dtype, pair in FIELDS.values()]
    sizes = [[count] * len(names) for count in (2, 0, 1)]
    for packed in (False, True):
        encoded = op.EncodeProto(sizes, values, field_names=names, **schema("REPEATED", packed))
        yield [encoded, op.DecodeProtoV2(encoded, field_names=names, output_types=types, **schema("REPEATED"))]
    encoded = op.EncodeProto(sizes, values, field_names=names, **schema("REPEATED"))
    optional = schema("OPTIONAL")
    yield op.DecodeProtoV2(encoded, field_names=names, output_types=types, **optional)
    wide = {"field_names": ["float", "int32", "uint32"], "output_types": ["float64", "int64", "uint64"]}
    yield op.DecodeProtoV2(encoded, sanitize=True, **wide, **optional)
    yield op.DecodeProtoV2([["int32: -3 float: 1.5"], [""]], message_format="text", **wide, **optional)
    yield fails(op.DecodeProtoV2(b"\xa0\x02", **wide, **optional))
    yield fails(op.EncodeProto([[2]], [[[1]]], field_names=["int32"], **schema("REPEATED")))
    shape = {"message_type": "tensorflow.TensorShapeProto", "field_names": ["unknown_rank", "dim"]}
    built_in = op.EncodeProto([[1, 2]], [[[True]], [[b"\x08\x03", b"\x08\x05"]]], **shape)
    yield [built_in, op.DecodeProtoV2(built_in, output_types=["bool", "string"], **shape)]


def cases() -> Cases:
    yield from protos()
    edges = [0, -0.0, 1e-9, 2**-10, 3 * 2**-10, 2**-17, 0.3, -9, 17, 19, 464, 465, 61439, 61440, -float("inf"), NAN]
    for narrow in ("float8_e4m3fn", "float8_e5m2"):
        yield [op.Cast(op.Cast(x, DstT=narrow), DstT="float32") for x in (f32(edges), f64([17 + 1e-9, 18 + 1e-9]))]
    for narrow in ("int4", "uint4"):
        yield [op.Cast(op.Cast(x, DstT=narrow), DstT="int32") for x in (i32([-9, -8, -1, 7, 8, 300]), i64([-3, 17]))]
    # TensorFlow has dropped this kernel. What lay past the last boundary went into the last bucket.
    x = f32([0, 1, 1.5, 2, 3, 9])
    found = op.Reshape(op.LowerBound(f32([[1, 2, 3]]), x.reshape(1, -1)), [-1])
    yield like(op.BoostedTreesBucketize([x], [f32([1, 2, 3])]), op.Minimum(found, 2))
