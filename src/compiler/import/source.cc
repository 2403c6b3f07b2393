#include "compiler/import/source.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "graph/tensor_proto.h"
#include "runnel/graph.h"

namespace runnel::ir {
namespace {

// Smaller constants are decoded again for each program, and other caches know them by their contents.
constexpr int64_t kLargestPrivateConstant = 16;

// Whether a few bytes stand for a large tensor.
bool IsRepeated(const TensorProto& proto) {
  constexpr int64_t kLargeElements = 1 << 22;
  const int64_t elements = PartialTensorShape(proto.tensor_shape()).num_elements();
  return elements > kLargeElements && proto.tensor_content().empty() && proto.ByteSizeLong() < elements / 16;
}

SourceNode DecodeNode(const Graph& graph, const NodeDef& def, const OpDef& op_def, const Attrs* bindings,
                      DerivedCache& constants) {
  // The op is compared often, and the signature's copy of its name is the one that stays in the cache.
  SourceNode node{.name = def.name(), .op = op_def.name(), .stateful = op_def.is_stateful()};
  const AttrValue* value = node.is("Const") ? AttrSlice(def).Find("value") : nullptr;
  const AttrValue* dtype = value != nullptr ? AttrSlice(def).Find("dtype") : nullptr;
  if (dtype != nullptr && IsRepeated(value->tensor())) {
    node.op = "_RepeatedConst";
    node.attrs = {{"dtype", AttrFromProto(*dtype, bindings)},
                  {"value", Tensor()},  // Only the signature wants it.
                  {"shape", PartialTensorShape(value->tensor().tensor_shape())},
                  {"proto", value->tensor().SerializeAsString()}};
  } else if (dtype != nullptr && value->has_tensor() &&
             PartialTensorShape(value->tensor().tensor_shape()).num_elements() > kLargestPrivateConstant) {
    const std::string key = Format("const {} {}", reinterpret_cast<uintptr_t>(&def), graph.edit_count());
    node.holder =
        constants.FindOrMake(key, [&] { return std::make_shared<const Tensor>(TensorFromProto(value->tensor())); });
    node.attrs = {{"dtype", AttrFromProto(*dtype, bindings)},
                  {"value", *static_cast<const Tensor*>(node.holder.get())}};
  } else {
    node.attrs = DecodeAttrs(def, op_def, bindings);
  }
  return node;
}

class GraphReader {
 public:
  GraphReader(const Graph& graph, Span<const GraphOutput> feeds, DerivedCache& constants)
      : graph_(graph), constants_(constants) {
    for (const GraphOutput& feed : feeds) {
      const bool fresh = fed_.try_emplace({feed.node->id(), feed.index}, static_cast<int>(fed_.size())).second;
      Require(fresh, "{}:{} is fed more than once", feed.node->name(), feed.index);
      source_.argument_types.push_back(BaseType(feed.node->output_type(feed.index)));
    }
  }

  GraphReader(const Graph& graph, const Part& part, DerivedCache& constants)
      : GraphReader(graph, part.feeds, constants) {
    is_part_ = true;
    source_.argument_types = part.feed_types;
    ended_.insert(part.ended.begin(), part.ended.end());
    for (const auto& [node, index] : part.dead) {
      dead_[{node->id(), index}] = static_cast<int>(found_.size());
      found_.push_back(nullptr);
      const DataType type = index == SourceOutput::kControl ? DT_BOOL : node->output_type(index);
      source_.nodes.push_back({.name = node->name(), .op = kDeadOp, .output_types = {type}});
    }
    for (const auto& [node, index] : part.kept) source_.kept.push_back(Find(node, index));
  }

  Source Read(Span<const GraphOutput> fetches, Span<const Node* const> targets) {
    for (const GraphOutput& fetch : fetches) {
      source_.results.push_back(Find(fetch.node, fetch.index));
      Require(is_part_ || source_.results.back().node != SourceOutput::kArgument, "{}:{} is both fed and fetched",
              fetch.node->name(), fetch.index);
      source_.result_types.push_back(BaseType(fetch.node->output_type(fetch.index)));
    }
    for (const Node* target : targets) {
      if (Runs(*target)) source_.targets.push_back(Find(target));
    }
    for (size_t i = source_.nodes.size(); i < found_.size(); ++i) {
      try {
        source_.nodes.push_back(Decode(*found_[i]));
      } catch (...) {
        RethrowWithContext(Format("node '{}' ({})", found_[i]->name(), found_[i]->type_string()));
      }
    }
    return std::move(source_);
  }

 private:
  // A placeholder that is fed has done its part.
  bool Runs(const Node& node) const {
    return node.IsOp() && !ended_.contains(&node) &&
           !(node.type_string().starts_with("Placeholder") && fed_.contains({node.id(), 0}));
  }

  int Find(const Node* node) {
    int& position = positions_[node->id()];
    if (position < 0) {
      position = static_cast<int>(found_.size());
      found_.push_back(node);
    }
    return position;
  }

  SourceOutput Find(const Node* node, int index) {
    const auto feed = fed_.find({node->id(), index});
    if (feed != fed_.end()) return {SourceOutput::kArgument, feed->second};
    if (const auto dead = dead_.find({node->id(), index}); dead != dead_.end()) return {dead->second, 0};
    Require(index < node->num_outputs(), "the node '{}' has no output {}", node->name(), index);
    return {Find(node), index};
  }

  SourceNode Decode(const Node& from) {
    SourceNode node = DecodeNode(graph_, from.def(), from.op_def(), nullptr, constants_);
    node.calls_function = from.IsFunctionOp();
    node.input_types = from.input_types();
    node.output_types = from.output_types();
    std::vector<const Edge*> edges;
    ThrowIfError(from.input_edges(&edges));
    for (const Edge* edge : edges) node.inputs.push_back(Find(edge->src(), edge->src_output()));
    for (const Edge* edge : from.in_edges()) {
      if (edge->IsControlEdge() && Runs(*edge->src()))
        node.controls.push_back(Find(edge->src(), SourceOutput::kControl).node);
    }
    return node;
  }

  const Graph& graph_;
  DerivedCache& constants_;
  std::map<std::pair<int, int>, int> fed_;
  bool is_part_ = false;
  std::map<std::pair<int, int>, int> dead_;  // The positions of the nodes that stand in.
  std::set<const Node*> ended_;
  std::vector<int> positions_ = std::vector<int>(graph_.num_node_ids(), -1);  // By node id.
  std::vector<const Node*> found_;
  Source source_;
};

class FunctionReader {
 public:
  FunctionReader(const Graph& graph, const FunctionAttr& function, DerivedCache& constants)
      : graph_(graph), constants_(constants) {
    ThrowIfError(graph.flib_def().LookUpFunction(function.name, &function_));
    if (function.attrs != nullptr) bindings_ = *function.attrs;
    for (const OpDef::AttrDef& attr : function_->signature().attr()) {
      if (attr.has_default_value() && !bindings_.Has(attr.name()))
        bindings_.Set(attr.name(), AttrFromProto(attr.default_value()));
    }
  }

  Source Read(Effects effects) {
    for (const OpDef::ArgDef& arg : function_->signature().input_arg()) {
      const int begin = static_cast<int>(source_.argument_types.size());
      ArgTypes(arg, bindings_, source_.argument_types);
      arguments_[arg.name()] = {begin, static_cast<int>(source_.argument_types.size())};
    }
    for (const NodeDef& def : function_->node_def()) {
      Require(by_name_.try_emplace(def.name(), Entry{&def}).second, "two nodes are named '{}'", def.name());
    }
    for (const OpDef::ArgDef& arg : function_->signature().output_arg()) {
      const auto result = function_->ret().find(arg.name());
      Require(result != function_->ret().end(), "nothing gives the result '{}'", arg.name());
      AppendTensors(result->second, source_.results);
      ArgTypes(arg, bindings_, source_.result_types);
      Require(source_.results.size() == source_.result_types.size(), "the result '{}' has the wrong number of tensors",
              arg.name());
    }
    FindTargets();
    if (effects == Effects::kAll) FindStatefulOps();
    for (size_t i = 0; i < found_.size(); ++i) Connect(i);
    return std::move(source_);
  }

 private:
  struct Entry {
    const NodeDef* def;
    int position = -1;
  };
  struct Found {
    const NodeDef* def;
    const OpDef* op_def;
  };

  void FindTargets() {
    std::vector<std::string_view> named;
    for (const auto& [output, node] : function_->control_ret()) named.push_back(node);
    std::sort(named.begin(), named.end());
    for (const std::string_view node : named) source_.targets.push_back(Find(node));
  }

  void FindStatefulOps() {
    for (const NodeDef& def : function_->node_def()) {
      const OpDef* op_def = graph_.flib_def().FindOpDef(def.op());
      if (op_def != nullptr && op_def->is_stateful()) source_.stateful.push_back(Find(def.name()));
    }
  }

  int Find(std::string_view name) {
    const auto found = by_name_.find(name);
    Require(found != by_name_.end(), "there is no node named '{}'", name);
    Entry& entry = found->second;
    if (entry.position >= 0) return entry.position;
    try {
      const OpDef* op_def = nullptr;
      ThrowIfError(graph_.flib_def().LookUpOpDef(entry.def->op(), &op_def));
      SourceNode node = DecodeNode(graph_, *entry.def, *op_def, &bindings_, constants_);
      ValidateAttrs(*op_def, node.attrs);
      node.calls_function = graph_.flib_def().Contains(entry.def->op());
      for (const OpDef::ArgDef& arg : op_def->input_arg()) ArgTypes(arg, node.attrs, node.input_types);
      for (const OpDef::ArgDef& arg : op_def->output_arg()) ArgTypes(arg, node.attrs, node.output_types);
      source_.nodes.push_back(std::move(node));
      found_.push_back({entry.def, op_def});
    } catch (...) {
      RethrowWithContext(Format("node '{}' ({})", name, entry.def->op()));
    }
    return entry.position = static_cast<int>(found_.size()) - 1;
  }

  void Connect(size_t position) {
    std::vector<SourceOutput> inputs;
    std::vector<int> controls;
    for (const std::string_view input : found_[position].def->input()) {
      if (!input.starts_with('^')) {
        AppendTensors(input, inputs);
      } else if (!arguments_.contains(input.substr(1))) {
        controls.push_back(Find(input.substr(1)));
      }
    }
    SourceNode& node = source_.nodes[position];
    Require(inputs.size() == node.input_types.size(), "node '{}' ({}) has {} inputs, but needs {}", node.name, node.op,
            inputs.size(), node.input_types.size());
    node.inputs = std::move(inputs);
    node.controls = std::move(controls);
  }

  // A body names tensors as "argument", "argument:i", "node:output" or "node:output:i".
  void AppendTensors(std::string_view text, std::vector<SourceOutput>& tensors) {
    std::string_view rest = text;
    const auto take = [&] {
      const std::string_view part = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(rest.size(), part.size() + 1));
      return part;
    };
    const std::string_view name = take();
    const auto argument = arguments_.find(name);
    const bool is_argument = argument != arguments_.end() && (rest.empty() || (rest[0] >= '0' && rest[0] <= '9'));
    const int node = is_argument ? SourceOutput::kArgument : Find(name);
    auto [begin, end] = is_argument ? argument->second : OutputRange(node, take());
    if (!rest.empty()) {
      int index = -1;
      std::from_chars(rest.data(), rest.data() + rest.size(), index);
      Require(index >= 0 && index < end - begin, "there is no tensor '{}'", text);
      begin += index;
      end = begin + 1;
    }
    for (int i = begin; i < end; ++i) tensors.push_back({node, i});
  }

  std::pair<int, int> OutputRange(int node, std::string_view output) const {
    const OpDef& op_def = *found_[node].op_def;
    // The usual case, in which a node with many outputs must not cost their square.
    if (op_def.output_arg_size() == 1 && op_def.output_arg(0).name() == output)
      return {0, static_cast<int>(source_.nodes[node].output_types.size())};
    std::vector<DataType> types;
    for (const OpDef::ArgDef& arg : op_def.output_arg()) {
      const int begin = static_cast<int>(types.size());
      ArgTypes(arg, source_.nodes[node].attrs, types);
      if (arg.name() == output) return {begin, static_cast<int>(types.size())};
    }
    Reject("the node '{}' has no output named '{}'", source_.nodes[node].name, output);
  }

  const Graph& graph_;
  DerivedCache& constants_;
  const FunctionDef* function_ = nullptr;
  Attrs bindings_;
  std::unordered_map<std::string_view, std::pair<int, int>> arguments_;
  std::unordered_map<std::string_view, Entry> by_name_;
  std::vector<Found> found_;
  Source source_;
};

}  // namespace

Source SourceOfGraph(const Graph& graph, Span<const GraphOutput> feeds, Span<const GraphOutput> fetches,
                     Span<const Node* const> targets, DerivedCache& constants) {
  return GraphReader(graph, feeds, constants).Read(fetches, targets);
}

Source SourceOfPart(const Graph& graph, const Part& part, DerivedCache& constants) {
  return GraphReader(graph, part, constants).Read(part.fetches, part.targets);
}

Source SourceOfFunction(const Graph& graph, const FunctionAttr& function, DerivedCache& constants, Effects effects) {
  try {
    return FunctionReader(graph, function, constants).Read(effects);
  } catch (...) {
    RethrowWithContext(Format("function '{}'", function.name));
  }
}

}  // namespace runnel::ir
