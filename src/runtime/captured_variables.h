#pragma once

// What ties the nodes of a TensorFlow 2 model to its objects: each function lists the objects that it captured, and the
// graph passes it their values. A model's checkpoint numbers the objects as the model does.

#include <string_view>

#include "formats/checkpoint.h"
#include "runnel/edge.h"
#include "runnel/proto/saved_object_graph.pb.h"
#include "runtime/direct_restore.h"

namespace runnel {

// Under which a checkpoint has its TrackableObjectGraph, and the attribute in that which gives a variable's key.
inline constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";
inline constexpr char kVariableAttribute[] = "VARIABLE_VALUE";

// The object that an edge into a call passes, or -1.
int CapturedObject(const SavedObjectGraph& objects, const Edge& argument);
// Empty if the object is no stored variable.
std::string_view KeyOfObject(const TrackableObjectGraph& stored, int object);

// Given a Keras 3 model, tf.saved_model.save passes the signatures variables that the saver does not restore. This
// finds their values as Python does, through both object graphs, which are given serialized. Where `restored` already
// has a value, both nodes share that variable, so that the model's own saver sees what training changes.
void BindCapturedVariables(std::string_view saved_objects, std::string_view stored_objects, const Graph& graph,
                           const CheckpointReader& checkpoint, Span<const RestoredVariable> restored,
                           ResourceManager& resources);

}  // namespace runnel
