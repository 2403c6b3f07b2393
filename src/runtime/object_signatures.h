#pragma once

#include <vector>

#include "runtime/loaded_model.h"
#include "runtime/saver_nodes.h"

namespace runnel {

// Python finds the signatures of a model that has an object graph there, and not among its SignatureDefs. This adds
// them as functions that capture the model's objects. A variable that has no object gets one, in `stored` too, and a
// key to match. `def` has the graph, the object graph and the SignatureDefs.
//
// INVALID_ARGUMENT if a signature needs what a function cannot hold.
void AddSignatureObjects(const Graph& graph, Span<const BoundSignature> signatures, std::vector<SavedState>& states,
                         MetaGraphDef& def, TrackableObjectGraph& stored);

}  // namespace runnel
