#include "ops/fused/block_program.h"

#include <algorithm>

namespace runnel {

BlockProgram::BlockProgram(const ElementwisePlan& plan, int views, FunctionRef<bool(int)> repeats) {
  using simd::Repeat;
  for (int i = 0; i < views; ++i) view_steps_.push_back(repeats(i) ? 0 : 1);
  const auto is_repeated = [&](int i) { return i < views ? view_steps_[i] == 0 : instructions_[i - views].repeats; };
  std::vector<size_t> last_use(views + plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) last_use[plan.steps[i].a] = last_use[plan.steps[i].b] = i;

  std::vector<size_t> busy_until;  // For each buffer.
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const ElementwisePlan::Step& step = plan.steps[i];
    const bool a = is_repeated(step.a);
    const bool b = is_repeated(step.b);
    const Repeat repeat = a == b ? Repeat::kNeither : a ? Repeat::kFirst : Repeat::kSecond;
    Instruction instruction{step.unary != simd::Unary::kNone ? LoopOf(step.unary) : LoopOf(step.binary, repeat), step.a,
                            step.b};
    instruction.repeats = a && b;
    if (const auto output = std::ranges::find(plan.outputs, views + i); output != plan.outputs.end()) {
      instruction.output = static_cast<int>(output - plan.outputs.begin());
    } else {
      const auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until <= i; });
      instruction.buffer = static_cast<int>(free - busy_until.begin());
      if (free == busy_until.end()) busy_until.emplace_back();
      busy_until[instruction.buffer] = last_use[views + i];
    }
    instructions_.push_back(instruction);
  }
  // Operands and outputs pass through the cache too.
  block_ = kBufferFloats / std::max<int64_t>(std::ssize(busy_until), 8) / 64 * 64;
}

int64_t BlockProgram::Cycles(const ElementwisePlan& plan) {
  int64_t cycles = 0;
  for (const ElementwisePlan::Step& step : plan.steps) cycles += CyclesOf(step.unary) + CyclesOf(step.binary);
  return cycles;
}

void BlockProgram::Run(const void* const* operands, float* const* outputs, int64_t at, int64_t count) const {
  alignas(64) float buffers[kBufferFloats];
  const float* places[ElementwisePlan::kMaxViews + ElementwisePlan::kMaxSteps];
  for (int64_t done = 0; done < count; done += block_) {
    const int64_t size = std::min(block_, count - done);
    size_t place = 0;
    for (; place < view_steps_.size(); ++place) {
      places[place] = static_cast<const float*>(operands[place]) + done * view_steps_[place];
    }
    for (const Instruction& step : instructions_) {
      float* out = step.output >= 0 ? outputs[step.output] + at + done : buffers + step.buffer * block_;
      step.loop(places[step.a], places[step.b], out, step.repeats ? 1 : size);
      places[place++] = out;
    }
  }
}

}  // namespace runnel
