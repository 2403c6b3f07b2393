#pragma once

// From an op to the core op that it is, and to the sizes of its outputs. This folder and the importer are the only
// places in the compiler that know TensorFlow's ops by name.
//
// A rule runs after the op's own shape rule has accepted what is known of the inputs, so it need not check constants
// again. An op without one still gets the right sizes, as symbols of its own.

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/infer/inference.h"

namespace runnel::ir {

class Lowering {
 public:
  Lowering(Op& of, Inference& in) : op(of), symbols(in.symbols), inference(in) {}

  // Sets the op's core, and its outputs' list facts.
  void Run();
  // For a pure op whose outputs have their shapes: works out the integers that follow from sizes.
  void FollowElements();
  Outline outline(int output) const { return output < std::ssize(outlines_) ? outlines_[output] : std::nullopt; }

  // What follows is for the rules.
  const Value& in(int i) const { return *op.inputs[i]; }
  bool gives_floats() const { return op.output()->type == DT_FLOAT; }
  // The elements of a short input of integers: as far as they are known, all as sizes, or all as constants.
  std::optional<Partial> elements(int i) const { return ElementsOf(in(i).type, in(i)); }
  std::optional<Extents> sizes(int i) const;
  std::optional<Dims> ints(int i) const;

  void Give(const Extents& dims, int output = 0);
  void Give(Outline outline, int output = 0);
  // Takes effect unless something has been doubted.
  void Is(Core core) { core_ = std::move(core); }
  // Says that the op may refuse its sizes, or that they do not show what it does.
  void Doubt() { is_sure_ = false; }
  // The same for an op that is a core op nonetheless, because what it is fused into refuses them too.
  void MayRefuse() { op.may_refuse = true; }

  // Two sizes that the op needs to be equal. It is doubted until they have one form, which passes rely on.
  Size Same(const Size& a, const Size& b);
  // These doubt the op unless a == b, or a >= b.
  void NeedEqual(const Size& a, const Size& b);
  bool NeedAtLeast(const Size& a, const Size& b);
  Partial Broadcast(const Partial& a, const Extents& b);

  Op& op;
  Symbols& symbols;
  Inference& inference;

 private:
  std::optional<Size> BroadcastSizes(const Size& a, const Size& b);

  std::vector<Outline> outlines_;
  std::optional<Core> core_;
  bool is_sure_ = true;
};

struct LoweringRule {
  std::string_view op;
  void (*lower)(Lowering&);
  // Otherwise it runs only where the rank of every input is known.
  bool takes_any_rank = false;
};

// Each in the file of that name.
Span<const LoweringRule> ArithmeticRules();
Span<const LoweringRule> LayerRules();
Span<const LoweringRule> ListRules();
Span<const LoweringRule> MoveRules();
Span<const LoweringRule> VariableRules();
Span<const LoweringRule> XlaRules();

// The rules for the ops that passes make and others match.
void LowerCoreMap(Lowering& l);
void LowerCoreConv(Lowering& l);
// The rule of any op that has a vector function.
void LowerVectorFunction(Lowering& l);

// Whether output 0 is the very memory of a reference variable.
bool GivesVariablesMemory(const Op& op);

}  // namespace runnel::ir
