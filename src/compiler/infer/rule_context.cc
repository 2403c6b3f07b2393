#include "compiler/infer/rule_context.h"

#include <algorithm>
#include <memory>

namespace runnel::ir {
namespace {

// Inputs are facts, and outputs go to `set`.
class FactsContext final : public ShapeContext {
 public:
  FactsContext(const OpInstance& op, FunctionRef<const Facts&(int)> input, FunctionRef<void(int, const Shape&)> set)
      : op_(op), input_(input), set_(set) {}

  std::string_view op() const override { return op_.record->name; }
  std::string_view node_name() const override { return op_.name; }
  const Attrs& attrs() const override { return op_.attrs; }
  int num_inputs() const override { return static_cast<int>(op_.input_types.size()); }
  int num_outputs() const override { return static_cast<int>(op_.output_types.size()); }
  DataType input_type(int i) const override { return op_.input_types.at(i); }
  DataType output_type(int i) const override { return op_.output_types.at(i); }
  const Shape& input(int i) const override { return IsRefType(input_type(i)) ? unknown_ : input_(i).shape; }
  const Tensor* value(int i) override {
    const std::optional<Tensor>& constant = input_(i).constant;
    return !IsRefType(input_type(i)) && constant && constant->IsInitialized() ? &*constant : nullptr;
  }
  std::optional<Dims> partial_ints(int i) override {
    if (IsRefType(input_type(i)) || input_(i).elements == nullptr) return ShapeContext::partial_ints(i);
    Dims ints;
    for (const std::optional<Size>& size : *input_(i).elements)
      ints.push_back(size && size->is_constant() ? size->constant() : kUnknownInt);
    return ints;
  }
  void set_output(int i, const Shape& shape) override {
    if (!IsRefType(output_type(i))) set_(i, shape);
  }

 private:
  const OpInstance& op_;
  const FunctionRef<const Facts&(int)> input_;
  const FunctionRef<void(int, const Shape&)> set_;
  const Shape unknown_;
};

// A copy of what a rule may look at, which outlives the program.
struct Recipe {
  // kUnknownDim if the rule leaves it open.
  int64_t Dimension(int output, int axis, FunctionRef<int64_t(int)> value_of) const {
    const auto evaluate = [&](const Extents& sizes) {
      Dims ints;
      for (const Size& size : sizes) ints.push_back(size.Evaluate(value_of));
      return ints;
    };
    std::vector<Facts> concrete(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorShape shape(evaluate(inputs[i].dims()));
      concrete[i] = {.shape = shape, .constant = inputs[i].constant};
      if (inputs[i].elements != nullptr)
        concrete[i].constant = IntVector(evaluate(*Complete(*inputs[i].elements)), op.input_types[i]).Reshaped(shape);
    }
    int64_t dimension = kUnknownDim;
    const auto input = [&](int i) -> const Facts& { return concrete.at(i); };
    const auto set = [&](int i, const Shape& shape) {
      dimension = i == output && axis < shape.rank() ? shape[axis] : dimension;
    };
    FactsContext context(op, input, set);
    op.record->shape(context);
    return dimension;
  }

  OpInstance op;
  std::vector<Facts> inputs;
};

}  // namespace

void RunShapeRule(Op& op) {
  if (op.record->shape == nullptr) return;
  const auto input = [&](int i) -> const Facts& { return *op.inputs.at(i); };
  const auto set = [&](int i, const Shape& shape) { op.outputs.at(i)->shape = shape; };
  FactsContext context(op, input, set);
  op.record->shape(context);
}

std::optional<SizeConditions::Formula> FormulaOf(const Op& op, int output, int axis, const Symbols& symbols) {
  // Larger constants are weights, which no rule reads. Ops with more ends would make this quadratic.
  constexpr int64_t kLargestKept = 256;
  constexpr size_t kMostEnds = 16;
  if (op.record->shape == nullptr || op.inputs.size() + op.outputs.size() > kMostEnds) return std::nullopt;
  const auto are_known = [&](const std::optional<Extents>& sizes) {
    return sizes && std::ranges::all_of(*sizes, [&](const Size& size) { return symbols.IsKnown(size); });
  };
  const auto recipe = std::make_shared<Recipe>(Recipe{op, {}});
  for (const Value* input : op.inputs) {
    if (input->shape.unknown_rank() || !are_known(input->open_dims)) return std::nullopt;
    Facts& kept = recipe->inputs.emplace_back(Facts{.shape = input->shape, .open_dims = input->open_dims});
    if (DataTypeCanUseMemcpy(input->type) && input->shape.num_elements() <= kLargestKept)
      kept.constant = input->constant;
    if (input->elements != nullptr && are_known(Complete(*input->elements))) kept.elements = input->elements;
  }
  const auto formula = [recipe, output, axis](FunctionRef<int64_t(int)> value_of) {
    int64_t dimension = 0;
    return CatchBadInput([&] { dimension = recipe->Dimension(output, axis, value_of); }).ok() ? dimension : kUnknownInt;
  };
  const auto in_example = [&](int symbol) { return symbols.InExample(Size::Symbol(symbol)); };
  return formula(in_example) != kUnknownDim ? std::optional<SizeConditions::Formula>(formula) : std::nullopt;
}

}  // namespace runnel::ir
