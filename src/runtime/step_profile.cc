#include "runtime/step_profile.h"

#include <algorithm>

#include "base/error.h"

namespace runnel {

void StepProfile::StepEnded(const StepReport& step) {
  constexpr size_t kMostSamples = 100000;
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[{step.index, std::string(step.node)}];
  if (entry.microseconds.empty()) {
    entry.op = step.op;
    entry.flops = step.flops;
    for (const Tensor* input : step.inputs) entry.description += input->shape().DebugString();
    entry.description += " -> ";
    for (const Tensor* output : step.outputs) entry.description += output->shape().DebugString();
  }
  if (entry.microseconds.size() < kMostSamples)
    entry.microseconds.push_back(std::chrono::duration<float, std::micro>(step.end - step.start).count());
}

std::string StepProfile::Text() {
  const std::lock_guard lock(mutex_);
  std::string text;
  std::map<std::string, double> totals;
  for (auto& [key, entry] : entries_) {
    std::vector<float>& times = entry.microseconds;
    if (times.size() < 2) continue;
    const double first = times[0];
    std::ranges::sort(times);
    const double median = times[(times.size() - 1) / 2];
    text += Format("{:9.1f} us x{:<6} {:6.1f} GFLOP/s  best {:8.1f}  first {:8.1f}  {} {}  {}\n", median, times.size(),
                   entry.flops / median / 1e3, times[0], first, entry.op, entry.description, key.second);
    totals[entry.op] += median;
  }
  for (const auto& [op, total] : totals) text += Format("{:9.1f} us  all {}\n", total, op);
  return text;
}

}  // namespace runnel
