// Diagonals and bands of matrices.

#include <algorithm>
#include <string_view>

#include "ops/array/strided_copy.h"
#include "ops/op.h"

namespace runnel {
namespace {

// Diagonals `lower` to `upper` of a matrix, where 0 is the main one and those above it are positive. They are packed as
// rows of equal length, the uppermost first; a lone diagonal has no dimension for those rows.
struct Band {
  Band() = default;
  explicit Band(const Tensor& k) {
    Require(k.dims() <= 1 && (k.NumElements() == 1 || k.NumElements() == 2),
            "k must be one diagonal or a pair of them, but has shape {}", k.shape());
    lower = IntAt(k, 0);
    upper = IntAt(k, k.NumElements() - 1);
    Require(lower <= upper, "the lower diagonal {} is above the upper one, {}", lower, upper);
  }

  int64_t count() const { return upper - lower + 1; }
  int packed_rank() const { return count() == 1 ? 1 : 2; }
  // The rows and the columns that the longest diagonal leaves out.
  int64_t skipped_rows() const { return std::max<int64_t>(-upper, 0); }
  int64_t skipped_columns() const { return std::max<int64_t>(lower, 0); }

  // The shape that the diagonals of these matrices are packed in.
  Shape Packed(const Shape& matrices) const {
    const int64_t rows = matrices[-2];
    const int64_t columns = matrices[-1];
    int64_t length = kUnknownDim;
    if (rows != kUnknownDim && columns != kUnknownDim) {
      for (const int64_t diagonal : {lower, upper}) {
        Require(diagonal == 0 || (diagonal > -rows && diagonal < columns), "a matrix of {} by {} has no diagonal {}",
                rows, columns, diagonal);
      }
      length = std::min(rows - skipped_rows(), columns - skipped_columns());
    }
    const Shape batch = matrices.Sub(0, -2);
    return (count() == 1 ? batch : batch.Concatenate(count())).Concatenate(length);
  }

  int64_t lower = 0;
  int64_t upper = 0;
};

// The first version of each op has no `k` among its inputs.
std::optional<Band> BandOf(ShapeContext& c, int k) {
  if (k >= c.num_inputs()) return Band();
  const Tensor* value = c.value(k);
  return value != nullptr ? std::optional(Band(*value)) : std::nullopt;
}

Band BandOf(const KernelContext& k, int input) { return input < k.num_inputs() ? Band(k.input(input)) : Band(); }

enum class Direction : uint8_t { kPack, kUnpack };

void CopyBand(KernelContext& k, const Band& band, Direction direction, const Tensor& matrices, const Tensor& packed) {
  if (matrices.NumElements() == 0 || packed.NumElements() == 0) return;
  const std::string_view align = k.attrs().StringOr("align", "LEFT_LEFT");
  const int64_t rows = matrices.dim_size(-2);
  const int64_t columns = matrices.dim_size(-1);
  const int64_t longest = packed.dim_size(-1);
  for (int64_t d = band.lower; d <= band.upper; ++d) {
    const int64_t row = std::max<int64_t>(-d, 0);
    const int64_t column = std::max<int64_t>(d, 0);
    const Dims box = {matrices.NumElements() / (rows * columns), std::min(rows - row, columns - column)};
    if (box[1] <= 0) continue;
    const bool left = (d >= 0 && align.starts_with("LEFT")) || (d <= 0 && align.ends_with("LEFT"));
    const Layout in_matrix = {{rows * columns, columns + 1}, row * columns + column};
    const Layout in_packed = {{band.count() * longest, 1}, (band.upper - d) * longest + (left ? 0 : longest - box[1])};
    if (direction == Direction::kPack) {
      StridedCopy(packed.dtype(), box, in_packed, in_matrix).Run(k.pool(), packed.data(), matrices.data());
    } else {
      StridedCopy(packed.dtype(), box, in_matrix, in_packed).Run(k.pool(), matrices.data(), packed.data());
    }
  }
}

// Output 0, filled with the padding value at input `padding` if the op has one, and else with zeros.
Tensor& PaddedOutput(KernelContext& k, int padding) {
  Tensor& out = k.output(0);
  padding < k.num_inputs() ? ParallelFill(k.pool(), out, k.input(padding)) : SetZero(out);
  return out;
}

void MatrixDiagShape(ShapeContext& c) {
  const Shape& packed = c.input_at_least(0, 1);
  for (int i = 2; i < c.num_inputs(); ++i) c.input(i, 0);
  const std::optional<Band> band = BandOf(c, 1);
  if (!band || packed.unknown_rank()) return;
  Require(band->count() == 1 || (packed.rank() >= 2 && (packed[-2] == band->count() || packed[-2] == kUnknownDim)),
          "k names {} diagonals, but the input has shape {}", band->count(), packed);
  const Shape batch = packed.Sub(0, -band->packed_rank());
  const std::optional<int64_t> given_rows = c.num_inputs() > 1 ? c.int_value(2) : -1;
  const std::optional<int64_t> given_columns = c.num_inputs() > 1 ? c.int_value(3) : -1;
  int64_t rows = std::max(given_rows.value_or(-1), kUnknownDim);
  int64_t columns = std::max(given_columns.value_or(-1), kUnknownDim);
  if (given_rows && given_columns && packed[-1] != kUnknownDim) {
    const int64_t least_rows = AddDims(packed[-1], band->skipped_rows());
    const int64_t least_columns = AddDims(packed[-1], band->skipped_columns());
    const bool square = *given_rows == -1 && *given_columns == -1;
    rows = square ? std::max(least_rows, least_columns) : *given_rows == -1 ? least_rows : *given_rows;
    columns = square ? rows : *given_columns == -1 ? least_columns : *given_columns;
    Require(rows >= least_rows && columns >= least_columns && (rows == least_rows || columns == least_columns),
            "diagonals {} to {} of length {} do not fit a matrix of {} by {}", band->lower, band->upper, packed[-1],
            rows, columns);
  }
  c.set_output(0, batch.Concatenate(Shape{rows, columns}));
}

void MatrixDiag(KernelContext& k) { CopyBand(k, BandOf(k, 1), Direction::kUnpack, PaddedOutput(k, 4), k.input(0)); }

void MatrixDiagPartShape(ShapeContext& c) {
  const Shape& matrices = c.input_at_least(0, 2);
  if (c.num_inputs() > 1) c.input(2, 0);
  const std::optional<Band> band = BandOf(c, 1);
  if (band && !matrices.unknown_rank()) c.set_output(0, band->Packed(matrices));
}

void MatrixDiagPart(KernelContext& k) { CopyBand(k, BandOf(k, 1), Direction::kPack, k.input(0), PaddedOutput(k, 2)); }

void MatrixSetDiagShape(ShapeContext& c) {
  Shape matrices = c.input_at_least(0, 2);
  const Shape& packed = c.input_at_least(1, 1);
  if (const std::optional<Band> band = BandOf(c, 2)) {
    Require(matrices.unknown_rank() || packed.IsCompatibleWith(band->Packed(matrices)),
            "diagonals of shape {} do not fit matrices of shape {}", packed, matrices);
    if (packed.rank() >= band->packed_rank()) {
      matrices = MergeShapes(matrices, packed.Sub(0, -band->packed_rank()).Concatenate(Shape::OfRank(2)));
    }
  }
  c.set_output(0, matrices);
}

void MatrixSetDiag(KernelContext& k) {
  UpdateCopyOfInput(k, [&](Tensor& matrices) { CopyBand(k, BandOf(k, 2), Direction::kUnpack, matrices, k.input(1)); });
}

// The third version of the ops stands in for all three in gradients.
Attrs Alignment(const GradientContext& g) { return {{"align", std::string(g.attrs().StringOr("align", "LEFT_LEFT"))}}; }

Expr BandInput(GradientContext& g, int k) { return k < g.num_inputs() ? g.input(k) : g.Int(0); }

Expr GradientBand(GradientContext& g, int k) {
  return g.Op("MatrixDiagPartV3", {g.grad(), BandInput(g, k), g.Scalar(0, g.type(g.grad()))}, Alignment(g));
}

void MatrixDiagGradient(GradientContext& g) { g.set(0, GradientBand(g, 1)); }

void MatrixDiagPartGradient(GradientContext& g) {
  g.set(0, g.Op("MatrixSetDiagV3", {g.ZerosLike(g.input(0)), g.grad(), BandInput(g, 1)}, Alignment(g)));
}

void MatrixSetDiagGradient(GradientContext& g) {
  g.set(0, g.Op("MatrixSetDiagV3", {g.grad(), g.ZerosLike(g.input(1)), BandInput(g, 2)}, Alignment(g)));
  g.set(1, GradientBand(g, 2));
}

void MatrixBandPartShape(ShapeContext& c) {
  c.input(1, 0);
  c.input(2, 0);
  c.set_output(0, c.input_at_least(0, 2));
}

void MatrixBandPart(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int64_t rows = x.dim_size(-2);
  const int64_t columns = x.dim_size(-1);
  const int64_t lower = ScalarInt(k.input(1));
  const int64_t upper = ScalarInt(k.input(2));
  Require(lower <= rows && upper <= columns, "a band of {} lower and {} upper diagonals exceeds a matrix of {} by {}",
          lower, upper, rows, columns);
  Tensor& y = k.output(0);
  if (y.NumElements() == 0) return;
  SetZero(y);
  k.pool().For(x.NumElements() / columns, 20 + columns / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i % rows;
      const int64_t first = lower < 0 ? 0 : std::max<int64_t>(row - lower, 0);
      const int64_t last = upper < 0 ? columns : std::min(row + upper + 1, columns);
      if (first < last) CopyElements(y, i * columns + first, x, i * columns + first, last - first);
    }
  });
}

void MatrixBandPartGradient(GradientContext& g) {
  g.set(0, g.Op("MatrixBandPart", {g.grad(), g.input(1), g.input(2)}));
}

void DiagShape(ShapeContext& c) { c.set_output(0, c.input_at_least(0, 1).Concatenate(c.input(0))); }

void Diag(KernelContext& k) {
  const int64_t size = k.input(0).NumElements();
  CopyBand(k, Band(), Direction::kUnpack, PaddedOutput(k, 1).Reshaped({size, size}), k.input(0).Reshaped({size}));
}

void DiagPartShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  if (input.unknown_rank()) return;
  Require(input.rank() > 0 && input.rank() % 2 == 0, "the rank must be even and positive, but the shape is {}", input);
  c.set_output(0, MergeShapes(input.Sub(0, input.rank() / 2), input.Sub(input.rank() / 2)));
}

void DiagPart(KernelContext& k) {
  const int64_t size = k.output(0).NumElements();
  CopyBand(k, Band(), Direction::kPack, k.input(0).Reshaped({size, size}), k.output(0).Reshaped({size}));
}

void DiagGradient(GradientContext& g) { g.set(0, g.Op(g.op() == "Diag" ? "DiagPart" : "Diag", {g.grad()})); }

constexpr OpRecord DiagRecord(std::string_view name) {
  return {.name = name, .shape = MatrixDiagShape, .run = MatrixDiag, .gradient = MatrixDiagGradient};
}
constexpr OpRecord DiagPartRecord(std::string_view name) {
  return {.name = name, .shape = MatrixDiagPartShape, .run = MatrixDiagPart, .gradient = MatrixDiagPartGradient};
}
constexpr OpRecord SetDiagRecord(std::string_view name) {
  return {.name = name, .shape = MatrixSetDiagShape, .run = MatrixSetDiag, .gradient = MatrixSetDiagGradient};
}

constexpr OpRecord kOps[] = {
    {.name = "Diag", .shape = DiagShape, .run = Diag, .gradient = DiagGradient},
    {.name = "DiagPart", .shape = DiagPartShape, .run = DiagPart, .gradient = DiagGradient},
    DiagRecord("MatrixDiag"),
    DiagRecord("MatrixDiagV2"),
    DiagRecord("MatrixDiagV3"),
    DiagPartRecord("MatrixDiagPart"),
    DiagPartRecord("MatrixDiagPartV2"),
    DiagPartRecord("MatrixDiagPartV3"),
    SetDiagRecord("MatrixSetDiag"),
    SetDiagRecord("MatrixSetDiagV2"),
    SetDiagRecord("MatrixSetDiagV3"),
    {.name = "MatrixBandPart", .shape = MatrixBandPartShape, .run = MatrixBandPart, .gradient = MatrixBandPartGradient},
    {.name = "BatchMatrixDiag", .shape = MatrixDiagShape, .run = MatrixDiag},
    {.name = "BatchMatrixDiagPart", .shape = MatrixDiagPartShape, .run = MatrixDiagPart},
    {.name = "BatchMatrixSetDiag", .shape = MatrixSetDiagShape, .run = MatrixSetDiag},
    {.name = "BatchMatrixBandPart", .shape = MatrixBandPartShape, .run = MatrixBandPart},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
