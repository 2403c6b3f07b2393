#include <algorithm>

#include "ops/image/image.h"

namespace runnel::image {
namespace {

// RGBA: yellow, blue, red, lime, purple, olive, maroon, navy, aqua, fuchsia.
constexpr float kDefaultColors[][4] = {{1, 1, 0, 1},       {0, 0, 1, 1},       {1, 0, 0, 1},    {0, 1, 0, 1},
                                       {0.5f, 0, 0.5f, 1}, {0.5f, 0.5f, 0, 1}, {0.5f, 0, 0, 1}, {0, 0, 0.5f, 1},
                                       {0, 1, 1, 1},       {1, 0, 1, 1}};

void DrawShape(ShapeContext& c) {
  const Shape images = c.input(0, 4);
  const int64_t depth = images[3];
  Require(depth == kUnknownDim || depth == 1 || depth == 3 || depth == 4,
          "the images must have 1, 3 or 4 channels, but have {}", depth);
  MergeShapes(c.input(1), {images[0], -1, 4});
  if (c.num_inputs() > 2) {
    const Shape colors = c.input(2, 2);
    Require(colors[1] == kUnknownDim || colors[1] >= depth, "colors of shape {} are too short for {} channels", colors,
            depth);
  }
  c.set_output(0, images);
}

const float* ColorOf(KernelContext& k, int64_t box) {
  if (k.num_inputs() > 2 && k.input(2).NumElements() > 0) {
    return k.input(2).base<float>() + box % k.input(2).dim_size(0) * k.input(2).dim_size(1);
  }
  // Grey images get white, which is the first channel of the first colour.
  return kDefaultColors[k.input(0).dim_size(3) == 1 ? 0 : box % std::size(kDefaultColors)];
}

void Draw(KernelContext& k) {
  const ImageDims dims(k.input(0).shape());
  CopyElements(k.output(0), 0, k.input(0), 0, k.input(0).NumElements());
  float* out = k.output(0).base<float>();
  const int64_t count = k.input(1).dim_size(1);
  for (int64_t box = 0; box < dims.batch * count; ++box) {
    const float *edges = k.input(1).base<float>() + 4 * box, *color = ColorOf(k, box % count);
    const auto edge = [&](int i, int64_t size) { return TruncateCoordinate(edges[i] * static_cast<float>(size - 1)); };
    const int64_t top = edge(0, dims.height), left = edge(1, dims.width);
    const int64_t bottom = edge(2, dims.height), right = edge(3, dims.width);
    if (top > bottom || left > right) continue;
    const auto paint = [&](int64_t y1, int64_t x1, int64_t y2, int64_t x2) {
      for (int64_t y = std::max<int64_t>(y1, 0); y <= std::min(y2, dims.height - 1); ++y) {
        for (int64_t x = std::max<int64_t>(x1, 0); x <= std::min(x2, dims.width - 1); ++x) {
          std::copy_n(color, dims.channels, out + dims.Offset(box / count, y, x));
        }
      }
    };
    paint(top, left, top, right);
    paint(bottom, left, bottom, right);
    paint(top, left, bottom, left);
    paint(top, right, bottom, right);
  }
}

const OpRecord kOps[] = {
    {.name = "DrawBoundingBoxes", .shape = DrawShape, .run = Draw, .gradient = ZeroGradient, .flags = kHalfViaFloat},
    {.name = "DrawBoundingBoxesV2", .shape = DrawShape, .run = Draw, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
