#include "runtime/request.h"

#include <algorithm>

#include "base/error.h"
#include "graph/op_kinds.h"
#include "graph/versions.h"
#include "runnel/graph.h"

namespace runnel {
namespace {

void CheckNode(const Graph& graph, const Node* node, const char* role) {
  Require(node != nullptr, "a {} names no operation", role);
  Require(node->graph() == &graph, "the {} '{}' belongs to another graph", role, node->name());
}

std::vector<ir::GraphOutput> CheckedOutputs(const Graph& graph, Span<const Endpoint> endpoints, const char* role) {
  std::vector<ir::GraphOutput> outputs;
  for (const auto& [node, index] : endpoints) {
    CheckNode(graph, node, role);
    if (index < 0 || index >= node->num_outputs()) {
      Fail(StatusCode::kOutOfRange, "the {} {}:{} does not exist: the node has {} outputs", role, node->name(), index,
           node->num_outputs());
    }
    outputs.push_back({node, index});
  }
  return outputs;
}

}  // namespace

Request::Request(const Graph& graph, const RunSpec& spec)
    : edit_count(graph.edit_count()),
      feeds(CheckedOutputs(graph, spec.feeds, "feed")),
      fetches(CheckedOutputs(graph, spec.fetches, "fetch")),
      targets(spec.targets.begin(), spec.targets.end()) {
  for (const Node* target : targets) CheckNode(graph, target, "target");
  Require(!fetches.empty() || !targets.empty(), "there is nothing to run: give at least one fetch or target");
  for (const auto& [node, index] : feeds) {
    inputs.push_back({Format("{}:{}", node->name(), index), BaseType(node->output_type(index))});
    if (IsPlaceholderOp(node->type_string())) TryGetNodeAttr(node->attrs(), "shape", &inputs.back().declared);
    if (inputs.back().declared.rank() == 0 && EmptyShapeMeansAny(node->type_string(), graph.versions()))
      inputs.back().declared = PartialTensorShape();
  }
}

std::string Request::KeyOf(const RunSpec& spec) {
  std::vector<int64_t> numbers;
  for (const Span<const Endpoint> endpoints : {spec.feeds, spec.fetches}) {
    numbers.push_back(static_cast<int64_t>(endpoints.size()));
    for (const auto& [node, index] : endpoints)
      numbers.insert(numbers.end(), {reinterpret_cast<intptr_t>(node), index});
  }
  for (const Node* target : spec.targets) numbers.push_back(reinterpret_cast<intptr_t>(target));
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)};
}

bool Request::Matches(const RunSpec& spec) const {
  const auto same = [](const ir::GraphOutput& a, const Endpoint& b) { return a.node == b.node && a.index == b.index; };
  return std::ranges::equal(fetches, spec.fetches, same) && std::ranges::equal(feeds, spec.feeds, same) &&
         std::ranges::equal(targets, spec.targets);
}

void Request::CheckFeeds(Span<const Tensor* const> values) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (values[i] != nullptr && values[i]->dtype() == inputs[i].type && values[i]->IsInitialized()) continue;
    Require(values[i] != nullptr && values[i]->IsInitialized(), "the feed of '{}' has no tensor", inputs[i].name);
    Reject("the input '{}' wants a tensor of type {}, but is fed one of type {}", inputs[i].name, inputs[i].type,
           values[i]->dtype());
  }
}

void Request::RethrowWithHint(Span<const Tensor* const> values) const {
  const Status status = CurrentExceptionStatus();
  for (size_t i = 0; i < inputs.size() && status.code() == StatusCode::kInvalidArgument; ++i) {
    Require(inputs[i].declared.IsCompatibleWith(values[i]->shape()),
            "{}; the input '{}' wants the shape {}, but is fed {}", status.message(), inputs[i].name,
            inputs[i].declared, values[i]->shape());
  }
  throw;
}

}  // namespace runnel
