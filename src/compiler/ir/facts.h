#pragma once

// What holds for a value whenever it is computed.

#include <memory>
#include <optional>
#include <vector>

#include "base/size.h"
#include "ops/shape_context.h"

namespace runnel::ir {

// Sizes of which some may be unknown.
using Partial = std::vector<std::optional<Size>>;
// A shape, of which even the rank may be unknown.
using Outline = std::optional<Partial>;

// All of them, if all are known.
std::optional<Extents> Complete(const Partial& sizes);
inline Partial AsPartial(const Extents& sizes) { return {sizes.begin(), sizes.end()}; }
// What holds for both.
Outline CommonOutline(const Outline& a, const Outline& b);
// With an unknown dimension for each that is not a constant.
Shape ShapeOf(const Outline& outline);

struct ListFacts {
  bool operator==(const ListFacts&) const = default;

  std::optional<Size> length;
  // Common to all the items that have been set; none if none has.
  std::optional<Outline> item;
  // The element shape that the list was reserved with, and its type, where those are known.
  std::optional<Outline> declared;
  DataType declared_type = DT_INVALID;
};

struct Facts {
  int rank() const { return shape.rank(); }
  // These four need a known rank. Negative axes count from the end.
  Size dim(int axis) const { return open_dims.empty() ? shape[axis] : open_dims[axis < 0 ? axis + rank() : axis]; }
  Extents dims() const;
  Size count() const { return open_dims.empty() ? shape.num_elements() : ProductOf(open_dims); }
  void set_dims(Extents dims);
  Outline outline() const { return shape.unknown_rank() ? std::nullopt : Outline(AsPartial(dims())); }
  void set_constant(Tensor tensor);

  Shape shape;
  // Every dimension, if the rank is known and some dimension is not a constant.
  Extents open_dims;
  std::optional<Tensor> constant;
  // Keeps `constant` findable by the session's other plans.
  std::shared_ptr<const void> holder;
  // For a short tensor of integers that is not a constant: what is known of each.
  std::shared_ptr<const Partial> elements;
  std::shared_ptr<const ListFacts> list;
  // Never computed, so it constrains nothing that it is merged with.
  bool never = false;
  // May be the very memory of a reference variable, which a later op may overwrite. A copy of it is then not the same
  // as it, and neither is reading it later.
  bool aliases_variable = false;
};

// Whether both ranks are known, and the dimensions sure to be equal.
inline bool SameDims(const Facts& a, const Facts& b) {
  return !a.shape.unknown_rank() && a.shape == b.shape && a.open_dims == b.open_dims;
}

// Whether it is a tensor of int32 or int64 that is short enough to have `elements`.
bool IsShortInts(DataType type, const Shape& shape);
// What is known of each element of such a tensor.
std::optional<Partial> ElementsOf(DataType type, const Facts& facts);

}  // namespace runnel::ir
