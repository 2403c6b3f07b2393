#include "ops/parsing/example_layout.h"

#include <algorithm>

namespace runnel {
namespace {

using Form = FeatureSpec::Form;

// The attributes that describe one message's features. Not every op has all the counts, or ragged features.
struct GroupAttrs {
  bool is_list;
  const char* prefix;
  const char* dense_types;
  const char* sparse_count;
  const char* dense_count;
};

constexpr GroupAttrs kExampleAttrs = {false, "", "Tdense", "Nsparse", "Ndense"};
constexpr GroupAttrs kContextAttrs = {false, "context_", "Tcontext_dense", "Ncontext_sparse", "Ncontext_dense"};
constexpr GroupAttrs kListAttrs = {true, "feature_list_", "feature_list_dense_types", "Nfeature_list_sparse",
                                   "Nfeature_list_dense"};

bool IsSequence(const NodeContext& node) { return node.attrs().Has(kContextAttrs.dense_types); }

// Adds features whose outputs are `lists` lists of one tensor a feature, and returns the first of them.
size_t AddFeatures(Form form, bool is_list, const std::vector<DataType>& types, int lists, int64_t& next_output,
                   std::vector<FeatureSpec>& features) {
  const size_t first = features.size();
  for (const DataType type : types) {
    FeatureSpec& feature = features.emplace_back(FeatureSpec{.form = form, .is_list = is_list, .type = type});
    const auto position = static_cast<int64_t>(features.size() - 1 - first);
    for (int list = 0; list < lists; ++list)
      feature.outputs.push_back(next_output + list * std::ssize(types) + position);
  }
  next_output += lists * std::ssize(types);
  return first;
}

void AddGroup(const NodeContext& node, ExampleForm op_form, const GroupAttrs& group, int64_t& next_output,
              std::vector<FeatureSpec>& features) {
  const Attrs& attrs = node.attrs();
  const std::string prefix = group.prefix;
  const std::vector<DataType>& sparse = attrs.Types(prefix + "sparse_types");
  const std::vector<DataType>& dense = attrs.Types(group.dense_types);
  const std::vector<Shape>& shapes = attrs.Shapes(prefix + "dense_shapes");
  Require(attrs.IntOr(group.sparse_count, attrs.IntOr("num_sparse", 0)) == sparse.size(),
          "each {}sparse feature needs one type", prefix);
  Require(attrs.IntOr(group.dense_count, dense.size()) == dense.size() && shapes.size() == dense.size(),
          "each {}dense feature needs one type and one shape", prefix);

  AddFeatures(Form::kSparse, group.is_list, sparse, 3, next_output, features);
  const size_t first = AddFeatures(Form::kDense, group.is_list, dense,
                                   group.is_list && op_form != ExampleForm::kSingle ? 2 : 1, next_output, features);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const bool may_vary = !IsSequence(node) && shapes[i].rank() > 0;
    Require(shapes[i].Sub(may_vary ? 1 : 0).IsFullyDefined(), "the dense shape {} has too many unknown dimensions",
            shapes[i]);
    features[first + i].shape = shapes[i];
  }
  if (!attrs.Has(prefix + "ragged_value_types")) return;
  const std::vector<DataType>& ragged = attrs.Types(prefix + "ragged_value_types");
  Require(attrs.Types(prefix + "ragged_split_types").size() == ragged.size(), "each {}ragged feature needs two types",
          prefix);
  AddFeatures(Form::kRagged, group.is_list, ragged, group.is_list ? 3 : 2, next_output, features);
}

void AppendStrings(const Tensor& tensor, std::vector<std::string>& strings) {
  for (const tstring& text : tensor.values<tstring>()) strings.emplace_back(text.view());
}

// The keys of all the features, which come in the same order as their outputs.
std::vector<std::string> KeysOf(KernelContext& k, ExampleForm op_form, const std::vector<FeatureSpec>& features) {
  std::vector<std::string> keys;
  const auto expect_keys = [&](Form form, bool is_list, size_t given) {
    const auto wanted = std::count_if(features.begin(), features.end(),
                                      [&](const FeatureSpec& f) { return f.form == form && f.is_list == is_list; });
    Require(given == wanted, "there are {} keys for {} features", given, wanted);
  };
  int input = 2;
  for (const GroupAttrs& group : IsSequence(k) ? std::vector{kContextAttrs, kListAttrs} : std::vector{kExampleAttrs}) {
    for (const Form form : {Form::kSparse, Form::kDense, Form::kRagged}) {
      const std::string attribute = std::string(group.prefix) + (form == Form::kSparse ? "sparse_keys" : "dense_keys");
      const size_t before = keys.size();
      if (op_form == ExampleForm::kBatchV2) {
        AppendStrings(k.value(input++), keys);
      } else if (form == Form::kRagged) {
        continue;
      } else if (k.attrs().Has(attribute)) {
        keys.insert(keys.end(), k.attrs().Strings(attribute).begin(), k.attrs().Strings(attribute).end());
      } else {
        for (int64_t i = k.attrs().Int(form == Form::kSparse ? group.sparse_count : group.dense_count); i > 0; --i) {
          keys.emplace_back(k.value(input++).item<tstring>().view());
        }
      }
      expect_keys(form, group.is_list, keys.size() - before);
    }
  }
  return keys;
}

// Marks the dense feature lists that count as empty when they are absent.
void MarkOptionalLists(KernelContext& k, ExampleForm op_form, std::vector<FeatureSpec>& features) {
  constexpr std::string_view kName = "feature_list_dense_missing_assumed_empty";
  constexpr int kFlagsInput = 8;
  std::vector<FeatureSpec*> lists;
  for (FeatureSpec& feature : features) {
    if (feature.is_list && feature.form == Form::kDense) lists.push_back(&feature);
  }
  if (op_form == ExampleForm::kBatchV2) {
    const Tensor& flags = k.value(kFlagsInput);
    Require(flags.NumElements() == lists.size(), "{} has {} elements for {} features", kName, flags.NumElements(),
            lists.size());
    for (size_t i = 0; i < lists.size(); ++i) lists[i]->may_be_missing = flags.base<bool>()[i];
    return;
  }
  std::vector<std::string> keys;
  if (op_form == ExampleForm::kSingle) {
    AppendStrings(k.value(1), keys);
  } else {
    keys = k.attrs().Strings(kName);
  }
  for (FeatureSpec* list : lists) list->may_be_missing = std::find(keys.begin(), keys.end(), list->key) != keys.end();
}

// `batch` is the shape of the serialized input.
void SetFeatureShapes(ShapeContext& c, const FeatureSpec& feature, const Shape& batch) {
  const auto set = [&](size_t i, const Shape& shape) {
    if (i < feature.outputs.size()) c.set_output(static_cast<int>(feature.outputs[i]), shape);
  };
  if (feature.form == Form::kSparse) {
    const int64_t rank = AddDims(batch.rank(), feature.is_list ? 2 : 1);
    set(0, {kUnknownDim, rank});
    set(1, {kUnknownDim});
    set(2, {rank});
  } else if (feature.form == Form::kDense) {
    set(0, (feature.is_list ? batch.Concatenate(kUnknownDim) : batch).Concatenate(feature.shape));
    set(1, batch);
  } else {
    set(0, {kUnknownDim});
    // A lone Example has no rows to split.
    const bool lone = c.op() == "ParseExampleV2" && batch.rank() == 0;
    set(1, {lone ? 0 : AddDims(batch.num_elements(), 1)});
    set(2, {kUnknownDim});
  }
}

}  // namespace

ExampleLayout::ExampleLayout(const NodeContext& node, ExampleForm op_form) : op_form(op_form) {
  int64_t next_output = 0;
  AddGroup(node, op_form, IsSequence(node) ? kContextAttrs : kExampleAttrs, next_output, features);
  // The defaults are the last inputs, unless the name follows them.
  int next_input = node.num_inputs();
  if (op_form != ExampleForm::kSingle) {
    names_input = 1;
  } else if (IsSequence(node)) {
    names_input = --next_input;
  }
  for (size_t i = features.size(); i-- > 0;) {
    if (features[i].form == Form::kDense) features[i].default_input = --next_input;
  }
  if (IsSequence(node)) AddGroup(node, op_form, kListAttrs, next_output, features);
}

void ExampleLayout::ReadKeys(KernelContext& k) {
  const std::vector<std::string> keys = KeysOf(k, op_form, features);
  for (size_t i = 0; i < features.size(); ++i) features[i].key = keys[i];
  if (IsSequence(k)) MarkOptionalLists(k, op_form, features);
}

void ParseExampleShape(ShapeContext& c, ExampleForm op_form) {
  const Shape batch =
      op_form == ExampleForm::kBatchV2 ? c.input(0) : c.input(0, op_form == ExampleForm::kSingle ? 0 : 1);
  Require(batch.rank() <= 1, "the serialized input must be a scalar or a vector, not of shape {}", batch);
  for (const FeatureSpec& feature : ExampleLayout(c, op_form).features) SetFeatureShapes(c, feature, batch);
}

}  // namespace runnel
