#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <utility>

#include "api/c/eager.h"
#include "api/c/graph.h"
#include "api/c/session.h"
#include "formats/proto_io.h"
#include "runtime/devices.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

TFE_Context& ContextOf(TFE_Context* context) { return Given(context, "the context"); }

FunctionDef FunctionOf(TFE_Context* context, const char* name) {
  std::optional<FunctionDef> copy;
  ContextOf(context).eager.ReadFunction(Text(name, "the function's name"),
                                        [&](const FunctionDef& function) { copy = function; });
  if (!copy) Fail(StatusCode::kNotFound, "the context has no function named '{}'", name);
  return *std::move(copy);
}

std::string AsField(int number, const std::string& bytes) {
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(number, bytes);
  std::string serialized;
  Require(fields.SerializeToString(&serialized), "the value is over the limit of 2 GiB");
  return serialized;
}

// A RunMetadata with the function's nodes as one of its function_graphs, a field that only this API writes.
std::string MetadataOf(const FunctionDef& function) {
  constexpr int kFunctionGraphs = 4;
  constexpr int kPartitionGraphs = 1;
  GraphDef graph;
  *graph.mutable_node() = function.node_def();
  return AsField(kFunctionGraphs, AsField(kPartitionGraphs, Serialize(graph)));
}

}  // namespace

TFE_Context::TFE_Context(const TFE_ContextOptions& options)
    : eager(options.config),
      device_count(DeviceCount(options.config)),
      soft_placement(options.config.allow_soft_placement()),
      policy(options.policy),
      logs_placement(options.config.log_device_placement()) {}

int TFE_Context::Device(std::string_view name) const {
  return name.empty() || name == kFirstDeviceName ? 0 : ChooseDevice(name, device_count, soft_placement);
}

void TFE_Context::Report(const OpDef& op, int device) {
  if (logs_placement)
    std::fputs(Format("Executing op {} in device {}\n", op.name(), DeviceName(device)).c_str(), stderr);
  if (!records_metadata) return;
  eager.ReadFunction(op.name(), [&](const FunctionDef& function) {
    const std::lock_guard lock(mutex);
    if (std::ranges::count(recorded_functions, op.name()) > 0) return;
    recorded_functions.push_back(op.name());
    recorded_metadata += MetadataOf(function);
  });
}

TFE_ContextOptions* TFE_NewContextOptions() { return new (std::nothrow) TFE_ContextOptions; }

void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    ConfigProto config;
    Parse(Bytes(proto, proto_len, "the ConfigProto"), config);
    Given(options, "the options").config = std::move(config);
  });
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions* /*options*/, unsigned char /*enable*/) {}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options, TFE_ContextDevicePlacementPolicy policy) {
  if (options != nullptr) options->policy = policy;
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* opts, TF_Status* status) {
  return Guard(status, [&] { return new TFE_Context(opts != nullptr ? *opts : TFE_ContextOptions()); });
}

void TFE_DeleteContext(TFE_Context* ctx) { delete ctx; }

TF_DeviceList* TFE_ContextListDevices(TFE_Context* ctx, TF_Status* status) {
  return Guard(status, [&] { return new TF_DeviceList{ListDevices(ContextOf(ctx).device_count)}; });
}

void TFE_ContextClearCaches(TFE_Context* ctx) {
  Guard(nullptr, [&] { ContextOf(ctx).eager.ClearKernels(); });
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* ctx) {
  return Guard(nullptr, [&] {
    const std::lock_guard lock(ContextOf(ctx).mutex);
    const auto own = ctx->thread_policies.find(std::this_thread::get_id());
    return own != ctx->thread_policies.end() ? own->second : ctx->policy;
  });
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* ctx, TFE_ContextDevicePlacementPolicy policy) {
  Guard(nullptr, [&] {
    const std::lock_guard lock(ContextOf(ctx).mutex);
    ctx->thread_policies[std::this_thread::get_id()] = policy;
  });
}

void TFE_ContextSetLogDevicePlacement(TFE_Context* ctx, unsigned char enable, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).logs_placement = enable != 0; });
}

void TFE_ContextAsyncWait(TFE_Context* ctx, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx); });
}

void TFE_ContextStartStep(TFE_Context* ctx) {
  Guard(nullptr, [&] { ContextOf(ctx).eager.StartStep(); });
}

void TFE_ContextEndStep(TFE_Context* ctx) {
  Guard(nullptr, [&] { ContextOf(ctx).eager.EndStep(); });
}

void TFE_ContextEnableRunMetadata(TFE_Context* ctx) {
  if (ctx != nullptr) ctx->records_metadata = true;
}

void TFE_ContextDisableRunMetadata(TFE_Context* ctx) {
  if (ctx != nullptr) ctx->records_metadata = false;
}

void TFE_ContextExportRunMetadata(TFE_Context* ctx, TF_Buffer* buf, TF_Status* status) {
  Guard(status, [&] {
    const std::lock_guard lock(ContextOf(ctx).mutex);
    Fill(buf, ctx->recorded_metadata);
    ctx->recorded_metadata.clear();
    ctx->recorded_functions.clear();
  });
}

void TFE_ContextAddFunction(TFE_Context* ctx, TF_Function* function, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).eager.AddFunction(Given(function, "the function").def); });
}

void TFE_ContextAddFunctionDef(TFE_Context* ctx, const char* serialized_function_def, size_t size, TF_Status* status) {
  Guard(status, [&] {
    FunctionDef function;
    Parse(Bytes(serialized_function_def, size, "the FunctionDef"), function);
    ContextOf(ctx).eager.AddFunction(std::move(function));
  });
}

TF_Function* TFE_ContextGetFunction(TFE_Context* ctx, const char* name, TF_Status* status) {
  return Guard(status, [&] { return new TF_Function{FunctionOf(ctx, name)}; });
}

void TFE_ContextGetFunctionDef(TFE_Context* ctx, const char* function_name, TF_Buffer* buf, TF_Status* status) {
  Guard(status, [&] { Fill(buf, FunctionOf(ctx, function_name)); });
}

void TFE_ContextRemoveFunction(TFE_Context* ctx, const char* name, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).eager.RemoveFunction(Text(name, "the function's name")); });
}

unsigned char TFE_ContextHasFunction(TFE_Context* ctx, const char* name) {
  return ctx != nullptr && ctx->eager.HasFunction(TextOrEmpty(name)) ? 1 : 0;
}
