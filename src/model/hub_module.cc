#include "model/hub_module.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "model/node_defs.h"
#include "runnel/node_def_util.h"
#include "runnel/proto/variable.pb.h"

namespace runnel {
namespace {

bool IsMadeForSavedModelLoader(const MetaGraphDef& meta) {
  const auto& tags = meta.meta_info_def().tags();
  return meta.has_saver_def() || std::count(tags.begin(), tags.end(), "serve") > 0 ||
         meta.signature_def().count("__saved_model_init_op") > 0 ||
         meta.collection_def().count("saved_model_main_op") > 0 || meta.collection_def().count("legacy_init_op") > 0;
}

void SetText(NodeDef& constant, const Tensor& text) {
  text.AsProtoField((*constant.mutable_attr())["value"].mutable_tensor());
}

void PointAtAssets(MetaGraphDef& meta, const std::string& folder, ModelSummary& summary) {
  std::map<std::string, std::string, std::less<>> paths;
  for (const AssetFileDef& asset : AssetsOf(meta)) {
    Require(("/" + asset.filename() + "/").find("/../") == std::string::npos && !asset.filename().starts_with('/'),
            "the asset '{}' of '{}' lies outside its folder", asset.filename(), summary.path);
    summary.files.push_back(JoinPath(JoinPath(folder, kAssetsFolder), asset.filename()));
    paths.emplace(NodeOfInput(asset.tensor_info().name()), summary.files.back());
  }
  for (NodeDef& node : *meta.mutable_graph_def()->mutable_node()) {
    if (const auto path = paths.find(node.name()); path != paths.end()) SetText(node, Tensor(path->second));
  }
}

// As RestoreV2 takes it: "6 4 0,3:0,4" for the first half of a partitioned variable, and "" for a whole one.
std::string SliceSpec(const SaveSliceInfoDef& slice) {
  std::string spec;
  for (const int64_t size : slice.full_shape()) spec += Format("{} ", size);
  for (int i = 0; i < std::min(slice.var_offset_size(), slice.var_shape_size()); ++i)
    spec += Format("{}{},{}", i > 0 ? ":" : "", slice.var_offset(i), slice.var_shape(i));
  return spec;
}

NodeDef& AddNode(GraphDef& graph, std::string_view name, const char* op, const std::vector<std::string>& inputs) {
  NodeDef& node = *graph.add_node();
  node.set_name(Format("{}{}", kHubRestoreScope, name));
  node.set_op(op);
  for (const std::string& input : inputs) node.add_input(input);
  return node;
}

std::string AddText(GraphDef& graph, std::string_view name, const Tensor& text) {
  NodeDef& node = AddNode(graph, name, "Const", {});
  AddNodeAttr("dtype", DT_STRING, &node);
  SetText(node, text);
  return node.name();
}

void AddRestore(MetaGraphDef& meta, const std::string& prefix, ModelSummary& summary) {
  const auto collection = meta.collection_def().find("variables");
  if (collection == meta.collection_def().end()) return;
  const auto& variables = collection->second.bytes_list().value();
  if (variables.empty()) return;
  GraphDef& graph = *meta.mutable_graph_def();
  const NodeIndex index(graph.node());
  Tensor keys(DT_STRING, {variables.size()}), slices(DT_STRING, {variables.size()});
  DataTypeVector types;
  std::vector<std::string> assignments;
  for (int i = 0; i < variables.size(); ++i) {
    VariableDef def;
    const NodeDef* variable = ParseBinaryProto(variables[i], def) ? index.Find(def.variable_name()) : nullptr;
    if (variable == nullptr) Fail(StatusCode::kDataLoss, "the list of variables of '{}' is damaged", summary.path);
    keys.base<tstring>()[i] = def.has_save_slice_info_def() ? def.save_slice_info_def().full_name() : variable->name();
    slices.base<tstring>()[i] = SliceSpec(def.save_slice_info_def());
    types.push_back(AttrOf(*variable, "dtype").type());
    const bool is_resource = variable->op() == "VarHandleOp";
    NodeDef& assignment = AddNode(graph, Format("assign_{}", i), is_resource ? "AssignVariableOp" : "Assign",
                                  {variable->name(), Format("{}values:{}", kHubRestoreScope, i)});
    AddNodeAttr(is_resource ? "dtype" : "T", types.back(), &assignment);
    assignments.push_back("^" + assignment.name());
  }
  NodeDef& values = AddNode(
      graph, "values", "RestoreV2",
      {AddText(graph, "prefix", Tensor(prefix)), AddText(graph, "keys", keys), AddText(graph, "slices", slices)});
  for (const DataType type : types) (*values.mutable_attr())["dtypes"].mutable_list()->add_type(type);
  summary.setup.push_back({AddNode(graph, "all", "NoOp", assignments).name()});
}

}  // namespace

bool IsHubModule(const SavedModel& model, std::string_view folder) {
  // The marker file gets lost in copying, but modules also differ in having no version.
  return PathExists(JoinPath(folder, kHubModuleFile)) ||
         (model.saved_model_schema_version() == 0 &&
          std::none_of(model.meta_graphs().begin(), model.meta_graphs().end(), IsMadeForSavedModelLoader));
}

void PrepareHubModule(MetaGraphDef& meta, ModelSummary& summary) {
  const std::string folder = AbsolutePath(summary.path);
  PointAtAssets(meta, folder, summary);
  AddRestore(meta, VariablesPrefix(folder), summary);
}

}  // namespace runnel
