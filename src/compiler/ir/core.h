#pragma once

// What an op means to the passes. Lowering gives an op one of these only when it has shown that the op accepts its
// inputs and that its outputs' sizes follow from theirs, so a pass may move, absorb or drop such an op freely. Any
// other op is an opaque kernel. Unless a comment says otherwise, the data is input 0 and of any type.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/size.h"
#include "ops/contraction/einsum_equation.h"
#include "ops/core/core_ops.h"

namespace runnel::ir {

// Elementwise work on floats. Operand i is input i, each of whose dimensions is 1 or the output's.
struct Map {
  MapProgram program;
};

// Floats to a constant power.
struct Power {
  float exponent;
};

// Whether floats lie above others, or below. What a tie gives is left open.
struct Compare {
  bool above;
};

struct Cast {};

// The arithmetic of a loop's counter, on scalars: int32, or bools for kAnd.
struct Counting {
  enum class Kind : uint8_t { kAdd, kLess, kAnd };
  Kind kind;
};

struct Reduce {
  enum class Kind : uint8_t { kSum, kMean, kMax };
  Kind kind;
  Dims axes;  // Rising.
};

// Of floats, along the last axis.
struct Softmax {};

// Input 1, a scalar, in every element.
struct Fill {};

// The views. A Reshape gives the same elements in the same order.
struct Reshape {};

struct Transpose {
  Dims order;
};

// Each output is a box of input `data`, in any shape that has its elements.
struct Slice {
  struct Box {
    Extents begin;
    Extents count;
    Dims step;  // Positive.
  };
  int data;
  std::vector<Box> boxes;
};

// (x, index) -> x[index]. It fails if the index is out of range.
struct Item {};

// Of the first `parts` inputs.
struct Concat {
  int axis;
  int parts;
};

struct Tile {
  Extents multiples;
};

// Of floats, with zeros.
struct Pad {
  Dims before;
  Dims after;
};

// A sum of products of two tensors of floats.
struct Contract {
  EinsumEquation equation;
  // Whether it multiplies the matrices in their last two axes, and if so, which of those it reads transposed.
  bool of_matrices = false;
  bool transpose_a = false;
  bool transpose_b = false;
};

struct Conv {
  ConvOp op;
};

// Of an image of floats with its channels last, without padding.
struct MaxPool {
  Dims window;  // Height and width.
};

struct Norm {
  NormOp op;
};

// An op on a tensor list, which is input 0 unless it makes one. It may still fail for its index.
struct ListAccess {
  enum class Kind : uint8_t { kFromTensor, kGetItem, kSetItem, kStack };
  Kind kind;
};

// Integers that depend only on the shapes of its inputs.
struct Sizes {};

// One of TensorFlow's ways to write what other core ops say. It lasts only until `respell`.
struct Spelling {};

// The end product of a pass. Its facts are not inferred, but were given by that pass.
struct Fused {};

using Core = std::variant<Map, Power, Compare, Cast, Counting, Reduce, Softmax, Fill, Reshape, Transpose, Slice, Item,
                          Concat, Tile, Pad, Contract, Conv, MaxPool, Norm, ListAccess, Sizes, Spelling, Fused>;

}  // namespace runnel::ir
