// Makes one product of the small ones that share their left side, as the projections of attention and the gates of a
// recurrent cell do. Large ones stay apart: starting each costs next to nothing, and joining copies their weights.

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/pass.h"
#include "compiler/passes/loops.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

// About 50 microseconds on one core, where starting a product on several takes about one.
constexpr int64_t kMostMultiplications = int64_t{1} << 21;

bool IsSmallProduct(const Op& op) {
  if (!IsPlainProduct(op) || op.keep || !IsSteadyFloats(op.inputs[0])) return false;
  const Value* weights = op.inputs[1];
  // Reading the weights costs as much as a few more rows.
  return (op.output()->shape.num_elements() + 4 * weights->shape[1]) <= kMostMultiplications / weights->shape[0];
}

const Value* BeforeReshape(const Value* value) {
  const Op* reshape = value->made_by("Reshape");
  return reshape != nullptr ? reshape->inputs[0] : value;
}

// The op that adds a constant to each column of a product, with only reshapes between; or null.
Op* BiasAfter(const Op& product) {
  const Value* value = product.output();
  Op* user = FusableUser(value);
  for (; user != nullptr && user->has(kView); user = FusableUser(value)) value = user->output();
  if (user == nullptr || !IsAddition(user) || !IsFixedFloats(value) || user->output()->shape != value->shape)
    return nullptr;
  const Value* bias = OtherInput(user, value);
  return bias->is_constant() && SpansRow(bias->shape, value->shape, product.output()->shape[-1]) ? user : nullptr;
}

void Merge(Rewriter& rewriter, const std::vector<Op*>& products) {
  Op* first = products[0];
  Value* last_axis = rewriter.Constant(Tensor(-1));
  const auto concatenate = [&](std::vector<Value*> parts) {
    parts.push_back(last_axis);
    return rewriter.Add(first, "ConcatV2", parts, {{"N", products.size()}});
  };
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  std::vector<Op*> ends;
  Dims widths;
  for (Op* product : products) {
    weights.push_back(product->inputs[1]);
    widths.push_back(weights.back()->shape[1]);
    Op* add = BiasAfter(*product);
    ends.push_back(add != nullptr ? add : product);
    biases.push_back(add != nullptr
                         ? rewriter.Reshaped(first, add->inputs[add->inputs[1]->is_constant() ? 1 : 0], {widths.back()})
                         : rewriter.Constant(Zeros(DT_FLOAT, {widths.back()})));
  }
  Value* merged = rewriter.Add(first, "MatMul", {first->inputs[0], concatenate(weights)});
  for (size_t i = 1; i < products.size(); ++i) merged->producer->fused_nodes.push_back(products[i]->name);
  if (ends != products) merged = rewriter.Add(first, "BiasAdd", {merged, concatenate(biases)});
  std::vector<Value*> parts =
      rewriter
          .AddOp(first, "SplitV", {merged, rewriter.Ints(widths), last_axis}, {{"num_split", products.size()}},
                 std::vector<DataType>(products.size(), DT_FLOAT))
          ->outputs;
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = rewriter.Reshaped(first, parts[i], ends[i]->output()->shape);
  for (size_t i = 0; i < parts.size(); ++i) rewriter.Forward(ends[i], parts[i]);
}

void Run(Rewriter& rewriter) {
  // By left side, depth, region and guard, in the order in which they first occur.
  std::map<std::tuple<const Value*, int64_t, const Region*, const Value*>, size_t> indices;
  std::vector<std::vector<Op*>> groups;
  for (Op* op : rewriter.program().Ops()) {
    if (!IsSmallProduct(*op) || op->inputs[0]->is_constant()) continue;
    const auto [entry, fresh] = indices.try_emplace(
        {BeforeReshape(op->inputs[0]), op->inputs[1]->shape[0], op->region, op->guard}, groups.size());
    if (fresh) groups.emplace_back();
    groups[entry->second].push_back(op);
  }
  for (const std::vector<Op*>& group : groups) {
    if (group.size() > 1) Merge(rewriter, group);
  }
}

const Pass kPass("merge_products", Stage::kPatterns, Run);

}  // namespace
}  // namespace runnel::ir
