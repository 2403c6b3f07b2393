"""Activations, pooling and normalisation."""

import itertools
from typing import Any

import numpy as np

from ..cases import EXACT, Cases, within
from ..graph import each, like, op
from ..values import EDGES, INF, NAN, empty, f32, ints, positive, reals, ties


def activations() -> Cases:
    x = np.append(EDGES, f32([-2.5, 0.3, 6, 7]))
    yield within(EXACT, [op.LeakyRelu(x), op.LeakyRelu(x, alpha=1.5), op.LeakyRelu(reals(4), alpha=-0.5)])
    for f in each("ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad LeakyReluGrad"):
        yield f(reals(11), x)
    yield op.LeakyReluGrad(reals(5), reals(5), alpha=0.7)
    edges = [[1, -INF, 2], [-INF, -INF, -INF], [INF, 0, 1], [NAN, 0, 1], [1000, 1001, -1000]]
    for f in each("Softmax LogSoftmax"):
        yield [f(reals(2, 1, 5)), f(reals(3, dtype="float64")), f(edges), f(empty(0, 3))]
    yield [op.SoftmaxCrossEntropyWithLogits(reals(2, 3), positive(rows, 3)) for rows in (2, 1)]
    yield op.SoftmaxCrossEntropyWithLogits(edges, [[0.25, 0, 0.75]] * 5)
    yield [op.SparseSoftmaxCrossEntropyWithLogits(*pair) for pair in ((reals(2, 3), [2, 0]), (edges, [0, 1, 2, 1, 2]))]
    x = reals(2, 2, 1, 3)
    yield [op.BiasAdd(x, reals(3)), op.BiasAdd(x, reals(2), data_format="NCHW"), op.BiasAddV1(ints(2, 2), ints(2))]
    yield [op.BiasAddGrad(x), op.BiasAddGrad(x, data_format="NCHW"), op.BiasAddGrad(empty(0, 2))]
    yield [op.L2Loss(reals(2, 3)), op.L2Loss(empty())]


def pooling() -> Cases:
    for padding, size in (("SAME", (2, 4)), ("VALID", (1, 2))):
        sizes, strides = [1, 2, 3, 1], [1, 2, 1, 1]
        window = {"ksize": sizes, "strides": strides, "padding": padding}
        x, grad, second = ties(2, 3, 4, 1), reals(2, *size, 1), reals(2, 3, 4, 1)
        y = op.MaxPool(x, **window)
        yield [y, op.MaxPoolGrad(x, y, grad, **window), op.MaxPoolGradGrad(x, y, second, **window)]
        yield op.MaxPoolV2(x, sizes, strides, padding=padding)
        yield op.MaxPoolGradV2(x, y, grad, sizes, strides, padding=padding)
        yield op.MaxPoolGradGradV2(x, y, second, sizes, strides, padding=padding)
        yield [op.AvgPool(x, **window), op.AvgPoolGrad(list(x.shape), grad, **window)]
        indexed = window | {"include_batch_in_index": padding == "SAME"}
        found = op.MaxPoolWithArgmax(x, **indexed)
        yield [found, op.MaxPoolGradWithArgmax(x, grad, found[1], **indexed)]
        # TensorFlow has this on GPUs only.
        twice = op.MaxPoolGradGradWithArgmax(x, second, found[1], **indexed)
        yield like(twice, op.MaxPoolGradGrad(x, y, second, **window))
    for padding, volume in (("SAME", (3, 2, 2)), ("VALID", (2, 1, 2))):
        window = {"ksize": [1, 2, 2, 1, 1], "strides": [1, 1, 2, 1, 1], "padding": padding}
        x, grad = reals(1, 3, 3, 2, 2), reals(1, *volume, 2)
        y = op.MaxPool3D(x, **window)
        yield [y, op.MaxPool3DGrad(x, y, grad, **window), op.MaxPool3DGradGrad(x, y, reals(*x.shape), **window)]
        yield [op.AvgPool3D(x, **window), op.AvgPool3DGrad(list(x.shape), grad, **window)]
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "EXPLICIT"}
    yield op.MaxPool(-positive(1, 2, 3, 2), **window, explicit_paddings=[0, 0, 1, 0, 0, 1, 0, 0])
    yield op.MaxPool(ints(1, 1, 2, 4), ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
    for mode in (False, True):
        cuts = {"pooling_ratio": [1, 1.6, 1.4, 1], "pseudo_random": mode, "overlapping": mode, "seed": 3, "seed2": 4}
        x, grad = ties(1, 5, 6, 1), reals(1, 3, 4, 1)
        y = op.FractionalMaxPool(x, **cuts, deterministic=True)
        yield [y, op.FractionalMaxPoolGrad(x, y, grad, y[1], y[2], overlapping=mode)]
        y = op.FractionalAvgPool(x, **cuts, deterministic=True)
        yield [y, op.FractionalAvgPoolGrad(list(x.shape), grad, y[1], y[2], overlapping=mode)]


def normalisation() -> Cases:
    for version, training in itertools.product(("", "V2", "V3"), (False, True)):
        layout = "NCHW" if version == "V2" and training else "NHWC"
        attrs = {"epsilon": 0.01, "is_training": training, "data_format": layout}
        x, scale, mean, variance = reals(2, 2, 3, 2), reals(2), reals(2), positive(2)
        y = op[f"FusedBatchNorm{version}"](x, scale, reals(2), mean, variance, exponential_avg_factor=0.25, **attrs)
        saved: list[Any] = [y[3], y[4]] if training else [mean, variance]
        back = op[f"FusedBatchNormGrad{version}"](reals(*x.shape), x, scale, *saved, *list(y)[5:], **attrs)
        yield y.pick(0, 1, 2) + back.pick(0, 1, 2)
    yield op.FusedBatchNormV3(reals(3, 1, 1, 2), reals(2), reals(2), empty(), empty()).pick(0, 1, 2)
    for scaled in (False, True):
        attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
        x, mean, variance, gamma = reals(1, 2, 2, 2), reals(2), positive(2), reals(2)
        yield op.BatchNormWithGlobalNormalization(x, mean, variance, reals(2), gamma, **attrs)
        yield op.BatchNormWithGlobalNormalizationGrad(x, mean, variance, gamma, reals(*x.shape), **attrs)
    for beta in (0.5, 0.75):
        attrs = {"depth_radius": 1, "bias": 1.5, "alpha": 0.3, "beta": beta}
        x = reals(1, 1, 2, 5)
        y = op.LRN(x, **attrs)
        yield [y, op.LRNGrad(reals(*x.shape), x, y, **attrs)]


def cases() -> Cases:
    for group in (activations, pooling, normalisation):
        yield from group()
