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

}  // namespace runnel
