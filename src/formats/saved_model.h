#pragma once

// Reading the saved_model.pb or saved_model.pbtxt of a SavedModel.

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/proto/meta_graph.pb.h"

namespace runnel {

class Graph;

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";

using TagSet = std::set<std::string>;

// One MetaGraphDef of a SavedModel. Most of a model's file is functions that never run and the object graph, so those
// stay serialized.
class SavedMetaGraph {
 public:
  // Errors say what is wrong with the folder or the file, and what to do about it.
  static SavedMetaGraph Read(std::string_view folder, const TagSet& tags);
  // From the contents of a saved_model.pb. `source` names them in errors.
  SavedMetaGraph(std::string contents, std::string_view source, const TagSet& tags);

  const std::string& source() const { return source_; }
  // The whole MetaGraphDef.
  std::string_view serialized() const { return serialized_; }
  // Without graph_def, object_graph_def and the list of ops.
  const MetaGraphDef& def() const { return def_; }
  // A SavedObjectGraph; empty for a model of TensorFlow 1.
  std::string_view serialized_object_graph() const { return object_graph_; }

  // Adds the nodes and functions to a graph that has none.
  void ImportInto(Graph& graph) const;

 private:
  void Expect(bool sound) const;

  std::shared_ptr<const std::string> contents_;
  std::string source_;
  std::string_view serialized_;
  std::string_view graph_;
  std::string_view object_graph_;
  MetaGraphDef def_;
};

// Whether the folder has either form of the model's file.
bool HasSavedModelFile(std::string_view folder);
// The prefix of the model's checkpoint.
std::string VariablesPrefix(std::string_view folder);

}  // namespace runnel
