#include "runnel/shared_model.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "base/error.h"
#include "model/object_calls.h"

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

std::string JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_enums_as_ints = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(message, &json, options).ok())
    Fail(StatusCode::kDataLoss, "the object graph is damaged; export the model again");
  return json;
}

// A RunSpec with what it points to.
struct FoundRun {
  std::vector<Tensor> Run(ConfiguredSession& session, Span<const Tensor> inputs,
                          const std::atomic<bool>* cancelled) const {
    Require(inputs.size() == feeds.size(), "the call takes {} inputs, but is given {}", feeds.size(), inputs.size());
    std::vector<const Tensor*> values(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[i] = &inputs[i];
    std::vector<Tensor> results(fetches.size());
    std::vector<Tensor*> places(fetches.size());
    for (size_t i = 0; i < results.size(); ++i) places[i] = &results[i];
    session.Run({feeds, fetches, targets}, values, places, nullptr, nullptr, cancelled);
    return results;
  }

  std::vector<Endpoint> feeds;
  std::vector<Endpoint> fetches;
  std::vector<const Node*> targets;
};

std::vector<DataType> TypesOf(const std::vector<Endpoint>& tensors) {
  std::vector<DataType> types;
  for (const auto& [node, index] : tensors) types.push_back(BaseType(node->output_type(index)));
  return types;
}

}  // namespace

struct SharedModel::Impl : std::enable_shared_from_this<Impl> {
  Impl(std::string_view path, const ModelOptions& options) : model(path, options), objects(model) {
    // A SavedModel's session reads its own graph, and can reuse that memory while it is warm.
    if (model.summary().format == ModelFormat::kSavedModel) model.ForgetGraphDef();
    model.Load();
    model.ForgetGraphDef();
  }

  // `name` runs under the graph's lock, and so may add nodes.
  StatusOr<ModelCall> Prepare(FunctionRef<NamedRun()> name) {
    return Attempt([&] {
      const auto lock = model.session().LockGraph();
      const NamedRun named = name();
      FoundRun found;
      for (const std::string& feed : named.feeds) found.feeds.push_back(model.FindOutput(feed));
      for (const std::string& fetch : named.fetches) found.fetches.push_back(FindFetch(fetch, found.feeds));
      for (const std::string& target : named.targets) found.targets.push_back(model.Find(target).node);
      const auto run = [found, self = shared_from_this()](Span<const Tensor> inputs,
                                                          const std::atomic<bool>* cancelled) {
        return Attempt([&] { return found.Run(self->model.session(), inputs, cancelled); });
      };
      return ModelCall{TypesOf(found.feeds), TypesOf(found.fetches), run};
    });
  }

  // A session refuses to fetch what is fed, as a signature does that passes a key through.
  Endpoint FindFetch(const std::string& name, const std::vector<Endpoint>& feeds) {
    const Endpoint fetch = model.FindOutput(name);
    const auto is_same = [&](const Endpoint& feed) { return feed.node == fetch.node && feed.index == fetch.index; };
    if (std::ranges::none_of(feeds, is_same)) return fetch;
    NodeDef copy;
    copy.set_op("Identity");
    copy.add_input(name);
    (*copy.mutable_attr())["T"].set_type(BaseType(fetch.node->output_type(fetch.index)));
    return model.FindOutput(model.AddNode(std::move(copy)));
  }

  OpenedModel model;
  ObjectCalls objects;
};

StatusOr<std::unique_ptr<SharedModel>> SharedModel::Load(std::string_view path, const ModelOptions& options) {
  return Attempt([&] { return std::unique_ptr<SharedModel>(new SharedModel(std::make_shared<Impl>(path, options))); });
}

const ModelSummary& SharedModel::summary() const { return impl_->model.summary(); }

StatusOr<ModelCall> SharedModel::Prepare(const std::vector<std::string>& feeds, const std::vector<std::string>& fetches,
                                         const std::vector<std::string>& targets) const {
  return impl_->Prepare([&] { return NamedRun{feeds, fetches, targets}; });
}

std::vector<std::pair<std::string, int>> SharedModel::ChildrenOf(int object) const {
  std::vector<std::pair<std::string, int>> children;
  if (object < 0 || object >= impl_->model.objects().nodes_size()) return children;
  for (const auto& child : impl_->objects.Object(object).children())
    children.emplace_back(child.local_name(), child.node_id());
  return children;
}

StatusOr<std::string> SharedModel::DescribeObject(int object) const {
  return Attempt([&] {
    SavedObject saved = impl_->objects.Object(object);
    saved.clear_children();
    // It may be a message of any type, which JSON could not spell out.
    saved.clear_serialized_user_proto();
    return JsonOf(saved);
  });
}

StatusOr<std::string> SharedModel::DescribeFunction(const std::string& name) const {
  return Attempt([&] { return JsonOf(impl_->objects.Function(name)); });
}

StatusOr<ModelCall> SharedModel::PrepareFunction(const std::string& name) const {
  return impl_->Prepare([&] { return impl_->objects.Call(name); });
}

StatusOr<ModelCall> SharedModel::PrepareRead(int object) const {
  return impl_->Prepare([&] { return impl_->objects.Read(object); });
}

StatusOr<ModelCall> SharedModel::PrepareAssign(int object) const {
  return impl_->Prepare([&] { return impl_->objects.Assign(object); });
}

}  // namespace runnel
