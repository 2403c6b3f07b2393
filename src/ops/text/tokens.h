#pragma once

// What the tokenizers share.

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/op.h"

namespace runnel {

// The tokens of a batch, each with the range that it covers in its text.
struct Tokens {
  int64_t size() const { return static_cast<int64_t>(pieces.size()); }
  void Add(std::string_view piece, int64_t start, int64_t end) {
    pieces.emplace_back(piece);
    starts.push_back(start);
    ends.push_back(end);
  }
  void Truncate(int64_t count) {
    pieces.resize(count);
    starts.resize(count);
    ends.resize(count);
  }
  void EndRow() { splits.push_back(size()); }

  std::vector<tstring> pieces;
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  std::vector<int64_t> splits{0};
};

// Makes output i a vector, of whichever integer type the node has there.
inline void SetInts(KernelContext& k, int i, const std::vector<int64_t>& values) {
  k.set_output(i, IntVector(values, k.output_type(i)));
}

// Moves the strings into output i.
inline void SetStrings(KernelContext& k, int i, std::vector<tstring>& strings) {
  std::move(strings.begin(), strings.end(), k.output(i, {static_cast<int64_t>(strings.size())}).base<tstring>());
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
