#include "compiler/lower/lowering.h"

#include <algorithm>
#include <unordered_map>

#include "ops/math/elementwise.h"

namespace runnel::ir {
namespace {

void LowerUnchanged(Lowering& l) { l.Give(l.in(0).dims()); }
void LowerBroadcast(Lowering& l) { l.Give(l.Broadcast(AsPartial(l.in(0).dims()), l.in(1).dims())); }

void LowerItem(Lowering& l) {
  const Extents items = l.in(0).dims();
  l.Give(Extents(items.begin() + 1, items.end()));
  l.Is(Item());
}

void LowerNorm(Lowering& l) {
  l.Give(l.in(0).dims());
  l.Is(Norm{CoreOf<NormOp>(l.op.attrs)});
}

void LowerSizes(Lowering& l) { l.Is(Sizes()); }

using Rules = std::unordered_map<const OpRecord*, LoweringRule>;

Rules AllRules() {
  Rules rules = {{&kMapRecord, {"", LowerCoreMap}},
                 {&kItemRecord, {"", LowerItem}},
                 {&kNormRecord, {"", LowerNorm}},
                 {&kSizesRecord, {"", LowerSizes}}};
  using enum ConvOp::Kind;
  for (const ConvOp::Kind kind : {kPlain, kDepthwise, kTransposed}) rules[&ConvRecord(kind)] = {"", LowerCoreConv};
  for (const auto& family : {ArithmeticRules(), LayerRules(), ListRules(), MoveRules(), VariableRules(), XlaRules()}) {
    for (const LoweringRule& rule : family) {
      const OpRecord* record = FindOpRecord(rule.op);
      if (record == nullptr) Fail(StatusCode::kInternal, "there is a lowering for {}, which has no record", rule.op);
      rules[record] = rule;
    }
  }
  return rules;
}

// Most ops without a rule of their own say enough by the shape rule that they have.
LoweringRule RuleOf(const OpRecord& record) {
  // Never destroyed, since a host's threads may still run sessions while it exits.
  static const Rules& rules = *new Rules(AllRules());
  if (const auto found = rules.find(&record); found != rules.end()) return found->second;
  const VectorFunction function = VectorFunctionOf(record.name);
  if (function.unary != simd::Unary::kNone || function.binary != simd::Binary::kNone) return {"", LowerVectorFunction};
  if (record.shape == UnchangedShape || record.shape == MatchingShape || record.shape == SameSizeShape)
    return {"", LowerUnchanged};
  return {"", record.shape == BroadcastShape ? LowerBroadcast : nullptr};
}

}  // namespace

void Lowering::Run() {
  const LoweringRule rule = RuleOf(*op.record);
  if (rule.lower == nullptr || op.outputs.empty()) return;
  // A reference has the shape of its handle.
  const bool are_ranked =
      std::ranges::none_of(op.inputs, [](const Value* input) { return input->shape.unknown_rank(); }) &&
      std::ranges::none_of(op.input_types, IsRefType);
  if (!are_ranked && !rule.takes_any_rank) return;
  rule.lower(*this);
  if (!is_sure_ && op.is_pure() && op.output()->type != DT_VARIANT) MayRefuse();
  if (core_ && is_sure_ && op.is_pure()) op.core = std::make_shared<const Core>(std::move(*core_));
}

std::optional<Extents> Lowering::sizes(int i) const {
  const std::optional<Partial> all = elements(i);
  return all ? Complete(*all) : std::nullopt;
}

std::optional<Dims> Lowering::ints(int i) const {
  return in(i).is_constant() && DataTypeIsInteger(in(i).type) ? std::optional(IntsOf(*in(i).constant)) : std::nullopt;
}

void Lowering::Give(const Extents& dims, int output) {
  if (!op.outputs[output]->shape.IsFullyDefined()) Give(AsPartial(dims), output);
}

void Lowering::Give(Outline outline, int output) {
  outlines_.resize(op.outputs.size());
  outlines_[output] = std::move(outline);
}

Size Lowering::Same(const Size& a, const Size& b) {
  if (a == b) return a;
  // If they are found equal, the next round of inference gives them one form.
  Doubt();
  const auto [simpler, other] = std::minmax(a, b);
  // Few requests can give one product, so taking its factors for granted makes few plans.
  const auto is_factor = [&, product = other](int symbol) {
    return product.ExactDiv(Size::Symbol(symbol)).has_value();
  };
  if (symbols.IsEqual(a, b) == true && simpler.is_constant() && simpler != 0 && other.AllSymbols(is_factor))
    symbols.PinSymbols(other);
  return simpler;
}

void Lowering::NeedEqual(const Size& a, const Size& b) {
  if (symbols.IsEqual(a, b) != true) Doubt();
}

bool Lowering::NeedAtLeast(const Size& a, const Size& b) {
  const bool holds = symbols.IsAtLeast(a, b) == true;
  if (!holds) Doubt();
  return holds;
}

std::optional<Size> Lowering::BroadcastSizes(const Size& a, const Size& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  Doubt();
  if (symbols.IsEqual(a, b) == true) return std::min(a, b);
  if (symbols.IsEqual(b, 1) == true || a.is_constant()) return a;
  if (symbols.IsEqual(a, 1) == true || b.is_constant()) return b;
  return std::nullopt;
}

Partial Lowering::Broadcast(const Partial& a, const Extents& b) {
  Partial result(std::max(a.size(), b.size()) - a.size(), Size(1));
  result.insert(result.end(), a.begin(), a.end());
  auto size = result.end() - std::ssize(b);
  for (const Size& other : b) {
    if (*size) *size = BroadcastSizes(**size, other);
    ++size;
  }
  return result;
}

}  // namespace runnel::ir
