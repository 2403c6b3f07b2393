"""Decompositions and solvers, on well conditioned matrices."""

import itertools

import numpy as np

from ..cases import Cases, Tolerance, fails
from ..graph import each, op
from ..values import Array, complexes, empty, f32, reals, typed

TOLERANCE = Tolerance(32, 1)


def dominant(size: int, dtype: str = "float32") -> Array:
    """With its rows out of order, so that it needs pivoting."""
    return typed(dtype, np.roll(reals(size, size, low=-1, high=1, dtype="float64") + 4 * np.eye(size), 1, axis=0))


def decompositions() -> Cases:
    # Only the lower triangle counts.
    symmetric = f32([[4, 99, 99], [-1, 3, 99], [0.5, 1, 2]])
    yield [op.Cholesky(symmetric), op.Cholesky([[2, 9], [1 - 1j, 3]]), op.Cholesky(empty(0, 0))]
    # Where there is no factor, TensorFlow leaves the upper triangle uninitialised.
    yield op.MatrixBandPart(op.Cholesky([[[1.0, 2.0], [2.0, 1.0]], [[4.0, 0.0], [2.0, 2.0]]]), -1, 0)
    yield [op.Lu(dominant(3)), op.Lu(complexes(2, 2), output_idx_type="int64")]
    yield [op.Qr(reals(3, 2)), op.Qr(reals(3, 2), full_matrices=True), op.Qr(reals(2, 3)), op.Qr(complexes(2, 2))]
    # A vector is determined only up to its sign or phase, so its sizes and the product of the factors are compared.
    found = op.SelfAdjointEigV2(symmetric)
    product = op.MatMul(op.Mul(found[1], found[0]), found[1], transpose_b=True)
    yield [found[0], op.Abs(found[1]), product, op.SelfAdjointEigV2(complexes(2, 2), compute_v=False)[0]]
    for shape in ((3, 2), (2, 3)):
        found = op.Svd(reals(*shape))
        yield [
            found[0],
            op.Abs(found[1]),
            op.Abs(found[2]),
            op.MatMul(op.Mul(found[1], found[0]), found[2], transpose_b=True),
        ]
    yield [op.Abs(op.Svd(reals(3, 2), full_matrices=True)[1]), op.Svd(complexes(2, 2), compute_uv=False)[0]]
    found = op.Eig(complexes(3, 3), Tout="complex64")
    yield [found[0], op.ComplexAbs(found[1]), op.MatMul(op.Mul(found[1], found[0]), op.MatrixInverse(found[1]))]
    values = op.Eig([[1.0, -2.0, 0.0], [2.0, 1.0, 0.5], [0.0, 1.0, 4.0]], Tout="complex64", compute_v=False)[0]
    yield [op.TopKV2(part(values), 3)[0] for part in each("Real Imag")]


def functions() -> Cases:
    for f in each("MatrixDeterminant LogMatrixDeterminant"):
        yield [f(x) for x in (dominant(4), complexes(2, 2, 2), [[1.0, 2.0], [2.0, 4.0]], empty(0, 0))]
    yield [op.MatrixInverse(dominant(3, "float64")), op.MatrixInverse([[2, 1j], [0.5, 3 - 1j]], adjoint=True)]
    yield fails(op.MatrixInverse([[1.0, 2.0], [2.0, 4.0]]))
    yield [op.MatrixExponential(reals(3, 3, low=-1, high=1)), op.MatrixSquareRoot([[4.0, 1.0], [-2.0, 3.0]])]
    yield op.MatrixLogarithm([[2, 1j], [0.5, 3 - 1j]])


def solvers() -> Cases:
    for adjoint in (False, True):
        yield op.MatrixSolve(dominant(3), reals(3, 2), adjoint=adjoint)
        for lower in (False, True):
            attrs = {"lower": lower, "adjoint": adjoint}
            yield op.MatrixTriangularSolve(reals(3, 3, low=1), reals(2, 3, 1), **attrs)
            yield op.BandedTriangularSolve(reals(2, 4, low=1), reals(4, 2), **attrs)
    for fast, (rows, columns) in itertools.product((False, True), ((3, 2), (2, 3))):
        yield op.MatrixSolveLs(dominant(3)[:rows, :columns], reals(rows, 2), 0.5, fast=fast)
    yield op.TridiagonalMatMul(reals(1, 4), reals(1, 4), reals(1, 4), reals(4, 2))
    for pivoting in (False, True):
        yield op.TridiagonalSolve(
            [[1, -2, 0.5, 9], [1, 4, 3, -2], [9, 3, 1, 0.5]], reals(4, 2), partial_pivoting=pivoting
        )


def cases() -> Cases:
    for group in (decompositions, functions, solvers):
        yield from group()
