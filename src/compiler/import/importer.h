#pragma once

// What the parts of the importer share.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/conditions.h"
#include "compiler/import/schedule.h"
#include "compiler/import/tasks.h"
#include "runnel/graph.h"

namespace runnel::ir {

// A tensor of the source.
struct Flow {
  Value* value = nullptr;
  Condition alive = Condition::kAlways;
  DataType type = DT_INVALID;  // As declared, so possibly a reference.
  Task task{};                 // What must be done for it.
};

// Where nodes stand, which decides how much of their functions TensorFlow runs. docs/architecture.md has the rules.
enum class Setting : uint8_t {
  kGraph,  // In a session's graph, or in what is lowered into it.
  kCall,   // In a function that is pruned to what its caller uses.
  kWhole,  // In a function all of whose stateful nodes run.
  kEager,  // The same, and so in every function that it calls.
};
constexpr Effects EffectsIn(Setting setting) { return setting >= Setting::kWhole ? Effects::kAll : Effects::kDeclared; }

// What a call, or a node that makes calls, gives.
struct Returned {
  std::vector<Flow> results;
  Task effects{};  // What a control edge from it needs.
};

// How a function is called.
struct CallSite {
  std::string name;
  Span<const Flow> arguments;
  Condition when;
  Task start;       // All of the function comes after this.
  Setting setting;  // Of the nodes in the function.
};

// Attributes that tell a function which is called at run time what its caller needs of it.
inline constexpr std::string_view kUnusedResultsAttr = "_unused_results";
inline constexpr std::string_view kNeedsEffectsAttr = "_needs_effects";

struct Body {
  explicit Body(Source from) : source(std::move(from)), frames(Schedule(source)), irregular(frames.size()) {}

  Source source;
  const std::vector<Frame> frames;
  // Each node is added just once, so its op may take its attributes and types instead of copying them.
  bool is_disposable = false;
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

  // These append to the region that is being built, on behalf of `task`.
  Op* AddKernel(OpInstance instance, Span<Value* const> inputs, Condition when);
  Op* AddControl(Op::Kind kind, const std::string& name, Span<Value* const> inputs, std::vector<DataType> output_types,
                 Condition when);
  // The first of `options` that is alive, and its index.
  Op* AddMerge(const std::string& name, Span<const Flow> options, Condition when);
  // The value of `flow` as a `wanted`, for which a reference is read now.
  Value* Use(const Flow& flow, DataType wanted, Condition when, const std::string& name);

  // A call, SymbolicGradient, If, Case or While, whose inputs are alive under `when`.
  static bool IsFunctional(const SourceNode& node);
  // Here the site's setting is that of the node itself. `is_read` says whether anything takes one of its outputs.
  Returned AddFunctional(const SourceNode& node, const CallSite& site, bool is_read);
  // `result_types` is null where any will do.
  Returned AddCall(const FunctionAttr& function, const CallSite& site, const std::vector<DataType>* result_types);
  // Once the tasks are pruned: tells each of `pruned_calls` what is needed of it.
  void NarrowCalls();

  const Graph& graph;
  DerivedCache& constants;
  Program& program;
  Conditions conditions;
  Tasks tasks;
  Task task{};
  std::vector<std::pair<Op*, Returned>> pruned_calls;  // Those that are not inlined.
  std::optional<GradientFunctions> gradients;
  std::map<std::string, Body> functions;     // By name and attributes.
  std::vector<const Body*> calls;            // Being inlined, outermost first.
  std::optional<bool> pipelines_may_assign;  // Worked out when the first is met.
  std::set<const Op*> fresh_reads;           // Of variables, since the last op that may have changed one.
  int nesting = 0;
  bool is_for_xla = false;  // Within a function that TensorFlow would have XLA compile.
  // Nodes that may yet be inlined, so that functions that each call the next twice cannot blow up.
  int64_t allowance = 20000;
};

// One copy of a source in the program.
class Instance {
 public:
  // The site's name is the prefix of the nodes' names.
  Instance(Importer& importer, Body& body, const CallSite& site);
  // Adds its ops.
  Returned Add();

 private:
  friend class V1Loop;
  struct Added {
    size_t first_output = 0;  // In `outputs_`.
    int num_outputs = 0;
    Condition ran = Condition::kAlways;  // What a control edge from it carries.
    Op* op = nullptr;                    // What must run for it to have run.
    bool is_read = false;                // Another node or a result takes one of its outputs.
    bool given = false;                  // A loop has supplied its outputs.
  };

  Flow& Output(SourceOutput output) {
    return output.node < 0 ? arguments_[output.index] : outputs_[added_[output.node].first_output + output.index];
  }
  std::string NameOf(int node) const { return prefix_ + std::string(body_.source.nodes[node].name); }
  Task TaskOf(int node) const { return static_cast<Task>(static_cast<int>(first_task_) + node); }
  // Makes `task` wait for the node's control inputs and, if `inputs_too`, for the others.
  void LinkInputs(Task task, int node, bool inputs_too);
  // The task of a node that a run names, which is more than a call's effects.
  Task WholeTaskOf(int node);
  void AddKept(SourceOutput kept, std::vector<Flow>& results);
  void AddFunctional(int at, const std::string& name, Span<Value* const> inputs, Condition when);
  void AddFrame(const Frame& frame, Condition base);
  void AddNode(int at, Condition base);
  void AddMerge(int at);
  void SetOutputs(int at, Span<Value* const> values, Condition alive);
  void Keep(int node);

  Importer& importer_;
  Body& body_;
  const std::string prefix_;
  const Condition when_;
  const Task start_;
  const Task first_task_;
  const Setting setting_;
  std::vector<Flow> arguments_;
  std::vector<Flow> outputs_;
  std::vector<Added> added_;
  std::vector<Flow> handed_on_;  // By node: what a NextIteration gives the next iteration.
};

// Adds the loop of one of the instance's frames, whose Enter nodes have been added.
void AddV1Loop(Instance& instance, int frame);

}  // namespace runnel::ir
