#include "ops/resources.h"

#include <atomic>
#include <vector>

#include "ops/anonymous_name.h"
#include "ops/kernel_context.h"

namespace runnel {
namespace {

std::string ContainerName(std::string_view container) {
  return std::string(container.empty() ? "localhost" : container);
}

// The name of a resource that belongs to one node, and ends with that node's state.
struct PrivateName {
  PrivateName(ResourceManager& resources, std::string_view container, std::string name)
      : resources(resources), container(container), name(std::move(name)) {}
  PrivateName(const PrivateName&) = delete;
  // Without memory even for the key, the resource stays until the session ends.
  ~PrivateName() {
    Catch([&] { resources.Remove(container, name); }).IgnoreError();
  }

  ResourceManager& resources;
  const std::string container;
  const std::string name;
};

}  // namespace

std::shared_ptr<Resource> ResourceManager::FindOrCreate(std::string_view container, std::string_view name,
                                                        Factory make) {
  if (std::shared_ptr<Resource> found = Find(container, name)) return found;
  // Made outside the lock, since a factory may look up other resources.
  std::shared_ptr<Resource> made = make();
  made->container = ContainerName(container);
  made->name = name;
  const std::lock_guard lock(mutex_);
  return resources_.try_emplace({made->container, made->name}, made).first->second;
}

std::shared_ptr<Resource> ResourceManager::Find(std::string_view container, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = resources_.find({ContainerName(container), std::string(name)});
  return found != resources_.end() ? found->second : nullptr;
}

void ResourceManager::Remove(std::string_view container, std::string_view name) {
  const std::lock_guard lock(mutex_);
  resources_.erase({ContainerName(container), std::string(name)});
}

void ResourceManager::Reset(std::string_view container) {
  std::vector<std::shared_ptr<Resource>> chosen;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, resource] : resources_) {
      if (key.first == ContainerName(container)) chosen.push_back(resource);
    }
  }
  for (const auto& resource : chosen) resource->Destroy();
}

void ResourceManager::Clear() {
  decltype(resources_) dropped;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(resources_);
  }
  // One that something else still holds may be holding itself, as a queue of its own handle does.
  for (const auto& [key, resource] : dropped) {
    if (resource.use_count() > 1) resource->Destroy();
  }
}

Tensor NodeResource(KernelContext& k, bool by_node_name, ResourceManager::Factory make) {
  static std::atomic<int64_t> unnamed{0};
  const std::string_view container = k.attrs().StringOr("container", "");
  const std::string_view shared_name = k.attrs().StringOr("shared_name", "");
  if (IsAnonymousName(shared_name)) {
    std::shared_ptr<Resource> made = make();
    made->container = ContainerName(container);
    made->name = Format("_AnonymousVar{}", unnamed++);
    return HandleTensor(std::move(made));
  }
  if (!shared_name.empty() || by_node_name) {
    return HandleTensor(k.resources().FindOrCreate(container, shared_name.empty() ? k.node_name() : shared_name, make));
  }
  const auto& own = k.NodeState<PrivateName>([&] {
    return std::make_shared<PrivateName>(k.resources(), container, Format("_{}_{}", unnamed++, k.node_name()));
  });
  return HandleTensor(k.resources().FindOrCreate(container, own.name, make));
}

}  // namespace runnel
