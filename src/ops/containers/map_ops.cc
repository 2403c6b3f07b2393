// TensorMap: a value that maps tensors to tensors.

#include <map>
#include <string>
#include <utility>

#include "graph/stored_variant.h"
#include "ops/containers/items.h"
#include "ops/containers/tensor_list.h"
#include "ops/state/accumulate.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

constexpr std::string_view kWhat = "tensor map";

struct TensorMap final : VariantValue {
  struct Entry {
    Tensor key;
    Tensor value;
  };

  std::string_view TypeName() const override { return "tensorflow::TensorMap"; }
  // In a gradient, a missing key stands for zeros.
  std::shared_ptr<VariantValue> ZerosLike() const override { return std::make_shared<TensorMap>(); }

  std::shared_ptr<VariantValue> Add(const VariantValue& other) const override {
    const auto* addend = dynamic_cast<const TensorMap*>(&other);
    if (addend == nullptr) Reject("cannot add a {} to a tensor map", other.TypeName());
    auto sum = std::make_shared<TensorMap>(*this);
    for (const auto& [bytes, entry] : addend->entries) {
      const auto [place, added] = sum->entries.try_emplace(bytes, entry);
      if (!added) place->second.value = SumOfValues(place->second.value, entry.value);
    }
    return sum;
  }

  std::map<std::string, Entry> entries;  // By KeyBytes.
};

// The same only for equal keys.
std::string KeyBytes(const Tensor& key) {
  std::string bytes = Format("{}{}", key.dtype(), key.shape());
  if (key.dtype() == DT_STRING) {
    for (const tstring& text : key.values<tstring>()) bytes += Format("{}:{}", text.size(), text.view());
    return bytes;
  }
  Require(DataTypeCanUseMemcpy(key.dtype()), "a tensor map cannot have keys of type {}", key.dtype());
  return bytes.append(key.tensor_data());
}

// Keys and values in turn.
StoredVariant Encode(const VariantValue& map) {
  StoredVariant stored;
  for (const auto& [bytes, entry] : static_cast<const TensorMap&>(map).entries)
    stored.tensors.insert(stored.tensors.end(), {entry.key, entry.value});
  return stored;
}

std::shared_ptr<VariantValue> Decode(StoredVariant stored) {
  Require(stored.tensors.size() % 2 == 0, "the serialized tensor map is damaged");
  auto map = std::make_shared<TensorMap>();
  for (size_t i = 0; i < stored.tensors.size(); i += 2)
    map->entries[KeyBytes(stored.tensors[i])] = {stored.tensors[i], std::move(stored.tensors[i + 1])};
  return map;
}

const VariantCodec kCodec("tensorflow::TensorMap", Encode, Decode);

const TensorMap& MapInput(KernelContext& k) { return VariantOf<TensorMap>(k.input(0).item<Variant>(), kWhat); }

[[noreturn]] void FailMissing(const Tensor& key) { Reject("the map has no key {}", key.SummarizeValue(10)); }

void Empty(KernelContext& k) { k.set_output(0, VariantTensor(std::make_shared<TensorMap>())); }

void Size(KernelContext& k) { *k.output(0).base<int32_t>() = static_cast<int32_t>(MapInput(k).entries.size()); }

void HasKey(KernelContext& k) { *k.output(0).base<bool>() = MapInput(k).entries.contains(KeyBytes(k.input(1))); }

void Lookup(KernelContext& k) {
  const TensorMap& map = MapInput(k);
  const auto found = map.entries.find(KeyBytes(k.input(1)));
  if (found == map.entries.end()) FailMissing(k.input(1));
  SetCheckedOutput(k, 0, found->second.value);
}

Expr MapOfOne(GradientContext& g, Expr value) {
  return g.Op("TensorMapInsert", {g.Op("EmptyTensorMap", {}), g.input(1), value});
}

void LookupGradient(GradientContext& g) { g.set(0, MapOfOne(g, g.grad())); }

void Insert(KernelContext& k) {
  Tensor handle = k.TakeInput(0);
  UnsharedValue<TensorMap>(handle, kWhat).entries[KeyBytes(k.input(1))] = {k.input(1), k.input(2)};
  k.set_output(0, std::move(handle));
}

// Adding zeros makes sure that the gradient has the key.
void InsertGradient(GradientContext& g) {
  const Expr map = g.Op("AddN", {std::vector{g.grad(), MapOfOne(g, g.ZerosLike(g.input(2)))}});
  const Attrs attrs = g.attrs().Only({"value_dtype"});
  g.set(0, g.Op("TensorMapErase", {map, g.input(1)}, attrs));
  g.set(2, g.Op("TensorMapLookup", {map, g.input(1)}, attrs));
}

void Erase(KernelContext& k) {
  Tensor handle = k.TakeInput(0);
  if (UnsharedValue<TensorMap>(handle, kWhat).entries.erase(KeyBytes(k.input(1))) == 0) FailMissing(k.input(1));
  k.set_output(0, std::move(handle));
}

void EraseGradient(GradientContext& g) {
  const Expr erased = g.Op("TensorMapLookup", {g.input(0), g.input(1)}, g.attrs().Only({"value_dtype"}));
  g.set(0, g.Op("TensorMapInsert", {g.grad(), g.input(1), g.ZerosLike(erased)}));
}

void StackKeys(KernelContext& k) {
  std::vector<const Tensor*> keys;
  for (const auto& [bytes, entry] : MapInput(k).entries) keys.push_back(&entry.key);
  Require(!keys.empty(), "cannot stack the keys of an empty map");
  StackItems(k.output(0, TensorShape::From(StackedShape(std::ssize(keys), keys[0]->shape()))),
             [&](int64_t i) -> const Tensor& { return *keys[i]; });
}

const OpRecord kOps[] = {
    {.name = "EmptyTensorMap", .shape = ScalarShapes, .run = Empty},
    {.name = "TensorMapSize", .shape = ScalarShapes, .run = Size},
    {.name = "TensorMapHasKey", .shape = ScalarShapes, .run = HasKey},
    {.name = "TensorMapLookup", .shape = NoShapes, .run = Lookup, .gradient = LookupGradient},
    {.name = "TensorMapInsert", .shape = ScalarShapes, .run = Insert, .gradient = InsertGradient},
    {.name = "TensorMapErase", .shape = ScalarShapes, .run = Erase, .gradient = EraseGradient},
    {.name = "TensorMapStackKeys", .shape = NoShapes, .run = StackKeys},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
