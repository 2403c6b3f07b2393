#include "api/c/session.h"

#include <cstddef>
#include <cstring>
#include <optional>

#include "api/c/graph.h"
#include "runtime/saved_model_loader.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

static_assert(sizeof(TF_Output) == sizeof(Endpoint) && offsetof(TF_Output, index) == offsetof(Endpoint, index));

RunSpec SpecOf(const TF_Output* inputs, int ninputs, const TF_Output* outputs, int noutputs,
               const TF_Operation* const* targets, int ntargets) {
  return {Array(reinterpret_cast<const Endpoint*>(inputs), ninputs, "inputs"),
          Array(reinterpret_cast<const Endpoint*>(outputs), noutputs, "outputs"),
          Array(reinterpret_cast<const Node* const*>(targets), ntargets, "targets")};
}

std::optional<RunOptions> ParseRunOptions(const TF_Buffer* buffer) {
  std::optional<RunOptions> options;
  if (buffer != nullptr && buffer->length > 0) Parse(Bytes(buffer, "the RunOptions"), options.emplace());
  return options;
}

const ConfigProto& ConfigOf(const TF_SessionOptions* options) {
  if (options == nullptr) return ConfigProto::default_instance();
  CheckSessionTarget(options->target);
  return options->config;
}

}  // namespace

TF_Session::TF_Session(TF_Graph* graph, const TF_SessionOptions* options, std::string_view model_folder)
    : session(Given(graph, "the graph").Share(), &graph->mutex, ConfigOf(options),
              options != nullptr ? ResolveFileRoot(options->file_root, model_folder) : std::nullopt) {}

namespace runnel::capi {

void RunWithBuffers(ConfiguredSession& session, const TF_Buffer* run_options, const RunSpec& spec,
                    Span<const Tensor* const> feeds, Span<Tensor* const> results, TF_Buffer* run_metadata,
                    const std::atomic<bool>* cancelled) {
  if (run_metadata != nullptr) RequireEmpty(run_metadata);
  if (run_options == nullptr || run_options->length == 0) {
    session.Run(spec, feeds, results, nullptr, nullptr, cancelled);
    // Rust's binding needs a pointer even to no bytes.
    if (run_metadata != nullptr) Fill(run_metadata, "");
    return;
  }
  const std::optional<RunOptions> options = ParseRunOptions(run_options);
  RunMetadata metadata;
  session.Run(spec, feeds, results, &*options, run_metadata != nullptr ? &metadata : nullptr, cancelled);
  if (run_metadata != nullptr) Fill(run_metadata, metadata);
}

TF_Session* LoadSession(const TF_SessionOptions* session_options, const TF_Buffer* run_options, std::string_view folder,
                        Span<const char* const> tags, TF_Graph* graph, TF_Buffer* meta_graph_def,
                        const std::shared_ptr<MemoryFolder>& memory) {
  const std::optional<RunOptions> options = ParseRunOptions(run_options);
  if (meta_graph_def != nullptr) RequireEmpty(meta_graph_def);
  TagSet tag_set;
  for (const char* tag : tags) tag_set.emplace(Text(tag, "a tag"));
  auto session = std::make_unique<TF_Session>(graph, session_options, folder.empty() ? "." : folder);
  const SavedMetaGraph model =
      LoadSavedModelFrom(folder, tag_set, graph->graph, session->session, options ? &*options : nullptr, memory);
  if (meta_graph_def != nullptr) Fill(meta_graph_def, model.serialized());
  return session.release();
}

const char* NewPartialRunHandle(const std::string& name) {
  return std::strcpy(new char[name.size() + 1], name.c_str());
}

}  // namespace runnel::capi

TF_SessionOptions* TF_NewSessionOptions() { return new (std::nothrow) TF_SessionOptions; }

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  Guard(nullptr, [&] { Given(options, "the options").target = TextOrEmpty(target); });
}

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    ConfigProto config;
    Parse(Bytes(proto, proto_len, "the ConfigProto"), config);
    Given(options, "the options").config = std::move(config);
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status) {
  return Guard(status, [&] { return new TF_Session(graph, opts); });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options, const TF_Buffer* run_options,
                                         const char* export_dir, const char* const* tags, int tags_len, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Guard(status, [&] {
    return LoadSession(session_options, run_options, Text(export_dir, "the model's folder"),
                       Array(tags, tags_len, "tags"), graph, meta_graph_def);
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { SessionOf(session).Close(); });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  SetOk(status);
  delete session;
}

void TF_ExtendSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { SessionOf(session).CheckPlacement(); });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs, TF_Tensor** output_values,
                   int noutputs, const TF_Operation* const* target_opers, int ntargets, TF_Buffer* run_metadata,
                   TF_Status* status) {
  RunnelSessionRun(session, run_options, inputs, input_values, ninputs, outputs, output_values, noutputs, target_opers,
                   ntargets, run_metadata, nullptr, status);
}

void RunnelSessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                      TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs, TF_Tensor** output_values,
                      int noutputs, const TF_Operation* const* target_opers, int ntargets, TF_Buffer* run_metadata,
                      const RunnelCancellation* cancellation, TF_Status* status) {
  const auto run = [&](Span<const Tensor* const> feeds, Span<Tensor* const> results) {
    RunWithBuffers(SessionOf(session), run_options, SpecOf(inputs, ninputs, outputs, noutputs, target_opers, ntargets),
                   feeds, results, run_metadata, FlagOf(cancellation));
  };
  Guard(status, [&] { RunOnTensors(input_values, ninputs, output_values, noutputs, run); });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int ninputs, const TF_Output* outputs,
                         int noutputs, const TF_Operation* const* target_opers, int ntargets, const char** handle,
                         TF_Status* status) {
  Guard(status, [&] {
    Given(handle, "the handle") = nullptr;
    *handle = NewPartialRunHandle(
        SessionOf(session).SetUpPartialRun(SpecOf(inputs, ninputs, outputs, noutputs, target_opers, ntargets)));
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs, TF_Tensor* const* input_values,
                    int ninputs, const TF_Output* outputs, TF_Tensor** output_values, int noutputs,
                    const TF_Operation* const* target_opers, int ntargets, TF_Status* status) {
  const auto run = [&](Span<const Tensor* const> feeds, Span<Tensor* const> results) {
    const RunSpec spec = SpecOf(inputs, ninputs, outputs, noutputs, target_opers, ntargets);
    SessionOf(session).ContinuePartialRun(Text(handle, "the handle"), spec, feeds, results);
  };
  Guard(status, [&] { RunOnTensors(input_values, ninputs, output_values, noutputs, run); });
}

void TF_DeletePRunHandle(const char* handle) { delete[] handle; }
