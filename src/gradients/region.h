#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "gradients/custom.h"
#include "gradients/draft.h"

namespace runnel::gradients {

// What the regions of one differentiation share.
struct Work {
  FunctionLibraryDefinition& library;
  Draft draft;
  Tape tape;
  CustomGradients custom{library};
};

// The forward nodes of one frame of one body, as the backward pass has them: their values, the scopes in which they
// ran, and the gradients that have arrived at their outputs.
class Region {
 public:
  // How the values of a region get into the one around it.
  struct Link {
    Region* parent = nullptr;
    Extension* extension = nullptr;
    int way = 0;
    std::optional<Expr> iteration;  // Of a loop: the one that is being undone.
  };

  Region(Work& work, Body& body, Frame& frame, const Scope& scope, const Link& link);

  Work& work() const { return work_; }
  Draft& draft() const { return work_.draft; }
  Body& body() const { return body_; }
  Frame& frame() const { return frame_; }
  // Null for the outermost.
  Region* parent() const { return link_.parent; }

  // The value that a tensor had. Only for use under its condition.
  Expr See(OutputTensor tensor);
  Expr See(Saved* saved);
  // Says that a tensor is always `outer`, of the region around this one.
  void SetInvariant(OutputTensor tensor, OutputTensor outer) { invariants_[Key(tensor)] = outer; }
  const Scope& ScopeOf(Condition condition);

  // Adds a term, which counts under `condition`, to the gradient of a tensor that needs one.
  void Add(OutputTensor tensor, Expr term, Condition condition);
  // The gradient of a tensor under its own condition, once all its terms are in. Empty if there is none.
  std::optional<Expr> Total(OutputTensor tensor);
  // Zeros like the tensor, or like the value behind a resource, which is of `type`.
  Expr Zeros(const Scope& scope, OutputTensor tensor, DataType type) { return Zeros(scope, See(tensor), type); }
  Expr Zeros(const Scope& scope, Expr like, DataType type);
  Expr Sum(const Scope& scope, std::vector<Expr> terms);

 private:
  using TensorKey = std::pair<int, int>;
  struct Term {
    Expr value;
    Condition condition;
  };

  static TensorKey Key(OutputTensor tensor) { return {tensor.node->id(), tensor.index}; }
  Expr Fetch(OutputTensor tensor);
  const std::vector<const Scope*>& Ways(Condition around, int selector);
  // Replaces the terms that hang on the last choice beyond `own` with one that does not. False if none does.
  bool JoinLastChoice(OutputTensor tensor, Condition own, std::vector<Term>& terms);

  Work& work_;
  Body& body_;
  Frame& frame_;
  const Scope& scope_;
  const Link link_;
  const int depth_;
  std::map<TensorKey, Expr> seen_;
  std::map<TensorKey, OutputTensor> invariants_;
  std::map<TensorKey, std::vector<Term>> terms_;
  std::map<std::pair<Condition, int>, std::vector<const Scope*>> ways_;
  std::map<Condition, const Scope*> scopes_;
};

}  // namespace runnel::gradients
