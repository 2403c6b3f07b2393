// runnel draw.

#include <algorithm>
#include <map>

#include "cli/call.h"
#include "cli/diagram.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

// dot takes minutes over more, and nobody could read the picture.
constexpr size_t kMostBoxes = 3000;

// The steps of one run, each once, in the form of an outline.
std::vector<ModelStep> PlanOf(Call& call) {
  call.MakeUpInputs();
  std::vector<ModelStep> ran;
  const std::vector<Tensor> results = call.Run({}, &ran);
  std::vector<ModelStep> steps;
  for (const auto& [tensor, value] : call.feeds()) {
    const auto& inputs = call.signature().inputs;
    const auto input =
        std::find_if(inputs.begin(), inputs.end(), [&](const TensorSpec& spec) { return spec.tensor == tensor; });
    steps.push_back({.name = input->name, .op = "Placeholder", .index = static_cast<int>(steps.size())});
  }
  std::map<int, int> places;
  for (ModelStep& step : ran) {
    if (!places.emplace(step.index, steps.size()).second) continue;
    step.index = static_cast<int>(steps.size());
    step.name = WithoutCalls(step.name);
    steps.push_back(std::move(step));
  }
  std::vector<ModelStep> outputs;
  for (ModelStep& step : steps) {
    for (ModelStep::Input& input : step.inputs) {
      const auto place = places.find(input.producer);
      input.producer = place != places.end() ? place->second : input.feed;
    }
    for (const int fetch : step.fetches) {
      outputs.push_back({.name = call.signature().outputs[fetch].name,
                         .op = "_Retval",
                         .inputs = {{step.index, results[fetch].dtype(), results[fetch].shape()}},
                         .index = static_cast<int>(steps.size() + outputs.size())});
    }
  }
  steps.insert(steps.end(), outputs.begin(), outputs.end());
  return steps;
}

}  // namespace

void Draw(const Options& options) {
  const std::string extension = options.output == "-" ? ".dot" : ExtensionOf(options.output);
  if (extension != ".svg" && extension != ".png" && extension != ".pdf" && extension != ".dot")
    Misuse("the picture must be a .svg, .png, .pdf or .dot file, not '{}'", options.output);
  Call call(options);
  RefuseToOverwrite(options.output, call.files());
  const Diagram diagram =
      MakeDiagram(options.plan ? PlanOf(call) : call.model().Outline(call.signature()).value(), options);
  std::string picture = ToDot(diagram);
  if (extension != ".dot") {
    if (diagram.boxes.size() > kMostBoxes)
      Fail("the picture would have {} boxes, over the limit of {}; use a smaller --depth, or draw a part with --fetch",
           diagram.boxes.size(), kMostBoxes);
    picture = RunProgram({"dot", "-T" + extension.substr(1)}, picture, "install Graphviz, or write a .dot file");
  }
  WriteFile(options.output, picture);
}

}  // namespace runnel::cli
