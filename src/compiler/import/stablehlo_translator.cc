#include "compiler/import/stablehlo_translator.h"

#include <algorithm>
#include <atomic>

#include "base/stack.h"
#include "google/protobuf/unknown_field_set.h"

namespace runnel::ir::hlo {
namespace {

using Kind = stablehlo::Type::Kind;

// A block as a function.
struct Region {
  struct Capture {
    int value;
    Operand operand;                 // If it is not a constant, its wire is an argument.
    std::optional<Tensor> constant;  // What the wire is.
  };

  std::shared_ptr<const Call> call;
  const Block* block;
  std::vector<DataType> argument_types;  // The block's own come first.
  std::shared_ptr<const std::vector<Capture>> captures;
  bool returns_captures;
  int counter;  // As in Scan.
};

const Rule* FindRule(std::string_view name) {
  for (const Span<const Rule>& rules :
       {ElementwiseRules(), MoveRules(), ControlRules(), ProductRules(), ReductionRules(), LinearAlgebraRules()}) {
    if (const auto* found = std::ranges::find(rules, name, &Rule::name); found != rules.end()) return found;
  }
  return FindLapackRule(name);
}

}  // namespace

bool IsStatic(const Dims& dims) {
  return std::ranges::all_of(dims, [](int64_t size) { return size >= 0; });
}

bool AllAre(const Dims& values, int64_t value) { return std::ranges::count(values, value) == std::ssize(values); }

bool Has(const Dims& values, int64_t value) { return std::ranges::count(values, value) > 0; }

std::string AxesMessage(std::initializer_list<std::pair<int, Dims>> fields) {
  google::protobuf::UnknownFieldSet message;
  for (const auto& [number, values] : fields) {
    for (const int64_t value : values) message.AddVarint(number, static_cast<uint64_t>(value));
  }
  std::string bytes;
  Require(message.SerializeToString(&bytes), "an attribute is over the limit of 2 GiB");
  return bytes;
}

Operands Translator::Inline(const Block& block, const Operands& arguments) {
  Require(arguments.size() == block.arguments.size(), "a function of {} arguments is given {}", block.arguments.size(),
          arguments.size());
  RequireStackFor(++depth_, "StableHLO's calls");
  for (size_t i = 0; i < arguments.size(); ++i) Define(block.arguments[i], arguments[i]);
  const Operation* const outer = op_;
  for (const Operation& op : block.operations) Translate(op);
  op_ = outer;
  --depth_;
  Operands results;
  for (const int value : block.results) results.push_back(Find(value));
  return results;
}

// Each function has values of its own, and none is recursive, so one table serves them all.
Operands Translator::InlineFunction(std::string_view name, const Operands& arguments) {
  return Inline(call->module.Function(name), arguments);
}

void Translator::Translate(const Operation& op) {
  op_ = &op;
  label = op.name;
  const bool is_custom = op.name == "custom_call";
  const std::string name = is_custom ? "@" + op.attrs.String("call_target_name") : op.name;
  // A composite means what its function does, but a rule for its name is faster.
  const Rule* rule = op.name == "composite" ? FindRule(Format("%{}", op.attrs.StringOr("name", ""))) : nullptr;
  if (rule == nullptr) rule = FindRule(name);
  if (rule == nullptr) return Unsupported(is_custom ? "stablehlo.custom_call " + name : "stablehlo." + name);
  for (const int value : op.results) {
    const stablehlo::Type& type = call->module.types[value];
    if (type.element == DT_INVALID && type.kind != Kind::kTuple)
      return Unsupported(Format("stablehlo.{} of a quantized, narrow or unranked type", op.name));
  }
  try {
    num_inputs() > 0 && in(0).wire.type == DT_VARIANT ? AccessSequence(*this) : rule->translate(*this);
  } catch (...) {
    if (op.name == "call") throw;
    RethrowWithContext("stablehlo." + name);
  }
}

void Translator::Unsupported(const std::string& what) {
  if (survey_ == nullptr) Fail(StatusCode::kUnimplemented, "Runnel does not support {}", what);
  survey_->unsupported.insert(what);
  for (const int value : op_->results) {
    const stablehlo::Type& type = call->module.types[value];
    Define(value, {Argument(type.element == DT_INVALID ? DT_FLOAT : type.element), type.dims});
  }
}

const Operand& Translator::Find(int value) const {
  const auto found = values_.find(value);
  Require(found != values_.end(), "a value is used where it is not defined");
  return found->second;
}

const Operand& Translator::in(int i) const {
  Require(i >= 0 && i < num_inputs(), "it has only {} operands", num_inputs());
  return Find(op_->operands[i]);
}

Operands Translator::inputs() const {
  Operands all;
  for (const int value : op_->operands) all.push_back(Find(value));
  return all;
}

Wires Translator::wholes(int begin, int end) {
  Wires wires;
  for (int i = begin; i < end; ++i) wires.push_back(whole(i));
  return wires;
}

const stablehlo::Type& Translator::result(int i) const {
  Require(i < std::ssize(op_->results), "it has only {} results", op_->results.size());
  return call->module.types[op_->results[i]];
}

std::vector<DataType> Translator::result_types(int first) const {
  std::vector<DataType> types;
  for (int i = first; i < std::ssize(op_->results); ++i) types.push_back(result(i).element);
  return types;
}

const Block& Translator::region(int i) const {
  Require(i >= 0 && i < std::ssize(op_->regions), "it has only {} regions", op_->regions.size());
  return op_->regions[i];
}

Dims Translator::List(std::string_view name) const {
  if (!attrs().Has(name)) return {};
  const Tensor& list = attrs().TensorValue(name);
  Require(
      list.NumElements() <= int64_t{2} * stablehlo::kMaxRank && (list.dtype() == DT_INT64 || list.dtype() == DT_BOOL),
      "{} is not a short list of integers", name);
  return IntsOf(CastTo(list, DT_INT64));
}

Dims Translator::List(std::string_view name, int count, int64_t fallback) const {
  const Dims list = List(name);
  Require(list.empty() || std::ssize(list) == count, "{} must have {} elements, but is {}", name, count, list);
  return list.empty() ? Dims(count, fallback) : list;
}

Dims Translator::Axes(std::string_view name, int rank) const {
  Dims axes = List(name);
  for (const int64_t axis : axes) {
    Require(axis >= 0 && axis < rank && std::ranges::count(axes, axis) == 1,
            "{} must be distinct axes below {}, but is {}", name, rank, axes);
  }
  return axes;
}

int Translator::Axis(std::string_view name, int rank) const {
  const int64_t axis = attrs().Int(name);
  Require(axis >= 0 && axis < rank, "{} must be an axis below {}, but is {}", name, rank, axis);
  return static_cast<int>(axis);
}

void Translator::Give(const Wires& wires) {
  Operands operands;
  for (const Wire& wire : wires) operands.push_back({wire, result(static_cast<int>(operands.size())).dims});
  GiveOperands(std::move(operands));
}

void Translator::GiveOperands(Operands operands) {
  Require(operands.size() == op_->results.size(), "it gives {} results, but declares {}", operands.size(),
          op_->results.size());
  for (int i = 0; i < std::ssize(operands); ++i) {
    Require(operands[i].wire.type == result(i).element && operands[i].dims.size() == result(i).dims.size(),
            "result {} does not have the type or rank that it declares", i);
    Define(op_->results[i], std::move(operands[i]));
  }
}

Wire Translator::Whole(const Operand& operand) {
  if (operand.members != nullptr) Fail(StatusCode::kUnimplemented, "Runnel does not support a tuple here");
  if (operand.pending == 0) return operand.wire;
  if (!IsStatic(operand.dims) && operand.sizes) return Op("BroadcastTo", {operand.wire, *operand.sizes});
  Require(IsStatic(operand.dims), "nothing gives the sizes of a result of the shape {}", operand.dims);
  return Op("BroadcastTo", {operand.wire, Ints(operand.dims)});
}

Operand Translator::Repeated(Wire scalar, const Dims& dims) {
  return {scalar, dims, {}, (uint64_t{1} << dims.size()) - 1};
}

Wire Translator::Transposed(Wire wire, const Dims& order) {
  Dims sorted = order;
  std::ranges::sort(sorted);
  for (int i = 0; i < std::ssize(sorted); ++i) Require(sorted[i] == i, "{} is not an order of axes", order);
  Wire inner = wire;
  if (const Dims first = Untranspose(inner); !first.empty() && first.size() == order.size()) {
    Dims both;
    for (const int64_t axis : order) both.push_back(first[axis]);
    return Transposed(inner, both);
  }
  return sorted == order ? wire : Op("Transpose", {wire, Ints(order, DT_INT32)});
}

Dims Translator::Untranspose(Wire& wire) const {
  const Wires inputs = InputsIf(wire, "Transpose");
  if (inputs.empty()) return {};
  wire = inputs[0];
  return IntsOf(*ConstantOf(inputs[1]));
}

Wire Translator::SizeOf(const Operand& operand, int axis) {
  if (operand.dims[axis] >= 0) return Const(IntScalar(operand.dims[axis], DT_INT32));
  return Op("StridedSlice", {Op("Shape", {Whole(operand)}), Ints({axis}), Ints({axis + 1}), Ints({1})},
            {{"shrink_axis_mask", 1}});
}

std::vector<FunctionAttr> Translator::Functions(Span<const Block> blocks, Wires& arguments, const Scan* loop) {
  // Sessions know a function by its name, and may remember it for longer than it lives.
  static std::atomic<uint64_t> serial{0};
  std::set<int> used;
  for (const Block& block : blocks) used.insert(block.captures.begin(), block.captures.end());
  const auto captures = std::make_shared<std::vector<Region::Capture>>();
  for (const int value : used) {
    const Operand& operand = Find(value);
    if (const Tensor* constant = ConstantOf(operand.wire); constant != nullptr && IsStatic(operand.dims)) {
      captures->push_back({value, {{}, operand.dims, operand.stored, operand.pending}, *constant});
    } else {
      const Wire argument{SourceOutput::kArgument, static_cast<int>(arguments.size()), operand.wire.type};
      captures->push_back({value, {argument, operand.dims}});
      arguments.push_back(Whole(operand));
    }
  }
  std::vector<DataType> types;
  for (const Wire& argument : arguments) types.push_back(argument.type);
  Require(CheckedMul(std::ssize(blocks), std::ssize(used) + std::ssize(types)) <= stablehlo::kMaxInlinedSize,
          "its {} regions use too many values", blocks.size());
  std::vector<FunctionAttr> functions;
  for (const Block& block : blocks) {
    const Attr region = Attr::Opaque(Region{call, &block, types, captures, loop != nullptr && &block == &blocks.back(),
                                            loop != nullptr ? loop->counter : -1});
    functions.push_back({Format("{} region {}", op_->name, ++serial),
                         std::make_shared<const Attrs>(Attrs{{std::string(kRegionAttr), region}})});
    if (survey_ != nullptr) survey_->regions.push_back(functions.back());
  }
  return functions;
}

FunctionAttr Translator::Computation(const Block& block) {
  Wires arguments;
  for (const int value : block.arguments) arguments.push_back({.type = call->module.types[value].element});
  FunctionAttr function = Functions({&block, 1}, arguments)[0];
  if (arguments.size() != block.arguments.size())
    Fail(StatusCode::kUnimplemented, "Runnel does not support a computation that uses tensors from outside it");
  return function;
}

Source SourceOfRegion(const FunctionAttr& function, Survey* survey) {
  const auto& region = function.attrs->Opaque<Region>(kRegionAttr);
  Translator t(region.call, survey);
  Wires arguments;
  for (const DataType type : region.argument_types) arguments.push_back(t.Argument(type));
  if (region.counter >= 0) t.counter = arguments[region.counter];
  Wires handed_on;
  for (const auto& [value, outer, constant] : *region.captures) {
    Operand operand = outer;
    if (constant) operand.wire = t.Const(*constant);
    if (!constant) handed_on.push_back(operand.wire);
    t.Define(value, std::move(operand));
  }
  const std::vector<int>& declared = region.block->arguments;
  Require(declared.size() + handed_on.size() == arguments.size(), "a region has the wrong number of arguments");
  Operands own;
  for (const int value : declared) own.push_back({arguments[own.size()], region.call->module.types[value].dims});
  Wires results;
  for (const Operand& result : t.Inline(*region.block, own)) results.push_back(t.Whole(result));
  if (region.returns_captures) results.insert(results.end(), handed_on.begin(), handed_on.end());
  return t.Finish(results);
}

}  // namespace runnel::ir::hlo
