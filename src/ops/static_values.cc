#include "ops/static_values.h"

#include <algorithm>

#include "graph/attr_conversion.h"
#include "graph/op_kinds.h"
#include "ops/evaluate.h"
#include "ops/moved_elements.h"
#include "ops/op.h"
#include "runnel/graph.h"

namespace runnel {
namespace {

bool IsIndexType(DataType type) { return type == DT_INT32 || type == DT_INT64; }

// Some elements of these may be unknown.
MovedInputs MovedInputsOf(const Node& node) {
  const bool has_ints = IsIndexType(node.input_type(0)) && IsIndexType(node.output_type(0));
  return has_ints ? MovedInputs::Of(node.type_string(), node.num_inputs(), true) : MovedInputs();
}

bool ReadsOnlyShapes(const Node& node) {
  const OpRecord* record = FindOpRecord(node.type_string());
  return record != nullptr && (record->flags & kShapeOnly) != 0;
}

OutputTensor SourceOf(const Node& node, int input) {
  OutputTensor source;
  ThrowIfError(node.input_tensor(input, &source));
  return source;
}

std::vector<Tensor> Run(const Node& node, Span<const Tensor> inputs, Span<const DataType> output_types) {
  return EvaluateOp(node.type_string(), DecodeAttrs(node.def(), node.op_def()), inputs, output_types);
}

}  // namespace

const Tensor* StaticValues::Exact(OutputTensor output) {
  const Result& result = Solve(*output.node);
  return !result.partial && output.index < result.outputs.size() ? &result.outputs[output.index] : nullptr;
}

const Tensor* StaticValues::Partial(OutputTensor output) {
  const Result& result = Solve(*output.node);
  return result.partial && output.index < result.outputs.size() ? &result.outputs[output.index] : nullptr;
}

const StaticValues::Result& StaticValues::Solve(const Node& root) try {
  std::vector<std::pair<const Node*, int>> stack;
  // A node counts as unknown while it is on the stack, which ends cycles.
  const auto visit = [&](const Node& node) {
    if (results_.try_emplace(node.id()).second && IsWorthTrying(node)) stack.emplace_back(&node, 0);
  };
  visit(root);
  while (!stack.empty()) {
    const Node& node = *stack.back().first;
    const int input = stack.back().second++;
    if (input > 0 && !MovedInputsOf(node).Has(input - 1) && InputValue(node, input - 1, false) == nullptr) {
      stack.pop_back();  // The other inputs no longer matter.
    } else if (input < node.num_inputs() && !ReadsOnlyShapes(node)) {
      if (const Edge* edge = node.FindInputEdge(input)) visit(*edge->src());
    } else {
      stack.pop_back();
      CatchBadInput([&] { results_[node.id()] = Evaluate(node); }).IgnoreError();
    }
  }
  return results_[root.id()];
} catch (...) {
  // Memory has run out, and the nodes that were under way must not stay unknown.
  results_.clear();
  throw;
}

const Tensor* StaticValues::InputValue(const Node& node, int input, bool partial) const {
  const Edge* edge = node.FindInputEdge(input);
  const auto found = edge == nullptr ? results_.end() : results_.find(edge->src()->id());
  if (found == results_.end() || found->second.partial != partial) return nullptr;
  const std::vector<Tensor>& outputs = found->second.outputs;
  return edge->src_output() < outputs.size() ? &outputs[edge->src_output()] : nullptr;
}

bool StaticValues::IsWorthTrying(const Node& node) const {
  for (int i = 0; i < node.num_outputs(); ++i) {
    const DataType type = node.output_type(i);
    if (!DataTypeCanUseMemcpy(type) && type != DT_STRING) return false;
    if (shape_of_({const_cast<Node*>(&node), i}).num_elements() > max_elements_) return false;
  }
  if (node.IsConstant()) return true;
  const OpRecord* record = FindOpRecord(node.type_string());
  // A placeholder's default may be replaced by a feed.
  return record != nullptr && record->has_kernel() && (record->flags & kStateful) == 0 &&
         !node.op_def().is_stateful() && !node.IsControlFlow() && !IsPlaceholderOp(node.type_string());
}

StaticValues::Result StaticValues::Evaluate(const Node& node) const {
  if (node.IsConstant()) {
    Tensor value;
    ThrowIfError(GetNodeAttr(node.attrs(), "value", &value));
    return value.dtype() == node.output_type(0) ? Result{{value}} : Result();
  }
  if (ReadsOnlyShapes(node)) return EvaluateOnShapes(node);
  std::vector<Tensor> inputs;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Tensor* value = InputValue(node, i, false);
    if (value == nullptr) return EvaluatePartly(node);
    inputs.push_back(*value);
  }
  return {Run(node, inputs, node.output_types())};
}

StaticValues::Result StaticValues::EvaluateOnShapes(const Node& node) const {
  std::vector<Shape> shapes;
  for (int i = 0; i < node.num_inputs(); ++i) shapes.push_back(shape_of_(SourceOf(node, i)));
  if (std::ranges::any_of(shapes, &Shape::unknown_rank)) return {};
  if (node.type_string() == "Rank") return {{Tensor(shapes[0].rank())}};
  if (std::ranges::all_of(shapes, &Shape::IsFullyDefined)) {
    std::vector<Tensor> hollow;
    for (int i = 0; i < node.num_inputs(); ++i)
      hollow.emplace_back(BaseType(node.input_type(i)), TensorShape::From(shapes[i]), nullptr, nullptr);
    return {Run(node, hollow, node.output_types())};
  }
  if (node.type_string() != "Shape" && node.type_string() != "ShapeN") return {};
  Result result{.partial = true};
  for (const Shape& shape : shapes) {
    Dims sizes = shape.dim_sizes();
    std::ranges::replace(sizes, kUnknownDim, kUnknownInt);
    result.outputs.push_back(IntVector(sizes, DT_INT64));
  }
  return result;
}

StaticValues::Result StaticValues::EvaluatePartly(const Node& node) const {
  const MovedInputs moved = MovedInputsOf(node);
  std::vector<PartlyKnown<int64_t>> inputs;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Shape& shape = shape_of_(SourceOf(node, i));
    const Tensor* known = InputValue(node, i, false);
    if (known == nullptr && moved.Has(i)) known = InputValue(node, i, true);
    if (known != nullptr && !moved.Has(i)) {
      inputs.push_back({.value = *known});
    } else if (known != nullptr) {
      const Dims ints = IntsOf(*known);
      inputs.push_back({{ints.begin(), ints.end()}, Tensor(node.input_type(i), known->shape())});
    } else if (moved.Has(i) && shape.IsFullyDefined() && shape.num_elements() <= Shape::MaxDimensions()) {
      inputs.push_back(
          {std::vector(shape.num_elements(), kUnknownInt), Tensor(node.input_type(i), TensorShape::From(shape))});
    } else {
      return {};
    }
  }
  Result result;
  const auto run = [&](Span<const Tensor> stand_ins) { return Run(node, stand_ins, node.output_types()); };
  for (const auto& [elements, value] : MoveElements(moved, inputs, run)) {
    result.outputs.push_back(IntVector(elements, DT_INT64).Reshaped(value.shape()));
    result.partial = result.partial || std::ranges::count(elements, kUnknownInt) > 0;
  }
  for (Tensor& output : result.outputs) output = CastTo(output, result.partial ? DT_INT64 : node.output_type(0));
  return result;
}

}  // namespace runnel
