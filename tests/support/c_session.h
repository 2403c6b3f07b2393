#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "runnel/c_extensions.h"
#include "support/testing.h"

namespace runnel::test {

// Calls `call` with a new status, and throws what it leaves there.
void CheckedCall(FunctionRef<void(TF_Status*)> call);

std::string SerializedGraph(TestGraph& graph);

// A session as a C program has it. Tensors go by name. Safe from many threads; failures throw StatusError.
class CSession {
 public:
  using Configure = FunctionRef<void(TF_SessionOptions*)>;
  using Feeds = std::vector<std::pair<std::string, Tensor>>;
  struct Controls {
    std::string run_options;  // Serialized.
    const RunnelCancellation* cancellation;
  };

  explicit CSession(const std::string& graph_def, int threads = 1);
  CSession(const std::string& graph_def, Configure configure);
  // From a SavedModel with the tag "serve".
  static CSession Load(const std::string& folder, int threads = 1);

  std::vector<Tensor> Run(const Feeds& feeds, const std::vector<std::string>& fetches,
                          const std::vector<std::string>& targets = {}, const Controls& controls = {}) const;
  Tensor Fetch(const std::string& tensor, const Feeds& feeds = {}) const { return Run(feeds, {tensor})[0]; }
  // What running a node ends with.
  Status Try(const std::string& target, const Feeds& feeds = {}, const Controls& controls = {}) const;

  TF_Graph* graph() const { return graph_.get(); }
  TF_Session* session() const { return session_.get(); }
  TF_Output Output(const std::string& tensor) const;

 private:
  CSession() = default;
  void Open(Configure configure, FunctionRef<TF_Session*(const TF_SessionOptions*, TF_Status*)> open);

  std::shared_ptr<TF_Graph> graph_{TF_NewGraph(), TF_DeleteGraph};
  std::shared_ptr<TF_Session> session_;
};

}  // namespace runnel::test
