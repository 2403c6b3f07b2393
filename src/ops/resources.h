#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/function_ref.h"
#include "base/objects.h"

namespace runnel {

class KernelContext;

// Resources by container and name. Safe from many threads.
class ResourceManager {
 public:
  using Factory = FunctionRef<std::shared_ptr<Resource>()>;

  // An empty container is the default one.
  std::shared_ptr<Resource> FindOrCreate(std::string_view container, std::string_view name, Factory make);
  // Null if there is none.
  std::shared_ptr<Resource> Find(std::string_view container, std::string_view name) const;
  void Remove(std::string_view container, std::string_view name);
  // Destroys the contents of the container's resources.
  void Reset(std::string_view container);
  // Forgets every resource.
  void Clear();

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Resource>> resources_;
};

// The handle tensor of the resource that a node's `container` and `shared_name` attributes name, made on first use.
// Without a shared name it goes by the node's name if `by_node_name`, and is otherwise private to the node.
// TensorFlow's anonymous name gives a new resource every time.
Tensor NodeResource(KernelContext& k, bool by_node_name, ResourceManager::Factory make);

}  // namespace runnel
