#include "server/base/tracer.h"

#include <utility>

#include "server/base/error.h"

namespace runnel::server {

void Tracer::Start() {
  const std::lock_guard lock(mutex_);
  if (is_on_.exchange(true)) Fail(StatusCode::kAlreadyExists, "another profile is being taken");
}

std::vector<Tracer::Event> Tracer::Stop() {
  const std::lock_guard lock(mutex_);
  is_on_ = false;
  return std::exchange(events_, {});
}

void Tracer::Add(const Servable& servable, const char* activity, Clock::time_point start) {
  static std::atomic<int> threads{0};
  thread_local const int thread = ++threads;
  Event event{fmt::format("{} {}/{}", activity, servable.name, servable.version), thread, start, Clock::now()};
  const std::lock_guard lock(mutex_);
  if (is_on_ && events_.size() < kMostEvents) events_.push_back(std::move(event));
}

}  // namespace runnel::server
