#include "model/steps.h"

#include "base/tensor_util.h"
#include "model/typed_graph.h"

namespace runnel {

void StepRecorder::StepEnded(const StepReport& report) {
  using Seconds = std::chrono::duration<double>;
  ModelStep step{.name = std::string(report.node),
                 .op = std::string(report.op),
                 .index = report.index,
                 .fused_nodes = {report.fused_nodes.begin(), report.fused_nodes.end()},
                 .flops = report.flops,
                 .start = Seconds(report.start - start_).count(),
                 .seconds = Seconds(report.end - report.start).count()};
  for (size_t i = 0; i < report.inputs.size(); ++i) {
    const Tensor& input = *report.inputs[i];
    step.inputs.push_back(
        {report.producers[i], input.dtype(), input.shape(), report.producers[i] < 0 ? FeedAt(input.data()) : -1});
  }
  for (const Tensor* output : report.outputs) {
    step.output_shapes.push_back(output->shape());
    if (output->data() != nullptr) writers_[output->data()] = steps_.size();
  }
  steps_.push_back(std::move(step));
}

std::vector<ModelStep> StepRecorder::Finish(const std::vector<Tensor>& results) {
  for (int i = 0; i < results.size(); ++i) {
    if (const auto found = writers_.find(results[i].data()); found != writers_.end())
      steps_[found->second].fetches.push_back(i);
  }
  return std::move(steps_);
}

int StepRecorder::FeedAt(const void* data) const {
  for (int i = 0; i < feeds_.size(); ++i) {
    if (reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(feeds_[i]->data()) < ByteSize(*feeds_[i]))
      return i;
  }
  return -1;
}

std::vector<ModelStep> StepsOf(FlatGraph& flat) {
  TypedGraph typed(flat.def());
  std::unordered_map<std::string_view, int> indices;
  for (const NodeDef& node : flat.def().node()) indices.emplace(node.name(), indices.size());
  const auto input_of = [&](const std::string& tensor) {
    const TensorSpec spec = typed.Describe(tensor);
    const auto producer = indices.find(NodeOfInput(tensor));
    return ModelStep::Input{producer != indices.end() ? producer->second : -1, spec.dtype, spec.shape};
  };
  std::vector<ModelStep> steps;
  for (const NodeDef& node : flat.def().node()) {
    ModelStep step{.name = node.name(),
                   .op = node.op(),
                   .output_shapes = {typed.Describe(node.name()).shape},
                   .index = static_cast<int>(steps.size())};
    for (const std::string& input : node.input()) {
      if (!IsControlInput(input)) step.inputs.push_back(input_of(input));
    }
    steps.push_back(std::move(step));
  }
  for (const TensorSpec& input : flat.signature().inputs)
    steps[indices.at(NodeOfInput(input.tensor))].name = input.name;
  for (const TensorSpec& output : flat.signature().outputs) {
    steps.push_back({.name = output.name,
                     .op = "_Retval",
                     .inputs = {input_of(output.tensor)},
                     .index = static_cast<int>(steps.size())});
  }
  return steps;
}

}  // namespace runnel
