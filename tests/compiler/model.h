#pragma once

// Small models that are run with the passes on and off.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "support/testing.h"

namespace runnel::test {

using Name = std::string;
using Names = std::vector<Name>;

class Model {
 public:
  // Unless it `declares_shapes`, every dimension of its inputs is a symbol to the compiler.
  explicit Model(RunMode mode, bool declares_shapes = false) : graph_(mode), declares_shapes_(declares_shapes) {}

  Name Input(const TensorShape& shape) { return Feed(Random(DT_FLOAT, shape, ++seed_)); }
  // About three in four are true.
  Name Mask(const TensorShape& shape) { return Feed(CastTo(Random(DT_INT32, shape, ++seed_, 0, 4), DT_BOOL)); }
  Name Feed(const Tensor& value);
  Name Weights(const TensorShape& shape) { return graph_.Constant(Random(DT_FLOAT, shape, ++seed_, -0.3, 0.3)); }
  Name Constant(const Tensor& value) { return graph_.Constant(value); }
  Name Float(float value) { return graph_.Constant(Tensor(value)); }
  Name Int(int32_t value) { return graph_.Constant(Tensor(value)); }
  Name Ints(const Dims& values) { return graph_.Constant(IntVector(values, DT_INT32)); }

  // Inside While, inputs from outside are entered by themselves.
  Name Op(std::string_view op, std::vector<OneOrList<Name>> inputs, const Attrs& attrs = {});
  Name Add(const Name& a, const Name& b) { return Op("AddV2", {a, b}); }
  Name Sub(const Name& a, const Name& b) { return Op("Sub", {a, b}); }
  Name Mul(const Name& a, const Name& b) { return Op("Mul", {a, b}); }
  Name MatMul(const Name& a, const Name& b) { return Op("MatMul", {a, b}); }
  Name Div(const Name& a, const Name& b) { return Op("RealDiv", {a, b}); }
  Name Conv(const Name& x, const Name& filter, const char* padding = "SAME", const char* op = "Conv2D") {
    return Op(op, {x, filter}, {{"strides", Dims{1, 1, 1, 1}}, {"padding", padding}});
  }
  Name Concat(const Names& parts, int32_t axis) { return Op("ConcatV2", {parts, Int(axis)}); }
  Name Reshape(const Name& x, const Dims& shape) { return Op("Reshape", {x, Ints(shape)}); }
  Name Transpose(const Name& x, const Dims& perm) { return Op("Transpose", {x, Ints(perm)}); }
  Names Split(const Name& x, int parts);

  // A first-generation loop that counts from 0 up to `turns`. It may not be nested.
  Names While(const Name& turns, Names initial,
              const std::function<Names(const Name& turn, const Names& carried)>& body);

  std::vector<Tensor> Run(const Names& fetches) { return graph_.Run(feeds_, fetches); }
  std::multiset<std::string> Steps(const Names& fetches);

 private:
  Name Enter(const Name& value, bool is_constant);

  TestGraph graph_;
  const bool declares_shapes_;
  std::vector<std::pair<Name, Tensor>> feeds_;
  uint64_t seed_ = 0;
  std::string frame_;
  std::set<Name> inside_;
};

Tensor Filled(const TensorShape& shape, float value);
// A copy with this element, counted in order, replaced.
Tensor With(const Tensor& floats, int64_t index, float value);

// Expects the model's results to be the same without passes as with them, on every instruction set, on one thread
// or several, and whether its sizes are declared or open. Returns the ops of the steps that the optimised run executes.
std::multiset<std::string> ExpectSameWithPasses(const std::function<Names(Model&)>& build);

}  // namespace runnel::test
