#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/inference.h"
#include "compiler/ir.h"
#include "ops/math/elementwise.h"

namespace runnel::ir {

// What a pass edits a program with. New ops take their place and guard from an existing op, get the attribute
// defaults of their signature, and have their facts inferred at once. Ops that lose their last use need not be erased.
//
// A pass may compute a pure op later than it stood, at the place of one of its users, but never earlier. An op
// marked `keep` stays where it is, since a write that must come after it may change what it reads.
class Rewriter {
 public:
  Rewriter(Program& program, KernelEnvironment& environment) : program_(program), environment_(environment) {}

  Program& program() { return program_; }
  KernelEnvironment& environment() { return environment_; }
  VariableShapes& variable_shapes() { return variable_shapes_; }
  void Infer(Op& op) { InferOp(op, environment_, variable_shapes_); }

  Value* Constant(Tensor tensor) { return program_.Constant(std::move(tensor)); }
  Value* Ints(Span<const int64_t> values) { return Constant(IntVector(values, DT_INT32)); }
  // The dimensions of a static shape.
  Value* Sizes(const Shape& shape) { return Constant(IntVector(shape.dim_sizes(), DT_INT64)); }

  // Adds an op just before `at`, under its guard.
  Op* AddOp(Op* at, std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
            std::vector<DataType> output_types);
  // The same for an op with one output, of the type of its first input. If all the inputs are constants so is the
  // result, and every plan of the session gets the same tensor: derive weights this way.
  Value* Add(Op* at, std::string_view op, Span<Value* const> inputs, const Attrs& attrs = {});
  // `x` in a static shape, or in the one that it has. Adds a Reshape before `at` only where one is needed.
  Value* Reshaped(Op* at, Value* x, const Shape& shape);

  // Puts a new op in the place of `root`, which is erased and whose outputs it takes over. `absorbed` are the other
  // ops whose work it does: they lend their names, and are erased if nothing else uses them.
  Op* Replace(Op* root, std::string_view op, Span<Value* const> inputs, const Attrs& attrs,
              Span<Op* const> absorbed = {});
  // Erases `root`, whose one output is always equal to `value`.
  void Forward(Op* root, Value* value);
  // Erases a pure op that nothing uses, and likewise the ops that fed it.
  void EraseIfUnused(Op* op);

 private:
  Program& program_;
  KernelEnvironment& environment_;
  VariableShapes variable_shapes_;
};

// The only user of `value`, if it is a pure op that runs exactly when the producer does, and the producer can wait for
// it; otherwise null.
Op* FusableUser(const Value* value);
// The producer of `value`, under the same conditions, if it is of this type.
Op* FusableProducer(const Value* value, std::string_view op);
// The number in a float constant all of whose elements are equal, in the sign of zero too.
std::optional<float> UniformFloat(const Value* value);
// The elements of an integer constant.
std::optional<Dims> ConstantInts(const Value* value);
// The order of a Transpose whose rule has accepted it, without negative axes.
std::optional<Dims> PermutationOf(const Op* transpose);
inline bool AliasesVariable(const Value* value) { return value->aliases_variable; }
// Whether `op` would read the same inputs at the place of `later`, which follows it in its region.
bool CanWaitFor(const Op& op, const Op& later);
// The ops of the gradient functions take two operands of one size, whatever their shapes.
constexpr bool Broadcasts(simd::Binary function) {
  using enum simd::Binary;
  return function != kReluGrad && function != kRelu6Grad && function != kSigmoidGrad && function != kTanhGrad;
}
// What the op computes on each element, if its operands broadcast as usual.
VectorFunction VectorFunctionOf(const Op& op);
// Whether every input after the first is a constant.
bool HasConstantParameters(const Op& op);
// Of the two inputs of a binary op, the one that is not `one`.
Value* OtherInput(const Op* op, const Value* one);
// Whether the value is a constant of floats that are all finite.
bool IsFiniteConstant(const Value* value);
// Add, AddV2, or BiasAdd over the last axis.
bool IsAddition(const Op* op);

}  // namespace runnel::ir
