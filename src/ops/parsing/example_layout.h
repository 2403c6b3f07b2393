#pragma once

// The six ops that parse Example and SequenceExample messages differ only in where their keys and results lie.

#include <string>
#include <vector>

#include "ops/op.h"

namespace runnel {

struct FeatureSpec {
  enum class Form : uint8_t { kSparse, kDense, kRagged };

  Form form;
  bool is_list;  // From a SequenceExample's feature lists.
  DataType type;
  // Sparse: indices, values, shape. Dense: values, and for some lists their lengths. Ragged: values, splits, and for
  // lists the inner splits.
  Dims outputs;
  // For dense features. Only an Example's may have an unknown first dimension.
  Shape shape;
  int default_input = -1;

  // These are known only to kernels.
  std::string key;
  bool may_be_missing = false;

  bool has_variable_length() const { return !shape.IsFullyDefined(); }
};

// What an op parses, and where it takes its keys from.
enum class ExampleForm : uint8_t {
  kSingle,   // One message.
  kBatch,    // A vector of them.
  kBatchV2,  // A scalar or a vector. Each kind of key comes as one input.
};

struct ExampleLayout {
  ExampleLayout(const NodeContext& node, ExampleForm op_form);
  // Fills in the keys, from attributes or from the values of inputs.
  void ReadKeys(KernelContext& k);

  ExampleForm op_form;
  std::vector<FeatureSpec> features;
  int names_input = -1;
};

void ParseExampleShape(ShapeContext& c, ExampleForm op_form);

}  // namespace runnel
