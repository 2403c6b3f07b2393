#include <algorithm>

#include "base/error.h"
#include "model/summary.h"

namespace runnel {
namespace {

void SortByName(std::vector<TensorSpec>& specs) {
  std::sort(specs.begin(), specs.end(), [](const TensorSpec& a, const TensorSpec& b) { return a.name < b.name; });
}

void AddSpecs(const std::string& name, const TensorInfo& info, std::vector<TensorSpec>& specs) {
  if (info.has_coo_sparse()) {
    specs.push_back({name + ".dense_shape", info.coo_sparse().dense_shape_tensor_name(), DT_INT64, {-1}});
    specs.push_back({name + ".indices", info.coo_sparse().indices_tensor_name(), DT_INT64, {-1, -1}});
    specs.push_back({name + ".values", info.coo_sparse().values_tensor_name(), info.dtype(), {-1}});
  } else if (info.has_composite_tensor()) {
    const auto& parts = info.composite_tensor().components();
    for (int i = 0; i < parts.size(); ++i) AddSpecs(Format("{}.{}", name, i), parts[i], specs);
  } else {
    const bool has_index = info.name().find(':') != std::string::npos;
    specs.push_back({name, info.name() + (has_index ? "" : ":0"), BaseType(info.dtype()),
                     info.has_tensor_shape() ? info.tensor_shape() : PartialTensorShape()});
  }
}

std::vector<TensorSpec> SpecsOf(const google::protobuf::Map<std::string, TensorInfo>& infos, TypedGraph& typed) {
  std::vector<TensorSpec> specs;
  for (const auto& [name, info] : infos) AddSpecs(name, info, specs);
  SortByName(specs);
  for (TensorSpec& spec : specs) {
    // Signatures that were written by hand may give only the name.
    if (spec.dtype == DT_INVALID) spec.dtype = typed.Describe(spec.tensor).dtype;
  }
  return specs;
}

}  // namespace

std::vector<ModelSignature> SignaturesOf(const MetaGraphDef& meta, TypedGraph& typed) {
  std::vector<ModelSignature> signatures;
  for (const auto& [name, def] : meta.signature_def()) {
    if (name.starts_with("__saved_model_")) continue;
    signatures.push_back({name, def.method_name(), SpecsOf(def.inputs(), typed), SpecsOf(def.outputs(), typed)});
    for (TensorSpec& input : signatures.back().inputs) {
      const auto found = def.defaults().find(input.name);
      Tensor value;
      input.optional = found != def.defaults().end() && value.FromProto(found->second);
      if (input.optional) input.default_value = value;
    }
  }
  std::sort(signatures.begin(), signatures.end(),
            [](const ModelSignature& a, const ModelSignature& b) { return a.name < b.name; });
  if (signatures.empty()) signatures.push_back(LikelySignature(meta.graph_def(), typed));
  return signatures;
}

}  // namespace runnel
