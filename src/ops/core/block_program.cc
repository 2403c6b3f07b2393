#include "ops/core/block_program.h"

#include <algorithm>

namespace runnel {

BlockProgram::BlockProgram(const MapProgram& program, int operands, FunctionRef<bool(int)> repeats)
    : operands_(operands) {
  using simd::Repeat;
  const std::vector<MapStep>& steps = program.steps;
  for (int i = 0; i < operands; ++i) element_bytes_.push_back(repeats(i) ? 0 : sizeof(float));
  std::vector<size_t> last_use(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Term& term : {steps[i].a, steps[i].b}) {
      if (term.kind == Term::Kind::kStep) last_use[term.index] = i;
      if (term.is_number()) numbers_.push_back(term.number);
    }
    if (steps[i].selects() && !repeats(steps[i].mask.index)) element_bytes_[steps[i].mask.index] = sizeof(bool);
  }
  element_bytes_.resize(operands + numbers_.size());
  const int first_result = static_cast<int>(element_bytes_.size());
  int next_number = operands;
  const auto place_of = [&](const Term& term) {
    return term.is_number() ? next_number++ : term.is_operand() ? term.index : first_result + term.index;
  };

  const std::vector<int> outputs = program.outputs.empty() ? std::vector{program.last().index} : program.outputs;
  std::vector<size_t> busy_until;  // For each buffer.
  for (size_t i = 0; i < steps.size(); ++i) {
    const MapStep& step = steps[i];
    Instruction instruction = {.a = place_of(step.a)};
    instruction.b = step.unary != simd::Unary::kNone ? instruction.a : place_of(step.b);
    instruction.mask = step.selects() ? step.mask.index : instruction.a;
    const bool a = element_bytes_[instruction.a] == 0;
    const bool b = element_bytes_[instruction.b] == 0;
    if (step.unary != simd::Unary::kNone) instruction.loop = LoopOf(step.unary);
    if (step.binary != simd::Binary::kNone)
      instruction.loop = LoopOf(step.binary, a == b ? Repeat::kNeither : a ? Repeat::kFirst : Repeat::kSecond);
    instruction.repeats = a && b && element_bytes_[instruction.mask] == 0;
    if (const auto output = std::ranges::find(outputs, i); output != outputs.end()) {
      instruction.output = static_cast<int>(output - outputs.begin());
    } else {
      const auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until <= i; });
      instruction.buffer = static_cast<int>(free - busy_until.begin());
      if (free == busy_until.end()) busy_until.emplace_back();
      // One element must outlast the step that spreads it over a block.
      busy_until[instruction.buffer] = last_use[i] + (instruction.repeats ? 1 : 0);
    }
    instructions_.push_back(instruction);
    element_bytes_.push_back(instruction.repeats ? 0 : sizeof(float));
  }
  // Operands and outputs pass through the cache too.
  block_ = kBufferFloats / std::max<int64_t>(std::ssize(busy_until), 8) / 64 * 64;
}

int64_t BlockProgram::Cycles(const MapProgram& program) {
  constexpr int kSelectCycles = 4;
  int64_t cycles = 0;
  for (const MapStep& step : program.steps)
    cycles += step.selects() ? kSelectCycles : CyclesOf(step.unary) + CyclesOf(step.binary);
  return cycles;
}

void BlockProgram::Select(const Instruction& step, const void* const* places, float* out, int64_t count) const {
  const auto* mask = static_cast<const bool*>(places[step.mask]);
  const auto floats = [&](int place) { return static_cast<const float*>(places[place]); };
  const auto stride = [&](int place) { return element_bytes_[place] != 0 ? 1 : 0; };
  if (stride(step.mask) != 0)
    return simd::Blend(mask, floats(step.a), stride(step.a), floats(step.b), stride(step.b), out, count);
  const int chosen = *mask ? step.a : step.b;
  if (stride(chosen) == 0) {
    std::fill_n(out, count, float{*floats(chosen)});
  } else if (floats(chosen) != out) {
    std::copy_n(floats(chosen), count, out);
  }
}

void BlockProgram::Run(const void* const* operands, float* const* outputs, int64_t at, int64_t count) const {
  alignas(64) float buffers[kBufferFloats];
  const void* places[kMaxPlaces];
  for (size_t i = 0; i < numbers_.size(); ++i) places[operands_ + i] = &numbers_[i];
  for (int64_t done = 0; done < count; done += block_) {
    const int64_t size = std::min(block_, count - done);
    for (int i = 0; i < operands_; ++i) places[i] = static_cast<const char*>(operands[i]) + done * element_bytes_[i];
    size_t place = operands_ + numbers_.size();
    for (const Instruction& step : instructions_) {
      float* out = step.output >= 0 ? outputs[step.output] + at + done : buffers + step.buffer * block_;
      if (step.loop != nullptr) {
        step.loop(places[step.a], places[step.b], out, step.repeats ? 1 : size);
      } else {
        Select(step, places, out, step.repeats ? 1 : size);
      }
      if (step.repeats && step.output >= 0) std::fill_n(out + 1, size - 1, float{*out});
      places[place++] = out;
    }
  }
}

}  // namespace runnel
