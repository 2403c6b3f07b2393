#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "base/attrs.h"
#include "runnel/tensor.h"

namespace runnel {

using Shape = PartialTensorShape;
inline constexpr int64_t kUnknownDim = -1;
// An element of an integer tensor that is not known yet; see ShapeContext::partial_ints.
inline constexpr int64_t kUnknownInt = std::numeric_limits<int64_t>::min();

// What a resource or variant is declared to hold: a variable's value, a list's elements.
struct HandleShape {
  DataType dtype = DT_INVALID;
  Shape shape;
};

// What shape rules and kernels both see of their node. List arguments are flattened into inputs and outputs.
class NodeContext {
 public:
  virtual std::string_view op() const = 0;
  virtual std::string_view node_name() const = 0;
  virtual const Attrs& attrs() const = 0;
  virtual int num_inputs() const = 0;
  virtual int num_outputs() const = 0;
  // As the signature has them, so possibly reference types.
  virtual DataType input_type(int i) const = 0;
  virtual DataType output_type(int i) const = 0;

 protected:
  ~NodeContext() = default;
};

// What a shape rule works with. A rule must cope with unknown ranks, dimensions and values, and what it sets must be
// a fact, since plans are built on it. It fails by throwing. Outputs start with unknown rank.
class ShapeContext : public NodeContext {
 public:
  // A reference input has its variable's declared shape while a graph is built, and is unknown afterwards.
  virtual const Shape& input(int i) const = 0;
  // The input's value, or null where it is not known yet. Ask only for values that decide a shape: a step whose rule
  // asks is prepared again whenever that value changes.
  virtual const Tensor* value(int i) = 0;
  // The elements of an integer scalar or vector of known length, with kUnknownInt for those not known yet.
  virtual std::optional<Dims> partial_ints(int i);
  // Declarations, passed along only while a graph is built; empty otherwise.
  virtual Span<const HandleShape> handle(int i) const;

  virtual void set_output(int i, const Shape& shape) = 0;
  virtual void set_handle(int i, std::vector<HandleShape> shapes);

  // Input i, which must have this rank; if its rank is unknown, that many unknown dimensions.
  Shape input(int i, int rank) const;
  // Input i, which must have at least this rank. Its rank may still be unknown.
  const Shape& input_at_least(int i, int rank) const;
  // The value of an integer input with one element.
  std::optional<int64_t> int_value(int i);
  // All the values of an integer input.
  std::optional<Dims> int_values(int i);
  // The shape that an integer vector spells out, as far as it is known. A negative size is an error.
  Shape shape_from(int i);

 protected:
  ~ShapeContext() = default;
};

// Arithmetic on dimensions that may be unknown. Contradictions and overflow are INVALID_ARGUMENT.
int64_t MergeDims(int64_t a, int64_t b);
int64_t AddDims(int64_t a, int64_t b);
int64_t MulDims(int64_t a, int64_t b);
// All that two descriptions of one shape say together.
Shape MergeShapes(const Shape& a, const Shape& b);
// What holds for both of two shapes.
Shape CommonShape(const Shape& a, const Shape& b);
Shape BroadcastShapes(const Shape& a, const Shape& b);
// Turns an axis in [-rank, rank) into one in [0, rank).
int NormalizeAxis(int64_t axis, int rank);

// Common rules.
void UnchangedShape(ShapeContext& c);  // Output 0 is like input 0, its handle shapes included.
void ScalarShapes(ShapeContext& c);    // Every output is a scalar.
void BroadcastShape(ShapeContext& c);  // Output 0 is inputs 0 and 1 broadcast together.
void MatchingShape(ShapeContext& c);   // All inputs and output 0 have one shape.
void NoShapes(ShapeContext& c);        // There is no output, or nothing can be said of any.

}  // namespace runnel
