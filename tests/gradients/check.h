#pragma once

// Compares gradients with finite differences.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "runnel/edge.h"
#include "support/testing.h"

namespace runnel::test {

using Names = std::vector<std::string>;

// A graph, with a point at which to differentiate it.
class Problem : public TestGraph {
 public:
  using TestGraph::TestGraph;

  // A placeholder that is fed `value`, and whose gradient is checked or is not.
  std::string Varying(const Tensor& value);
  std::string Fixed(const Tensor& value);
  // A variable of either generation that holds `value`, and whose gradient is checked.
  std::string Variable(const Tensor& value, bool is_resource = true);
  std::string Real(double value) { return Constant(Tensor(value)); }
  std::string Int(int32_t value) { return Constant(Tensor(value)); }

  // Makes the graph old enough for an op that TensorFlow has since removed.
  void AllowRemoved(const std::string& op);
  Names Outputs(const std::string& node);

  // A name is empty where there is no gradient.
  Names Gradients(const Names& ys, const Names& xs, const Names& seeds = {});
  // Of all that is checked.
  Names Gradients(const Names& ys);

  // Adds a function, whose body `build` writes into a graph of its own.
  FunctionAttr Function(const std::vector<DataType>& arguments,
                        const std::function<Names(Problem&, const Names&)>& build);
  // A loop of the first generation. Its two parts may use what Invariant has brought in.
  Names Loop(const Names& inputs, const std::function<std::string(const Names&)>& condition,
             const std::function<Names(const Names&)>& body);
  std::string Invariant(const std::string& outer);

  std::vector<Tensor> Evaluate(const Names& fetches);
  // Checks the gradient of a random weighted sum of those of `ys` that are floating or complex.
  void Check(const Names& ys);
  // The types of the nodes that lie between what is checked and `ys`.
  std::set<std::string, std::less<>> OpsBefore(const Names& ys);

 private:
  struct Input {
    std::string placeholder;
    Tensor value;
    std::string x;  // Empty unless it is checked.
  };

  Names Xs() const;
  std::vector<OutputTensor> Find(const Names& names);

  std::vector<Input> inputs_;
  Names initializers_;
  Names frames_;
};

// For what a single op on plain tensors cannot express. `build` returns the ys.
struct GraphCase {
  std::string name;
  Names (*build)(Problem&);
  bool has_second_order = true;
};
std::vector<GraphCase> GraphCases();

inline std::string OutputOf(const std::string& node, int index) { return node + ":" + std::to_string(index); }

}  // namespace runnel::test
