#include "ops/training/class_distributions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace runnel {
namespace {

class Uniform final : public ClassDistribution {
 public:
  using ClassDistribution::ClassDistribution;
  int64_t Draw(RandomStream& random) const override { return static_cast<int64_t>(random.Below64(range())); }
  float Probability(int64_t /*id*/) const override { return static_cast<float>(1.0 / static_cast<double>(range())); }
};

class LogUniform final : public ClassDistribution {
 public:
  explicit LogUniform(int64_t range) : ClassDistribution(range), log_range_(std::log1p(range)) {}

  int64_t Draw(RandomStream& random) const override {
    return static_cast<int64_t>((static_cast<uint64_t>(std::exp(random.Double() * log_range_)) - 1) % range());
  }
  float Probability(int64_t id) const override {
    const auto x = static_cast<double>(id);
    return static_cast<float>(std::log((x + 2) / (x + 1)) / log_range_);
  }

 private:
  const double log_range_;
};

// Counts in a Fenwick tree: node n holds the sum of the (n & -n) counts that end with class n - 1.
class Learned final : public ClassDistribution {
 public:
  explicit Learned(int64_t range) : ClassDistribution(range), tree_(DT_INT32, {range + 1}), total_(range) {
    for (int64_t n = 0; n <= range; ++n) Node(n) = static_cast<int32_t>(n & -n);
  }

  int64_t Draw(RandomStream& random) const override {
    int64_t position = random.Below(total_);
    int64_t id = 0;
    for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(range())); step > 0; step /= 2) {
      if (id + step <= range() && Node(id + step) <= position) position -= Node(id += step);
    }
    return id;
  }
  float Probability(int64_t id) const override {
    return static_cast<float>(CountBelow(id + 1) - CountBelow(id)) / static_cast<float>(total_);
  }
  void Observe(int64_t id) override {
    if (total_ == std::numeric_limits<int32_t>::max()) return;
    ++total_;
    for (int64_t n = id + 1; n <= range(); n += n & -n) ++Node(n);
  }

 private:
  int32_t& Node(int64_t n) const { return tree_.base<int32_t>()[n]; }
  int64_t CountBelow(int64_t id) const { return id == 0 ? 0 : Node(id) + CountBelow(id & (id - 1)); }

  Tensor tree_;
  int64_t total_;
};

// Walker's alias method: a class is picked evenly, and then either kept or swapped for its alias.
class Weighted final : public ClassDistribution {
 public:
  explicit Weighted(std::vector<float> weights)
      : ClassDistribution(static_cast<int64_t>(weights.size())),
        weights_(std::move(weights)),
        total_(std::accumulate(weights_.begin(), weights_.end(), 0.0F)),
        support_(std::ranges::count_if(weights_, [](float weight) { return weight > 0; })),
        keep_(range(), 1),
        alias_(range()) {
    Require(total_ > 0 && std::isfinite(total_) && *std::ranges::min_element(weights_) >= 0,
            "the weights of the classes must be finite, not negative and not all zero");
    const double sum = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    std::vector<double> shares(range());
    std::vector<int64_t> low;
    std::vector<int64_t> high;
    for (int64_t id = 0; id < range(); ++id) {
      shares[id] = weights_[id] * static_cast<float>(range()) / sum;
      (shares[id] < 1 ? low : high).push_back(id);
    }
    while (!low.empty() && !high.empty()) {
      const int64_t poor = low.back();
      const int64_t rich = high.back();
      low.pop_back();
      high.pop_back();
      keep_[poor] = static_cast<float>(shares[poor]);
      alias_[poor] = rich;
      shares[rich] -= 1 - shares[poor];
      (shares[rich] < 1 ? low : high).push_back(rich);
    }
  }

  int64_t Support() const override { return support_; }
  int64_t Draw(RandomStream& random) const override {
    const float coin = random.Float();
    const int64_t id = random.Below(range());
    return coin < keep_[id] ? id : alias_[id];
  }
  float Probability(int64_t id) const override { return weights_[id] / total_; }

 private:
  const std::vector<float> weights_;
  const float total_;
  const int64_t support_;
  std::vector<float> keep_;
  std::vector<int64_t> alias_;
};

}  // namespace

std::unique_ptr<ClassDistribution> UniformClasses(int64_t range) { return std::make_unique<Uniform>(range); }

std::unique_ptr<ClassDistribution> LogUniformClasses(int64_t range) { return std::make_unique<LogUniform>(range); }

std::unique_ptr<ClassDistribution> LearnedClasses(int64_t range) {
  Require(range < std::numeric_limits<int32_t>::max(), "range_max must fit in an int32, but is {}", range);
  return std::make_unique<Learned>(range);
}

std::unique_ptr<ClassDistribution> WeightedClasses(std::vector<float> weights) {
  return std::make_unique<Weighted>(std::move(weights));
}

}  // namespace runnel
