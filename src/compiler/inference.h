#pragma once

// Works out the facts of values (shapes, constants) without changing any op.

#include <unordered_map>

#include "compiler/ir.h"

namespace runnel::ir {

// Shapes that variables are assumed to keep, by variable.
using VariableShapes = std::unordered_map<const Resource*, Shape>;

// An op whose rule or kernel fails here is left unknown: it fails in its turn, if it ever runs.
void InferOp(Op& op, KernelEnvironment& environment, const VariableShapes& variable_shapes);

// The facts of the outputs of tensor list ops, which their shape rules cannot know.
void InferListOp(Op& op);

// The resource of a constant handle, or null.
const std::shared_ptr<Resource>* KnownResource(const Value& handle);

// Which output of a kBranch is true, given its "mode" and its selector.
enum class BranchMode : int64_t { kBool, kTruthy, kIndex };
int ChosenBranch(BranchMode mode, const Tensor& selector, int ways);

}  // namespace runnel::ir
