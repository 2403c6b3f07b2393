// Runs a recurrent loop. Threads take whole sequences where each can keep all the weights in its cache. Otherwise each
// takes the same columns of every gate on every turn, so that its share of the weights stays there.

#include "ops/fused/recurrence.h"

#include <algorithm>
#include <utility>

#include "ops/contraction/weights.h"
#include "ops/fused/block_program.h"
#include "ops/fused/lockstep.h"
#include "ops/op.h"
#include "ops/run_control.h"
#include "simd/gemm.h"
#include "simd/isa.h"

namespace runnel {
namespace {

using simd::DivideUp;
using simd::Range;
using Plan = RecurrencePlan;
using Kind = Plan::Place::Kind;

// Threads divide columns at cache lines, which are whole vectors too.
constexpr int64_t kLine = 16;
// A part of a phase must take this many cycles to repay waiting for the others.
constexpr int64_t kPartCycles = 4000;
// A loop looks at its timeout after a few milliseconds, beside which gathering its threads costs nothing.
constexpr int64_t kCheckCycles = 8'000'000;
constexpr int64_t kLeastTurnCycles = 100;
// Up to this many rows, a product is bound by reading its weights.
constexpr int64_t kFewRows = 3;

void Prefetch(const float* first, int64_t count) {
  for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(first + i, 0, 2);
}

// The columns of one phase that one thread computes.
struct Part {
  Range columns;
  int64_t padded = 0;  // The columns of each slice of a product.
  std::vector<std::shared_ptr<const float>> weights;
  std::vector<int64_t> sums;  // Where each product's result lies in scratch memory.
};

// The floats of weights, and roughly the cycles, of one turn.
struct Cost {
  explicit Cost(const Plan& plan) {
    for (const Plan::Phase& phase : plan.phases) {
      for (const Plan::Product& product : phase.products)
        weights += product.depth * phase.width * std::ssize(product.columns);
      cycles += plan.rows * DivideUp(phase.width, kLine) * BlockProgram::Cycles(phase.steps);
    }
    cycles += (plan.rows + 1) * weights / kLine;
  }
  // Whether one core can keep all the weights in its cache.
  bool is_light() const { return weights <= static_cast<int64_t>(simd::Caches().l2 / sizeof(float)) * 3 / 4; }

  int64_t weights = 0;
  int64_t cycles = 0;
};

// One plan, for this many threads.
class Recurrence {
 public:
  Recurrence(KernelContext& k, const Plan& plan, int64_t threads)
      : plan_(plan), inputs_(k.num_inputs() - plan.first_input), results_(plan.results.size()) {
    int64_t widest = 0;
    for (const Plan::Phase& phase : plan_.phases) {
      programs_.emplace_back(phase.steps, static_cast<int>(phase.operands.size()),
                             [&](int i) { return phase.operands[i].repeats; });
      widest = std::max(widest, phase.width);
      CheckPlaces(k, phase);
    }
    const Cost cost(plan_);
    rounds_between_checks_ =
        (1 + kCheckCycles / std::max<int64_t>(cost.cycles, kLeastTurnCycles)) * std::ssize(plan_.phases);
    // With this many rows each, threads compute for longer than the weights take to arrive from a shared cache.
    constexpr int64_t kManyRows = 24;
    if (plan_.rows >= threads * (cost.is_light() ? 1 : kManyRows)) {
      row_groups_ = threads;
    } else {
      part_count_ = std::clamp<int64_t>(cost.cycles / std::ssize(plan_.phases) / kPartCycles, 1,
                                        std::min(threads, DivideUp(widest, kLine)));
    }
    zigzags_ = plan_.rows <= kFewRows &&
               cost.weights / part_count_ > static_cast<int64_t>(simd::Caches().l2 / sizeof(float)) / 4;
    for (const Plan::Phase& phase : plan_.phases) {
      for (int64_t i = 0; i < part_count_; ++i) parts_.push_back(MakePart(k, phase, i));
    }
    for (const Plan::Result& result : plan_.results) {
      result_offsets_.push_back(Reserve(result.all_output >= 0 ? 0 : 2 * plan_.rows * result.width));
    }
  }

  int64_t scratch_size() const { return scratch_size_; }

  // Everything that needs the context, which only the calling thread may use.
  void Bind(KernelContext& k, float* scratch) {
    scratch_ = scratch;
    for (int i = 0; i < std::ssize(inputs_); ++i) inputs_[i] = k.input(plan_.first_input + i).base<float>();
    const auto output = [&](int i) { return i >= 0 ? k.output(plan_.first_output + i).base<float>() : nullptr; };
    for (size_t i = 0; i < results_.size(); ++i) {
      const Plan::Result& result = plan_.results[i];
      results_[i] = {result.all_output >= 0 ? output(result.all_output) : scratch + result_offsets_[i],
                     output(result.last_output)};
    }
  }

  void Run(ThreadPool& pool, const RunControl& control) const {
    const int64_t rounds = plan_.turns * std::ssize(plan_.phases);
    for (int64_t first = 0; first < rounds; first += rounds_between_checks_) {
      if (first > 0) control.Check();
      const int64_t count = std::min(rounds_between_checks_, rounds - first);
      if (part_count_ > 1) {
        RunInLockstep(pool, count, part_count_,
                      [&](int64_t round, int64_t part) { RunPart(first + round, part, {0, plan_.rows}); });
      } else {
        pool.Run(row_groups_, [&](int64_t group, int /*worker*/) {
          for (int64_t round = first; round < first + count; ++round)
            RunPart(round, 0, simd::ShareOf(plan_.rows, row_groups_, group));
        });
      }
    }
    for (int i = 0; i < std::ssize(results_); ++i) {
      if (results_[i].last != nullptr)
        std::copy_n(ResultAt(i, plan_.turns - 1), plan_.rows * plan_.results[i].width, results_[i].last);
    }
  }

 private:
  struct Storage {
    float* turns;  // All of them, or the last two.
    float* last;
  };

  void CheckPlace(const KernelContext& k, const Plan::Place& place, int64_t columns) const {
    const int64_t end = place.offset + std::max<int64_t>(0, (plan_.turns - 1) * place.turn_stride) +
                        (plan_.rows - 1) * place.row_stride + columns;
    const auto fits_input = [&](int i) { return end <= k.input(plan_.first_input + i).NumElements(); };
    const bool fits = place.kind == Kind::kInput ? fits_input(place.index)
                                                 : end <= plan_.rows * plan_.results[place.index].width &&
                                                       (place.kind != Kind::kState || fits_input(place.initial));
    if (!fits) Fail(StatusCode::kInternal, "a fused loop would read past the end of an operand");
  }

  void CheckPlaces(const KernelContext& k, const Plan::Phase& phase) const {
    for (const Plan::Product& product : phase.products) CheckPlace(k, product.left, product.depth);
    for (const Plan::Place& place : phase.operands) {
      if (place.kind != Kind::kProduct) CheckPlace(k, place, place.repeats ? 1 : phase.width);
    }
  }

  int64_t Reserve(int64_t floats) {
    return std::exchange(scratch_size_, scratch_size_ + DivideUp(floats, kLine) * kLine);
  }

  Part MakePart(KernelContext& k, const Plan::Phase& phase, int64_t index) {
    const Range lines = simd::ShareOf(DivideUp(phase.width, kLine), part_count_, index);
    Part part{{lines.begin * kLine, std::min(lines.end * kLine, phase.width)}};
    if (lines.size() == 0) return part;
    part.padded = simd::PackedSize(1, part.columns.size());
    for (const Plan::Product& product : phase.products) {
      const int64_t width = part.padded * std::ssize(product.columns);
      const Tensor& source = k.input(plan_.first_input + product.weights);
      const std::string layout = Format("gates {} {} {} {} {}", product.first_row, product.depth, product.columns,
                                        part.columns.begin, part.columns.end);
      part.weights.push_back(PackOnce(k, {source}, layout, product.depth * width, [&](float* packed) {
        std::vector<float> row(width);
        for (int64_t r = 0; r < product.depth; ++r) {
          const float* from = source.base<float>() + (product.first_row + r) * source.dim_size(1) + part.columns.begin;
          for (int64_t i = 0; i < std::ssize(product.columns); ++i) {
            std::copy_n(from + product.columns[i], part.columns.size(), row.data() + i * part.padded);
          }
          simd::PackRows({row.data(), width}, {r, r + 1}, product.depth, width, packed);
        }
      }));
      part.sums.push_back(Reserve(plan_.rows * width));
    }
    return part;
  }

  float* ResultAt(int index, int64_t turn) const {
    const Plan::Result& result = plan_.results[index];
    return results_[index].turns + (result.all_output >= 0 ? turn : turn % 2) * plan_.rows * result.width;
  }

  const float* Find(const Plan::Place& place, int64_t turn) const {
    if (place.kind == Kind::kInput) return inputs_[place.index] + place.offset + turn * place.turn_stride;
    if (place.kind == Kind::kResult) return ResultAt(place.index, turn) + place.offset;
    return (turn == 0 ? inputs_[place.initial] : ResultAt(place.index, turn - 1)) + place.offset;
  }

  void Multiply(const simd::Product& product, Range rows, int64_t turn) const {
    if (!zigzags_) return simd::MultiplyPart(product, rows, {0, product.columns});
    // Going back and forth finds what was read last still in the cache, though the whole does not fit.
    constexpr int64_t kStride = 128;
    const int64_t count = DivideUp(product.columns, kStride);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = (turn % 2 == 0 ? i : count - 1 - i) * kStride;
      simd::MultiplyPart(product, rows, {first, std::min(first + kStride, product.columns)});
    }
  }

  void RunPart(int64_t round, int64_t index, Range rows) const {
    const int64_t turn = round / std::ssize(plan_.phases);
    const int64_t which = round % std::ssize(plan_.phases);
    const Plan::Phase& phase = plan_.phases[which];
    const Part& part = parts_[which * part_count_ + index];
    if (part.padded == 0) return;

    const void* operands[ElementwisePlan::kMaxViews];
    int64_t strides[ElementwisePlan::kMaxViews];
    for (size_t i = 0; i < phase.operands.size(); ++i) {
      const Plan::Place& place = phase.operands[i];
      const bool is_sum = place.kind == Kind::kProduct;
      const float* first = is_sum ? scratch_ + part.sums[place.index] + place.offset * part.padded
                                  : Find(place, turn) + (place.repeats ? 0 : part.columns.begin);
      strides[i] = is_sum ? part.padded * std::ssize(phase.products[place.index].columns) : place.row_stride;
      operands[i] = first += rows.begin * strides[i];
    }
    float* outputs[ElementwisePlan::kMaxSteps];
    for (size_t i = 0; i < phase.results.size(); ++i) outputs[i] = ResultAt(phase.results[i], turn);
    if (rows.size() <= kFewRows) {
      // What other cores wrote is asked for all at once, and the rest arrives while the products run.
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (const Plan::Product& product : phase.products)
          Prefetch(Find(product.left, turn) + row * product.left.row_stride, product.depth);
        for (size_t i = 0; i < phase.operands.size(); ++i) {
          if (phase.operands[i].turn_stride != 0)
            Prefetch(static_cast<const float*>(operands[i]) + (row - rows.begin) * strides[i],
                     phase.operands[i].repeats ? 1 : part.padded);
        }
        for (size_t i = 0; i < phase.results.size(); ++i)
          Prefetch(outputs[i] + row * phase.width + part.columns.begin, part.padded);
      }
    }
    for (size_t i = 0; i < phase.products.size(); ++i) {
      const Plan::Product& product = phase.products[i];
      const int64_t width = part.padded * std::ssize(product.columns);
      Multiply({.rows = plan_.rows,
                .columns = width,
                .depth = product.depth,
                .a = {Find(product.left, turn), {product.left.row_stride}},
                .b = simd::RightMatrix::Packed(part.weights[i].get()),
                .c = scratch_ + part.sums[i],
                .c_rows = {width}},
               rows, turn);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      programs_[which].Run(operands, outputs, row * phase.width + part.columns.begin, part.columns.size());
      for (size_t i = 0; i < phase.operands.size(); ++i)
        operands[i] = static_cast<const float*>(operands[i]) + strides[i];
    }
  }

  Plan plan_;
  std::vector<BlockProgram> programs_;
  int64_t row_groups_ = 1;
  int64_t part_count_ = 1;
  bool zigzags_ = false;
  int64_t rounds_between_checks_ = 1;
  std::vector<Part> parts_;  // By phase, and then by part.
  std::vector<int64_t> result_offsets_;
  int64_t scratch_size_ = 0;

  // Of the call in progress.
  float* scratch_ = nullptr;
  std::vector<const float*> inputs_;
  std::vector<Storage> results_;
};

void RecurrenceShape(ShapeContext& c) {
  for (const Plan& plan : c.attrs().Opaque<std::vector<Plan>>(kPlanAttr)) {
    for (const Plan::Result& result : plan.results) {
      if (result.all_output >= 0)
        c.set_output(plan.first_output + result.all_output, {plan.turns, plan.rows, result.width});
      if (result.last_output >= 0) c.set_output(plan.first_output + result.last_output, {plan.rows, result.width});
    }
  }
}

Kernel PrepareRecurrence(KernelContext& k) {
  const auto& plans = k.attrs().Opaque<std::vector<Plan>>(kPlanAttr);
  const int threads = k.pool().threads();
  const auto cycles = [](const Plan& plan) {
    return static_cast<double>(Cost(plan).cycles) * static_cast<double>(plan.turns);
  };
  // Loops that each have a thread to themselves never wait for one another.
  const bool apart = plans.size() > 1 && k.pool().WorthSplitting(cycles(plans[0])) &&
                     std::ranges::all_of(plans, [&](const Plan& plan) {
                       const bool shares_well = plan.rows >= threads || (threads > std::ssize(plans) &&
                                                                         Cost(plan).cycles > threads * kPartCycles);
                       return Cost(plan).is_light() && !shares_well && cycles(plan) < 2 * cycles(plans[0]) &&
                              cycles(plans[0]) < 2 * cycles(plan);
                     });
  std::vector<Recurrence> loops;
  int64_t scratch_size = 0;
  for (const Plan& plan : plans) {
    scratch_size +=
        loops.emplace_back(k, plan, !apart && k.pool().WorthSplitting(cycles(plan)) ? threads : 1).scratch_size();
  }
  return [loops = std::move(loops), scratch_size, apart](KernelContext& k) mutable {
    auto* scratch = k.Scratch<float>(scratch_size);
    for (Recurrence& loop : loops) loop.Bind(k, std::exchange(scratch, scratch + loop.scratch_size()));
    (apart ? k.pool() : ThreadPool::Serial()).Run(std::ssize(loops), [&](int64_t i, int /*worker*/) {
      loops[i].Run(k.pool(), k.control());
    });
  };
}

constexpr OpRecord kOps[] = {{.name = kRecurrence, .shape = RecurrenceShape, .prepare = PrepareRecurrence}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
