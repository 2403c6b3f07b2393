#include <cmath>
#include <random>

#include "support/testing.h"

namespace runnel::test {

Tensor Random(DataType type, const TensorShape& shape, uint64_t seed, double low, double high) {
  std::mt19937_64 bits(seed);
  const auto draw = [&] { return low + (high - low) * std::ldexp(static_cast<double>(bits() >> 11), -53); };
  if (DataTypeIsComplex(type)) {
    Tensor tensor(DT_COMPLEX128, shape);
    for (complex128& value : tensor.values<complex128>()) value = {draw(), draw()};
    return CastTo(tensor, type);
  }
  Tensor tensor(DT_DOUBLE, shape);
  for (double& value : tensor.values<double>()) value = DataTypeIsFloating(type) ? draw() : std::floor(draw());
  return CastTo(tensor, type);
}

testing::AssertionResult Near(const Tensor& got, const Tensor& want, double tolerance) {
  const auto differ = [&] {
    return testing::AssertionFailure() << got.DebugString(20) << " is not " << want.DebugString(20);
  };
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) return differ();
  if (!DataTypeIsFloating(want.dtype()) && !DataTypeIsComplex(want.dtype())) {
    return SameContents(got, want) ? testing::AssertionSuccess() : differ();
  }
  const Tensor wide_got = CastTo(got, DT_COMPLEX128);
  const Tensor wide_want = CastTo(want, DT_COMPLEX128);
  for (int64_t i = 0; i < want.NumElements(); ++i) {
    const complex128 a = wide_got.base<complex128>()[i];
    const complex128 b = wide_want.base<complex128>()[i];
    const bool both_nan = std::isnan(std::abs(a)) && std::isnan(std::abs(b));
    const bool close = std::isfinite(std::abs(b)) && std::abs(a - b) <= tolerance * (1 + std::abs(b));
    if (a != b && !both_nan && !close) return differ() << ": element " << i << " is " << a << ", not " << b;
  }
  return testing::AssertionSuccess();
}

}  // namespace runnel::test
