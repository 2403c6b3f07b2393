// The Quantized* ops. Each runs its plain namesake on levels, and works out the range of the result.

#include <string>
#include <vector>

#include "ops/evaluate.h"
#include "ops/quantize/levels.h"
#include "ops/with.h"

namespace runnel::quantize {
namespace {

// A node as its plain namesake's shape rule sees it: the same attributes, one output and only some of the inputs.
class PlainNode final : public ShapeContext {
 public:
  PlainNode(ShapeContext& node, const Dims& inputs) : node_(node), inputs_(inputs) {}
  void ApplyRule(std::string_view op) {
    op_ = op;
    FindOpRecord(op)->shape(*this);
  }

  std::string_view op() const override { return op_; }
  std::string_view node_name() const override { return node_.node_name(); }
  const Attrs& attrs() const override { return node_.attrs(); }
  int num_inputs() const override { return static_cast<int>(inputs_.size()); }
  int num_outputs() const override { return 1; }
  DataType input_type(int i) const override { return node_.input_type(Source(i)); }
  DataType output_type(int i) const override { return node_.output_type(i); }
  const Shape& input(int i) const override { return node_.input(Source(i)); }
  const Tensor* value(int i) override { return node_.value(Source(i)); }
  void set_output(int i, const Shape& shape) override { node_.set_output(i, shape); }

 private:
  int Source(int i) const { return static_cast<int>(inputs_[i]); }

  ShapeContext& node_;
  Dims inputs_;
  std::string_view op_;
};

template <int kOperands>
void PlainShape(ShapeContext& c, std::string_view plain) {
  BoundShapes(c, kOperands);
  PlainNode(c, kOperands == 1 ? Dims{0} : Dims{0, 1}).ApplyRule(plain);
}

Tensor RunPlain(KernelContext& k, std::string_view plain, Span<const Tensor> operands) {
  return EvaluateOp(plain, k.attrs(), operands, {operands[0].dtype()})[0];
}

Tensor Rescaled(const Tensor& tensor, const Scale& from, const Scale& to) {
  return MapLevels(tensor, [&](double level) { return to.Level(from.Value(level)); });
}

// A step of the result is the product of the operands' steps.
void Multiply(KernelContext& k, std::string_view plain) {
  std::vector<Tensor> operands;
  float step = 1;
  for (const int i : {0, 1}) {
    const Scale scale = Scale::Of(k, i, 2 + 2 * i);
    Require(k.op() != "QuantizedMatMul" || scale.max > scale.min, "each maximum must be above its minimum");
    operands.push_back(MapLevels(k.input(i), [zero = scale.Level(0)](double level) { return level - zero; }));
    step *= (scale.max - scale.min) / static_cast<float>(scale.levels.span());
  }
  const Levels levels(k.output_type(0));
  SetQuantizedOutputs(
      k, RunPlain(k, plain, operands),
      {k.output_type(0), step * static_cast<float>(levels.lowest), step * static_cast<float>(levels.highest)});
}

// The range of a sum is that of the larger operand, with room for 2^spare_bits of them.
Scale SumScale(KernelContext& k, int spare_bits) {
  const Scale a = Scale::Of(k, 0, 2), b = Scale::Of(k, 1, 4);
  const float limit = std::ldexp(std::max({a.max, -a.min, b.max, -b.min}), spare_bits);
  return {k.output_type(0), -limit, limit};
}

// As in TensorFlow, an operand's step becomes a whole number of the sum's steps, unless it is a lone number.
void Add(KernelContext& k, std::string_view plain) {
  const Scale sum = SumScale(k, 14);
  const int lone = k.input(0).NumElements() == 1 ? 0 : k.input(1).NumElements() == 1 ? 1 : -1;
  std::vector<Tensor> operands;
  for (const int i : {0, 1}) {
    const Scale scale = Scale::Of(k, i, 2 + 2 * i);
    const double first = sum.Level(scale.Value(0)), step = sum.Level(scale.Value(1)) - first;
    operands.push_back(i == lone ? Rescaled(k.input(i), scale, sum)
                                 : MapLevels(k.input(i), [&](double level) { return first + level * step; }));
  }
  SetQuantizedOutputs(k, RunPlain(k, plain, operands), sum);
}

void BiasAdd(KernelContext& k, std::string_view plain) {
  const Scale sum = SumScale(k, 17);
  std::vector<Tensor> operands;
  for (const int i : {0, 1}) {
    const Scale scale = Scale::Of(k, i, 2 + 2 * i);
    const double offset = i == 0 ? 0 : sum.Level(0);
    operands.push_back(
        MapLevels(k.input(i), [&](double level) { return sum.FloatLevel(scale.FloatValue(level)) + offset; }));
  }
  SetQuantizedOutputs(k, RunPlain(k, plain, operands), sum);
}

void RectifyShape(ShapeContext& c) {
  BoundShapes(c, 1);
  c.set_output(0, c.input(0));
}

void Rectify(KernelContext& k) {
  const Scale scale = Scale::Of(k, 0, k.num_inputs() - 2);
  const double low = scale.Level(0);
  double high = k.op() == "QuantizedRelu6" ? scale.Level(6) : scale.levels.highest;
  if (k.num_inputs() == 4) high = scale.Level(k.input(1).item<float>());
  SetQuantizedOutputs(k, MapLevels(k.input(0), [&](double level) { return std::min(std::max(level, low), high); }),
                      scale);
}

void Pool(KernelContext& k, std::string_view plain) {
  // An average is cut off, so one that rounding left just short of a whole number is first raised to it.
  const Tensor pooled = RunPlain(k, plain, {CastTo(k.input(0), DT_DOUBLE)});
  SetQuantizedOutputs(k, MapLevels(pooled, [](double level) { return std::trunc(level * (1 + 1e-12)); }),
                      Scale::Of(k, 0, 1));
}

void Reshape(KernelContext& k) {
  k.set_output(0, k.input(0).Reshaped(TensorShape::From(k.output_shape(0))));
  for (const int i : {1, 2}) k.set_output(i, k.input(i + 1));
}

// The inputs are the axis, and then the parts, their minima and their maxima.
void ConcatShape(ShapeContext& c) {
  Dims inputs(c.num_inputs() / 3 + 1);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = static_cast<int64_t>(i);
  BoundShapes(c, static_cast<int>(inputs.size()));
  PlainNode(c, inputs).ApplyRule("Concat");
}

void Concat(KernelContext& k) {
  const int count = k.num_inputs() / 3;
  const auto scale_of = [&](int i) {
    return Scale(k.output_type(0), k.input(1 + count + i).item<float>(), k.input(1 + 2 * count + i).item<float>());
  };
  Scale all(k.output_type(0), 0, scale_of(0).max);
  for (int i = 0; i < count; ++i) {
    all.min = std::min(all.min, scale_of(i).min);
    all.max = std::max(all.max, scale_of(i).max);
  }
  if (all.levels.lowest < 0) {
    all.max = std::max(-all.min, std::abs(all.max));
    all.min = -all.max;
  }
  std::vector<Tensor> operands{k.input(0)};
  for (int i = 0; i < count; ++i) operands.push_back(Rescaled(k.input(1 + i), scale_of(i), all));
  SetQuantizedOutputs(k, EvaluateOp("Concat", k.attrs().Only({"N"}), operands, {DT_DOUBLE})[0], all);
}

// An op that runs a plain one on the levels of its operands.
template <OpName kPlain, int kOperands, auto kRun>
constexpr OpRecord BasedOn(std::string_view name) {
  return {.name = name, .shape = Paired<PlainShape<kOperands>, kPlain>, .run = Paired<kRun, kPlain>};
}

const OpRecord kOps[] = {
    BasedOn<"Conv2D", 2, Multiply>("QuantizedConv2D"),
    BasedOn<"MatMul", 2, Multiply>("QuantizedMatMul"),
    BasedOn<"Mul", 2, Multiply>("QuantizedMul"),
    BasedOn<"Add", 2, Add>("QuantizedAdd"),
    BasedOn<"BiasAdd", 2, BiasAdd>("QuantizedBiasAdd"),
    {.name = "QuantizedRelu", .shape = RectifyShape, .run = Rectify},
    {.name = "QuantizedRelu6", .shape = RectifyShape, .run = Rectify},
    {.name = "QuantizedReluX", .shape = RectifyShape, .run = Rectify},
    BasedOn<"AvgPool", 1, Pool>("QuantizedAvgPool"),
    BasedOn<"MaxPool", 1, Pool>("QuantizedMaxPool"),
    {.name = "QuantizedReshape", .shape = Paired<PlainShape<2>, "Reshape">, .run = Reshape},
    {.name = "QuantizedConcat", .shape = ConcatShape, .run = Concat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::quantize
