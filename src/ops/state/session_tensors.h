#pragma once

#include <vector>

#include "runnel/span.h"
#include "runnel/tensor.h"

namespace runnel {

// The feeds of a run, in which each handle from GetSessionHandleV2 has given way to the tensor that it stands for. It
// borrows the other feeds, and allocates nothing if there is no such handle.
class ResolvedFeeds {
 public:
  explicit ResolvedFeeds(Span<const Tensor* const> feeds);
  ResolvedFeeds(const ResolvedFeeds&) = delete;

  Span<const Tensor* const> values() const { return values_; }

 private:
  Span<const Tensor* const> values_;
  std::vector<Tensor> kept_;
  std::vector<const Tensor*> resolved_;
};

}  // namespace runnel
