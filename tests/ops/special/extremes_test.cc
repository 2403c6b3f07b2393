// Special functions at the ends of their domains, as TensorFlow 2.19.1 gives them.

#include <cmath>

#include "support/testing.h"

namespace runnel::test {
namespace {

double At(const char* op, DataType type, std::initializer_list<double> arguments) {
  std::vector<Argument> inputs;
  for (const double x : arguments) inputs.emplace_back(CastTo(Tensor(x), type));
  return ScalarDouble(RunOp(op, inputs));
}

TEST(Extremes, Infinity) {
  for (const DataType type : {DT_FLOAT, DT_DOUBLE}) {
    EXPECT_TRUE(std::isnan(At("Expint", type, {INFINITY})));
    EXPECT_TRUE(std::isnan(At("Spence", type, {INFINITY})));
    EXPECT_TRUE(std::isnan(At("Polygamma", type, {INFINITY, INFINITY})));
    EXPECT_EQ(At("Zeta", type, {2, INFINITY}), 0);
    EXPECT_EQ(At("Zeta", type, {INFINITY, 2}), 0);
  }
}

TEST(Extremes, FloatsGiveUpSooner) {
  EXPECT_TRUE(std::isnan(At("BesselY1", DT_FLOAT, {0})));
  EXPECT_EQ(At("BesselY1", DT_DOUBLE, {0}), -INFINITY);
  for (const char* op : {"Expint", "BesselI0", "BesselI1"}) {
    EXPECT_EQ(At(op, DT_FLOAT, {90}), INFINITY) << op;
    EXPECT_LT(At(op, DT_FLOAT, {88.5}), 1e38) << op;
    EXPECT_LT(At(op, DT_DOUBLE, {90}), 1e38) << op;
  }
}

}  // namespace
}  // namespace runnel::test
