#pragma once

// Turns part of a graph into a function.

#include <string>
#include <vector>

#include "runnel/node.h"
#include "runnel/proto/function.pb.h"

namespace runnel {

// The lists of names are empty, to have names made up, or else as long as the lists that they name.
struct FunctionSpecification {
  std::string name;
  std::vector<const Node*> body;
  std::vector<OutputTensor> inputs;
  std::vector<OutputTensor> outputs;
  std::vector<std::string> output_names;
  std::vector<const Node*> control_outputs;
  std::vector<std::string> control_output_names;
};

// Throws INVALID_ARGUMENT if the body reads anything but itself and the inputs, or if a reference is involved.
FunctionDef MakeFunction(const FunctionSpecification& spec);

}  // namespace runnel
