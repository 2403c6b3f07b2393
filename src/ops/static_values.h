#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ops/shape_context.h"
#include "runnel/edge.h"

namespace runnel {

// Works out the values that follow from a graph's constants and known shapes, and remembers them. The pointers that it
// returns stay valid until Clear.
class StaticValues {
 public:
  using ShapeOf = std::function<const Shape&(OutputTensor)>;

  // Gives up on tensors of more than `max_elements`.
  StaticValues(ShapeOf shape_of, int64_t max_elements) : shape_of_(std::move(shape_of)), max_elements_(max_elements) {}

  // Null unless all of it is known.
  const Tensor* Exact(OutputTensor output);
  // An int64 tensor with kUnknownInt for what is not known. Null where all or nothing is.
  const Tensor* Partial(OutputTensor output);
  void Clear() { results_ = {}; }

 private:
  struct Result {
    std::vector<Tensor> outputs;  // Empty if nothing is known.
    bool partial = false;
  };

  const Result& Solve(const Node& root);
  // Null unless the node behind the input is solved and has this kind of result.
  const Tensor* InputValue(const Node& node, int input, bool partial) const;
  bool IsWorthTrying(const Node& node) const;
  Result Evaluate(const Node& node) const;
  Result EvaluateOnShapes(const Node& node) const;
  Result EvaluatePartly(const Node& node) const;

  ShapeOf shape_of_;
  int64_t max_elements_;
  std::unordered_map<int, Result> results_;  // By node id.
};

}  // namespace runnel
