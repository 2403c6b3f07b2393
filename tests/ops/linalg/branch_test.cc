#include <numbers>

#include "support/testing.h"

namespace runnel::test {
namespace {

// The trace of the logarithm is the sum of the eigenvalues' logarithms, in which conjugate pairs cancel.
TEST(MatrixLogarithm, NegativeEigenvaluesOfARealMatrixGetPlusPi) {
  constexpr int64_t kSide = 5;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const Tensor a = Random(DT_DOUBLE, {kSide, kSide}, seed);
    const Tensor values = RunOps("Eig", {a}, {{"Tout", DT_COMPLEX128}, {"compute_v", false}})[0];
    const Tensor logarithm = RunOp("MatrixLogarithm", {CastTo(a, DT_COMPLEX128)});
    double negative = 0, angles = 0;
    for (int64_t i = 0; i < kSide; ++i) {
      const complex128 value = values.base<complex128>()[i];
      if (value.imag() == 0 && value.real() < 0) ++negative;
      angles += logarithm.base<complex128>()[i * (kSide + 1)].imag();
    }
    EXPECT_NEAR(angles, negative * std::numbers::pi, 1e-8) << seed;
  }
}

}  // namespace
}  // namespace runnel::test
