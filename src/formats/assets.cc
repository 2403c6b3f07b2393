#include "formats/assets.h"

#include "base/error.h"
#include "formats/proto_io.h"

namespace runnel {

std::vector<AssetFileDef> AssetsOf(const MetaGraphDef& def) {
  std::vector<AssetFileDef> assets(def.asset_file_def().begin(), def.asset_file_def().end());
  // TensorFlow 1 lists them in a collection.
  const auto collection = def.collection_def().find(kAssetsCollection);
  if (!assets.empty() || collection == def.collection_def().end()) return assets;
  for (const google::protobuf::Any& any : collection->second.any_list().value()) {
    if (!ParseBinaryProto(any.value(), assets.emplace_back()))
      Fail(StatusCode::kDataLoss, "the list of assets is damaged; export the model again");
  }
  return assets;
}

}  // namespace runnel
