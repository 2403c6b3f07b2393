#pragma once

// TF-Hub's first module format. It has the files of a SavedModel, but neither a saver nor an init op: variables, assets
// and tables are only listed in collections, and whoever loads the module sets them up.

#include <string_view>

#include "runnel/model.h"
#include "runnel/proto/saved_model.pb.h"

namespace runnel {

inline constexpr std::string_view kHubModuleFile = "tfhub_module.pb";
// The scope of the nodes that PrepareHubModule adds.
inline constexpr std::string_view kHubRestoreScope = "runnel/restore/";

bool IsHubModule(const SavedModel& model, std::string_view folder);

// Writes the assets' paths into the graph, and adds nodes that restore its variables to it and to `summary.setup`.
void PrepareHubModule(MetaGraphDef& meta, ModelSummary& summary);

}  // namespace runnel
