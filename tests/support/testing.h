#pragma once

// What op tests share. Ops run through a real graph and session, as a user's would.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/attrs.h"
#include "base/tensor_util.h"
#include "runnel/tensor.h"

namespace runnel::test {

template <class T>
Tensor Make(const TensorShape& shape, std::initializer_list<T> values) {
  Tensor tensor(kDataTypeOf<T>, TensorShape({static_cast<int64_t>(values.size())}));
  std::copy(values.begin(), values.end(), tensor.base<T>());
  return tensor.Reshaped(shape);
}

template <class T>
Tensor Vec(std::initializer_list<T> values) {
  return Make<T>({static_cast<int64_t>(values.size())}, values);
}

// Seeded, uniform in [low, high), of any numeric type.
Tensor Random(DataType type, const TensorShape& shape, uint64_t seed, double low = -1, double high = 1);

// The same type and shape, and |got - want| <= tolerance * (1 + |want|) for floating types; others must be equal.
testing::AssertionResult Near(const Tensor& got, const Tensor& want, double tolerance = 1e-5);

// One argument of an op: a tensor, or a std::vector of them for a list argument.
template <class T>
struct OneOrList {
  template <std::convertible_to<T> U>
  OneOrList(const U& one) : items{T(one)} {}
  OneOrList(std::vector<T> list) : items(std::move(list)), is_list(true) {}
  std::vector<T> items;
  bool is_list = false;
};
using Argument = OneOrList<Tensor>;

struct RunMode {
  int threads = 1;
  bool optimize = true;
};

// A graph with its session. Tensors go by name ("node" or "node:1"). Failures throw StatusError.
class TestGraph {
 public:
  explicit TestGraph(RunMode mode = {});
  ~TestGraph();

  // Returns the new node's name. Type and length attributes are inferred.
  std::string Op(std::string_view op, const std::vector<OneOrList<std::string>>& inputs, const Attrs& attrs = {},
                 const std::vector<std::string>& after = {});
  std::string Constant(const Tensor& value);
  std::string Placeholder(DataType type, const PartialTensorShape& shape = {});
  // What the shape rules say of a tensor while the graph is built.
  PartialTensorShape ShapeOf(const std::string& tensor);

  std::vector<Tensor> Run(const std::vector<std::pair<std::string, Tensor>>& feeds,
                          const std::vector<std::string>& fetches, const std::vector<std::string>& targets = {});
  Tensor Fetch(const std::string& tensor) { return Run({}, {tensor})[0]; }

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// Runs one op on fed inputs and returns all its outputs, or the first.
std::vector<Tensor> RunOps(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs = {},
                           RunMode mode = {});
Tensor RunOp(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs = {}, RunMode mode = {});
// The code that building or running it ends with.
StatusCode CodeOf(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs = {});

}  // namespace runnel::test
