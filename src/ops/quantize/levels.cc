#include "ops/quantize/levels.h"

namespace runnel::quantize {

Levels::Levels(DataType type) {
  const double count = std::ldexp(1, 8 * DataTypeSize(type));
  lowest = StorageType(type) == DT_UINT8 || StorageType(type) == DT_UINT16 ? 0 : -count / 2;
  highest = lowest + count - 1;
}

Scale Scale::Of(KernelContext& k, int data, int bounds) {
  return {k.input(data).dtype(), k.input(bounds).item<float>(), k.input(bounds + 1).item<float>()};
}

double Scale::Level(float value) const {
  if (min == max) return levels.lowest;
  const double count = levels.span() + 1, per_unit = count / ((max - min) * (count / levels.span()));
  return std::round(value * per_unit) - std::round(min * per_unit) + levels.lowest;
}

float Scale::Value(double level) const {
  if (min == max) return min;
  const auto float_step = static_cast<float>(step());
  const double steps = static_cast<float>(level) - levels.lowest;
  return static_cast<float>(std::round(min / float_step) * float_step + steps * step());
}

double Scale::FloatLevel(float value) const {
  const auto per_unit = static_cast<float>(min == max ? 0 : levels.span() / (max - min));
  const float first = std::round(min * per_unit) - static_cast<float>(levels.lowest);
  return levels.Clamp(std::min(std::round(value * per_unit) - first, kLargestInt32Float));
}

float Scale::FloatValue(double level) const {
  const auto float_step = static_cast<float>(step());
  const float first = min == max ? min : std::round(min / float_step) * float_step;
  const float start = std::fma(static_cast<float>(-levels.lowest), float_step, first);
  return std::fma(static_cast<float>(level), float_step, start);
}

Tensor MapLevels(const Tensor& tensor, FunctionRef<double(double)> change) {
  Tensor result(DT_DOUBLE, tensor.shape());
  CastElements(tensor, result);
  for (double& level : result.values<double>()) level = change(level);
  return result;
}

void SetQuantizedOutputs(KernelContext& k, const Tensor& levels, const Scale& scale) {
  CastElements(MapLevels(levels, [&](double level) { return scale.levels.Clamp(level); }), k.output(0, levels.shape()));
  *k.output(1).base<float>() = scale.min;
  *k.output(2).base<float>() = scale.max;
}

void BoundShapes(ShapeContext& c, int first) {
  for (int i = first; i < c.num_inputs(); ++i) c.input(i, 0);
  for (const int i : {1, 2}) c.set_output(i, TensorShape());
}

}  // namespace runnel::quantize
