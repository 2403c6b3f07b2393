#pragma once

// A quantised tensor holds levels: integers that stand for evenly spaced numbers between a minimum and a maximum.
// Kernels hold levels as doubles, in which sums and products of them are exact.

#include <algorithm>
#include <cmath>

#include "ops/op.h"

namespace runnel::quantize {

// The largest float that an int32 holds.
inline constexpr float kLargestInt32Float = 0x1.fffffep30f;

// The levels of a type.
struct Levels {
  explicit Levels(DataType type);
  double span() const { return highest - lowest; }
  // NaN gives the lowest.
  double Clamp(double level) const { return level > lowest ? std::min(level, highest) : lowest; }

  double lowest, highest;
};

// The mode MIN_FIRST, which the Quantized* ops use: the minimum is moved to a whole number of steps from zero.
struct Scale {
  Scale(DataType type, float min_value, float max_value) : levels(type), min(min_value), max(max_value) {}
  // Of input `data`, whose minimum and maximum are at `bounds` and after it.
  static Scale Of(KernelContext& k, int data, int bounds);

  double step() const { return (max - min) / levels.span(); }
  // These round to float where TensorFlow does, since the last bit can decide a level. A level may lie outside the
  // type.
  double Level(float value) const;
  float Value(double level) const;
  // The same in floats throughout, as in TensorFlow's vectorised kernels. This level lies within the type.
  double FloatLevel(float value) const;
  float FloatValue(double level) const;

  Levels levels;
  float min, max;
};

// A copy in doubles, which `change` has been applied to.
Tensor MapLevels(const Tensor& tensor, FunctionRef<double(double)> change);
// Sets output 0 to the levels, clamped, and outputs 1 and 2 to their minimum and maximum.
void SetQuantizedOutputs(KernelContext& k, const Tensor& levels, const Scale& scale);
// Inputs from `first` on hold one number each, and outputs 1 and 2 are scalars.
void BoundShapes(ShapeContext& c, int first);

}  // namespace runnel::quantize
