#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/run_observer.h"

namespace runnel {

// For RUNNEL_PROFILE=1: times the steps of a session's runs. Safe from many threads.
class StepProfile final : public RunObserver {
 public:
  void StepEnded(const StepReport& step) override;
  // A line for each step that ran more than once, with its median time, and then the totals by op.
  std::string Text();

 private:
  struct Entry {
    std::string op;
    std::string description;
    double flops;
    std::vector<float> microseconds;
  };
  std::mutex mutex_;
  std::map<std::pair<int, std::string>, Entry> entries_;
};

}  // namespace runnel
