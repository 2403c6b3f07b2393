#pragma once

// When a tensor is alive, worked out statically, and the guards that say so at run time.

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/infer/inference.h"
#include "compiler/ir/program.h"

namespace runnel::ir {

// A conjunction of outcomes, such as "this branch went left". Equal conjunctions are equal numbers.
enum class Condition : int { kAlways = 0 };

// Appends the ops that compute guards to the region that is being built.
class Conditions {
 public:
  explicit Conditions(Program& program);

  Region& region() const { return *scopes_.back().region; }
  // Guards made between these two are not used afterwards.
  void EnterRegion(Region& region) { scopes_.push_back({&region}); }
  void LeaveRegion() { scopes_.pop_back(); }

  Condition Both(Condition a, Condition b);
  Condition Either(Span<const Condition> options);
  // What is left to test of `condition` where `known` holds.
  Condition Given(Condition condition, Condition known);
  // One condition for each way. The selector is alive under `reached`.
  std::vector<Condition> Branch(Condition reached, Value* selector, BranchMode mode, int ways, const std::string& name);
  // That `guard` is true. It is read only where `readable` holds.
  Condition Of(Value* guard, Condition readable = Condition::kAlways);
  // Whether exactly one of the two always holds.
  bool AreOpposite(Condition a, Condition b) const;

  // Null for kAlways.
  Value* Guard(Condition condition);
  // The same as an operand, which is never null.
  Value* Truth(Condition condition) { return condition == Condition::kAlways ? program_.Bool(true) : Guard(condition); }

 private:
  using Outcomes = std::vector<int>;  // Sorted.
  struct Outcome {
    Value* guard;
    Condition implied;  // All that a true guard implies, this outcome included.
  };
  struct Scope {
    Region* region;
    std::map<Condition, Value*> guards;
    std::map<std::tuple<Condition, int, BranchMode, int>, std::vector<Condition>> branches;
  };

  const Outcomes& OutcomesOf(Condition condition) const { return *conditions_[static_cast<int>(condition)]; }
  Condition Intern(Outcomes outcomes);
  Condition AddOutcome(Value* guard, Condition implied);
  bool CoverBranch(Span<const Outcomes> rests) const;
  Value* AddLogic(Op::Kind kind, Span<Value* const> inputs);

  Program& program_;
  std::vector<Outcome> outcomes_;
  std::map<Outcomes, Condition> interned_;
  std::vector<const Outcomes*> conditions_;
  std::vector<Scope> scopes_;
};

}  // namespace runnel::ir
