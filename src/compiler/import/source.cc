#include "compiler/import/source.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "compiler/import/stablehlo.h"
#include "graph/attr_conversion.h"
#include "graph/constant_loan.h"
#include "graph/function_body.h"
#include "graph/op_kinds.h"
#include "graph/tensor_proto.h"
#include "ops/op.h"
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

// `owner` is the graph's node that has `def`, or null in a function.
SourceNode DecodeNode(const Graph& graph, const Node* owner, const NodeDef& def, const OpDef& op_def,
                      const Attrs* bindings, DerivedCache& constants) {
  // The op is compared often, and the signature's copy of its name is the one that stays in the cache.
  SourceNode node{
      .name = def.name(), .op = op_def.name(), .plain_op = PlainForm(op_def.name()), .stateful = op_def.is_stateful()};
  const AttrValue* value = node.is("Const") ? AttrSlice(def).Find("value") : nullptr;
  const AttrValue* dtype = value != nullptr ? AttrSlice(def).Find("dtype") : nullptr;
  if (dtype != nullptr && IsRepeated(value->tensor())) {
    node.op = node.plain_op = "_RepeatedConst";
    node.attrs = {{"dtype", AttrFromProto(*dtype, bindings)},
                  {"value", Tensor()},  // Only the signature wants it.
                  {"shape", PartialTensorShape(value->tensor().tensor_shape())},
                  {"proto", value->tensor().SerializeAsString()}};
  } else if (dtype != nullptr && value->has_tensor() &&
             PartialTensorShape(value->tensor().tensor_shape()).num_elements() > kLargestPrivateConstant) {
    const std::string key = Format("const {} {}", reinterpret_cast<uintptr_t>(&def), graph.edit_count());
    node.holder = constants.FindOrMake(key, [&] {
      return std::make_shared<const Tensor>(owner != nullptr ? ConstantLoan::Borrow(*owner, value->tensor())
                                                             : TensorFromProto(value->tensor()));
    });
    node.attrs = {{"dtype", AttrFromProto(*dtype, bindings)},
                  {"value", *static_cast<const Tensor*>(node.holder.get())}};
  } else {
    node.attrs = DecodeAttrs(def, op_def, bindings);
  }
  node.record = FindOpRecord(node.op);
  return node;
}

Span<SourceOutput> NewInputs(Source& source, size_t count) {
  return {std::pmr::polymorphic_allocator<SourceOutput>(source.edges.get()).allocate(count), count};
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
    source_.nodes.reserve(graph_.num_op_nodes());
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
           !(IsPlaceholderOp(node.type_string()) && fed_.contains({node.id(), 0}));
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
    SourceNode node = DecodeNode(graph_, &from, from.def(), from.op_def(), nullptr, constants_);
    node.calls_function = from.IsFunctionOp();
    node.input_types = from.input_types();
    node.output_types = from.output_types();
    ThrowIfError(from.input_edges(&edges_));
    const Span<SourceOutput> inputs = NewInputs(source_, edges_.size());
    for (size_t i = 0; i < edges_.size(); ++i) inputs[i] = Find(edges_[i]->src(), edges_[i]->src_output());
    node.inputs = inputs;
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
  std::vector<const Edge*> edges_;  // Of the node that is being decoded.
  Source source_;
};

class FunctionReader {
 public:
  FunctionReader(const Graph& graph, const FunctionAttr& function, DerivedCache& constants)
      : graph_(graph),
        constants_(constants),
        body_(DefinitionOf(graph, function.name), function.attrs.get(),
              [&graph](const NodeDef& def) { return graph.flib_def().FindOpDef(def.op()); }) {
    const auto& own = DefinitionOf(graph, function.name).attr();
    const auto must_compile = own.find(std::string(kMustCompileAttr));
    source_.is_for_xla = (must_compile != own.end() && must_compile->second.b()) ||
                         (function.attrs != nullptr && AsksForXla(*function.attrs));
  }

  Source Read(Effects effects) {
    source_.argument_types = body_.argument_types();
    for (const BodyTensor result : body_.Results(&source_.result_types)) source_.results.push_back(Find(result));
    for (const int node : body_.ControlOutputs()) source_.targets.push_back(Find(node));
    if (effects == Effects::kAll) FindStatefulOps();
    for (size_t i = 0; i < found_.size(); ++i) Connect(i);
    return std::move(source_);
  }

 private:
  static const FunctionDef& DefinitionOf(const Graph& graph, const std::string& name) {
    const FunctionDef* function = nullptr;
    ThrowIfError(graph.flib_def().LookUpFunction(name, &function));
    return *function;
  }

  void FindStatefulOps() {
    for (int i = 0; i < body_.num_nodes(); ++i) {
      const OpDef* op_def = graph_.flib_def().FindOpDef(body_.node(i).op());
      if (op_def != nullptr && op_def->is_stateful()) source_.stateful.push_back(Find(i));
    }
  }

  SourceOutput Find(BodyTensor tensor) {
    return {tensor.is_argument() ? SourceOutput::kArgument : Find(tensor.node), tensor.index};
  }

  // The position in the source of a node of the body, which is decoded when first needed.
  int Find(int in_body) {
    if (positions_[in_body] >= 0) return positions_[in_body];
    const NodeDef& def = body_.node(in_body);
    try {
      const OpDef* op_def = nullptr;
      ThrowIfError(graph_.flib_def().LookUpOpDef(def.op(), &op_def));
      SourceNode node = DecodeNode(graph_, nullptr, def, *op_def, &body_.bindings(), constants_);
      ValidateAttrs(*op_def, node.attrs);
      node.calls_function = graph_.flib_def().Contains(def.op());
      for (const OpDef::ArgDef& arg : op_def->input_arg()) ArgTypes(arg, node.attrs, node.input_types);
      for (const OpDef::ArgDef& arg : op_def->output_arg()) ArgTypes(arg, node.attrs, node.output_types);
      source_.nodes.push_back(std::move(node));
      found_.push_back(in_body);
    } catch (...) {
      RethrowWithContext(Format("node '{}' ({})", def.name(), def.op()));
    }
    return positions_[in_body] = static_cast<int>(found_.size()) - 1;
  }

  void Connect(size_t position) {
    const FunctionBody::Inputs named = body_.InputsOf(found_[position]);
    const Span<SourceOutput> inputs = NewInputs(source_, named.data.size());
    std::vector<int> controls;
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Find(named.data[i]);
    for (const BodyTensor control : named.controls) {
      if (!control.is_argument()) controls.push_back(Find(control.node));
    }
    SourceNode& node = source_.nodes[position];
    Require(inputs.size() == node.input_types.size(), "node '{}' ({}) has {} inputs, but needs {}", node.name, node.op,
            inputs.size(), node.input_types.size());
    node.inputs = inputs;
    node.controls = std::move(controls);
  }

  const Graph& graph_;
  DerivedCache& constants_;
  const FunctionBody body_;
  std::vector<int> positions_ = std::vector<int>(body_.num_nodes(), -1);
  std::vector<int> found_;  // The inverse of `positions_`.
  Source source_;
};

}  // namespace

bool AsksForXla(const Attrs& attrs) {
  const Attr* attr = attrs.Find(kMustCompileAttr);
  return attr != nullptr && attr->kind() == Attr::Kind::kBool && !attr->is_list() && attrs.Bool(kMustCompileAttr);
}

Source SourceOfGraph(const Graph& graph, Span<const GraphOutput> feeds, Span<const GraphOutput> fetches,
                     Span<const Node* const> targets, DerivedCache& constants) {
  return GraphReader(graph, feeds, constants).Read(fetches, targets);
}

Source SourceOfPart(const Graph& graph, const Part& part, DerivedCache& constants) {
  return GraphReader(graph, part, constants).Read(part.fetches, part.targets);
}

Source SourceOfFunction(const Graph& graph, const FunctionAttr& function, DerivedCache& constants, Effects effects) {
  if (IsStableHlo(function)) return SourceOfStableHlo(function);
  try {
    return FunctionReader(graph, function, constants).Read(effects);
  } catch (...) {
    RethrowWithContext(Format("function '{}'", function.name));
  }
}

}  // namespace runnel::ir
