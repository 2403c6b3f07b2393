#include "compiler/convolution.h"

#include "ops/contraction/conv_geometry.h"
#include "ops/contraction/weights.h"

namespace runnel::ir {

std::optional<Convolution> Convolution::Of(Op* op) {
  if (op == nullptr || op->region == nullptr || !op->is_pure()) return std::nullopt;
  const bool depthwise = op->is(kFusedDepthwiseConv2D) || op->is("DepthwiseConv2dNative");
  if (!depthwise && !op->is(kFusedConv2D) && !op->is("Conv2D")) return std::nullopt;
  const Value& input = *op->inputs[0];
  const Value& filter = *op->inputs[1];
  if (input.type != DT_FLOAT || !filter.is_constant() || input.shape.num_elements() <= 0 ||
      filter.shape.num_elements() <= 0 || op->output()->shape.num_elements() <= 0) {
    return std::nullopt;
  }
  const ConvGeometry geometry(op->attrs, 2, depthwise);
  if (geometry.layout().channels_first) return std::nullopt;
  return Convolution{op, depthwise, geometry.KernelShape(input.shape, filter.shape), EpilogueOf(op->attrs)};
}

bool Convolution::SamplesPixels() const {
  const auto samples = [](const simd::ConvAxis& axis) {
    return axis.size == 1 && axis.pad == 0 && (axis.output - 1) * axis.stride < axis.input;
  };
  return !depthwise && samples(shape.height()) && samples(shape.width());
}

bool Convolution::IsPointwise() const {
  return SamplesPixels() && shape.groups == 1 && shape.output_pixels() == shape.input_pixels();
}

Attrs Convolution::FusedAttrs() const {
  Attrs attrs = op->attrs.Only({"strides", "padding", "explicit_paddings", "dilations"});
  attrs.Set(kEpilogueAttr, EpilogueAttr(epilogue));
  return attrs;
}

}  // namespace runnel::ir
