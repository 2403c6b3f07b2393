#pragma once

// The edges that the IR drops. While a program is imported they are kept here, across inlined calls, to decide which
// effects run and which ops must stay behind one that waits.

#include <utility>
#include <vector>

#include "compiler/ir/program.h"

namespace runnel::ir {

// Something that can be needed: a node's having run, one result of a call, or a group of these.
enum class Task : int {};

class Tasks {
 public:
  // The first of `count` new tasks, whose numbers follow each other.
  Task Add(size_t count = 1);
  // `task` needs `first`, and comes after it.
  void Link(Task task, Task first) { edges_.push_back({task, first, true}); }
  // The same without the order, for what a loop hands to its next iteration.
  void LinkBack(Task task, Task other) { edges_.push_back({task, other, false}); }
  // The op has its effect only if the task is needed.
  void Assign(Op* op, Task task) { ops_.emplace_back(op, task); }

  // Finds all that `root` needs, and takes the other effects out of the program.
  void Prune(Program& program, Task root);
  // After Prune.
  bool IsNeeded(Task task) const { return needed_[static_cast<int>(task)]; }
  // After Prune: sets the ops' `obstacle` and `awaits`, if one op might wait for another that stands later.
  void AllowOvertaking();

 private:
  struct Edge {
    Task task;
    Task other;
    bool orders;
  };
  class Neighbours;

  int count_ = 0;
  std::vector<Edge> edges_;
  std::vector<std::pair<Op*, Task>> ops_;  // In the order of the program.
  std::vector<bool> needed_;
};

}  // namespace runnel::ir
