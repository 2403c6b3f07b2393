#pragma once

namespace runnel::simd {

// Keeps the multipliers of this core as busy as they can be, for a millisecond or so. Returns the operations done.
double SaturateMultipliers();

}  // namespace runnel::simd
