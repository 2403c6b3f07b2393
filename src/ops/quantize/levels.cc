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

double Scale::Level(double value) const {
  if (min == max) return levels.lowest;
  const double per_unit = levels.span() / (static_cast<double>(max) - min);
  return std::round(value * per_unit) - std::round(min * per_unit) + levels.lowest;
}

double Scale::Value(double level) const {
  return min == max ? min : (std::round(min / step()) + level - levels.lowest) * step();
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
