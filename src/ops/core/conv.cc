// Planar convolutions of floats, with their epilogues.

#include <vector>

#include "ops/contraction/conv_geometry.h"
#include "ops/contraction/conv_kernels.h"
#include "ops/core/epilogue.h"

namespace runnel {
namespace {

using Kind = ConvOp::Kind;

ConvGeometry GeometryOf(const ConvOp& op) { return {op.window, op.kind == Kind::kDepthwise}; }

// The inputs that together make up the image.
std::vector<int> PartsOf(const ConvOp& op) {
  std::vector<int> parts = {0};
  for (int i = 2; op.kind == Kind::kJoined && i < op.epilogue.first_input; ++i) parts.push_back(i);
  return parts;
}

// The shape of the concatenation that is never written.
Shape ImageShape(const ConvOp& op, FunctionRef<Shape(int)> shape_of) {
  if (op.kind != Kind::kJoined) return shape_of(0);
  Shape pixels;
  int64_t channels = 0;
  for (const int part : PartsOf(op)) {
    pixels = MergeShapes(pixels, shape_of(part).Sub(0, 3));
    channels = AddDims(channels, shape_of(part)[3]);
  }
  return pixels.Concatenate(channels);
}

void ConvShape(ShapeContext& c) {
  const auto& op = CoreOf<ConvOp>(c.attrs());
  const Shape image = ImageShape(op, [&](int i) { return c.input(i, 4); });
  if (op.kind == Kind::kGated) {
    MergeShapes(c.input(1), {1, 1, image[3], kUnknownDim});
    MergeShapes(c.input(2), {image[0], 1, 1, image[3]});
  }
  c.set_output(0, GeometryOf(op).OutputShape(image, c.input(1, 4)));
}

void TransposedShape(ShapeContext& c) {
  const Shape result = MergeShapes(c.shape_from(2), Shape::OfRank(4));
  GeometryOf(CoreOf<ConvOp>(c.attrs())).CheckGradient(result, c.input(1, 4), c.input(0, 4), result);
  c.set_output(0, result);
}

bool HasNoTerms(const KernelContext& k, const Shape& image) {
  return image.num_elements() == 0 || k.input(1).NumElements() == 0 || k.output_shape(0).num_elements() == 0;
}

Kernel PrepareConv(KernelContext& k) {
  const auto& op = CoreOf<ConvOp>(k.attrs());
  const Shape image = ImageShape(op, [&](int i) { return k.input(i).shape(); });
  if (HasNoTerms(k, image)) return [&op](KernelContext& k) { FinishZeros(k, op.epilogue); };
  const bool transposed = op.kind == Kind::kTransposed;
  const simd::ConvShape shape = GeometryOf(op).KernelShape(transposed ? k.output_shape(0) : image, k.input(1).shape());
  return [conv = PreparedConv(k, shape, transposed), epilogue = TileEpilogue(k, op.epilogue, k.output_shape(0)[3]),
          parts = PartsOf(op), slabs = std::vector<simd::ChannelSlab>()](KernelContext& k) mutable {
    slabs.clear();
    for (const int part : parts) slabs.push_back({k.input(part).base<float>(), k.input(part).dim_size(3)});
    conv.Run(k, slabs, epilogue.For(k), k.output(0).base<float>());
  };
}

// A few pixels at a time are gated, and multiplied while they are still in the cache.
Kernel PrepareGated(KernelContext& k) {
  const auto& op = CoreOf<ConvOp>(k.attrs());
  const Shape& image = k.input(0).shape();
  if (HasNoTerms(k, image)) return [&op](KernelContext& k) { FinishZeros(k, op.epilogue); };
  constexpr int64_t kFewestRows = 48;
  constexpr int64_t kBlockFloats = 4096;
  const int64_t pixels = image[1] * image[2];
  const int64_t depth = image[3];
  const int64_t columns = k.output_shape(0)[3];
  const int64_t threads = k.pool().threads();
  const int64_t block_rows = std::max(kFewestRows, kBlockFloats / depth);
  const int64_t blocks = std::min(pixels, simd::DivideUp(pixels, block_rows * threads) * threads);
  return [=, weights = PackMatrixOnce(k, k.input(1), false), tiles = TileEpilogue(k, op.epilogue, columns),
          batch = image[0], multiply = simd::LoopOf(simd::Binary::kMul)](KernelContext& k) mutable {
    const int64_t room = simd::WholeLines(block_rows * depth);
    auto* scratch = k.Scratch<float>(threads * room);
    const float* images = k.input(0).base<float>();
    const float* gates = k.input(2).base<float>();
    float* output = k.output(0).base<float>();
    const simd::Epilogue& epilogue = tiles.For(k);
    const double cycles = static_cast<double>(batch * pixels * depth) * static_cast<double>(columns) / 16;
    (k.pool().WorthSplitting(cycles) ? k.pool() : ThreadPool::Serial()).Run(batch * blocks, [&](int64_t i, int worker) {
      const simd::Range rows = simd::ShareOf(pixels, blocks, i % blocks);
      const int64_t first = i / blocks * pixels + rows.begin;
      float* gated = scratch + worker * room;
      for (int64_t row = 0; row < rows.size(); ++row)
        multiply(images + (first + row) * depth, gates + i / blocks * depth, gated + row * depth, depth);
      simd::Multiply({.rows = rows.size(),
                      .columns = columns,
                      .depth = depth,
                      .a = {gated, {depth}},
                      .b = simd::RightMatrix::Packed(weights.get()),
                      .c = output + first * columns,
                      .c_rows = {columns},
                      .epilogue = epilogue.At(first * columns, 0)});
    });
  };
}

// In the order of ConvOp::Kind.
constexpr OpRecord kRecords[] = {
    {.name = "_Conv", .shape = ConvShape, .prepare = PrepareConv},
    {.name = "_DepthwiseConv", .shape = ConvShape, .prepare = PrepareConv},
    {.name = "_TransposedConv", .shape = TransposedShape, .prepare = PrepareConv},
    {.name = "_JoinedConv", .shape = ConvShape, .prepare = PrepareConv},
    {.name = "_GatedConv", .shape = ConvShape, .prepare = PrepareGated},
};

}  // namespace

const OpRecord& ConvRecord(ConvOp::Kind kind) { return kRecords[static_cast<int>(kind)]; }

}  // namespace runnel
