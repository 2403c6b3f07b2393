#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "support/test_graph.h"

namespace runnel::test {

using Feeds = std::vector<std::pair<std::string, Tensor>>;

// A test that runs once with every optional pass on and once with none.
class BothModes : public testing::TestWithParam<bool> {
 protected:
  std::string Int(int32_t value) { return g.Constant(Tensor(value)); }
  int32_t IntResult(const Feeds& feeds, const std::string& fetch) { return g.Run(feeds, {fetch})[0].item<int32_t>(); }
  Status StatusOf(const Feeds& feeds, const std::vector<std::string>& fetches,
                  const std::vector<std::string>& targets = {}) {
    return Catch([&] { g.Run(feeds, fetches, targets); });
  }

  TestGraph g{{.optimize = GetParam()}};
};

}  // namespace runnel::test
