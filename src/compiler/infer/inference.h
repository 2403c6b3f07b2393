#pragma once

// Works out the facts of values, and has each op lowered, without changing what the program computes.

#include <unordered_map>

#include "compiler/ir/symbols.h"

namespace runnel::ir {

// Shapes that variables are assumed to keep, by variable.
using VariableShapes = std::unordered_map<const Resource*, Shape>;

// Which output of a kBranch is true, given its "mode" and its selector.
enum class BranchMode : int64_t { kBool, kTruthy, kIndex };
int ChosenBranch(BranchMode mode, const Tensor& selector, int ways);

// The resource of a constant handle, or null.
const std::shared_ptr<Resource>* KnownResource(const Value& handle);

class Inference {
 public:
  // `feed_shapes` are what the plan requires of its feeds. Their unknown dimensions become symbols.
  Inference(Span<const Shape> feed_shapes, Span<const Tensor* const> example, KernelEnvironment& of)
      : environment(of), symbols(example), feed_shapes_(feed_shapes) {}

  void InferAll(Program& program);
  // An op whose rule or kernel fails here is left unknown: it fails in its place, if it ever runs. Constants grow less
  // under a guard, unless the op is `wanted`.
  void Infer(Op& op, bool wanted = false);

  KernelEnvironment& environment;
  Symbols symbols;
  VariableShapes variable_shapes;

 private:
  void InferKernel(Op& op, bool wanted);
  // Gives an output these dimensions, and a symbol for each that is unknown. Returns whether none was.
  bool SetOutline(Value& value, const Outline& outline, const Op* by_rule_of = nullptr);
  // What holds for a value that is one or the other, before `op`. Constants do not survive.
  struct Joined;
  Joined Join(const Joined& a, const Value& b, const Op& op) const;
  void Adopt(Value& value, const Joined& joined);
  void InferMerge(Op& op);
  void InferLoop(Op& loop);

  const Span<const Shape> feed_shapes_;
  int loop_depth_ = 0;
};

// Facts without symbols of their own.
struct Inference::Joined {
  bool operator==(const Joined&) const = default;

  bool never = true;
  bool aliases_variable = false;
  Outline outline;
  std::optional<ListFacts> list;
};

}  // namespace runnel::ir
