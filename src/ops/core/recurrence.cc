// Runs a recurrent loop. Threads take whole sequences where each can keep all the weights in its cache. Otherwise each
// takes the same columns of every gate on every iteration, so that its share of the weights stays there.

#include "ops/core/recurrence.h"

#include <algorithm>
#include <utility>

#include "ops/contraction/weights.h"
#include "ops/core/block_program.h"
#include "ops/core/lockstep.h"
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
constexpr int64_t kLeastIterationCycles = 100;
// Up to this many rows, a product is bound by reading its weights.
constexpr int64_t kFewRows = 3;

void Prefetch(const void* first, int64_t floats) {
  for (int64_t i = 0; i < floats; i += kLine) __builtin_prefetch(static_cast<const float*>(first) + i, 0, 2);
}

// The columns of one phase that one thread computes.
struct Part {
  Range columns;
  int64_t padded = 0;  // The columns of each slice of a product.
  std::vector<std::shared_ptr<const float>> weights;
  std::vector<int64_t> sums;  // Where each product's result lies in scratch memory.
};

// One plan, with the sizes of a request.
struct Loop {
  Loop(const Plan& of, const Tensor& sizes)
      : plan(of), iterations(sizes.base<int64_t>()[0]), rows(sizes.base<int64_t>()[1]) {}

  // Roughly, of one iteration.
  int64_t Cycles() const {
    int64_t cycles = (rows + 1) * plan.WeightCount() / kLine;
    for (const Plan::Phase& phase : plan.phases)
      cycles += rows * DivideUp(phase.width, kLine) * BlockProgram::Cycles(phase.program);
    return cycles;
  }
  double AllCycles() const { return static_cast<double>(Cycles()) * static_cast<double>(iterations); }
  // Whether one core can keep all the weights in its cache.
  bool IsLight() const { return plan.WeightCount() <= static_cast<int64_t>(simd::Caches().l2 / sizeof(float)) * 3 / 4; }

  const Plan& plan;
  int64_t iterations;
  int64_t rows;
};

// One plan, for this many threads.
class Recurrence {
 public:
  Recurrence(KernelContext& k, const Loop& loop, int64_t threads)
      : plan_(loop.plan), iterations_(loop.iterations), rows_(loop.rows), results_(plan_.widths.size()) {
    for (int i = plan_.first_input; i < k.num_inputs(); ++i) {
      const Shape& shape = k.input(i).shape();
      inputs_.push_back({.element_bytes = DataTypeSize(k.input_type(i)),
                         .item_size = shape.rank() > 0 ? shape.Sub(1).num_elements() : 1});
    }
    if (iterations_ == 0) return;
    int64_t widest = 0;
    for (const Plan::Phase& phase : plan_.phases) {
      programs_.emplace_back(phase.program, static_cast<int>(phase.operands.size()),
                             [&](int i) { return phase.operands[i].repeats; });
      widest = std::max(widest, phase.width);
      CheckPlaces(k, phase);
    }
    const int64_t cycles = loop.Cycles();
    rounds_between_checks_ =
        (1 + kCheckCycles / std::max<int64_t>(cycles, kLeastIterationCycles)) * std::ssize(plan_.phases);
    // With this many rows each, threads compute for longer than the weights take to arrive from a shared cache.
    constexpr int64_t kManyRows = 24;
    if (rows_ >= threads * (loop.IsLight() ? 1 : kManyRows)) {
      row_groups_ = threads;
    } else {
      part_count_ = std::clamp<int64_t>(cycles / std::ssize(plan_.phases) / kPartCycles, 1,
                                        std::min(threads, DivideUp(widest, kLine)));
    }
    zigzags_ = rows_ <= kFewRows &&
               plan_.WeightCount() / part_count_ > static_cast<int64_t>(simd::Caches().l2 / sizeof(float)) / 4;
    for (const Plan::Phase& phase : plan_.phases) {
      for (int64_t i = 0; i < part_count_; ++i) parts_.push_back(MakePart(k, phase, i));
    }
    for (int i = 0; i < std::ssize(results_); ++i) {
      results_[i].is_stacked = std::ranges::count(plan_.outputs, Plan::Output{i, true}) > 0;
      results_[i].offset = Reserve(results_[i].is_stacked ? 0 : 2 * rows_ * plan_.widths[i]);
    }
  }

  int64_t scratch_size() const { return scratch_size_; }

  // Everything that needs the context, which only the calling thread may use.
  void Bind(KernelContext& k, float* scratch) {
    scratch_ = scratch;
    for (int i = 0; i < std::ssize(inputs_); ++i) inputs_[i].data = k.input(plan_.first_input + i).base<char>();
    for (Storage& result : results_) result.data = scratch + result.offset;
    outputs_.clear();
    for (const Plan::Output& output : plan_.outputs) {
      outputs_.push_back(k.output(plan_.first_output + static_cast<int>(outputs_.size())).base<float>());
      if (output.is_stacked) results_[output.result].data = outputs_.back();
    }
  }

  void Run(ThreadPool& pool, const RunControl& control) const {
    const int64_t rounds = rows_ == 0 ? 0 : iterations_ * std::ssize(plan_.phases);
    for (int64_t first = 0; first < rounds; first += rounds_between_checks_) {
      if (first > 0) control.Check();
      const int64_t count = std::min(rounds_between_checks_, rounds - first);
      if (part_count_ > 1) {
        RunInLockstep(pool, count, part_count_,
                      [&](int64_t round, int64_t part) { RunPart(first + round, part, {0, rows_}); });
      } else {
        pool.Run(row_groups_, [&](int64_t group, int /*worker*/) {
          for (int64_t round = first; round < first + count; ++round)
            RunPart(round, 0, simd::ShareOf(rows_, row_groups_, group));
        });
      }
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [result, is_stacked, initial] = plan_.outputs[i];
      const int64_t count = is_stacked ? 0 : rows_ * plan_.widths[result];
      if (iterations_ == 0 && initial < 0) {
        std::fill_n(outputs_[i], count, 0);
      } else {
        CopyElements(DT_FLOAT, outputs_[i],
                     iterations_ > 0 ? ResultAt(result, iterations_ - 1) : inputs_[initial].At(0), count);
      }
    }
  }

 private:
  struct Input {
    const void* At(int64_t element) const { return data + element * element_bytes; }

    const char* data = nullptr;
    int64_t element_bytes;  // A mask has bools.
    int64_t item_size;
  };
  struct Storage {
    bool is_stacked = false;  // Or else only the last two iterations are kept, at `offset` in scratch memory.
    int64_t offset = 0;
    float* data = nullptr;
  };

  void CheckPlace(const KernelContext& k, const Plan::Place& place, int64_t columns) const {
    const auto input = [&](int i) -> const Tensor& { return k.input(plan_.first_input + i); };
    int64_t room = place.kind == Kind::kInput ? input(place.index).NumElements() : 0;
    if (place.kind == Kind::kItem) {
      const int64_t items = input(place.index).dim_size(0);
      for (const int64_t item : {place.first_item, place.first_item + place.item_step * (iterations_ - 1)})
        Require(item >= 0 && item < items, "there is no item {} in a list of {} items", item, items);
      room = inputs_[place.index].item_size;
    } else if (place.kind != Kind::kInput) {
      room = rows_ * plan_.widths[place.index];
      if (place.kind == Kind::kState) room = std::min(room, input(place.initial).NumElements());
    }
    if (rows_ > 0 && place.offset + (rows_ - 1) * place.row_stride + columns > room)
      Fail(StatusCode::kInternal, "a fused loop would read past the end of an operand");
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
      part.sums.push_back(Reserve(rows_ * width));
    }
    return part;
  }

  float* ResultAt(int index, int64_t iteration) const {
    const Storage& result = results_[index];
    return result.data + (result.is_stacked ? iteration : iteration % 2) * rows_ * plan_.widths[index];
  }

  int64_t ElementBytes(const Plan::Place& place) const {
    return place.kind == Kind::kInput || place.kind == Kind::kItem ? inputs_[place.index].element_bytes : sizeof(float);
  }

  const void* Find(const Plan::Place& place, int64_t iteration, int64_t element) const {
    element += place.offset;
    if (place.kind == Kind::kItem)
      element += (place.first_item + iteration * place.item_step) * inputs_[place.index].item_size;
    if (place.kind == Kind::kInput || place.kind == Kind::kItem) return inputs_[place.index].At(element);
    if (place.kind == Kind::kResult) return ResultAt(place.index, iteration) + element;
    return iteration == 0 ? inputs_[place.initial].At(element) : ResultAt(place.index, iteration - 1) + element;
  }

  void Multiply(const simd::Product& product, Range rows, int64_t iteration) const {
    if (!zigzags_) return simd::MultiplyPart(product, rows, {0, product.columns});
    // Going back and forth finds what was read last still in the cache, though the whole does not fit.
    constexpr int64_t kStride = 128;
    const int64_t count = DivideUp(product.columns, kStride);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = (iteration % 2 == 0 ? i : count - 1 - i) * kStride;
      simd::MultiplyPart(product, rows, {first, std::min(first + kStride, product.columns)});
    }
  }

  void RunPart(int64_t round, int64_t index, Range rows) const {
    const int64_t iteration = round / std::ssize(plan_.phases);
    const int64_t which = round % std::ssize(plan_.phases);
    const Plan::Phase& phase = plan_.phases[which];
    const Part& part = parts_[which * part_count_ + index];
    if (part.padded == 0) return;

    const void* operands[MapProgram::kMaxOperands];
    int64_t strides[MapProgram::kMaxOperands];  // In bytes.
    for (size_t i = 0; i < phase.operands.size(); ++i) {
      const Plan::Place& place = phase.operands[i];
      const bool is_sum = place.kind == Kind::kProduct;
      const int64_t stride = is_sum ? part.padded * std::ssize(phase.products[place.index].columns) : place.row_stride;
      operands[i] = is_sum ? scratch_ + part.sums[place.index] + place.offset * part.padded + rows.begin * stride
                           : Find(place, iteration, rows.begin * stride + (place.repeats ? 0 : part.columns.begin));
      strides[i] = stride * ElementBytes(place);
    }
    float* outputs[MapProgram::kMaxSteps];
    for (size_t i = 0; i < phase.results.size(); ++i) outputs[i] = ResultAt(phase.results[i], iteration);
    if (rows.size() <= kFewRows) {
      // What other cores wrote is asked for all at once, and the rest arrives while the products run.
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (const Plan::Product& product : phase.products)
          Prefetch(Find(product.left, iteration, row * product.left.row_stride), product.depth);
        for (size_t i = 0; i < phase.operands.size(); ++i) {
          if (phase.operands[i].item_step != 0)
            Prefetch(static_cast<const char*>(operands[i]) + (row - rows.begin) * strides[i],
                     phase.operands[i].repeats ? 1 : part.padded);
        }
        for (size_t i = 0; i < phase.results.size(); ++i)
          Prefetch(outputs[i] + row * phase.width + part.columns.begin, part.padded);
      }
    }
    for (size_t i = 0; i < phase.products.size(); ++i) {
      const Plan::Product& product = phase.products[i];
      const int64_t width = part.padded * std::ssize(product.columns);
      Multiply({.rows = rows_,
                .columns = width,
                .depth = product.depth,
                .a = {static_cast<const float*>(Find(product.left, iteration, 0)), {product.left.row_stride}},
                .b = simd::RightMatrix::Packed(part.weights[i].get()),
                .c = scratch_ + part.sums[i],
                .c_rows = {width}},
               rows, iteration);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      programs_[which].Run(operands, outputs, row * phase.width + part.columns.begin, part.columns.size());
      for (size_t i = 0; i < phase.operands.size(); ++i)
        operands[i] = static_cast<const char*>(operands[i]) + strides[i];
    }
  }

  const Plan& plan_;
  int64_t iterations_;
  int64_t rows_;
  std::vector<BlockProgram> programs_;
  int64_t row_groups_ = 1;
  int64_t part_count_ = 1;
  bool zigzags_ = false;
  int64_t rounds_between_checks_ = 1;
  std::vector<Part> parts_;  // By phase, and then by part.
  int64_t scratch_size_ = 0;

  // Of the call in progress.
  float* scratch_ = nullptr;
  std::vector<Input> inputs_;
  std::vector<float*> outputs_;
  std::vector<Storage> results_;
};

void RecurrenceShape(ShapeContext& c) {
  for (const Plan& plan : CoreOf<RecurrenceOp>(c.attrs()).plans) {
    const Shape sizes = c.shape_from(plan.first_input);
    int output = plan.first_output;
    for (const auto& [result, is_stacked, initial] : plan.outputs)
      c.set_output(output++, sizes.Sub(is_stacked ? 0 : 1).Concatenate(plan.widths[result]));
  }
}

// Loops that each have a thread to themselves never wait for one another.
bool RunApart(const std::vector<Loop>& loops, const ThreadPool& pool) {
  const int threads = pool.threads();
  const double first = loops[0].AllCycles();
  return loops.size() > 1 && pool.WorthSplitting(first) && std::ranges::all_of(loops, [&](const Loop& loop) {
           const bool shares_well =
               loop.rows >= threads || (threads > std::ssize(loops) && loop.Cycles() > threads * kPartCycles);
           return loop.IsLight() && !shares_well && loop.AllCycles() < 2 * first && first < 2 * loop.AllCycles();
         });
}

Kernel PrepareRecurrence(KernelContext& k) {
  std::vector<Loop> sized;
  for (const Plan& plan : CoreOf<RecurrenceOp>(k.attrs()).plans) sized.emplace_back(plan, k.value(plan.first_input));
  const bool apart = RunApart(sized, k.pool());
  std::vector<Recurrence> loops;
  int64_t scratch_size = 0;
  for (const Loop& loop : sized) {
    const int threads = !apart && k.pool().WorthSplitting(loop.AllCycles()) ? k.pool().threads() : 1;
    scratch_size += loops.emplace_back(k, loop, threads).scratch_size();
  }
  return [loops = std::move(loops), scratch_size, apart](KernelContext& k) mutable {
    auto* scratch = k.Scratch<float>(scratch_size);
    for (Recurrence& loop : loops) loop.Bind(k, std::exchange(scratch, scratch + loop.scratch_size()));
    (apart ? k.pool() : ThreadPool::Serial()).Run(std::ssize(loops), [&](int64_t i, int /*worker*/) {
      loops[i].Run(k.pool(), k.control());
    });
  };
}

}  // namespace

int64_t RecurrencePlan::WeightCount() const {
  int64_t count = 0;
  for (const Phase& phase : phases) {
    for (const Product& product : phase.products) count += product.depth * phase.width * std::ssize(product.columns);
  }
  return count;
}

constinit const OpRecord kRecurrenceRecord = {
    .name = "_Recurrence", .shape = RecurrenceShape, .prepare = PrepareRecurrence};

}  // namespace runnel
