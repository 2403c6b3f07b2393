#include "compiler/bind/weights.h"

#include <algorithm>

#include "ops/contraction/weights.h"
#include "ops/stored_weight.h"

namespace runnel::ir {
namespace {

void CopyColumns(const Tensor& stand_in, int64_t first, int64_t width, Tensor& to) {
  const Tensor from = PlainValue(stand_in);
  for (int64_t row = 0; row < from.dim_size(0); ++row)
    std::copy_n(from.base<float>() + row * from.dim_size(1) + first, width, to.base<float>() + row * width);
}

}  // namespace

Value* JoinWeights(Builder& builder, Span<Value* const> parts) {
  // Found first: a reference variable that is overwritten while it is copied is then another weight than these.
  std::vector<std::shared_ptr<StoredWeight>> weights;
  for (const Value* part : parts) weights.push_back(StoredWeight::Of(*part->constant));
  Value* joined = builder.Concatenated(parts, 1);
  const std::shared_ptr<StoredWeight> whole = joined->is_constant() ? StoredWeight::Of(*joined->constant) : nullptr;
  if (whole == nullptr || std::ranges::count(weights, whole) > 0) return joined;
  const Tensor stand_in = whole->StandIn(joined->constant->shape());
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); first += parts[i++]->shape[1]) {
    if (weights[i] == nullptr) continue;
    weights[i]->SetRebuild([whole, stand_in, first, width = parts[i]->shape[1]](Tensor& to) {
      CopyColumns(stand_in, first, width, to);
      whole->Shed();
    });
  }
  return joined;
}

void StoreWeights(Program& program) {
  const auto only_packs = [](const Use& use) { return TakesStandIn(*use.op, use.input); };
  std::vector<std::shared_ptr<StoredWeight>> weights;
  for (Value& value : program.values()) {
    if (!value.is_constant()) continue;
    const std::shared_ptr<StoredWeight> weight = StoredWeight::Of(*value.constant);
    if (weight != nullptr) weights.push_back(weight);
    if (value.uses.empty()) {
      value.constant.reset();
    } else if (weight != nullptr) {
      value.constant = std::ranges::all_of(value.uses, only_packs) ? weight->StandIn(value.constant->shape())
                                                                   : PlainValue(*value.constant);
    }
  }
  for (const std::shared_ptr<StoredWeight>& weight : weights) weight->Shed();
}

}  // namespace runnel::ir
