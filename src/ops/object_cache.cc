#include "ops/object_cache.h"

namespace runnel {

std::shared_ptr<const void> DerivedCache::Find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(key);
  return entry != entries_.end() ? entry->second.lock() : nullptr;
}

// Both caches make their objects outside the lock. If two threads race, the first to finish wins.

std::shared_ptr<const void> DerivedCache::FindOrMake(const std::string& key,
                                                     FunctionRef<std::shared_ptr<const void>()> make) {
  if (auto found = Find(key)) return found;
  std::shared_ptr<const void> made = make();
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 256;
  }
  std::weak_ptr<const void>& entry = entries_[key];
  if (auto found = entry.lock()) return found;
  entry = made;
  return made;
}

void DerivedCache::Pin(std::shared_ptr<const void> made) {
  const std::lock_guard lock(mutex_);
  pinned_.insert(std::move(made));
}

void DerivedCache::UnpinAll() {
  const std::lock_guard lock(mutex_);
  pinned_.clear();
}

void* NodeStates::FindOrMake(const std::string& key, FunctionRef<std::shared_ptr<void>()> make) {
  std::unique_lock lock(mutex_);
  if (const auto found = states_.find(key); found != states_.end()) return found->second.get();
  lock.unlock();
  std::shared_ptr<void> made = make();
  lock.lock();
  return states_.try_emplace(key, std::move(made)).first->second.get();
}

void NodeStates::Clear() {
  const std::lock_guard lock(mutex_);
  states_.clear();
}

}  // namespace runnel
