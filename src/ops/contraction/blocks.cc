#include "ops/contraction/blocks.h"

#include <memory>
#include <vector>

#include "ops/contraction/conv_geometry.h"
#include "ops/contraction/conv_kernels.h"
#include "ops/op.h"
#include "simd/bottleneck.h"

namespace runnel {
namespace {

Shape WithChannels(const Shape& image, int64_t channels) { return image.Sub(0, 3).Concatenate(channels); }

int ProjectingFilter(const Attrs& attrs) { return attrs.Has(kExpandAttr) ? 3 : 2; }

void BottleneckShape(ShapeContext& c) {
  const Shape& filter = c.input(1);
  Shape output = ConvGeometry(c.attrs(), 2, true).OutputShape(WithChannels(c.input(0), filter[2]), filter);
  if (c.attrs().Has(kProjectAttr)) output = WithChannels(output, c.input(ProjectingFilter(c.attrs()))[3]);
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
  return {epilogue, PackMatrixOnce(k, k.input(filter), false, epilogue)};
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
  depthwise.weights = PackFilterOnce(k, k.input(1), *simd::DepthwiseConvolver(shape.depthwise), depthwise.epilogue);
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

void GatedShape(ShapeContext& c) { c.set_output(0, WithChannels(c.input(0), c.input(1)[3])); }

// The gates scale the weights, piece by piece as they are used.
Kernel PrepareGated(KernelContext& k) {
  const Shape& input = k.input(0).shape();
  return [stage = PointwiseStage(k, kEpilogueAttr, 1), batch = input[0], pixels = input[1] * input[2], depth = input[3],
          columns = k.output_shape(0)[3]](KernelContext& k) {
    float* output = k.output(0).base<float>();
    const auto product = [&](int64_t image) -> simd::Product {
      return {
          .rows = pixels,
          .columns = columns,
          .depth = depth,
          .a = {k.input(0).base<float>() + image * pixels * depth, {depth}},
          .b = {.data = stage.weights.get(), .is_packed = true, .row_scales = k.input(2).base<float>() + image * depth},
          .c = output + image * pixels * columns,
          .c_rows = {columns},
          .epilogue = stage.epilogue.For(k).At(image * pixels * columns, 0)};
    };
    simd::MultiplyEach(batch, product, k.pool());
  };
}

void JoinedShape(ShapeContext& c) {
  c.set_output(0, ConvGeometry(c.attrs(), 2, false).OutputShape(WithChannels(c.input(0), c.input(1)[2]), c.input(1)));
}

Kernel PrepareJoined(KernelContext& k) {
  const Shape& filter = k.input(1).shape();
  const FusedEpilogue& epilogue = EpilogueOf(k.attrs());
  const simd::ConvShape shape =
      ConvGeometry(k.attrs(), 2, false).KernelShape(WithChannels(k.input(0).shape(), filter[2]), filter);
  const PreparedConv conv(k, 1, simd::ChooseConvolver(shape, true), {epilogue, filter[3]});
  std::vector<simd::ChannelSlab> slabs(k.num_inputs() - (epilogue.residual == FusedEpilogue::Residual::kNone ? 1 : 2));
  return [conv, slabs](KernelContext& k) mutable {
    for (int i = 0; i < slabs.size(); ++i) {
      const Tensor& input = k.input(i == 0 ? 0 : i + 1);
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
