#!/usr/bin/env python3
"""Writes model.pb, a frozen graph with seeded weights that doubles the size of RGB frames. Needs TensorFlow."""

from pathlib import Path

import numpy as np
import tensorflow as tf

random = np.random.default_rng(1)
with tf.Graph().as_default() as graph:
    frames = tf.compat.v1.placeholder(tf.float32, (1, None, None, 3), name="x")
    for inputs, outputs in ((3, 8), (8, 12)):
        weights = random.normal(0, 0.2, (3, 3, inputs, outputs)).astype(np.float32)
        frames = tf.tanh(tf.nn.conv2d(frames, weights, 1, "SAME") + 0.1)
    tf.sigmoid(2 * tf.nn.depth_to_space(frames, 2), name="y")
Path(__file__).with_name("model.pb").write_bytes(graph.as_graph_def().SerializeToString())
