// The gamma, Poisson and binomial distributions. Each result has a stretch of the stream to itself, and is worked out
// in double precision.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/random/distributions.h"
#include "ops/random/sources.h"

namespace runnel {
namespace {

using enum Source;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A block gives two uniforms or two normals, and the second of them is used first.
class Draws {
 public:
  explicit Draws(const Philox& start) : philox_(start) {}

  double Uniform() {
    if (uniforms_left_ == 0) {
      const Philox::Block block = philox_.Next();
      uniforms_ = {UnitDouble(block[0], block[1]), UnitDouble(block[2], block[3])};
      uniforms_left_ = 2;
    }
    return uniforms_[--uniforms_left_];
  }

  double Normal() {
    if (normals_left_ == 0) {
      normals_ = NormalPair(philox_.Next());
      normals_left_ = 2;
    }
    return normals_[--normals_left_];
  }

 private:
  Philox philox_;
  std::array<double, 2> uniforms_{};
  std::array<double, 2> normals_{};
  int uniforms_left_ = 0;
  int normals_left_ = 0;
};

// Fills output 0, laid out as [samples, batches], with draw(batch, serial). Serial numbers run batch by batch.
void FillBatches(KernelContext& k, int64_t batches, FunctionRef<double(int64_t batch, uint64_t serial)> draw) {
  constexpr int64_t kCost = 300;
  Tensor& out = k.output(0);
  if (out.NumElements() == 0) return;
  const int64_t samples = out.NumElements() / batches;
  Tensor wide(DT_DOUBLE, out.shape());
  k.pool().For(out.NumElements(), kCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      wide.base<double>()[i] = draw(i % batches, i % batches * samples + i / batches);
  });
  CastElements(wide, out);
}

// For the ops whose shape input leaves out the parameter's shape.
void SamplesPerParameterShape(ShapeContext& c) { c.set_output(0, RequestedShape(c, kAttrs).Concatenate(c.input(1))); }

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double DrawGamma(double alpha, Draws draws) {
  if (alpha == 1) return -std::log1p(-draws.Uniform());
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.Normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.Uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) || std::log(u) < 0.5 * x * x + d * (1 - v + std::log(v))) {
      return alpha < 1 ? d * v * std::pow(draws.Uniform(), 1 / alpha) : d * v;
    }
  }
}

template <Source kSource>
void Gamma(KernelContext& k) {
  const Tensor alpha = BatchParameters(k, FirstParameter(kSource))[0];
  const Philox start = OpenStream(k, kSource, k.output_shape(0).num_elements());
  FillBatches(k, alpha.NumElements(), [&](int64_t batch, uint64_t serial) {
    return DrawGamma(alpha.base<double>()[batch], Draws(start.Skipped(serial * kBlocksPerResult)));
  });
}

// By implicit reparameterisation (Figurnov et al., 2018).
void GammaGradient(GradientContext& g) {
  const int last = g.num_inputs() - 1;
  const Expr alpha = g.input(last);
  g.set(last, g.Unbroadcast(g.grad() * g.Op("RandomGammaGrad", {alpha, g.output(0)}), alpha));
}

// std::lgamma writes a global, so threads may not call it.
double LogFactorial(double n) {
  int sign = 0;
  return lgamma_r(n + 1, &sign);
}

// Knuth's product of uniforms for small rates; otherwise Hörmann, "The transformed rejection method for generating
// Poisson random variables" (1993). Results above `highest` are drawn again.
double DrawPoisson(double rate, double highest, Draws draws) {
  if (rate < 10) {
    const double threshold = std::exp(-rate);
    double events = 0;
    double product = draws.Uniform();
    for (; product > threshold; product *= draws.Uniform()) ++events;
    return events;
  }
  if (!std::isfinite(rate)) return rate;
  if (rate > highest) return highest;
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  const double inverse_acceptance = 1.1239 + 1.1328 / (b - 3.4);
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double n = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (n > highest) continue;
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return n;
    if (n < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = std::log(v * inverse_acceptance / (a / (margin * margin) + b));
    if (height <= -rate + n * std::log(rate) - LogFactorial(n)) return n;
  }
}

double HighestOf(DataType type) {
  constexpr double kHighestHalf = 65504;
  if (type == DT_HALF) return kHighestHalf;
  return Dispatch(kFloatTypes + kIndexTypes, type,
                  []<class T>() { return static_cast<double>(std::numeric_limits<T>::max()); });
}

template <Source kSource>
void Poisson(KernelContext& k) {
  const Tensor rate = BatchParameters(k, FirstParameter(kSource))[0];
  const Philox start = OpenStream(k, kSource, k.output_shape(0).num_elements());
  const double highest = HighestOf(k.output_type(0));
  FillBatches(k, rate.NumElements(), [&](int64_t batch, uint64_t serial) {
    return DrawPoisson(rate.base<double>()[batch], highest, Draws(start.Skipped(serial * kBlocksPerResult)));
  });
}

// log(n!) less Stirling's approximation of it.
double StirlingError(double n) {
  const double next = n + 1;
  if (n < 10) {
    const double log_root_two_pi = 0.9189385332046727;
    return LogFactorial(std::floor(n)) - log_root_two_pi - (std::floor(n) + 0.5) * std::log(std::floor(next)) +
           std::floor(next);
  }
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (next * next)) / (next * next)) / next;
}

// Algorithm BTRS of Hörmann, "The generation of binomial random variates" (1993), for p <= 1/2 and a mean of 10 or
// more.
double DrawBinomialByRejection(double count, double p, Draws draws) {
  const double deviation = std::sqrt(count * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double alpha = (2.83 + 5.1 / b) * deviation;
  const double odds = p / (1 - p);
  const double mode = std::floor((count + 1) * p);
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double n = std::floor((2 * a / margin + b) * u + (count * p + 0.5));
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return n;
    if (n < 0 || n > count) continue;
    const double bound = (mode + 0.5) * std::log((mode + 1) / (odds * (count - mode + 1))) +
                         (count + 1) * std::log((count - mode + 1) / (count - n + 1)) +
                         (n + 0.5) * std::log(odds * (count - n + 1) / (n + 1)) + StirlingError(mode) +
                         StirlingError(count - mode) - StirlingError(n) - StirlingError(count - n);
    if (std::log(v * alpha / (a / (margin * margin) + b)) <= bound) return n;
  }
}

// Counts the geometric waits for a success that fit into `count` trials.
double DrawBinomialByWaiting(double count, double p, Draws draws) {
  double successes = -1;
  for (double trials = 0; trials <= count; ++successes) trials += std::ceil(std::log(draws.Uniform()) / std::log1p(-p));
  return successes;
}

// `type` is that of the parameters, whose precision decides between the two methods.
double DrawBinomial(double count, double p, DataType type, const Philox& start, uint64_t serial) {
  constexpr uint64_t kBlocksPerWaitingResult = 42;
  if (count <= 0 || p <= 0) return 0;
  if (p >= 1) return count;
  if (std::isnan(p) || !std::isfinite(count)) return kNan;
  if (p > 0.5) return count - DrawBinomial(count, 1 - p, type, start, serial);
  if (RoundedTo(type, count * p) >= 10) {
    return DrawBinomialByRejection(count, p, Draws(start.Skipped(serial * kBlocksPerResult)));
  }
  return DrawBinomialByWaiting(count, p, Draws(start.Skipped(serial * kBlocksPerWaitingResult)));
}

template <Source kSource>
void Binomial(KernelContext& k) {
  const std::vector<Tensor> parameters = BatchParameters(k, FirstParameter(kSource));
  const int64_t batches = parameters[0].NumElements();
  const int64_t samples = k.output_shape(0).num_elements() / std::max<int64_t>(batches, 1);
  const Philox start = OpenStream(k, kSource, batches * 50 * (samples + 3));
  const DataType type = k.attrs().Type("T");
  FillBatches(k, batches, [&](int64_t batch, uint64_t serial) {
    return DrawBinomial(parameters[0].base<double>()[batch], parameters[1].base<double>()[batch], type, start, serial);
  });
}

const OpRecord kOps[] = {
    {.name = "RandomGamma", .shape = SamplesPerParameterShape, .run = Gamma<kAttrs>, .gradient = GammaGradient},
    {.name = "StatelessRandomGammaV2", .shape = SampleShape<kSeed>, .run = Gamma<kSeed>, .gradient = GammaGradient},
    {.name = "StatelessRandomGammaV3", .shape = SampleShape<kKey>, .run = Gamma<kKey>, .gradient = GammaGradient},
    {.name = "RandomPoisson", .shape = SamplesPerParameterShape, .run = Poisson<kAttrs>},
    {.name = "RandomPoissonV2", .shape = SamplesPerParameterShape, .run = Poisson<kAttrs>},
    {.name = "StatelessRandomPoisson", .shape = SampleShape<kSeed>, .run = Poisson<kSeed>, .gradient = ZeroGradient},
    {.name = "StatelessRandomBinomial", .shape = SampleShape<kSeed>, .run = Binomial<kSeed>, .gradient = ZeroGradient},
    {.name = "StatefulRandomBinomial", .shape = SampleShape<kVariable>, .run = Binomial<kVariable>},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
