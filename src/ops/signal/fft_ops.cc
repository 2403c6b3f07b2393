// The FFT ops, each a sequence of transforms along one axis.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/op.h"
#include "ops/signal/fft.h"
#include "ops/with.h"

namespace runnel::signal {
namespace {

struct Transform {
  // The last axis of a real transform is the one that holds half a spectrum.
  FftKind KindOf(bool last_axis) const {
    if (real && last_axis) return inverse ? FftKind::kRealInverse : FftKind::kRealForward;
    return inverse ? FftKind::kInverse : FftKind::kForward;
  }

  bool inverse = false;
  bool real = false;
  int rank = 1;           // How many of the last axes it transforms.
  bool any_axes = false;  // An input names the axes instead.
};

Dims LastAxes(int count, int rank) {
  Dims axes;
  for (int axis = rank - count; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Dims NormalizeAxes(Dims axes, int rank) {
  Require(!axes.empty(), "axes must not be empty");
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = NormalizeAxis(axes[i], rank);
    Require(std::count(axes.begin(), axes.begin() + i, axes[i]) == 0, "axis {} is named twice", axes[i]);
  }
  return axes;
}

void FftShape(ShapeContext& c, const Transform& transform) {
  Shape shape = c.input_at_least(0, transform.rank);
  if (c.num_inputs() == 1 || shape.unknown_rank()) return c.set_output(0, shape);
  Require(DataTypeSize(BaseType(c.input_type(0))) * (transform.real && !transform.inverse ? 2 : 1) ==
              DataTypeSize(c.output_type(0)) * (transform.real && transform.inverse ? 2 : 1),
          "{} and {} differ in precision", c.input_type(0), c.output_type(0));
  Dims axes = LastAxes(transform.rank, shape.rank());
  if (transform.any_axes) {
    c.input(2, 1);
    const std::optional<Dims> given = c.int_values(2);
    if (!given) return c.set_output(0, Shape::OfRank(shape.rank()));
    axes = NormalizeAxes(*given, shape.rank());
  }
  Require(c.input(1).IsCompatibleWith({std::ssize(axes)}), "fft_length must have shape [{}], but has {}", axes.size(),
          c.input(1));
  const Dims lengths = c.partial_ints(1).value_or(Dims(axes.size(), kUnknownInt));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    const int64_t length = lengths[i];
    if (length == kUnknownInt) {
      shape.set_dim(axis, kUnknownDim);
      continue;
    }
    Require(length >= 0, "fft_length must not be negative, but is {}", lengths);
    const FftKind kind = transform.KindOf(i + 1 == axes.size());
    const int64_t needed = kind == FftKind::kRealInverse ? length / 2 + 1 : length;
    Require(shape[axis] <= 0 || shape[axis] >= needed, "input dimension {} must have length of at least {}, but has {}",
            axis, needed, shape[axis]);
    shape.set_dim(axis, kind == FftKind::kRealForward && length != 0 ? length / 2 + 1 : length);
  }
  c.set_output(0, shape);
}

template <class T>
struct AxisStep {
  std::shared_ptr<const Fft<T>> fft;
  FftLines lines;
};

template <class T>
Kernel PlanSteps(KernelContext& context, const Transform& transform, const Dims& axes, const Dims& lengths) {
  std::vector<AxisStep<T>> steps;
  Dims dims = context.input(0).shape().dim_sizes();
  int64_t scratch_size = 0, between_size = 0;
  for (size_t n = 0; n < axes.size(); ++n) {
    // The real axis comes first on the way there, and last on the way back.
    const size_t i = transform.inverse ? n : axes.size() - 1 - n;
    const FftKind kind = transform.KindOf(i + 1 == axes.size());
    const auto fft = context.Derived<Fft<T>>({}, Format("fft {} {} {}", sizeof(T), static_cast<int>(kind), lengths[i]),
                                             [&] { return std::make_shared<const Fft<T>>(kind, lengths[i]); });
    const TensorShape shape(dims);
    const int axis = static_cast<int>(axes[i]);
    const FftLines lines{shape.Sub(0, axis).num_elements(), dims[axis], shape.Sub(axis + 1).num_elements()};
    dims[axis] = fft->output_length();
    scratch_size = std::max(scratch_size, fft->ScratchSize(lines));
    if (n + 1 < axes.size()) between_size = std::max(between_size, 2 * TensorShape(dims).num_elements());
    steps.push_back({fft, lines});
  }
  return [=](KernelContext& k) {
    const int64_t workspace = scratch_size * k.pool().threads();
    T* const result = k.output(0).base<T>();
    T* scratch = k.Scratch<T>(workspace + between_size * (steps.size() > 2 ? 2 : 1));
    const T* in = k.input(0).base<T>();
    for (size_t n = 0; n < steps.size(); ++n) {
      T* out = n + 1 == steps.size() ? result : scratch + workspace + n % 2 * between_size;
      steps[n].fft->Run(k.pool(), steps[n].lines, in, out, scratch);
      in = out;
    }
  };
}

Kernel PrepareFft(KernelContext& context, const Transform& transform) {
  const Tensor& input = context.input(0);
  if (input.NumElements() == 0 || context.output_shape(0).num_elements() == 0) {
    return [](KernelContext& k) { SetZero(k.output(0)); };
  }
  const Dims axes = transform.any_axes ? NormalizeAxes(IntsOf(context.value(2)), input.dims())
                                       : LastAxes(transform.rank, input.dims());
  Dims lengths;
  for (const int64_t axis : axes) lengths.push_back(input.shape()[axis]);
  if (context.num_inputs() > 1) lengths = IntsOf(context.value(1));
  const bool single = input.dtype() == DT_FLOAT || input.dtype() == DT_COMPLEX64;
  return (single ? PlanSteps<float> : PlanSteps<double>)(context, transform, axes, lengths);
}

// Writes the adjoint of a transform with ops.
class Adjoint {
 public:
  // `opposite` is the op that undoes the transform.
  Adjoint(GradientContext& g, const Transform& transform, std::string_view opposite)
      : g_(g), transform_(transform), opposite_(opposite), rank_(g.Op("Rank", {g.input(0)})) {
    const Expr axes = transform_.any_axes ? g.input(2) : g.Op("Range", {g.Int(-transform_.rank), g.Int(0), g.Int(1)});
    axes_ = g.Op("FloorMod", {axes, rank_});
    lengths_ = g.num_inputs() > 1 ? g.input(1) : g.Op("GatherV2", {g.ShapeOf(g.input(0)), axes_, g.Int(0)});
  }

  Expr Gradient() {
    const Expr points = g_.Op("Prod", {lengths_, g_.Int(0)});
    Expr gradient = g_.grad();
    if (transform_.real && transform_.inverse) {
      gradient = Opposite(gradient);
      gradient = gradient * Multiplicity(gradient);
    } else {
      // A bin that stands for two counts twice in the real inverse, but was produced once.
      if (transform_.real) gradient = gradient / Multiplicity(gradient);
      gradient = Opposite(gradient);
    }
    const Expr factor = g_.Cast(points, g_.type(gradient));
    gradient = transform_.inverse ? gradient / factor : gradient * factor;
    if (g_.num_inputs() == 1) return gradient;
    // What the transform cut off gets zeros.
    const Expr missing = g_.Op("Sub", {g_.ShapeOf(g_.input(0)), g_.ShapeOf(gradient)});
    return g_.Op("Pad", {gradient, g_.Op("Pack", {std::vector{g_.ZerosLike(missing), missing}}, {{"axis", 1}})});
  }

 private:
  Expr Opposite(Expr x) {
    std::vector<Operand> operands{x};
    if (g_.num_inputs() > 1) operands.emplace_back(lengths_);
    if (transform_.any_axes) operands.emplace_back(g_.input(2));
    return g_.Ops(opposite_, operands, g_.attrs().Only({"Treal", "Tcomplex"}))[0];
  }

  Expr Last(Expr vector) {
    return g_.Op("StridedSlice", {vector, g_.Ints({-1}), g_.Ints({0}), g_.Ints({1})}, {{"shrink_axis_mask", 1}});
  }

  // How many bins of the whole spectrum each bin of a half spectrum stands for: 1 or 2, broadcastable to it.
  Expr Multiplicity(Expr spectrum) {
    const Expr length = Last(lengths_), axis = Last(axes_);
    const Expr count = g_.Op("GatherV2", {g_.ShapeOf(spectrum), axis, g_.Int(0)});
    const Expr doubled = g_.Op("Range", {g_.Int(0), count, g_.Int(1)}) * 2.0;
    const Expr paired = g_.Op("NotEqual", {g_.Op("FloorMod", {doubled, length}), g_.Int(0)});
    const Expr shape = g_.Op("OneHot", {axis, rank_, count, g_.Int(1)});
    return g_.Reshape(g_.Cast(g_.Cast(paired, DT_INT32) + 1.0, g_.type(spectrum)), shape);
  }

  GradientContext& g_;
  const Transform transform_;
  const std::string_view opposite_;
  Expr rank_, axes_, lengths_;
};

template <Transform kTransform>
constexpr OpRecord WithoutGradient(std::string_view name) {
  return {.name = name, .shape = With<FftShape, kTransform>, .prepare = With<PrepareFft, kTransform>};
}

template <Transform kTransform, OpName kOpposite>
constexpr OpRecord FftOp(std::string_view name) {
  OpRecord record = WithoutGradient<kTransform>(name);
  record.gradient = [](GradientContext& g) { g.set(0, Adjoint(g, kTransform, kOpposite.text).Gradient()); };
  return record;
}

constexpr OpRecord kOps[] = {
    FftOp<Transform{}, "IFFT">("FFT"),
    FftOp<Transform{.rank = 2}, "IFFT2D">("FFT2D"),
    FftOp<Transform{.rank = 3}, "IFFT3D">("FFT3D"),
    FftOp<Transform{.any_axes = true}, "IFFTND">("FFTND"),
    FftOp<Transform{.inverse = true}, "FFT">("IFFT"),
    FftOp<Transform{.inverse = true, .rank = 2}, "FFT2D">("IFFT2D"),
    FftOp<Transform{.inverse = true, .rank = 3}, "FFT3D">("IFFT3D"),
    FftOp<Transform{.inverse = true, .any_axes = true}, "FFTND">("IFFTND"),
    FftOp<Transform{.real = true}, "IRFFT">("RFFT"),
    FftOp<Transform{.real = true, .rank = 2}, "IRFFT2D">("RFFT2D"),
    FftOp<Transform{.real = true, .rank = 3}, "IRFFT3D">("RFFT3D"),
    FftOp<Transform{.real = true, .any_axes = true}, "IRFFTND">("RFFTND"),
    FftOp<Transform{.inverse = true, .real = true}, "RFFT">("IRFFT"),
    FftOp<Transform{.inverse = true, .real = true, .rank = 2}, "RFFT2D">("IRFFT2D"),
    FftOp<Transform{.inverse = true, .real = true, .rank = 3}, "RFFT3D">("IRFFT3D"),
    FftOp<Transform{.inverse = true, .real = true, .any_axes = true}, "RFFTND">("IRFFTND"),
    WithoutGradient<Transform{}>("BatchFFT"),
    WithoutGradient<Transform{.rank = 2}>("BatchFFT2D"),
    WithoutGradient<Transform{.rank = 3}>("BatchFFT3D"),
    WithoutGradient<Transform{.inverse = true}>("BatchIFFT"),
    WithoutGradient<Transform{.inverse = true, .rank = 2}>("BatchIFFT2D"),
    WithoutGradient<Transform{.inverse = true, .rank = 3}>("BatchIFFT3D"),
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::signal
