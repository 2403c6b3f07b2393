"""Inputs for cases. They have few digits, so that the recorded files stay short."""

import itertools
import math
import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NAN, INF = math.nan, math.inf
_seeds = itertools.count()


def restart_seeds() -> None:
    """Called before each case, so that adding one leaves the inputs of the others as they are."""
    global _seeds
    _seeds = itertools.count()


def typed(dtype: str, values: Any) -> Array:
    """Takes NumPy's names of types, "string", and the quantized types such as "quint8"."""
    if dtype == "string":
        encode = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)
        return np.asarray(encode(np.array(values, object)), object)
    if dtype.startswith("q"):
        return np.array(values, dtype[1:]).view([(dtype, dtype[1:])])
    return np.array(values, dtype)


def f32(values: Any) -> Array:
    return typed("float32", values)


def f64(values: Any) -> Array:
    return typed("float64", values)


def i32(values: Any) -> Array:
    return typed("int32", values)


def i64(values: Any) -> Array:
    return typed("int64", values)


def ints(*shape: int, low: int = -9, high: int = 9, dtype: str = "int32") -> Array:
    """Random whole numbers from `low` to `high`, both included."""
    draw = random.Random(next(_seeds)).random
    return typed(dtype, [low + int(draw() * (high - low + 1)) for _ in range(math.prod(shape))]).reshape(shape)


def reals(*shape: int, low: float = -2, high: float = 2, dtype: str = "float32") -> Array:
    """Random hundredths."""
    return typed(dtype, ints(*shape, low=round(low * 100), high=round(high * 100)) / 100)


def positive(*shape: int, dtype: str = "float32") -> Array:
    return reals(*shape, low=0.1, dtype=dtype)


def ties(*shape: int) -> Array:
    """Random floats of which many are equal."""
    return ints(*shape, low=-2, high=2, dtype="float32")


def complexes(*shape: int, dtype: str = "complex64") -> Array:
    return typed(dtype, reals(*shape, dtype="float64") + 1j * reals(*shape, dtype="float64"))


def counting(*shape: int, dtype: str = "int32") -> Array:
    """1, 2, 3 and so on, which shows where each element went."""
    return typed(dtype, range(1, math.prod(shape) + 1)).reshape(shape)


def empty(*shape: int, dtype: str = "float32") -> Array:
    return typed(dtype, []).reshape(shape or (0,))


EDGES = f32([NAN, INF, -INF, 0.0, -0.0, 1, -1])
