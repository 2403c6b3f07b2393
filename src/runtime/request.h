#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/import/source.h"
#include "runtime/graph_session.h"

namespace runnel {

// A checked copy of a RunSpec, with all that a run must know of the graph. Immutable.
struct Request {
  struct Input {
    std::string name;
    DataType type;
    PartialTensorShape declared;
  };

  // Only while nothing edits the graph.
  Request(const Graph& graph, const RunSpec& spec);
  // Bytes that are the same only for equal specs.
  static std::string KeyOf(const RunSpec& spec);

  bool Matches(const RunSpec& spec) const;
  void CheckFeeds(Span<const Tensor* const> values) const;
  // Throws the exception being handled again. A declared shape is only a hint, but a feed that contradicts it is the
  // likely cause of an invalid argument, so the message then says so.
  [[noreturn]] void RethrowWithHint(Span<const Tensor* const> values) const;

  uint64_t edit_count;
  std::vector<ir::GraphOutput> feeds;
  std::vector<ir::GraphOutput> fetches;
  std::vector<const Node*> targets;
  std::vector<Input> inputs;  // By feed.
};

}  // namespace runnel
