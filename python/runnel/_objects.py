"""The objects that were saved with a model, each rebuilt when it is first used."""

import functools
import json
from typing import Any

import numpy as np

from runnel import _native
from runnel._arrays import DTYPES, Array, Tensor, convert, fits
from runnel._functions import ConcreteFunction, Function
from runnel._origin import Origin, Reloadable
from runnel._structures import Composite, Json, decode, decode_shape
from runnel.errors import InvalidArgumentError


class Variable(Reloadable, np.lib.mixins.NDArrayOperatorsMixin):
    """One of the model's variables. Its functions and signatures see what is assigned."""

    def __init__(self, model: "_native.Model", number: int, saved: Json) -> None:
        self.name = saved.get("name", "Variable") + ":0"
        self.shape = decode_shape(saved.get("shape", {}))
        self.trainable: bool = saved.get("trainable", False)
        self._code: int = saved.get("dtype", 0)
        self.dtype = DTYPES.get(self._code)
        self._model = model
        self._number = number

    @functools.cached_property
    def _read(self) -> "_native.Call":
        return _native.prepare_read(self._model, self._number)

    @functools.cached_property
    def _assign(self) -> "_native.Call":
        return _native.prepare_assign(self._model, self._number)

    def read_value(self) -> Tensor:
        return _native.run(self._read, (), (), None)[0]

    value = read_value

    def numpy(self) -> Any:
        return self.read_value().numpy()

    def assign(self, value: Any) -> "Variable":
        array = convert(value, self._code, self.name)
        if not fits(array.shape, self.shape):
            raise InvalidArgumentError(f"'{self.name}' has the shape {self.shape}, but is given {array.shape}")
        _native.run(self._assign, (self.name,), (array,), None)
        return self

    def assign_add(self, delta: Any) -> "Variable":
        """Reads and then assigns, so it is not for several threads at once."""
        return self.assign(self.read_value() + convert(delta, self._code, self.name))

    def assign_sub(self, delta: Any) -> "Variable":
        return self.assign(self.read_value() - convert(delta, self._code, self.name))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read_value(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(place, Variable) for place in kwargs.get("out", ())):
            return NotImplemented
        values = (item.read_value() if isinstance(item, Variable) else item for item in inputs)
        return getattr(ufunc, method)(*values, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.read_value()[key]

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __int__(self) -> int:
        return int(self.read_value())

    def __float__(self) -> float:
        return float(self.read_value())

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} shape={self.shape} dtype={self.dtype}>"


class Asset:
    """A file that was saved with the model."""

    def __init__(self, asset_path: Tensor) -> None:
        self.asset_path = asset_path


class SavedObject(Reloadable):
    """A module, a layer or any other object, with the attributes that were saved."""

    def __init__(self, graph: "ObjectGraph", name: str, children: dict[str, int]) -> None:
        self._saved = (graph, name, children)

    def __getattr__(self, name: str) -> Any:
        graph, own_name, children = vars(self).get("_saved", (None, "", {}))
        if name not in children:
            raise AttributeError(f"'{own_name}' was saved without an attribute '{name}'", name=name, obj=self)
        return graph.find(children[name], name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._saved[2]]

    def __repr__(self) -> str:
        return f"<saved object {self._saved[1]!r}>"


class CallableObject(SavedObject):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        graph, name, children = self._saved
        return graph.find(children["__call__"], name)(*args, **kwargs)


def composite_outputs(model: "_native.Model", signature: str) -> dict[str, Composite]:
    """Those of a signature's outputs, by name, as far as the object graph knows of it."""
    signatures = dict(_native.children(model, 0)).get("signatures", -1)
    number = dict(_native.children(model, signatures)).get(signature)
    if number is None:
        return {}
    name = (
        json.loads(_native.describe_object(model, number))
        .get("bare_concrete_function", {})
        .get("concrete_function_name")
    )
    outputs = decode(json.loads(_native.describe_function(model, name)).get("output_signature", {})) if name else None
    named = outputs if isinstance(outputs, dict) else {}
    return {name: output for name, output in named.items() if isinstance(output, Composite) and output.parts}


class ObjectGraph:
    def __init__(self, model: "_native.Model", origin: Origin) -> None:
        self._model = model
        self._origin = origin
        self._objects: dict[int, Any] = {}

    def find(self, number: int, name: str) -> Any:
        """The same Python object each time. `name` is only for messages."""
        if number not in self._objects:
            rebuilt = self._rebuild(number, name)
            if isinstance(rebuilt, Reloadable):
                rebuilt._address = (self._origin, number, name)
            self._objects.setdefault(number, rebuilt)
        return self._objects[number]

    def _rebuild(self, number: int, name: str) -> Any:
        saved = json.loads(_native.describe_object(self._model, number))
        if "variable" in saved:
            return Variable(self._model, number, saved["variable"])
        if "function" in saved:
            function = saved["function"]
            return Function(
                self._model, name, function.get("concrete_functions", []), function.get("function_spec", {})
            )
        if "bare_concrete_function" in saved:
            return ConcreteFunction(self._model, name, saved["bare_concrete_function"])
        if "constant" in saved or "asset" in saved:
            [value] = _native.run(_native.prepare_read(self._model, number), (), (), None)
            return Asset(value) if "asset" in saved else value

        children = dict(_native.children(self._model, number))
        kind = saved.get("user_object", {}).get("identifier")
        if kind in ("trackable_dict_wrapper", "signature_map"):
            return {key: self.find(child, key) for key, child in children.items()}
        if kind == "trackable_tuple_wrapper":  # A named tuple has each item under its field's name too.
            children = {key: child for key, child in children.items() if key.isdecimal()}
        if kind in ("trackable_list_wrapper", "trackable_tuple_wrapper") and all(key.isdecimal() for key in children):
            # Items that could not be saved leave gaps.
            items: list[Any] = [None] * (max(map(int, children), default=-1) + 1)
            for key, child in children.items():
                items[int(key)] = self.find(child, f"{name}[{key}]")
            return items if kind == "trackable_list_wrapper" else tuple(items)
        return (CallableObject if "__call__" in children else SavedObject)(self, name, children)
