// FusedPadConv2D and FusedResizeAndPadConv2D, which old tools wrote into frozen graphs. They run as their parts.

#include <cmath>

#include "ops/contraction/window.h"
#include "ops/evaluate.h"
#include "ops/image/bilinear.h"
#include "ops/image/image.h"

namespace runnel::image {
namespace {

// The paddings and the filter are the last two inputs.
void PaddedConvShape(ShapeContext& c) {
  const int first = c.num_inputs() - 2;
  Shape images = c.input(0, 4);
  if (first == 2) {
    const Shape size = SizeInput(c, 1);
    images = {ImagesInput(c, 0)[0], size[0], size[1], images[3]};
  }
  MergeShapes(c.input(first), {4, 2});
  const std::optional<Dims> pads = c.int_values(first);
  Dims dims(4, kUnknownDim);
  for (int i = 0; pads && i < 4; ++i) {
    Require((*pads)[2 * i] >= 0 && (*pads)[2 * i + 1] >= 0, "paddings must not be negative, but are {}", *pads);
    dims[i] = AddDims(images[i], (*pads)[2 * i] + (*pads)[2 * i + 1]);
  }
  const Shape filter = MergeShapes(c.input(first + 1), {-1, -1, dims[3], -1});
  const WindowAttrs window(c.attrs(), 2);
  c.set_output(
      0, {dims[0], window.Axis(0, dims[1], filter[0]).output, window.Axis(1, dims[2], filter[1]).output, filter[3]});
}

// ResizeBilinear gives only floats.
Tensor ResizeDoubles(const Tensor& images, const Dims& size, const Attrs& attrs) {
  const ImageDims from(images.shape());
  const AxisMap down(attrs, from.height, size[0]), across(attrs, from.width, size[1]);
  Tensor result(DT_DOUBLE, {from.batch, size[0], size[1], from.channels});
  double* out = result.base<double>();
  for (int64_t y = 0; y < from.batch * size[0]; ++y) {
    const Sample row = Sample::At(down.Position(y % size[0]), from.height);
    for (int64_t x = 0; x < size[1]; ++x) {
      const Sample column = Sample::At(across.Position(x), from.width);
      const auto blend = [&](int64_t source_row, int64_t c) {
        const double* in = images.base<double>() + from.Offset(y / size[0], source_row, 0) + c;
        return std::lerp(in[column.lower * from.channels], in[column.upper * from.channels], double{column.fraction});
      };
      for (int64_t c = 0; c < from.channels; ++c) {
        *out++ = std::lerp(blend(row.lower, c), blend(row.upper, c), double{row.fraction});
      }
    }
  }
  return result;
}

void PaddedConv(KernelContext& k) {
  const int first = k.num_inputs() - 2;
  Tensor images = k.input(0);
  const DataType type = images.dtype();
  if (first == 2) {
    const Attrs attrs{{"align_corners", k.attrs().Bool("resize_align_corners")}};
    images = type == DT_DOUBLE ? ResizeDoubles(images, IntsOf(k.input(1)), attrs)
                               : EvaluateOp("ResizeBilinear", attrs, {images, k.input(1)}, {type})[0];
  }
  images = EvaluateOp("MirrorPad", k.attrs().Only({"mode"}), {images, k.input(first)}, {type})[0];
  k.set_output(0,
               EvaluateOp("Conv2D", k.attrs().Only({"strides", "padding"}), {images, k.input(first + 1)}, {type})[0]);
}

const OpRecord kOps[] = {
    {.name = "FusedPadConv2D", .shape = PaddedConvShape, .run = PaddedConv, .flags = kHalfViaFloat},
    {.name = "FusedResizeAndPadConv2D", .shape = PaddedConvShape, .run = PaddedConv, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
