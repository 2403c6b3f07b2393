"""Python's values as the arrays that a model takes, and the arrays that it gives."""

import functools
import numbers
from typing import Any, NamedTuple

import numpy as np

from runnel.errors import InvalidArgumentError, UnimplementedError

Array = np.ndarray[Any, np.dtype[Any]]

STRING = 7
BFLOAT16 = 14
_QUANTIZED = {11, 12, 13, 15, 16}
# By DataType. Quantized types appear as their integers, and bfloat16 as float32.
_NAMES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", STRING: "O", 8: "c8", 9: "i8", 10: "?", 11: "i1"}
_NAMES |= {12: "u1", 13: "i4", BFLOAT16: "f4", 15: "i2", 16: "u2", 17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8"}
DTYPES = {code: np.dtype(name) for code, name in _NAMES.items()}


def is_exactly(dtype: np.dtype[Any], code: int) -> bool:
    """Whether it is that DataType, in either byte order, and not just what stands in for it."""
    if code == BFLOAT16:
        return dtype.name == "bfloat16"
    wanted = None if code in _QUANTIZED else DTYPES.get(code)
    return wanted is not None and (dtype if dtype.isnative else dtype.newbyteorder()) == wanted


class TensorShape(tuple[Any, ...]):
    """A tuple of sizes, with the methods that TensorFlow's programs call on one."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[Any]:
        return list(self)


Shape = TensorShape | None


class TensorSpec(NamedTuple):
    """What an input takes or an output gives. None is an open size or rank, or a type that NumPy lacks."""

    shape: Shape
    dtype: np.dtype[Any] | None
    name: str

    def __repr__(self) -> str:
        shape = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{'string' if self.dtype == DTYPES[STRING] else self.dtype}[{shape}]"


def fits(shape: tuple[int, ...], wanted: tuple[int | None, ...] | None) -> bool:
    if wanted is None or shape == wanted:
        return True
    return len(shape) == len(wanted) and all(want in (None, size) for size, want in zip(shape, wanted, strict=True))


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """A result: an ordinary array that also has TensorFlow's `numpy()`, as do its parts and elements."""

    def numpy(self) -> Any:
        """The same memory as a plain array, or the only element if there are no dimensions."""
        plain = self.view(np.ndarray)
        return plain if plain.ndim else plain[()]

    @property
    def shape(self) -> TensorShape:
        return TensorShape(super().shape)

    @shape.setter
    def shape(self, sizes: Any) -> None:
        vars(np.ndarray)["shape"].__set__(self, sizes)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item if isinstance(item, np.ndarray) else _element(item)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # Left to itself, NumPy gives a subclass's sum as an array without dimensions.
        return array.view(Tensor) if array.ndim else _element(np.asarray(array)[()])

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __str__(self) -> str:
        return str(self.view(np.ndarray))


@functools.cache
def _with_numpy_method(base: type[Any]) -> type[Any]:
    plain = (lambda self: b"" + self) if base is bytes else (lambda self: np.asarray(self)[()])
    members = {"__slots__": (), "numpy": plain, "__reduce__": lambda self: (_element, (plain(self),))}
    return type(base.__name__, (base,), members)


def _element(item: Any) -> Any:
    # NumPy's two bools can have no subclass.
    kind: type = type(item)
    return _with_numpy_method(kind)(item) if kind is bytes or kind in _NUMBERS else item


_NUMBERS = {dtype.type for dtype in DTYPES.values() if dtype.kind in "iufc"}


def string_array(strings: tuple[bytes, ...], shape: tuple[int, ...]) -> Tensor:
    return np.array(strings, dtype=object).reshape(shape).view(Tensor)


def convert(value: Any, code: int, label: str) -> Array:
    """A contiguous, aligned array for that DataType. Floats are rounded, but no other value is ever changed."""
    dtype = DTYPES.get(code)
    if dtype is None:
        raise UnimplementedError(f"the input '{label}' is of a type that NumPy lacks (DataType {code})")
    try:
        if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
            raise ValueError("some of its elements are masked; fill those")
        return np.require(_strings(value) if code == STRING else _numbers(value, dtype), dtype, ["C", "A"])
    except (TypeError, ValueError, ArithmeticError) as error:
        wanted = "strings" if code == STRING else dtype
        raise InvalidArgumentError(f"the input '{label}' takes {wanted}: {error}") from None


def _strings(value: Any) -> Array:
    # As objects, since NumPy's own strings drop the zeros at their ends.
    array = np.array(_frozen(value), dtype=object)
    for kind in set(map(type, array.flat)):
        if issubclass(kind, list | tuple | np.ndarray):
            raise ValueError("its rows differ in length")
        if not issubclass(kind, str | bytes):
            raise TypeError(f"it is given {kind.__name__}, not str or bytes")
    return array


def _frozen(value: Any) -> Any:
    """NumPy would take a bytearray for a row of numbers, and keep a tensor without dimensions as an element."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str | bytes) else _frozen(item) for item in value]
    return np.asarray(value, object)[()] if hasattr(value, "__array__") else value


def _numbers(value: Any, dtype: np.dtype[Any]) -> Array:
    array = np.asarray(value)
    if array.dtype.kind == "O":  # A column of pandas, decimals, or integers of more than 64 bits.
        value = array.tolist()
        array = np.asarray(value)
    if array.dtype == dtype or array.size == 0:
        return array
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # The narrow types of ml_dtypes.
        array = array.astype(np.float32)
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf") and not _has_number_objects(array):
        given = "text" if array.dtype.kind in "SUT" else repr(array.flat[0]) if array.size == 1 else array.dtype
        raise TypeError(f"it is given {given}")
    if dtype.kind in "fc":
        return _rounded(array, dtype)
    if array.dtype.kind == "f" and isinstance(value, list | tuple):
        array = np.array(value, dtype=object)  # NumPy has rounded any large integers among them.
    elif array.dtype.kind == "f":
        array = array.astype(np.promote_types(array.dtype, np.float32), copy=False)  # Halves cannot hold every integer.
    with np.errstate(invalid="ignore"):
        exact = array.astype(dtype)
    # A cast that wraps round comes back to the same bits, but changes the sign.
    wrong = np.asarray((exact.astype(array.dtype) != array) | ((exact < 0) != (array < 0)))
    if wrong.any():
        raise ValueError(f"{array[wrong].flat[0]} is not one of its values")
    return exact


def _has_number_objects(array: Array) -> bool:
    return array.dtype.kind == "O" and all(isinstance(item, numbers.Number) for item in array.flat)


def _rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    try:
        with np.errstate(over="raise", under="ignore"):
            return array.astype(dtype, order="C")
    except FloatingPointError:
        raise ValueError("a value is too large for that type") from None
