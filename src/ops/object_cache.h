#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/function_ref.h"

namespace runnel {

// Finds what the plans of a session can share (packed weights, folded constants) for as long as one of them holds it.
// Safe from many threads.
class DerivedCache {
 public:
  // Null if there is none.
  std::shared_ptr<const void> Find(const std::string& key);
  std::shared_ptr<const void> FindOrMake(const std::string& key, FunctionRef<std::shared_ptr<const void>()> make);
  // Holds what an interrupted compilation has made, so that the next can go on from there.
  void Pin(std::shared_ptr<const void> made);
  void UnpinAll();

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> entries_;
  std::unordered_set<std::shared_ptr<const void>> pinned_;
  size_t sweep_at_ = 256;
};

// What nodes keep for the life of a session. Safe from many threads.
class NodeStates {
 public:
  void* FindOrMake(const std::string& key, FunctionRef<std::shared_ptr<void>()> make);
  void Clear();

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<void>> states_;
};

}  // namespace runnel
