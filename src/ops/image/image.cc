#include "ops/image/image.h"

#include <algorithm>
#include <cmath>

namespace runnel::image {

Shape ImagesInput(ShapeContext& c, int i) {
  Shape images = c.input(i, 4);
  Require(images[1] != 0 && images[2] != 0, "images must have a positive height and width, but have shape {}", images);
  return images;
}

Shape SizeInput(ShapeContext& c, int i, int64_t least) {
  Require(BaseType(c.input_type(i)) == DT_INT32, "the size must be int32, but is {}", c.input_type(i));
  const int64_t length = c.input(i, 1)[0];
  Require(length == 2 || length == kUnknownDim, "the size must hold a height and a width, but has {} elements", length);
  Dims size = c.partial_ints(i).value_or(Dims(2, kUnknownInt));
  for (int64_t& side : size) {
    Require(side == kUnknownInt || side >= least, "the height and width must be at least {}, but one is {}", least,
            side);
    if (side == kUnknownInt) side = kUnknownDim;
  }
  return size;
}

void ResizeShape(ShapeContext& c) {
  const Shape images = ImagesInput(c, 0);
  const Shape size = SizeInput(c, 1);
  Require(images[3] != 0, "images must have at least one channel");
  c.set_output(0, {images[0], size[0], size[1], images[3]});
}

void FillOutputAs(KernelContext& k, int i, DataType type, FunctionRef<void(Tensor&)> fill) {
  Tensor& output = k.output(i);
  if (output.dtype() == type) return fill(output);
  Tensor stand_in(type, output.shape());
  fill(stand_in);
  CastElements(stand_in, output);
}

int64_t TruncateCoordinate(float coordinate) {
  constexpr float kFar = 0x1p60f;
  return static_cast<int64_t>(coordinate > -kFar ? std::min(coordinate, kFar) : -kFar);
}

AxisMap::AxisMap(const Attrs& attrs, int64_t original_size, int64_t resized_size)
    : original_size_(original_size),
      resized_size_(resized_size),
      align_corners_(attrs.Bool("align_corners")),
      half_pixel_centers_(attrs.BoolOr("half_pixel_centers", false)) {
  Require(!align_corners_ || !half_pixel_centers_, "align_corners and half_pixel_centers cannot both be true");
  const int64_t ends = align_corners_ && resized_size > 1 ? 1 : 0;
  scale_ = static_cast<float>(original_size - ends) / static_cast<float>(resized_size - ends);
}

float AxisMap::Position(int64_t resized) const {
  const auto at = static_cast<float>(resized);
  return half_pixel_centers_ ? (at + 0.5f) * scale_ - 0.5f : at * scale_;
}

int64_t AxisMap::Nearest(int64_t resized) const {
  const float at = (static_cast<float>(resized) + (half_pixel_centers_ ? 0.5f : 0.0f)) * scale_;
  return std::min(static_cast<int64_t>(align_corners_ ? std::round(at) : at), original_size_ - 1);
}

}  // namespace runnel::image
