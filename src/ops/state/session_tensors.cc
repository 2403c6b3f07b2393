// Tensors that a session keeps between runs, under handles that callers fetch and feed.

#include "ops/state/session_tensors.h"

#include <algorithm>
#include <atomic>

#include "ops/state/handles.h"
#include "ops/variable.h"

namespace runnel {
namespace {

constexpr std::string_view kContainer = "session tensors";

// Clients split a handle at its semicolons to find the device.
void Keep(KernelContext& k) {
  static std::atomic<int64_t> kept{0};
  const std::string name = Format("{};{};/job:localhost/replica:0/task:0/device:CPU:0", k.node_name(), kept++);
  const Tensor handle = HandleTensor(k.resources().FindOrCreate(
      kContainer, name, [&] { return std::make_shared<Variable>(Variable::Kind::kResource, k.input(0).dtype()); }));
  VariableOf(handle).Assign(k.TakeInput(0));
  k.set_output(0, k.output_type(0) == DT_STRING ? Tensor(name) : handle);
}

void HandleInputShape(ShapeContext& c) { RequireScalar(c, 0); }

Tensor KeptVariable(KernelContext& k) {
  const std::string_view name = k.input(0).item<tstring>();
  std::shared_ptr<Resource> found = k.resources().Find(kContainer, name);
  Require(found != nullptr, "the session holds no tensor with the handle '{}'", name);
  return HandleTensor(std::move(found));
}

void Get(KernelContext& k) { SetCheckedOutput(k, 0, VariableOf(KeptVariable(k)).Read()); }

void Delete(KernelContext& k) {
  KeptVariable(k);
  k.resources().Remove(kContainer, k.input(0).item<tstring>());
}

bool IsSessionHandle(const Tensor* feed) {
  if (feed == nullptr || feed->dtype() != DT_RESOURCE || feed->NumElements() != 1 || !feed->IsInitialized())
    return false;
  const Resource* resource = feed->item<ResourceHandle>().resource.get();
  return resource != nullptr && resource->container == kContainer;
}

const OpRecord kOps[] = {
    {.name = "GetSessionHandle", .shape = ScalarShapes, .run = Keep, .gradient = ZeroGradient, .flags = kStoresInputs},
    {.name = "GetSessionHandleV2",
     .shape = ScalarShapes,
     .run = Keep,
     .gradient = ZeroGradient,
     .flags = kStoresInputs},
    {.name = "GetSessionTensor", .shape = HandleInputShape, .run = Get, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "DeleteSessionTensor", .shape = HandleInputShape, .run = Delete},
};
const OpFamily kFamily(kOps);
}  // namespace

ResolvedFeeds::ResolvedFeeds(Span<const Tensor* const> feeds) : values_(feeds) {
  if (std::ranges::none_of(feeds, IsSessionHandle)) return;
  kept_.reserve(feeds.size());  // So that the pointers below stay valid.
  for (const Tensor* feed : feeds)
    resolved_.push_back(IsSessionHandle(feed) ? &kept_.emplace_back(VariableOf(*feed).Read()) : feed);
  values_ = resolved_;
}

}  // namespace runnel
