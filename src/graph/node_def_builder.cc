#include "runnel/node_def_builder.h"

#include <unordered_set>

#include "base/error.h"
#include "runnel/tensor_id.h"

namespace tensorflow {

NodeDefBuilder::NodeDefBuilder(std::string_view name, std::string_view op, const OpRegistryInterface* registry) {
  def_.set_name(name.data(), name.size());
  def_.set_op(op.data(), op.size());
  if (const Status status = registry->LookUpOpDef(op, &op_def_); !status.ok()) AddError(std::string(status.message()));
}

NodeDefBuilder::NodeDefBuilder(std::string_view name, const OpDef* op_def) : op_def_(op_def) {
  def_.set_name(name.data(), name.size());
  def_.set_op(this->op_def().name());
  if (op_def == nullptr) AddError("the signature is null");
}

void NodeDefBuilder::AddError(std::string message) {
  if (error_.empty()) error_ = std::move(message);
}

const OpDef::ArgDef* NodeDefBuilder::NextArg() {
  if (args_given_ < op_def().input_arg_size()) return &op_def_->input_arg(args_given_++);
  AddError(Format("it is given more than the {} inputs that the op takes", args_given_));
  return nullptr;
}

void NodeDefBuilder::AddInput(const OpDef::ArgDef& arg, std::string_view node, int index, DataType type,
                              DataType expected) {
  if (node.empty() || node.starts_with('^') || index < 0)
    AddError(Format("the input '{}' is given '{}', which names no tensor", arg.name(), TensorName(node, index)));
  if (arg.is_ref()) expected = MakeRefType(expected);
  if (!TypesCompatible(expected, type))
    AddError(Format("the input '{}' is given {}, where {} is expected", arg.name(), type, expected));
  def_.add_input(TensorName(node, index));
}

NodeDefBuilder& NodeDefBuilder::Input(std::string_view node, int index, DataType type) {
  const OpDef::ArgDef* arg = NextArg();
  if (arg == nullptr) return *this;
  if (!arg->number_attr().empty() || !arg->type_list_attr().empty())
    AddError(Format("the input '{}' is given one tensor, where a list is expected", arg->name()));
  const bool inferred = !arg->type_attr().empty();
  if (inferred) Attr(arg->type_attr(), BaseType(type));
  AddInput(*arg, node, index, type, inferred ? BaseType(type) : arg->type());
  return *this;
}

NodeDefBuilder& NodeDefBuilder::Input(Span<const NodeOut> sources) {
  const OpDef::ArgDef* arg = NextArg();
  if (arg == nullptr) return *this;
  if (!arg->type_list_attr().empty()) {
    AttrValue types;
    types.mutable_list();
    for (const NodeOut& source : sources) {
      types.mutable_list()->add_type(BaseType(source.data_type));
      AddInput(*arg, source.node, source.index, source.data_type, BaseType(source.data_type));
    }
    return Attr(arg->type_list_attr(), std::move(types));
  }
  if (arg->number_attr().empty())
    AddError(Format("the input '{}' is given a list, where one tensor is expected", arg->name()));
  DataType expected = arg->type();
  if (!arg->type_attr().empty() && !sources.empty()) {
    expected = BaseType(sources[0].data_type);
    Attr(arg->type_attr(), expected);
  }
  for (const NodeOut& source : sources) AddInput(*arg, source.node, source.index, source.data_type, expected);
  return Attr(arg->number_attr(), sources.size());
}

NodeDefBuilder& NodeDefBuilder::ControlInput(std::string_view node) {
  control_inputs_.emplace_back(node);
  return *this;
}

NodeDefBuilder& NodeDefBuilder::Device(std::string_view device) {
  if (device != def_.device()) def_.set_device(device.data(), device.size());
  return *this;
}

NodeDefBuilder& NodeDefBuilder::Attr(std::string_view name, AttrValue value) {
  AttrValue& slot = (*def_.mutable_attr())[std::string(name)];
  if (slot.value_case() == AttrValue::VALUE_NOT_SET) {
    slot.Swap(&value);
  } else if (!AreAttrValuesEqual(slot, value)) {
    AddError(Format("Inconsistent values for attr '{}': {} vs. {}", name, SummarizeAttrValue(slot),
                    SummarizeAttrValue(value)));
  }
  return *this;
}

Status NodeDefBuilder::Finalize(NodeDef* node, bool consume) {
  std::string error = error_;
  if (error.empty() && args_given_ < op_def_->input_arg_size())
    error = Format("it is given {} of the {} inputs that the op takes", args_given_, op_def_->input_arg_size());
  if (!error.empty())
    return {StatusCode::kInvalidArgument, Format("node '{}' ({}): {}", def_.name(), def_.op(), error)};
  if (node == nullptr) return {};
  if (consume) {
    *node = std::move(def_);
  } else {
    *node = def_;
  }
  std::unordered_set<std::string_view> seen;
  for (const std::string& control : control_inputs_) {
    if (seen.insert(control).second) node->add_input(TensorName(control, kControlSlot));
  }
  AddDefaultsToNodeDef(*op_def_, node);
  return {};
}

}  // namespace tensorflow
