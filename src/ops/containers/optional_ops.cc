// Optionals, in which a branch of a conditional passes values to its gradient.

#include <utility>

#include "base/objects.h"
#include "graph/stored_variant.h"
#include "ops/containers/tuples.h"
#include "ops/state/accumulate.h"

namespace runnel {
namespace {

struct Optional final : VariantValue {
  std::string_view TypeName() const override { return "tensorflow::data::Optional"; }

  std::shared_ptr<VariantValue> ZerosLike() const override {
    auto zeros = std::make_shared<Optional>();
    for (const Tensor& component : value) zeros->value.push_back(ZerosLikeValue(component));
    return zeros;
  }

  std::shared_ptr<VariantValue> Add(const VariantValue& other) const override {
    const auto* addend = dynamic_cast<const Optional*>(&other);
    if (addend == nullptr) Reject("cannot add a {} to an optional", other.TypeName());
    Require(value.size() == addend->value.size(), "cannot add optionals of {} and of {} components", value.size(),
            addend->value.size());
    auto sum = std::make_shared<Optional>();
    for (size_t i = 0; i < value.size(); ++i) sum->value.push_back(SumOfValues(value[i], addend->value[i]));
    return sum;
  }

  Tuple value;  // Empty for none.
};

// The metadata is one byte: whether there is a value.
StoredVariant Encode(const VariantValue& optional) {
  const Tuple& value = static_cast<const Optional&>(optional).value;
  return {std::string(1, value.empty() ? '\0' : '\1'), value};
}

std::shared_ptr<VariantValue> Decode(StoredVariant stored) {
  Require(stored.metadata.size() == 1, "the serialized optional is damaged");
  auto optional = std::make_shared<Optional>();
  if (stored.metadata[0] != 0) optional->value = std::move(stored.tensors);
  return optional;
}

const VariantCodec kCodec("tensorflow::data::Optional", Encode, Decode);

const Tuple& ValueOfInput(KernelContext& k) {
  return VariantOf<Optional>(k.input(0).item<Variant>(), "optional").value;
}

void FromValueShape(ShapeContext& c) {
  std::vector<HandleShape> components(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) components[i] = {BaseType(c.input_type(i)), c.input(i)};
  c.set_output(0, TensorShape());
  c.set_handle(0, std::move(components));
}

void FromValue(KernelContext& k) { k.set_output(0, OptionalTensor(InputTuple(k, 0))); }

void FromValueGradient(GradientContext& g) {
  const std::vector<Expr> gradients = g.Ops(
      "OptionalGetValue", {g.grad()},
      {{"output_types", g.attrs().Types("Toutput_types")}, {"output_shapes", std::vector<Shape>(g.num_inputs())}});
  for (int i = 0; i < g.num_inputs(); ++i) g.set(i, gradients[i]);
}

void HasValue(KernelContext& k) { *k.output(0).base<bool>() = !ValueOfInput(k).empty(); }

void GetValue(KernelContext& k) {
  Require(!ValueOfInput(k).empty(), "the optional has no value");
  SetOutputTuple(k, 0, ValueOfInput(k));
}

void GetValueGradient(GradientContext& g) {
  std::vector<Expr> gradients(g.num_outputs());
  for (int i = 0; i < g.num_outputs(); ++i) gradients[i] = g.grad(i);
  g.set(0, g.Op("OptionalFromValue", {gradients}));
}

const OpRecord kOps[] = {
    {.name = "OptionalNone", .shape = ScalarShapes, .run = FromValue},
    {.name = "OptionalFromValue", .shape = FromValueShape, .run = FromValue, .gradient = FromValueGradient},
    {.name = "OptionalHasValue", .shape = ScalarShapes, .run = HasValue},
    {.name = "OptionalGetValue", .shape = OutputShapesFromAttr, .run = GetValue, .gradient = GetValueGradient},
};
const OpFamily kFamily(kOps);

}  // namespace

Tensor OptionalTensor(Tuple value) {
  auto optional = std::make_shared<Optional>();
  optional->value = std::move(value);
  return VariantTensor(std::move(optional));
}

}  // namespace runnel
