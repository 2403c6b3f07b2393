#include "ops/array/slice_spec.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "ops/xla/lenient_indices.h"

namespace runnel {
namespace {

// Masks are 32-bit attributes, and the implied ellipsis takes one more entry.
constexpr size_t kMostEntries = 31;

struct AxisRange {
  int64_t begin = kUnknownInt;
  int64_t step = kUnknownInt;
  int64_t count = kUnknownDim;
};

AxisRange ResolveIndex(int64_t size, int64_t index, int64_t step, int axis) {
  Require(step > 0 || step == kUnknownInt, "a single index needs a positive stride, not {}", step);
  if (index == kUnknownInt) return {kUnknownInt, 1, 1};
  if (size == kUnknownDim) return {index >= 0 ? index : kUnknownInt, 1, 1};
  Require(index >= -size && index < size, "slice index {} of dimension {} out of bounds: its size is {}", index, axis,
          size);
  return {index < 0 ? index + size : index, 1, 1};
}

// A bound that is absent runs to the end of the axis.
AxisRange ResolveRange(int64_t size, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step) {
  if (size == 0) return {0, 1, 0};
  if (size == kUnknownDim || step == kUnknownInt || begin == kUnknownInt || end == kUnknownInt) {
    return {kUnknownInt, step, kUnknownDim};
  }
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto place = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + size : bound, lowest, highest); };
  const int64_t first = begin ? place(*begin) : step > 0 ? lowest : highest;
  const int64_t last = end ? place(*end) : step > 0 ? highest : lowest;
  const int64_t span = step > 0 ? last - first : first - last;
  return {first, step, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1};
}

}  // namespace

bool SliceSpec::TakesAll(const Shape& input) const {
  for (size_t i = 0; i < count.size(); ++i) {
    if (count[i] == kUnknownDim || count[i] != input[static_cast<int64_t>(i)]) return false;
    if (count[i] > 1 && step[i] != 1) return false;
  }
  return true;
}

SliceSpec ResolveSlice(const Shape& input, const Dims& begin, const Dims& size) {
  Require(begin.size() == input.rank() && size.size() == input.rank(),
          "begin and size must have an element for each dimension of {}, but have {} and {}", input, begin.size(),
          size.size());
  SliceSpec spec{begin, Dims(begin.size(), 1), size, {}};
  for (int i = 0; i < input.rank(); ++i) {
    const bool placed = begin[i] != kUnknownInt && input[i] != kUnknownDim;
    const int64_t room = placed ? input[i] - begin[i] : kUnknownDim;
    Require(begin[i] == kUnknownInt || (begin[i] >= 0 && (!placed || room >= 0)),
            "begin[{}] is {}, which is outside shape {}", i, begin[i], input);
    Require(size[i] == kUnknownInt || (size[i] >= -1 && (!placed || size[i] <= room)),
            "size[{}] is {}, which does not fit in shape {}", i, size[i], input);
    if (size[i] < 0) spec.count[i] = size[i] == -1 ? room : kUnknownDim;
  }
  spec.output = spec.count;
  return spec;
}

std::vector<SliceEntry> ParseStridedSlice(const Shape& input, size_t entries, const Attrs& attrs) {
  Require(entries <= kMostEntries, "a slice may have at most {} entries, but has {}", kMostEntries, entries);
  const auto mask = [&](const char* name) { return static_cast<uint32_t>(attrs.Int(name)); };
  Require(std::popcount(mask("ellipsis_mask")) <= 1, "a slice may have only one ellipsis");
  const uint32_t used = (uint32_t{1} << entries) - 1;
  const uint32_t ellipsis = mask("ellipsis_mask") & used;
  const uint32_t new_axes = mask("new_axis_mask") & used & ~ellipsis;
  const uint32_t shrunk = mask("shrink_axis_mask");
  const uint32_t open_begin = mask("begin_mask");
  const uint32_t open_end = mask("end_mask");
  const int indexed = std::popcount(used & ~ellipsis & ~new_axes);
  Require(indexed <= input.rank(), "the slice indexes {} dimensions, but the input has shape {}", indexed, input);

  using enum SliceEntry::Kind;
  std::vector<SliceEntry> parsed;
  const auto add_the_rest = [&] { parsed.insert(parsed.end(), input.rank() - indexed, {kWhole}); };
  for (size_t i = 0; i < entries; ++i) {
    const auto has = [&](uint32_t bits) { return (bits >> i & 1) != 0; };
    if (has(ellipsis)) {
      add_the_rest();
    } else {
      parsed.push_back({has(new_axes) ? kNewAxis : has(shrunk) ? kIndex : kRange, i, has(open_begin), has(open_end)});
    }
  }
  if (ellipsis == 0) add_the_rest();
  return parsed;
}

SliceSpec ResolveStridedSlice(const Shape& input, const Dims& begin, const Dims& end, const Dims& strides,
                              const Attrs& attrs) {
  const size_t entries = strides.size();
  Require(begin.size() == entries && end.size() == entries && entries <= kMostEntries,
          "begin, end and strides must have one length of at most {}, but have {}, {} and {}", kMostEntries,
          begin.size(), end.size(), entries);
  SliceSpec spec;
  Dims output;
  int axis = 0;
  const auto take = [&](const AxisRange& range, bool kept) {
    spec.begin.push_back(range.begin);
    spec.step.push_back(range.step);
    spec.count.push_back(range.count);
    if (kept) output.push_back(range.count);
    ++axis;
  };
  for (const auto& [kind, i, open_begin, open_end] : ParseStridedSlice(input, entries, attrs)) {
    if (kind == SliceEntry::Kind::kWhole) {
      take({0, 1, input[axis]}, true);
    } else if (kind == SliceEntry::Kind::kNewAxis) {
      output.push_back(1);
    } else if (kind == SliceEntry::Kind::kIndex) {
      const bool clamps = xla::IsLenient(attrs) && begin[i] != kUnknownInt && input[axis] > 0;
      const int64_t index = clamps ? std::clamp(begin[i], -input[axis], input[axis] - 1) : begin[i];
      take(ResolveIndex(input[axis], index, strides[i], axis), false);
    } else {
      Require(strides[i] != 0, "strides[{}] must not be zero", i);
      const auto bound = [](bool is_open, int64_t value) { return is_open ? std::nullopt : std::optional(value); };
      take(ResolveRange(input[axis], bound(open_begin, begin[i]), bound(open_end, end[i]), strides[i]), true);
    }
  }
  spec.output = output;
  return spec;
}

}  // namespace runnel
