// Uniform and normal numbers from every source, and the ops that handle keys and generator state.

#include "ops/random/distributions.h"
#include "ops/random/sources.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

using enum Source;
using Fill = void (*)(const Philox&, Tensor&, ThreadPool&);

template <Source kSource, Fill kFill>
void Sample(KernelContext& k) {
  Tensor& out = k.output(0);
  kFill(OpenStream(k, kSource, out.NumElements()), out, k.pool());
}

template <Source kSource, Fill kFill>
constexpr OpRecord Sampler(std::string_view name) {
  return {.name = name, .shape = SampleShape<kSource>, .run = Sample<kSource, kFill>, .gradient = ZeroGradient};
}

template <Source kSource>
void RangeShape(ShapeContext& c) {
  RequireScalar(c, FirstParameter(kSource));
  RequireScalar(c, FirstParameter(kSource) + 1);
  SampleShape<kSource>(c);
}

template <Source kSource>
void SampleRange(KernelContext& k) {
  Tensor& out = k.output(0);
  if (out.NumElements() == 0) return;
  const int first = FirstParameter(kSource);
  FillRange(OpenStream(k, kSource, out.NumElements()), k.input(first), k.input(first + 1), out, k.pool());
}

template <Source kSource>
constexpr OpRecord RangeSampler(std::string_view name) {
  return {.name = name, .shape = RangeShape<kSource>, .run = SampleRange<kSource>, .gradient = ZeroGradient};
}

void NonDeterministicInts(KernelContext& k) { FillBits(Philox::FromEntropy(), k.output(0), k.pool()); }

void KeyCounterShape(ShapeContext& c) {
  MergeShapes(c.input(0), {2});
  c.set_output(0, {1});
  c.set_output(1, {2});
  if (c.num_outputs() > 2) c.set_output(2, TensorShape());
}

void KeyCounter(KernelContext& k) {
  const Philox philox = Philox::FromSeedTensor(k.input(0));
  k.output(0).base<uint64_t>()[0] = philox.key;
  k.output(1).base<uint64_t>()[0] = philox.low;
  k.output(1).base<uint64_t>()[1] = philox.high;
  if (k.num_outputs() > 2) *k.output(2).base<int32_t>() = kPhiloxAlgorithm;
}

void Algorithm(KernelContext& k) { *k.output(0).base<int32_t>() = kPhiloxAlgorithm; }

void SkipShape(ShapeContext& c) {
  RequireScalar(c, 1);
  RequireScalar(c, 2);
  if (c.num_outputs() > 0) c.set_output(0, {3});
}

void Skip(KernelContext& k) {
  const Philox before = OpenStream(k, kVariable, *k.input(2).base<uint64_t>());
  if (k.num_outputs() == 0) return;
  auto* state = k.output(0).base<uint64_t>();
  state[0] = before.low;
  state[1] = before.high;
  state[2] = before.key;
}

constexpr OpRecord kOps[] = {
    Sampler<kAttrs, FillUniform>("RandomUniform"),
    Sampler<kAttrs, FillNormal>("RandomStandardNormal"),
    Sampler<kAttrs, FillTruncatedNormal>("TruncatedNormal"),
    RangeSampler<kAttrs>("RandomUniformInt"),
    Sampler<kSeed, FillUniform>("StatelessRandomUniform"),
    Sampler<kSeed, FillNormal>("StatelessRandomNormal"),
    Sampler<kSeed, FillTruncatedNormal>("StatelessTruncatedNormal"),
    Sampler<kSeed, FillBits>("StatelessRandomUniformFullInt"),
    RangeSampler<kSeed>("StatelessRandomUniformInt"),
    Sampler<kKey, FillUniform>("StatelessRandomUniformV2"),
    Sampler<kKey, FillNormal>("StatelessRandomNormalV2"),
    Sampler<kKey, FillTruncatedNormal>("StatelessTruncatedNormalV2"),
    Sampler<kKey, FillBits>("StatelessRandomUniformFullIntV2"),
    RangeSampler<kKey>("StatelessRandomUniformIntV2"),
    Sampler<kVariable, FillUniform>("StatefulUniform"),
    Sampler<kVariable, FillNormal>("StatefulStandardNormalV2"),
    Sampler<kVariable, FillTruncatedNormal>("StatefulTruncatedNormal"),
    Sampler<kVariable, FillBits>("StatefulUniformFullInt"),
    RangeSampler<kVariable>("StatefulUniformInt"),
    Sampler<kTaggedVariable, FillNormal>("StatefulStandardNormal"),
    {.name = "NonDeterministicInts", .shape = SampleShape<kAttrs>, .run = NonDeterministicInts},
    {.name = "StatelessRandomGetKeyCounter", .shape = KeyCounterShape, .run = KeyCounter},
    {.name = "StatelessRandomGetKeyCounterAlg", .shape = KeyCounterShape, .run = KeyCounter},
    {.name = "StatelessRandomGetAlg", .shape = ScalarShapes, .run = Algorithm, .flags = kReadOnly},
    {.name = "RngSkip", .shape = SkipShape, .run = Skip},
    {.name = "RngReadAndSkip", .shape = SkipShape, .run = Skip},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
