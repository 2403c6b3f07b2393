#pragma once

// The one reader of a FunctionDef's body, where inputs are spelled "argument", "argument:i", "node:output",
// "node:output:i" or "^node", and attributes may be placeholders for the caller's.

#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/attrs.h"
#include "runnel/proto/function.pb.h"

namespace runnel {

// Nodes are numbered as the FunctionDef lists them. Lists of tensors are flattened, among arguments and outputs alike.
struct BodyTensor {
  static constexpr int kArgument = -1;
  bool is_argument() const { return node == kArgument; }

  int node;
  int index;
};

// A function's body as one call sees it. Nodes are looked at only when asked for, so a fault in one that nothing needs
// goes unnoticed, as it does in TensorFlow. Everything throws StatusError. For one thread at a time.
class FunctionBody {
 public:
  // Gives the signature of an op or function. One that it does not know (null) is taken to have one list of outputs.
  using SignatureFinder = std::function<const OpDef*(const NodeDef&)>;

  struct Inputs {
    std::vector<BodyTensor> data;
    std::vector<BodyTensor> controls;  // The index counts only for an argument.
  };

  // Borrows `function`. `call_attrs` may be null.
  FunctionBody(const FunctionDef& function, const Attrs* call_attrs, SignatureFinder find_signature);

  // The caller's attributes with the function's defaults: what the placeholders stand for.
  const Attrs& bindings() const { return bindings_; }
  const std::vector<DataType>& argument_types() const { return argument_types_; }
  int num_nodes() const { return function_.node_def_size(); }
  const NodeDef& node(int i) const { return function_.node_def(i); }
  // A copy with values in place of its placeholders. The inputs are still spelled as in a function.
  NodeDef BoundNode(int i) const;

  Inputs InputsOf(int node) const;
  // Appends the tensors that one data input names.
  void Resolve(std::string_view input, std::vector<BodyTensor>& tensors) const;
  // Appends their declared types to `types`, unless that is null.
  std::vector<BodyTensor> Results(std::vector<DataType>* types = nullptr) const;
  // The nodes that run on every call though no result may need them: each once, in the order of their names.
  std::vector<int> ControlOutputs() const;

 private:
  struct Range {
    int begin, end;
  };

  int FindNode(std::string_view name) const;
  Range OutputRange(int node, std::string_view output, const OpDef& signature) const;
  int CountTensors(const NodeDef& def, const OpDef& signature, const OpDef::ArgDef& arg) const;

  const FunctionDef& function_;
  const SignatureFinder find_signature_;
  Attrs bindings_;
  std::vector<DataType> argument_types_;
  std::unordered_map<std::string_view, Range> arguments_;
  std::unordered_map<std::string_view, int> nodes_;
};

}  // namespace runnel
