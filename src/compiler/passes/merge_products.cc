// Makes one product of the small ones that share their left side, as the projections of attention and the gates of a
// recurrent cell do. Large ones stay apart: starting each costs next to nothing, and joining copies their weights.
//
//   x A + a, x B + b -> Split(x Concat(A, B) + Concat(a, b))

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/bind/weights.h"
#include "compiler/passes/loops.h"
#include "compiler/passes/passes.h"

namespace runnel::ir {
namespace {

// About 50 microseconds on one core, where starting a product on several takes about one.
constexpr double kMostMultiplications = 1 << 21;

bool IsSmallProduct(const Op& op) {
  if (!IsPlainProduct(op) || op.keep || !IsSteadyFloats(op.inputs[0]) || op.inputs[0]->is_constant()) return false;
  // Reading the weights costs as much as a few more rows.
  return (Typical(op.output()->dim(0)) + 4) * Typical(op.inputs[1]->count()) <= kMostMultiplications;
}

const Value* BeforeReshape(const Value* value) {
  return value->from<Reshape>() != nullptr ? value->producer->inputs[0] : value;
}

// The op that adds a constant to each column of a product, with only reshapes between; or null.
Op* BiasAfter(const Op& product) {
  const Value* value = product.output();
  Op* user = FusableUser(value);
  for (; user != nullptr && user->as<Reshape>() != nullptr; user = FusableUser(value)) value = user->output();
  if (BinaryOf(user) != simd::Binary::kAdd || !SameDims(*user->output(), *value)) return nullptr;
  const Value* bias = OtherInput(user, value);
  return bias->is_constant() && SpansRow(bias, value, product.output()->shape[-1]) ? user : nullptr;
}

// Apart, each product applies its ReLU while its sums are in registers. Merged, that would take another step.
bool IsRectified(const Op& product) {
  const Op* bias = BiasAfter(product);
  return UnaryOf(FusableUser((bias != nullptr ? bias : &product)->output())) == simd::Unary::kRelu;
}

void Merge(Rewriter& rewriter, const std::vector<Op*>& products) {
  Builder b(rewriter, products[0]);
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  std::vector<Op*> ends;
  Dims widths;
  for (Op* product : products) {
    weights.push_back(product->inputs[1]);
    widths.push_back(weights.back()->shape[1]);
    Op* add = BiasAfter(*product);
    ends.push_back(add != nullptr ? add : product);
    biases.push_back(add != nullptr ? b.Reshaped(add->inputs[add->inputs[1]->is_constant() ? 1 : 0], {widths.back()})
                                    : rewriter.Constant(Zeros(DT_FLOAT, {widths.back()})));
  }
  Value* merged = b.Product(products[0]->inputs[0], JoinWeights(b, weights));
  Rewriter::Credit(merged->producer, products);
  if (ends != products) merged = b.Mapped(simd::Binary::kAdd, merged, b.Concatenated(biases, 0));
  std::vector<Value*> parts = b.Split(merged, 1, widths);
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = Builder(rewriter, ends[i]).Reshaped(parts[i], ends[i]->output()->dims());
  for (size_t i = 0; i < parts.size(); ++i) rewriter.Forward(ends[i], parts[i]);
}

}  // namespace

void MergeProducts(Rewriter& rewriter) {
  // By left side, depth, region and guard, in the order in which they first occur.
  std::map<std::tuple<const Value*, int64_t, const Region*, const Value*>, size_t> indices;
  std::vector<std::vector<Op*>> groups;
  for (Op* op : rewriter.program().Ops()) {
    if (!IsSmallProduct(*op) || IsRectified(*op)) continue;
    const auto [entry, fresh] = indices.try_emplace(
        {BeforeReshape(op->inputs[0]), op->inputs[1]->shape[0], op->region, op->guard}, groups.size());
    if (fresh) groups.emplace_back();
    groups[entry->second].push_back(op);
  }
  for (const std::vector<Op*>& group : groups) {
    if (group.size() > 1) Merge(rewriter, group);
  }
}

}  // namespace runnel::ir
