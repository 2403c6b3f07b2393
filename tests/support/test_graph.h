#pragma once

// The inside of TestGraph, for tests that need the graph or the session itself.

#include <memory>
#include <string>
#include <unordered_map>

#include "ops/shape_refiner.h"
#include "runnel/graph.h"
#include "runtime/graph_session.h"
#include "support/testing.h"

namespace runnel::test {

struct TestGraph::Impl {
  explicit Impl(RunMode mode) : session(graph, nullptr, {.threads = mode.threads, .optimize = mode.optimize}) {}

  // Also finds nodes that were added to the graph directly.
  OutputTensor Find(const std::string& tensor);
  // The op of each step that a run executes, in order.
  std::vector<std::string> StepsOf(const std::vector<std::pair<std::string, Tensor>>& feeds,
                                   const std::vector<std::string>& fetches);
  std::vector<Tensor> Run(const std::vector<std::pair<std::string, Tensor>>& feeds,
                          const std::vector<std::string>& fetches, const std::vector<std::string>& targets,
                          const RunSettings& settings);

  const std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  ShapeRefiner refiner{*graph};
  GraphSession session;
  std::unordered_map<std::string, Node*> nodes;
};

}  // namespace runnel::test
