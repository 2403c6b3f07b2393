#include "ops/composite/composite.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <string>
#include <utility>

#include "ops/evaluate.h"
#include "ops/op.h"

namespace runnel {
namespace {

class Builder {
 public:
  Builder(const Attrs& attrs, int inputs) : attrs(attrs), type_(attrs.Type("T")), inputs_(inputs), values_(inputs) {}

  int NextInput() {
    Require(used_ < inputs_, "it has {} inputs, which are too few for what it fuses", inputs_);
    return used_++;
  }
  // Returns the first output.
  int Add(std::string_view op, std::vector<int> inputs, Attrs own = {}, std::vector<DataType> types = {}) {
    if (types.empty()) types = {type_};
    const int first = std::exchange(values_, values_ + static_cast<int>(types.size()));
    expansion_.parts.push_back({op, std::move(inputs), std::move(own), std::move(types)});
    return first;
  }
  int Number(double value) { return Add("Const", {}, {{"value", CastTo(Tensor(value), type_)}, {"dtype", type_}}); }

  Expansion Finish(std::vector<int> outputs) {
    Require(used_ == inputs_, "it has {} inputs, but what it fuses takes {}", inputs_, used_);
    expansion_.outputs = std::move(outputs);
    return std::move(expansion_);
  }

  const Attrs& attrs;

 private:
  const DataType type_;
  const int inputs_;
  int used_ = 0;
  int values_;
  Expansion expansion_;
};

// x (1 + curve(argument)) / 2
int Gelu(Builder& b, int x, std::string_view curve, int argument) {
  return b.Add("Mul", {b.Add("Mul", {x, b.Number(0.5)}), b.Add("AddV2", {b.Add(curve, {argument}), b.Number(1)})});
}

int Activate(Builder& b, const std::string& name, int x) {
  for (const std::string_view plain : {"Identity", "Relu", "Relu6", "Elu", "Tanh", "Sigmoid"}) {
    if (name == plain) return b.Add(plain, {x});
  }
  if (name == "LeakyRelu") return b.Add("LeakyRelu", {x}, {{"alpha", b.attrs.FloatOr("leakyrelu_alpha", 0.2F)}});
  if (name == "_MklSwish") return b.Add("Mul", {x, b.Add("Sigmoid", {x})});
  if (name == "_MklFusedMish") return b.Add("Mul", {x, b.Add("Tanh", {b.Add("Softplus", {x})})});
  if (name == "GeluExact") return Gelu(b, x, "Erf", b.Add("Mul", {x, b.Number(std::numbers::sqrt2 / 2)}));
  if (name != "GeluApproximate") Fail(StatusCode::kUnimplemented, "it fuses '{}', which Runnel does not know", name);
  const int cubic = b.Add("AddV2", {x, b.Add("Mul", {b.Add("Pow", {x, b.Number(3)}), b.Number(0.044715)})});
  return Gelu(b, x, "Tanh", b.Add("Mul", {cubic, b.Number(std::numbers::sqrt2 * std::numbers::inv_sqrtpi)}));
}

int Normalize(Builder& b, int x) {
  const int scale = b.NextInput();
  const int offset = b.NextInput();
  const int mean = b.NextInput();
  const int inverse = b.Add("Rsqrt", {b.Add("AddV2", {b.NextInput(), b.Number(b.attrs.Float("epsilon"))})});
  return b.Add("AddV2", {b.Add("Mul", {b.Add("Sub", {x, mean}), b.Add("Mul", {inverse, scale})}), offset});
}

Expansion ExpandContraction(Builder& b, std::string_view contraction) {
  const std::string_view format = b.attrs.StringOr("data_format", "NHWC");
  if (format == "NCHW_VECT_C" || b.attrs.StringOr("filter_format", "HWIO") != "HWIO")
    Fail(StatusCode::kUnimplemented, "its layout is for a GPU");
  const bool channels_first = format[1] == 'C';
  int y = b.Add(contraction, {b.NextInput(), b.NextInput()},
                b.attrs.Only({"transpose_a", "transpose_b", "strides", "padding", "explicit_paddings", "data_format",
                              "dilations"}));
  for (const std::string& name : b.attrs.Strings("fused_ops")) {
    if (name == "BiasAdd") {
      y = b.Add("BiasAdd", {y, b.NextInput()}, {{"data_format", channels_first ? "NCHW" : "NHWC"}});
    } else if (name == "Add") {
      y = b.Add("AddV2", {y, b.NextInput()});
    } else if (name == "FusedBatchNorm" && !channels_first) {
      y = Normalize(b, y);
    } else {
      y = Activate(b, name, y);
    }
  }
  return b.Finish({y});
}

Expansion ExpandBatchNorm(Builder& b, std::string_view plain) {
  std::vector<DataType> types(6, b.attrs.Type("U"));
  types[0] = b.attrs.Type("T");
  const int first = b.Add(plain, {b.NextInput(), b.NextInput(), b.NextInput(), b.NextInput(), b.NextInput()},
                          b.attrs.Only({"epsilon", "exponential_avg_factor", "data_format", "is_training"}), types);
  int y = first;
  for (int64_t i = 0; i < b.attrs.Int("num_side_inputs"); ++i) y = b.Add("AddV2", {y, b.NextInput()});
  y = Activate(b, b.attrs.String("activation_mode"), y);
  return b.Finish({y, first + 1, first + 2, first + 3, first + 4, first + 5});
}

Expansion ExpandUnaryOps(Builder& b, std::string_view /*plain*/) {
  constexpr std::string_view kUnary[] = {"Abs",   "Acos",    "Acosh",      "Asin", "Asinh", "Atan",   "Atanh", "Ceil",
                                         "Cos",   "Cosh",    "Elu",        "Exp",  "Expm1", "Floor",  "Inv",   "Log",
                                         "Log1p", "Neg",     "Reciprocal", "Relu", "Relu6", "Rint",   "Round", "Rsqrt",
                                         "Selu",  "Sigmoid", "Sin",        "Sinh", "Sqrt",  "Square", "Tan",   "Tanh"};
  int y = b.NextInput();
  for (const std::string& name : b.attrs.Strings("op_names")) {
    const auto* known = std::ranges::find(kUnary, name);
    Require(known != std::end(kUnary), "'{}' cannot be part of a composition of unary ops", name);
    y = b.Add(*known, {y});
  }
  return b.Finish({y});
}

Expansion ExpandHash(Builder& b, std::string_view /*plain*/) {
  const Attrs as_digits = {{"precision", -1}, {"scientific", false}, {"shortest", false}, {"width", -1}, {"fill", ""}};
  const int text = b.Add("AsString", {b.NextInput()}, as_digits, {DT_STRING});
  return b.Finish({b.Add("StringToHashBucketFast", {text}, b.attrs.Only({"num_buckets"}), {DT_INT64})});
}

struct Composite {
  std::string_view name;
  std::string_view plain;  // The op whose shape rule it has.
  Expansion (*expand)(Builder&, std::string_view plain);
};

constexpr Composite kComposites[] = {
    {"_FusedMatMul", "MatMul", ExpandContraction},
    {"_FusedConv2D", "Conv2D", ExpandContraction},
    {"_FusedConv3D", "Conv3D", ExpandContraction},
    {"_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative", ExpandContraction},
    {"_FusedBatchNormEx", "FusedBatchNormV3", ExpandBatchNorm},
    {"_UnaryOpsComposition", "Neg", ExpandUnaryOps},
    {"_TensorToHashBucketFast", "Neg", ExpandHash},
};

const Composite* Find(std::string_view op) { return std::ranges::find(kComposites, op, &Composite::name); }

void CompositeShape(ShapeContext& c) { FindOpRecord(Find(c.op())->plain)->shape(c); }

void RunParts(KernelContext& k) {
  const Expansion expansion = Expand(k.op(), k.attrs(), k.num_inputs());
  std::vector<Tensor> values;
  for (int i = 0; i < k.num_inputs(); ++i) values.push_back(k.input(i));
  for (const Expansion::Part& part : expansion.parts) {
    std::vector<Tensor> inputs;
    for (const int input : part.inputs) inputs.push_back(values[input]);
    for (Tensor& output : EvaluateOp(part.op, part.attrs, inputs, part.output_types))
      values.push_back(std::move(output));
  }
  for (int i = 0; i < k.num_outputs(); ++i) k.set_output(i, values[expansion.outputs[i]]);
}

constexpr auto kOps = [] {
  std::array<OpRecord, std::size(kComposites)> records;
  for (size_t i = 0; i < records.size(); ++i) records[i] = {kComposites[i].name, CompositeShape, RunParts};
  return records;
}();
const OpFamily kFamily(kOps);

}  // namespace

bool IsComposite(std::string_view op) { return Find(op) != std::end(kComposites); }

Expansion Expand(std::string_view op, const Attrs& attrs, int inputs) {
  for (const DataType type : attrs.Has("TArgs") ? attrs.Types("TArgs") : std::vector<DataType>()) {
    if (type != attrs.Type("T"))
      Fail(StatusCode::kUnimplemented, "its arguments are {} and not {}", type, attrs.Type("T"));
  }
  Builder builder(attrs, inputs);
  return Find(op)->expand(builder, Find(op)->plain);
}

}  // namespace runnel
