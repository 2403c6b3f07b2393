#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runnel/tensor.h"

namespace runnel {

// The values of many serialized Feature messages of one type, a row for each. Strings stay in the messages.
class FeatureColumn {
 public:
  // Forgets the rows and keeps the memory.
  void Reset(DataType type);
  // Returns whether the feature has a list at all, even an empty one. A list of another type is INVALID_ARGUMENT.
  bool AddRow(std::string_view feature);

  int64_t rows() const { return std::ssize(splits_) - 1; }
  int64_t size() const { return splits_.back(); }
  int64_t length(int64_t row) const { return splits_[row + 1] - splits_[row]; }
  int64_t longest() const { return longest_; }
  const std::vector<int64_t>& splits() const { return splits_; }

  // Copies the values of rows [begin, end) to the elements of `out` from `offset` on.
  void CopyRows(int64_t begin, int64_t end, Tensor& out, int64_t offset) const;

 private:
  void AddList(std::string_view list);

  DataType type_ = DT_INVALID;
  std::vector<int64_t> splits_;
  int64_t longest_ = 0;
  std::vector<float> floats_;
  std::vector<int64_t> integers_;
  std::vector<std::string_view> strings_;
};

}  // namespace runnel
