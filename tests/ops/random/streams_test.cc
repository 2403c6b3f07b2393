
#include "support/testing.h"

namespace runnel::test {
namespace {

// The expected values were recorded from TensorFlow 2.19.1.
TEST(RandomStreams, AreTensorFlows) {
  TestGraph g;
  const std::string uniform =
      g.Op("RandomUniform", {g.Constant(Vec<int>({3}))}, {{"dtype", DT_FLOAT}, {"seed", 5}, {"seed2", 8}});
  EXPECT_TRUE(Near(g.Fetch(uniform), Vec<float>({0.6268967390060425, 0.7279213666915894, 0.2857391834259033}), 0));
  EXPECT_TRUE(Near(g.Fetch(uniform), Vec<float>({0.8680731058120728, 0.6459028720855713, 0.9845708608627319}), 0));
  EXPECT_TRUE(Near(RunOp("StatelessRandomNormal", {Vec<int>({3}), Vec<int64_t>({3, 9})}),
                   Vec<float>({0.4651425778865814, 1.3791130781173706, 0.3638384938240051}), 1e-6));
}

TEST(RandomStreams, DoNotDependOnThreads) {
  for (const char* op : {"StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"}) {
    for (const DataType type : {DT_FLOAT, DT_DOUBLE, DT_HALF}) {
      const std::vector<Argument> inputs = {Vec<int>({301, 211}), Vec<int64_t>({1, 2})};
      EXPECT_TRUE(
          SameContents(RunOp(op, inputs, {{"dtype", type}}, {.threads = 3}), RunOp(op, inputs, {{"dtype", type}})))
          << op;
    }
    EXPECT_EQ(RunOp(op, {Vec<int>({0, 2}), Vec<int64_t>({1, 2})}).shape(), TensorShape({0, 2}));
  }
}

}  // namespace
}  // namespace runnel::test
