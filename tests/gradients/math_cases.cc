#include "gradients/check.h"
#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

Tensor Values(const TensorShape& shape, uint64_t seed, DataType type = DT_DOUBLE) { return Random(type, shape, seed); }
// Inside the domain of nearly every function.
Tensor Fractions(const TensorShape& shape, uint64_t seed, DataType type = DT_DOUBLE) {
  return Random(type, shape, seed, 0.2, 0.8);
}
// Far from zero and from each other.
Tensor Apart() { return Make<double>({2, 3}, {-1.5, 0.4, 2.0, -0.3, 7.0, 1.1}); }

void AddElementwise(std::vector<GradientCase>& cases) {
  for (const DataType type : {DT_DOUBLE, DT_COMPLEX128}) {
    for (const char* op :
         {"Neg", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Inv",  "Exp",  "Expm1", "Log",   "Log1p", "Sin",
          "Cos", "Tan",    "Asin", "Acos",  "Atan",       "Sinh", "Cosh", "Tanh",  "Asinh", "Atanh", "Sigmoid"}) {
      cases.push_back({op, {Fractions({3}, 1, type)}});
    }
    for (const char* op :
         {"Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "SquaredDifference", "Pow", "MulNoNan", "DivNoNan"}) {
      cases.push_back({op, {Fractions({2, 1}, 1, type), Fractions({3}, 2, type)}});
    }
  }
  for (const char* op :
       {"Abs", "Sign", "Erf", "Erfc", "Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign", "LeakyRelu"}) {
    cases.push_back({op, {Apart()}});
  }
  for (const char* op :
       {"ReluGrad", "Relu6Grad", "EluGrad", "SeluGrad", "SoftplusGrad", "SoftsignGrad", "LeakyReluGrad", "TanhGrad",
        "SigmoidGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad", "SqrtGrad"}) {
    cases.push_back({op, {Fractions({2, 3}, 1), Apart()}});
  }
  for (const char* op : {"TanhGrad", "SigmoidGrad", "SqrtGrad"}) {
    cases.push_back({op, {Fractions({3}, 1, DT_COMPLEX128), Fractions({3}, 2, DT_COMPLEX128)}});
  }
  cases.push_back({"Complex", {Apart(), Values({3}, 1)}, {{"Tout", DT_COMPLEX128}}});
  for (const char* op : {"Maximum", "Minimum", "Atan2", "FloorMod", "Xdivy", "Xlogy", "Xlog1py", "NextAfter"}) {
    cases.push_back({op, {Apart(), Vec<double>({0.7, 0.9, 0.45})}});
  }
  cases.push_back({"Acosh", {Random(DT_DOUBLE, {3}, 1, 1.5, 3)}});
  for (const char* op : {"Real", "Imag", "Angle", "ComplexAbs"}) {
    cases.push_back({op, {Fractions({3}, 1, DT_COMPLEX128)}, {{"Tout", DT_DOUBLE}}});
  }

  cases.push_back({"Conj", {Fractions({3}, 1, DT_COMPLEX128)}});
  cases.push_back({"Cast", {Apart()}, {{"DstT", DT_COMPLEX128}}});
  const std::vector<Tensor> terms = {Values({3}, 1), Values({3}, 2)};
  cases.push_back({"AddN", {terms}});
  cases.push_back({"AccumulateNV2", {terms}, {{"shape", PartialTensorShape({3})}}});
  cases.push_back({"Select", {Vec<bool>({true, false}), Apart(), Values({2, 3}, 1)}});
  cases.push_back({"SelectV2", {Vec<bool>({true, false, true}), Apart(), Values({2, 1}, 1)}});
  cases.push_back({"ClipByValue", {Apart(), Tensor(-1.0), Tensor(1.5)}});
}

void AddReductions(std::vector<GradientCase>& cases) {
  for (const char* op : {"Sum", "Mean", "Prod", "Min", "Max", "EuclideanNorm"}) {
    cases.push_back({op, {Apart(), Tensor(-1)}});
    cases.push_back({op, {Values({2, 3, 2}, 1), Vec<int32_t>({0, 2})}, {{"keep_dims", true}}});
  }
  for (const char* format : {"NHWC", "NCHW"}) {
    cases.push_back({"BiasAdd", {Values({2, 3, 3}, 1), Values({3}, 2)}, {{"data_format", format}}});
    cases.push_back({"BiasAddGrad", {Values({2, 3, 3}, 1)}, {{"data_format", format}}});
  }
  cases.push_back({"BiasAddV1", {Apart(), Values({3}, 2)}});
  for (const char* op : {"Softmax", "LogSoftmax", "L2Loss"}) cases.push_back({op, {Apart()}});
  cases.push_back({"SoftmaxCrossEntropyWithLogits", {Apart(), Vec<double>({0.2, 0.3, 0.5})}});
  cases.push_back({"SparseSoftmaxCrossEntropyWithLogits", {Apart(), Vec<int64_t>({2, 0})}});
}

// No two elements are so close that a finite difference would change which is larger.
Tensor Shuffled(const TensorShape& shape, DataType type) {
  Tensor values(DT_DOUBLE, shape);
  for (int64_t i = 0; i < values.NumElements(); ++i) values.base<double>()[i] = static_cast<double>(i * 37 % 101) / 4;
  return CastTo(values, type);
}

void AddPooling(std::vector<GradientCase>& cases) {
  for (const std::string variant : {"", "V2", "3D"}) {
    const bool deep = variant == "3D";
    const DataType type = deep ? DT_FLOAT : DT_DOUBLE;
    const Dims sizes = deep ? Dims{1, 2, 2, 2, 1} : Dims{1, 2, 3, 1};
    const Dims strides = deep ? Dims{1, 1, 2, 1, 1} : Dims{1, 1, 2, 1};
    const Tensor x = Shuffled(deep ? TensorShape({1, 2, 3, 2, 2}) : TensorShape({2, 3, 4, 2}), type);
    Attrs attrs = {{"padding", "SAME"}};
    const auto with_window = [&](std::vector<Argument> inputs) {
      if (variant == "V2") inputs.insert(inputs.end(), {IntVector(sizes, DT_INT32), IntVector(strides, DT_INT32)});
      return inputs;
    };
    if (variant != "V2") attrs = {{"padding", "SAME"}, {"ksize", sizes}, {"strides", strides}};
    const auto name = [&](const char* grads) {
      return deep ? "MaxPool3D" + std::string(grads) : "MaxPool" + (grads + variant);
    };
    const Tensor y = RunOp(name(""), with_window({x}), attrs);
    const Tensor dy = Values(y.shape(), 1, type);
    cases.push_back({name(""), with_window({x}), attrs});
    cases.push_back({name("Grad"), with_window({x, y, dy}), attrs, {2}});
    cases.push_back({name("GradGrad"), with_window({x, y, x}), attrs, {2}});
    if (variant == "V2") continue;
    cases.push_back({"AvgPool" + variant, {CastTo(x, DT_DOUBLE)}, attrs});
    cases.push_back(
        {"AvgPool" + variant + "Grad", {IntVector(x.shape().dim_sizes(), DT_INT32), CastTo(dy, DT_DOUBLE)}, attrs});
    if (!deep) cases.push_back({"MaxPoolWithArgmax", {x}, attrs});
  }
  for (const char* op : {"FractionalMaxPool", "FractionalAvgPool"}) {
    cases.push_back({op,
                     {Shuffled({1, 5, 7, 2}, DT_DOUBLE)},
                     {{"pooling_ratio", std::vector<float>{1, 1.5, 2, 1}},
                      {"overlapping", true},
                      {"deterministic", true},
                      {"seed", 3}}});
  }
}

void AddNormalization(std::vector<GradientCase>& cases) {
  const Tensor x = Values({2, 2, 3, 2}, 1, DT_FLOAT);
  const auto channels = [](uint64_t seed) { return Fractions({2}, seed, DT_FLOAT); };
  for (const std::string version : {"", "V2", "V3"}) {
    std::vector<Argument> inputs = {x, channels(2), channels(3), channels(4), channels(5)};
    cases.push_back({"FusedBatchNorm" + version, inputs, {{"is_training", false}}, {0, 1, 2}});
    inputs[1] = Values(x.shape(), 6, DT_FLOAT);
    if (version == "V3") inputs.emplace_back(Tensor());
    cases.push_back({"FusedBatchNormGrad" + version, inputs, {{"is_training", false}}, {0, 1, 2}});
  }
  cases.push_back({"LRN", {Values({1, 1, 2, 5}, 1, DT_FLOAT)}, {{"depth_radius", 1}, {"beta", 0.75}}});
  cases.push_back({"BatchNormWithGlobalNormalization",
                   {Values({1, 2, 2, 2}, 1), Values({2}, 2), Fractions({2}, 3), Values({2}, 4), Values({2}, 5)},
                   {{"variance_epsilon", 0.01}, {"scale_after_normalization", true}}});
}

// Only the first output has a gradient, so the generic test, which weighs them all, cannot check training.
TEST(BatchNormGradient, InTrainingToTheSecondOrder) {
  for (const char* format : {"NHWC", "NCHW"}) {
    for (const bool second_order : {false, true}) {
      Problem p;
      const std::string none = p.Constant(Tensor());
      const std::string y = p.Op("FusedBatchNormV3",
                                 {p.Varying(Values({2, 2, 3, 2}, 1, DT_FLOAT)), p.Varying(Fractions({2}, 2, DT_FLOAT)),
                                  p.Varying(Fractions({2}, 3, DT_FLOAT)), none, none},
                                 {{"data_format", format}});
      p.Check(second_order ? p.Gradients({p.Op("Sin", {y})}) : Names{y});
    }
  }
}

const GradientCases kCases([] {
  std::vector<GradientCase> cases;
  AddElementwise(cases);
  AddReductions(cases);
  AddPooling(cases);
  AddNormalization(cases);
  return cases;
});

}  // namespace
}  // namespace runnel::test
