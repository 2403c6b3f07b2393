"""Saved functions. TensorFlow traced each for some kinds of arguments, and a call takes the first trace that fits."""

import contextlib
import enum
import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from runnel import _native
from runnel._arrays import STRING, Array, convert, fits, is_exactly
from runnel._composites import ragged_parts
from runnel._origin import Reloadable
from runnel._structures import Composite, Dense, Json, decode, fill, places
from runnel.errors import ArgumentsError, InvalidArgumentError


class _Parameters:
    """Those of the Python function that was saved, from its FunctionSpec."""

    def __init__(self, spec: Json) -> None:
        saved = decode(spec.get("fullargspec", {}))
        names = list(saved.args) if saved else []
        defaults = saved.defaults if saved and saved.defaults else ()
        self.defaults: dict[str, Any] = dict(zip(reversed(names), reversed(defaults), strict=False))
        self.defaults |= getattr(saved, "kwonlydefaults", None) or {}
        self.positional = names[1:] if spec.get("is_method") or names[:1] == ["self"] else names

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Each argument by its name. Those of *args go by their positions."""
        bound = dict(zip(self.positional, args, strict=False))
        for position in range(len(bound), len(args)):
            bound[f"argument {position}"] = args[position]
        for name, value in kwargs.items():
            if name in bound:
                raise TypeError(f"the argument '{name}' is given twice")
            bound[name] = value
        return bound


class _MismatchError(Exception):
    """Why a trace does not take the arguments."""


class _Fit(enum.Enum):
    """How well arguments must fit a trace. Every trace is tried at one level before any is tried at the next."""

    EXACT = enum.auto()  # Arrays of the right types.
    SAME_KIND = enum.auto()  # What converts without a float becoming an integer, or a number a bool.
    ANY_NUMBERS = enum.auto()


_FITS = tuple(_Fit)


class _Matcher:
    """Finds the array for each place of a trace's arguments."""

    def __init__(self, fit: _Fit) -> None:
        self.fit = fit
        self.arrays: dict[Dense, Array] = {}

    def match(self, wanted: Any, given: Any, label: str) -> None:
        if isinstance(wanted, Dense):
            self.arrays[wanted] = self._array(wanted, given, label)
        elif isinstance(wanted, Composite):
            for part, value in zip(wanted.parts, self._parts(wanted, given, label), strict=True):
                self.match(part, value, label)
        elif isinstance(wanted, dict):
            if not isinstance(given, Mapping) or given.keys() != wanted.keys():
                raise _MismatchError(f"'{label}' must be a dict with the keys {list(wanted)}")
            for key, item in wanted.items():
                self.match(item, given[key], f"{label}[{key}]")
        elif isinstance(wanted, list | tuple):
            if not isinstance(given, list | tuple) or len(given) != len(wanted):
                raise _MismatchError(f"'{label}' must be a list or tuple of {len(wanted)}")
            for index, item in enumerate(wanted):
                self.match(item, given[index], f"{label}[{index}]")
        elif not _same_constant(wanted, given):
            raise _MismatchError(f"'{label}' must be {wanted!r}")

    def _array(self, wanted: Dense, given: Any, label: str) -> Array:
        try:
            array = self._converted(wanted.code, given, label)
        except InvalidArgumentError as error:
            raise _MismatchError(error.message) from None
        if not fits(array.shape, wanted.shape):
            raise _MismatchError(f"'{label}' must be {wanted}, but has the shape {list(array.shape)}")
        return array

    def _converted(self, code: int, given: Any, label: str) -> Array:
        array: Array
        if self.fit is _Fit.EXACT and code != STRING:
            if not hasattr(given, "__array__") or not is_exactly((array := np.asanyarray(given)).dtype, code):
                raise _MismatchError
            return array
        array = convert(given, code, label)
        if self.fit is _Fit.SAME_KIND and array.dtype.kind in "biu" and array.size:
            kind = np.asarray(given).dtype.kind
            if kind == "f" or (kind == "b") != (array.dtype.kind == "b"):
                raise _MismatchError
        return array

    @staticmethod
    def _parts(wanted: Composite, given: Any, label: str) -> list[Any]:
        if not wanted.parts:
            raise _MismatchError(f"'{label}' is a {wanted.kind}, which has no form in NumPy")
        with contextlib.suppress(AttributeError, TypeError):
            if wanted.kind == "sparse":
                return [given.indices, given.values, given.dense_shape]
            if len(parts := ragged_parts(given, len(wanted.parts) - 1)) == len(wanted.parts):
                return parts
        raise _MismatchError(f"'{label}' must be {wanted}")


def _same_constant(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, np.ndarray):
        return np.array_equal(wanted, given)
    return not getattr(given, "ndim", 0) and bool(wanted == given or (wanted != wanted and given != given))


class _Trace:
    """One concrete function."""

    def __init__(self, model: "_native.Model", name: str, parameters: _Parameters) -> None:
        saved = json.loads(_native.describe_function(model, name))
        self._model = model
        self._name = name
        self.inputs: tuple[Any, ...] = decode(saved.get("canonicalized_input_signature", {})) or ((), {})
        self.outputs = decode(saved.get("output_signature", {}))
        self.arguments = parameters.bind(*self.inputs)

    @functools.cached_property
    def input_places(self) -> list[Dense]:
        return list(places(self.inputs))

    @functools.cached_property
    def _labels(self) -> tuple[str, ...]:
        return tuple(place.name for place in self.input_places)

    @functools.cached_property
    def _call(self) -> "_native.Call":
        list(places(self.outputs))  # Refuses what cannot be returned, before anything runs.
        return _native.prepare_function(self._model, self._name)

    def match(self, given: dict[str, Any], defaults: dict[str, Any], fit: _Fit) -> list[Array]:
        matcher = _Matcher(fit)
        for name, value in given.items():
            # A trace may leave out the arguments that had their defaults.
            if name not in self.arguments and not (name in defaults and _same_constant(defaults[name], value)):
                raise _MismatchError(f"it takes no argument '{name}'")
        for name, wanted in self.arguments.items():
            if name not in given and name not in defaults:
                raise _MismatchError(f"the argument '{name}' is missing")
            matcher.match(wanted, given[name] if name in given else defaults[name], name)
        return [matcher.arrays[place] for place in self.input_places]

    def run(self, values: list[Any]) -> Any:
        results = _native.run(self._call, self._labels, tuple(values), None)
        return fill(self.outputs, iter(results))

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}={wanted!r}' for name, wanted in self.arguments.items())})"


class Function(Reloadable):
    """A saved `tf.function`."""

    def __init__(self, model: "_native.Model", name: str, traces: list[str], spec: Json) -> None:
        self.__name__ = name
        self._parameters = _Parameters(spec)
        self._traces = [_Trace(model, trace, self._parameters) for trace in traces]
        self._defaults = self._parameters.defaults

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._parameters.bind(args, kwargs)
        for fit in _FITS:
            reasons = []
            for trace in self._traces:
                try:
                    arrays = trace.match(given, self._defaults, fit)
                except _MismatchError as error:
                    reasons.append((trace, str(error)))
                else:
                    return trace.run(arrays)
        listed = "".join(f"\n  {self.__name__}{trace}: {reason}" for trace, reason in reasons)
        raise ArgumentsError(f"'{self.__name__}' was not saved for such arguments:{listed or ' it has no trace'}")

    def __repr__(self) -> str:
        return f"<saved function {' or '.join(f'{self.__name__}{trace}' for trace in self._traces) or self.__name__}>"


class ConcreteFunction(Function):
    """A function that was saved as one trace. It also takes its tensors flat, by position or by their own names."""

    def __init__(self, model: "_native.Model", name: str, saved: Json) -> None:
        super().__init__(model, name, [saved["concrete_function_name"]], saved.get("function_spec", {}))
        self._keywords: list[str] = saved.get("argument_keywords", [])
        self._trace = trace = self._traces[0]
        # What is no tensor has only one possible value.
        self._defaults |= {key: wanted for key, wanted in trace.arguments.items() if not any(places(wanted))}
        self.structured_input_signature = fill(trace.inputs, (place.spec() for place in places(trace.inputs)))
        self.structured_outputs = fill(trace.outputs, (place.spec() for place in places(trace.outputs)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arrays = self._trace.match(self._parameters.bind(args, kwargs), self._defaults, _Fit.ANY_NUMBERS)
        except _MismatchError as error:
            named = self._keywords[len(args) :]
            if len(args) > len(self._keywords) or set(named) != kwargs.keys():
                raise ArgumentsError(f"{self.__name__}{self._trace}: {error}") from None
            flat = dict(zip(self._keywords, [*args, *(kwargs[name] for name in named)], strict=True))
            arrays = self._match_flat(flat)
        return self._trace.run(arrays)

    def _match_flat(self, flat: dict[str, Any]) -> list[Array]:
        matcher = _Matcher(_Fit.ANY_NUMBERS)
        try:
            for place, (name, value) in zip(self._trace.input_places, flat.items(), strict=True):
                matcher.match(place, value, name)
        except _MismatchError as error:
            raise ArgumentsError(f"{self.__name__}{self._trace}: {error}") from None
        return list(matcher.arrays.values())
