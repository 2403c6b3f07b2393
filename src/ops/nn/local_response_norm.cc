// y = x / (bias + alpha * the sum of the squares of nearby channels) ^ beta

#include <algorithm>
#include <vector>

#include "ops/op.h"
#include "simd/elementwise.h"

namespace runnel {
namespace {

using simd::Binary;
using simd::Unary;

// Vector arithmetic on the channels of one pixel. For one thread.
class PixelMath {
 public:
  explicit PixelMath(KernelContext& k)
      : alpha(k.attrs().Float("alpha")),
        beta(k.attrs().Float("beta")),
        bias_(k.attrs().Float("bias")),
        depth_(k.input(0).dim_size(3)),
        radius_(std::min(k.attrs().Int("depth_radius"), depth_)),
        padded_(depth_ + 2 * radius_) {}

  void Apply(Unary function, const float* x, float* out) const { simd::LoopOf(function)(x, x, out, depth_); }
  void Apply(Binary function, const float* a, const float* b, float* out) const {
    simd::LoopOf(function)(a, b, out, depth_);
  }
  void Apply(Binary function, const float* a, float b, float* out) const {
    simd::LoopOf(function, simd::Repeat::kSecond)(a, &b, out, depth_);
  }

  // The sums of a * b over nearby channels. `out` may be either.
  void SumNearby(const float* a, const float* b, float* out) {
    Apply(Binary::kMul, a, b, padded_.data() + radius_);
    Apply(Unary::kCopy, padded_.data(), out);
    for (int64_t shift = 1; shift <= 2 * radius_; ++shift) Apply(Binary::kAdd, out, padded_.data() + shift, out);
  }
  void Base(const float* x, float* out) {
    SumNearby(x, x, out);
    Apply(Binary::kMul, out, alpha, out);
    Apply(Binary::kAdd, out, bias_, out);
  }
  // out = x * base ^ -beta, overwriting `base`.
  void DivideByPower(const float* x, float* base, float* out) const {
    if (beta == 1) return Apply(Binary::kDiv, x, base, out);
    if (beta == 0) return Apply(Unary::kCopy, x, out);
    Apply(Unary::kLog, base, base);
    Apply(Binary::kMul, base, -beta, base);
    Apply(Unary::kExp, base, base);
    Apply(Binary::kMul, x, base, out);
  }

  const float alpha;
  const float beta;

 private:
  float bias_;
  int64_t depth_;
  int64_t radius_;
  std::vector<float> padded_;
};

// Calls body(math, offset of the pixel, room for two pixels).
void ForEachPixel(KernelContext& k, FunctionRef<void(PixelMath&, int64_t, float*)> body) {
  const int64_t depth = k.input(0).dim_size(3);
  if (k.input(0).NumElements() == 0) return;
  k.pool().For(k.input(0).NumElements() / depth, 200 + 4 * depth, [&](int64_t begin, int64_t end) {
    PixelMath math(k);
    std::vector<float> room(2 * depth);
    for (int64_t pixel = begin; pixel < end; ++pixel) body(math, pixel * depth, room.data());
  });
}

void LrnShape(ShapeContext& c) {
  const int64_t radius = c.attrs().Int("depth_radius");
  Require(radius >= 0, "depth_radius must not be negative, but is {}", radius);
  Shape shape = c.input(0, 4);
  for (int i = 1; i < c.num_inputs(); ++i) shape = MergeShapes(shape, c.input(i));
  c.set_output(0, shape);
}

void Lrn(KernelContext& k) {
  const float* x = k.input(0).base<float>();
  float* y = k.output(0).base<float>();
  ForEachPixel(k, [&](PixelMath& math, int64_t at, float* base) {
    math.Base(x + at, base);
    math.DivideByPower(x + at, base, y + at);
  });
}

void LrnGrad(KernelContext& k) {
  const float* dy = k.input(0).base<float>();
  const float* x = k.input(1).base<float>();
  const float* y = k.input(2).base<float>();
  float* dx = k.output(0).base<float>();
  ForEachPixel(k, [&, depth = k.input(0).dim_size(3)](PixelMath& math, int64_t at, float* base) {
    float* through_base = base + depth;
    math.Base(x + at, base);
    math.Apply(Binary::kDiv, y + at, base, through_base);
    math.SumNearby(dy + at, through_base, through_base);
    math.Apply(Binary::kMul, through_base, x + at, through_base);
    math.Apply(Binary::kMul, through_base, 2 * math.alpha * math.beta, through_base);
    math.DivideByPower(dy + at, base, dx + at);
    math.Apply(Binary::kSub, dx + at, through_base, dx + at);
  });
}

void LrnGradient(GradientContext& g) {
  g.set(0, g.Op("LRNGrad", {g.grad(), g.input(0), g.output(0)},
                g.attrs().Only({"depth_radius", "bias", "alpha", "beta"})));
}

constexpr OpRecord kOps[] = {
    {.name = "LRN", .shape = LrnShape, .run = Lrn, .gradient = LrnGradient, .flags = kHalfViaFloat},
    {.name = "LRNGrad", .shape = LrnShape, .run = LrnGrad, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
