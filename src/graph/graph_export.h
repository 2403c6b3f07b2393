#pragma once

#include <deque>

#include "runnel/graph.h"

namespace runnel {

// What Graph::ToGraphDef gives, for serializing. It borrows most of the graph's NodeDefs, weights and all, so it is
// valid only while the graph is unchanged.
class BorrowedGraphDef {
 public:
  explicit BorrowedGraphDef(const Graph& graph);
  BorrowedGraphDef(const BorrowedGraphDef&) = delete;
  BorrowedGraphDef& operator=(const BorrowedGraphDef&) = delete;
  ~BorrowedGraphDef();

  const GraphDef& operator*() const { return def_; }

 private:
  GraphDef def_;                 // Owns none of its nodes.
  std::deque<NodeDef> changed_;  // Those that differ from the graph's own.
};

}  // namespace runnel
