#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "base/attrs.h"
#include "ops/shape_context.h"

namespace runnel {

class GradientContext;

// A tensor of the graph that a gradient is being written into. Valid only during that gradient's call.
struct Expr {
  GradientContext* context = nullptr;
  int id = -1;
};

// One argument of an op: a tensor, or a std::vector of them for a list argument.
struct Operand {
  Operand(Expr one) : tensors{one} {}
  Operand(std::vector<Expr> list) : tensors(std::move(list)), is_list(true) {}
  std::vector<Expr> tensors;
  bool is_list = false;
};

// What a gradient works with: it writes the gradients of the node's inputs as ordinary ops, and fails by throwing.
// Gradients are dense, of the input's shape (for a resource, its value's). An input that is given none has none.
class GradientContext : public NodeContext {
 public:
  virtual Expr input(int i) = 0;
  virtual Expr output(int i) = 0;
  // The gradient that arrives at output i; zeros where has_grad is false.
  virtual Expr grad(int i = 0) = 0;
  virtual bool has_grad(int i) const = 0;
  // Whether anyone wants the gradient of input i. Setting an unwanted one is harmless.
  virtual bool needs(int i) const = 0;
  virtual void set(int i, Expr gradient) = 0;

  virtual DataType type(Expr x) const = 0;
  // What is known while the graph is built, which feeds may contradict: compute with ShapeOf, not with this.
  virtual Shape shape(Expr x) = 0;
  // The value, where it is a constant.
  virtual const Tensor* value(Expr x) = 0;

  // Adds an op and returns its outputs. Type and length attributes are inferred from the operands.
  virtual std::vector<Expr> Ops(std::string_view op, Span<const Operand> operands, const Attrs& attrs = {}) = 0;
  // The same for output 0 alone.
  Expr Op(std::string_view op, std::initializer_list<Operand> operands, const Attrs& attrs = {});

  Expr Constant(const Tensor& value);
  Expr Scalar(double value, DataType type);
  Expr Int(int64_t value, DataType type = DT_INT32);
  Expr Ints(std::initializer_list<int64_t> values, DataType type = DT_INT32);
  Expr ShapeOf(Expr x, DataType type = DT_INT32);
  Expr ZerosLike(Expr x);
  Expr Cast(Expr x, DataType type);
  Expr Reshape(Expr x, Expr shape);
  // The conjugate of a complex tensor; any other as it is.
  Expr Conj(Expr x);
  // Sums `gradient` over the dimensions along which `x` was broadcast, and gives it the shape of `x`.
  Expr Unbroadcast(Expr gradient, Expr x);

 protected:
  ~GradientContext() = default;
};

// Numbers take the type of the other operand.
Expr operator-(Expr x);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator+(Expr a, double b);
Expr operator-(Expr a, double b);
Expr operator*(Expr a, double b);
Expr operator/(Expr a, double b);
Expr operator+(double a, Expr b);
Expr operator-(double a, Expr b);
Expr operator*(double a, Expr b);
Expr operator/(double a, Expr b);

// Common gradients.
void ZeroGradient(GradientContext& g);      // Nothing flows back, as for Shape or StopGradient.
void IdentityGradient(GradientContext& g);  // Input 0 gets the gradient of output 0.
void ReshapeGradient(GradientContext& g);   // The same, in the shape of input 0.

}  // namespace runnel
