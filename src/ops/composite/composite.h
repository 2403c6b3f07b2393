#pragma once

// The ops that Grappler writes in place of several plain ones, such as _FusedMatMul. Optimised graphs get saved, so
// models have them. Each means the plain ops that it stands for: its kernel runs those, and the compiler takes them in
// its place and fuses them in its own way.

#include <string_view>
#include <vector>

#include "base/attrs.h"
#include "runnel/span.h"

namespace runnel {

// Values are numbered: first the composite's inputs, and then the outputs of each part.
struct Expansion {
  struct Part {
    std::string_view op;
    std::vector<int> inputs;
    Attrs attrs;
    std::vector<DataType> output_types;
  };

  std::vector<Part> parts;
  std::vector<int> outputs;
};

bool IsComposite(std::string_view op);
// Fails if the attributes name a fusion that is unknown, or do not fit the number of inputs.
Expansion Expand(std::string_view op, const Attrs& attrs, int inputs);

}  // namespace runnel
