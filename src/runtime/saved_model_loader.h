#pragma once

#include <memory>
#include <string_view>

#include "formats/memory_folder.h"
#include "formats/saved_model.h"
#include "runtime/configured_session.h"

namespace runnel {

// Fills `graph`, which must be empty and that of a new session, with the model in `folder`, restores its variables,
// runs its init op and sets session.model(). All of it comes from one save. Afterwards only ops that name an asset
// touch the files. `options` may be null. `memory` is given if that is the folder. A failure leaves the graph empty.
SavedMetaGraph LoadSavedModelFrom(std::string_view folder, const TagSet& tags, Graph& graph, ConfiguredSession& session,
                                  const RunOptions* options, const std::shared_ptr<MemoryFolder>& memory = nullptr);

// The same for a graph that the caller already has, with the variables and assets of `folder`.
void LoadSavedModelInto(const SavedMetaGraph& model, std::string_view folder, Graph& graph, ConfiguredSession& session,
                        const RunOptions* options);

}  // namespace runnel
