"""Quantized tensors, and floats that imitate them."""

import itertools

from ..cases import Cases, Tolerance
from ..graph import each, like, op
from ..values import INF, NAN, Array, ints, reals, typed

TOLERANCE = Tolerance(4, 1)


def levels(*shape: int) -> Array:
    return ints(*shape, low=0, high=255, dtype="quint8")


def conversions() -> Cases:
    x = [-3.0, -1.0, -0.26, 0.0, 0.5, 1.3, 2.0, 9.0]
    for mode, dtype in itertools.product(("MIN_COMBINED", "MIN_FIRST", "SCALED"), ("quint8", "qint8", "qint16")):
        quantized = op.QuantizeV2(x, -1.0, 2.0, T=dtype, mode=mode)
        yield [quantized, op.Dequantize(*quantized, mode=mode)]
    attrs = {"mode": "SCALED", "narrow_range": True, "axis": 1}
    quantized = op.QuantizeV2(
        [[0.5, 1.0], [-2.5, 3.0], [-200, 5.0]],
        [-127.0, -1],
        [127.0, 254],
        T="qint8",
        round_mode="HALF_TO_EVEN",
        **attrs,
    )
    yield [quantized, op.Dequantize(*quantized, **attrs)]
    yield op.QuantizeV2([0.0, 0.05], 0.0, 0.0, T="quint8", ensure_minimum_range=0.2)
    wide = (typed("qint32", [-(2**29), -70000, 0, 12345678, 2**30]), -8.0, 8.0)
    yield [op.RequantizationRange(*wide), op.Requantize(*wide, -1.0, 3.0, out_type="quint8")]
    yield op.QuantizeDownAndShrinkRange(*wide, out_type="quint8")


def simulations() -> Cases:
    for attrs in ({}, {"num_bits": 3, "narrow_range": True}):
        x, grad = reals(3, 3), reals(3, 3)
        bounds = {"min": -0.9, "max": 1.3}
        yield [
            op.FakeQuantWithMinMaxArgs(x, **bounds, **attrs),
            op.FakeQuantWithMinMaxArgsGradient(grad, x, **bounds, **attrs),
        ]
        for form, ends in (("", (-0.9, 1.3)), ("PerChannel", ([-0.9, 0.2, -1.5], [1.3, 1.0, -0.1]))):
            name = f"FakeQuantWithMinMaxVars{form}"
            yield [op[name](x, *ends, **attrs), op[f"{name}Gradient"](grad, x, *ends, **attrs)]
    for signed, given in itertools.product((False, True), repeat=2):
        x, attrs = reals(7), {"signed_input": signed, "range_given": given}
        low = -1.0 if signed else 0.0
        yield [
            op.QuantizeAndDequantize(x, num_bits=4, input_min=low, input_max=1.5, **attrs),
            op.QuantizeAndDequantizeV3(x, low, 1.5, 4, **attrs),
        ]
        yield [f(x, low, 1.5, num_bits=4, **attrs) for f in each("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4")]
    for f in each("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4"):
        halves = {"num_bits": 4, "range_given": True, "narrow_range": True}
        yield [f([-9, -2.5, 0.5, 1.5], -7.0, 7.0, round_mode=mode, **halves) for mode in ("HALF_UP", "HALF_TO_EVEN")]
        yield f(reals(3, 2), [0.0, 0.0], [0.0, 0.0], num_bits=3, axis=1)
    spoilt = ([NAN, 1.0, INF], [-5.0, 0.25, 5.0], -1.0, 0.5)
    yield [op.FakeQuantWithMinMaxVarsGradient(*spoilt), op.QuantizeAndDequantizeV4Grad(*spoilt)]
    yield op.QuantizeAndDequantizeV4Grad(reals(6), reals(6), -1.0, 0.5)
    yield op.QuantizeAndDequantizeV4Grad(reals(3, 2), reals(3, 2), [-1.0, 0.0], [0.5, 1.5], axis=1)


def arithmetic() -> Cases:
    ranges = (-1.0, 2.0, -3.0, 1.0)
    for f in each("QuantizedAdd QuantizedMul"):
        yield [f(levels(2, 3), levels(*shape), *ranges) for shape in ((2, 3), (3,), ())]
    yield op.QuantizedBiasAdd(levels(2, 3), levels(3), *ranges, out_type="qint32")
    yield [
        op.QuantizedMatMul(levels(2, 3), levels(3, 2), *ranges, transpose_a=flip, transpose_b=flip)
        for flip in (False, True)
    ]
    for padding in ("SAME", "VALID"):
        x, window = levels(1, 3, 3, 2), {"strides": [1, 2, 2, 1], "padding": padding}
        yield op.QuantizedConv2D(x, levels(2, 2, 2, 2), *ranges, **window)
        yield [f(x, -1.0, 2.0, ksize=[1, 2, 2, 1], **window) for f in each("QuantizedAvgPool QuantizedMaxPool")]
    x = typed("quint8", [0, 60, 100, 180, 255])
    yield [f(x, -4.0, 9.0) for f in each("QuantizedRelu QuantizedRelu6")]
    yield like(op.QuantizedReluX(x, 6.0, -4.0, 9.0), op.QuantizedRelu6(x, -4.0, 9.0))
    yield op.QuantizedReshape(levels(2, 2), [-1, 1], -1.0, 2.0)
    yield op.QuantizedConcat(1, [levels(2, 2), levels(2, 1)], [-1.0, -3.0], [2.0, 1.0])


def cases() -> Cases:
    for group in (conversions, simulations, arithmetic):
        yield from group()
