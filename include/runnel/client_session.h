#ifndef RUNNEL_CLIENT_SESSION_H_
#define RUNNEL_CLIENT_SESSION_H_

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "runnel/scope.h"
#include "runnel/session.h"

namespace runnel {

// A session on a scope's own graph, which may grow and be edited between runs. Runs are safe from many threads while
// nothing changes the graph. If the scope has an error, every run returns it.
class RUNNEL_API ClientSession {
 public:
  using FeedType = std::unordered_map<Output, Input::Initializer, OutputHash>;
  using CallableHandle = Session::CallableHandle;

  explicit ClientSession(const Scope& scope) : ClientSession(scope, SessionOptions()) {}
  ClientSession(const Scope& scope, const std::string& target);
  ClientSession(const Scope& scope, const SessionOptions& options);
  ~ClientSession();

  Status Run(const std::vector<Output>& fetches, std::vector<Tensor>* outputs) const {
    return Run(FeedType(), fetches, outputs);
  }
  Status Run(const FeedType& feeds, const std::vector<Output>& fetches, std::vector<Tensor>* outputs) const {
    return Run(feeds, fetches, {}, outputs);
  }
  Status Run(const FeedType& feeds, const std::vector<Output>& fetches, const std::vector<Operation>& targets,
             std::vector<Tensor>* outputs) const {
    return Run(RunOptions::default_instance(), feeds, fetches, targets, outputs, nullptr);
  }
  Status Run(const RunOptions& options, const FeedType& feeds, const std::vector<Output>& fetches,
             const std::vector<Operation>& targets, std::vector<Tensor>* outputs, RunMetadata* metadata) const;

  // As in Session.
  Status MakeCallable(const CallableOptions& options, CallableHandle* handle);
  Status RunCallable(CallableHandle handle, const std::vector<Tensor>& feeds, std::vector<Tensor>* fetches,
                     RunMetadata* metadata);
  Status ReleaseCallable(CallableHandle handle);

  // The same session with tensors by name, for whatever takes a Session. Null if it could not be made.
  Session* session() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel

#endif  // RUNNEL_CLIENT_SESSION_H_
