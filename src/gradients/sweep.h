#pragma once

// The backward pass over a region.

#include "gradients/region.h"

namespace runnel::gradients {

// Takes the gradients that have been added to the region back through all its steps.
void Sweep(Region& region);

// The same for one step. Each does nothing unless a gradient has reached its outputs.
void DifferentiateOp(Region& region, Node& node);
void DifferentiateWhile(Region& region, Call& call);
void DifferentiateFrame(Region& region, Frame& loop);

}  // namespace runnel::gradients
