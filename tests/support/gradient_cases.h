#pragma once

#include <string>
#include <vector>

#include "support/testing.h"

namespace runnel::test {

// A point at which an op's gradient is compared with finite differences. Prefer doubles, and stay away from kinks.
struct GradientCase {
  std::string op;
  std::vector<Argument> inputs;
  Attrs attrs = {};
  // Flattened indices of the inputs to check; by default every floating or complex one.
  std::vector<int> check = {};
  // The outputs that gradients flow back from, where that is not all of them.
  std::vector<int> outputs = {};
};

// Adds cases to the generic gradient test, which wants one for every registered gradient. Files in tests/gradients/ say
//   const GradientCases kCases([] { return std::vector<GradientCase>{...}; });
class GradientCases {
 public:
  using List = std::vector<GradientCase> (*)();
  explicit GradientCases(List list) { All().push_back(list); }
  static std::vector<List>& All() {
    static std::vector<List> all;
    return all;
  }
};

}  // namespace runnel::test
