#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "runnel/tensor.h"

namespace runnel::fuzz {

// Turns bytes into values, most of them ordinary and some extreme. Once the bytes run out, every choice is the first.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}
  // Bytes for a Choices.
  static std::string RandomBytes(size_t count, unsigned seed);

  // In [0, count), or 0.
  size_t Below(size_t count);
  bool OneIn(size_t count) { return Below(count) == count - 1; }
  template <class Range>
  const auto& Pick(const Range& range) {
    return *std::next(std::begin(range), static_cast<ptrdiff_t>(Below(std::size(range))));
  }

  int64_t Int();
  double Real();
  std::string Text();
  DataType Type();
  // Of a tensor that is small or empty.
  TensorShape SmallShape();
  PartialTensorShape PartialShape();
  // Of a plain type or of strings.
  Tensor Values(DataType type, const TensorShape& shape);

 private:
  std::string_view bytes_;
};

}  // namespace runnel::fuzz
