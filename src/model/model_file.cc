#include "model/model_file.h"

#include <google/protobuf/io/tokenizer.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "formats/wrong_files.h"
#include "model/hub_module.h"
#include "runnel/proto/saved_model.pb.h"

namespace runnel {
namespace {

// How a checkpoint's index, or a whole checkpoint of the first form, ends.
constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

struct Located {
  ModelFormat format;
  std::string path;  // A file, or a checkpoint's prefix.
  bool is_text = false;
};

std::string EscapePattern(std::string_view path) {
  std::string pattern;
  for (const char c : path)
    pattern += std::string_view("*?[\\").find(c) != std::string_view::npos ? std::string{'\\', c} : std::string{c};
  return pattern;
}

// The name of the first field of a message in text, or "".
std::string FirstTextField(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto skip_to = [&](size_t position) { text.remove_prefix(std::min(position, text.size())); };
  if (text.starts_with("\xef\xbb\xbf")) skip_to(3);
  for (skip_to(text.find_first_not_of(kSpace)); text.starts_with('#'); skip_to(text.find_first_not_of(kSpace))) {
    skip_to(text.find('\n'));
  }
  const std::string field(text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_")));
  skip_to(text.find_first_not_of(kSpace, field.size()));
  return text.substr(0, 1).find_first_of("{:<") == 0 ? field : "";
}

// The first field of this number, with its tag and without.
std::optional<std::pair<std::string_view, std::string_view>> FirstField(std::string_view bytes, int wanted) {
  std::optional<std::pair<std::string_view, std::string_view>> found;
  ForEachField(bytes, [&](int number, std::string_view payload, std::string_view whole) {
    if (!found && number == wanted) found.emplace(whole, payload);
  });
  return found;
}

bool StartsWithNode(std::string_view bytes) {
  const auto field = FirstField(bytes, GraphDef::kNodeFieldNumber);
  NodeDef node;
  return field && ParseBinaryProto(field->second, node) && !node.name().empty() && !node.op().empty() &&
         node.op()[0] > ' ';
}

// Field 1 is a SavedModel's version, a GraphDef's node or a MetaGraph's description. The first and the last may be
// missing; field 2 then leads from a SavedModel to a MetaGraph, and from that to a GraphDef.
ModelFormat BinaryFormat(std::string_view bytes) {
  if (StartsWithNode(bytes)) return ModelFormat::kGraphDef;
  if (const auto first = FirstField(bytes, 1))
    return first->first[0] == '\x08' ? ModelFormat::kSavedModel : ModelFormat::kMetaGraph;
  const auto second = FirstField(bytes, 2);
  if (!second) return ModelFormat::kGraphDef;
  return StartsWithNode(second->second) ? ModelFormat::kMetaGraph : ModelFormat::kSavedModel;
}

// The prefix that a folder's `checkpoint` file names. Folders get moved, so only its last part counts.
std::string LatestCheckpoint(std::string_view state, std::string_view path) {
  const size_t start = state.find('"') + 1;
  std::string prefix;
  google::protobuf::io::Tokenizer::ParseString(std::string(state.substr(start - 1, state.find('"', start) - start + 2)),
                                               &prefix);
  return JoinPath(FolderOf(path), prefix.substr(prefix.find_last_of("/\\") + 1));
}

std::optional<Located> LocatePrefix(const std::string& prefix) {
  const std::string graph = prefix + ".meta";
  if (PathExists(graph) && !IsFolder(graph))
    return Located{ModelFormat::kMetaGraph, graph, !FirstTextField(InputFile(graph).Head()).empty()};
  if (PathExists(CheckpointIndexPath(prefix))) return Located{ModelFormat::kCheckpoint, prefix};
  return {};
}

Located LocateFile(const std::string& path) {
  const size_t suffix = path.ends_with(".index") ? path.rfind('.') : path.rfind(".data-");
  if (suffix != std::string::npos && PathExists(CheckpointIndexPath(path.substr(0, suffix)))) {
    return {ModelFormat::kCheckpoint, path.substr(0, suffix)};
  }
  const std::string bytes = ReadProtoBytes(path);
  if (bytes.ends_with(kTableMagic)) return {ModelFormat::kCheckpoint, path};
  const std::string field = FirstTextField(bytes);
  if (field == "model_checkpoint_path" && bytes.find('"') != std::string::npos) {
    const std::string prefix = LatestCheckpoint(bytes, path);
    return LocatePrefix(prefix).value_or(Located{ModelFormat::kCheckpoint, prefix});
  }
  if (GraphDef::descriptor()->FindFieldByName(field) != nullptr) return {ModelFormat::kGraphDef, path, true};
  if (MetaGraphDef::descriptor()->FindFieldByName(field) != nullptr) return {ModelFormat::kMetaGraph, path, true};
  if (SavedModel::descriptor()->FindFieldByName(field) != nullptr) return {ModelFormat::kSavedModel, path, true};
  return {BinaryFormat(bytes), path};
}

Located LocateInFolder(const std::string& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "checkpoint"}) {
    const std::string path = JoinPath(folder, name);
    if (PathExists(path) && !IsFolder(path)) return LocateFile(path);
  }
  for (const char* pattern : {"*.pb", "*.pbtxt", "*.meta", "*.index"}) {
    const std::vector<std::string> paths = MatchingPaths(JoinPath(EscapePattern(folder), pattern));
    if (paths.size() > 1) Reject("'{}' holds several models; name one, such as '{}'", folder, paths[0]);
    if (!paths.empty()) return LocateFile(paths[0]);
  }
  // The reader of SavedModels says what such a folder holds instead.
  return {ModelFormat::kSavedModel, SavedMetaGraph::Read(folder, {}).source()};
}

Located Locate(const std::string& path) {
  if (IsFolder(path)) return LocateInFolder(path);
  if (PathExists(path) && BaseNameOf(path) == kHubModuleFile)
    return LocateFile(JoinPath(FolderOf(path), kSavedModelFile));
  if (PathExists(path)) return LocateFile(path);
  if (const std::optional<Located> found = LocatePrefix(path)) return *found;
  Fail(StatusCode::kNotFound, "there is no file or folder '{}'", path);
}

template <class Message>
Message ReadMessage(const std::string& path) {
  Message message;
  ReadProtoFile(path, message);
  return message;
}

MetaGraphDef ChooseGraph(SavedModel model, const ModelOptions& options, ModelSummary& summary) {
  const TagSet wanted = options.tags.empty() ? TagSet{"serve"} : TagSet(options.tags.begin(), options.tags.end());
  int chosen = -1;
  int fallback = 0;
  std::string offered;
  for (int i = 0; i < model.meta_graphs_size(); ++i) {
    const auto& tags = model.meta_graphs(i).meta_info_def().tags();
    summary.tag_sets.emplace_back(tags.begin(), tags.end());
    if (TagSet(tags.begin(), tags.end()) == wanted) chosen = i;
    if (tags.empty()) fallback = i;
    offered += Format("{}{}", i > 0 ? " or " : "", tags.empty() ? "one without tags" : "");
    for (const std::string& tag : tags) offered += (&tag != &tags[0] ? "," : "") + tag;
  }
  if (chosen < 0 && options.tags.empty()) chosen = fallback;
  if (model.meta_graphs().empty()) return {};
  if (chosen < 0) Fail(StatusCode::kNotFound, "'{}' has no graph with those tags; it has {}", summary.path, offered);
  summary.tags = summary.tag_sets[chosen];
  return std::move(*model.mutable_meta_graphs(chosen));
}

bool IsCheckpoint(const std::string& prefix) {
  return PathExists(CheckpointIndexPath(prefix)) || (PathExists(prefix) && !IsFolder(prefix));
}

std::string CheckpointOf(const Located& located, const ModelOptions& options) {
  if (!options.checkpoint.empty()) {
    Require(located.format == ModelFormat::kGraphDef || located.format == ModelFormat::kMetaGraph,
            "'{}' has its own variables, so it takes no checkpoint", located.path);
    if (PathExists(CheckpointIndexPath(options.checkpoint))) return options.checkpoint;
    const Located given = Locate(options.checkpoint);
    if (given.format == ModelFormat::kCheckpoint) return given.path;
    const std::string prefix = CheckpointOf(given, {});
    Require(!prefix.empty(), "'{}' is not a checkpoint", options.checkpoint);
    return prefix;
  }
  std::string prefix;
  if (located.format == ModelFormat::kCheckpoint) return located.path;
  if (located.format == ModelFormat::kSavedModel) prefix = VariablesPrefix(FolderOf(located.path));
  if (located.path.ends_with(".meta")) prefix = located.path.substr(0, located.path.rfind('.'));
  return !prefix.empty() && IsCheckpoint(prefix) ? prefix : "";
}

template <class Message>
std::string Convert(const std::string& path, bool to_text) {
  const auto message = ReadMessage<Message>(path);
  return to_text ? PrintTextProto(message, path) : Serialize(message);
}

}  // namespace

MetaGraphDef ReadModelFile(std::string_view path, const ModelOptions& options, ModelSummary& summary) {
  const Located located = Locate(std::string(path));
  summary.format = located.format;
  summary.is_text = located.is_text;
  summary.path = located.path;
  summary.checkpoint = CheckpointOf(located, options);
  if (!summary.checkpoint.empty()) summary.files = MatchingPaths(EscapePattern(summary.checkpoint) + ".data-*");
  for (const std::string& file : {located.path, summary.checkpoint, CheckpointIndexPath(summary.checkpoint)}) {
    if (PathExists(file)) summary.files.push_back(file);
  }

  MetaGraphDef graph;
  if (located.format == ModelFormat::kCheckpoint) return graph;
  if (located.format == ModelFormat::kGraphDef) *graph.mutable_graph_def() = ReadMessage<GraphDef>(located.path);
  if (located.format == ModelFormat::kMetaGraph) graph = ReadMessage<MetaGraphDef>(located.path);
  if (located.format == ModelFormat::kSavedModel) {
    summary.path = FolderOf(located.path).empty() ? "." : FolderOf(located.path);
    auto model = ReadMessage<SavedModel>(located.path);
    if (IsHubModule(model, summary.path)) summary.format = ModelFormat::kHubModule;
    graph = ChooseGraph(std::move(model), options, summary);
  }
  if (graph.graph_def().node().empty()) {
    Fail(StatusCode::kDataLoss, "'{}' {}", located.path,
         ExplainBadFile(InputFile(located.path).Head(), located.path, "a TensorFlow model"));
  }
  if (summary.format == ModelFormat::kHubModule) PrepareHubModule(graph, summary);
  return graph;
}

StatusOr<std::string> ConvertModelFile(std::string_view path, bool to_text) {
  try {
    const Located located = Locate(std::string(path));
    Require(located.format != ModelFormat::kCheckpoint, "'{}' is a checkpoint, which has no text form", path);
    if (located.format == ModelFormat::kSavedModel) return Convert<SavedModel>(located.path, to_text);
    if (located.format == ModelFormat::kMetaGraph) return Convert<MetaGraphDef>(located.path, to_text);
    return Convert<GraphDef>(located.path, to_text);
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

}  // namespace runnel
