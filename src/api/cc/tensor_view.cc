#include "runnel/tensor_view.h"

#include <random>

#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel::internal {

void FailView(const char* message) { Reject("{}", message); }

void FillRandomly(DataType type, void* data, int64_t count) {
  Require(DataTypeCanUseMemcpy(type), "there are no random values of type {}", type);
  std::mt19937_64 bits(std::random_device{}());  // Seeded for each call, so that the children of a fork differ.
  if (DataTypeIsComplex(type)) return FillRandomly(type == DT_COMPLEX64 ? DT_FLOAT : DT_DOUBLE, data, 2 * count);
  Tensor to(type, {count}, data, nullptr);
  if (type == DT_BOOL) {
    for (bool& value : to.values<bool>()) value = (bits() & 1) != 0;
  } else if (!DataTypeIsFloating(type)) {
    std::generate_n(to.base<uint8_t>(), ByteSize(to), [&] { return static_cast<uint8_t>(bits()); });
  } else {
    // No more digits than the type has, so that none rounds up to 1.
    const int digits = type == DT_DOUBLE ? 53 : type == DT_FLOAT ? 24 : 8;
    Tensor drawn(DT_DOUBLE, {count});
    for (double& value : drawn.values<double>())
      value = std::ldexp(static_cast<double>(bits() >> (64 - digits)), -digits);
    CastElements(drawn, to);
  }
}

}  // namespace runnel::internal
