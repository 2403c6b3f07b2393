#include "ops/contraction/window.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

namespace runnel {
namespace {

// The spatial entries of a list that has one for every axis.
Dims SpatialSteps(const std::vector<int64_t>& all, std::string_view name, const ImageLayout& layout) {
  Require(all.size() == layout.rank(), "{} must have {} entries, but is {}", name, layout.rank(), all);
  Require(all[0] == 1 && all[layout.channel_axis()] == 1, "{} must be 1 for the batch and the channels, but is {}",
          name, all);
  Dims steps;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    steps.push_back(all[layout.spatial_axis(i)]);
    Require(steps.back() > 0, "{} must be positive, but is {}", name, all);
  }
  return steps;
}

}  // namespace

Shape ImageLayout::MakeShape(int64_t batch, Span<const int64_t> spatial, int64_t channels) const {
  Dims dims(spatial);
  dims.insert(0, batch);
  dims.insert(channel_axis(), channels);
  return dims;
}

Padding ParsePadding(std::string_view name) {
  if (name == "VALID") return Padding::kValid;
  if (name == "SAME") return Padding::kSame;
  Require(name == "EXPLICIT", "unknown padding '{}'", name);
  return Padding::kExplicit;
}

ImageLayout LayoutOf(const Attrs& attrs, int spatial_rank) {
  const std::string_view format = attrs.StringOr("data_format", "NHWC");
  if (format == "NCHW" || format == "NCDHW" || format == "CHANNELS_FIRST") return {spatial_rank, true};
  Require(format == "NHWC" || format == "NDHWC" || format == "CHANNELS_LAST", "the data format '{}' is not supported",
          format);
  return {spatial_rank, false};
}

WindowAxis SlideWindow(WindowAxis axis, Padding padding) {
  if (padding != Padding::kExplicit) axis.pad_before = axis.pad_after = 0;
  axis.output = kUnknownDim;
  if (axis.input < 0) return axis;
  if (padding == Padding::kSame) axis.output = CheckedAdd(axis.input, axis.stride - 1) / axis.stride;
  if (axis.size < 0) return axis;
  const int64_t reach = CheckedAdd(CheckedMul(axis.size - 1, axis.dilation), 1);
  if (padding == Padding::kSame) {
    const int64_t total = std::max<int64_t>(0, CheckedAdd((axis.output - 1) * axis.stride - axis.input, reach));
    axis.pad_before = total / 2;
    axis.pad_after = total - axis.pad_before;
    return axis;
  }
  const int64_t padded = CheckedAdd(axis.input, CheckedAdd(axis.pad_before, axis.pad_after));
  // As in TensorFlow's kernels, a window that overhangs by less than two strides gives an empty result.
  axis.output = CheckedAdd(padded - reach, axis.stride) / axis.stride;
  Require(axis.output >= 0, "a window that spans {} does not fit an input of {}, padding included", reach, padded);
  return axis;
}

WindowAttrs::WindowAttrs(const Attrs& attrs, int spatial_rank)
    : layout(LayoutOf(attrs, spatial_rank)),
      padding(ParsePadding(attrs.String("padding"))),
      strides(SpatialSteps(attrs.Ints("strides"), "strides", layout)),
      dilations(spatial_rank, 1),
      pads_before(spatial_rank),
      pads_after(spatial_rank) {
  if (attrs.Has("dilations") && !attrs.Ints("dilations").empty()) {
    dilations = SpatialSteps(attrs.Ints("dilations"), "dilations", layout);
  }
  const Span<const int64_t> pads =
      attrs.Has("explicit_paddings") ? Span<const int64_t>(attrs.Ints("explicit_paddings")) : Span<const int64_t>();
  if (padding != Padding::kExplicit) {
    Require(pads.empty(), "explicit_paddings must be empty unless padding is EXPLICIT, but is {}", pads);
    return;
  }
  Require(pads.size() == 2 * layout.rank(), "explicit_paddings must have {} entries, but is {}", 2 * layout.rank(),
          pads);
  for (const int64_t pad : pads) Require(pad >= 0, "explicit_paddings must not be negative, but is {}", pads);
  for (const size_t axis : {size_t{0}, static_cast<size_t>(layout.channel_axis())}) {
    Require(pads[2 * axis] == 0 && pads[2 * axis + 1] == 0,
            "explicit_paddings must be 0 for the batch and the channels, but is {}", pads);
  }
  for (int i = 0; i < spatial_rank; ++i) {
    const size_t axis = layout.spatial_axis(i);
    pads_before[i] = pads[2 * axis];
    pads_after[i] = pads[2 * axis + 1];
  }
}

WindowAxis WindowAttrs::Axis(int i, int64_t input, int64_t size) const {
  return SlideWindow({input, size, strides[i], dilations[i], pads_before[i], pads_after[i]}, padding);
}

}  // namespace runnel
