#include "model/freeze.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/stack.h"
#include "runnel/node_def_util.h"
#include "runnel/op_registry.h"
#include "runnel/tensor_id.h"

namespace runnel {
namespace {

// Loops and branches within each other.
constexpr int kMaxNesting = 100;

// The tensors that were handles and now are values, by node or argument.
using ValueTypes = std::map<std::string, DataType, std::less<>>;

[[noreturn]] void Refuse(const NodeDef& node) {
  Fail(StatusCode::kFailedPrecondition,
       "cannot freeze '{}' ({}), which changes a variable or needs it as one; choose outputs that only read variables",
       node.name(), node.op());
}

void Become(NodeDef& node, std::string_view op, std::initializer_list<std::string_view> kept_attrs) {
  node.set_op(std::string(op));
  node.clear_experimental_type();
  auto& attrs = *node.mutable_attr();
  for (auto it = attrs.begin(); it != attrs.end();)
    it = IsOneOf(it->first, kept_attrs) ? std::next(it) : attrs.erase(it);
}

void BecomeConstant(NodeDef& node, const Tensor& value) {
  Become(node, "Const", {});
  AddNodeAttr("dtype", value.dtype(), &node);
  value.AsProtoTensorContent((*node.mutable_attr())["value"].mutable_tensor());
  if (value.dtype() == DT_STRING) value.AsProtoField((*node.mutable_attr())["value"].mutable_tensor());
}

bool IsLoop(const NodeDef& node) { return node.op() == "While"; }

// Rewrites the users of frozen resource variables, in a graph or in the body of a function.
class HandleRewriter {
 public:
  HandleRewriter(NodeDefs& nodes, ValueTypes values, FunctionDefLibrary& library, int depth)
      : nodes_(nodes), index_(nodes), values_(std::move(values)), library_(library), depth_(depth) {
    Require(depth <= kMaxNesting, "functions that use variables are nested over {} deep", kMaxNesting);
    RequireStackFor(depth, "functions");
  }

  void Rewrite() {
    // All types are traced first, since rewriting hides the way.
    std::vector<DataTypeVector> types;
    for (const NodeDef& node : nodes_) {
      DataTypeVector& own = types.emplace_back();
      for (const std::string& input : node.input()) {
        if (!IsControlInput(input)) own.push_back(TypeOf(input));
      }
    }
    for (int i = 0; i < types.size(); ++i) {
      if (std::any_of(types[i].begin(), types[i].end(), [](DataType type) { return type != DT_INVALID; }))
        RewriteNode(nodes_[i], types[i]);
    }
    for (NodeDef& node : nodes_) {
      for (std::string& input : *node.mutable_input()) Rename(input);
    }
  }

  // The type of the value that now flows in place of a handle, or DT_INVALID.
  DataType TypeOf(std::string_view tensor) const {
    for (int steps = 0; steps <= nodes_.size(); ++steps) {
      if (const auto found = values_.find(NodeOfInput(tensor)); found != values_.end()) return found->second;
      const NodeDef* node = index_.Find(tensor);
      if (node == nullptr) break;
      const bool is_list = IsLoop(*node) || node->op() == "IdentityN";
      const int slot = is_list ? ParseTensorName(tensor).index() : 0;
      const bool passes = is_list ? slot >= 0 && slot < AttrOf(*node, "T").list().type_size() &&
                                        AttrOf(*node, "T").list().type(slot) == DT_RESOURCE
                                  : AttrOf(*node, "T").type() == DT_RESOURCE;
      if (!passes || slot >= node->input_size()) break;
      tensor = node->input(slot);
    }
    return DT_INVALID;
  }

  // Within functions an input names the op's argument, which has changed with the op.
  void Rename(std::string& input) const {
    const std::string_view name = NodeOfInput(input);
    if (depth_ > 0 && !IsControlInput(input) && readers_.contains(name)) input = Format("{}:output:0", name);
  }

 private:
  void RewriteNode(NodeDef& node, const DataTypeVector& types) {
    node.mutable_attr()->erase("_output_shapes");
    node.mutable_attr()->erase("_read_only_resource_inputs");
    node.clear_experimental_type();
    if (IsOneOf(node.op(), {"Identity", "Enter", "Switch", "Merge", "NextIteration", "Exit"})) {
      (*node.mutable_attr())["T"].set_type(*std::max_element(types.begin(), types.end()));
    } else if (IsOneOf(node.op(), {"IdentityN", "While"})) {
      Retype(node, "T", types);
    } else if (IsOneOf(node.op(), {"If", "Case"})) {
      Retype(node, "Tin", {types.begin() + 1, types.end()});
    } else if (node.op() == "StatefulPartitionedCall") {
      Retype(node, "Tin", types);
    } else {
      RewriteReader(node, types[0]);
      readers_.insert(node.name());
    }
  }

  void RewriteReader(NodeDef& node, DataType type) {
    if (node.op() == "ReadVariableOp") {
      Become(node, "Identity", {});
      AddNodeAttr("T", type, &node);
    } else if (node.op() == "VariableShape") {
      Become(node, "Shape", {"out_type"});
      AddNodeAttr("T", type, &node);
    } else if (node.op() == "VarIsInitializedOp") {
      BecomeConstant(node, Tensor(true));
      node.set_input(0, Format("^{}", NodeOfInput(node.input(0))));
    } else if (node.op() == "ResourceGatherNd") {
      Become(node, "GatherNd", {"Tindices"});
      AddNodeAttr("Tparams", type, &node);
    } else if (node.op() == "ResourceGather" && node.input_size() >= 2) {
      NodeDef& axis = *nodes_.Add();
      axis.set_name(node.name() + "/frozen_axis");
      BecomeConstant(axis, Tensor(static_cast<int32_t>(AttrOf(node, "batch_dims").i())));
      // In the frame of the handle.
      axis.add_input(Format("^{}", NodeOfInput(node.input(0))));
      Become(node, "GatherV2", {"Tindices", "batch_dims"});
      AddNodeAttr("Tparams", type, &node);
      AddNodeAttr("Taxis", DT_INT32, &node);
      node.add_input(axis.name() + (depth_ > 0 ? ":output:0" : ""));
      node.mutable_input()->SwapElements(2, node.input_size() - 1);
    } else {
      Refuse(node);
    }
  }

  // Changes a list of argument types, and the functions that take those arguments.
  void Retype(NodeDef& node, const std::string& list, const DataTypeVector& types) {
    auto& attrs = *node.mutable_attr();
    Require(attrs[list].list().type_size() == types.size(), "the inputs of '{}' do not match its attribute {}",
            node.name(), list);
    const bool has_shapes = IsLoop(node) && AttrOf(node, "output_shapes").list().shape_size() == types.size();
    for (int i = 0; i < types.size(); ++i) {
      if (types[i] == DT_INVALID) continue;
      attrs[list].mutable_list()->set_type(i, types[i]);
      if (has_shapes) *attrs["output_shapes"].mutable_list()->mutable_shape(i) = PartialTensorShape().AsProto();
    }
    for (const char* name : {"f", "cond", "body", "then_branch", "else_branch"}) {
      if (attrs.count(name) > 0) Specialize(*attrs[name].mutable_func(), types, node);
    }
    if (attrs.count("branches") == 0) return;
    for (NameAttrList& branch : *attrs["branches"].mutable_list()->mutable_func()) Specialize(branch, types, node);
  }

  // Points `callee` at a copy of its function that takes values for handles.
  void Specialize(NameAttrList& callee, const DataTypeVector& types, const NodeDef& caller) {
    const FunctionDef* original = FunctionIndex(library_).Find(callee.name());
    Require(original != nullptr && original->signature().input_arg_size() == types.size(),
            "'{}' does not suit its function '{}'", caller.name(), callee.name());
    callee.set_name(Format("{}_frozen_{}", callee.name(), library_.function_size()));
    FunctionDef& function = *library_.add_function() = *original;
    OpDef& signature = *function.mutable_signature();
    signature.set_name(callee.name());
    function.mutable_attr()->erase("_input_shapes");
    function.mutable_attr()->erase("api_implements");
    function.clear_resource_arg_unique_id();
    const auto retype = [](OpDef::ArgDef& argument, DataType type) {
      argument.set_type(type);
      argument.clear_handle_data();
      argument.clear_experimental_full_type();
    };
    ValueTypes values;
    for (int i = 0; i < types.size(); ++i) {
      if (types[i] == DT_INVALID) continue;
      retype(*signature.mutable_input_arg(i), types[i]);
      function.mutable_arg_attr()->erase(i);
      values[signature.input_arg(i).name()] = types[i];
    }
    HandleRewriter body(*function.mutable_node_def(), std::move(values), library_, depth_ + 1);
    for (OpDef::ArgDef& output : *signature.mutable_output_arg()) {
      const DataType type = body.TypeOf((*function.mutable_ret())[output.name()]);
      if (type == DT_INVALID) continue;
      if (!IsLoop(caller)) Refuse(caller);
      retype(output, type);
    }
    body.Rewrite();
    for (auto& [name, tensor] : *function.mutable_ret()) body.Rename(tensor);
  }

  NodeDefs& nodes_;
  const NodeIndex index_;
  const ValueTypes values_;
  FunctionDefLibrary& library_;
  const int depth_;
  std::set<std::string, std::less<>> readers_;
};

NodeDef NodeOf(std::string_view op) {
  NodeDef reader;
  reader.set_op(std::string(op));
  return reader;
}

Tensor ReadVariable(const NodeDef& variable, StateReader read) {
  const bool is_resource = variable.op() == "VarHandleOp";
  NodeDef reader = NodeOf(is_resource ? "ReadVariableOp" : "Identity");
  AddNodeAttr(is_resource ? "dtype" : "T", AttrOf(variable, "dtype").type(), &reader);
  return read(variable, std::move(reader))[0];
}

// The table's node becomes an Identity of a new table, which waits for that to be filled.
void FreezeTable(FlatGraph& graph, NodeDef& table, StateReader read) {
  const bool is_resource = OpRegistry::Global()->FindOpDef(table.op())->output_arg(0).type() == DT_RESOURCE;
  NodeDef reader = NodeOf(is_resource ? "LookupTableExportV2" : "LookupTableExport");
  AddNodeAttr("Tkeys", AttrOf(table, "key_dtype").type(), &reader);
  AddNodeAttr("Tvalues", AttrOf(table, "value_dtype").type(), &reader);
  const std::vector<Tensor> contents = read(table, std::move(reader));

  NodeDef& empty = graph.AddNode(table.name() + "/table", table.op());
  *empty.mutable_input() = table.input();
  *empty.mutable_attr() = table.attr();
  NodeDef& fill = graph.AddNode(table.name() + "/fill", is_resource ? "LookupTableImportV2" : "LookupTableImport");
  fill.add_input(empty.name());
  for (int i = 0; i < 2; ++i) {
    NodeDef& part = graph.AddNode(table.name() + (i == 0 ? "/keys" : "/values"), "Const");
    BecomeConstant(part, contents[i]);
    fill.add_input(part.name());
    AddNodeAttr(i == 0 ? "Tin" : "Tout", contents[i].dtype(), &fill);
  }
  Become(table, is_resource ? "Identity" : "RefIdentity", {});
  AddNodeAttr("T", is_resource ? DT_RESOURCE : DT_STRING, &table);
  table.clear_input();
  table.add_input(empty.name());
  table.add_input("^" + fill.name());
}

// Reference variables are constants now, so what passed their references on passes values, and nothing may write.
void DropReferences(GraphDef& graph, std::set<std::string, std::less<>> values) {
  const FunctionIndex functions(graph.library());
  for (NodeDef& node : *graph.mutable_node()) {
    const OpDef* op = SignatureOfOp(node, functions);
    if (op == nullptr || op->input_arg().empty() || !op->input_arg(0).is_ref()) continue;
    if (node.input().empty() || !values.contains(NodeOfInput(node.input(0)))) continue;
    if (node.op() == "IsVariableInitialized") {
      BecomeConstant(node, Tensor(true));
      node.set_input(0, Format("^{}", NodeOfInput(node.input(0))));
      continue;
    }
    if (!IsOneOf(node.op(), {"RefIdentity", "RefSwitch", "RefEnter"})) Refuse(node);
    node.set_op(std::string(PlainForm(node.op())));
    values.insert(node.name());
  }
}

}  // namespace

void FreezeState(FlatGraph& graph, StateReader read) {
  graph.Simplify();
  GraphDef& def = graph.def();
  ValueTypes handles;
  std::set<std::string, std::less<>> references;
  for (int i = 0, count = def.node_size(); i < count; ++i) {
    NodeDef& node = *def.mutable_node(i);
    if (IsReadOnlyTableOp(node.op()) || IsMutableTableOp(node.op())) FreezeTable(graph, node, read);
    if (!IsVariableOp(node.op())) continue;
    if (node.op() == "VarHandleOp") {
      handles[node.name()] = AttrOf(node, "dtype").type();
    } else {
      references.insert(node.name());
    }
    BecomeConstant(node, ReadVariable(node, read));
  }
  DropReferences(def, std::move(references));
  HandleRewriter(*def.mutable_node(), std::move(handles), *def.mutable_library(), 0).Rewrite();
  graph.Simplify();
}

}  // namespace runnel
