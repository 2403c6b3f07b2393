
#include "support/state.h"

namespace runnel::test {
namespace {

TEST(SessionTensors, LastUntilDeleted) {
  TestGraph g;
  const std::string handle = g.Constant(g.Fetch(g.Op("GetSessionHandle", {g.Constant(Vec({0, 1, 2}))})));
  const std::string get = g.Op("GetSessionTensor", {handle}, {{"dtype", DT_INT32}});
  EXPECT_TRUE(Near(g.Fetch(get), Vec({0, 1, 2})));
  RunTarget(g, g.Op("DeleteSessionTensor", {handle}));
  EXPECT_EQ(StatusOfRun(g, get).code(), StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace runnel::test
