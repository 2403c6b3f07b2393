#pragma once

#include "formats/checkpoint.h"
#include "formats/saved_model.h"
#include "runtime/direct_restore.h"

namespace runnel {

// Given a Keras 3 model, tf.saved_model.save passes the signatures variables that the saver does not restore. This
// finds their values as Python does: through the objects that each function captured. Where `restored` already has a
// value, both nodes share that variable, so that the model's own saver sees what training changes.
void BindCapturedVariables(const SavedMetaGraph& model, const Graph& graph, const CheckpointReader& checkpoint,
                           Span<const RestoredVariable> restored, ResourceManager& resources);

}  // namespace runnel
