// Ops that give the same bytes another shape or type.

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/op.h"

namespace runnel {
namespace {

// The size that -1 stands for. Where the other sizes include a zero, zeros are left out on both sides.
int64_t InferredDim(const Shape& input, const Dims& sizes) {
  const bool has_zero = std::find(sizes.begin(), sizes.end(), 0) != sizes.end();
  int64_t given = 1;
  int64_t total = 1;
  for (const int64_t size : sizes) given = size > 0 ? CheckedMul(given, size) : given;
  for (const int64_t size : input.dim_sizes()) total = size == 0 && has_zero ? total : CheckedMul(total, size);
  return total / given;
}

void ReshapeShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  Require(c.input(1).rank() <= 1, "the shape must be a vector, but has shape {}", c.input(1));
  const std::optional<Dims> sizes = c.input(1).rank() == 0 ? c.int_values(1) : PartialVector(c, 1);
  if (!sizes) return;
  Require(sizes->size() < Shape::MaxDimensions(), "a shape of {} sizes has too many dimensions", sizes->size());
  Dims dims = *sizes;
  int open = 0;
  int64_t* last_open = nullptr;
  for (int64_t& size : dims) {
    Require(size >= -1 || size == kUnknownInt, "a size must not be below -1, but is {}", size);
    if (size >= 0) continue;
    size = kUnknownDim;
    last_open = &size;
    ++open;
  }
  const auto wildcards = std::count(sizes->begin(), sizes->end(), -1);
  Require(wildcards <= 1, "only one size may be -1, but {} are", wildcards);
  // A size that is merely not known yet follows from the others too, unless there are no elements to go by.
  if (open == 1 && input.IsFullyDefined() && (wildcards == 1 || input.num_elements() > 0)) {
    *last_open = InferredDim(input, dims);
  }
  const Shape output(dims);
  if (input.IsFullyDefined() && output.IsFullyDefined() && input.num_elements() != output.num_elements()) {
    if (last_open != nullptr) *last_open = -1;
    Reject("cannot reshape a tensor of shape {} with {} elements to shape {}", input, input.num_elements(), dims);
  }
  c.set_output(0, output);
}

void SqueezeShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  if (input.unknown_rank()) return;
  const std::vector<int64_t>& axes = c.attrs().Ints("squeeze_dims");
  Dims listed(input.rank());
  for (const int64_t axis : axes) listed[NormalizeAxis(axis, input.rank())] = 1;
  Dims dims;
  for (int i = 0; i < input.rank(); ++i) {
    if (axes.empty() && input[i] == kUnknownDim) return;
    if (listed[i] != 0) {
      Require(input[i] == 1 || input[i] == kUnknownDim, "cannot squeeze dimension {} of shape {}, which is not 1", i,
              input);
    } else if (!axes.empty() || input[i] != 1) {
      dims.push_back(input[i]);
    }
  }
  c.set_output(0, dims);
}

void ExpandDimsShape(ShapeContext& c) {
  Shape shape = c.input(0);
  Require(!c.input(1).IsFullyDefined() || c.input(1).num_elements() == 1,
          "the axis must be a single value, but has shape {}", c.input(1));
  if (shape.unknown_rank()) return;
  const std::optional<int64_t> axis = c.int_value(1);
  if (!axis) return c.set_output(0, Shape::OfRank(shape.rank() + 1));
  shape.InsertDim(NormalizeAxis(*axis, shape.rank() + 1), 1);
  c.set_output(0, shape);
}

void BitcastShape(ShapeContext& c) {
  Shape shape = c.input(0);
  if (shape.unknown_rank()) return;
  const int from = DataTypeSize(BaseType(c.input_type(0)));
  const int to = DataTypeSize(c.attrs().Type("type"));
  if (from > to) shape.AddDim(from / to);
  if (from < to) {
    Require(shape.rank() > 0 && (shape[-1] == to / from || shape[-1] == kUnknownDim),
            "a bitcast from {} to {} needs a last dimension of {}, but the shape is {}", c.input_type(0),
            c.output_type(0), to / from, shape);
    shape.RemoveLastDims(1);
  }
  c.set_output(0, shape);
}

// Copies, since the input may not be aligned for the new type.
void Bitcast(KernelContext& k) {
  CopyElements(DT_UINT8, k.output(0).data(), k.input(0).data(), static_cast<int64_t>(ByteSize(k.input(0))));
}

const OpRecord kOps[] = {
    {.name = "Reshape", .shape = ReshapeShape, .gradient = ReshapeGradient, .flags = kView},
    {.name = "Squeeze", .shape = SqueezeShape, .gradient = ReshapeGradient, .flags = kView},
    {.name = "ExpandDims", .shape = ExpandDimsShape, .gradient = ReshapeGradient, .flags = kView},
    {.name = "Bitcast", .shape = BitcastShape, .run = Bitcast},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
