// Normals truncated to any interval, after Robert, "Simulation of truncated normal variables" (1995). All results come
// from one stream in order, which is what TensorFlow gives on one thread.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "ops/random/distributions.h"
#include "ops/random/sources.h"

namespace runnel {
namespace {

constexpr int64_t kMaxRejections = 1000;

// Works in doubles and rounds every step to the op's type, since the rounding decides which proposals are accepted.
class TruncatedSampler {
 public:
  TruncatedSampler(DataType type, const Philox& start)
      : type_(type), per_block_(type == DT_DOUBLE ? 2 : 4), philox_(start) {}

  // Writes `count` results, `stride` apart.
  void Sample(double mean, double deviation, double minval, double maxval, int64_t count, double* to, int64_t stride) {
    Require(deviation > 0 && minval < maxval && (std::isfinite(minval) || std::isfinite(maxval)),
            "Invalid parameters: the deviation {} must be positive, and [{}, {}] an interval with a finite end",
            deviation, minval, maxval);
    // Mirror the interval so that its finite end, or the one nearer the mean, is the lower.
    if (std::isinf(minval) || maxval < mean) {
      std::swap(minval, maxval);
      deviation = -deviation;
    }
    low_ = R(R(minval - mean) / deviation);
    high_ = R(R(maxval - mean) / deviation);
    const auto propose = ChooseProposal();
    int64_t rejections = 0;
    for (int64_t done = 0; done < count;) {
      Values proposals;
      const int proposed = (this->*propose)(proposals);
      for (int i = 0; i < proposed && done < count; ++i) {
        if (!std::isnan(proposals[i])) {
          to[stride * done++] = R(R(proposals[i] * deviation) + mean);
          rejections = 0;
        } else if (++rejections > kMaxRejections) {
          Fail(StatusCode::kInvalidArgument, "no sample fell into [{}, {}] in {} tries", minval, maxval,
               kMaxRejections);
        }
      }
    }
  }

 private:
  using Values = std::array<double, 4>;
  // Writes standardised proposals, with kRejected for the rejected ones, and returns how many.
  using Proposal = int (TruncatedSampler::*)(Values&);
  static constexpr double kRejected = std::numeric_limits<double>::quiet_NaN();

  double R(double value) const { return RoundedTo(type_, value); }
  double Root() const { return R(std::sqrt(R(R(low_ * low_) + 4))); }

  Proposal ChooseProposal() const {
    const double wide = R(1.3);
    if ((low_ < -wide && high_ >= 0) || (high_ > wide && low_ <= 0)) return &TruncatedSampler::ProposeNormal;
    const double exponent = R(0.5 + R(R(low_ * R(low_ - Root())) / 4));
    const double narrow = R(2 * R(std::exp(exponent)) / R(low_ + Root()));
    return R(high_ - low_) < narrow ? &TruncatedSampler::ProposeUniform : &TruncatedSampler::ProposeExponential;
  }

  Values Uniforms() {
    const Philox::Block block = philox_.Next();
    if (type_ == DT_DOUBLE) return {UnitDouble(block[0], block[1]), UnitDouble(block[2], block[3])};
    Values values;
    std::transform(block.begin(), block.end(), values.begin(), [&](uint32_t word) { return UnitOfType(type_, word); });
    return values;
  }

  int ProposeNormal(Values& out) {
    const Philox::Block block = philox_.Next();
    if (type_ == DT_DOUBLE) {
      std::copy_n(NormalPair(block).data(), 2, out.data());
    } else {
      std::copy_n(NormalPair(block[0], block[1]).data(), 2, out.data());
      std::copy_n(NormalPair(block[2], block[3]).data(), 2, out.data() + 2);
    }
    for (int i = 0; i < per_block_; ++i) out[i] = R(out[i]) >= low_ && R(out[i]) <= high_ ? R(out[i]) : kRejected;
    return per_block_;
  }

  int ProposeUniform(Values& out) {
    const Values positions = Uniforms();
    const Values tests = Uniforms();
    const double peak = low_ < 0 ? 0 : R(low_ * low_);
    for (int i = 0; i < per_block_; ++i) {
      const double z = R(R(positions[i] * R(high_ - low_)) + low_);
      out[i] = tests[i] <= R(std::exp(R(peak - R(z * z)) / 2)) ? z : kRejected;
    }
    return per_block_;
  }

  int ProposeExponential(Values& out) {
    const Values uniforms = Uniforms();
    const double rate = R(low_ + Root()) / 2;
    for (int64_t i = 0; i < per_block_ / 2; ++i) {
      const double z = R(R(-R(std::log(uniforms[2 * i])) / rate) + low_);
      const double x = R(low_ < rate ? rate - z : low_ - rate);
      out[i] = uniforms[2 * i + 1] <= R(std::exp(R(-x * x) / 2)) && z < high_ ? z : kRejected;
    }
    return per_block_ / 2;
  }

  const DataType type_;
  const int per_block_;
  Philox philox_;
  // The interval, in standard deviations from the mean.
  double low_ = 0;
  double high_ = 0;
};

void ParameterizedShape(ShapeContext& c) {
  const Shape shape = RequestedShape(c, Source::kAttrs);
  for (int i = 1; i < c.num_inputs(); ++i) {
    Require(c.input(i).rank() <= 1, "parameters must be scalars or vectors, but one has the shape {}", c.input(i));
  }
  c.set_output(0, shape);
}

// The first dimension is the batch. With one set of parameters for all, results come in batches of a fixed size
// instead.
void Parameterized(KernelContext& k) {
  constexpr int64_t kUniformBatch = 100;
  Tensor& out = k.output(0);
  Require(out.dims() > 0, "the shape must not be empty");
  const int64_t size = out.NumElements();
  const bool uniform = k.input(1).NumElements() == 1 && k.input(2).NumElements() == 1 && k.input(3).dims() == 0 &&
                       k.input(4).dims() == 0;
  const int64_t batches = uniform ? (size + kUniformBatch - 1) / kUniformBatch : out.dim_size(0);
  const int64_t samples = uniform ? kUniformBatch : out.shape().Sub(1).num_elements();
  std::vector<Tensor> parameters;
  for (int i = 1; i < k.num_inputs(); ++i) {
    const int64_t length = k.input(i).NumElements();
    Require(length == 1 || length == batches, "parameters must have the length 1 or {}, but one has {}", batches,
            length);
    parameters.push_back(CastTo(k.input(i), DT_DOUBLE));
  }
  if (size == 0) return;
  TruncatedSampler sampler(out.dtype(), ReserveBlocks(k, batches * (kMaxRejections / 2) * (samples + 3)));
  Tensor wide(DT_DOUBLE, out.shape());
  for (int64_t b = 0; b < batches; ++b) {
    const auto at = [&](int i) { return parameters[i].base<double>()[b % parameters[i].NumElements()]; };
    sampler.Sample(at(0), at(1), at(2), at(3), std::min(samples, size - b * samples), wide.base<double>() + b * samples,
                   1);
  }
  CastElements(wide, out);
}

// The last dimensions are the batch.
void StatelessParameterized(KernelContext& k) {
  const std::vector<Tensor> parameters = BatchParameters(k, 2);
  Tensor& out = k.output(0);
  if (out.NumElements() == 0) return;
  const int64_t batches = parameters[0].NumElements();
  TruncatedSampler sampler(out.dtype(), Philox::FromSeedTensor(k.input(1)));
  Tensor wide(DT_DOUBLE, out.shape());
  for (int64_t b = 0; b < batches; ++b) {
    const auto at = [&](int i) { return parameters[i].base<double>()[b]; };
    sampler.Sample(at(0), at(1), at(2), at(3), out.NumElements() / batches, wide.base<double>() + b, batches);
  }
  CastElements(wide, out);
}

// By implicit reparameterisation: the sample moves so that its quantile stays the same.
void StatelessParameterizedGradient(GradientContext& g) {
  const auto standardized = [&](Expr x) { return (x - g.input(2)) / g.input(3); };
  const auto cdf = [&](Expr z) { return 0.5 * g.Op("Erfc", {z / -std::numbers::sqrt2}); };
  const Expr z = standardized(g.output(0));
  const Expr low = standardized(g.input(4));
  const Expr high = standardized(g.input(5));
  const Expr quantile = (cdf(z) - cdf(low)) / (cdf(high) - cdf(low));
  const auto density_ratio = [&](Expr end) { return g.Op("Exp", {0.5 * (z * z - end * end)}); };
  const Expr by_low = g.Op("MulNoNan", {density_ratio(low), 1.0 - quantile});
  const Expr by_high = g.Op("MulNoNan", {density_ratio(high), quantile});
  const Expr by_deviation = z - g.Op("MulNoNan", {low, by_low}) - g.Op("MulNoNan", {high, by_high});
  int i = 2;
  for (const Expr derivative : {1.0 - by_low - by_high, by_deviation, by_low, by_high}) {
    g.set(i, g.Unbroadcast(g.grad() * derivative, g.input(i)));
    ++i;
  }
}

const OpRecord kOps[] = {
    {.name = "ParameterizedTruncatedNormal",
     .shape = ParameterizedShape,
     .run = Parameterized,
     .gradient = ZeroGradient},
    {.name = "StatelessParameterizedTruncatedNormal",
     .shape = SampleShape<Source::kSeed>,
     .run = StatelessParameterized,
     .gradient = StatelessParameterizedGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
