#include "formats/saved_model.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <cstdlib>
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

// The fields of a serialized message that `wanted` picks by their numbers.
std::string FieldsOf(std::string_view bytes, FunctionRef<bool(int)> wanted) {
  std::string fields;
  ForEachField(bytes, [&](int number, std::string_view /*payload*/, std::string_view whole) {
    if (wanted(number)) fields += whole;
  });
  return fields;
}

// A message as a field of another, or nothing if it is empty.
std::string AsField(int number, std::string_view message) {
  if (message.empty()) return "";
  using Wire = google::protobuf::internal::WireFormatLite;
  using Output = google::protobuf::io::CodedOutputStream;
  uint8_t head[16];
  uint8_t* end = Output::WriteTagToArray(Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED), head);
  end = Output::WriteVarint64ToArray(message.size(), end);
  return std::string(head, end).append(message);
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
  // Of a served model's numbered versions the highest is in use, so that comes first.
  std::vector<std::string> contents = MatchingPaths(JoinPath(path, "*"));
  std::ranges::stable_sort(contents, std::greater(), [](const std::string& inside) {
    const std::string name(BaseNameOf(inside));
    return name.find_first_not_of("0123456789") == std::string::npos ? std::strtoll(name.c_str(), nullptr, 10) : -1;
  });
  for (const std::string& inside : contents) {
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

std::string ReadSavedModelBytes(const ModelFolder& folder) {
  const InputFile* file = folder.model_file();
  if (file == nullptr) {
    Fail(StatusCode::kNotFound, "Could not find SavedModel at '{}': {}", folder.path(), WhyNoModel(folder.path()));
  }
  std::string bytes = ReadProtoBytes(*file);
  if (file->path().ends_with(kSavedModelFile)) return bytes;
  SavedModel model;
  ParseTextProto(bytes, model, file->path());
  return Serialize(model);
}

SavedMetaGraph SavedMetaGraph::Read(const ModelFolder& folder, const TagSet& tags) {
  std::string bytes = ReadSavedModelBytes(folder);
  return {std::move(bytes), folder.model_file()->path(), tags};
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

std::string SavedMetaGraph::Remainder() const {
  std::string info;
  ForEachField(serialized_, [&](int number, std::string_view payload, std::string_view /*whole*/) {
    if (number != MetaGraphDef::kMetaInfoDefFieldNumber) return;
    info += FieldsOf(payload, [](int field) { return field == MetaGraphDef::MetaInfoDef::kStrippedOpListFieldNumber; });
  });
  std::string graph;
  ForEachField(graph_, [&](int number, std::string_view payload, std::string_view whole) {
    if (number == GraphDef::kLibraryFieldNumber) {
      graph += AsField(number, FieldsOf(payload, [](int field) {
                         return field > FunctionDefLibrary::kRegisteredGradientsFieldNumber;
                       }));
    } else if (number != GraphDef::kNodeFieldNumber && number != GraphDef::kVersionsFieldNumber) {
      graph += whole;
    }
  });
  return AsField(MetaGraphDef::kObjectGraphDefFieldNumber, object_graph_) +
         AsField(MetaGraphDef::kMetaInfoDefFieldNumber, info) + AsField(MetaGraphDef::kGraphDefFieldNumber, graph);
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
    graph.mutable_flib_def()->set_saved_objects(object_graph_);
  } catch (...) {
    RethrowWithContext(Format("cannot load '{}'", source_));
  }
}

void SavedMetaGraph::Expect(bool sound) const {
  if (!sound) Fail(StatusCode::kDataLoss, "{}", WhyNotBinaryProto(*contents_, SavedModel::default_instance(), source_));
}

}  // namespace runnel
