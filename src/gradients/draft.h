#pragma once

// The backward computation before it joins the graph. Gradients may write whatever is convenient here: only what the
// results depend on is added, and nothing is if one of them fails.

#include <deque>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gradients/gradients.h"
#include "gradients/tape.h"
#include "ops/gradient_context.h"

namespace runnel::gradients {

// When ops run: always, on one way of a branch, or in each iteration of a loop. An op may take values of any scope
// around its own.
struct Scope {
  struct Loop;
  Loop* loop = nullptr;  // The innermost one.
  // Computed exactly when the scope runs. An op without an input of its own scope waits for it.
  std::optional<Expr> pivot;
};

struct Scope::Loop {
  std::string frame;
  const Scope* outer;
  Scope invariants;
  Scope header;
  Scope body;
  std::optional<Expr> predicate;
  std::unordered_map<int, Expr> entered;
};

class Draft {
 public:
  // One variable of a loop.
  struct Carried {
    Expr merged;
    Expr current;  // At the start of an iteration.
    Expr last;
  };
  // A loop that counts down.
  struct Countdown {
    Scope::Loop* loop;
    Expr index;  // From the count less one to zero.
  };

  explicit Draft(const OpRegistryInterface& registry) : registry_(registry) {}

  const Scope& top() const { return top_; }
  // What the ops that follow are named after. It must outlive the draft.
  void set_origin(const Node& node) { origin_ = &node; }

  std::vector<Expr> Ops(const Scope& scope, std::string_view op, Span<const Operand> operands, const Attrs& attrs = {});
  Expr Op(const Scope& scope, std::string_view op, std::initializer_list<Operand> operands, const Attrs& attrs = {});
  Expr Constant(const Tensor& value);
  // A tensor of the user's graph, outside all loops.
  Expr Outside(Saved* saved);

  DataType type(Expr x) const { return values_[x.id].type; }
  // Null unless it is a constant.
  const Tensor* value(Expr x) const;
  void SetValue(Expr x, Tensor value) { values_[x.id].step->constant = std::move(value); }
  // The inputs of the op that gives `x`, if that is of this type. Otherwise none.
  Span<const Expr> InputsIf(Expr x, std::string_view op) const;
  const AttrValueMap& attrs(Expr x) const { return values_[x.id].step->def.attr(); }

  // A scope for each way that a bool or an index may choose.
  std::vector<const Scope*> Fork(const Scope& scope, Expr selector, int ways);
  // The value for the way that was taken.
  Expr Join(const Scope& scope, Span<const Scope* const> ways, Span<const Expr> values);

  Countdown CountDown(const Scope& scope, Expr count);
  Carried Carry(Scope::Loop& loop, Expr first);
  void SetNext(Scope::Loop& loop, const Carried& carried, Expr next);

  // Keeps only what `results` need, and marks the forward values among that.
  void Prune(Span<const Expr> results);
  // Once the tape has been applied, adds the ops and returns the tensors of `results`.
  std::vector<OutputTensor> Commit(Graph& graph, const GradientRequest& request, Span<const Expr> results);

 private:
  struct PendingNode {
    NodeDef def;  // Without a name or inputs.
    std::vector<Expr> inputs;
    std::optional<Expr> after;
    const Node* origin;
    Saved* saved = nullptr;
    std::optional<Tensor> constant;
    bool live = false;
    Node* node = nullptr;
  };
  struct Value {
    PendingNode* step;
    int index;
    DataType type;
    const Scope* scope;
  };

  // Adds an op whose operands are already where it runs, and puts its outputs into `scope`.
  std::vector<Expr> Append(const Scope& scope, std::string_view op, Span<const Operand> operands, const Attrs& attrs);
  Expr NewValue(PendingNode& step, int index, DataType type, const Scope& scope);
  Expr Enter(Scope::Loop& loop, Expr x, bool invariant);
  Expr BringInto(Scope::Loop* loop, Expr x);
  // A copy of `x` that exists only when `scope` runs, unless it already is such.
  Expr Within(const Scope& scope, Expr x);
  Carried Split(Scope::Loop& loop, Expr merged);
  Expr MergeWithNext(Scope::Loop& loop, Expr first);

  const OpRegistryInterface& registry_;
  const Node* origin_ = nullptr;
  Scope top_;
  std::deque<Scope> ways_;
  std::deque<Scope::Loop> loops_;
  std::deque<PendingNode> steps_;
  std::vector<Value> values_;
  std::map<std::string, Expr> constants_;
};

}  // namespace runnel::gradients
