// Ops that move blocks or windows of spatial dimensions into the batch or the depth.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "ops/array/axes.h"
#include "ops/array/gradient_util.h"
#include "ops/array/strided_copy.h"
#include "ops/op.h"
#include "ops/with.h"

namespace runnel {
namespace {

// Pairs dense[i] with space[start + i * step] along one axis, and narrows the box to where the latter is in [0, size).
void Sample(int axis, int64_t start, int64_t step, int64_t size, Dims& box, Layout& dense, Layout& space) {
  const auto first_from = [&](int64_t at) {
    return at <= start ? 0 : std::min(box[axis], (at - start - 1) / step + 1);
  };
  const int64_t first = first_from(0);
  box[axis] = first_from(size) - first;
  dense.Slice(axis, first);
  space.Slice(axis, start + first * step, step);
}

int64_t ExactQuotient(int64_t size, int64_t divisor, const char* what) {
  if (size == kUnknownDim) return kUnknownDim;
  Require(size % divisor == 0, "{} is {}, which is not divisible by {}", what, size, divisor);
  return size / divisor;
}

enum class Toward : uint8_t { kBatch, kSpace };

// The older ops have one block size for two dimensions as an attribute.
Dims SquareBlock(const NodeContext& node) { return Dims(2, node.attrs().Int("block_size")); }

void BatchShape(ShapeContext& c, Toward toward) {
  const bool to_batch = toward == Toward::kBatch;
  const bool general = c.num_inputs() == 3;
  const int last = c.num_inputs() - 1;
  const int64_t spatial = general ? c.input(1, 1)[0] : 2;
  Require(c.input(last).IsCompatibleWith({spatial, 2}), "paddings or crops must have shape [{},2], not {}", spatial,
          c.input(last));
  const Shape input =
      general ? c.input_at_least(0, static_cast<int>(std::clamp<int64_t>(spatial, 0, 254)) + 1) : c.input(0, 4);
  if (input.unknown_rank()) return;
  if (spatial == kUnknownDim) return c.set_output(0, Shape::OfRank(input.rank()));
  Dims dims = input.dim_sizes();
  std::fill_n(dims.begin(), spatial + 1, kUnknownDim);
  if (const std::optional<Dims> block = general ? c.int_values(1) : SquareBlock(c)) {
    int64_t blocks = 1;
    for (const int64_t size : *block) {
      Require(size >= 1, "block sizes must be positive, but are {}", *block);
      blocks = CheckedMul(blocks, size);
    }
    dims[0] = to_batch ? MulDims(input[0], blocks) : ExactQuotient(input[0], blocks, "the batch size");
    const Tensor* value = c.value(last);
    const Paddings margins = value != nullptr ? PaddingsOf(*value) : Paddings();
    for (size_t i = 0; i < margins.before.size(); ++i) {
      const int64_t size = input[static_cast<int64_t>(i) + 1];
      const int64_t margin = CheckedAdd(margins.before[i], margins.after[i]);
      if (size == kUnknownDim) continue;
      dims[i + 1] = to_batch ? ExactQuotient(CheckedAdd(size, margin), (*block)[i], "a padded dimension")
                             : CheckedMul(size, (*block)[i]) - margin;
      Require(dims[i + 1] >= 0, "the crops of spatial dimension {} are larger than it is", i);
    }
  }
  c.set_output(0, dims);
}

// One copy for each position within a block.
Kernel PrepareBatch(KernelContext& k, Toward toward) {
  const bool to_batch = toward == Toward::kBatch;
  const TensorShape output = TensorShape::From(k.output_shape(0));
  const TensorShape& space = to_batch ? k.input(0).shape() : output;
  const TensorShape& batched = to_batch ? output : k.input(0).shape();
  const Dims block = k.num_inputs() == 3 ? IntsOf(k.value(1)) : SquareBlock(k);
  const Paddings margins = PaddingsOf(k.value(k.num_inputs() - 1));
  std::vector<StridedCopy> copies;
  Dims position(block.size());
  for (bool more = space.num_elements() > 0; more; more = NextPosition(position, block)) {
    Dims box = batched.dim_sizes();
    box[0] = space[0];
    Layout in_batch = Layout::Of(batched).Slice(0, static_cast<int64_t>(copies.size()) * space[0]);
    Layout in_space = Layout::Of(space);
    for (int i = 0; i < static_cast<int>(block.size()); ++i) {
      Sample(i + 1, position[i] - margins.before[i], block[i], space[i + 1], box, in_batch, in_space);
    }
    copies.emplace_back(k.output_type(0), box, to_batch ? in_batch : in_space, to_batch ? in_space : in_batch);
  }
  return CopyKernel(std::move(copies), output.num_elements() > space.num_elements());
}

// These ops only move elements, so the gradient is the op that moves them back.
void InverseGradient(GradientContext& g, std::string_view inverse) {
  std::vector<Operand> operands = {g.grad()};
  for (int i = 1; i < g.num_inputs(); ++i) operands.emplace_back(g.input(i));
  g.set(0, g.Ops(inverse, operands, g.attrs().Only({"block_size", "data_format"}))[0]);
}

void DepthShape(ShapeContext& c) {
  const std::string& format = c.attrs().String("data_format");
  const int64_t block = c.attrs().Int("block_size");
  const int depth = format == "NHWC" ? 3 : 1;
  const int height = format == "NHWC" ? 1 : 2;
  Dims dims = c.input(0, format == "NCHW_VECT_C" ? 5 : 4).dim_sizes();
  const bool to_depth = c.op() == "SpaceToDepth";
  for (const int i : {height, height + 1}) {
    dims[i] = to_depth ? ExactQuotient(dims[i], block, "the height or width") : MulDims(dims[i], block);
  }
  const int64_t area = CheckedMul(block, block);
  dims[depth] = to_depth ? MulDims(dims[depth], area) : ExactQuotient(dims[depth], area, "the depth");
  c.set_output(0, dims);
}

Kernel PrepareDepth(KernelContext& k) {
  const bool to_depth = k.op() == "SpaceToDepth";
  const Shape& space = to_depth ? k.input(0).shape() : k.output_shape(0);
  const int64_t block = k.attrs().Int("block_size");
  const bool channels_last = k.attrs().String("data_format") == "NHWC";
  const Dims dims =
      channels_last ? Dims{space[0], space[1] / block, block, space[2] / block, block, space[3]}
                    : Dims{space[0], space[1], space[2] / block, block, space[3] / block, block, DimProduct(space, 4)};
  const Dims order = channels_last ? Dims{0, 1, 3, 2, 4, 5} : Dims{0, 3, 5, 1, 2, 4, 6};
  if (to_depth) return TransposeKernel(k.output_type(0), dims, order);
  return TransposeKernel(k.output_type(0), Permute(dims, order), InversePermutation(order));
}

// The sliding window of a patch op, with an entry for each spatial dimension.
struct Window {
  explicit Window(const NodeContext& node) : rank(node.op() == "ExtractImagePatches" ? 4 : 5) {
    const auto spatial = [&](const char* name) {
      const std::vector<int64_t>& all = node.attrs().Ints(name);
      Require(all.size() == rank, "{} must have {} elements, but has {}", name, rank, all.size());
      if (all.front() != 1 || all.back() != 1)
        Fail(StatusCode::kUnimplemented, "{} may span only spatial dimensions", name);
      if (*std::min_element(all.begin(), all.end()) < 1) Fail(StatusCode::kOutOfRange, "{} must be positive", name);
      return Dims(Span<const int64_t>(all.data() + 1, all.size() - 2));
    };
    sizes = spatial("ksizes");
    strides = spatial("strides");
    rates = rank == 4 ? spatial("rates") : Dims(3, 1);
    same = node.attrs().String("padding") == "SAME";
  }

  int64_t Extent(int i) const { return CheckedAdd(CheckedMul(sizes[i] - 1, rates[i]), 1); }
  int64_t Steps(int i, int64_t size) const {
    if (size == kUnknownDim) return kUnknownDim;
    const int64_t steps = CheckedAdd(size - (same ? 1 : Extent(i)), strides[i]) / strides[i];
    Require(steps >= 0, "a window of {} does not fit in a dimension of {}", Extent(i), size);
    return steps;
  }
  int64_t PaddingBefore(int i, int64_t size) const {
    return same ? std::max<int64_t>(0, (Steps(i, size) - 1) * strides[i] - size + Extent(i)) / 2 : 0;
  }

  int rank;
  Dims sizes;
  Dims strides;
  Dims rates;
  bool same;
};

void PatchesShape(ShapeContext& c) {
  const Window window(c);
  Dims dims = c.input(0, window.rank).dim_sizes();
  for (int i = 0; i < window.rank - 2; ++i) {
    dims[i + 1] = window.Steps(i, dims[i + 1]);
    dims.back() = MulDims(dims.back(), window.sizes[i]);
  }
  c.set_output(0, dims);
}

// One copy for each position within the window.
Kernel PreparePatches(KernelContext& k) {
  const Window window(k);
  const TensorShape& input = k.input(0).shape();
  const TensorShape output = TensorShape::From(k.output_shape(0));
  std::vector<StridedCopy> copies;
  Dims position(window.sizes.size());
  for (bool more = output.num_elements() > 0; more; more = NextPosition(position, window.sizes)) {
    Dims box = output.dim_sizes();
    box.back() = input[-1];
    Layout to = Layout::Of(output).Slice(window.rank - 1, static_cast<int64_t>(copies.size()) * input[-1]);
    Layout from = Layout::Of(input);
    for (int i = 0; i < window.rank - 2; ++i) {
      const int64_t start = position[i] * window.rates[i] - window.PaddingBefore(i, input[i + 1]);
      Sample(i + 1, start, window.strides[i], input[i + 1], box, to, from);
    }
    copies.emplace_back(k.output_type(0), box, to, from);
  }
  return CopyKernel(std::move(copies), window.same);
}

// The patches of an image of pixel numbers tell where each pixel of the result came from. Padding gives -1.
void PatchesGradient(GradientContext& g) {
  const Expr shape = g.ShapeOf(g.input(0));
  const Expr pixels = JoinVectors({Head(shape, g.Int(-1)), g.Ints({1})});
  const Expr sources =
      g.Op(g.op(), {Positions(pixels) + 1}, g.attrs().Only({"ksizes", "strides", "rates", "padding"})) - 1;
  const Expr rows = g.Reshape(g.grad(), JoinVectors({g.ShapeOf(sources), Tail(shape, g.Int(-1))}));
  g.set(0, g.Reshape(g.Op("UnsortedSegmentSum", {rows, sources, ProductOf(pixels)}), shape));
}

const OpRecord kOps[] = {
    {.name = "SpaceToBatch",
     .shape = With<BatchShape, Toward::kBatch>,
     .prepare = With<PrepareBatch, Toward::kBatch>,
     .gradient = Paired<InverseGradient, "BatchToSpace">},
    {.name = "SpaceToBatchND",
     .shape = With<BatchShape, Toward::kBatch>,
     .prepare = With<PrepareBatch, Toward::kBatch>,
     .gradient = Paired<InverseGradient, "BatchToSpaceND">},
    {.name = "BatchToSpace",
     .shape = With<BatchShape, Toward::kSpace>,
     .prepare = With<PrepareBatch, Toward::kSpace>,
     .gradient = Paired<InverseGradient, "SpaceToBatch">},
    {.name = "BatchToSpaceND",
     .shape = With<BatchShape, Toward::kSpace>,
     .prepare = With<PrepareBatch, Toward::kSpace>,
     .gradient = Paired<InverseGradient, "SpaceToBatchND">},
    {.name = "SpaceToDepth",
     .shape = DepthShape,
     .prepare = PrepareDepth,
     .gradient = Paired<InverseGradient, "DepthToSpace">},
    {.name = "DepthToSpace",
     .shape = DepthShape,
     .prepare = PrepareDepth,
     .gradient = Paired<InverseGradient, "SpaceToDepth">},
    {.name = "ExtractImagePatches", .shape = PatchesShape, .prepare = PreparePatches, .gradient = PatchesGradient},
    {.name = "ExtractVolumePatches", .shape = PatchesShape, .prepare = PreparePatches, .gradient = PatchesGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
