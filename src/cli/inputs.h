#pragma once

// Tensors for a model's inputs, from the command line or made up.

#include <string>
#include <vector>

#include "cli/options.h"

namespace runnel::cli {

// From the VALUE of an --input. Adds the file that it names, if any, to `files`.
Tensor ReadInput(const std::string& value, const TensorSpec& input, const std::vector<TensorSpec>& features,
                 const ImageOptions& image, std::vector<std::string>& files);

// In a shape that `input` takes, if need be by adding dimensions of size 1.
Tensor FitShape(const Tensor& tensor, const TensorSpec& input);

// The same every time: floats in [0, 1), integers 0 and 1, false, a sentence, or an Example with these features.
Tensor MakeUpInput(DataType type, const TensorShape& shape, const std::vector<TensorSpec>& features);

}  // namespace runnel::cli
