// Matrices that are stored by their diagonals, the highest first. Column i of the bands belongs to row i of the matrix.

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/array/gradient_util.h"
#include "ops/linalg/batch.h"
#include "ops/linalg/matrix_expr.h"

namespace runnel::linalg {
namespace {

// Row `to` of `x` loses `factor` times row `from`.
template <class T>
void Eliminate(Matrix<T>& x, int64_t to, T factor, int64_t from) {
  for (int64_t j = 0; j < x.columns; ++j) x(to, j) -= factor * x(from, j);
}

template <class T>
void DivideRow(Matrix<T>& x, int64_t row, T divisor) {
  for (int64_t j = 0; j < x.columns; ++j) x(row, j) /= divisor;
}

void BandedShape(ShapeContext& c) {
  const Shape &bands = c.input_at_least(0, 2), &right = c.input_at_least(1, 2);
  const int64_t size = MergeDims(bands[-1], right[-2]);
  Require(bands[-2] != 0 && (size == kUnknownDim || bands[-2] <= size),
          "there must be from 1 to as many bands as the matrix has rows, but their shape is {}", bands);
  c.set_output(0, BroadcastShapes(bands.Sub(0, -2), right.Sub(0, -2)).Concatenate({size, right[-1]}));
}

void BandedSolve(KernelContext& k) {
  const bool lower = k.attrs().Bool("lower"), adjoint = k.attrs().Bool("adjoint"), downwards = lower != adjoint;
  ForEachMatrix(k, [&]<class T>(const BatchItem& item) {
    const Matrix<T> bands = item.Input<T>(0);
    Matrix<T> x = item.Input<T>(1);
    const auto element = [&](int64_t i, int64_t j) {
      const int64_t distance = std::abs(i - j), band = lower ? distance : bands.rows - 1 - distance;
      return adjoint ? Conjugate(bands(band, j)) : bands(band, i);
    };
    for (int64_t done = 0; done < x.rows; ++done) {
      const int64_t i = downwards ? done : x.rows - 1 - done;
      for (int64_t distance = 1; distance <= std::min(done, bands.rows - 1); ++distance) {
        const int64_t j = downwards ? i - distance : i + distance;
        Eliminate(x, i, element(i, j), j);
      }
      DivideRow(x, i, element(i, i));
    }
    item.Set(0, x);
  });
}

void BandedGradient(GradientContext& g) {
  const bool lower = g.attrs().Bool("lower"), adjoint = g.attrs().Bool("adjoint");
  const Expr bands = g.input(0), farthest = DimOf(bands, -2) - 1, zero = g.Int(0);
  const Expr right = g.Op(g.op(), {bands, g.grad()}, {{"lower", lower}, {"adjoint", !adjoint}});
  const Expr dense = adjoint ? -DotAdjoint(g.output(0), right) : -DotAdjoint(right, g.output(0));
  const Expr range = lower ? PackScalars({-farthest, zero}) : PackScalars({zero, farthest});
  const Expr parts = g.Op("MatrixDiagPartV3", {dense, range, g.Scalar(0, g.type(bands))}, {{"align", "LEFT_RIGHT"}});
  // A single band comes without its dimension.
  const Expr shape = JoinVectors({Head(g.ShapeOf(dense), g.Int(-2)), Tail(g.ShapeOf(bands), g.Int(-2))});
  g.set(0, g.Unbroadcast(g.Reshape(parts, shape), bands));
  g.set(1, g.Unbroadcast(right, g.input(1)));
}

// The right-hand sides come last, after one input of three bands or three of one.
void TridiagonalShape(ShapeContext& c) {
  const int last = c.num_inputs() - 1;
  Shape right = c.input_at_least(last, 2);
  for (int i = 0; i < last; ++i) {
    const Shape& given = c.input_at_least(i, 2);
    const Shape expected = WithTail(right, {last == 1 ? 3 : 1, right[-2]});
    Require(given.IsCompatibleWith(expected), "the diagonals must have shape {}, but have {}", expected, given);
    const Shape bands = MergeShapes(given, expected);
    right = WithTail(bands, {bands[-1], right[-1]});
  }
  c.set_output(0, right);
}

// Gaussian elimination. A pivot below `least` is raised to it; false if one is still zero.
template <class T>
bool SolveTridiagonal(const Matrix<T>& bands, bool pivoting, double least, Matrix<T>& x) {
  const int64_t size = x.rows;
  // Row i of the upper triangular factor, from its diagonal on.
  std::vector<std::array<T, 3>> upper(size);
  const auto above = [&](int64_t i) { return i + 1 < size ? bands(0, i) : T{0}; };
  upper[0] = {bands(1, 0), above(0), 0};
  for (int64_t i = 0; i < size; ++i) {
    const bool is_last = i + 1 == size;
    std::array<T, 3> next{};
    if (!is_last) next = {bands(2, i + 1), bands(1, i + 1), above(i + 1)};
    if (pivoting && std::abs(next[0]) > std::abs(upper[i][0])) {
      std::swap(next, upper[i]);
      std::swap_ranges(x.row(i), x.row(i + 1), x.row(i + 1));
    }
    T& pivot = upper[i][0];
    if (std::abs(pivot) < least) pivot = std::copysign(least, std::real(pivot));
    if (pivot == T{0}) return false;
    if (is_last) break;
    const T factor = next[0] / pivot;
    upper[i + 1] = {next[1] - factor * upper[i][1], next[2] - factor * upper[i][2], 0};
    Eliminate(x, i + 1, factor, i);
  }
  for (int64_t i = size; i-- > 0;) {
    for (int64_t j = i + 1; j < std::min(i + 3, size); ++j) Eliminate(x, i, upper[i][j - i], j);
    DivideRow(x, i, upper[i][0]);
  }
  return true;
}

void TridiagonalSolve(KernelContext& k) {
  const bool pivoting = k.attrs().Bool("partial_pivoting"), perturb = k.attrs().Bool("perturb_singular");
  Require(pivoting || !perturb, "perturb_singular needs partial_pivoting");
  ForEachMatrix(k, [&]<class T>(const BatchItem& item) {
    const Matrix<T> bands = item.Input<T>(0);
    Matrix<T> x = item.Input<T>(1);
    double largest = 0;
    for (const T& element : bands.elements) largest = std::max(largest, std::abs(element));
    const double least = perturb ? EpsilonOf(k.input(0).dtype()) * (largest > 0 ? largest : 1) : 0;
    SolveTridiagonal(bands, pivoting, least, x) ? item.Set(0, x) : item.SetNan(0);
  });
}

void TridiagonalMultiply(KernelContext& k) {
  ForEachMatrix(k, []<class T>(const BatchItem& item) {
    const Matrix<T> x = item.Input<T>(3);
    Matrix<T> product(x.rows, x.columns);
    for (int band = 0; band < 3; ++band) {
      const Matrix<T> diagonal = item.Input<T>(band);
      for (int64_t i = band == 2 ? 1 : 0; i < x.rows - (band == 0 ? 1 : 0); ++i) {
        for (int64_t j = 0; j < x.columns; ++j) product(i, j) += diagonal(0, i) * x(i + 1 - band, j);
      }
    }
    item.Set(0, product);
  });
}

// Element i along the axis is element i + 1, or else i - 1, of `x`, and zero beyond its ends.
Expr Neighbours(Expr x, bool next, int64_t axis) {
  GradientContext& g = *x.context;
  const auto [head, tail] = SplitAt(x, next ? g.Int(1) : DimOf(x, axis) - 1, axis);
  return next ? Join(tail, g.ZerosLike(head), axis) : Join(g.ZerosLike(tail), head, axis);
}

std::vector<Expr> AdjointBands(const std::vector<Expr>& bands) {
  GradientContext& g = *bands[0].context;
  return {g.Conj(Neighbours(bands[2], true, -1)), g.Conj(bands[1]), g.Conj(Neighbours(bands[0], false, -1))};
}

// The three bands of a b^H.
std::vector<Expr> BandsOfProduct(Expr a, Expr b) {
  GradientContext& g = *a.context;
  const auto band = [&](Expr rows) { return AsRow(g.Op("Sum", {a * g.Conj(rows), g.Int(-1)})); };
  return {band(Neighbours(b, true, -2)), band(b), band(Neighbours(b, false, -2))};
}

void TridiagonalSolveGradient(GradientContext& g) {
  const Expr axis = g.Int(-2);
  const Expr adjoint = g.Op(
      "ConcatV2", {AdjointBands(g.Ops("Split", std::vector<Operand>{axis, g.input(0)}, {{"num_split", 3}})), axis});
  const Expr right = g.Op(g.op(), {adjoint, g.grad()}, g.attrs().Only({"partial_pivoting", "perturb_singular"}));
  g.set(0, -g.Op("ConcatV2", {BandsOfProduct(right, g.output(0)), axis}));
  g.set(1, right);
}

void TridiagonalMultiplyGradient(GradientContext& g) {
  const std::vector<Expr> bands = BandsOfProduct(g.grad(), g.input(3));
  for (int i = 0; i < 3; ++i) g.set(i, bands[i]);
  const std::vector<Expr> adjoint = AdjointBands({g.input(0), g.input(1), g.input(2)});
  g.set(3, g.Op(g.op(), {adjoint[0], adjoint[1], adjoint[2], g.grad()}));
}

const OpRecord kOps[] = {
    {.name = "BandedTriangularSolve", .shape = BandedShape, .run = BandedSolve, .gradient = BandedGradient},
    {.name = "TridiagonalSolve",
     .shape = TridiagonalShape,
     .run = TridiagonalSolve,
     .gradient = TridiagonalSolveGradient},
    {.name = "TridiagonalMatMul",
     .shape = TridiagonalShape,
     .run = TridiagonalMultiply,
     .gradient = TridiagonalMultiplyGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::linalg
