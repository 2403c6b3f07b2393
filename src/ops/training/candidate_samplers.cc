// Candidate samplers, which pick the negative classes of a sampled softmax.

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ops/containers/items.h"
#include "ops/lookup/text_file.h"
#include "ops/op.h"
#include "ops/strings/text.h"
#include "ops/training/class_distributions.h"

namespace runnel {
namespace {

using Distribution = std::unique_ptr<ClassDistribution>;

template <Distribution (*kMake)(int64_t)>
Distribution OverRange(KernelContext& k) {
  return kMake(k.attrs().Int("range_max"));
}

// Each line ends with its weight, after a comma unless that is all there is.
std::vector<float> ReadWeights(const TextFile& file) {
  Tensor weights(DT_FLOAT, {static_cast<int64_t>(file.lines().size())});
  int64_t count = 0;
  for (int64_t i = 0; i < weights.NumElements(); ++i) {
    const std::string_view line = file.lines()[i];
    if (!line.empty() && !ParseNumber(line.substr(line.rfind(',') + 1), weights, count++)) {
      file.RejectLine(i, "the last column is not a number");
    }
  }
  return {weights.base<float>(), weights.base<float>() + count};
}

Distribution FixedUnigrams(KernelContext& k) {
  const Attrs& attrs = k.attrs();
  const std::string& path = attrs.String("vocab_file");
  Require(path.empty() != attrs.Floats("unigrams").empty(), "give either vocab_file or unigrams");
  std::vector<float> all = path.empty() ? attrs.Floats("unigrams") : ReadWeights(TextFile(path, k.control()));
  for (float& weight : all) weight = std::pow(weight, attrs.Float("distortion"));
  const int64_t reserved = std::max<int64_t>(attrs.Int("num_reserved_ids"), 0);
  RequireItemCount(reserved);
  all.insert(all.begin(), reserved, 0);
  std::vector<float> weights;
  for (size_t id = attrs.Int("shard"); id < all.size(); id += attrs.Int("num_shards")) weights.push_back(all[id]);
  Require(weights.size() == attrs.Int("range_max"), "range_max is {}, but there are {} weights", attrs.Int("range_max"),
          weights.size());
  return WeightedClasses(std::move(weights));
}

Shape TrueClassesShape(ShapeContext& c) {
  Require(c.attrs().Int("num_true") >= 0, "num_true must not be negative");
  return MergeShapes(c.input(0), {kUnknownDim, c.attrs().Int("num_true")});
}

void SamplerShape(ShapeContext& c) {
  c.set_output(0, {c.attrs().Int("num_sampled")});
  c.set_output(1, TrueClassesShape(c));
  c.set_output(2, {c.attrs().Int("num_sampled")});
}

struct SamplerState {
  SamplerState(Distribution classes, const Attrs& attrs)
      : classes(std::move(classes)), next(Philox::FromAttrs(attrs)) {}
  std::mutex mutex;
  const Distribution classes;
  Philox next;
};

// Returns the number of draws that it took.
int64_t DrawClasses(KernelContext& k, SamplerState& state, Span<int64_t> sampled) {
  const ClassDistribution& classes = *state.classes;
  const bool unique = k.attrs().Bool("unique");
  Require(!unique || sampled.size() <= classes.Support(), "cannot draw {} different classes out of {}", sampled.size(),
          classes.Support());
  constexpr uint64_t kBlocksPerSample = 512;
  RandomStream random(std::exchange(state.next, state.next.Skipped(kBlocksPerSample * sampled.size())));
  std::unordered_set<int64_t> seen;
  int64_t draws = 0;
  for (int64_t& id : sampled) {
    do {
      if (++draws % 1024 == 0) k.control().Check();
      id = classes.Draw(random);
    } while (unique && !seen.insert(id).second);
  }
  return draws;
}

void Sample(KernelContext& k, Distribution (*make)(KernelContext&)) {
  auto& state = k.NodeState<SamplerState>([&] { return std::make_shared<SamplerState>(make(k), k.attrs()); });
  ClassDistribution& classes = *state.classes;
  const Span<const int64_t> truth = k.input(0).values<int64_t>();
  for (const int64_t id : truth) {
    Require(id >= 0 && id < classes.range(), "the true class {} is not in [0, {})", id, classes.range());
  }
  const std::lock_guard lock(state.mutex);
  const Span<int64_t> sampled = k.output(0).values<int64_t>();
  const int64_t draws = DrawClasses(k, state, sampled);
  const auto expected_count = [&, n = static_cast<float>(draws)](int64_t id) {
    const float p = classes.Probability(id);
    return draws == sampled.size() ? p * n : -std::expm1(n * std::log1p(-p));
  };
  std::ranges::transform(truth, k.output(1).base<float>(), expected_count);
  std::ranges::transform(sampled, k.output(2).base<float>(), expected_count);
  for (const int64_t id : truth) classes.Observe(id);
}

template <Distribution (*kMake)(KernelContext&)>
constexpr OpRecord Sampler(std::string_view name) {
  return {.name = name, .shape = SamplerShape, .run = [](KernelContext& k) { Sample(k, kMake); }};
}

void SampleAll(KernelContext& k) {
  const Span<int64_t> sampled = k.output(0).values<int64_t>();
  std::iota(sampled.begin(), sampled.end(), 0);
  for (const int output : {1, 2}) std::ranges::fill(k.output(output).values<float>(), 1.0F);
}

void HitsShape(ShapeContext& c) {
  TrueClassesShape(c);
  static_cast<void>(c.input(1, 1));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, {kUnknownDim});
}

void AccidentalHits(KernelContext& k) {
  const Span<const int64_t> truth = k.input(0).values<int64_t>();
  const Span<const int64_t> sampled = k.input(1).values<int64_t>();
  std::unordered_map<int64_t, int64_t> position_of;
  for (int64_t i = 0; i < sampled.size(); ++i) position_of[sampled[i]] = i;
  Dims rows;
  Dims positions;
  for (int64_t i = 0; i < truth.size(); ++i) {
    const auto hit = position_of.find(truth[i]);
    if (hit == position_of.end()) continue;
    rows.push_back(i / k.input(0).dim_size(1));
    positions.push_back(hit->second);
  }
  k.set_output(0, IntVector(rows, DT_INT32));
  k.set_output(1, IntVector(positions, DT_INT64));
  std::ranges::fill(k.output(2, {static_cast<int64_t>(rows.size())}).values<float>(),
                    std::numeric_limits<float>::lowest());
}

const OpRecord kOps[] = {
    Sampler<OverRange<UniformClasses>>("UniformCandidateSampler"),
    Sampler<OverRange<LogUniformClasses>>("LogUniformCandidateSampler"),
    Sampler<OverRange<LearnedClasses>>("LearnedUnigramCandidateSampler"),
    Sampler<OverRange<LearnedClasses>>("ThreadUnsafeUnigramCandidateSampler"),
    Sampler<FixedUnigrams>("FixedUnigramCandidateSampler"),
    {.name = "AllCandidateSampler", .shape = SamplerShape, .run = SampleAll},
    {.name = "ComputeAccidentalHits", .shape = HitsShape, .run = AccidentalHits},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
