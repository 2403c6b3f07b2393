// Making and executing an eager op.

#include <algorithm>
#include <optional>
#include <utility>

#include "api/c/eager.h"
#include "api/c/session.h"
#include "graph/attr_conversion.h"
#include "runtime/devices.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

// Enough for nearly every op, so that the list is allocated once.
constexpr size_t kUsualInputs = 4;

template <class Op>
Op& OpOf(Op* op) {
  return Given(op, "the op");
}

// Null once there are no more, or once it is not known which is next.
const OpDef::ArgDef* TakeArg(TFE_Op& op) {
  return op.next_arg < op.signature->input_arg_size() ? &op.signature->input_arg(op.next_arg++) : nullptr;
}

bool IsList(const OpDef::ArgDef& arg) { return !arg.number_attr().empty() || !arg.type_list_attr().empty(); }

int LengthOf(const TFE_Op& op, const google::protobuf::RepeatedPtrField<OpDef::ArgDef>& args, const char* name) {
  const std::string_view wanted = Text(name, "the argument's name");
  const auto arg = std::find_if(args.begin(), args.end(), [&](const auto& a) { return a.name() == wanted; });
  Require(arg != args.end(), "{} has no argument named '{}'", op.signature->name(), wanted);
  if (!IsList(*arg)) return 1;
  // Only this argument's length has to be known by now.
  const std::string& key = arg->number_attr().empty() ? arg->type_list_attr() : arg->number_attr();
  OpDef only;
  if (const OpDef::AttrDef* attr = FindAttr(key, *op.signature)) *only.add_attr() = *attr;
  const Attrs attrs = EagerContext::Completed(only, op.attrs);
  return static_cast<int>(arg->number_attr().empty() ? std::ssize(attrs.Types(key)) : attrs.Int(key));
}

// Whether something other than the caller's own tensors may hold the memory of a result.
bool SharesState(const Tensor& result, const TFE_Op& op) {
  return !result.RefCountIsOne() && std::ranges::none_of(op.inputs, [&](const HandlePointer& input) {
    return !input->shares_state && result.SharesBufferWith(input->tensor);
  });
}

void Execute(TFE_Op& op, TFE_TensorHandle** retvals, int& count) {
  const Span<TFE_TensorHandle*> room = Array(retvals, std::exchange(count, 0), "results");
  ThrowIfError(op.mistake);
  TFE_Context& context = *op.context;
  const int device = context.Device(op.device);
  if (context.logs_placement || context.records_metadata) context.Report(*op.signature, device);
  const Pointers<const Tensor> inputs(op.inputs.size());
  std::ranges::transform(op.inputs, inputs.all().begin(), [](const HandlePointer& input) { return &input->tensor; });

  std::optional<Pointers<Tensor>> results;
  try {
    context.eager.Execute(op.signature, op.attrs, inputs.all(), [&](int outputs) -> Span<Tensor* const> {
      Require(outputs <= room.size(), "it has {} results, but there is room for {}", outputs, room.size());
      const Span<Tensor*> places = results.emplace(outputs).all();
      for (; count < outputs; ++count) places[count] = &(room[count] = new TFE_TensorHandle{Tensor(), device})->tensor;
      return places;
    });
  } catch (...) {
    while (count > 0) delete std::exchange(room[--count], nullptr);
    throw;
  }
  for (TFE_TensorHandle* result : room.subspan(0, count)) result->shares_state = SharesState(result->tensor, op);
  op.inputs.clear();
  op.next_arg = 0;
}

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* ctx, const char* op_or_function_name, TF_Status* status) {
  return Guard(status, [&] {
    auto signature = Given(ctx, "the context").eager.Signature(Text(op_or_function_name, "the op's name"));
    auto op = std::make_unique<TFE_Op>(ctx, std::move(signature));
    op->inputs.reserve(kUsualInputs);
    return op.release();
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpReset(TFE_Op* op_to_reset, const char* op_or_function_name, const char* raw_device_name, TF_Status* status) {
  Guard(status, [&] {
    TFE_Op& op = OpOf(op_to_reset);
    op.signature = op.context->eager.Signature(Text(op_or_function_name, "the op's name"));
    op.attrs = {};
    op.inputs.clear();
    op.next_arg = 0;
    op.mistake = {};
    TFE_OpSetDevice(&op, raw_device_name, status);
  });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return OpOf(op).signature->name().c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return OpOf(op).context; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status) {
  Guard(status, [&] {
    const std::string_view name = TextOrEmpty(device_name);
    OpOf(op).device = name.empty() || name == kFirstDeviceName ? std::string(name) : DeviceSpec::Parse(name).ToString();
  });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return OpOf(op).device.c_str(); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  Guard(status, [&] {
    OpOf(op).inputs.push_back(Share(input));
    const OpDef::ArgDef* arg = TakeArg(*op);
    if (arg != nullptr && IsList(*arg)) {
      // Some bindings give a list item by item, and then set all the attributes themselves.
      op->next_arg = op->signature->input_arg_size();
    } else if (arg != nullptr && !arg->type_attr().empty()) {
      op->SetAttr(arg->type_attr(), input->tensor.dtype());
    }
  });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs, TF_Status* status) {
  Guard(status, [&] {
    std::vector<DataType> types;
    for (TFE_TensorHandle* input : Array(inputs, num_inputs, "inputs"))
      types.push_back(Given(input, "a handle").tensor.dtype());
    const OpDef::ArgDef* arg = TakeArg(OpOf(op));
    for (int i = 0; i < num_inputs; ++i) op->inputs.push_back(Share(inputs[i]));
    if (arg == nullptr) return;
    Require(IsList(*arg), "the input '{}' of {} is one tensor, not a list", arg->name(), op->signature->name());
    if (!arg->number_attr().empty()) op->SetAttr(arg->number_attr(), num_inputs);
    if (!arg->type_attr().empty() && !types.empty()) op->SetAttr(arg->type_attr(), types[0]);
    if (!arg->type_list_attr().empty()) op->SetAttr(arg->type_list_attr(), std::move(types));
  });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] { return static_cast<int>(OpOf(op).inputs.size()); }, -1);
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return Guard(status, [&] {
    Require(index >= 0 && index < std::ssize(OpOf(op).inputs), "the op has no input {}", index);
    return op->inputs[index].get();
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* input_name, TF_Status* status) {
  return Guard(status, [&] { return LengthOf(OpOf(op), OpOf(op).signature->input_arg(), input_name); }, -1);
}

int TFE_OpGetOutputLength(TFE_Op* op, const char* output_name, TF_Status* status) {
  return Guard(status, [&] { return LengthOf(OpOf(op), OpOf(op).signature->output_arg(), output_name); }, -1);
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** retvals, int* num_retvals, TF_Status* status) {
  Guard(status, [&] { Execute(OpOf(op), retvals, Given(num_retvals, "the number of results")); });
}
