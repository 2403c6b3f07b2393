#include "runnel/model.h"

#include <chrono>

#include "api/cc/model/freeze.h"
#include "api/cc/model/model_file.h"
#include "api/cc/model/summary.h"
#include "base/error.h"
#include "base/tensor_util.h"
#include "formats/proto_io.h"
#include "formats/saved_model.h"
#include "runnel/tensor_id.h"
#include "runtime/configured_session.h"
#include "runtime/run_observer.h"
#include "runtime/saved_model_loader.h"

namespace runnel {
namespace {

template <class Body>
auto Attempt(Body body) -> StatusOr<decltype(body())> {
  try {
    return body();
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

// Feeds and fetches are recognised by where their elements lie.
class StepRecorder final : public RunObserver {
 public:
  explicit StepRecorder(Span<const Tensor* const> feeds) : feeds_(feeds) {}

  void StepEnded(const StepReport& report) override {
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

  std::vector<ModelStep> Finish(const std::vector<Tensor>& results) {
    for (int i = 0; i < results.size(); ++i) {
      if (const auto found = writers_.find(results[i].data()); found != writers_.end())
        steps_[found->second].fetches.push_back(i);
    }
    return std::move(steps_);
  }

 private:
  int FeedAt(const void* data) const {
    for (int i = 0; i < feeds_.size(); ++i) {
      if (reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(feeds_[i]->data()) < ByteSize(*feeds_[i]))
        return i;
    }
    return -1;
  }

  Span<const Tensor* const> feeds_;
  std::vector<ModelStep> steps_;
  std::unordered_map<const void*, size_t> writers_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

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

}  // namespace

struct Model::Impl {
  Impl(std::string_view path, const ModelOptions& options)
      : meta(ReadModelFile(path, options, summary)), typed(meta.graph_def()), threads(options.threads) {
    Summarize(meta, options, typed, summary);
  }

  void RequireGraph() const {
    Require(summary.format != ModelFormat::kCheckpoint,
            "'{}' is a checkpoint, which has variables but no graph; give its SavedModel, .meta or .pb file",
            summary.path);
  }

  void Load() {
    if (!loaded) loaded = Catch([&] { StartSession(); });
    ThrowIfError(*loaded);
  }

  void StartSession() {
    RequireGraph();
    ConfigProto config;
    config.set_allow_soft_placement(true);
    config.set_intra_op_parallelism_threads(threads);
    const bool is_saved_model = summary.format == ModelFormat::kSavedModel;
    graph = is_saved_model ? std::make_shared<Graph>() : typed.graph();
    session.emplace(graph, nullptr, config);
    if (is_saved_model) {
      LoadSavedModelFrom(summary.path, {summary.tags.begin(), summary.tags.end()}, *graph, *session, nullptr);
    }
    nodes = graph->BuildNodeNameIndex();
    for (const SetupRun& run : summary.setup)
      Run(run.feed.empty() ? Feeds() : Feeds{{run.feed, Tensor(run.text)}}, {}, {run.target}, nullptr);
  }

  Endpoint Find(std::string_view name) const {
    const TensorId id = ParseTensorName(name);
    const auto found = nodes.find(std::string(id.node()));
    if (found == nodes.end()) Fail(StatusCode::kNotFound, "the graph has no node '{}'", id.node());
    return {found->second, id.index()};
  }

  Endpoint FindOutput(std::string_view name) const {
    const Endpoint output = Find(name);
    ThrowIfError(graph->IsValidOutputTensor(output.node, output.index));
    return output;
  }

  std::vector<Tensor> Run(const Feeds& feeds, const std::vector<std::string>& fetches,
                          const std::vector<std::string>& targets, std::vector<ModelStep>* steps) {
    std::vector<Endpoint> fed;
    std::vector<const Tensor*> values;
    for (const auto& [name, value] : feeds) {
      fed.push_back(FindOutput(name));
      values.push_back(&value);
    }
    std::vector<Tensor> results(fetches.size());
    std::vector<Endpoint> fetched;
    std::vector<Tensor*> places;
    for (const std::string& name : fetches) {
      places.push_back(&results[fetched.size()]);
      fetched.push_back(FindOutput(name));
    }
    std::vector<const Node*> ends;
    for (const std::string& name : targets) ends.push_back(Find(name).node);
    if (steps == nullptr) {
      session->Run({fed, fetched, ends}, values, places);
    } else {
      StepRecorder recorder(values);
      session->session().Run({fed, fetched, ends}, values, places, {.observer = &recorder});
      *steps = recorder.Finish(results);
    }
    return results;
  }

  std::string AddNode(NodeDef node) {
    std::string name = graph->NewName("runnel/freeze");
    node.set_name(name);
    GraphDef addition;
    *addition.add_node() = std::move(node);
    ThrowIfError(ExtendGraph({.allow_internal_ops = true}, std::move(addition), graph.get(), &nodes));
    return name;
  }

  std::vector<Tensor> ReadState(NodeDef state, NodeDef reader) {
    // A node of a function is not in the graph, but a twin of it reaches the same shared state.
    state.clear_input();
    const bool is_shared = !AttrOf(state, "shared_name").s().empty();
    reader.add_input(is_shared ? AddNode(state) : state.name());
    const std::string name = AddNode(std::move(reader));
    std::vector<std::string> outputs;
    for (int i = 0; i < Find(name).node->num_outputs(); ++i) outputs.push_back(TensorName(name, i));
    return Run({}, outputs, {}, nullptr);
  }

  ModelSummary summary;
  const MetaGraphDef meta;
  TypedGraph typed;
  const int threads;

  std::optional<Status> loaded;
  std::shared_ptr<Graph> graph;
  NodeNameIndex nodes;
  std::optional<ConfiguredSession> session;
};

Model::Model(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Model::~Model() = default;

StatusOr<std::unique_ptr<Model>> Model::Open(std::string_view path, const ModelOptions& options) {
  return Attempt([&] { return std::unique_ptr<Model>(new Model(std::make_unique<Impl>(path, options))); });
}

const ModelSummary& Model::summary() const { return impl_->summary; }

std::vector<std::string> Model::NodeNames() const {
  std::vector<std::string> names;
  for (const NodeDef& node : impl_->meta.graph_def().node()) names.push_back(node.name());
  return names;
}

StatusOr<TensorSpec> Model::FindTensor(std::string_view name) {
  return Attempt([&] {
    impl_->RequireGraph();
    impl_->typed.graph();
    TensorSpec spec = impl_->typed.Describe(name);
    if (spec.dtype == DT_INVALID) Fail(StatusCode::kNotFound, "the graph has no tensor '{}'", name);
    return spec;
  });
}

StatusOr<std::string> Model::SerializedGraphDef() const {
  return Attempt([&] { return Serialize(impl_->meta.graph_def()); });
}

Status Model::Load() {
  return Catch([&] { impl_->Load(); });
}

StatusOr<std::vector<Tensor>> Model::Run(const Feeds& feeds, const std::vector<std::string>& fetches,
                                         const std::vector<std::string>& targets, std::vector<ModelStep>* steps) {
  return Attempt([&] {
    impl_->Load();
    return impl_->Run(feeds, fetches, targets, steps);
  });
}

StatusOr<std::vector<ModelStep>> Model::Outline(const ModelSignature& signature) const {
  return Attempt([&] {
    impl_->RequireGraph();
    FlatGraph flat(impl_->meta.graph_def(), signature);
    flat.Simplify();
    return StepsOf(flat);
  });
}

StatusOr<FrozenGraph> Model::Freeze(const ModelSignature& signature) {
  return Attempt([&] {
    impl_->Load();
    FlatGraph flat(impl_->meta.graph_def(), signature);
    FreezeState(flat, [&](const NodeDef& state, NodeDef reader) { return impl_->ReadState(state, std::move(reader)); });
    // Importing checks the types of the rewritten edges.
    TypedGraph(flat.def()).graph();
    return FrozenGraph{Serialize(flat.def()), flat.signature()};
  });
}

}  // namespace runnel
