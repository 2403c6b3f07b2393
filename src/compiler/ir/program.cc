#include "compiler/ir/program.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace runnel::ir {
namespace {

// In the order of Op::Kind.
constexpr OpRecord kControlRecords[] = {{"_Kernel"},      {"_Branch"}, {"_Both"},   {"_Either"}, {"_Merge"},
                                        {"_RequireLive"}, {"_Loop"},   {"_Repeat"}, {"_Return"}};

Value*& Operand(Op* op, int input) { return input == Use::kGuard ? op->guard : op->inputs[input]; }

void Link(Op* op, int input, Value* value) {
  if (Value* old = Operand(op, input)) {
    const int position = op->use_positions[input + 1];
    const Use moved = old->uses[position] = old->uses.back();
    moved.op->use_positions[moved.input + 1] = position;
    old->uses.pop_back();
  }
  Operand(op, input) = value;
  if (value == nullptr) return;
  op->use_positions[input + 1] = static_cast<int>(value->uses.size());
  value->uses.push_back({op, input});
}

void Attach(Region& region, Op* before, Op* op) {
  op->region = &region;
  op->next = before;
  op->previous = before != nullptr ? before->previous : region.last;
  (op->previous != nullptr ? op->previous->next : region.first) = op;
  (before != nullptr ? before->previous : region.last) = op;
}

void Collect(const Region& region, std::vector<Op*>& ops) {
  for (Op* op = region.first; op != nullptr; op = op->next) {
    ops.push_back(op);
    if (op->body != nullptr) Collect(*op->body, ops);
  }
}

}  // namespace

Program::Program() : regions_(1) {}

std::unique_ptr<Program> Program::Clone() const {
  auto copy = std::make_unique<Program>();
  std::vector<Value*> copies(values_.size());
  copy->CloneRegion(body(), copy->body(), copies);
  copy->holders_ = holders_;
  for (const Value& value : values_) {
    if (copies[value.id] == nullptr && value.holder != nullptr) copy->holders_.push_back(value.holder);
  }
  return copy;
}

void Program::CloneRegion(const Region& from, Region& to, std::vector<Value*>& copies) {
  const auto copy_of = [&](const Value* value) -> Value* {
    if (value == nullptr) return nullptr;
    Value*& copy = copies[value->id];
    if (copy == nullptr) static_cast<Facts&>(*(copy = NewValue(value->type))) = *value;
    return copy;
  };
  for (const Value* argument : from.arguments) {
    to.arguments.push_back(copy_of(argument));
    to.arguments.back()->argument_of = &to;
    to.arguments.back()->index = argument->index;
  }
  for (const Op* op = from.first; op != nullptr; op = op->next) {
    Op* copy = &ops_.emplace_back();
    static_cast<OpInstance&>(*copy) = *op;
    copy->kind = op->kind;
    copy->flags = op->flags;
    copy->keep = op->keep;
    copy->obstacle = op->obstacle;
    copy->awaits = op->awaits;
    copy->fused_nodes = op->fused_nodes;
    copy->core = op->core;
    copy->inputs.resize(op->inputs.size());
    copy->use_positions.resize(op->inputs.size() + 1);
    for (int i = Use::kGuard; i < std::ssize(op->inputs); ++i)
      Link(copy, i, copy_of(i < 0 ? op->guard : op->inputs[i]));
    copy->outputs.resize(op->outputs.size());
    for (int i = 0; i < std::ssize(op->outputs); ++i) AdoptOutput(copy, i, copy_of(op->outputs[i]));
    Attach(to, nullptr, copy);
    order_.push_back(copy);
    if (op->body != nullptr) CloneRegion(*op->body, AddBody(*copy), copies);
  }
}

std::vector<Op*> Program::Ops() {
  if (order_.empty()) Collect(body(), order_);
  return order_;
}

Value* Program::NewValue(DataType type) {
  Value* value = &values_.emplace_back();
  value->id = static_cast<int>(values_.size()) - 1;
  value->type = RuntimeType(type);
  return value;
}

Value* Program::Constant(Tensor tensor) {
  Value* value = NewValue(tensor.dtype());
  value->shape = tensor.shape();
  value->constant = std::move(tensor);
  return value;
}

Value* Program::Bool(bool truth) {
  Value*& value = bools_[truth ? 1 : 0];
  if (value == nullptr || !value->is_constant()) value = Constant(Tensor(truth));
  return value;
}

Value* Program::AddArgument(Region& region, DataType type) {
  Value* value = NewValue(type);
  value->argument_of = &region;
  value->index = static_cast<int>(region.arguments.size());
  region.arguments.push_back(value);
  return value;
}

Region& Program::AddBody(Op& loop) {
  loop.body = &regions_.emplace_back();
  loop.body->loop = &loop;
  return *loop.body;
}

Op* Program::Insert(Region& region, Op* before, OpInstance instance, Span<Value* const> inputs, Value* guard) {
  Op* op = &ops_.emplace_back();
  std::vector<DataType> declared = std::move(instance.input_types);
  static_cast<OpInstance&>(*op) = std::move(instance);
  SetInputs(op, inputs);
  if (!declared.empty()) op->input_types = std::move(declared);
  SetGuard(op, guard);
  op->outputs.resize(op->output_types.size());
  for (int i = 0; i < std::ssize(op->outputs); ++i) AdoptOutput(op, i, NewValue(op->output_types[i]));

  const auto is_handle = [](const Value* value) { return value->type == DT_RESOURCE; };
  op->flags = op->record->flags;
  if (op->has(kReadOnly) || std::any_of(op->inputs.begin(), op->inputs.end(), is_handle) ||
      std::any_of(op->outputs.begin(), op->outputs.end(), is_handle)) {
    op->flags |= kStateful;
  }
  Attach(region, before, op);
  order_.clear();
  return op;
}

Op* Program::InsertControl(Region& region, Op* before, Op::Kind kind, std::string name, Span<Value* const> inputs,
                           std::vector<DataType> output_types, Value* guard) {
  Op* op = Insert(region, before,
                  {&kControlRecords[static_cast<int>(kind)], std::move(name), {}, {}, std::move(output_types)}, inputs,
                  guard);
  op->kind = kind;
  op->flags = 0;
  return op;
}

void Program::Erase(Op* op) {
  while (op->body != nullptr && op->body->last != nullptr) Erase(op->body->last);
  SetInputs(op, {});
  SetGuard(op, nullptr);
  for (Value* output : op->outputs) {
    if (output->producer == op) output->producer = nullptr;
  }
  (op->previous != nullptr ? op->previous->next : op->region->first) = op->next;
  (op->next != nullptr ? op->next->previous : op->region->last) = op->previous;
  op->region = nullptr;
  order_.clear();
  op->attrs = Attrs();
}

void Program::AdoptOutput(Op* op, int i, Value* value) {
  if (op->outputs[i] != nullptr && op->outputs[i]->producer == op) op->outputs[i]->producer = nullptr;
  op->outputs[i] = value;
  value->producer = op;
  value->index = i;
}

void Program::SetInput(Op* op, int i, Value* value) { Link(op, i, value); }

void Program::SetInputs(Op* op, Span<Value* const> inputs) {
  std::vector<Value*> wanted(inputs.begin(), inputs.end());  // `inputs` may be the op's own.
  for (int i = 0; i < std::ssize(op->inputs); ++i) Link(op, i, nullptr);
  op->inputs.assign(wanted.size(), nullptr);
  op->input_types.resize(wanted.size());
  op->use_positions.resize(wanted.size() + 1);
  for (int i = 0; i < std::ssize(wanted); ++i) {
    Link(op, i, wanted[i]);
    op->input_types[i] = wanted[i]->type;
  }
}

void Program::SetGuard(Op* op, Value* guard) { Link(op, Use::kGuard, guard); }

void Program::ReplaceUses(Value* old_value, Value* new_value) {
  while (old_value != new_value && !old_value->uses.empty()) {
    Link(old_value->uses.back().op, old_value->uses.back().input, new_value);
  }
}

const OpRecord* MissingRecord(std::string_view op) {
  static std::mutex mutex;
  static auto& records = *new std::map<std::string, OpRecord>;
  const std::lock_guard lock(mutex);
  auto& [name, record] = *records.try_emplace(std::string(op)).first;
  if (record.name.empty()) record.name = name;
  return &record;
}

void AppendKey(const Op& op, std::string& key) {
  for (const DataType type : op.output_types) key += static_cast<char>(type);
  if (op.attrs.Has(kCoreAttr)) {
    key += FieldsOf(op);
  } else {
    op.attrs.AppendKey(key);
  }
}

bool IsDefinedOutside(const Value& value, const Region& region) {
  const Region* home = value.producer != nullptr ? value.producer->region : value.argument_of;
  while (home != nullptr && home != &region) home = home->loop != nullptr ? home->loop->region : nullptr;
  return home == nullptr;
}

std::optional<bool> KnownTruth(const Value* guard) {
  if (guard == nullptr) return true;
  if (guard->never) return false;
  return guard->is_constant() ? std::optional(guard->constant->item<bool>()) : std::nullopt;
}

}  // namespace runnel::ir
