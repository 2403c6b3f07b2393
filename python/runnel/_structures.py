"""The nested arguments and results of saved functions, decoded from the JSON of a StructuredValue."""

import base64
import collections
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from runnel._arrays import BFLOAT16, DTYPES, STRING, Array, Shape, Tensor, TensorShape, TensorSpec
from runnel._composites import RaggedTensor, SparseTensor
from runnel.errors import UnimplementedError

Json = dict[str, Any]

_INT64 = 9
_SPARSE_CLASS = 1
_RAGGED_CLASS = 3


@dataclass(eq=False, repr=False)
class Dense:
    """The place of one tensor."""

    shape: tuple[int | None, ...] | None
    code: int
    name: str = ""

    def spec(self) -> TensorSpec:
        return TensorSpec(None if self.shape is None else TensorShape(self.shape), DTYPES.get(self.code), self.name)

    def __repr__(self) -> str:
        return repr(self.spec())


@dataclass(eq=False, repr=False)
class Composite:
    """The place of a sparse or ragged tensor, or of another kind, which has no parts here."""

    kind: str
    parts: list[Dense]

    def __repr__(self) -> str:
        return f"{self.kind}{self.parts or ''}"


@dataclass(frozen=True, repr=False)
class DType:
    """A type as an argument. It equals NumPy's and TensorFlow's of the same meaning."""

    code: int

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self.code == other.code
        with contextlib.suppress(TypeError):
            return getattr(other, "as_datatype_enum", None) == self.code or (
                other is not None and self.code in DTYPES and DTYPES[self.code] == other
            )
        return False

    def __repr__(self) -> str:
        return str(DTYPES.get(self.code))


def decode_shape(shape: Json) -> Shape:
    sizes = (int(dimension.get("size", 0)) for dimension in shape.get("dim", ()))
    return None if shape.get("unknown_rank") else TensorShape(None if size < 0 else size for size in sizes)


def decode(value: Json) -> Any:
    """Python's own values and containers, with a Dense or a Composite for each tensor."""
    content: Any
    kind, content = next(iter(value.items()), ("none_value", None))
    match kind:
        case "none_value":
            return None
        case "float64_value":
            return float(content)
        case "int64_value":
            return int(content)
        case "tensor_shape_value":
            return decode_shape(content)
        case "tensor_dtype_value":
            return DType(content)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return Dense(decode_shape(content.get("shape", {})), content.get("dtype", 0), content.get("name", ""))
        case "type_spec_value":
            return _decode_composite(content)
        case "tensor_value" | "numpy_value":
            return _decode_tensor(content)
        case "list_value":
            return [decode(item) for item in content.get("values", ())]
        case "tuple_value":
            return tuple(decode(item) for item in content.get("values", ()))
        case "dict_value":
            # Their tensors are passed in the order of the keys.
            return {key: decode(item) for key, item in sorted(content.get("fields", {}).items())}
        case "named_tuple_value":
            fields = {pair["key"]: decode(pair.get("value", {})) for pair in content.get("values", ())}
            return collections.namedtuple(content["name"], fields, rename=True)(*fields.values())
    return content


def _decode_composite(spec: Json) -> Composite:
    if spec.get("type_spec_class") == _SPARSE_CLASS:
        shape, dtype = decode(spec["type_state"])
        rank = None if shape is None else len(shape)
        return Composite("sparse", [Dense((None, rank), _INT64), Dense((None,), dtype.code), Dense((rank,), _INT64)])
    if spec.get("type_spec_class") == _RAGGED_CLASS:
        shape, dtype, ragged_rank, splits_dtype = decode(spec["type_state"])
        values = Dense(None if shape is None else (None, *shape[ragged_rank + 1 :]), dtype.code)
        return Composite("ragged", [values, *(Dense((None,), splits_dtype.code) for _ in range(ragged_rank))])
    return Composite(spec.get("type_spec_class_name", "composite"), [])


def _decode_tensor(proto: Json) -> Array | Composite:
    code = proto.get("dtype", 0)
    if code not in DTYPES or code == BFLOAT16:
        return Composite("constant", [])
    dtype = DTYPES[code]
    shape = [size or 0 for size in decode_shape(proto.get("tensor_shape", {})) or ()]
    if "tensor_content" in proto:
        return np.frombuffer(base64.b64decode(proto["tensor_content"]), dtype).reshape(shape)
    listed: list[Any] = next((items for field, items in proto.items() if field.endswith("_val")), [])
    values: Array
    if code == STRING:
        values = np.array([base64.b64decode(item) for item in listed] or [b""], dtype)
    elif dtype == np.float16:
        values = np.array(listed or [0], np.uint16).view(dtype)
    elif dtype.kind == "c":
        values = np.array([float(item) for item in listed] or [0, 0]).view(complex).astype(dtype)
    else:
        values = np.array([float(item) if dtype.kind == "f" else int(item) for item in listed] or [0], dtype)
    # The last value stands for all the rest.
    return values.take(np.arange(np.prod(shape, dtype=int)), mode="clip").reshape(shape)


def places(structure: Any) -> Iterator[Dense]:
    """In the order of the function's flat inputs or outputs."""
    if isinstance(structure, Dense):
        yield structure
    elif isinstance(structure, Composite):
        if not structure.parts:
            raise UnimplementedError(f"the function takes or gives a {structure.kind}, which has no form in NumPy")
        yield from structure.parts
    elif isinstance(structure, Mapping | list | tuple):
        for item in structure.values() if isinstance(structure, Mapping) else structure:
            yield from places(item)


def fill(structure: Any, tensors: Iterator[Tensor] | Iterator[TensorSpec]) -> Any:
    """The structure with the next of `tensors` in each place."""
    if isinstance(structure, Dense):
        return next(tensors)
    if isinstance(structure, Composite):
        parts: list[Any] = [next(tensors) for _ in structure.parts]
        if structure.kind == "sparse":
            return SparseTensor(*parts)
        return RaggedTensor(parts[0], tuple(parts[1:])) if len(parts) > 1 else parts[0]
    if isinstance(structure, dict):
        return {key: fill(item, tensors) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        items = [fill(item, tensors) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    return structure
