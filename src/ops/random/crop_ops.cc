// Random crops of images. The arithmetic is in float, as TensorFlow's is, since its rounding picks the crop.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/op.h"
#include "ops/random/philox.h"
#include "ops/run_control.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

struct Box {
  int64_t top, left, bottom, right;

  float Area() const { return static_cast<float>((bottom - top) * (right - left)); }
  float SharedArea(const Box& other) const {
    const Box both{std::max(top, other.top), std::max(left, other.left), std::min(bottom, other.bottom),
                   std::min(right, other.right)};
    return both.top > both.bottom || both.left > both.right ? 0 : both.Area();
  }
};

// A crop of `image` whose width is `aspect` times its height and whose share of the area lies in `shares`, if the
// height that is drawn allows one.
std::optional<Box> ProposeCrop(const Box& image, const std::vector<float>& shares, float aspect, RandomStream& stream) {
  if (image.bottom <= 0 || image.right <= 0 || shares[0] > shares[1]) return std::nullopt;
  const auto width_of = [&](int64_t height) -> int64_t { return std::lrint(static_cast<float>(height) * aspect); };
  const auto area_of = [&](int64_t height) { return static_cast<float>(width_of(height) * height); };
  const float min_area = shares[0] * static_cast<float>(image.right) * static_cast<float>(image.bottom);
  const float max_area = shares[1] * static_cast<float>(image.right) * static_cast<float>(image.bottom);

  int64_t tallest = std::lrint(std::sqrt(max_area / aspect));
  if (width_of(tallest) > image.right) {
    tallest = static_cast<int64_t>((static_cast<double>(image.right) + 0.5 - 1e-7F) / aspect);
    if (width_of(tallest) > image.right) --tallest;
  }
  tallest = std::min(tallest, image.bottom);
  int64_t height = std::min<int64_t>(std::lrint(std::sqrt(min_area / aspect)), tallest);
  if (height < tallest) height += stream.Below(tallest - height + 1);
  // Rounding may have left the area just outside its range.
  if (area_of(height) < min_area) ++height;
  if (area_of(height) > max_area) --height;

  const int64_t width = width_of(height);
  if (area_of(height) < min_area || area_of(height) > max_area) return std::nullopt;
  if (height <= 0 || height > image.bottom || width <= 0 || width > image.right) return std::nullopt;
  const int64_t top = height < image.bottom ? stream.Below(image.bottom - height) : 0;
  const int64_t left = width < image.right ? stream.Below(image.right - width) : 0;
  return Box{top, left, top + height, left + width};
}

void DistortedBoxShape(ShapeContext& c) {
  MergeShapes(c.input(0), {3});
  MergeShapes(c.input(1), {kUnknownDim, kUnknownDim, 4});
  if (c.num_inputs() > 2) RequireScalar(c, 2);
  if (c.num_inputs() > 3) MergeShapes(c.input(3), {2});
  c.set_output(0, {3});
  c.set_output(1, {3});
  c.set_output(2, {1, 1, 4});
}

const std::vector<float>& PositiveRange(KernelContext& k, std::string_view name, float limit) {
  const std::vector<float>& range = k.attrs().Floats(name);
  Require(range.size() == 2, "{} must have two values, but has {}", name, range.size());
  for (const float end : range)
    Require(end > 0 && end <= limit, "{} must lie in (0, {}], but has {}", name, limit, end);
  return range;
}

// The objects of input 1, in pixels.
std::vector<Box> Objects(KernelContext& k, const Box& image) {
  const Span<const float> corners = k.input(1).values<float>();
  for (const float x : corners) Require(x >= 0 && x <= 1, "box coordinates must lie in [0, 1], but one is {}", x);
  const auto pixel = [&](size_t i, int64_t size) {
    return static_cast<int64_t>(corners[i] * static_cast<float>(size));
  };
  std::vector<Box> objects;
  for (size_t i = 0; i < corners.size(); i += 4) {
    objects.push_back(
        {pixel(i, image.bottom), pixel(i + 1, image.right), pixel(i + 2, image.bottom), pixel(i + 3, image.right)});
  }
  if (objects.empty()) {
    Require(k.attrs().Bool("use_image_if_no_bounding_boxes"),
            "there are no bounding boxes; set use_image_if_no_bounding_boxes to allow that");
    objects.push_back(image);
  }
  return objects;
}

Box ChooseCrop(KernelContext& k, const Box& image) {
  const std::vector<float>& aspects = PositiveRange(k, "aspect_ratio_range", std::numeric_limits<float>::max());
  const std::vector<float>& shares = PositiveRange(k, "area_range", 1);
  const int64_t attempts = k.attrs().Int("max_attempts");
  Require(attempts > 0, "max_attempts must be positive, but is {}", attempts);
  const float coverage = k.num_inputs() > 2 ? k.input(2).item<float>() : k.attrs().Float("min_object_covered");
  Require(coverage >= 0, "min_object_covered must not be negative, but is {}", coverage);
  const std::vector<Box> objects = Objects(k, image);

  RandomStream stream(k.num_inputs() > 3 ? Philox::FromSeedTensor(k.input(3)) : ReserveBlocks(k, attempts));
  for (int64_t attempt = 0; attempt < attempts; ++attempt) {
    k.control().Check();
    const float aspect = stream.Float() * (aspects[1] - aspects[0]) + aspects[0];
    const std::optional<Box> crop = ProposeCrop(image, shares, aspect, stream);
    if (!crop) continue;
    for (const Box& object : objects) {
      if (object.Area() >= 1 && crop->SharedArea(object) / object.Area() >= coverage) return *crop;
    }
  }
  return image;
}

void DistortedBox(KernelContext& k) {
  const Box image{0, 0, IntAt(k.input(0), 0), IntAt(k.input(0), 1)};
  for (const int64_t size : {image.bottom, image.right}) {
    Require(size >= 0 && size < std::numeric_limits<int32_t>::max(), "an image cannot be {} pixels across", size);
  }
  const Box crop = ChooseCrop(k, image);
  CastElements(IntVector({crop.top, crop.left, 0}, DT_INT64), k.output(0));
  CastElements(IntVector({crop.bottom - crop.top, crop.right - crop.left, -1}, DT_INT64), k.output(1));
  auto* corners = k.output(2).base<float>();
  corners[0] = static_cast<float>(crop.top) / static_cast<float>(image.bottom);
  corners[1] = static_cast<float>(crop.left) / static_cast<float>(image.right);
  corners[2] = static_cast<float>(crop.bottom) / static_cast<float>(image.bottom);
  corners[3] = static_cast<float>(crop.right) / static_cast<float>(image.right);
}

void RandomCropShape(ShapeContext& c) {
  MergeShapes(c.input(1), {2});
  const Shape size = c.shape_from(1);
  c.set_output(0, {size[0], size[1], c.input(0, 3)[2]});
}

void RandomCrop(KernelContext& k) {
  const Tensor& image = k.input(0);
  const Shape& size = k.output_shape(0);
  if (size[0] > image.dim_size(0) || size[1] > image.dim_size(1)) {
    Fail(StatusCode::kFailedPrecondition, "cannot crop {} out of {}", size, image.shape());
  }
  RandomStream stream(ReserveWords(k, 2));
  const auto offset = [&](int axis) -> int64_t {
    const int64_t spare = image.dim_size(axis) - size[axis];
    return spare > 0 ? stream.Word() % (spare + 1) : 0;
  };
  const int64_t left = offset(1);
  const int64_t top = offset(0);
  Tensor& out = k.output(0);
  if (out.NumElements() == 0) return;
  const int64_t row = size[1] * size[2];
  for (int64_t y = 0; y < size[0]; ++y) {
    CopyElements(out, y * row, image, ((top + y) * image.dim_size(1) + left) * size[2], row);
  }
}

const OpRecord kOps[] = {
    {.name = "SampleDistortedBoundingBox", .shape = DistortedBoxShape, .run = DistortedBox, .gradient = ZeroGradient},
    {.name = "SampleDistortedBoundingBoxV2", .shape = DistortedBoxShape, .run = DistortedBox, .gradient = ZeroGradient},
    {.name = "StatelessSampleDistortedBoundingBox", .shape = DistortedBoxShape, .run = DistortedBox},
    {.name = "RandomCrop", .shape = RandomCropShape, .run = RandomCrop, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
