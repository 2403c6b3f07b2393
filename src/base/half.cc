#include <Eigen/Core>

#include "runnel/element_types.h"

namespace runnel {

using Eigen::numext::bit_cast;

half::half(float value) : bits(bit_cast<uint16_t>(Eigen::half(value))) {}
half::operator float() const { return static_cast<float>(bit_cast<Eigen::half>(bits)); }

bfloat16::bfloat16(float value) : bits(bit_cast<uint16_t>(Eigen::bfloat16(value))) {}
bfloat16::operator float() const { return static_cast<float>(bit_cast<Eigen::bfloat16>(bits)); }

}  // namespace runnel
