#pragma once

// Follows partly known integers, such as shapes, through the ops that only move elements. Shape inference uses this
// while a graph is built, and the compiler for its symbolic sizes.

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/tensor_util.h"

namespace runnel {

// Inputs [first, end), whose elements an op moves. Its other inputs say how.
struct MovedInputs {
  // None for an op that computes. While `building`, only for those that TensorFlow's shape inference follows too, since
  // programs can see the shapes that come of it.
  static MovedInputs Of(std::string_view op, int input_count, bool building);

  bool Has(int input) const { return input >= first && input < end; }

  int first = 0;
  int end = 0;
};

// An input of such an op: the elements of one that is moved, or else its value.
template <class Element>
struct PartlyKnown {
  std::vector<Element> elements;
  Tensor value;  // Of one that is moved, only the type and the shape count.
};

// The elements of each output. `run` is the op itself, which is given numbers that stand for the moved elements.
template <class Element>
std::vector<PartlyKnown<Element>> MoveElements(const MovedInputs& moved,
                                               const std::vector<PartlyKnown<Element>>& inputs,
                                               FunctionRef<std::vector<Tensor>(Span<const Tensor>)> run) {
  // What an op fills gaps with is zero.
  std::vector<Element> pool = {Element(0)};
  std::vector<Tensor> stand_ins;
  for (const auto& [elements, value] : inputs) {
    Dims numbers;
    for (const Element& element : elements) {
      numbers.push_back(std::ssize(pool));
      pool.push_back(element);
    }
    const bool is_moved = moved.Has(static_cast<int>(stand_ins.size()));
    stand_ins.push_back(is_moved ? IntVector(numbers, value.dtype()).Reshaped(value.shape()) : value);
  }
  std::vector<PartlyKnown<Element>> outputs;
  for (const Tensor& numbers : run(stand_ins)) {
    outputs.push_back({.value = numbers});
    for (const int64_t number : IntsOf(numbers)) outputs.back().elements.push_back(pool.at(number));
  }
  return outputs;
}

}  // namespace runnel
