#pragma once

// The distributions from which candidate samplers draw classes. They use a stream exactly as TensorFlow's do.

#include <cstdint>
#include <memory>
#include <vector>

#include "ops/random/philox.h"

namespace runnel {

// Over the classes [0, range). For one thread at a time.
class ClassDistribution {
 public:
  explicit ClassDistribution(int64_t range) : range_(range) {}
  virtual ~ClassDistribution() = default;

  int64_t range() const { return range_; }
  // How many different classes can be drawn.
  virtual int64_t Support() const { return range_; }
  virtual int64_t Draw(RandomStream& random) const = 0;
  virtual float Probability(int64_t id) const = 0;
  // Notes that a class occurred in the training data.
  virtual void Observe(int64_t /*id*/) {}

 private:
  const int64_t range_;
};

std::unique_ptr<ClassDistribution> UniformClasses(int64_t range);
// Zipf's law, roughly.
std::unique_ptr<ClassDistribution> LogUniformClasses(int64_t range);
// Starts uniform, and follows what it observes.
std::unique_ptr<ClassDistribution> LearnedClasses(int64_t range);
std::unique_ptr<ClassDistribution> WeightedClasses(std::vector<float> weights);

}  // namespace runnel
