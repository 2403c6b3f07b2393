#pragma once

// The geometry of a window that slides over an image, for convolutions and pooling.

#include <cstdint>
#include <string_view>

#include "base/attrs.h"
#include "ops/shape_context.h"

namespace runnel {

enum class Padding : uint8_t { kValid, kSame, kExplicit };

// One spatial axis. Output o reads inputs o * stride - pad_before + i * dilation, for i below `size`.
struct WindowAxis {
  int64_t input = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t output = 1;
};

// Where the batch, the channels and the spatial axes lie in a tensor.
struct ImageLayout {
  int spatial_rank = 2;
  bool channels_first = false;

  int rank() const { return spatial_rank + 2; }
  int channel_axis() const { return channels_first ? 1 : spatial_rank + 1; }
  int spatial_axis(int i) const { return i + (channels_first ? 2 : 1); }
  Shape MakeShape(int64_t batch, Span<const int64_t> spatial, int64_t channels) const;
};

// The attributes "data_format", "strides", "padding" and, where present, "dilations" and "explicit_paddings", checked.
struct WindowAttrs {
  WindowAttrs(const Attrs& attrs, int spatial_rank);

  // Slides a window of `size` along spatial axis i. Where `input` or `size` is unknown, so may the output be.
  WindowAxis Axis(int i, int64_t input, int64_t size) const;

  ImageLayout layout;
  Padding padding = Padding::kValid;
  // One for each spatial axis.
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;
};

// "VALID", "SAME" or "EXPLICIT".
Padding ParsePadding(std::string_view name);
// Reads "data_format", channels last where it is missing.
ImageLayout LayoutOf(const Attrs& attrs, int spatial_rank);
// Fills in `output`, and the pads unless they are explicit, from the other fields.
WindowAxis SlideWindow(WindowAxis axis, Padding padding);

}  // namespace runnel
