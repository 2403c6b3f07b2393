// The mutex of a critical section.

#include <condition_variable>
#include <mutex>
#include <utility>

#include "ops/op.h"
#include "ops/run_control.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

class SectionMutex final : public Resource {
 public:
  void Acquire(const RunControl& control) {
    std::unique_lock lock(mutex_);
    control.Wait(released_, lock, [&] { return !held_; });
    held_ = true;
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    held_ = false;
    released_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  bool held_ = false;
};

// Holds the mutex until it is consumed, or dropped because the run failed.
class HeldLock final : public VariantValue {
 public:
  explicit HeldLock(std::shared_ptr<SectionMutex> mutex) : mutex_(std::move(mutex)) {}
  ~HeldLock() override { Release(); }

  std::string_view TypeName() const override { return "MutexLock"; }
  void Release() const {
    if (!released_.exchange(true)) mutex_->Release();
  }

 private:
  const std::shared_ptr<SectionMutex> mutex_;
  mutable std::atomic<bool> released_{false};
};

Kernel PrepareMutex(KernelContext& k) {
  return PrepareNodeResource(
      k, false, [](KernelContext&) -> std::shared_ptr<Resource> { return std::make_shared<SectionMutex>(); });
}

void Lock(KernelContext& k) {
  auto& mutex = ResourceOf<SectionMutex>(k.input(0), "mutex");
  std::shared_ptr<SectionMutex> owner(k.input(0).item<ResourceHandle>().resource, &mutex);
  mutex.Acquire(k.control());
  k.set_output(0, VariantTensor(std::make_shared<HeldLock>(std::move(owner))));
}

void ConsumeLock(KernelContext& k) { VariantOf<HeldLock>(k.input(0).item<Variant>(), "mutex lock").Release(); }

const OpRecord kOps[] = {
    {.name = "MutexV2", .shape = ScalarShapes, .prepare = PrepareMutex, .flags = kReadOnly},
    {.name = "MutexLock", .shape = ScalarShapes, .run = Lock, .flags = kBlocks},
    {.name = "ConsumeMutexLock", .shape = NoShapes, .run = ConsumeLock, .flags = kWakes},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
