#pragma once

// What a session remembers of the SavedModel that it was loaded from.

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/files.h"
#include "formats/memory_folder.h"
#include "runnel/proto/meta_graph.pb.h"
#include "runtime/graph_session.h"

namespace runnel {

class ConfiguredSession;

// The signature that names a model's init op, as its one output of the same key.
inline constexpr char kInitOpSignature[] = "__saved_model_init_op";
// Models without that signature name it here.
inline constexpr char kInitOpCollection[] = "saved_model_main_op";

// Finds the nodes of a graph that does not change meanwhile.
class NodeFinder {
 public:
  explicit NodeFinder(const Graph& graph);
  // From "node" or "node:1". The node is null if there is none.
  Endpoint Find(std::string_view tensor) const;
  // NOT_FOUND instead, saying that `role` names it.
  Endpoint Get(std::string_view tensor, std::string_view role) const;

 private:
  std::unordered_map<std::string_view, const Node*> nodes_;
};

// A SignatureDef with its tensors found. The parts of a sparse tensor have the keys "key.indices", "key.values" and
// "key.dense_shape", and those of another composite "key.0" and so on.
struct BoundSignature {
  struct Slot {
    std::string key;
    Endpoint endpoint;
    std::optional<Tensor> fallback;  // For an input that the caller leaves out.
  };

  // The keys choose among the inputs and outputs, in any order. Errors list the keys that there are.
  void Run(ConfiguredSession& session, Span<const std::string_view> input_keys, Span<const Tensor* const> feeds,
           Span<const std::string_view> output_keys, Span<Tensor* const> results,
           const std::atomic<bool>* cancelled) const;

  std::string name;
  std::vector<Slot> inputs;  // Sorted by key, as the outputs are.
  std::vector<Slot> outputs;
};

class LoadedModel {
 public:
  // `def` needs no graph_def.
  LoadedModel(MetaGraphDef def, std::string folder, const NodeFinder& nodes);

  // An empty name is "serving_default", or the only one. NOT_FOUND lists those that there are.
  static const BoundSignature& SignatureOf(const ConfiguredSession& session, std::string_view name);

  const MetaGraphDef def;
  const std::string folder;  // Absolute.
  const std::vector<AssetFileDef> assets;
  const std::string init_op;               // Empty if there is none.
  std::vector<BoundSignature> signatures;  // Sorted by name, without the init and train ops.
  std::shared_ptr<MemoryFolder> memory;    // Keeps the assets of a model that came from memory.

  // Only for saving it again.
  std::string remainder;                // As SavedMetaGraph::Remainder gives it.
  std::string stored_objects;           // The checkpoint's TrackableObjectGraph, if the model has an object graph.
  std::vector<FileStamp> asset_stamps;  // In the order of `assets`.
  int node_ids = 0;                     // The nodes from this id on were added since.
};

}  // namespace runnel
