// Batch normalisation, in inference and in training, with its gradient ops.

#include <cmath>
#include <limits>
#include <string>
#include <valarray>

#include "ops/contraction/window.h"
#include "ops/math/elementwise.h"
#include "ops/math/reducer.h"
#include "ops/with.h"

namespace runnel {
namespace {

using simd::Binary;
using PerChannel = std::valarray<double>;

ImageLayout LayoutOf(const NodeContext& c) {
  return LayoutOf(c.attrs(), c.attrs().StringOr("data_format", "NHWC").size() == 5 ? 3 : 2);
}

PerChannel Read(const Tensor& vector) {
  return {CastTo(vector, DT_DOUBLE).base<double>(), static_cast<size_t>(vector.NumElements())};
}

void Write(const PerChannel& values, Tensor& vector) {
  Dispatch(kFloatTypes, vector.dtype(), [&]<class T>() {
    for (size_t i = 0; i < values.size(); ++i) vector.base<T>()[i] = static_cast<T>(values[i]);
  });
}

// Arithmetic between tensors like a node's input 0, and with one number for each channel. Outputs may be inputs.
class ChannelMath {
 public:
  explicit ChannelMath(KernelContext& k) : pool_(k.pool()), type_(k.input(0).dtype()) {
    const TensorShape& shape = k.input(0).shape();
    const int axis = LayoutOf(k).channel_axis();
    shape_ = {shape.Sub(0, axis).num_elements(), shape[axis], shape.Sub(axis + 1).num_elements()};
  }

  double count() const { return static_cast<double>(shape_[0]) * static_cast<double>(shape_[2]); }

  PerChannel Sum(const Tensor& x) const {
    Tensor sums(type_, {shape_[1]});
    Reduce(Fold::kSum, x.Reshaped(shape_), {0, 2}, sums, pool_);
    return Read(sums);
  }
  PerChannel SumOfProducts(const Tensor& a, const Tensor& b) const {
    Tensor products(type_, shape_);
    Apply(Binary::kMul, a, b, products);
    return Sum(products);
  }
  void Apply(Binary function, const Tensor& a, const Tensor& b, Tensor& out) const {
    ElementMap(Arithmetic(function, type_), shape_, shape_, shape_).Run(a.data(), b.data(), out.data(), pool_);
  }
  void Apply(Binary function, const Tensor& a, const PerChannel& b, Tensor& out) const {
    Tensor vector(type_, {shape_[1], 1});
    Write(b, vector);
    ElementMap(Arithmetic(function, type_), shape_, vector.shape(), shape_)
        .Run(a.data(), vector.data(), out.data(), pool_);
  }

 private:
  ThreadPool& pool_;
  DataType type_;
  TensorShape shape_;
};

// The number of channels on which `x` and the vectors at inputs [first, end) agree.
int64_t MergeChannels(ShapeContext& c, Shape& x, int first, int end) {
  const int axis = LayoutOf(c).channel_axis();
  for (int i = first; i < end; ++i) {
    const int64_t size = c.input(i, 1)[0];
    Require(size < 0 || x[axis] < 0 || size == x[axis],
            "input {} must have one element for each channel of the shape {}, but has {}", i, x, size);
    x.set_dim(axis, MergeDims(x[axis], size));
  }
  return x[axis];
}

void FusedBatchNormShape(ShapeContext& c) {
  Shape x = c.input(0, LayoutOf(c).rank());
  const bool reads_moments = !c.attrs().Bool("is_training") || c.attrs().Float("exponential_avg_factor") != 1;
  const int64_t channels = MergeChannels(c, x, 1, reads_moments ? 5 : 3);
  c.set_output(0, x);
  for (int i = 1; i < 5; ++i) c.set_output(i, {channels});
}

// y = (x - mean) * factor + offset, where `y` already holds the difference.
void ScaleAndShift(const ChannelMath& math, const PerChannel& factor, const Tensor& offset, Tensor& y) {
  math.Apply(Binary::kMul, y, factor, y);
  math.Apply(Binary::kAdd, y, Read(offset), y);
}

void FusedBatchNorm(KernelContext& k) {
  if (k.num_outputs() > 5) k.output(5, {0});
  const Tensor& x = k.input(0);
  Tensor& y = k.output(0);
  if (x.NumElements() == 0) {
    for (int i = 1; i < 5; ++i) {
      for (float& moment : k.output(i).values<float>()) moment = i < 3 ? std::numeric_limits<float>::quiet_NaN() : 0;
    }
    return;
  }
  const ChannelMath math(k);
  const bool training = k.attrs().Bool("is_training");
  const double count = math.count();
  const PerChannel mean = training ? PerChannel(math.Sum(x) / count) : Read(k.input(3));
  math.Apply(Binary::kSub, x, mean, y);
  const PerChannel variance = training ? PerChannel(math.SumOfProducts(y, y) / count) : Read(k.input(4));
  const double epsilon = k.attrs().Float("epsilon");
  ScaleAndShift(math, Read(k.input(1)) / std::sqrt(variance + epsilon), k.input(2), y);

  const double weight = training ? k.attrs().Float("exponential_avg_factor") : 1;
  const auto running = [&](const PerChannel& now, int before) {
    return weight == 1 ? now : PerChannel(now * weight + Read(k.input(before)) * (1 - weight));
  };
  Write(running(mean, 3), k.output(1));
  Write(running(variance * (training && count > 1 ? count / (count - 1) : 1.0), 4), k.output(2));
  Write(mean, k.output(3));
  Write(variance, k.output(4));
}

void FusedBatchNormGradShape(ShapeContext& c) {
  Shape x = MergeShapes(c.input(0), c.input(1, LayoutOf(c).rank()));
  const int64_t channels = MergeChannels(c, x, 2, 5);
  c.set_output(0, x);
  for (const int i : {1, 2}) c.set_output(i, {channels});
}

void FusedBatchNormGrad(KernelContext& k) {
  for (const int i : {3, 4}) SetZero(k.output(i, {}));
  const ChannelMath math(k);
  const Tensor& dy = k.input(0);
  Tensor& dx = k.output(0);
  const PerChannel inverse = 1.0 / std::sqrt(Read(k.input(4)) + double{k.attrs().Float("epsilon")});
  math.Apply(Binary::kSub, k.input(1), Read(k.input(3)), dx);
  const PerChannel scale_gradient = math.SumOfProducts(dy, dx) * inverse;
  const PerChannel offset_gradient = math.Sum(dy);
  Write(scale_gradient, k.output(1));
  Write(offset_gradient, k.output(2));
  const bool training = k.attrs().Bool("is_training");
  if (training) {
    math.Apply(Binary::kMul, dx, scale_gradient * inverse / math.count(), dx);
    math.Apply(Binary::kSub, dy, dx, dx);
    math.Apply(Binary::kSub, dx, offset_gradient / math.count(), dx);
  }
  math.Apply(Binary::kMul, training ? dx : dy, Read(k.input(2)) * inverse, dx);
}

void FusedBatchNormGradient(GradientContext& g, std::string_view op) {
  std::vector<Operand> operands = {g.grad(), g.input(0), g.Cast(g.input(1), DT_FLOAT)};
  for (int i = 3; i < g.num_outputs(); ++i) operands.emplace_back(g.Cast(g.output(i), DT_FLOAT));
  const std::vector<Expr> gradients = g.Ops(op, operands, g.attrs().Only({"epsilon", "data_format", "is_training"}));
  for (int i = 0; i < 3; ++i) g.set(i, g.Cast(gradients[i], g.input_type(i)));
}

// In training the moments are functions of x, as they are in the op that this one is the gradient of.
void FusedBatchNormGradGradient(GradientContext& g) {
  const ImageLayout layout = LayoutOf(g);
  Dims others;
  Dims spread(layout.rank(), 1);
  for (int axis = 0; axis < layout.rank(); ++axis) others.push_back(axis);
  others.erase(layout.channel_axis());
  spread[layout.channel_axis()] = -1;
  const Expr axes = g.Constant(IntVector(others, DT_INT32));
  const auto along = [&](Expr vector) { return g.Reshape(vector, g.Constant(IntVector(spread, DT_INT32))); };
  const auto mean = [&](Expr x) { return g.Op("Mean", {x, axes}, {{"keep_dims", true}}); };

  const bool training = g.attrs().Bool("is_training");
  const Expr dy = g.Cast(g.input(0), DT_FLOAT);
  const Expr x = g.Cast(g.input(1), DT_FLOAT);
  const Expr ddx = g.Cast(g.grad(0), DT_FLOAT);
  const Expr dd_scale = along(g.grad(1));
  const Expr centered = x - (training ? mean(x) : along(g.input(3)));
  const Expr variance = training ? mean(centered * centered) : along(g.input(4));
  const Expr inverse = g.Op("Rsqrt", {variance + g.attrs().Float("epsilon")});
  const Expr unit = centered * inverse;
  const Expr factor = along(g.input(2)) * inverse;
  // The Jacobian of the normalisation, which is symmetric, without its factor `inverse`.
  const auto project = [&](Expr v) { return training ? v - mean(v) - unit * mean(v * unit) : v; };
  const Expr projected_dy = project(dy);
  const Expr projected_ddx = project(ddx);

  g.set(0, g.Cast(factor * projected_ddx + dd_scale * unit + along(g.grad(2)), g.input_type(0)));
  Expr dx = dd_scale * projected_dy;
  if (training) {
    dx = dx -
         factor * (unit * mean(ddx * projected_dy) + projected_ddx * mean(dy * unit) + projected_dy * mean(ddx * unit));
  }
  g.set(1, g.Cast(dx * inverse, g.input_type(1)));
  g.set(2, g.Op("Sum", {ddx * projected_dy * inverse, axes}));
}

void GlobalNormShape(ShapeContext& c) {
  Shape x = c.input(0, 4);
  MergeChannels(c, x, 1, 5);
  c.set_output(0, x);
}

PerChannel GlobalInverse(KernelContext& k) {
  return 1.0 / std::sqrt(Read(k.input(2)) + double{k.attrs().Float("variance_epsilon")});
}

PerChannel GlobalFactor(KernelContext& k, int gamma) {
  const PerChannel inverse = GlobalInverse(k);
  return k.attrs().Bool("scale_after_normalization") ? PerChannel(inverse * Read(k.input(gamma))) : inverse;
}

void GlobalNorm(KernelContext& k) {
  const ChannelMath math(k);
  math.Apply(Binary::kSub, k.input(0), Read(k.input(1)), k.output(0));
  ScaleAndShift(math, GlobalFactor(k, 4), k.input(3), k.output(0));
}

void GlobalNormGradShape(ShapeContext& c) {
  Shape x = MergeShapes(c.input(0, 4), c.input(4));
  const int64_t channels = MergeChannels(c, x, 1, 4);
  c.set_output(0, x);
  for (int i = 1; i < 5; ++i) c.set_output(i, {channels});
}

void GlobalNormGrad(KernelContext& k) {
  const ChannelMath math(k);
  const Tensor& dy = k.input(4);
  const PerChannel inverse = GlobalInverse(k);
  const PerChannel factor = GlobalFactor(k, 3);
  math.Apply(Binary::kSub, k.input(0), Read(k.input(1)), k.output(0));
  const PerChannel along_unit = math.SumOfProducts(dy, k.output(0)) * inverse;
  const PerChannel total = math.Sum(dy);
  math.Apply(Binary::kMul, dy, factor, k.output(0));
  Write(-total * factor, k.output(1));
  Write(along_unit * factor * inverse * -0.5, k.output(2));
  Write(total, k.output(3));
  Write(k.attrs().Bool("scale_after_normalization") ? along_unit : PerChannel(total.size()), k.output(4));
}

void GlobalNormGradient(GradientContext& g) {
  const std::vector<Expr> gradients =
      g.Ops("BatchNormWithGlobalNormalizationGrad", {g.input(0), g.input(1), g.input(2), g.input(4), g.grad()},
            g.attrs().Only({"variance_epsilon", "scale_after_normalization"}));
  for (int i = 0; i < 5; ++i) g.set(i, gradients[i]);
}

constexpr OpRecord kOps[] = {
    {"FusedBatchNorm", FusedBatchNormShape, FusedBatchNorm, nullptr,
     Paired<FusedBatchNormGradient, "FusedBatchNormGrad">, kHalfViaFloat},
    {"FusedBatchNormV2", FusedBatchNormShape, FusedBatchNorm, nullptr,
     Paired<FusedBatchNormGradient, "FusedBatchNormGradV2">, kHalfViaFloat},
    {"FusedBatchNormV3", FusedBatchNormShape, FusedBatchNorm, nullptr,
     Paired<FusedBatchNormGradient, "FusedBatchNormGradV3">, kHalfViaFloat},
    {"FusedBatchNormGrad", FusedBatchNormGradShape, FusedBatchNormGrad, nullptr, FusedBatchNormGradGradient,
     kHalfViaFloat},
    {"FusedBatchNormGradV2", FusedBatchNormGradShape, FusedBatchNormGrad, nullptr, FusedBatchNormGradGradient,
     kHalfViaFloat},
    {"FusedBatchNormGradV3", FusedBatchNormGradShape, FusedBatchNormGrad, nullptr, FusedBatchNormGradGradient,
     kHalfViaFloat},
    {"BatchNormWithGlobalNormalization", GlobalNormShape, GlobalNorm, nullptr, GlobalNormGradient, kHalfViaFloat},
    {"BatchNormWithGlobalNormalizationGrad", GlobalNormGradShape, GlobalNormGrad, nullptr, nullptr, kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
