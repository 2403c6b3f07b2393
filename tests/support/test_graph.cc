#include "support/test_graph.h"

#include <cstdlib>

#include "base/error.h"
#include "graph/attr_conversion.h"
#include "runnel/node_builder.h"
#include "runtime/run_observer.h"

namespace runnel::test {
namespace {

// Every test program checks the compiler's IR after each pass.
const int kVerifies = setenv("RUNNEL_VERIFY", "1", 1);

}  // namespace

OutputTensor TestGraph::Impl::Find(const std::string& tensor) {
  const SafeTensorId id = ParseTensorName(tensor);
  if (!nodes.contains(id.node())) nodes = graph->BuildNodeNameIndex();
  Require(nodes.contains(id.node()), "the test graph has no node '{}'", id.node());
  return {nodes[id.node()], id.index()};
}

std::vector<Tensor> TestGraph::Impl::Run(const std::vector<std::pair<std::string, Tensor>>& feeds,
                                         const std::vector<std::string>& fetches,
                                         const std::vector<std::string>& targets, const RunSettings& settings) {
  std::vector<Endpoint> inputs;
  std::vector<const Tensor*> values;
  for (const auto& [name, value] : feeds) {
    inputs.push_back({Find(name).node, Find(name).index});
    values.push_back(&value);
  }
  std::vector<Endpoint> outputs;
  std::vector<Tensor> results(fetches.size());
  std::vector<Tensor*> places;
  for (const std::string& name : fetches) {
    places.push_back(&results[outputs.size()]);
    outputs.push_back({Find(name).node, Find(name).index});
  }
  std::vector<const Node*> operations;
  for (const std::string& name : targets) operations.push_back(Find(name).node);
  session.Run({inputs, outputs, operations}, values, places, settings);
  return results;
}

std::vector<std::string> TestGraph::Impl::StepsOf(const std::vector<std::pair<std::string, Tensor>>& feeds,
                                                  const std::vector<std::string>& fetches) {
  struct Recorder : RunObserver {
    void StepEnded(const StepReport& step) override { ops.emplace_back(step.op); }
    std::vector<std::string> ops;
  } recorder;
  Run(feeds, fetches, {}, {.observer = &recorder});
  return recorder.ops;
}

TestGraph::TestGraph(RunMode mode) : impl_(std::make_unique<Impl>(mode)) {}
TestGraph::~TestGraph() = default;

std::string TestGraph::Op(std::string_view op, const std::vector<OneOrList<std::string>>& inputs, const Attrs& attrs,
                          const std::vector<std::string>& after) {
  std::string name = Format("{}_{}", op.substr(op.find_first_not_of('_')), impl_->graph->num_node_ids());
  NodeBuilder builder(name, op, impl_->graph->op_registry());
  for (const OneOrList<std::string>& input : inputs) {
    std::vector<NodeBuilder::NodeOut> sources;
    for (const std::string& tensor : input.items) sources.emplace_back(impl_->Find(tensor));
    input.is_list ? builder.Input(sources) : builder.Input(sources[0]);
  }
  for (const auto& [key, attr] : attrs.entries()) {
    AttrValue value;
    AttrToProto(attr, &value);
    builder.Attr(key, std::move(value));
  }
  for (const std::string& earlier : after) builder.ControlInput(impl_->Find(earlier).node);
  Node* node = nullptr;
  ThrowIfError(builder.Finalize(impl_->graph.get(), &node, true));
  impl_->nodes[name] = node;
  impl_->refiner.AddNode(*node);
  return name;
}

std::string TestGraph::Constant(const Tensor& value) {
  return Op("Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

std::string TestGraph::Placeholder(DataType type, const PartialTensorShape& shape) {
  return Op("Placeholder", {}, {{"dtype", type}, {"shape", shape}});
}

PartialTensorShape TestGraph::ShapeOf(const std::string& tensor) { return impl_->refiner.ShapeOf(impl_->Find(tensor)); }

std::vector<Tensor> TestGraph::Run(const std::vector<std::pair<std::string, Tensor>>& feeds,
                                   const std::vector<std::string>& fetches, const std::vector<std::string>& targets) {
  return impl_->Run(feeds, fetches, targets, {});
}

std::vector<Tensor> RunOps(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs, RunMode mode) {
  TestGraph graph(mode);
  std::vector<std::pair<std::string, Tensor>> feeds;
  std::vector<OneOrList<std::string>> sources;
  for (const Argument& input : inputs) {
    std::vector<std::string> names;
    for (const Tensor& tensor : input.items)
      names.push_back(feeds.emplace_back(graph.Placeholder(tensor.dtype()), tensor).first);
    sources.push_back(input.is_list ? OneOrList<std::string>(names) : OneOrList<std::string>(names[0]));
  }
  const std::string node = graph.Op(op, sources, attrs);
  std::vector<std::string> fetches;
  for (int i = 0; i < graph.impl().Find(node).node->num_outputs(); ++i) fetches.push_back(TensorName(node, i));
  return graph.Run(feeds, fetches, {node});
}

Tensor RunOp(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs, RunMode mode) {
  return RunOps(op, inputs, attrs, mode).at(0);
}

StatusCode CodeOf(std::string_view op, const std::vector<Argument>& inputs, const Attrs& attrs) {
  return Catch([&] { RunOps(op, inputs, attrs); }).code();
}

}  // namespace runnel::test
