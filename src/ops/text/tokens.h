#pragma once

// What the tokenizers share.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/op.h"

namespace runnel {

// Strings end to end, which are quicker to gather than each in its own object.
class StringList {
 public:
  int64_t size() const { return std::ssize(ends_); }
  void Add(std::string_view text) {
    if (text.size() > bytes_.size() - used_) bytes_.resize(2 * (used_ + text.size()) + 256);
    used_ += text.copy(bytes_.data() + used_, text.size());
    ends_.push_back(used_);
  }
  void Truncate(int64_t count) {
    ends_.resize(count);
    used_ = count == 0 ? 0 : ends_.back();
  }
  void CopyTo(tstring* out) const {
    size_t start = 0;
    for (const size_t end : ends_) {
      (out++)->assign(bytes_.data() + start, end - start);
      start = end;
    }
  }

 private:
  std::string bytes_;
  size_t used_ = 0;
  std::vector<size_t> ends_;
};

// The tokens of a batch, each with the range that it covers in its text.
struct Tokens {
  int64_t size() const { return pieces.size(); }
  void Add(std::string_view piece, int64_t start, int64_t end) {
    pieces.Add(piece);
    starts.push_back(start);
    ends.push_back(end);
  }
  void Truncate(int64_t count) {
    pieces.Truncate(count);
    starts.resize(count);
    ends.resize(count);
  }
  void EndRow() { splits.push_back(size()); }

  StringList pieces;
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  std::vector<int64_t> splits{0};
};

// Makes output i a vector, of whichever integer type the node has there.
inline void SetInts(KernelContext& k, int i, const std::vector<int64_t>& values) {
  k.set_output(i, IntVector(values, k.output_type(i)));
}

inline void SetStrings(KernelContext& k, int i, const StringList& strings) {
  strings.CopyTo(k.output(i, {strings.size()}).base<tstring>());
}

inline void VectorShapes(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, Shape({kUnknownDim}));
}

// For an op that takes a vector of texts and gives vectors, of which output kSplits has the row splits.
template <int kSplits>
void TokenizerShape(ShapeContext& c) {
  VectorShapes(c);
  c.set_output(kSplits, Shape({AddDims(c.input(0, 1)[0], 1)}));
}

}  // namespace runnel
