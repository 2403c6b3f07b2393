#include "runtime/saver_nodes.h"

#include <algorithm>

#include "base/error.h"
#include "formats/proto_io.h"
#include "runnel/node_def_builder.h"
#include "runnel/proto/variable.pb.h"
#include "runtime/graph_variables.h"

namespace runnel {
namespace {

using Source = NodeDefBuilder::NodeOut;

std::string UnusedScope(const GraphDef& graph) {
  for (int i = 0;; ++i) {
    std::string scope = Format(i == 0 ? "save/" : "save_{}/", i);
    if (std::ranges::none_of(graph.node(), [&](const NodeDef& node) { return node.name().starts_with(scope); }))
      return scope;
  }
}

Tensor Strings(const std::vector<std::string>& texts) {
  Tensor strings(DT_STRING, {std::ssize(texts)});
  std::ranges::copy(texts, strings.base<tstring>());
  return strings;
}

class SaverBuilder {
 public:
  explicit SaverBuilder(MetaGraphDef& def)
      : def_(def),
        scope_(UnusedScope(def.graph_def())),
        lists_variables_(def.collection_def().count("variables") == 0) {}

  void Build(Span<const SavedState> states) {
    std::vector<std::string> keys;
    std::vector<std::string> specs;
    std::vector<DataType> types;
    for (const SavedState& state : states) {
      keys.insert(keys.end(), state.keys.begin(), state.keys.end());
      specs.resize(keys.size(), state.slice);
      for (const Tensor& value : state.values) types.push_back(value.dtype());
    }
    const Source path = Constant("filename", Tensor("model"));
    const Source key_list = Constant("tensor_names", Strings(keys));
    const Source slices = Constant("shape_and_slices", Strings(specs));
    restored_ = Add(Start("RestoreV2", "RestoreV2").Input(path).Input(key_list).Input(slices).Attr("dtypes", types));

    NodeDefBuilder restore_all = Start("restore_all", "NoOp");
    for (const SavedState& state : states)
      restore_all.ControlInput(NamesVariable(*state.node) ? AddVariable(state) : AddTable(state));
    const std::string save = Add(Start("SaveV2", "SaveV2").Input(path).Input(key_list).Input(slices).Input(reads_));

    SaverDef& saver = *def_.mutable_saver_def() = SaverDef();
    saver.set_filename_tensor_name(path.node + ":0");
    saver.set_save_tensor_name(Add(Start("control_dependency", "Identity").Input(path).ControlInput(save)) + ":0");
    saver.set_restore_op_name(Add(restore_all));
    saver.set_version(SaverDef::V2);
  }

 private:
  NodeDefBuilder Start(std::string_view name, std::string_view op) const { return {Format("{}{}", scope_, name), op}; }
  NodeDefBuilder StartFor(const SavedState& state, std::string_view op) const {
    return Start(Format("{}/{}", state.node->name(), op), op);
  }

  std::string Add(NodeDefBuilder builder) {
    NodeDef& node = *def_.mutable_graph_def()->add_node();
    ThrowIfError(builder.Finalize(&node, true));
    return node.name();
  }

  Source Constant(std::string_view name, const Tensor& value) {
    return {Add(Start(name, "Const").Attr("dtype", DT_STRING).Attr("value", value)), 0, DT_STRING};
  }

  static Source HandleOf(const SavedState& state) { return {state.node->name(), 0, state.node->output_type(0)}; }
  // What is restored for the state that comes next.
  Source Restored(const SavedState& state, int i) const {
    return {restored_, static_cast<int>(reads_.size()) + i, state.values[i].dtype()};
  }

  // These return the node that restores the state.
  std::string AddVariable(const SavedState& state) {
    const bool is_resource = !state.node->IsVariable();
    const DataType type = state.values[0].dtype();
    NodeDefBuilder assign = StartFor(state, is_resource ? "AssignVariableOp" : "Assign");
    assign.Input(HandleOf(state)).Input(Restored(state, 0)).Attr("validate_shape", false);
    NodeDefBuilder read = StartFor(state, is_resource ? "ReadVariableOp" : "Identity").Input(HandleOf(state));
    if (is_resource) read.Attr("dtype", type);
    reads_.emplace_back(Add(read), 0, type);

    VariableDef variable;
    variable.set_variable_name(state.node->name() + ":0");
    variable.set_initializer_name(Add(assign));
    variable.set_snapshot_name(reads_.back().node + ":0");
    variable.set_is_resource(is_resource);
    variable.set_trainable(DataTypeIsFloating(type));
    if (lists_variables_) List("variables", variable);
    if (lists_variables_ && variable.trainable()) List("trainable_variables", variable);
    return variable.initializer_name();
  }

  std::string AddTable(const SavedState& state) {
    const DataType key_type = state.values[0].dtype();
    const DataType value_type = state.values[1].dtype();
    std::string import = Add(StartFor(state, "LookupTableImportV2")
                                 .Input(HandleOf(state))
                                 .Input(Restored(state, 0))
                                 .Input(Restored(state, 1)));
    const std::string contents = Add(StartFor(state, "LookupTableExportV2")
                                         .Input(HandleOf(state))
                                         .Attr("Tkeys", key_type)
                                         .Attr("Tvalues", value_type));
    reads_.insert(reads_.end(), {{contents, 0, key_type}, {contents, 1, value_type}});
    return import;
  }

  void List(const char* collection, const VariableDef& variable) {
    (*def_.mutable_collection_def())[collection].mutable_bytes_list()->add_value(Serialize(variable));
  }

  MetaGraphDef& def_;
  const std::string scope_;
  const bool lists_variables_;
  std::string restored_;
  std::vector<Source> reads_;  // In the order of the keys.
};

}  // namespace

void AddSaver(Span<const SavedState> states, MetaGraphDef& def) { SaverBuilder(def).Build(states); }

}  // namespace runnel
