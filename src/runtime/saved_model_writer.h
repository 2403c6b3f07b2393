#pragma once

#include <string_view>

#include "runtime/configured_session.h"
#include "runtime/loaded_model.h"

namespace runnel {

// Writes the session's graph, the variables that have values and the lookup tables as a SavedModel in the form of
// TensorFlow 1, which every loader takes. What the session was loaded with is kept: tags, assets, init op and the
// signatures that `signatures` does not replace. A signature without a name is "serving_default".
void WriteSavedModel(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures);

}  // namespace runnel
