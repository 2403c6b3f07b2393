#include "ops/contraction/blocks.h"

#include <memory>
#include <vector>

#include "ops/contraction/conv_geometry.h"
#include "ops/contraction/conv_kernels.h"
#include "ops/op.h"
#include "simd/bottleneck.h"
#include "simd/elementwise.h"

namespace runnel {
namespace {

Shape WithChannels(const Shape& image, int64_t channels) { return image.Sub(0, 3).Concatenate(channels); }

int ProjectingFilter(const Attrs& attrs) { return attrs.Has(kExpandAttr) ? 3 : 2; }

void BottleneckShape(ShapeContext& c) {
  const Shape& filter = c.input(1);
  const int64_t taken =
      c.attrs().Has(kExpandAttr) ? MergeShapes(c.input(2), {1, 1, kUnknownDim, filter[2]})[2] : filter[2];
  MergeDims(c.input(0, 4)[3], taken);
  Shape output = ConvGeometry(c.attrs(), 2, true).OutputShape(WithChannels(c.input(0), filter[2]), filter);
  if (c.attrs().Has(kProjectAttr))
    output = WithChannels(output, MergeShapes(c.input(ProjectingFilter(c.attrs())), {1, 1, output[3], kUnknownDim})[3]);
  c.set_output(0, output);
  if (c.num_outputs() == 2) c.set_output(1, {output[0], output[3]});
}

// One convolution of a block.
struct Stage {
  simd::BottleneckArgs::Stage For(const KernelContext& k) const { return {weights.get(), epilogue.For(k)}; }

  ChannelEpilogue epilogue;
  std::shared_ptr<const float> weights;
};

// Does nothing if the attribute is missing.
Stage PointwiseStage(KernelContext& k, std::string_view attr, int filter) {
  if (!k.attrs().Has(attr)) return {{FusedEpilogue(), 0}, nullptr};
  const ChannelEpilogue epilogue(EpilogueOf(k.attrs(), attr), k.input(filter).dim_size(3));
  return {epilogue, PackMatrixOnce(k, k.input(filter), false)};
}

Kernel PrepareBottleneck(KernelContext& k) {
  const Shape& input = k.input(0).shape();
  const Shape& filter = k.input(1).shape();
  const simd::BottleneckShape shape = {
      .depthwise = ConvGeometry(k.attrs(), 2, true).KernelShape(WithChannels(input, filter[2]), filter),
      .expands_from = k.attrs().Has(kExpandAttr) ? input[3] : 0,
      .projects_to = k.attrs().Has(kProjectAttr) ? k.output_shape(0)[3] : 0,
      .averages = k.num_outputs() == 2};
  const Stage expand = PointwiseStage(k, kExpandAttr, 2);
  Stage depthwise = {{EpilogueOf(k.attrs()), filter[2]}, nullptr};
  depthwise.weights = PackFilterOnce(k, k.input(1), *simd::DepthwiseConvolver(shape.depthwise));
  const Stage project = PointwiseStage(k, kProjectAttr, ProjectingFilter(k.attrs()));
  return [=, block = simd::Bottleneck(shape, k.pool().threads())](KernelContext& k) {
    block.Run({.input = k.input(0).base<float>(),
               .expand = expand.For(k),
               .depthwise = depthwise.For(k),
               .project = project.For(k),
               .output = k.output(0).base<float>(),
               .means = shape.averages ? k.output(1).base<float>() : nullptr,
               .scratch = k.Scratch<float>(block.ScratchFloats())},
              k.pool());
  };
}

void GatedShape(ShapeContext& c) {
  const Shape& image = c.input(0, 4);
  MergeShapes(c.input(1), {1, 1, image[3], kUnknownDim});
  MergeShapes(c.input(2), {image[0], 1, 1, image[3]});
  c.set_output(0, WithChannels(image, c.input(1)[3]));
}

// A few pixels at a time are gated, and multiplied while they are still in the cache.
Kernel PrepareGated(KernelContext& k) {
  const Shape& input = k.input(0).shape();
  const int64_t pixels = input[1] * input[2];
  const int64_t depth = input[3];
  constexpr int64_t kFewestRows = 48;
  constexpr int64_t kBlockFloats = 4096;
  const int64_t threads = k.pool().threads();
  const int64_t block_rows = std::max(kFewestRows, kBlockFloats / depth);
  const int64_t blocks = std::min(pixels, simd::DivideUp(pixels, block_rows * threads) * threads);
  return [=, stage = PointwiseStage(k, kEpilogueAttr, 1), batch = input[0], columns = k.output_shape(0)[3],
          multiply = simd::LoopOf(simd::Binary::kMul)](KernelContext& k) {
    const int64_t room = simd::WholeLines(block_rows * depth);
    auto* scratch = k.Scratch<float>(threads * room);
    const float* images = k.input(0).base<float>();
    const float* gates = k.input(2).base<float>();
    float* output = k.output(0).base<float>();
    const simd::Epilogue epilogue = stage.epilogue.For(k);
    const double cycles = static_cast<double>(batch * pixels * depth) * static_cast<double>(columns) / 16;
    (k.pool().WorthSplitting(cycles) ? k.pool() : ThreadPool::Serial()).Run(batch * blocks, [&](int64_t i, int worker) {
      const int64_t image = i / blocks;
      const simd::Range rows = simd::ShareOf(pixels, blocks, i % blocks);
      const int64_t first = image * pixels + rows.begin;
      float* gated = scratch + worker * room;
      for (int64_t row = 0; row < rows.size(); ++row)
        multiply(images + (first + row) * depth, gates + image * depth, gated + row * depth, depth);
      simd::Multiply({.rows = rows.size(),
                      .columns = columns,
                      .depth = depth,
                      .a = {gated, {depth}},
                      .b = simd::RightMatrix::Packed(stage.weights.get()),
                      .c = output + first * columns,
                      .c_rows = {columns},
                      .epilogue = epilogue.At(first * columns, 0)});
    });
  };
}

int JoinedParts(const NodeContext& node) {
  return node.num_inputs() - (EpilogueOf(node.attrs()).residual == FusedEpilogue::Residual::kNone ? 1 : 2);
}

int JoinedInput(int part) { return part == 0 ? 0 : part + 1; }

// The shape of the concatenation that was never written.
Shape JoinedImage(const NodeContext& node, FunctionRef<Shape(int)> input_shape) {
  Shape pixels = input_shape(0).Sub(0, 3);
  int64_t channels = 0;
  for (int part = 0; part < JoinedParts(node); ++part) {
    pixels = MergeShapes(pixels, input_shape(JoinedInput(part)).Sub(0, 3));
    channels += input_shape(JoinedInput(part))[3];
  }
  return pixels.Concatenate(channels);
}

void JoinedShape(ShapeContext& c) {
  const Shape image = JoinedImage(c, [&](int i) { return c.input(i, 4); });
  c.set_output(0, ConvGeometry(c.attrs(), 2, false).OutputShape(image, c.input(1, 4)));
}

Kernel PrepareJoined(KernelContext& k) {
  const Shape& filter = k.input(1).shape();
  const Shape image = JoinedImage(k, [&](int i) { return k.input(i).shape(); });
  const simd::ConvShape shape = ConvGeometry(k.attrs(), 2, false).KernelShape(image, filter);
  const PreparedConv conv(k, 1, simd::ChooseConvolver(shape, true), {EpilogueOf(k.attrs()), filter[3]});
  return [conv, slabs = std::vector<simd::ChannelSlab>(JoinedParts(k))](KernelContext& k) mutable {
    for (int i = 0; i < slabs.size(); ++i) {
      const Tensor& input = k.input(JoinedInput(i));
      slabs[i] = {input.base<float>(), input.dim_size(3)};
    }
    conv.Run(k, slabs, k.output(0).base<float>());
  };
}

const OpRecord kOps[] = {
    {.name = kBottleneck, .shape = BottleneckShape, .prepare = PrepareBottleneck},
    {.name = kGatedConv2D, .shape = GatedShape, .prepare = PrepareGated},
    {.name = kJoinedConv2D, .shape = JoinedShape, .prepare = PrepareJoined},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
