#pragma once

#include "support/testing.h"

namespace runnel::test {

// On floats, with one thread and several, as on doubles, which take the plain loops.
inline void ExpectLikeDoubles(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {}) {
  SCOPED_TRACE(op);
  std::vector<Argument> wide;
  for (const Tensor& input : inputs) wide.emplace_back(input.dtype() == DT_FLOAT ? CastTo(input, DT_DOUBLE) : input);
  const std::vector<Tensor> want = RunOps(op, wide, attrs);
  const std::vector<Tensor> alone = RunOps(op, {inputs.begin(), inputs.end()}, attrs);
  const std::vector<Tensor> shared = RunOps(op, {inputs.begin(), inputs.end()}, attrs, {.threads = 3});
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(Near(CastTo(alone[i], want[i].dtype()), want[i], 3e-5));
    EXPECT_TRUE(SameContents(alone[i], shared[i]));
  }
}

}  // namespace runnel::test
