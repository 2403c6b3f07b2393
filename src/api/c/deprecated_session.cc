// Sessions that hold their own graph and go by names.

#include <memory>
#include <string>
#include <vector>

#include "api/c/graph.h"
#include "api/c/session.h"
#include "runnel/graph_import.h"

using namespace runnel;
using namespace runnel::capi;

struct TF_DeprecatedSession {
  explicit TF_DeprecatedSession(const TF_SessionOptions* options) : inner(graph.get(), options) {}

  const std::unique_ptr<TF_Graph, decltype(&TF_DeleteGraph)> graph{TF_NewGraph(), TF_DeleteGraph};
  TF_Session inner;
  NodeNameIndex nodes;  // Guarded by the graph's mutex.
};

namespace {

// The nodes of a run's names.
class NamedSpec {
 public:
  NamedSpec(TF_DeprecatedSession* session, Span<const char*> feeds, Span<const char*> fetches,
            Span<const char*> targets) {
    const std::lock_guard lock(Given(session, "the session").graph->mutex);
    const auto find = [&](const char* name) {
      const TensorId id = ParseTensorName(Text(name, "a name"));
      const auto found = session->nodes.find(std::string(id.node()));
      if (found == session->nodes.end()) Fail(StatusCode::kNotFound, "the session's graph has no node '{}'", id.node());
      return Endpoint{found->second, id.index()};
    };
    for (const char* name : feeds) feeds_.push_back(find(name));
    for (const char* name : fetches) fetches_.push_back(find(name));
    for (const char* name : targets) targets_.push_back(find(name).node);
  }
  operator RunSpec() const { return {feeds_, fetches_, targets_}; }

 private:
  std::vector<Endpoint> feeds_;
  std::vector<Endpoint> fetches_;
  std::vector<const Node*> targets_;
};

TF_Session* InnerOf(TF_DeprecatedSession* session) { return session != nullptr ? &session->inner : nullptr; }

}  // namespace

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&] { return new TF_DeprecatedSession(options); });
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  TF_CloseSession(InnerOf(session), status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status) {
  SetOk(status);
  delete session;
}

TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status) {
  return TF_SessionListDevices(InnerOf(session), status);
}

void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto, size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    GraphDef def;
    Parse(Bytes(proto, proto_len, "the GraphDef"), def);
    const std::lock_guard lock(Given(session, "the session").graph->mutex);
    ThrowIfError(ExtendGraph({.allow_internal_ops = true}, std::move(def), &session->graph->graph, &session->nodes));
  });
}

void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names, TF_Tensor** inputs,
            int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs, const char** target_oper_names,
            int ntargets, TF_Buffer* run_metadata, TF_Status* status) {
  const auto run = [&](Span<const Tensor* const> feeds, Span<Tensor* const> results) {
    const NamedSpec spec(session, Array(input_names, ninputs, "inputs"), Array(output_names, noutputs, "outputs"),
                         Array(target_oper_names, ntargets, "targets"));
    RunWithBuffers(session->inner.session, run_options, spec, feeds, results, run_metadata);
  };
  Guard(status, [&] { RunOnTensors(inputs, ninputs, outputs, noutputs, run); });
}

void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int ninputs, const char** output_names,
                  int noutputs, const char** target_oper_names, int ntargets, const char** handle, TF_Status* status) {
  Guard(status, [&] {
    Given(handle, "the handle") = nullptr;
    const NamedSpec spec(session, Array(input_names, ninputs, "inputs"), Array(output_names, noutputs, "outputs"),
                         Array(target_oper_names, ntargets, "targets"));
    *handle = NewPartialRunHandle(session->inner.session.SetUpPartialRun(spec));
  });
}

void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names, TF_Tensor** inputs,
             int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs, const char** target_oper_names,
             int ntargets, TF_Status* status) {
  const auto run = [&](Span<const Tensor* const> feeds, Span<Tensor* const> results) {
    const NamedSpec spec(session, Array(input_names, ninputs, "inputs"), Array(output_names, noutputs, "outputs"),
                         Array(target_oper_names, ntargets, "targets"));
    session->inner.session.ContinuePartialRun(Text(handle, "the handle"), spec, feeds, results);
  };
  Guard(status, [&] { RunOnTensors(inputs, ninputs, outputs, noutputs, run); });
}

void TF_Reset(const TF_SessionOptions* opt, const char** containers, int ncontainers, TF_Status* status) {
  Guard(status, [&] {
    if (opt != nullptr) CheckSessionTarget(opt->target);
    Array(containers, ncontainers, "containers");
    ConfiguredSession::CloseAll();
  });
}
