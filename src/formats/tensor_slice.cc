#include "formats/tensor_slice.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/tensor_util.h"
#include "runnel/proto/tensor_slice.pb.h"

namespace runnel {
namespace {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

int64_t ParseSize(std::string_view text, std::string_view spec) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  Require(error == std::errc() && end == text.end() && value >= 0, "'{}' in the slice '{}' is not a size", text, spec);
  return value;
}

// Keys use an encoding whose bytes sort as its values do. A signed number of n bytes starts with n ones, which are
// zeros if it is negative, and has 7n - 1 bits of magnitude.
void AppendOrderedSigned(int64_t value, std::string& key) {
  const int bytes = static_cast<int>(std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value))) / 7 + 1;
  for (int i = 0; i < bytes; ++i) {
    const int64_t digit = value >> std::min(8 * (bytes - 1 - i), 63);
    key += static_cast<char>(digit ^ (0xff00 >> std::clamp(bytes - 8 * i, 0, 8)));
  }
}

}  // namespace

TensorSlice::TensorSlice(const TensorShape& whole) : whole_(whole), start_(whole.dims()), length_(whole.dims(), kAll) {}

TensorSlice::TensorSlice(const TensorShape& whole, const TensorSliceProto& proto) : TensorSlice(whole) {
  Require(proto.extent_size() == whole.dims(), "a slice of rank {} does not fit the shape {}", proto.extent_size(),
          whole);
  for (int axis = 0; axis < whole.dims(); ++axis) {
    const auto& extent = proto.extent(axis);
    if (extent.has_length_case() != 0 && extent.length() != kAll) Set(axis, extent.start(), extent.length());
  }
}

std::optional<TensorSlice> TensorSlice::Parse(std::string_view spec) {
  if (spec.empty()) return std::nullopt;
  const std::vector<std::string_view> words = Split(spec, ' ');
  Require(words.size() >= 2, "the slice '{}' needs a shape and extents, as in '4 5 0,2:-'", spec);
  TensorShape whole;
  for (size_t i = 0; i + 1 < words.size(); ++i) whole.AddDim(ParseSize(words[i], spec));
  const std::vector<std::string_view> extents = Split(words.back(), ':');
  Require(extents.size() == whole.dims(), "the slice '{}' needs one extent for each dimension", spec);
  TensorSlice slice(whole);
  for (int axis = 0; axis < whole.dims(); ++axis) {
    if (extents[axis] == "-") continue;
    const std::vector<std::string_view> numbers = Split(extents[axis], ',');
    Require(numbers.size() == 2, "'{}' in the slice '{}' is neither 'start,length' nor '-'", extents[axis], spec);
    slice.Set(axis, ParseSize(numbers[0], spec), ParseSize(numbers[1], spec));
  }
  return slice;
}

void TensorSlice::Set(int axis, int64_t start, int64_t length) {
  Require(start >= 0 && length >= 0 && length <= whole_[axis] - start,
          "a slice of {} from {} does not fit dimension {} of the shape {}", length, start, axis, whole_);
  start_[axis] = start;
  length_[axis] = length;
}

TensorShape TensorSlice::shape() const {
  Dims dims(whole_.dims());
  for (int axis = 0; axis < whole_.dims(); ++axis) dims[axis] = end(axis) - start_[axis];
  return dims;
}

void TensorSlice::AsProto(TensorSliceProto* proto) const {
  for (int axis = 0; axis < whole_.dims(); ++axis) {
    auto* extent = proto->add_extent();
    if (length_[axis] == kAll) continue;
    extent->set_start(start_[axis]);
    extent->set_length(length_[axis]);
  }
}

std::string TensorSlice::Key(std::string_view name) const {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};
  // The rank, after the number of its bytes.
  key += whole_.dims() == 0 ? std::string{'\0'} : std::string{'\1', static_cast<char>(whole_.dims())};
  for (int axis = 0; axis < whole_.dims(); ++axis) {
    AppendOrderedSigned(start_[axis], key);
    AppendOrderedSigned(length_[axis], key);
  }
  return key;
}

int64_t TensorSlice::Overlap(const TensorSlice& other) const {
  int64_t count = 1;
  for (int axis = 0; axis < whole_.dims(); ++axis) {
    count *= std::max<int64_t>(std::min(end(axis), other.end(axis)) - std::max(start_[axis], other.start_[axis]), 0);
  }
  return count;
}

void TensorSlice::CopyOverlap(const TensorSlice& other, const Tensor& from, Tensor& to) const {
  const int64_t count = Overlap(other);
  const Dims from_strides = StridesOf(from.shape());
  const Dims to_strides = StridesOf(to.shape());
  for (int64_t done = 0; done < count;) {
    int64_t from_offset = 0;
    int64_t to_offset = 0;
    int64_t row = 1;
    int64_t rest = done;
    for (int axis = whole_.dims() - 1; axis >= 0; --axis) {
      const int64_t first = std::max(start_[axis], other.start_[axis]);
      const int64_t size = std::min(end(axis), other.end(axis)) - first;
      if (axis == whole_.dims() - 1) row = size;
      from_offset += (first + rest % size - other.start_[axis]) * from_strides[axis];
      to_offset += (first + rest % size - start_[axis]) * to_strides[axis];
      rest /= size;
    }
    CopyElements(to, to_offset, from, from_offset, row);
    done += row;
  }
}

}  // namespace runnel
