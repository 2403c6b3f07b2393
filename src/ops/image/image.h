#pragma once

// What the ops on batches of images share. Images are [batch, height, width, channels].

#include <cstdint>

#include "ops/op.h"

namespace runnel::image {

struct ImageDims {
  explicit ImageDims(const Shape& shape) : batch(shape[0]), height(shape[1]), width(shape[2]), channels(shape[3]) {}
  int64_t row_size() const { return width * channels; }
  int64_t image_size() const { return height * width * channels; }
  // Where a pixel starts, in elements.
  int64_t Offset(int64_t image, int64_t y, int64_t x) const { return ((image * height + y) * width + x) * channels; }

  int64_t batch, height, width, channels;
};

// Input i, which must be a batch of images that have pixels.
Shape ImagesInput(ShapeContext& c, int i);
// The height and width that input i spells out, as far as they are known. Neither may be below `least`.
Shape SizeInput(ShapeContext& c, int i, int64_t least = 1);
// Output 0 is the images of input 0 at the size in input 1.
void ResizeShape(ShapeContext& c);

// Lets `fill` write output i as a tensor of another type, which is then converted.
void FillOutputAs(KernelContext& k, int i, DataType type, FunctionRef<void(Tensor&)> fill);

// Drops the fraction of a coordinate. One that is huge or NaN gives an index far outside any image.
int64_t TruncateCoordinate(float coordinate);

// Maps the pixels of a resized axis back to the original, by the attributes align_corners and half_pixel_centers.
class AxisMap {
 public:
  AxisMap(const Attrs& attrs, int64_t original_size, int64_t resized_size);

  int64_t original_size() const { return original_size_; }
  int64_t resized_size() const { return resized_size_; }
  float scale() const { return scale_; }
  bool half_pixel_centers() const { return half_pixel_centers_; }
  // In units of original pixels, whose centres are the integers.
  float Position(int64_t resized) const;
  int64_t Nearest(int64_t resized) const;

 private:
  int64_t original_size_, resized_size_;
  bool align_corners_, half_pixel_centers_;
  float scale_;
};

}  // namespace runnel::image
