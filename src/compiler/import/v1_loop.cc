// Makes a loop of the nodes between Enter and Exit.
//
// In a plain while loop every variable enters together, goes round together and leaves on the last iteration, so only
// values are carried. Any other frame also carries, for each NextIteration and Exit, whether its value is alive.

#include <algorithm>

#include "compiler/import/importer.h"

namespace runnel::ir {

class V1Loop {
 public:
  V1Loop(Instance& instance, int frame)
      : instance_(instance),
        importer_(instance.importer_),
        conditions_(importer_.conditions),
        nodes_(instance.body_.source.nodes),
        frame_(instance.body_.frames[frame]),
        name_(instance.prefix_ + std::string(frame_.name)) {
    for (const int enter : frame_.enters) entering_[enter] = instance.Output({enter, 0});
  }

  // Returns false, having added nothing that stays, if this is not a plain while loop.
  bool AddPlain() {
    const std::vector<Carried> variables = FindVariables();
    if (variables.empty()) return false;
    const Condition when = entering_[variables[0].enter].alive;
    if (!std::ranges::all_of(variables, [&](const Carried& v) { return entering_[v.enter].alive == when; }))
      return false;

    Begin(when);
    for (const Carried& variable : variables) {
      instance_.SetOutputs(variable.merge, {Carry(entering_[variable.enter].value)}, Condition::kAlways);
      instance_.added_[variable.merge].given = true;
    }
    instance_.AddFrame(frame_, Condition::kAlways);
    for (const Carried& variable : variables) instance_.added_[variable.merge].given = false;

    const Condition again = instance_.handed_on_[variables[0].next].alive;
    const bool plain =
        std::ranges::all_of(variables, [&](const Carried& v) { return instance_.handed_on_[v.next].alive == again; }) &&
        std::ranges::all_of(frame_.exits,
                            [&](int exit) { return conditions_.AreOpposite(instance_.added_[exit].ran, again); });
    if (!plain) {
      conditions_.LeaveRegion();
      importer_.program.Erase(loop_);
      return false;
    }
    for (const Carried& variable : variables) next_.push_back(instance_.handed_on_[variable.next].value);
    for (const int exit : frame_.exits) results_.push_back(instance_.Output({exit, 0}).value);
    End(again, frame_.exits.empty() ? Opposite(again) : instance_.added_[frame_.exits[0]].ran);
    for (size_t i = 0; i < frame_.exits.size(); ++i) SetExit(frame_.exits[i], loop_->outputs[i], when);
    return true;
  }

  void AddGeneral() {
    Program& program = importer_.program;
    const Condition when = AnyEnters();
    Begin(when);
    const Condition first_iteration = conditions_.Of(Carry(program.Bool(true)));
    for (const int enter : frame_.enters) {
      const Flow flow = instance_.Output({enter, 0});
      if (!IsConstant(enter)) instance_.SetOutputs(enter, {flow.value}, conditions_.Both(flow.alive, first_iteration));
    }
    for (const int next : frame_.next_iterations) {
      const Flow flow = CarryMaybe(nodes_[next].output_types[0]);
      instance_.SetOutputs(next, {flow.value}, flow.alive);
    }
    std::vector<Flow> left_earlier;
    for (const int exit : frame_.exits) left_earlier.push_back(CarryMaybe(nodes_[exit].output_types[0]));
    instance_.AddFrame(frame_, Condition::kAlways);

    next_.push_back(program.Bool(false));
    std::vector<Condition> going_on;
    for (const int next : frame_.next_iterations) {
      const Flow& flow = instance_.handed_on_[next];
      next_.insert(next_.end(), {flow.value, conditions_.Truth(flow.alive)});
      going_on.push_back(flow.alive);
    }
    for (size_t i = 0; i < frame_.exits.size(); ++i) {
      const Flow& leaving = instance_.Output({frame_.exits[i], 0});
      const Condition left = conditions_.Either({left_earlier[i].alive, leaving.alive});
      results_.push_back(importer_.AddMerge(name_, {left_earlier[i], leaving}, left)->output());
      results_.push_back(conditions_.Truth(left));
    }
    next_.insert(next_.end(), results_.begin(), results_.end());
    const Condition again = conditions_.Either(going_on);
    End(again, Opposite(again));
    for (size_t i = 0; i < frame_.exits.size(); ++i)
      SetExit(frame_.exits[i], loop_->outputs[2 * i], conditions_.Of(loop_->outputs[2 * i + 1], when));
  }

  static void Add(Instance& instance, int frame) {
    V1Loop loop(instance, frame);
    if (instance.body_.irregular[frame] || !loop.AddPlain()) {
      instance.body_.irregular[frame] = true;
      loop.AddGeneral();
    }
  }

 private:
  struct Carried {
    int enter;
    int merge;
    int next;
  };

  bool IsConstant(int enter) const { return nodes_[enter].attrs.Bool("is_constant"); }
  bool IsPerIteration(int node) const {
    return node >= 0 && (nodes_[node].is_any("NextIteration") || (nodes_[node].is_any("Enter") && !IsConstant(node)));
  }

  // Empty unless what enters or goes round feeds only Merges, each of which joins one of each and hides its index.
  std::vector<Carried> FindVariables() const {
    std::vector<Carried> variables;
    std::vector<int> index_used;
    for (const Frame::Item& item : frame_.order) {
      if (item.is_frame) continue;
      const SourceNode& node = nodes_[item.index];
      if (std::ranges::any_of(node.controls, [&](int control) { return IsPerIteration(control); }) &&
          !node.is_any("Merge"))
        return {};
      int per_iteration = 0;
      for (const SourceOutput& input : node.inputs) {
        per_iteration += IsPerIteration(input.node) ? 1 : 0;
        if (input.index == 1 && input.node >= 0 && nodes_[input.node].is_any("Merge")) index_used.push_back(input.node);
      }
      if (per_iteration == 0) continue;
      if (!node.is_any("Merge") || per_iteration != 2 || node.inputs.size() != 2) return {};
      Carried variable{node.inputs[0].node, item.index, node.inputs[1].node};
      if (!nodes_[variable.enter].is_any("Enter")) std::swap(variable.enter, variable.next);
      const DataType type = node.output_types[0];
      if (!nodes_[variable.enter].is_any("Enter") || nodes_[variable.next].is_any("Enter") ||
          nodes_[variable.enter].output_types[0] != type || nodes_[variable.next].output_types[0] != type) {
        return {};
      }
      variables.push_back(variable);
    }
    const bool shows_index =
        std::ranges::any_of(variables, [&](const Carried& v) { return std::ranges::count(index_used, v.merge) > 0; });
    return shows_index ? std::vector<Carried>() : variables;
  }

  Condition AnyEnters() {
    std::vector<Condition> alive;
    for (const int enter : frame_.enters) alive.push_back(entering_[enter].alive);
    return conditions_.Either(alive);
  }

  Condition Opposite(Condition condition) {
    return conditions_.Branch(Condition::kAlways, conditions_.Truth(condition), BranchMode::kBool, 2, name_)[0];
  }

  void Begin(Condition when) {
    initial_.clear();
    importer_.task = task_;
    loop_ = importer_.AddControl(Op::Kind::kLoop, name_, {}, {}, when);
    conditions_.EnterRegion(importer_.program.AddBody(*loop_));
    for (const auto& [enter, flow] : entering_)
      instance_.SetOutputs(enter, {flow.value}, conditions_.Given(flow.alive, when));
  }

  Value* Carry(Value* initial) {
    initial_.push_back(initial);
    return importer_.program.AddArgument(*loop_->body, initial->type);
  }

  // A carried value that starts dead.
  Flow CarryMaybe(DataType type) {
    Value* nothing = importer_.program.NewValue(type);
    nothing->never = true;
    Value* value = Carry(nothing);
    return {value, conditions_.Of(Carry(importer_.program.Bool(false))), type};
  }

  void End(Condition again, Condition stop) {
    importer_.task = task_;
    std::vector<Value*> ends = {conditions_.Truth(again), conditions_.Truth(stop)};
    ends.insert(ends.end(), next_.begin(), next_.end());
    ends.insert(ends.end(), results_.begin(), results_.end());
    importer_.AddControl(Op::Kind::kRepeat, name_, ends, {}, Condition::kAlways);
    conditions_.LeaveRegion();
    Program::SetInputs(loop_, initial_);
    loop_->outputs.resize(results_.size());
    for (int i = 0; i < std::ssize(results_); ++i) {
      loop_->output_types.push_back(results_[i]->type);
      Program::AdoptOutput(loop_, i, importer_.program.NewValue(results_[i]->type));
    }
  }

  void SetExit(int exit, Value* value, Condition alive) {
    instance_.SetOutputs(exit, {value}, alive);
    importer_.tasks.Link(instance_.TaskOf(exit), task_);
    if (instance_.added_[exit].op == nullptr) instance_.added_[exit].op = loop_;
  }

  Instance& instance_;
  Importer& importer_;
  Conditions& conditions_;
  const std::vector<SourceNode>& nodes_;
  const Frame& frame_;
  const std::string name_;
  const Task task_ = importer_.tasks.Add();
  std::map<int, Flow> entering_;  // As they are outside.
  Op* loop_ = nullptr;
  std::vector<Value*> initial_;
  std::vector<Value*> next_;
  std::vector<Value*> results_;
};

void AddV1Loop(Instance& instance, int frame) { V1Loop::Add(instance, frame); }

}  // namespace runnel::ir
