#pragma once

#include <string_view>

#include "runtime/configured_session.h"
#include "runtime/loaded_model.h"

namespace runnel {

// Writes the session's graph, the variables that have values and the lookup tables as a SavedModel. A graph that was
// built gets the form of TensorFlow 1, which every loader takes. A model that was loaded keeps all that it had, other
// than the signatures that `signatures` replaces. A signature without a name is "serving_default".
void WriteSavedModel(ConfiguredSession& session, std::string_view folder, Span<const BoundSignature> signatures);

}  // namespace runnel
