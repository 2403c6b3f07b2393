"""Elementwise ops and reductions."""

import numpy as np

from ..cases import ELEMENTWISE, EXACT, SUMS, Cases, Tolerance, fails, within
from ..graph import each, op
from ..values import EDGES, INF, NAN, complexes, empty, f32, f64, i64, ints, positive, reals, ties, typed

TOLERANCE = ELEMENTWISE

# Longer than a vector register, with a remainder.
POINTS = [-30, -7.5, -2.5, -1.5, -0.9, -0.5, -0.1, -1e-4, 1e-6, 0.02, 0.3, 0.5, 0.99, 1.5, 2.5, 3.7, 6.5, 11, 40]
# Every pair of the edges, by broadcasting.
EDGE_PAIRS = (EDGES[:, None], EDGES)

EXACT_UNARY = "Abs Ceil Floor Neg Rint Round Sign Square IsFinite IsInf IsNan Relu Relu6"
UNARY = """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Erfc Exp Expm1 Inv Log Log1p Reciprocal Rsqrt Sigmoid Sin Sinh
    Sqrt Tan Tanh Softsign"""
EXACT_BINARY = """Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum
    Minimum SquaredDifference Xdivy NextAfter Equal NotEqual Less LessEqual Greater GreaterEqual"""
INTEGER_BINARY = """Add AddV2 Sub Mul Div FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum Minimum
    SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual BitwiseAnd BitwiseOr BitwiseXor"""


def unary() -> Cases:
    for names, tolerance in ((EXACT_UNARY, EXACT), (UNARY, ELEMENTWISE)):
        for f in each(names):
            yield within(tolerance, [f(f32(POINTS)), f(EDGES), f(f64([-0.75, 0.4, 2.5])), f(empty(0, 2))])
    # TensorFlow takes 1 from an exponential in these, which leaves an error relative to 1.
    for f in each("Elu Selu Softplus"):
        yield within(Tolerance(4, 1), [f(f32(POINTS)), f(EDGES), f(f64([-0.75, 0.4, 2.5]))])
    for f in each("Abs Neg Sign Square Invert PopulationCount Relu Relu6"):
        yield [f([-7, -1, 0, 5, 46341, -(2**31)]), f(i64([-(2**40), 9]))]
    for f in each("Exp Log Sqrt Tanh Sigmoid Abs Round"):
        yield [f(positive(4, dtype="float16")), f(op.Cast(positive(4), DstT="bfloat16"))]
    for f in each(
        "Exp Log Sqrt Rsqrt Sin Cosh Tanh Sigmoid Reciprocal Square Sign Neg Conj Real Imag Angle ComplexAbs"
    ):
        yield f(complexes(4))
    yield op.Angle(op.Complex(*EDGE_PAIRS))
    yield op.ComplexAbs(op.Complex(f64([3e200, -3e-200]), f64(4e200), Tout="complex128"), Tout="double")
    yield op.LogicalNot([True, False])


def binary() -> Cases:
    for f in each(EXACT_BINARY):
        yield within(EXACT, [f([[-7.5], [2.0], [25.0]], [-2.0, 0.3, 2.0, 25.0]), f(f64([-1.7, 5.1]), f64(0.4))])
        if f(1.0, 1.0).op not in ("Maximum", "Minimum"):
            yield within(EXACT, f(*EDGE_PAIRS))
    # Which of two zeros is the larger is not determined.
    for f in each("Maximum Minimum"):
        yield within(Tolerance(0, 1), f(*EDGE_PAIRS))
    for f in each("Pow Atan2 Xlogy Xlog1py"):
        yield [f([[-2.0], [0.5], [3.0]], [-3.0, -0.5, 0.25, 2.0]), f(*EDGE_PAIRS), f(f64([1.7, 5.1]), f64(0.4))]
    for exponent in (0.5, 2.0, 3.0, -1.0, -0.5):
        yield op.Pow(np.append(EDGES, reals(3)), exponent)
    for f in each(INTEGER_BINARY):
        yield [f([[-7], [0], [6], [2**31 - 1]], [-3, 1, 6]), f(i64([-(2**40), 2**53 + 1]), i64(7))]
    for f in each("Add Sub Mul Div Maximum Less"):
        yield [f(typed("uint8", [200, 3]), typed("uint8", [100, 9])), f(empty(0, 1), reals(3))]
        yield f(reals(4, dtype="float16"), positive(4, dtype="float16"))
    for f in each("Add Sub Mul RealDiv Pow Equal DivNoNan"):
        yield f(complexes(3), complexes(3))
    for f in each("LeftShift RightShift"):
        yield [f([[-77], [77]], [-1, 0, 3, 31, 40]), f(typed("uint8", 201), typed("uint8", [1, 7, 9]))]
    for f in each("LogicalAnd LogicalOr"):
        yield f([[True], [False]], [True, False])
    for f in each("InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad"):
        yield within(SUMS, [f(positive(5), reals(5)), f(complexes(2), complexes(2))])
    for f in each("Equal NotEqual"):
        yield [f(["a", "b", ""], "b"), f([1, 2], [1, 2, 3], incompatible_shape_error=False)]
    yield op.Pow([[-2], [0], [3]], [0, 1, 5])
    yield fails(op.Pow(2, -1))
    yield fails(op.FloorDiv([1, 2], [1, 0]))
    yield fails(op.AddV2(reals(2), reals(3)))
    yield op.ApproximateEqual([1.0, 1.0, 1.0, NAN, INF], [1.1, 1.25, 0.5, NAN, INF], tolerance=0.25)


def reductions() -> Cases:
    edges = f32([[1, NAN, 3], [INF, -INF, 0], [INF, 2, -1], [NAN, 1, 2]])
    for f in each("Sum Mean Prod Max Min EuclideanNorm"):
        x = reals(2, 3, 4)
        yield within(SUMS, [f(x, [0, -1]), f(x, 1, keep_dims=True), f(x, empty(dtype="int32")), f(ints(3, 3), 1)])
        yield within(SUMS, [f(edges, 1), f(edges, 0), f(empty(0, 2), 0), f(empty(0, 2), 1)])
    yield within(SUMS, [op.Sum(complexes(2, 2), 0), op.EuclideanNorm(complexes(3), 0)])
    yield op.Mean(typed("int8", [100, 100, 101]), 0)
    for f in each("All Any"):
        flags = [[True, False], [True, True], [False, False]]
        yield [f(flags, 1), f(flags, [0], keep_dims=True), f(empty(0, 2, dtype="bool"), 0)]
    for f in each("ArgMax ArgMin"):
        x = ties(3, 7)
        yield [f(x, -1), f(x, 0, output_type="int32"), f(ints(5), 0), f([-INF, INF, INF, -INF], 0)]
        yield f([[1, NAN, 3, 0], [2, 1, NAN, NAN]], 1)
        yield fails(f(empty(2, 0), 1))


def cases() -> Cases:
    yield from unary()
    yield from binary()
    yield from reductions()
    yield [op.AddN([reals(2, 2), reals(2, 2), reals(2, 2)]), op.AddN([ints(3)]), op.AddN([EDGES, -EDGES[::-1]])]
    yield op.AccumulateNV2([ties(3), ties(3), ties(3)], shape=[3])
    yield [op.ClipByValue(reals(6), -0.5, 1.0), op.ClipByValue(ints(3), [-1, 0, 5], [1, 2, 6])]
    yield op.ClipByValue(EDGES, -0.5, 0.5)
    yield [op.Select([True, False], reals(2, 2), reals(2, 2)), op.Select(False, ["a"], ["b"])]
    yield op.Select([True, False] * 3 + [True], EDGES, EDGES[::-1])
    yield [op.SelectV2([True, False], reals(2, 2), NAN), op.SelectV2([[True], [False]], 1, ints(3))]
    for dtype in ("int8", "int32", "int64", "bool", "half", "bfloat16", "double", "complex64"):
        yield within(EXACT, [op.Cast(x, DstT=dtype) for x in ([-2.7, -0.5, 0.0, 1.00391, 100.9], [-300, 0, 70001])])
    for dtype in ("bool", "half", "bfloat16", "double"):
        yield within(EXACT, op.Cast(EDGES, DstT=dtype))
    yield within(EXACT, op.Cast([1.0007, -1.9999], DstT="half", Truncate=True))
    yield within(EXACT, [op.Cast(complexes(2), DstT="float"), op.Cast(i64([2**40 + 1, -1]), DstT="uint32")])
