#pragma once

// What the ops that make and take resource handles share.

#include <memory>
#include <string_view>

#include "ops/op.h"
#include "ops/resources.h"

namespace runnel {

// The rule of an op whose output 0 is a handle that TensorFlow declares as a pair of container and name.
void HandlePairShape(ShapeContext& c);
// Sets such an output: a reference takes the bare handle, a resource two copies of it, a string the two names.
void SetHandlePair(KernelContext& k, int output, const Tensor& handle);

// The resource of input i, which is a handle, a pair of them, or the container and name as strings. Never null.
Resource& ResourceInput(KernelContext& k, int i);

template <class Kind>
Kind& InputResource(KernelContext& k, int i, std::string_view what) {
  auto* found = dynamic_cast<Kind*>(&ResourceInput(k, i));
  Require(found != nullptr, "the handle does not refer to a {}", what);
  return *found;
}

// A kernel that gives the handle of the node's resource, which it looks up only once.
Kernel PrepareNodeResource(KernelContext& k, bool by_node_name, std::shared_ptr<Resource> (*make)(KernelContext&));

// Input i, checked to be a scalar, for rules.
inline void RequireScalar(ShapeContext& c, int i) { static_cast<void>(c.input(i, 0)); }

// Sets an output whose shape depends on state, checking it against what the rule promised.
void SetCheckedOutput(KernelContext& k, int i, Tensor value);

}  // namespace runnel
