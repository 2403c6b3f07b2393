#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/attrs.h"
#include "base/function_ref.h"
#include "ops/kernel_call.h"
#include "runnel/graph.h"
#include "runnel/proto/config.pb.h"
#include "runtime/graph_session.h"

namespace runnel {

// Runs ops one at a time, on the kernels, threads and function compiler that sessions use. Safe from many threads;
// throws StatusError.
class EagerContext {
 public:
  explicit EagerContext(const ConfigProto& config);
  ~EagerContext();

  // Of an op or a function. A function's outlasts its removal.
  std::shared_ptr<const OpDef> Signature(std::string_view name);
  // `attrs` with the defaults added. NOT_FOUND if one is still missing.
  static Attrs Completed(const OpDef& op, const Attrs& attrs);

  // `place_results` is told how many results there are, and returns where to put each.
  // No input is kept. A result may share the memory of an input, or of the context's state.
  void Execute(const std::shared_ptr<const OpDef>& op, const Attrs& attrs, Span<const Tensor* const> inputs,
               FunctionRef<Span<Tensor* const>(int)> place_results);
  // Forgets the prepared kernels and functions, and the state that they keep, such as random streams.
  void ClearKernels();

  // A function stays until it has been removed as often as it was added.
  void AddFunction(FunctionDef function);
  void RemoveFunction(std::string_view name);
  bool HasFunction(std::string_view name) const { return graph_->flib_def().Contains(name); }
  // Calls `read` if there is such a function, which cannot be removed meanwhile.
  void ReadFunction(std::string_view name, FunctionRef<void(const FunctionDef&)> read);

  // Steps nest. The resources that last for a run are freed when the outermost ends.
  void StartStep() { ++open_steps_; }
  void EndStep();

 private:
  struct Prepared;
  struct Added {
    std::shared_ptr<const OpDef> signature;
    int64_t count = 0;
  };
  // For the caller alone, until it clears `busy`.
  Prepared& Borrow(const std::shared_ptr<const OpDef>& op, const Attrs& attrs, Span<const Tensor* const> inputs);
  OpInstance Instantiate(const OpDef& op, const Attrs& attrs, Span<const Tensor* const> inputs) const;
  void DropIdleKernels();

  const std::shared_ptr<Graph> graph_;  // Has only functions.
  std::mutex graph_mutex_;
  std::map<std::string, Added, std::less<>> added_;  // Changed under both mutexes, and read under either.
  GraphSession session_;
  KernelEnvironment step_;
  std::atomic<int> open_steps_{0};
  std::atomic<int> generation_{0};  // Of the kernels' state.

  std::mutex mutex_;
  std::unordered_multimap<std::string, std::unique_ptr<Prepared>> kernels_;
};

}  // namespace runnel
