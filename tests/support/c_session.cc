#include "support/c_session.h"

#include "api/c/boundary.h"
#include "formats/proto_io.h"
#include "support/test_graph.h"

namespace runnel::test {

void CheckedCall(FunctionRef<void(TF_Status*)> call) {
  TF_Status status;
  call(&status);
  ThrowIfError(status.status);
}

std::string SerializedGraph(TestGraph& graph) {
  GraphDef def;
  graph.impl().graph->ToGraphDef(&def);
  return Serialize(def);
}

CSession::CSession(const std::string& graph_def, int threads)
    : CSession(graph_def, [&](TF_SessionOptions* options) { RunnelSetThreads(options, threads); }) {}

CSession::CSession(const std::string& graph_def, Configure configure) {
  const std::shared_ptr<TF_ImportGraphDefOptions> how(TF_NewImportGraphDefOptions(), TF_DeleteImportGraphDefOptions);
  if (graph_ == nullptr || how == nullptr) throw std::bad_alloc();
  const TF_Buffer bytes{graph_def.data(), graph_def.size()};
  CheckedCall([&](TF_Status* status) { TF_GraphImportGraphDef(graph(), &bytes, how.get(), status); });
  Open(configure,
       [&](const TF_SessionOptions* options, TF_Status* status) { return TF_NewSession(graph(), options, status); });
}

CSession CSession::Load(const std::string& folder, int threads) {
  CSession loaded;
  const char* tag = "serve";
  loaded.Open([&](TF_SessionOptions* options) { RunnelSetThreads(options, threads); },
              [&](const TF_SessionOptions* options, TF_Status* status) {
                return TF_LoadSessionFromSavedModel(options, nullptr, folder.c_str(), &tag, 1, loaded.graph(), nullptr,
                                                    status);
              });
  return loaded;
}

void CSession::Open(Configure configure, FunctionRef<TF_Session*(const TF_SessionOptions*, TF_Status*)> open) {
  const std::shared_ptr<TF_SessionOptions> options(TF_NewSessionOptions(), TF_DeleteSessionOptions);
  if (graph_ == nullptr || options == nullptr) throw std::bad_alloc();
  configure(options.get());
  CheckedCall([&](TF_Status* status) {
    session_.reset(open(options.get(), status), [](TF_Session* s) { TF_DeleteSession(s, nullptr); });
  });
}

TF_Output CSession::Output(const std::string& tensor) const {
  const SafeTensorId id = ParseTensorName(tensor);
  return {TF_GraphOperationByName(graph(), id.node().c_str()), id.index()};
}

std::vector<Tensor> CSession::Run(const Feeds& feeds, const std::vector<std::string>& fetches,
                                  const std::vector<std::string>& targets, const Controls& controls) const {
  std::vector<TF_Output> inputs;
  std::vector<TF_Tensor> values(feeds.size());
  std::vector<TF_Tensor*> fed;
  for (const auto& [name, value] : feeds) {
    fed.push_back(&(values[inputs.size()] = {value}));
    inputs.push_back(Output(name));
  }
  std::vector<TF_Output> outputs;
  for (const std::string& name : fetches) outputs.push_back(Output(name));
  std::vector<const TF_Operation*> operations;
  for (const std::string& name : targets) operations.push_back(Output(name).oper);

  std::vector<TF_Tensor*> fetched(fetches.size());
  std::vector<Tensor> results(fetches.size());
  const TF_Buffer options{controls.run_options.data(), controls.run_options.size()};
  CheckedCall([&](TF_Status* status) {
    RunnelSessionRun(session(), &options, inputs.data(), fed.data(), static_cast<int>(fed.size()), outputs.data(),
                     fetched.data(), static_cast<int>(fetched.size()), operations.data(),
                     static_cast<int>(operations.size()), nullptr, controls.cancellation, status);
  });
  for (size_t i = 0; i < results.size(); ++i) results[i] = std::unique_ptr<TF_Tensor>(fetched[i])->tensor;
  return results;
}

Status CSession::Try(const std::string& target, const Feeds& feeds, const Controls& controls) const {
  return Catch([&] { Run(feeds, {}, {target}, controls); });
}

}  // namespace runnel::test
