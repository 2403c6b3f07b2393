#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runnel/proto/config.pb.h"
#include "runnel/proto/device_attributes.pb.h"
#include "runtime/graph_session.h"

namespace runnel {

class LoadedModel;
class PartialRun;

// The threads, timeout and optimisation that a config asks for.
SessionSettings SettingsFromConfig(const ConfigProto& config);

// UNIMPLEMENTED or NOT_FOUND for any target but the empty one, which is this process.
void CheckSessionTarget(std::string_view target);

// The folder that a session is confined to. An empty request means the model's own, or none at all without a model.
std::optional<std::string> ResolveFileRoot(const std::optional<std::string>& request, std::string_view model_folder);

// A GraphSession with all that TensorFlow's protos add to it: ConfigProto, RunOptions, RunMetadata, devices and
// placement, and partial runs. The C and C++ sessions wrap it. Safe from many threads; throws StatusError.
class ConfiguredSession {
 public:
  // The graph and its mutex are as for GraphSession, and `file_root` as in SessionSettings.
  ConfiguredSession(std::shared_ptr<const Graph> graph, std::mutex* graph_mutex, const ConfigProto& config,
                    std::optional<std::string> file_root = {});
  ~ConfiguredSession();

  // As GraphSession::Run, but the spec may hold null nodes, those of other graphs and bad indices, which are refused.
  // The last three arguments may be null.
  void Run(const RunSpec& spec, Span<const Tensor* const> feeds, Span<Tensor* const> results,
           const RunOptions* options = nullptr, RunMetadata* metadata = nullptr,
           const std::atomic<bool>* cancelled = nullptr);

  // As Run does by itself.
  void CheckRunOptions(const RunOptions& options) const;

  // Returns the handle of a run that has these feeds, fetches and targets in all. It ends once all are used.
  std::string SetUpPartialRun(const RunSpec& whole);
  void ContinuePartialRun(std::string_view handle, const RunSpec& spec, Span<const Tensor* const> feeds,
                          Span<Tensor* const> results);

  // Checks the devices that the graph asks for, as a run does by itself.
  void CheckPlacement();
  std::vector<DeviceAttributes> devices() const;

  void Close();
  // CANCELLED once it is closed.
  void RequireOpen() const;
  // Closes every session of the process, which is what resetting a local target comes to.
  static void CloseAll();

  const ConfigProto& config() const { return config_; }
  const Graph& graph() const { return graph_; }
  GraphSession& session() { return session_; }
  // Holds off edits to the graph.
  std::unique_lock<std::mutex> LockGraph() const;
  const std::optional<std::string>& file_root() const { return file_root_; }

  // Null unless the session was loaded from a SavedModel. Set before the session is shared.
  const LoadedModel* model() const { return model_.get(); }
  void set_model(std::shared_ptr<const LoadedModel> model) { model_ = std::move(model); }

 private:
  // Checks the spec, and the placement of a graph that has changed.
  void Admit(const RunSpec& spec);
  void CheckNewPlacement();
  void LogPlacement(int from_id) const;

  const Graph& graph_;
  std::mutex* const graph_mutex_;
  const ConfigProto config_;
  const int device_count_;
  const std::optional<std::string> file_root_;
  std::shared_ptr<const LoadedModel> model_;
  GraphSession session_;
  std::atomic<bool> closed_{false};

  std::mutex mutex_;
  // How much of the graph has been placed, and as of which edit. Written under `mutex_`.
  std::atomic<int> placed_ids_{0};
  std::atomic<uint64_t> placed_edits_{0};
  bool uses_several_devices_ = false;
  int64_t partial_run_count_ = 0;
  std::map<std::string, std::shared_ptr<PartialRun>, std::less<>> partial_runs_;
};

}  // namespace runnel
