#pragma once

// The objects behind TF_Session and its options, and what the functions that run one share.

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/c/boundary.h"
#include "runnel/c_extensions.h"
#include "runtime/configured_session.h"

namespace runnel {
class MemoryFolder;
}  // namespace runnel

struct TF_SessionOptions {
  std::string target;
  runnel::ConfigProto config;
  std::optional<std::string> file_root;  // As ResolveFileRoot takes it.
};

struct TF_Session {
  // `options` may be null.
  TF_Session(TF_Graph* graph, const TF_SessionOptions* options, std::string_view model_folder = "");

  runnel::ConfiguredSession session;
  // The model's signatures as C sees them, made when first asked for.
  std::once_flag signatures_made;
  std::vector<RunnelSignature> signatures;
  std::vector<std::vector<RunnelKeyedOutput>> signature_tensors;
};

struct TF_DeviceList {
  std::vector<runnel::DeviceAttributes> devices;
};

struct RunnelCancellation {
  std::atomic<bool> cancelled{false};
};

namespace runnel::capi {

inline ConfiguredSession& SessionOf(TF_Session* session) { return Given(session, "the session").session; }
inline const std::atomic<bool>* FlagOf(const RunnelCancellation* cancellation) {
  return cancellation != nullptr ? &cancellation->cancelled : nullptr;
}

// The buffers may be null.
void RunWithBuffers(ConfiguredSession& session, const TF_Buffer* run_options, const RunSpec& spec,
                    Span<const Tensor* const> feeds, Span<Tensor* const> results, TF_Buffer* run_metadata,
                    const std::atomic<bool>* cancelled = nullptr);
TF_Session* LoadSession(const TF_SessionOptions* session_options, const TF_Buffer* run_options, std::string_view folder,
                        Span<const char* const> tags, TF_Graph* graph, TF_Buffer* meta_graph_def,
                        const std::shared_ptr<MemoryFolder>& memory = nullptr);
// For TF_DeletePRunHandle to free.
const char* NewPartialRunHandle(const std::string& name);

// Pointers that take no allocation while there are few.
template <class T>
class Pointers {
 public:
  explicit Pointers(size_t size)
      : many_(size > kFew ? size : 0), all_(size > kFew ? many_.data() : few_.data(), size) {}
  Span<T*> all() const { return all_; }

 private:
  static constexpr size_t kFew = 32;
  std::array<T*, kFew> few_;
  std::vector<T*> many_;
  Span<T*> all_;
};

// Calls run(feeds, results) on the tensors behind the caller's. The outputs are null unless it succeeds.
template <class Run>
void RunOnTensors(TF_Tensor* const* input_values, int ninputs, TF_Tensor** output_values, int noutputs, Run run) {
  const Span<TF_Tensor*> outputs = Array(output_values, noutputs, "output values");
  // Some callers pass one array for both, so the inputs are read first.
  const Pointers<const Tensor> feeds(input_values != nullptr ? std::max(ninputs, 0) : 0);
  for (size_t i = 0; i < feeds.all().size(); ++i) {
    feeds.all()[i] = input_values[i] != nullptr ? &input_values[i]->tensor : nullptr;
  }
  std::fill(outputs.begin(), outputs.end(), nullptr);
  Array(input_values, ninputs, "input values");
  for (int i = 0; i < ninputs; ++i) Require(feeds.all()[i] != nullptr, "the tensor for input {} is null", i);
  try {
    const Pointers<Tensor> results(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) results.all()[i] = &(outputs[i] = new TF_Tensor)->tensor;
    run(feeds.all(), results.all());
  } catch (...) {
    for (TF_Tensor*& output : outputs) delete std::exchange(output, nullptr);
    throw;
  }
}

}  // namespace runnel::capi
