// A depthwise convolution with the 1x1 convolutions around it.

#include "simd/bottleneck.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "ops/contraction/conv_geometry.h"
#include "ops/contraction/weights.h"
#include "ops/core/epilogue.h"

namespace runnel {
namespace {

Shape WithChannels(const Shape& image, int64_t channels) { return image.Sub(0, 3).Concatenate(channels); }

// The channels that a 1x1 convolution makes of these, if there is one.
int64_t ChannelsAfter(ShapeContext& c, const BottleneckOp::Stage& stage, int64_t channels) {
  return stage.filter != 0 ? MergeShapes(c.input(stage.filter), {1, 1, channels, kUnknownDim})[3] : channels;
}

void BottleneckShape(ShapeContext& c) {
  const auto& op = CoreOf<BottleneckOp>(c.attrs());
  const Shape image = c.input(0, 4);
  const Shape wide = ConvGeometry(op.window, true)
                         .OutputShape(WithChannels(image, ChannelsAfter(c, op.expand, image[3])), c.input(1, 4));
  c.set_output(0, WithChannels(wide, ChannelsAfter(c, op.project, wide[3])));
  if (c.num_outputs() == 2) c.set_output(1, {wide[0], wide[3]});
}

// One convolution of a block.
struct PreparedStage {
  simd::BottleneckArgs::Stage For(const KernelContext& k) { return {weights.get(), epilogue.For(k)}; }

  TileEpilogue epilogue;
  std::shared_ptr<const float> weights;
};

PreparedStage PreparePointwise(KernelContext& k, const BottleneckOp::Stage& stage) {
  if (stage.filter == 0) return {};
  const Tensor& filter = k.input(stage.filter);
  return {{k, stage.epilogue, filter.dim_size(3)}, PackMatrixOnce(k, filter, false)};
}

// The mean of no pixels is NaN.
void FinishEmpty(KernelContext& k) {
  if (k.num_outputs() == 2) std::ranges::fill(k.output(1).values<float>(), NAN);
}

Kernel PrepareBottleneck(KernelContext& k) {
  const auto& op = CoreOf<BottleneckOp>(k.attrs());
  const Shape& input = k.input(0).shape();
  const Shape& filter = k.input(1).shape();
  if (k.output_shape(0).num_elements() == 0) return FinishEmpty;
  if (input.num_elements() == 0) Fail(StatusCode::kInternal, "a block cannot pad an empty image");
  const simd::BottleneckShape shape = {
      .depthwise = ConvGeometry(op.window, true).KernelShape(WithChannels(input, filter[2]), filter),
      .expands_from = op.expand.filter != 0 ? input[3] : 0,
      .projects_to = op.project.filter != 0 ? k.output_shape(0)[3] : 0,
      .averages = k.num_outputs() == 2};
  PreparedStage depthwise = {{k, op.depthwise.epilogue, filter[2]},
                             PackFilterOnce(k, k.input(1), simd::DepthwiseConvolver(shape.depthwise))};
  return [expand = PreparePointwise(k, op.expand), depthwise = std::move(depthwise),
          project = PreparePointwise(k, op.project),
          block = simd::Bottleneck(shape, k.pool().threads())](KernelContext& k) mutable {
    block.Run({.input = k.input(0).base<float>(),
               .expand = expand.For(k),
               .depthwise = depthwise.For(k),
               .project = project.For(k),
               .output = k.output(0).base<float>(),
               .means = k.num_outputs() == 2 ? k.output(1).base<float>() : nullptr,
               .scratch = k.Scratch<float>(block.ScratchFloats())},
              k.pool());
  };
}

}  // namespace

constinit const OpRecord kBottleneckRecord = {
    .name = "_Bottleneck", .shape = BottleneckShape, .prepare = PrepareBottleneck};

}  // namespace runnel
