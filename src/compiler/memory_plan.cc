// Decides which values lie in the arena, and where.

#include <algorithm>
#include <map>
#include <queue>
#include <set>

#include "compiler/plan.h"

namespace runnel::ir {
namespace {

// A value above this fails when its step allocates it, not when the run starts.
constexpr double kLargestArenaValue = 1e11;

// Hands out the smallest gap that fits, so that few cache lines and pages are ever touched.
class Offsets {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      Remove(offset);
      if (length > bytes) Add(offset + bytes, length - bytes);
      return offset;
    }
    const bool ends_free = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
    const int64_t offset = ends_free ? gaps_.rbegin()->first : size_;
    if (ends_free) Remove(offset);
    size_ = CheckedAdd(offset, bytes);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += Remove(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += Remove(offset);
      }
    }
    Add(offset, bytes);
  }

 private:
  void Add(int64_t offset, int64_t bytes) {
    gaps_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  int64_t Remove(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

int64_t BlockBytes(const Value& value) {
  constexpr int64_t kLine = Tensor::kAlignment;
  return std::max<int64_t>(1, (value.shape.num_elements() * DataTypeSize(value.type) + kLine - 1) / kLine) * kLine;
}

bool MayKeepInputs(const Op& op) {
  return !op.is_pure() ||
         std::ranges::any_of(op.outputs, [](const Value* output) { return output->type == DT_VARIANT; });
}

class Placer {
 public:
  Placer(Plan& plan, const std::vector<Op*>& ops)
      : homes_(plan.homes), ops_(ops), roots_(homes_.size()), last_(homes_.size()) {
    for (const Value* feed : plan.program->body().arguments) homes_[feed->id].kind = Home::Kind::kHeap;
  }

  int64_t Place() {
    ChooseKinds();
    FindLifetimes();
    return AssignOffsets();
  }

 private:
  bool InArena(const Value* value) const { return homes_[value->id].kind == Home::Kind::kArena; }

  void Mention(const Value* value) {
    if (value == nullptr || value->producer != nullptr) return;
    homes_[value->id].kind =
        value->argument_of == nullptr && value->is_constant() ? Home::Kind::kConstant : Home::Kind::kHeap;
  }

  bool FitsArena(const Value& value) const {
    const Op& op = *value.producer;
    const auto lets_it = [&](const Use& use) {
      return !MayKeepInputs(*use.op) && (!use.op->has(kView) || use.input != 0 || InArena(use.op->output()));
    };
    // A view needs no step only if its rule has already accepted all that it will see.
    const auto is_settled = [&](const Value* input) {
      return input == op.inputs[0] ? input->shape.IsFullyDefined() : input->is_constant();
    };
    return op.is_pure() && DataTypeCanUseMemcpy(value.type) && value.shape.IsFullyDefined() &&
           static_cast<double>(value.shape.num_elements()) * DataTypeSize(value.type) < kLargestArenaValue &&
           std::ranges::all_of(value.uses, lets_it) && (!op.has(kView) || std::ranges::all_of(op.inputs, is_settled));
  }

  // A view and what it views are of one kind: the heap spreads backwards and then forwards.
  void ChooseKinds() {
    for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
      for (const Value* output : (*op)->outputs)
        homes_[output->id].kind = FitsArena(*output) ? Home::Kind::kArena : Home::Kind::kHeap;
    }
    for (const Op* op : ops_) {
      Mention(op->guard);
      for (const Value* input : op->inputs) Mention(input);
      if (op->body != nullptr)
        std::ranges::for_each(op->body->arguments, [&](const Value* argument) { Mention(argument); });
      if (op->has(kView) && !InArena(op->inputs[0])) homes_[op->output()->id].kind = Home::Kind::kHeap;
    }
  }

  // What a loop reads from outside lives until the loop ends.
  void FindLifetimes() {
    std::vector<int> depths(homes_.size());
    std::vector<std::vector<const Value*>> held;  // By each open loop.
    for (int position = 0; position < std::ssize(ops_); ++position) {
      const Op& op = *ops_[position];
      for (const Value* input : op.inputs) {
        if (!InArena(input)) continue;
        const Value* root = roots_[input->id];
        last_[root->id] = position;
        if (depths[root->id] < std::ssize(held)) held[depths[root->id]].push_back(root);
      }
      for (const Value* output : op.outputs) {
        roots_[output->id] = op.has(kView) && InArena(output) ? roots_[op.inputs[0]->id] : output;
        last_[output->id] = position;
        depths[output->id] = static_cast<int>(held.size());
      }
      if (op.kind == Op::Kind::kLoop) held.emplace_back();
      if (op.kind == Op::Kind::kRepeat) {
        for (const Value* root : held.back()) last_[root->id] = position;
        held.pop_back();
      }
    }
  }

  // The block of an input that the op may overwrite with output 0, or null.
  const Value* SpentRoot(const Op& op, int position) const {
    if (!op.has(kInPlace)) return nullptr;
    for (const Value* input : op.inputs) {
      if (InArena(input) && last_[roots_[input->id]->id] == position && input->type == op.output()->type &&
          input->shape == op.output()->shape) {
        return roots_[input->id];
      }
    }
    return nullptr;
  }

  int64_t AssignOffsets() {
    Offsets offsets;
    using Expiry = std::pair<int, int>;  // A position and a value.
    std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> expiries;
    std::vector<bool> handed_on(homes_.size());
    for (int position = 0; position < std::ssize(ops_); ++position) {
      const Op& op = *ops_[position];
      for (const Value* output : op.outputs) {
        if (!InArena(output)) continue;
        int64_t& offset = homes_[output->id].offset;
        if (roots_[output->id] != output) {
          offset = homes_[roots_[output->id]->id].offset;
          continue;
        }
        const Value* spent = output->index == 0 ? SpentRoot(op, position) : nullptr;
        offset = spent != nullptr ? homes_[spent->id].offset : offsets.Take(BlockBytes(*output));
        if (spent != nullptr) handed_on[spent->id] = true;
        expiries.emplace(last_[output->id], output->id);
      }
      for (; !expiries.empty() && expiries.top().first == position; expiries.pop()) {
        const int id = expiries.top().second;
        if (!handed_on[id]) offsets.Give(homes_[id].offset, BlockBytes(*roots_[id]));
      }
    }
    return offsets.size();
  }

  std::vector<Home>& homes_;
  const std::vector<Op*>& ops_;
  std::vector<const Value*> roots_;  // By value: the one whose block it lies in.
  std::vector<int> last_;            // By root: the position after which its block is free.
};

}  // namespace

void PlaceValues(Plan& plan, const std::vector<Op*>& ops) { plan.arena_bytes = Placer(plan, ops).Place(); }

}  // namespace runnel::ir
