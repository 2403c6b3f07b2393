"""Writes the SavedModels in models/, which the tests load. Only this script needs TensorFlow."""

import collections
import os
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

Pair = collections.namedtuple("Pair", ["second", "first"])
FLOATS = tf.TensorSpec([None], tf.float32)
STRINGS = tf.TensorSpec([None], tf.string)


class Scale(tf.Module):
    def __init__(self, factor):
        self.factor = tf.Variable(factor, name="factor")

    @tf.function(input_signature=[FLOATS])
    def __call__(self, x):
        return x * self.factor


class Objects(tf.Module):
    """Most of its state is used by no signature."""

    def __init__(self):
        self.bias = tf.Variable([10.0, 20.0], name="bias")
        self.count = tf.Variable(5, dtype=tf.int64, trainable=False, name="count")
        self.layers = [Scale(2.0), Scale(3.0)]
        self.named = {"half": Scale(0.5), "pair": (Scale(7.0), self.layers[0])}
        self.offset = tf.constant([0.25, 0.5])
        self.words = tf.saved_model.Asset("words.txt")
        lines = tf.lookup.TextFileInitializer(self.words, tf.string, -2, tf.int64, -1)
        self.vocabulary = tf.lookup.StaticHashTable(lines, -1)
        self.ages = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.ages.insert(["ada"], tf.constant([36], tf.int64))
        self.concrete = tf.function(lambda a, b, scale: (a - b) * scale).get_concrete_function(FLOATS, FLOATS, 2.0)

    @tf.function
    def __call__(self, x, training=False):
        return x * 0 if training else x + x

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def serve(self, x):
        return x + self.bias + self.offset

    @tf.function
    def nested(self, inputs, pair, *, mode="sum"):
        total = inputs["z"] + 10 * inputs["a"][0] + 100 * inputs["a"][1]
        return {"z": [total if mode == "sum" else -total, None], "a": Pair(pair.second, pair.first + 1)}

    @tf.function
    def shifted(self, x, by=tf.constant([1.0, 2.0])):  # noqa: B008
        return x + by

    @tf.function
    def total(self, *values, **named):
        return tf.add_n(list(values)) - named["minus"]

    @tf.function(input_signature=[])
    def step(self):
        self.count.assign_add(1)

    @tf.function(input_signature=[STRINGS])
    def look_up(self, words):
        return self.vocabulary.lookup(words), self.ages.lookup(words)

    @tf.function(input_signature=[])
    def read_words(self):
        return tf.io.read_file(self.words)

    @tf.function(input_signature=[STRINGS])
    def split(self, texts):
        words = tf.strings.split(texts)
        return words, words.to_sparse()

    @tf.function(
        input_signature=[tf.RaggedTensorSpec([None, None], tf.int32), tf.SparseTensorSpec([None, None], tf.int32)]
    )
    def row_sums(self, ragged, sparse):
        return tf.reduce_sum(ragged, 1), tf.sparse.to_dense(sparse)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)])
    def count_to(self, limit):
        one = tf.constant(1, tf.int64)
        return tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, x * 3 % 7), (one * 0, one))

    @tf.function(input_signature=[STRINGS, tf.TensorSpec([None, 2], tf.int64), FLOATS])
    def mixed(self, word, ids, weight):
        grid = tf.cast(ids[:, :, None] * ids[:, None, :], tf.float32) * weight[:, None, None]
        return {"shout": word + "!", "sum": tf.reduce_sum(ids, 1), "grid": grid}


class OwnRun(tf.Module):
    @tf.function(input_signature=[FLOATS])
    def run(self, x):
        return -x


class Tally(tf.Module):
    def __init__(self):
        self.total = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def add(self, x):
        self.total.assign_add(tf.reduce_sum(x))
        return x

    @tf.function(input_signature=[tf.TensorSpec([None, 1], tf.int32)])
    def spell(self, codes):
        return tf.where(codes[:, 0] == 400, b"a", b"\xc8")


class Kinds(tf.Module):
    def __init__(self):
        self.pair = Pair(tf.Variable(2), tf.Variable(1))

    @tf.function
    def type_of(self, x):
        return tf.constant(x.dtype.name)

    @tf.function(input_signature=[FLOATS])
    def square_to_100(self, x):
        return tf.while_loop(lambda x: tf.reduce_min(x) < 100, lambda x: [x * x], [x])[0]


def main():
    models = Path(__file__).resolve().parent / "models"
    shutil.rmtree(models, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("words.txt").write_text("red\ngreen\nblue\n")
        model = Objects()
        model.__call__.get_concrete_function(FLOATS)
        model.__call__.get_concrete_function(FLOATS, True)
        model.__call__.get_concrete_function(tf.TensorSpec([None], tf.int32))
        model.__call__.get_concrete_function(tf.TensorSpec([], tf.string))
        scalar = tf.TensorSpec([], tf.float32)
        for mode in ("sum", "negative"):
            model.nested.get_concrete_function({"z": scalar, "a": [scalar, scalar]}, Pair(scalar, scalar), mode=mode)
        model.shifted.get_concrete_function(FLOATS)
        model.total.get_concrete_function(scalar, scalar, minus=scalar)
        signatures = {"serving_default": model.serve, "mixed": model.mixed, "split": model.split}
        tf.saved_model.save(model, str(models / "objects"), signatures)
        tf.saved_model.save(OwnRun(), str(models / "own_run"))
        tally = Tally()
        tf.saved_model.save(tally, str(models / "tally"), {"add": tally.add, "spell": tally.spell})
        kinds = Kinds()
        for dtype in (tf.bfloat16, tf.qint32, tf.float64, tf.float32, tf.int32):
            kinds.type_of.get_concrete_function(tf.TensorSpec(None, dtype))
        tf.saved_model.save(kinds, str(models / "kinds"), kinds.square_to_100)
    for fingerprint in models.glob("*/fingerprint.pb"):
        fingerprint.unlink()


if __name__ == "__main__":
    main()
