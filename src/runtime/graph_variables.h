#pragma once

// The variables that the nodes of a graph stand for, reached without running anything.

#include <memory>

#include "ops/resources.h"
#include "ops/variable.h"
#include "runnel/node.h"

namespace runnel {

// Whether the node gives the same variable on every run.
bool NamesVariable(const Node& node);

// These take a node that names a variable. The first gives null unless the variable has a value.
std::shared_ptr<Variable> FindInitializedVariable(const ResourceManager& resources, const Node& node);
void SetVariable(ResourceManager& resources, const Node& node, Tensor value);
// Makes the node stand for `variable` from now on. No plan may have used the node yet.
void AliasVariable(ResourceManager& resources, const Node& node, const std::shared_ptr<Variable>& variable);

// Whether the node's attributes allow this type and shape.
bool VariableTakes(const Node& node, DataType type, const TensorShape& shape);

}  // namespace runnel
