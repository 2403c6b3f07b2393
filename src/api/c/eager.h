#pragma once

// The objects behind the eager API.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "api/c/boundary.h"
#include "runtime/eager_context.h"
#include "tensorflow/c/eager/c_api_experimental.h"

struct TFE_ContextOptions {
  runnel::ConfigProto config;
  TFE_ContextDevicePlacementPolicy policy = TFE_DEVICE_PLACEMENT_SILENT;
};

struct TFE_Context {
  explicit TFE_Context(const TFE_ContextOptions& options);
  // The index of the device that a name asks for.
  int Device(std::string_view name) const;
  // Logs the op and records its function, as far as those have been asked for.
  void Report(const runnel::OpDef& op, int device);

  runnel::EagerContext eager;
  const int device_count;
  const bool soft_placement;
  const TFE_ContextDevicePlacementPolicy policy;
  std::atomic<bool> logs_placement;
  std::atomic<bool> records_metadata{false};

  std::mutex mutex;  // Guards what follows.
  std::map<std::thread::id, TFE_ContextDevicePlacementPolicy> thread_policies;
  std::vector<std::string> recorded_functions;
  std::string recorded_metadata;  // Of those functions.
};

// Shared between the caller and the ops that it is an input of.
struct TFE_TensorHandle {
  runnel::Tensor tensor;
  int device = 0;
  // Whether the memory may also be that of a variable, a constant or a list. The caller then gets `resolved`, a copy.
  bool shares_state = false;
  std::atomic<int> references{1};
  std::once_flag resolving;
  std::unique_ptr<runnel::Tensor> resolved;
};

namespace runnel::capi {

struct HandleDeleter {
  void operator()(TFE_TensorHandle* handle) const { TFE_DeleteTensorHandle(handle); }
};
using HandlePointer = std::unique_ptr<TFE_TensorHandle, HandleDeleter>;

inline HandlePointer Share(TFE_TensorHandle* handle) {
  Given(handle, "the handle").references.fetch_add(1, std::memory_order_relaxed);
  return HandlePointer(handle);
}

}  // namespace runnel::capi

struct TFE_Op {
  // As in TensorFlow, an attribute keeps its first value, also if an input has implied that.
  void SetAttr(std::string_view name, runnel::Attr value) {
    if (!attrs.Has(name)) attrs.Set(name, std::move(value));
  }

  TFE_Context* context;
  std::shared_ptr<const runnel::OpDef> signature;
  std::string device;
  runnel::Attrs attrs;
  std::vector<runnel::capi::HandlePointer> inputs;
  int next_arg = 0;
  // The first mistake in a call that has no status, for TFE_Execute to report.
  runnel::Status mistake;
};
