"""The private ops that TensorFlow's Grappler writes into the graphs that it optimises."""

import itertools

from ..cases import Cases, Tolerance
from ..graph import like, op
from ..values import Array, i64, positive, reals

# The terms of these sums add up to about 4.
TOLERANCE = Tolerance(16, 4)


def statistics(channels: int) -> list[Array]:
    """A batch norm's scale, offset, mean and variance."""
    return [reals(channels), reals(channels), reals(channels), positive(channels)]


def cases() -> Cases:
    for activation in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"], ["Sigmoid"]):
        fusion = {"fused_ops": ["BiasAdd", *activation], "leakyrelu_alpha": 0.3}
        yield op._FusedMatMul(reals(2, 3) * 4, reals(4, 3), [reals(4)], transpose_b=True, **fusion)
    window = {"strides": [1, 2, 1, 1], "padding": "SAME", "leakyrelu_alpha": 0.3, "epsilon": 0.01}
    for first, activation in itertools.product(
        ("BiasAdd", "FusedBatchNorm"), ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])
    ):
        extra = [reals(2)] if first == "BiasAdd" else statistics(2)
        fusion = {"fused_ops": [first, *activation], "num_args": len(extra)}
        yield op._FusedConv2D(reals(1, 3, 2, 2) * 2, reals(2, 2, 2, 2), extra, [], **fusion, **window)
    for mode in ("Identity", "Relu"):
        x, stats, attrs = reals(1, 2, 2, 4), statistics(4), {"epsilon": 0.01, "is_training": False}
        fused = op._FusedBatchNormEx(x, *stats, [], activation_mode=mode, **attrs)
        yield like(fused, op[mode](op.FusedBatchNormV3(x, *stats, **attrs)))[0]
    x, w, bias, plain = reals(1, 3, 2, 2), reals(2, 2, 2, 2), reals(4), {"strides": [1, 1, 1, 1], "padding": "SAME"}
    fused = op._FusedDepthwiseConv2dNative(x, w, [bias], fused_ops=["BiasAdd", "Relu"], **plain)
    yield like(fused, op.Relu(op.BiasAdd(op.DepthwiseConv2dNative(x, w, **plain), bias)))
    x, w, bias, plain = reals(1, 2, 2, 2, 1), reals(2, 1, 2, 1, 2), reals(2), {"strides": [1] * 5, "padding": "SAME"}
    fused = op._FusedConv3D(x, w, [bias], fused_ops=["BiasAdd", "Elu"], **plain)
    yield like(fused, op.Elu(op.BiasAdd(op.Conv3D(x, w, **plain), bias)))
    yield op._UnaryOpsComposition(reals(5), op_names=["Abs", "Sqrt", "Neg", "Exp"])
    yield op._TensorToHashBucketFast(i64([-7, 0, 2**40]), num_buckets=1000)
