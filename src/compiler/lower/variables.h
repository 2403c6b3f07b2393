#pragma once

// Variables that a program does not write are taken as constants, and those that it writes as keeping their shape.
// The plan is good for as long as these assumptions hold.

#include <memory>
#include <unordered_set>
#include <vector>

#include "compiler/rewriter.h"
#include "ops/variable.h"

namespace runnel::ir {

struct Assumption {
  bool Holds() const { return (shape_only ? variable->shape_version() : variable->version()) == version; }

  std::shared_ptr<Variable> variable;
  uint64_t version;
  bool shape_only;
};

// Variables about which a session has learnt not to assume.
struct Volatility {
  std::unordered_set<const Resource*> values;
  std::unordered_set<const Resource*> shapes;
};

// Looks up the program's variables, replaces the reads that it can by constants, notes the shapes of the others for
// inference, and appends what that assumes.
void SpeculateVariables(Rewriter& rewriter, const Volatility& volatility, std::vector<Assumption>& assumptions);

// After inference: the variables that the program itself may give another shape than the one assumed.
std::vector<const Resource*> ReshapedVariables(Rewriter& rewriter);

}  // namespace runnel::ir
