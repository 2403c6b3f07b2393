#pragma once

// How forward values get out of the functions and loops that compute them. Requests are only noted at first, so that
// the forward graph changes only for the values that the finished gradient uses.

#include <deque>
#include <string>
#include <vector>

#include "gradients/body.h"

namespace runnel::gradients {

// A forward tensor, which may not exist until the tape is applied.
struct Saved {
  DataType type;
  Condition condition;
  OutputTensor tensor;
  Saved* source = nullptr;  // What it is made from, one level further in.
  int way = 0;              // The branch that `source` is in.
  bool needed = false;
};

// A call node or a loop of Enter and Exit nodes, with the outputs that it is to gain.
struct Extension {
  Body* body;  // That has the node or the loop.
  Call* call;
  Frame* loop;
  // A call or branch gives out each source as it is. A loop gives a list with its value in each iteration, or for no
  // source the number of iterations.
  std::vector<Saved*> outputs;
  // Values that a loop ends with, but has no Exit for. Each source is an output of a Switch.
  std::vector<Saved*> exits;
};

class Tape {
 public:
  Saved* Existing(Body& body, OutputTensor tensor);
  // A tensor of the user's graph that no y need depend on.
  Saved* Given(OutputTensor tensor) { return &saved_.emplace_back(Saved{TypeOf(tensor), nullptr, tensor}); }
  // An extension must be made after those of the calls and loops around it.
  Extension& Extend(Body& body, Call* call, Frame* loop);
  Saved* AddOutput(Extension& extension, DataType type, Saved* source, int way = 0);
  Saved* AddExit(Extension& extension, OutputTensor last);

  // Makes the tensors that are marked as needed. New nodes are named under `prefix`.
  void Apply(FunctionLibraryDefinition& library, const std::string& prefix);

 private:
  Saved* Leaving(Extension& extension, DataType type, Saved* source, int way);

  std::deque<Saved> saved_;
  std::deque<Extension> extensions_;
};

}  // namespace runnel::gradients
