#pragma once

#include <memory>
#include <string_view>

#include "formats/memory_folder.h"
#include "formats/saved_model.h"
#include "runtime/configured_session.h"

namespace runnel {

// Fills `graph`, which is the session's and must be empty, with the model that was read from `folder`, restores its
// variables, runs its init op and sets session.model(). Afterwards only ops that name an asset touch the files.
// `options` may be null. `memory` is given if that is the folder. A failure leaves the graph empty.
void LoadSavedModelInto(const SavedMetaGraph& model, std::string_view folder, Graph& graph, ConfiguredSession& session,
                        const RunOptions* options, std::shared_ptr<MemoryFolder> memory = nullptr);

}  // namespace runnel
