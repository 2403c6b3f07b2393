#include "ops/gradient_context.h"

#include "base/error.h"
#include "base/tensor_util.h"

namespace runnel {
namespace {

Expr Like(Expr x, double number) { return x.context->Scalar(number, BaseType(x.context->type(x))); }

}  // namespace

Expr GradientContext::Op(std::string_view op, std::initializer_list<Operand> operands, const Attrs& attrs) {
  const std::vector<Expr> outputs = Ops(op, operands, attrs);
  Require(!outputs.empty(), "{} has no output", op);
  return outputs[0];
}

Expr GradientContext::Constant(const Tensor& value) {
  return Op("Const", {}, {{"value", value}, {"dtype", value.dtype()}});
}
Expr GradientContext::Scalar(double value, DataType type) { return Constant(CastTo(Tensor(value), type)); }
Expr GradientContext::Int(int64_t value, DataType type) { return Constant(IntScalar(value, type)); }
Expr GradientContext::Ints(std::initializer_list<int64_t> values, DataType type) {
  return Constant(IntVector(values, type));
}
Expr GradientContext::ShapeOf(Expr x, DataType type) { return Op("Shape", {x}, {{"out_type", type}}); }
Expr GradientContext::ZerosLike(Expr x) { return Op("ZerosLike", {x}); }
Expr GradientContext::Cast(Expr x, DataType to) {
  return BaseType(type(x)) == to ? x : Op("Cast", {x}, {{"DstT", to}});
}
Expr GradientContext::Reshape(Expr x, Expr shape) { return Op("Reshape", {x, shape}); }
Expr GradientContext::Conj(Expr x) { return DataTypeIsComplex(BaseType(type(x))) ? Op("Conj", {x}) : x; }

Expr GradientContext::Unbroadcast(Expr gradient, Expr x) {
  const Expr shape = ShapeOf(x);
  const Expr axes = Op("BroadcastGradientArgs", {shape, ShapeOf(gradient)});
  return Reshape(Op("Sum", {gradient, axes}), shape);
}

Expr operator-(Expr x) { return x.context->Op("Neg", {x}); }
Expr operator+(Expr a, Expr b) { return a.context->Op("AddV2", {a, b}); }
Expr operator-(Expr a, Expr b) { return a.context->Op("Sub", {a, b}); }
Expr operator*(Expr a, Expr b) { return a.context->Op("Mul", {a, b}); }
Expr operator/(Expr a, Expr b) { return a.context->Op("RealDiv", {a, b}); }
Expr operator+(Expr a, double b) { return a + Like(a, b); }
Expr operator-(Expr a, double b) { return a - Like(a, b); }
Expr operator*(Expr a, double b) { return a * Like(a, b); }
Expr operator/(Expr a, double b) { return a / Like(a, b); }
Expr operator+(double a, Expr b) { return Like(b, a) + b; }
Expr operator-(double a, Expr b) { return Like(b, a) - b; }
Expr operator*(double a, Expr b) { return Like(b, a) * b; }
Expr operator/(double a, Expr b) { return Like(b, a) / b; }

void ZeroGradient(GradientContext& /*g*/) {}
void IdentityGradient(GradientContext& g) { g.set(0, g.grad()); }
void ReshapeGradient(GradientContext& g) { g.set(0, g.Reshape(g.grad(), g.ShapeOf(g.input(0)))); }

}  // namespace runnel
