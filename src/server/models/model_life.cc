// The manager's thread: it finds, loads, retries, retires and frees versions.

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "server/base/error.h"
#include "server/base/log.h"
#include "server/models/model_manager.h"

namespace runnel::server {
namespace {

// Beyond this many, a model's status forgets its lowest versions that have ended.
constexpr size_t kMostVersionsRemembered = 1000;
// A vocabulary that is cut short still loads, so a copy counts as finished only once it has stood still for this long.
constexpr std::chrono::nanoseconds kStillness = std::chrono::seconds(1);

template <class... Args>
void LogEvent(const std::string& name, int64_t version, fmt::format_string<const Args&...> format,
              const Args&... arguments) {
  Log("model '{}' version {}: {}", name, version, fmt::format(format, arguments...));
}

}  // namespace

void ModelManager::Work() {
  Clock::time_point next_scan = Clock::time_point::max();
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const uint64_t generation = generation_;
    const bool is_new_configuration = generation != settled_generation_;
    std::optional<Sources> to_scan;
    if (is_new_configuration || Clock::now() >= next_scan) {
      to_scan = sources_;
      if (options_.poll.count() > 0) next_scan = Clock::now() + options_.poll;
    }
    lock.unlock();
    const Status status = Catch([&] {
      if (to_scan) Scan(*to_scan);
      FreeRetired();
      LoadWhatIsDue(is_new_configuration);
    });
    if (!status.ok()) Log("while looking after the models: {}", status.message());
    lock.lock();
    settled_generation_ = generation;
    changed_.notify_all();
    changed_.wait_until(lock, std::min(next_scan, NextRetry()),
                        [&] { return stopping_ || generation_ != generation || !retired_.empty(); });
  }
  has_ended_ = true;
  changed_.notify_all();
}

Clock::time_point ModelManager::NextRetry() const {
  Clock::time_point next = Clock::time_point::max();
  for (const auto& [name, entry] : models_) {
    for (const auto& [number, version] : entry.versions) {
      if (version.needs_load() && version.failures <= options_.retries) next = std::min(next, version.next_attempt);
    }
  }
  return next;
}

// Only this thread adds to `models_`, so it may read the map without the lock.
void ModelManager::Scan(const Sources& sources) {
  for (auto& [name, entry] : models_) {
    if (sources.contains(name)) continue;
    Want(name, {});
    const std::lock_guard lock(mutex_);
    entry.has_served = false;
  }
  for (const auto& [name, source] : sources) {
    VersionPaths paths;
    // A base path that vanishes, as a network folder may, changes nothing.
    const Status listed = Catch([&] { paths = WantedVersions(source); });
    if (listed.ok()) Want(name, paths);
    std::string complaint(listed.message());
    if (listed.ok() && paths.empty()) {
      complaint =
          fmt::format("'{0}' has no version to serve; a SavedModel belongs in a folder such as '{0}/1'", source.path);
    }
    std::unique_lock lock(mutex_);
    const bool is_news = std::exchange(models_[name].complaint, complaint) != complaint;
    lock.unlock();
    if (is_news && !complaint.empty()) Log("model '{}': {}", name, complaint);
  }
}

void ModelManager::Want(const std::string& name, const VersionPaths& paths) {
  {
    const std::lock_guard lock(mutex_);
    auto& versions = models_[name].versions;
    for (const auto& [number, path] : paths) versions.try_emplace(number);
    for (auto& [number, version] : versions) {
      const std::string path = paths.contains(number) ? paths.at(number) : "";
      if (std::exchange(version.wanted_path, path) == path) continue;
      version.failures = 0;
      if (version.servable != nullptr) continue;
      if (version.wanted()) {
        version.state = VersionState::kStart;
      } else if (version.state != VersionState::kUnloading) {
        version.state = VersionState::kEnd;
      }
    }
    for (auto lowest = versions.end(); versions.size() > kMostVersionsRemembered && lowest != versions.begin();) {
      --lowest;
      if (lowest->second.state == VersionState::kEnd && !lowest->second.wanted()) lowest = versions.erase(lowest);
    }
  }
  RetireSurplus(name);
}

void ModelManager::LoadWhatIsDue(bool is_new_configuration) {
  std::vector<Load> loads;
  for (auto& [name, entry] : models_) {
    for (auto& [number, version] : entry.versions) {
      if (!version.needs_load()) continue;
      // A folder that is still being copied need not wait for its retry, nor does it use the retries up.
      if (version.failures > 0 && StampOf(version.wanted_path).hash != version.failed_stamp) {
        const std::lock_guard lock(mutex_);
        version.failures = 0;
      }
      if (version.failures == 0 || (version.failures <= options_.retries && Clock::now() >= version.next_attempt)) {
        const bool takes_over = entry.is_available();
        loads.push_back({name, number, version.wanted_path, takes_over, takes_over || !is_new_configuration});
      }
    }
  }
  std::atomic<size_t> next{0};
  const auto load = [&] {
    for (size_t i = next++; i < loads.size() && !stopping_; i = next++) Attempt(loads[i]);
  };
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < std::min<size_t>(options_.load_threads, loads.size()); ++i) helpers.emplace_back(load);
  load();
}

void ModelManager::Attempt(const Load& load) {
  std::unique_lock lock(mutex_);
  Entry& entry = models_.at(load.name);
  Version& version = entry.versions.at(load.version);
  // The same number may be in service from another base path.
  if (version.servable == nullptr) version.state = VersionState::kLoading;
  lock.unlock();

  LogEvent(load.name, load.version, "loading '{}'", load.path);
  const Clock::time_point start = Clock::now();
  FilesStamp stamp;
  std::shared_ptr<const Servable> servable;
  const Status status = Catch([&] {
    stamp = StampOf(load.path);
    std::unique_ptr<Servable> loaded = loader_(load, stopping_);
    if (load.may_be_arriving) RequireUnchanged(load.path, stamp);
    servable.reset(loaded.release(), [this](const Servable* unused) {
      const std::lock_guard retiring(mutex_);
      retired_.emplace_back(unused);
      changed_.notify_all();
    });
  });
  // Reading a graph needs more memory than keeping it.
  malloc_trim(0);

  lock.lock();
  version.error = status;
  if (status.ok()) {
    version.servable.swap(servable);
    version.state = VersionState::kAvailable;
    version.failures = 0;
    entry.has_served = true;
    lock.unlock();
    LogEvent(load.name, load.version, "available after {} ms", (Clock::now() - start) / std::chrono::milliseconds(1));
    servable.reset();
    RetireSurplus(load.name);
    FreeRetired();
    return;
  }
  const bool gives_up = ++version.failures > options_.retries;
  version.failed_stamp = stamp.hash;
  version.next_attempt = Clock::now() + options_.retry_interval;
  if (gives_up && version.servable == nullptr) version.state = VersionState::kEnd;
  lock.unlock();
  const std::string plan = gives_up ? "giving up until its files change"
                                    : fmt::format("trying again in {:g} s, or when its files change",
                                                  std::chrono::duration<double>(options_.retry_interval).count());
  LogEvent(load.name, load.version, "failed to load, {}: {}", plan, status.ToString());
}

void ModelManager::RequireUnchanged(const std::string& path, const FilesStamp& before) {
  {
    std::unique_lock lock(mutex_);
    // A file server's clock may be ahead.
    const auto rest = std::min(before.last_change + kStillness - std::chrono::system_clock::now(), kStillness);
    if (rest.count() > 0 && changed_.wait_for(lock, rest, [&] { return stopping_.load(); })) {
      Fail(StatusCode::kCancelled, "the server is shutting down");
    }
  }
  if (StampOf(path).hash != before.hash) Fail(StatusCode::kUnavailable, "its files changed while it was loading");
}

void ModelManager::RetireSurplus(const std::string& name) {
  std::vector<std::shared_ptr<const Servable>> surplus;
  {
    const std::lock_guard lock(mutex_);
    auto& versions = models_.at(name).versions;
    // For each wanted version that cannot be served yet, the highest of the others stands in.
    auto stand_ins = std::ranges::count_if(
        versions, [](const auto& entry) { return entry.second.wanted() && entry.second.servable == nullptr; });
    for (auto& [number, version] : versions) {
      if (version.servable == nullptr || version.wanted() || stand_ins-- > 0) continue;
      surplus.push_back(std::move(version.servable));
      version.state = VersionState::kUnloading;
    }
  }
  for (const auto& servable : surplus) LogEvent(name, servable->version, "unloading");
}

void ModelManager::FreeRetired() {
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<const Servable>> retired = std::exchange(retired_, {});
  lock.unlock();
  for (std::unique_ptr<const Servable>& servable : retired) {
    const std::string name = servable->name;
    const int64_t number = servable->version;
    servable.reset();
    // Otherwise the allocator would keep the pages.
    malloc_trim(0);
    LogEvent(name, number, "unloaded");
    const std::lock_guard ending(mutex_);
    auto& versions = models_.at(name).versions;
    const auto version = versions.find(number);
    if (version != versions.end() && version->second.state == VersionState::kUnloading) {
      version->second.state = VersionState::kEnd;
    }
  }
}

}  // namespace runnel::server
