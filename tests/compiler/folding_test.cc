#include <gmock/gmock.h>

#include "support/test_graph.h"

namespace runnel::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Not;

TEST(Folding, RemovesShapeArithmetic) {
  TestGraph g;
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string size = g.Op("Prod", {g.Op("Shape", {x}), g.Constant(Vec<int32_t>({0}))}, {{"keep_dims", true}});
  const std::string flat = g.Op("Reshape", {g.Op("Tanh", {x}), size});
  EXPECT_THAT(g.impl().StepsOf({{x, Random(DT_FLOAT, {2, 3}, 1)}}, {flat}),
              AllOf(Not(Contains("Shape")), Not(Contains("Prod"))));
}

}  // namespace
}  // namespace runnel::test
