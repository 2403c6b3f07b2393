#include "formats/saved_model.h"

#include <utility>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/files.h"
#include "formats/proto_io.h"
#include "formats/wrong_files.h"
#include "runnel/graph.h"
#include "runnel/graph_import.h"
#include "runnel/proto/saved_model.pb.h"

namespace runnel {
namespace {

constexpr std::string_view kTextName = "saved_model.pbtxt";

std::string Describe(const TagSet& tags) {
  std::string text;
  for (const std::string& tag : tags) text += Format(text.empty() ? "{}" : ", {}", tag);
  return Format("{{ {} }}", text);
}

// Merges the fields of a serialized message, other than those that `take` takes, a run of neighbours at a time.
bool MergeExcept(std::string_view bytes, google::protobuf::MessageLite& message,
                 FunctionRef<bool(int, std::string_view)> take) {
  const char* run = bytes.begin();
  bool sound = true;
  const bool walked = ForEachField(bytes, [&](int number, std::string_view payload, std::string_view whole) {
    if (!take(number, payload)) return;
    if (run != whole.begin()) sound = sound && MergeBinaryProto({run, whole.begin()}, message);
    run = whole.end();
  });
  return walked && sound && MergeBinaryProto({run, bytes.end()}, message);
}

bool ReadInfo(std::string_view meta_graph, MetaGraphDef::MetaInfoDef& info) {
  bool sound = true;
  const auto is_op_list = [](int number, std::string_view /*payload*/) {
    return number == MetaGraphDef::MetaInfoDef::kStrippedOpListFieldNumber;
  };
  const bool walked = ForEachField(meta_graph, [&](int number, std::string_view payload, std::string_view /*whole*/) {
    if (number == MetaGraphDef::kMetaInfoDefFieldNumber) sound = sound && MergeExcept(payload, info, is_op_list);
  });
  return walked && sound;
}

// What a path that is not a SavedModel's folder is instead.
std::string WhyNoModel(std::string_view path) {
  if (!PathExists(path)) return "there is no such folder";
  if (!IsFolder(path)) {
    if (BaseNameOf(path).starts_with(kSavedModelFile)) return "give the folder that holds this file";
    const std::string known = RecognizeWrongFile(InputFile(path).Head(), path);
    return "it " +
           (known.empty() ? "is a file, but a SavedModel is a folder; import a frozen graph as a GraphDef" : known);
  }
  if (PathExists(JoinPath(path, "saved_model.cpb"))) return "models in chunks (saved_model.cpb) are not supported";
  for (const std::string& inside : MatchingPaths(JoinPath(path, "*"))) {
    if (IsFolder(inside) && HasSavedModelFile(inside)) return Format("give the folder '{}' within it", inside);
    for (const std::string_view extension : {".keras", ".h5", ".tflite", ".onnx"}) {
      if (!inside.ends_with(extension) || IsFolder(inside)) continue;
      const std::string known = RecognizeWrongFile(InputFile(inside).Head(), inside);
      if (!known.empty()) return Format("'{}' {}", inside, known);
    }
  }
  return "the folder has neither saved_model.pb nor saved_model.pbtxt; export one with model.export(folder)";
}

}  // namespace

bool HasSavedModelFile(std::string_view folder) {
  return PathExists(JoinPath(folder, kSavedModelFile)) || PathExists(JoinPath(folder, kTextName));
}

std::string VariablesPrefix(std::string_view folder) { return JoinPath(folder, "variables/variables"); }

SavedMetaGraph SavedMetaGraph::Read(std::string_view folder, const TagSet& tags) {
  if (const std::string path = JoinPath(folder, kSavedModelFile); PathExists(path))
    return {ReadProtoBytes(path), path, tags};
  const std::string path = JoinPath(folder, kTextName);
  if (!PathExists(path)) {
    Fail(StatusCode::kNotFound, "Could not find SavedModel at '{}': {}", folder, WhyNoModel(folder));
  }
  SavedModel model;
  const std::string text = ReadProtoBytes(path);
  ParseTextProto(text, model, path);
  AddAssetsFromText(text, path, model);
  return {Serialize(model), path, tags};
}

SavedMetaGraph::SavedMetaGraph(std::string contents, std::string_view source, const TagSet& tags)
    : contents_(std::make_shared<std::string>(std::move(contents))), source_(source) {
  std::vector<std::string_view> meta_graphs;
  bool has_nodes = false;
  const bool walked = ForEachField(*contents_, [&](int number, std::string_view payload, std::string_view /*whole*/) {
    if (number == SavedModel::kMetaGraphsFieldNumber) meta_graphs.push_back(payload);
    has_nodes = has_nodes || (number == GraphDef::kNodeFieldNumber && !payload.empty());
  });
  if (walked && has_nodes) {
    Fail(StatusCode::kDataLoss, "'{}' is a bare graph, not a SavedModel; import it as a GraphDef", source);
  }
  Expect(walked && !meta_graphs.empty());

  std::string offered;
  for (const std::string_view meta_graph : meta_graphs) {
    MetaGraphDef::MetaInfoDef info;
    Expect(ReadInfo(meta_graph, info));
    const TagSet has(info.tags().begin(), info.tags().end());
    if (has != tags) {
      offered += (offered.empty() ? "" : " or ") + Describe(has);
      continue;
    }
    serialized_ = meta_graph;
    *def_.mutable_meta_info_def() = std::move(info);
    Expect(MergeExcept(meta_graph, def_, [&](int number, std::string_view payload) {
      if (number == MetaGraphDef::kGraphDefFieldNumber) graph_ = payload;
      if (number == MetaGraphDef::kObjectGraphDefFieldNumber) object_graph_ = payload;
      return number == MetaGraphDef::kMetaInfoDefFieldNumber || number == MetaGraphDef::kGraphDefFieldNumber ||
             number == MetaGraphDef::kObjectGraphDefFieldNumber;
    }));
    return;
  }
  Fail(StatusCode::kNotFound, "'{}' has no graph with the tags {}; load it with {}", source, Describe(tags), offered);
}

void SavedMetaGraph::ImportInto(Graph& graph) const {
  GraphDef nodes;
  FunctionDefLibrary gradients;
  std::vector<std::string_view> functions;
  size_t function_bytes = 0;
  const auto take_function = [&](int number, std::string_view payload) {
    if (number != FunctionDefLibrary::kFunctionFieldNumber) return false;
    functions.push_back(payload);
    function_bytes += payload.size();
    return true;
  };
  Expect(MergeExcept(graph_, nodes, [&](int number, std::string_view payload) {
    if (number == GraphDef::kLibraryFieldNumber) Expect(MergeExcept(payload, gradients, take_function));
    return number != GraphDef::kNodeFieldNumber && number != GraphDef::kVersionsFieldNumber &&
           number != GraphDef::kVersionFieldNumber;
  }));
  *nodes.mutable_library() = std::move(gradients);

  try {
    // The functions keep the file's bytes alive only if they are most of it.
    const bool share = function_bytes > contents_->size() / 2;
    for (const std::string_view function : functions) {
      ThrowIfError(graph.mutable_flib_def()->AddSerializedFunctionDef(function, share ? contents_ : nullptr));
    }
    ThrowIfError(ConvertGraphDefToGraph({.allow_internal_ops = true}, std::move(nodes), &graph));
  } catch (...) {
    RethrowWithContext(Format("cannot load '{}'", source_));
  }
}

void SavedMetaGraph::Expect(bool sound) const {
  if (!sound) Fail(StatusCode::kDataLoss, "{}", WhyNotBinaryProto(*contents_, SavedModel::default_instance(), source_));
}

}  // namespace runnel
