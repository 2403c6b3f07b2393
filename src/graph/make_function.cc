#include "graph/make_function.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace runnel {
namespace {

// Arguments are named in lower case, starting with a letter.
std::string ArgumentName(std::string_view node) {
  std::string name;
  for (char c : node) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    const bool is_letter = c >= 'a' && c <= 'z';
    if (is_letter || !name.empty()) name += is_letter || (c >= '0' && c <= '9') ? c : '_';
  }
  return name.empty() ? "unknown" : name;
}

class FunctionMaker {
 public:
  explicit FunctionMaker(const FunctionSpecification& spec) : spec_(spec), signature_(*def_.mutable_signature()) {}

  FunctionDef Make() && {
    signature_.set_name(spec_.name);
    for (const std::string& name : spec_.output_names) {
      Require(taken_.emplace(name, 0).second, "two outputs are named '{}'", name);
    }
    for (size_t i = 0; i < spec_.outputs.size(); ++i) {
      const OutputTensor& output = spec_.outputs[i];
      Declare(output, spec_.output_names.empty() ? Fresh(ArgumentName(output.node->name())) : spec_.output_names[i],
              *signature_.add_output_arg());
    }
    for (const OutputTensor& input : spec_.inputs) AddInput(input);
    std::vector<const Node*> body;
    for (const Node* node : spec_.body) {
      if (NameOutputs(*node)) body.push_back(node);
    }
    for (const Node* node : body) AddNode(*node);
    for (size_t i = 0; i < spec_.outputs.size(); ++i) {
      (*def_.mutable_ret())[signature_.output_arg(i).name()] =
          NameOf(spec_.outputs[i].node, spec_.outputs[i].index, "an output");
    }
    for (size_t i = 0; i < spec_.control_outputs.size(); ++i) AddControlOutput(i);
    return std::move(def_);
  }

 private:
  std::string Fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.emplace(name, 0).second) name = Format("{}_{}", wanted, taken_[wanted]++);
    return name;
  }

  static void Declare(const OutputTensor& tensor, const std::string& name, OpDef::ArgDef& arg) {
    const DataType type = tensor.node->output_type(tensor.index);
    Require(!IsRefType(type), "'{}' is a reference, which a function cannot take or return", tensor.node->name());
    arg.set_name(name);
    arg.set_type(type);
  }

  void AddInput(const OutputTensor& input) {
    const std::string name = Fresh(ArgumentName(input.node->name()));
    Require(names_.emplace(std::pair(input.node, input.index), name).second, "'{}' is an input twice",
            TensorName(input.node->name(), input.index));
    names_.emplace(std::pair(input.node, kControlSlot), "^" + name);
    const auto position = static_cast<uint32_t>(signature_.input_arg_size());
    Declare(input, name, *signature_.add_input_arg());
    if (input.node->num_outputs() != 1) return;
    for (const auto& [key, value] : input.node->attrs()) {
      const auto annotations = [&] { return (*def_.mutable_arg_attr())[position].mutable_attr(); };
      if (key.starts_with('_')) (*annotations())[key] = value;
      if (key == "shape" && input.node->type_string() == "Placeholder") {
        SetAttrValue({value.shape()}, &(*annotations())["_output_shapes"]);
      }
    }
  }

  // Returns false for a node that was listed before.
  bool NameOutputs(const Node& node) {
    if (node_names_.contains(&node)) return false;
    const std::string& name = node_names_[&node] = Fresh(node.name());
    Require(std::ranges::none_of(node.output_types(), IsRefType),
            "'{}' gives a reference, which a function cannot hold", node.name());
    names_[{&node, kControlSlot}] = "^" + name;
    NameRangeMap ranges;
    ThrowIfError(NameRangesForNode(node.attrs(), node.op_def(), nullptr, &ranges));
    for (const auto& [arg, range] : ranges) {
      for (int i = range.first; i < range.second; ++i) {
        names_.emplace(std::pair(&node, i), Format("{}:{}:{}", name, arg, i - range.first));
      }
    }
    return true;
  }

  const std::string& NameOf(const Node* node, int index, std::string_view reader) const {
    const auto found = names_.find({node, index});
    if (found == names_.end()) {
      Reject("{} needs '{}', which is neither in the function's body nor among its inputs", reader,
             TensorName(node->name(), index));
    }
    return found->second;
  }

  void AddNode(const Node& node) {
    NodeDef& def = *def_.add_node_def() = node.def();
    def.set_name(node_names_.at(&node));
    if (node.has_assigned_device_name()) def.set_device(node.assigned_device_name());
    def.clear_input();
    std::vector<const Edge*> edges;
    ThrowIfError(node.input_edges(&edges));
    const size_t data_edges = edges.size();
    std::ranges::copy_if(node.in_edges(), std::back_inserter(edges),
                         [](const Edge* edge) { return edge->IsControlEdge() && edge->src()->IsOp(); });
    std::ranges::sort(edges.begin() + data_edges, edges.end(), {}, &Edge::id);
    for (const Edge* edge : edges) def.add_input(NameOf(edge->src(), edge->src_output(), node.name()));
    if (node.op_def().is_stateful()) signature_.set_is_stateful(true);
    for (const auto& [key, value] : node.attrs()) {
      if (value.value_case() != AttrValue::kPlaceholder || FindAttr(value.placeholder(), signature_) != nullptr)
        continue;
      const OpDef::AttrDef* declared = FindAttr(key, node.op_def());
      Require(declared != nullptr, "the placeholder '{}' stands for '{}', which {} does not have", value.placeholder(),
              key, node.type_string());
      OpDef::AttrDef& attr = *signature_.add_attr();
      attr.set_name(value.placeholder());
      attr.set_type(declared->type());
    }
  }

  void AddControlOutput(size_t i) {
    const Node* node = spec_.control_outputs[i];
    const std::string& name = spec_.control_output_names.empty() ? node->name() : spec_.control_output_names[i];
    Require(node_names_.contains(node), "the control output '{}' is not in the function's body", node->name());
    Require(def_.mutable_control_ret()->insert({name, node_names_.at(node)}).second,
            "two control outputs are named '{}'", name);
    signature_.add_control_output(name);
  }

  const FunctionSpecification& spec_;
  FunctionDef def_;
  OpDef& signature_;
  std::unordered_map<std::string, int> taken_;  // With the next number to try after each name.
  std::unordered_map<const Node*, std::string> node_names_;
  std::map<std::pair<const Node*, int>, std::string> names_;  // As the body's nodes spell their inputs.
};

}  // namespace

FunctionDef MakeFunction(const FunctionSpecification& spec) {
  try {
    return FunctionMaker(spec).Make();
  } catch (...) {
    RethrowWithContext(Format("cannot make the function '{}'", spec.name));
  }
}

}  // namespace runnel
