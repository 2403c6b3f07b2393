#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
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

  // Of an op or a function. It lives as long as the context.
  const OpDef& Signature(std::string_view name) const;
  // `attrs` with the defaults added. NOT_FOUND if one is still missing.
  static Attrs Completed(const OpDef& op, const Attrs& attrs);

  // `place_results` is told how many results there are, and returns where to put each.
  void Execute(const OpDef& op, const Attrs& attrs, Span<const Tensor* const> inputs,
               FunctionRef<Span<Tensor* const>(int)> place_results);
  // Forgets the prepared kernels and the state that they keep, such as random streams.
  void ClearKernels();

  // A function stays until it has been removed as often as it was added.
  void AddFunction(FunctionDef function);
  void RemoveFunction(std::string_view name);
  const FunctionLibraryDefinition& functions() const { return graph_->flib_def(); }

  // Steps nest. The resources that last for a run are freed when the outermost ends.
  void StartStep() { ++open_steps_; }
  void EndStep();

 private:
  struct Prepared;
  // For the caller alone, until it clears `busy`.
  Prepared& Borrow(const OpDef& op, const Attrs& attrs, Span<const Tensor* const> inputs);
  OpInstance Instantiate(const OpDef& op, const Attrs& attrs, Span<const Tensor* const> inputs) const;
  void DropIdleKernels();

  const std::shared_ptr<Graph> graph_;  // Has only functions.
  std::mutex graph_mutex_;
  std::multiset<std::string, std::less<>> function_uses_;  // Guarded by `graph_mutex_`.
  GraphSession session_;
  KernelEnvironment step_;
  std::atomic<int> open_steps_{0};
  std::atomic<int> generation_{0};  // Of the kernels' state.

  std::mutex mutex_;
  std::unordered_multimap<std::string, std::unique_ptr<Prepared>> kernels_;
};

}  // namespace runnel
