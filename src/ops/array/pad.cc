// Padding with a constant or with a reflection.

#include <utility>
#include <vector>

#include "ops/array/axes.h"
#include "ops/array/gradient_util.h"
#include "ops/array/strided_copy.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"

namespace runnel {
namespace {

// The paddings at input 1. Where they are not known, gives the output what shape it can instead.
std::optional<Paddings> KnownPaddings(ShapeContext& c) {
  const Shape matrix = c.input(1, 2);
  const Shape& input = c.input(0);
  Require(matrix.IsCompatibleWith({input.rank(), 2}),
          "paddings must have 2 columns and a row for each dimension of {}, but have shape {}", input, matrix);
  if (const Tensor* value = c.value(1)) return PaddingsOf(*value);
  if (const int64_t rank = MergeDims(input.rank(), matrix[0]); rank != kUnknownDim)
    c.set_output(0, Shape::OfRank(rank));
  return std::nullopt;
}

void PadShape(ShapeContext& c) {
  if (c.num_inputs() == 3) c.input(2, 0);
  const std::optional<Paddings> paddings = KnownPaddings(c);
  if (!paddings) return;
  Dims dims = paddings->before;
  for (size_t i = 0; i < dims.size(); ++i) {
    dims[i] = AddDims(c.input(0)[static_cast<int64_t>(i)], AddDims(dims[i], paddings->after[i]));
  }
  c.set_output(0, dims);
}

// A box of the padded tensor that lies before or after the input along `axis`.
struct Border {
  Dims box;
  Layout place;
  int axis;
  bool after;
};

// The copy of the input into a padded tensor. Then `add` gets the borders, innermost axis first; each spans the
// borders before it.
StridedCopy PlanPadding(DataType type, const TensorShape& input, const TensorShape& padded, const Paddings& paddings,
                        FunctionRef<void(const Border&)> add) {
  Layout place = Layout::Of(padded);
  for (int i = 0; i < input.rank(); ++i) place.Slice(i, paddings.before[i]);
  Dims box = input.dim_sizes();
  StridedCopy interior(type, box, place, Layout::Of(input));
  for (int i = input.rank() - 1; i >= 0; --i) {
    box[i] = paddings.after[i];
    if (box[i] > 0) add({box, Layout(place).Slice(i, input[i]), i, true});
    box[i] = paddings.before[i];
    place.Slice(i, -box[i]);
    if (box[i] > 0) add({box, place, i, false});
    box[i] = padded[i];
  }
  return interior;
}

Kernel PreparePad(KernelContext& k) {
  const DataType type = k.output_type(0);
  const TensorShape& input = k.input(0).shape();
  std::vector<StridedCopy> borders;
  const StridedCopy interior =
      PlanPadding(type, input, TensorShape::From(k.output_shape(0)), PaddingsOf(k.value(1)), [&](const Border& border) {
        borders.emplace_back(type, border.box, border.place, Layout::Repeated(input.rank()));
      });
  const bool has_value = k.num_inputs() == 3;
  return [interior, borders = std::move(borders), has_value, zero = Zeros(type, TensorShape())](KernelContext& k) {
    void* out = k.output(0).data();
    interior.Run(k.pool(), out, k.input(0).data());
    for (const StridedCopy& border : borders) border.Run(k.pool(), out, (has_value ? k.input(2) : zero).data());
  };
}

void PadGradient(GradientContext& g) {
  const Expr paddings = g.input(1);
  const Expr before = g.Ops("Unpack", {paddings}, {{"num", 2}, {"axis", 1}})[0];
  const Expr inside = g.Op("Slice", {g.grad(), before, g.ShapeOf(g.input(0), g.type(paddings))});
  g.set(0, inside);
  if (g.num_inputs() == 3 && g.needs(2)) g.set(2, SumOf(g.grad() - g.Op("Pad", {inside, paddings})));
}

// 1 where the element at the edge is not repeated.
int64_t EdgeSkip(const NodeContext& node) { return node.attrs().String("mode") == "REFLECT" ? 1 : 0; }

// A planned mirror padding, in which the borders are copied from the part of the result that is already there.
class Mirror {
 public:
  Mirror(KernelContext& k, DataType type, const TensorShape& input, const TensorShape& padded, const Paddings& paddings)
      : interior_(PlanPadding(type, input, padded, paddings, [&](const Border& border) {
          const int64_t skip = EdgeSkip(k);
          const int64_t width = border.box[border.axis];
          Require(width <= input[border.axis] - skip, "a padding of {} is too wide to mirror axis {} of shape {}",
                  width, border.axis, input);
          const int64_t start = border.after ? -1 - skip : 2 * width - 1 + skip;
          borders_.emplace_back(type, border.box, border.place, Layout(border.place).Slice(border.axis, start, -1));
        })) {}

  void Run(ThreadPool& pool, Tensor& padded, const Tensor& input) const {
    interior_.Run(pool, padded.data(), input.data());
    for (const StridedCopy& border : borders_) border.Run(pool, padded.data(), padded.data());
  }

 private:
  std::vector<StridedCopy> borders_;  // Filled while interior_ is made.
  StridedCopy interior_;
};

Kernel PrepareMirrorPad(KernelContext& k) {
  Mirror mirror(k, k.output_type(0), k.input(0).shape(), TensorShape::From(k.output_shape(0)), PaddingsOf(k.value(1)));
  return [mirror = std::move(mirror)](KernelContext& k) { mirror.Run(k.pool(), k.output(0), k.input(0)); };
}

void MirrorPadGradShape(ShapeContext& c) {
  const std::optional<Paddings> paddings = KnownPaddings(c);
  if (!paddings) return;
  Dims dims = paddings->before;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t size = c.input(0)[static_cast<int64_t>(i)];
    const int64_t added = AddDims(dims[i], paddings->after[i]);
    Require(size == kUnknownDim || added <= size, "the paddings of axis {} are larger than shape {}", i, c.input(0));
    dims[i] = size == kUnknownDim ? kUnknownDim : size - added;
  }
  c.set_output(0, dims);
}

void MirrorPadGrad(KernelContext& k) {
  const Mirror mirror(k, DT_INT64, k.output(0).shape(), k.input(0).shape(), PaddingsOf(k.input(1)));
  SumIntoSources(k.pool(), k.output(0), k.input(0),
                 [&](Tensor& spread, const Tensor& sources) { mirror.Run(k.pool(), spread, sources); });
}

void MirrorGradient(GradientContext& g) {
  g.set(0,
        g.Op(g.op() == "MirrorPad" ? "MirrorPadGrad" : "MirrorPad", {g.grad(), g.input(1)}, g.attrs().Only({"mode"})));
}

const OpRecord kOps[] = {
    {.name = "Pad", .shape = PadShape, .prepare = PreparePad, .gradient = PadGradient},
    {.name = "PadV2", .shape = PadShape, .prepare = PreparePad, .gradient = PadGradient},
    {.name = "MirrorPad", .shape = PadShape, .prepare = PrepareMirrorPad, .gradient = MirrorGradient},
    {.name = "MirrorPadGrad", .shape = MirrorPadGradShape, .run = MirrorPadGrad, .gradient = MirrorGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
