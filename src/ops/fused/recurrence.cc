// Runs a recurrent loop. Threads take whole sequences where each can keep all the weights in its cache. Otherwise each
// takes the same columns of every gate on every turn, so that its share of the weights stays there.

#include "ops/fused/recurrence.h"

#include <algorithm>
#include <cstring>

#include "ops/contraction/weights.h"
#include "ops/fused/block_program.h"
#include "ops/fused/lockstep.h"
#include "ops/op.h"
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
constexpr int64_t kPartCycles = 1500;
// Up to this many rows, a product is bound by reading its weights.
constexpr int64_t kFewRows = 3;

// The columns of one phase that one thread computes.
struct Part {
  Range columns;
  int64_t padded = 0;  // The columns of each slice of a product.
  std::vector<std::shared_ptr<const float>> weights;
  std::vector<int64_t> sums;  // Where each product's result lies in scratch memory.
};

class Recurrence {
 public:
  explicit Recurrence(KernelContext& k)
      : plan_(k.attrs().Opaque<Plan>(kPlanAttr)), inputs_(k.num_inputs()), results_(plan_.results.size()) {
    int64_t weights = 0;
    int64_t row_cycles = 0;
    int64_t widest = 0;
    for (const Plan::Phase& phase : plan_.phases) {
      programs_.emplace_back(phase.steps, static_cast<int>(phase.operands.size()),
                             [&](int i) { return phase.operands[i].repeats; });
      for (const Plan::Product& product : phase.products)
        weights += product.depth * phase.width * std::ssize(product.columns);
      row_cycles += DivideUp(phase.width, kLine) * BlockProgram::Cycles(phase.steps);
      widest = std::max(widest, phase.width);
    }
    const int64_t cycles = (plan_.rows + 1) * weights / kLine + plan_.rows * row_cycles;
    const auto cache = static_cast<int64_t>(simd::Caches().l2 / sizeof(float));
    const int64_t threads = k.pool().WorthSplitting(static_cast<double>(cycles) * static_cast<double>(plan_.turns))
                                ? k.pool().threads()
                                : 1;
    if (plan_.rows >= threads && weights <= cache / 2) {
      row_groups_ = threads;
    } else {
      part_count_ = std::clamp<int64_t>(cycles / std::ssize(plan_.phases) / kPartCycles, 1,
                                        std::min(threads, DivideUp(widest, kLine)));
    }
    zigzags_ = plan_.rows <= kFewRows && weights / part_count_ > cache / 2;
    for (const Plan::Phase& phase : plan_.phases) {
      for (int64_t i = 0; i < part_count_; ++i) parts_.push_back(MakePart(k, phase, i));
    }
    for (const Plan::Result& result : plan_.results) {
      result_offsets_.push_back(Reserve(result.all_output >= 0 ? 0 : 2 * plan_.rows * result.width));
    }
  }

  void operator()(KernelContext& k) {
    scratch_ = k.Scratch<float>(scratch_size_);
    for (int i = 0; i < k.num_inputs(); ++i) inputs_[i] = k.input(i).base<float>();
    for (size_t i = 0; i < results_.size(); ++i) {
      const int output = plan_.results[i].all_output;
      results_[i] = output >= 0 ? k.output(output).base<float>() : scratch_ + result_offsets_[i];
    }
    const int64_t rounds = plan_.turns * std::ssize(plan_.phases);
    if (part_count_ > 1) {
      RunInLockstep(k.pool(), rounds, part_count_,
                    [&](int64_t round, int64_t part) { RunPart(round, part, {0, plan_.rows}); });
    } else {
      k.pool().Run(row_groups_, [&](int64_t group, int /*worker*/) {
        for (int64_t round = 0; round < rounds; ++round)
          RunPart(round, 0, simd::ShareOf(plan_.rows, row_groups_, group));
      });
    }
    for (int i = 0; i < std::ssize(results_); ++i) {
      if (plan_.results[i].last_output < 0) continue;
      Tensor& last = k.output(plan_.results[i].last_output);
      std::memcpy(last.data(), ResultAt(i, plan_.turns - 1), ByteSize(last));
    }
  }

 private:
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
      const Tensor& source = k.input(product.weights);
      const std::string layout = Format("gates {} {} {} {} {}", product.first_row, product.depth, product.columns,
                                        part.columns.begin, part.columns.end);
      part.weights.push_back(PackOnce(k, {source}, layout, product.depth * width, [&](float* packed) {
        std::vector<float> row(width);
        for (int64_t r = 0; r < product.depth; ++r) {
          const float* from = source.base<float>() + (product.first_row + r) * source.dim_size(1) + part.columns.begin;
          for (int64_t i = 0; i < std::ssize(product.columns); ++i) {
            std::copy_n(from + product.columns[i], part.columns.size(), row.data() + i * part.padded);
          }
          simd::PackRows({row.data(), width}, {r, r + 1}, product.depth, width, nullptr, packed);
        }
      }));
      part.sums.push_back(Reserve(plan_.rows * width));
    }
    return part;
  }

  float* ResultAt(int index, int64_t turn) const {
    const Plan::Result& result = plan_.results[index];
    return results_[index] + (result.all_output >= 0 ? turn : turn % 2) * plan_.rows * result.width;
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
      // This turn's items arrive while the products run.
      for (int64_t c = 0; place.turn_stride != 0 && c < part.padded; c += kLine) __builtin_prefetch(first + c, 0, 2);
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
    float* outputs[ElementwisePlan::kMaxSteps];
    for (size_t i = 0; i < phase.results.size(); ++i) outputs[i] = ResultAt(phase.results[i], turn);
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
  std::vector<Part> parts_;  // By phase, and then by part.
  std::vector<int64_t> result_offsets_;
  int64_t scratch_size_ = 0;

  // Of the call in progress.
  float* scratch_ = nullptr;
  std::vector<const float*> inputs_;
  std::vector<float*> results_;
};

void RecurrenceShape(ShapeContext& c) {
  const auto& plan = c.attrs().Opaque<Plan>(kPlanAttr);
  for (const Plan::Result& result : plan.results) {
    if (result.all_output >= 0) c.set_output(result.all_output, {plan.turns, plan.rows, result.width});
    if (result.last_output >= 0) c.set_output(result.last_output, {plan.rows, result.width});
  }
}

Kernel PrepareRecurrence(KernelContext& k) { return Recurrence(k); }

constexpr OpRecord kOps[] = {{.name = kRecurrence, .shape = RecurrenceShape, .prepare = PrepareRecurrence}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
