"""Columns of a table in, columns out: the part of `runnel.spark` that needs no Spark."""

import collections
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from runnel import _native
from runnel._arrays import Array, TensorSpec
from runnel._mixing import MixingWatch
from runnel._signatures import Signature
from runnel.errors import InvalidArgumentError

# Spark has no unsigned integers and no halves, and predict_batch_udf no bools.
_WIDER = {"bool": "int8", "uint8": "int16", "uint16": "int32", "uint32": "int64", "float16": "float32"}


def result_type(spec: TensorSpec) -> np.dtype[Any]:
    if spec.dtype is None or spec.dtype.kind == "c" or spec.dtype == np.uint64:
        raise InvalidArgumentError(f"no column can hold '{spec.name}', {spec!r}; choose others with outputs=[...]")
    return np.dtype(_WIDER.get(spec.dtype.name, spec.dtype))


def _dense(cell: Any) -> Array:
    """Arrays of arrays arrive as arrays of objects."""
    if isinstance(cell, np.ndarray) and cell.dtype == object and cell.size and isinstance(cell[0], np.ndarray | list):
        return np.stack([_dense(item) for item in cell])
    return np.asarray(cell, object if isinstance(cell, str | bytes) else None)


def _shaped(batch: Array, spec: TensorSpec) -> Array:
    """Flat rows get the input's shape, where that leaves at most one size open."""
    if spec.shape is None or batch.ndim == len(spec.shape) or batch.ndim > 2:
        return batch
    known = math.prod(size for size in spec.shape[1:] if size is not None)
    count = math.prod(batch.shape[1:])
    open_sizes = spec.shape[1:].count(None)
    if open_sizes > 1 or known == 0 or (count % known if open_sizes else count != known):
        raise InvalidArgumentError(f"a row has {count} values for the input '{spec.name}', which is {spec!r}")
    return batch.reshape([len(batch), *(count // known if size is None else size for size in spec.shape[1:])])


class RowScorer:
    """Runs a signature on rows. Each result is a value or a flat array for each row.

    If it `watches`, rows run one at a time once a sample shows that they depend on each other, and from the start if
    the model changes a variable, which running a sample would change again.
    """

    def __init__(self, signature: Signature, outputs: list[str] | None, watches: bool = True) -> None:
        self._watch = MixingWatch(self._run, _native.ops(signature._model)) if watches else None
        self._signature = signature
        all_inputs = signature.structured_input_signature[1]
        self.inputs = [all_inputs[name] for name in signature._required or all_inputs]
        for name in outputs or ():
            if name not in signature.structured_outputs:
                raise InvalidArgumentError(f"there is no output '{name}' in {signature!r}")
        self.outputs = [signature.structured_outputs[name] for name in outputs or signature.structured_outputs]
        for spec in self.inputs + self.outputs:
            if spec.shape is not None and spec.shape[:1] not in ((None,), (1,)):
                raise InvalidArgumentError(f"'{spec.name}' is {spec!r}, whose first size cannot count the rows")
        if not self.inputs:
            raise InvalidArgumentError(f"{signature!r} has no input for a column to give")
        self._one_at_a_time = any(spec.shape and spec.shape[0] == 1 for spec in self.inputs) or (
            watches and _native.may_change_state(*signature._origin, signature.name)
        )

    def __call__(self, columns: Sequence[Array]) -> dict[str, Array] | list[dict[str, Any]]:
        """Gives columns if the rows could run together, and otherwise rows."""
        nested = [column.dtype == object and isinstance(column[0], np.ndarray | list) for column in columns]
        cells = [[_dense(cell) for cell in c] if deep else c for c, deep in zip(columns, nested, strict=True)]
        shapes = [[cell.shape for cell in column] for column in cells if isinstance(column, list)]
        count = len(columns[0])
        groups: dict[Any, list[int]] = collections.defaultdict(list)
        for row, key in enumerate(range(count) if self._one_at_a_time else zip(*shapes, strict=True)):
            groups[key].append(row)
        if len(groups) <= 1:
            results = self._run_watched([np.array(column) for column in cells])
            return self(columns) if results is None else results

        rows: list[dict[str, Any]] = [{} for _ in range(count)]
        for group in groups.values():
            batches = [np.array([c[row] for row in group]) if isinstance(c, list) else c[group] for c in cells]
            results = self._run_watched(batches)
            if results is None:
                return self(columns)
            for name, values in results.items():
                for row, value in zip(group, values, strict=True):
                    rows[row][name] = value
        return rows

    def _run_watched(self, batches: list[Array]) -> dict[str, Array] | None:
        """Gives None if the rows are to run again, one at a time."""
        results = self._run(batches)
        if len(batches[0]) == 1 or self._watch is None or not self._watch.mixes(batches, results):
            return results
        warnings.warn("rows get other results in a batch than alone, so they now run one at a time", stacklevel=1)
        self._one_at_a_time = True
        return None

    def _run(self, batches: list[Array]) -> dict[str, Array]:
        count = len(batches[0])
        results = self._signature(**{s.name: _shaped(b, s) for s, b in zip(self.inputs, batches, strict=True)})
        columns = {}
        for spec in self.outputs:
            values = np.asarray(results[spec.name], result_type(spec))
            if count == 1 and spec.shape is None and values.shape[:1] != (1,):  # It was squeezed.
                values = values[np.newaxis]
            if values.shape[:1] != (count,):
                raise InvalidArgumentError(f"for {count} rows the output '{spec.name}' has the shape {values.shape}")
            if values.dtype == object:
                values = np.frompyfunc(bytes.decode, 1, 1)(values)
            columns[spec.name] = values if spec.shape and len(spec.shape) == 1 else values.reshape(count, -1)
        return columns
