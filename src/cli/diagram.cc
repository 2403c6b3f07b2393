#include "cli/diagram.h"

#include <algorithm>
#include <map>
#include <set>

#include "cli/failure.h"

namespace runnel::cli {
namespace {

// Scopes are collapsed until no more than these remain.
constexpr size_t kReadableBoxes = 100;
constexpr size_t kReadableParts = 200;
// Above this many, a run of boxes that keeps its shape shares one frame.
constexpr size_t kRoomyBoxes = 12;
constexpr size_t kMostPartsInBox = 6;
constexpr int kDeepestScope = 16;

using Steps = std::vector<ModelStep>;

bool IsInput(const ModelStep& step) {
  return step.op == "Placeholder" || step.op == "PlaceholderV2" || step.op == "PlaceholderWithDefault";
}
bool IsOutput(const ModelStep& step) { return step.op == "_Retval"; }

// Marks what can be reached from the marked steps along `links`.
std::vector<bool> Reach(const Steps& steps, bool (*is_start)(const ModelStep&),
                        const std::vector<std::vector<int>>& links) {
  std::vector<bool> reached(steps.size());
  std::vector<int> waiting;
  for (const ModelStep& step : steps) {
    if (is_start(step)) waiting.push_back(step.index);
  }
  while (!waiting.empty()) {
    const int step = waiting.back();
    waiting.pop_back();
    if (!reached[step]) waiting.insert(waiting.end(), links[step].begin(), links[step].end());
    reached[step] = true;
  }
  return reached;
}

// The steps between the inputs and the outputs. Without inputs, all that compute something.
std::vector<bool> ShownSteps(const Steps& steps) {
  std::vector<std::vector<int>> producers(steps.size());
  std::vector<std::vector<int>> consumers(steps.size());
  for (const ModelStep& step : steps) {
    for (const ModelStep::Input& input : step.inputs) {
      if (input.producer < 0) continue;
      producers[step.index].push_back(input.producer);
      consumers[input.producer].push_back(step.index);
    }
  }
  const std::vector<bool> fed = Reach(steps, IsInput, consumers);
  std::vector<bool> shown = Reach(steps, IsOutput, producers);
  const bool any_fed =
      std::any_of(steps.begin(), steps.end(), [&](const ModelStep& step) { return IsOutput(step) && fed[step.index]; });
  for (const ModelStep& step : steps)
    shown[step.index] = shown[step.index] && (IsOutput(step) || (any_fed ? fed[step.index] : step.op != "Const"));
  return shown;
}

bool IsWithin(std::string_view name, std::string_view scope) {
  if (scope.ends_with('/')) scope.remove_suffix(1);
  return name.starts_with(scope) && (name.size() == scope.size() || name[scope.size()] == '/');
}

// The node's scope at `depth`, or deeper within those to be expanded, or else its own name.
std::string GroupOf(const std::string& name, int depth, const Options& options) {
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const std::string scope = name.substr(0, end);
    const auto is_this = [&](const std::string& other) { return IsWithin(other, scope) && IsWithin(scope, other); };
    const auto holds = [&](const std::string& other) { return IsWithin(other, scope); };
    if (std::any_of(options.collapse.begin(), options.collapse.end(), is_this)) return scope;
    if (--depth <= 0 && std::none_of(options.expand.begin(), options.expand.end(), holds)) return scope;
  }
  return name;
}

// Small integers are axes and sizes rather than weights.
bool IsWeight(const ModelStep::Input& input) {
  return input.shape.num_elements() > (DataTypeIsFloating(input.dtype) ? 1 : 16);
}

Diagram Group(const Steps& steps, const std::vector<bool>& shown, int depth, const Options& options) {
  Diagram diagram;
  std::map<std::pair<Diagram::Box::Kind, std::string>, int> boxes;
  std::vector<int> box_of(steps.size(), -1);
  for (const ModelStep& step : steps) {
    if (!shown[step.index]) continue;
    if ((step.op == "Identity" || step.op == "IdentityN") && step.inputs.size() == 1 && step.inputs[0].producer >= 0 &&
        box_of[step.inputs[0].producer] >= 0) {
      box_of[step.index] = box_of[step.inputs[0].producer];
      continue;
    }
    const auto kind = IsInput(step)    ? Diagram::Box::kInput
                      : IsOutput(step) ? Diagram::Box::kOutput
                                       : Diagram::Box::kWork;
    const std::string name = kind == Diagram::Box::kWork ? GroupOf(step.name, depth, options) : step.name;
    // Steps of a plan may share a name.
    const std::string key = name == step.name ? fmt::format("{}:{}", name, step.index) : name;
    const auto [box, is_new] = boxes.try_emplace({kind, key}, diagram.boxes.size());
    if (is_new) diagram.boxes.push_back({kind, {{name}}});
    box_of[step.index] = box->second;
    if (kind == Diagram::Box::kWork) diagram.boxes[box->second].parts[0].ops.push_back(step.op);
    diagram.boxes[box->second].parts[0].fused_nodes += std::ssize(step.fused_nodes);
  }
  std::set<std::pair<int, int>> joined;
  for (const ModelStep& step : steps) {
    const int to = box_of[step.index];
    for (const ModelStep::Input& input : to < 0 ? Span<const ModelStep::Input>() : step.inputs) {
      const int from = input.producer < 0 ? -1 : box_of[input.producer];
      if (from < 0 && IsWeight(input)) diagram.boxes[to].parts[0].weights.push_back(input.shape);
      if (from >= 0 && from != to && joined.emplace(from, to).second) diagram.arrows.push_back({from, to, input.shape});
    }
  }
  return diagram;
}

// A convolution with its normalisation and activation then reads as one layer.
Diagram JoinChains(Diagram diagram) {
  std::vector<int> arrivals(diagram.boxes.size());
  std::vector<std::vector<const Diagram::Arrow*>> departures(diagram.boxes.size());
  for (const Diagram::Arrow& arrow : diagram.arrows) {
    ++arrivals[arrow.to];
    departures[arrow.from].push_back(&arrow);
  }
  Diagram joined;
  std::vector<int> box_of(diagram.boxes.size(), -1);
  for (int first = 0; first < diagram.boxes.size(); ++first) {
    if (box_of[first] >= 0) continue;
    box_of[first] = static_cast<int>(joined.boxes.size());
    Diagram::Box& box = joined.boxes.emplace_back(diagram.boxes[first]);
    for (int last = first;
         box.kind == Diagram::Box::kWork && departures[last].size() == 1 && box.parts.size() < kMostPartsInBox;) {
      const Diagram::Arrow& link = *departures[last][0];
      const Diagram::Part& next = diagram.boxes[link.to].parts[0];
      const bool is_layer = std::any_of(next.weights.begin(), next.weights.end(), [](const PartialTensorShape& shape) {
        return shape.num_elements() > shape[-1];
      });
      const bool keeps_shape = !departures[link.to].empty() && departures[link.to][0]->shape == link.shape;
      if (arrivals[link.to] != 1 || box_of[link.to] >= 0 || is_layer || !keeps_shape) break;
      box.parts.push_back(next);
      box_of[last = link.to] = box_of[first];
    }
  }
  for (const Diagram::Arrow& arrow : diagram.arrows) {
    if (box_of[arrow.from] != box_of[arrow.to])
      joined.arrows.push_back({box_of[arrow.from], box_of[arrow.to], arrow.shape});
  }
  return joined;
}

bool IsReadable(const Diagram& diagram) {
  size_t parts = 0;
  for (const Diagram::Box& box : diagram.boxes) parts += box.parts.size();
  return diagram.boxes.size() <= kReadableBoxes && parts <= kReadableParts;
}

void CheckScopes(const Steps& steps, const std::vector<std::string>& wanted) {
  for (const std::string& scope : wanted) {
    if (std::any_of(steps.begin(), steps.end(), [&](const ModelStep& step) { return IsWithin(step.name, scope); }))
      continue;
    std::set<std::string> scopes;
    for (const ModelStep& step : steps) {
      for (size_t end = step.name.find('/'); end != std::string::npos; end = step.name.find('/', end + 1))
        scopes.insert(step.name.substr(0, end));
    }
    Misuse("the graph has no scope '{}'{}", scope, Suggest(scope, {scopes.begin(), scopes.end()}));
  }
}

}  // namespace

Diagram MakeDiagram(const Steps& steps, const Options& options) {
  CheckScopes(steps, options.expand);
  CheckScopes(steps, options.collapse);
  const std::vector<bool> shown = options.plan ? std::vector<bool>(steps.size(), true) : ShownSteps(steps);
  const auto at_depth = [&](int depth, const Options& choices) {
    Diagram diagram = Group(steps, shown, depth, choices);
    return diagram.boxes.size() > kRoomyBoxes ? JoinChains(std::move(diagram)) : diagram;
  };
  int depth = options.depth > 0 ? options.depth : kDeepestScope;
  // A picture with only a box or two says less than a large one.
  while (options.depth == 0 && !options.plan && depth > 1 && !IsReadable(at_depth(depth, {}))) {
    const std::vector<Diagram::Box> boxes = at_depth(depth - 1, {}).boxes;
    if (std::count_if(boxes.begin(), boxes.end(),
                      [](const Diagram::Box& box) { return box.kind == Diagram::Box::kWork; }) <= 2)
      break;
    --depth;
  }
  return at_depth(depth, options);
}

}  // namespace runnel::cli
