#include "formats/assets.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include <memory>
#include <string>

#include "base/error.h"
#include "formats/proto_io.h"

namespace runnel {
namespace {

namespace pb = google::protobuf;

constexpr int kAnyListField = 5;

// The way from a SavedModel to its lists of Any. Text may spell those out under TensorFlow's name for the type.
constexpr std::string_view kSchema = R"(
  name: "assets" package: "tensorflow" syntax: "proto3"
  dependency: ["google/protobuf/any.proto", "runnel/proto/meta_graph.proto"]
  message_type { name: "Model" field { name: "meta_graphs" number: 2 label: LABEL_REPEATED type_name: "Graph" } }
  message_type { name: "Graph" field { name: "collection_def" number: 4 label: LABEL_REPEATED type_name: "Entry" } }
  message_type { name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
                               field { name: "value" number: 2 type_name: "Collection" } }
  message_type { name: "Collection" field { name: "any_list" number: 5 type_name: "List" } }
  message_type { name: "List" field { name: "value" number: 1 label: LABEL_REPEATED type_name: "google.protobuf.Any" } }
  message_type { name: "AssetFileDef" field { name: "tensor_info" number: 1 type_name: "runnel.TensorInfo" }
                                      field { name: "filename" number: 2 type: TYPE_STRING } })";

}  // namespace

std::vector<AssetFileDef> AssetsOf(const MetaGraphDef& def) {
  std::vector<AssetFileDef> assets(def.asset_file_def().begin(), def.asset_file_def().end());
  const auto collection = def.collection_def().find(kAssetsCollection);
  if (!assets.empty() || collection == def.collection_def().end()) return assets;
  bool sound = true;
  ForEachField(Serialize(collection->second), [&](int number, std::string_view list, std::string_view /*whole*/) {
    if (number != kAnyListField) return;
    const bool walked = ForEachField(list, [&](int /*number*/, std::string_view item, std::string_view /*whole*/) {
      pb::Any any;
      sound = sound && ParseBinaryProto(item, any) && ParseBinaryProto(any.value(), assets.emplace_back());
    });
    sound = sound && walked;
  });
  if (!sound) Fail(StatusCode::kDataLoss, "the list of assets is damaged; export the model again");
  return assets;
}

void AddAssetsFromText(std::string_view text, std::string_view source, SavedModel& model) {
  if (text.find(kAssetsCollection) == std::string_view::npos) return;
  pb::FileDescriptorProto schema;
  ParseTextProto(kSchema, schema, "the schema of assets");
  pb::DescriptorPool pool(pb::DescriptorPool::generated_pool());
  pb::DynamicMessageFactory factory(&pool);
  const std::unique_ptr<pb::Message> lists(factory.GetPrototype(pool.BuildFile(schema)->message_type(0))->New());
  ParseTextProto(text, *lists, source);
  SavedModel collections;
  Require(ParseBinaryProto(Serialize(*lists), collections), "the assets of '{}' cannot be read", source);
  for (int i = 0; i < model.meta_graphs_size(); ++i) {
    MetaGraphDef& def = *model.mutable_meta_graphs(i);
    if (def.asset_file_def_size() > 0) continue;
    for (const AssetFileDef& asset : AssetsOf(collections.meta_graphs(i))) *def.add_asset_file_def() = asset;
  }
}

}  // namespace runnel
