"""Exports each benchmark model that FOLDER lacks, with seeded weights, as a SavedModel and for ONNX Runtime.

A model's bench.txt has the lines "fetch TENSOR" and "feed TENSOR FILE DTYPE RANK DIMENSION...".
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from models import MODELS, VOCABULARY
from numpy.typing import NDArray

# tf2onnx 1.16 has no Erfc.
NOT_CONVERTIBLE = {"bert"}


def random_inputs(model: keras.Model, batch: int, rng: np.random.Generator) -> list[NDArray[np.generic]]:
    return [
        rng.integers(0, VOCABULARY, (batch, *spec.shape[1:]), "int32")
        if spec.dtype == "int32"
        else rng.random((batch, *spec.shape[1:]), "float32")
        for spec in model.inputs
    ]


def make_realistic(model: keras.Model, rng: np.random.Generator) -> None:
    """Fills the zero biases and fits the batch-norm statistics, so that activations keep a usual size."""
    for weight in model.weights:
        if weight.name in ("bias", "beta"):
            weight.assign(weight + rng.normal(0, 0.05, weight.shape).astype("float32"))
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        model(random_inputs(model, 2, rng)[0], training=True)


def export(name: str, folder: Path) -> None:
    keras.utils.set_random_seed(1)
    rng = np.random.default_rng(1)
    model, batch = MODELS[name]()
    make_realistic(model, rng)
    model.export(str(folder), verbose=False)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
    # No model has two inputs of one type.
    inputs = {tf.as_dtype(info.dtype).name: info for info in signature.inputs.values()}
    lines = [f"fetch {info.name}" for info in signature.outputs.values()]
    for number, array in enumerate(random_inputs(model, batch, rng)):
        (folder / f"input{number}.bin").write_bytes(array.tobytes())
        info = inputs[array.dtype.name]
        lines.append(f"feed {info.name} input{number}.bin {info.dtype} {array.ndim} {' '.join(map(str, array.shape))}")
    (folder / "bench.txt").write_text("\n".join(lines) + "\n")


def convert(folder: Path) -> None:
    # tf2onnx 1.16 uses this table, which NumPy 2 has dropped.
    vars(np)["cast"] = {dtype: dtype for dtype in (np.uint8, np.int32, np.int64, np.float32)}
    from tf2onnx import convert as converter

    sys.argv = ["tf2onnx", "--saved-model", str(folder), "--signature_def", "serving_default", "--opset", "17"]
    sys.argv += ["--output", str(folder / "model.onnx")]
    converter.main()


def main(root: Path) -> None:
    for name in MODELS:
        if not (root / name / "bench.txt").exists():
            export(name, root / name)
        if name not in NOT_CONVERTIBLE and not (root / name / "model.onnx").exists():
            convert(root / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
