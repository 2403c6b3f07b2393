#pragma once

#include <string_view>

#include "runnel/model.h"
#include "runnel/proto/meta_graph.pb.h"

namespace runnel {

// Works out what `path` is, and sets the summary's format, paths and tags. A GraphDef comes back as a MetaGraph with
// nothing else, and a checkpoint as an empty one.
MetaGraphDef ReadModelFile(std::string_view path, const ModelOptions& options, ModelSummary& summary);

}  // namespace runnel
