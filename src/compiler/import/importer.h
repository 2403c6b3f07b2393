#pragma once

// What the parts of the importer share.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/conditions.h"
#include "compiler/import/schedule.h"
#include "runnel/graph.h"

namespace runnel::ir {

// A tensor of the source.
struct Flow {
  Value* value = nullptr;
  Condition alive = Condition::kAlways;
  DataType type = DT_INVALID;  // As declared, so possibly a reference.
};

struct Body {
  explicit Body(Source from) : source(std::move(from)), frames(Schedule(source)), irregular(frames.size()) {}

  const Source source;
  const std::vector<Frame> frames;
  std::vector<bool> irregular;  // By frame, once it has proved not to be a plain while loop.
};

// The functions that SymbolicGradient nodes stand for, beside the graph's own. No session can call them later.
struct GradientFunctions {
  explicit GradientFunctions(const Graph& graph) : holder(graph.flib_def()) {}

  Graph holder;
  DerivedCache constants;
  std::map<std::string, FunctionAttr> by_attrs;
};

struct Importer {
  Importer(const Graph& graph, DerivedCache& constants, Program& program)
      : graph(graph), constants(constants), program(program), conditions(program) {}

  // These append to the region that is being built.
  Op* AddKernel(OpInstance instance, Span<Value* const> inputs, Condition when);
  Op* AddControl(Op::Kind kind, const std::string& name, Span<Value* const> inputs, std::vector<DataType> output_types,
                 Condition when);
  // The first of `options` that is alive, and its index.
  Op* AddMerge(const std::string& name, Span<const Flow> options, Condition when);
  // The value of `flow` as a `wanted`, for which a reference is read now.
  Value* Use(const Flow& flow, DataType wanted, Condition when, const std::string& name);

  // A call, SymbolicGradient, If, Case or While, whose inputs are alive under `when`.
  static bool IsFunctional(const SourceNode& node);
  std::vector<Value*> AddFunctional(const SourceNode& node, const std::string& name, Span<Value* const> inputs,
                                    Condition when);
  // `result_types` is null where any will do.
  std::vector<Value*> AddCall(const FunctionAttr& function, const std::string& name, Span<Value* const> arguments,
                              const std::vector<DataType>* result_types, Condition when,
                              Effects effects = Effects::kAll);

  const Graph& graph;
  DerivedCache& constants;
  Program& program;
  Conditions conditions;
  std::optional<GradientFunctions> gradients;
  std::map<std::string, Body> functions;  // By name and attributes.
  std::vector<const Body*> calls;         // Being inlined, outermost first.
  int nesting = 0;
  // Nodes that may yet be inlined, so that functions that each call the next twice cannot blow up.
  int64_t allowance = 20000;
};

// One copy of a source in the program.
class Instance {
 public:
  // Everything in it runs only under `when`.
  Instance(Importer& importer, Body& body, std::string prefix, Span<Value* const> arguments, Condition when);
  // Adds its ops and returns its results.
  std::vector<Value*> Add();

 private:
  friend class V1Loop;
  struct Added {
    size_t first_output = 0;             // In `outputs_`.
    Condition ran = Condition::kAlways;  // What a control edge from it carries.
    Op* op = nullptr;                    // What must run for it to have run.
    bool given = false;                  // A loop has supplied its outputs.
  };

  Flow& Output(SourceOutput output) {
    return output.node < 0 ? arguments_[output.index] : outputs_[added_[output.node].first_output + output.index];
  }
  std::string NameOf(int node) const { return prefix_ + std::string(body_.source.nodes[node].name); }
  void AddFrame(const Frame& frame, Condition base);
  void AddNode(int at, Condition base);
  void AddMerge(int at);
  void SetOutputs(int at, Span<Value* const> values, Condition alive);
  void Keep(int node);

  Importer& importer_;
  Body& body_;
  const std::string prefix_;
  const Condition when_;
  std::vector<Flow> arguments_;
  std::vector<Flow> outputs_;
  std::vector<Added> added_;
  std::vector<Flow> handed_on_;  // By node: what a NextIteration gives the next turn.
};

// Adds the loop of one of the instance's frames, whose Enter nodes have been added.
void AddV1Loop(Instance& instance, int frame);

}  // namespace runnel::ir
