#include <algorithm>
#include <unordered_set>

#include "compiler/cleanup.h"

namespace runnel::ir {
namespace {

// Keeps the carried values and the results for which `keep` holds.
void TrimLoop(Op& loop, FunctionRef<bool(const Value*)> keep) {
  Region& body = *loop.body;
  const std::vector<Value*>& ends = body.last->inputs;
  std::vector<Value*> initial;
  std::vector<Value*> arguments;
  std::vector<Value*> results;
  std::vector<Value*> kept_ends(ends.begin(), ends.begin() + Op::kFirstCarried);
  size_t end = Op::kFirstCarried;
  for (size_t i = 0; i < loop.inputs.size(); ++i, ++end) {
    Value* argument = body.arguments[i];
    if (!keep(argument)) continue;
    argument->index = static_cast<int>(arguments.size());
    arguments.push_back(argument);
    initial.push_back(loop.inputs[i]);
    kept_ends.push_back(ends[end]);
  }
  loop.output_types.clear();
  for (Value* result : loop.outputs) {
    if (keep(result)) {
      result->index = static_cast<int>(results.size());
      results.push_back(result);
      loop.output_types.push_back(result->type);
      kept_ends.push_back(ends[end]);
    } else {
      result->producer = nullptr;
    }
    ++end;
  }
  body.arguments = std::move(arguments);
  loop.outputs = std::move(results);
  Program::SetInputs(&loop, initial);
  Program::SetInputs(body.last, kept_ends);
}

// Marks from the effects backwards, so that a carried value that only feeds itself is not needed.
class Needs {
 public:
  explicit Needs(Program& program) : values_(program.value_count()) {}

  void Add(const Op* op) {
    for (; op != nullptr && Mark(op); op = op->region->loop) {
      Add(op->guard);
      if (op->kind == Op::Kind::kLoop) {
        for (int i = 0; i < Op::kFirstCarried; ++i) Add(op->body->last->inputs[i]);
      } else {
        for (const Value* input : op->inputs) Add(input);
      }
    }
  }

  void Spread() {
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      for (const Value* root : value->sized_by) Add(root);
      if (const Op* op = value->producer) {
        Add(op);
        if (op->body != nullptr) Add(op->body->last->inputs[Op::kFirstCarried + op->inputs.size() + value->index]);
      } else if (value->argument_of != nullptr && value->argument_of->loop != nullptr) {
        Add(value->argument_of->loop->inputs[value->index]);
        Add(value->argument_of->last->inputs[Op::kFirstCarried + value->index]);
      }
    }
  }

  bool Has(const Value* value) const { return values_[value->id]; }
  bool Has(const Op* op) const { return op->outputs.empty() ? outputless_.contains(op) : producers_[op->output()->id]; }

 private:
  bool Mark(const Op* op) {
    if (op->outputs.empty()) return outputless_.insert(op).second;
    const bool fresh = !producers_[op->output()->id];
    producers_[op->output()->id] = true;
    return fresh;
  }

  void Add(const Value* value) {
    if (value == nullptr || values_[value->id]) return;
    values_[value->id] = true;
    pending_.push_back(value);
  }

  std::vector<bool> values_;
  std::vector<bool> producers_ = values_;  // Ops, by their first output.
  std::unordered_set<const Op*> outputless_;
  std::vector<const Value*> pending_;
};

bool HasEffect(const Op& op) {
  return op.keep || op.may_refuse || op.kind == Op::Kind::kReturn || op.kind == Op::Kind::kRequireLive ||
         (op.has(kStateful) && !op.has(kReadOnly));
}

}  // namespace

void RemoveUnused(Program& program) {
  RemoveUnused(program, [](const Op& /*op*/) { return true; });
}

void RemoveUnused(Program& program, FunctionRef<bool(const Op&)> is_wanted) {
  const std::vector<Op*> ops = program.Ops();
  Needs needs(program);
  for (const Op* op : ops) {
    if (HasEffect(*op) && is_wanted(*op)) needs.Add(op);
  }
  needs.Spread();
  for (Op* op : ops) {
    if (op->region == nullptr || op->kind == Op::Kind::kRepeat) continue;
    if (!needs.Has(op)) {
      program.Erase(op);
    } else if (op->body != nullptr) {
      TrimLoop(*op, [&](const Value* value) { return needs.Has(value); });
    }
  }
}

bool RemoveInvariantArguments(Program& program) {
  bool changed = false;
  std::vector<Op*> ops = program.Ops();
  // Inner loops first, since an outer loop's value is invariant only if they hand it back unchanged.
  std::reverse(ops.begin(), ops.end());
  for (Op* loop : ops) {
    if (loop->kind != Op::Kind::kLoop) continue;
    const Region& body = *loop->body;
    const size_t carried = loop->inputs.size();
    std::unordered_set<const Value*> gone;
    for (size_t i = 0; i < carried; ++i) {
      const Value* next = body.last->inputs[Op::kFirstCarried + i];
      if (next != body.arguments[i] && next != loop->inputs[i]) continue;
      Program::ReplaceUses(body.arguments[i], loop->inputs[i]);
      gone.insert(body.arguments[i]);
    }
    for (size_t i = 0; i < loop->outputs.size(); ++i) {
      Value* result = body.last->inputs[Op::kFirstCarried + carried + i];
      if (!IsDefinedOutside(*result, body)) continue;
      Program::ReplaceUses(loop->outputs[i], result);
      gone.insert(loop->outputs[i]);
    }
    if (gone.empty()) continue;
    TrimLoop(*loop, [&](const Value* value) { return !gone.contains(value); });
    changed = true;
  }
  return changed;
}

}  // namespace runnel::ir
