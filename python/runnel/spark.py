"""A model as a function of Spark's columns. This module needs PySpark, pandas and PyArrow."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from pyspark import TaskContext
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column, functions, types

from runnel._batches import RowScorer, result_type
from runnel._model import Model, Path, load

_DEFAULT_BATCH = 1024
_COLUMN_TYPES = {
    "bool": types.BooleanType(),
    "int8": types.ByteType(),
    "int16": types.ShortType(),
    "int32": types.IntegerType(),
    "int64": types.LongType(),
    "float32": types.FloatType(),
    "float64": types.DoubleType(),
    "object": types.StringType(),
}


class ModelFunction:
    """Takes a column for each input, by keyword or alone, and gives a struct with a field for each output."""

    def __init__(self, inputs: list[str], return_type: types.StructType, predict: Callable[..., Column]) -> None:
        self.inputs = inputs
        self.return_type = return_type
        self._predict = predict

    def __call__(self, /, *only: Column | str, **columns: Column | str) -> Column:
        if len(only) == len(self.inputs) == 1 and not columns:
            columns = {self.inputs[0]: only[0]}
        elif only or columns.keys() != set(self.inputs):
            raise TypeError(f"give a column for each of {self.inputs}, by its name")
        given = [functions.col(c) if isinstance(c := columns[name], str) else c for name in self.inputs]
        # On the way to NumPy a null becomes NaN, so a further column says which input, if any, is one.
        null = functions.coalesce(
            *(functions.when(column.isNull(), i) for i, column in enumerate(given)), functions.lit(-1)
        )
        return self._predict(null, *given).cast(self.return_type)


def udf(
    path: Path,
    signature: str | None = None,
    *,
    outputs: list[str] | None = None,
    batch_size: int | None = None,
    **options: Any,
) -> ModelFunction:
    """Makes a function of a model's signature. Each Python worker loads the model once.

    Args:
        path: The model, which the driver and every executor must find there.
        signature: By default `signatures.default`.
        outputs: Those to return; by default all.
        batch_size: The most rows for one call of the model. By default that is 1,024, unless rows turn out to
            depend on each other.
        **options: As for `runnel.load`. `threads` is by default the task's cores, `spark.task.cpus`.
    """
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size is {batch_size}, but must be at least 1")
    model = load(path, **options)
    origin = model._origin

    def scorer_of(model: Model, *, watches: bool) -> RowScorer:
        chosen = model.signatures.default if signature is None else model.signatures[signature]
        return RowScorer(chosen, outputs, watches=watches)

    scorer = scorer_of(model, watches=False)  # The driver only reads its inputs and outputs.
    inputs = [spec.name for spec in scorer.inputs]

    def make_predict() -> Callable[..., Any]:
        task = TaskContext.get()
        own = Model(origin._replace(threads=origin.threads or (task.cpus() if task else 0)))
        scorer = scorer_of(own, watches=batch_size is None)

        def predict(null: Any, *columns: Any) -> Any:
            if null.max() >= 0:
                raise ValueError(f"the column for the input '{inputs[null.max()]}' has a null; drop or fill those")
            return scorer(columns)

        # Spark counts the parameters.
        parameters = [inspect.Parameter(f"_{i}", inspect.Parameter.POSITIONAL_ONLY) for i in range(len(inputs) + 1)]
        vars(predict)["__signature__"] = inspect.Signature(parameters)
        return predict

    def struct(type_of: Callable[[Any], np.dtype[Any]]) -> types.StructType:
        fields = types.StructType()
        for spec in scorer.outputs:
            element = _COLUMN_TYPES[type_of(spec).name]
            fields.add(spec.name, element if spec.shape and len(spec.shape) == 1 else types.ArrayType(element))
        return fields

    # Without shapes Spark passes the columns as they are, so their rows may differ in length.
    predict = predict_batch_udf(
        make_predict,
        return_type=struct(result_type),
        batch_size=batch_size or _DEFAULT_BATCH,
        input_tensor_shapes=[None] * (len(inputs) + 1),
    )
    # Bools travel as bytes, since that function has none.
    return ModelFunction(inputs, struct(lambda spec: spec.dtype if spec.dtype == bool else result_type(spec)), predict)
