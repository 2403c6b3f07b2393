#pragma once

// The files in a SavedModel's assets folder, and the tensors that are fed their paths.

#include <string_view>
#include <vector>

#include "runnel/proto/meta_graph.pb.h"
#include "runnel/proto/saved_model.pb.h"

namespace runnel {

inline constexpr std::string_view kAssetsFolder = "assets";
inline constexpr char kAssetsCollection[] = "saved_model_assets";

std::vector<AssetFileDef> AssetsOf(const MetaGraphDef& def);

// TensorFlow 1 lists assets in a collection of Any messages, which CollectionDef keeps as an unknown field. Text has no
// such fields, so this reads them from the `text` that `model` was parsed from, and adds them as asset_file_def.
void AddAssetsFromText(std::string_view text, std::string_view source, SavedModel& model);

}  // namespace runnel
