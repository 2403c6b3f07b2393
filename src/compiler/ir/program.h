#pragma once

// The compiler's private form of a graph: ops in the order in which they run.
//
// There are no control edges and no dead tensors. Order is the position in a region, and an op with a `guard` runs
// only when that bool is true; Switch, If and Case become guards and a Merge. The one nested construct is the loop,
// whose body may use any value defined before it. Constants and arguments are values without a producer.

#include <deque>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/huge_page_resource.h"
#include "base/objects.h"
#include "compiler/ir/core.h"
#include "compiler/ir/facts.h"
#include "ops/kernel_call.h"

namespace runnel::ir {

struct Op;
struct Region;

struct Use {
  static constexpr int kGuard = -1;
  Op* op;
  int input;
};

struct Value : Facts {
  bool is_constant() const { return constant.has_value(); }
  // The op that is its only use, or null.
  Op* only_user() const { return uses.size() == 1 ? uses[0].op : nullptr; }
  // The core of its producer if that is a T, or null.
  template <class T>
  const T* from() const;

  int id = 0;
  DataType type = DT_INVALID;  // References are DT_RESOURCE.
  Op* producer = nullptr;
  int index = 0;  // Among the producer's outputs or the region's arguments.
  Region* argument_of = nullptr;
  std::vector<Use> uses;
  // For what a loop carries: the arguments that are the roots of its symbols, and must stay for as long as it does.
  std::vector<Value*> sized_by;
};

// `inputs`, `guard` and positions change only through Program.
struct Op : OpInstance {
  enum class Kind : uint8_t {
    kKernel,
    kBranch,       // (guard, selector) -> a guard for each way; attribute "mode" says how the selector is read.
    kBoth,         // (guard, guard) -> guard. The second is not read unless the first is true.
    kEither,       // (guards...) -> guard
    kMerge,        // (n values, n guards) -> the first value whose guard is true, and its index.
    kRequireLive,  // (guard): fails unless it is true.
    kLoop,         // (initial values) -> results. Its body's arguments are the carried values.
    kRepeat,       // Ends a body: (again, stop, next values, results). `stop` is true when `again` is not.
    kReturn,       // Ends the program: (results).
  };
  static constexpr int kFirstCarried = 2;  // Among the inputs of kRepeat.

  std::string_view type() const { return record->name; }
  bool is(std::string_view op) const { return record->name == op; }
  bool has(OpFlags flag) const { return (flags & flag) != 0; }
  // A kernel whose results depend on its inputs alone, so that it may be folded, moved or dropped.
  bool is_pure() const { return kind == Kind::kKernel && !has(kStateful); }
  Value* output() const { return outputs[0]; }
  // Its core if that is a T, or null.
  template <class T>
  const T* as() const {
    return core != nullptr ? std::get_if<T>(core.get()) : nullptr;
  }

  Kind kind = Kind::kKernel;
  uint32_t flags = 0;  // The record's, with kStateful worked out.
  // A target or the source of a control edge: it runs, and may fail, even if its results are unused.
  bool keep = false;
  // The sizes of its outputs hold only if it accepts those of its inputs, which is not known. So it runs even if
  // nothing but those sizes is used.
  bool may_refuse = false;
  // Only in a program whose steps may overtake one that waits: a number for each loop and each op that may wait, and
  // for a stateful op, the numbers of those that must have ended before it starts.
  int obstacle = -1;
  std::vector<int> awaits;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  Value* guard = nullptr;
  Region* body = nullptr;
  std::vector<std::string> fused_nodes;
  std::shared_ptr<const Core> core;  // Null for an opaque kernel.

  Region* region = nullptr;  // Null once erased.
  Op* previous = nullptr;
  Op* next = nullptr;
  std::vector<int> use_positions;  // Where the guard and each input list this op among their uses.
};

template <class T>
const T* Value::from() const {
  return producer != nullptr ? producer->as<T>() : nullptr;
}

struct Region {
  Op* loop = nullptr;  // Null for the program's own.
  std::vector<Value*> arguments;
  Op* first = nullptr;
  Op* last = nullptr;  // kRepeat or kReturn, once complete.
};

// Owns a body of ops. Erased ops and unused values stay allocated, so pointers to them remain valid.
class Program {
 public:
  Program();
  Program(const Program&) = delete;
  // Without the erased ops and the values that nothing mentions, so ids change.
  std::unique_ptr<Program> Clone() const;

  Region& body() { return regions_.front(); }
  const Region& body() const { return regions_.front(); }
  // Every live op, in order, each loop before its body. A copy, so a pass may edit while it walks: it should skip
  // ops whose `region` has become null.
  std::vector<Op*> Ops();
  std::pmr::deque<Value>& values() { return values_; }
  const std::pmr::deque<Value>& values() const { return values_; }
  int value_count() const { return static_cast<int>(values_.size()); }

  Value* NewValue(DataType type);
  Value* Constant(Tensor tensor);
  Value* Bool(bool truth);
  Value* AddArgument(Region& region, DataType type);
  Region& AddBody(Op& loop);

  // Puts a new op into `region` before `before`, or at its end. Missing input types are those of the inputs.
  Op* Insert(Region& region, Op* before, OpInstance instance, Span<Value* const> inputs, Value* guard);
  // The same for the ops that are not kernels.
  Op* InsertControl(Region& region, Op* before, Op::Kind kind, std::string name, Span<Value* const> inputs,
                    std::vector<DataType> output_types, Value* guard);
  // Takes an op out. Its outputs stay, without a producer: they must be unused, or constants, or given to another op.
  void Erase(Op* op);
  // Makes `value` output i of `op`, in place of the one it had.
  static void AdoptOutput(Op* op, int i, Value* value);

  static void SetInput(Op* op, int i, Value* value);
  static void SetInputs(Op* op, Span<Value* const> inputs);
  static void SetGuard(Op* op, Value* guard);
  static void ReplaceUses(Value* old_value, Value* new_value);

 private:
  void CloneRegion(const Region& from, Region& to, std::vector<Value*>& copies);

  // Every pass walks all the ops, so they lie side by side whatever the state of the heap.
  std::pmr::monotonic_buffer_resource op_memory_{HugePageResource()};
  std::pmr::monotonic_buffer_resource value_memory_{HugePageResource()};
  std::pmr::deque<Op> ops_{&op_memory_};
  std::pmr::deque<Value> values_{&value_memory_};
  std::deque<Region> regions_;
  std::vector<Op*> order_;  // Of the live ops, or empty after a change.
  Value* bools_[2] = {};
  // Of constants that no value has any more, but that attributes may: the session's other plans must find them.
  std::vector<std::shared_ptr<const void>> holders_;
};

// A record without a kernel, for an op that has none of its own. Safe from many threads.
const OpRecord* MissingRecord(std::string_view op);

// Whether `value` is defined outside `region`, and so is the same on every iteration of its loop.
bool IsDefinedOutside(const Value& value, const Region& region);
// The truth of a guard that is absent or constant.
std::optional<bool> KnownTruth(const Value* guard);

// Throws INTERNAL if the program is malformed.
void Verify(const Program& program);
std::string ToText(const Program& program);
// The typed attributes of a core op, as text.
std::string FieldsOf(const Op& op);
// Appends bytes that are equal only for ops of one record with the same attributes and types.
void AppendKey(const Op& op, std::string& key);

}  // namespace runnel::ir
