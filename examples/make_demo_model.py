#!/usr/bin/env python3
"""Trains a small Keras classifier of shapes that this script draws, and exports it as demo_model/.

Needs TensorFlow 2.19 with Keras 3. The model takes grey 32x32 images with values from 0 to 255, and gives the
probability of each line of labels.txt.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

LABELS = ["circle", "square", "triangle", "cross"]
SIDE = 32
FOLDER = Path(__file__).parent / "demo_model"


def draw(label: str, random: np.random.Generator) -> NDArray[np.uint8]:
    """A noisy picture of the shape, at a random place, size, tilt and brightness."""
    rows, columns = np.mgrid[:SIDE, :SIDE] - random.uniform(13, SIDE - 13, (2, 1, 1))
    point = (columns + 1j * rows) * np.exp(1j * random.uniform(-0.3, 0.3)) / random.uniform(7, 12)
    x, y = np.abs(point.real), point.imag
    inside = {
        "circle": np.abs(point) < 1,
        "square": np.maximum(x, np.abs(y)) < 0.85,
        "triangle": (y < 0.8) & (1.8 * x < y + 1),
        "cross": (np.maximum(x, np.abs(y)) < 1) & (np.minimum(x, np.abs(y)) < 0.3),
    }[label]
    pixels = np.where(inside, random.uniform(150, 255), random.uniform(0, 70)) + random.normal(0, 10, inside.shape)
    return np.asarray(pixels.clip(0, 255)[..., np.newaxis], np.uint8)


def examples(count: int, random: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    classes = random.integers(len(LABELS), size=count)
    return np.array([draw(LABELS[i], random) for i in classes], np.float32), classes


def main() -> None:
    keras.utils.set_random_seed(1)
    random = np.random.default_rng(1)
    layers = keras.layers
    image = keras.Input((SIDE, SIDE, 1), name="image")
    features = layers.Rescaling(1 / 255)(image)
    for filters in (8, 16, 32):
        features = layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu")(features)
    features = layers.GlobalMaxPooling2D()(features)
    model = keras.Model(image, {"probabilities": layers.Dense(len(LABELS), activation="softmax")(features)})
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(*examples(4000, random), validation_data=examples(500, random), batch_size=64, epochs=6, verbose=2)

    shutil.rmtree(FOLDER, ignore_errors=True)
    model.export(FOLDER, verbose=False)
    (FOLDER / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    (FOLDER / "sample.png").write_bytes(tf.io.encode_png(draw("triangle", random)).numpy())


if __name__ == "__main__":
    main()
