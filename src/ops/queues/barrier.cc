// Barriers, which put tuples together from components that arrive under a key, and queue those that are complete.

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <utility>

#include "ops/queues/queue.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

// A queued tuple starts with the number of the insertion that began it, and its key.
constexpr size_t kLeading = 2;

Queue::Options ReadyOptions(const Attrs& attrs) {
  Require(attrs.Int("capacity") == -1, "a barrier cannot have a capacity");
  Queue::Options options{Queue::Order::kPriority, attrs.Types("component_types"), attrs.Shapes("shapes")};
  for (const Shape& shape : options.shapes) Require(shape.IsFullyDefined(), "the shape {} is not fully known", shape);
  options.types.insert(options.types.begin(), {DT_INT64, DT_STRING});
  if (!options.shapes.empty()) options.shapes.insert(options.shapes.begin(), kLeading, TensorShape());
  return options;
}

class Barrier final : public Resource {
 public:
  explicit Barrier(const Attrs& attrs) : ready_(ReadyOptions(attrs)) {}

  void Insert(Span<const tstring> keys, int64_t component, const Tensor& values, const RunControl& control) {
    const size_t slot = CheckedSlot(component, values);
    const std::lock_guard lock(mutex_);
    if (closed_ && incomplete_.empty() && !keys.empty()) Fail(StatusCode::kCancelled, "the barrier is closed");
    bool begun = false;
    for (int64_t i = 0; i < keys.size(); ++i) {
      auto entry = incomplete_.find(keys[i].view());
      if (entry == incomplete_.end()) {
        if (closed_) Fail(StatusCode::kCancelled, "the barrier is closed to the new key '{}'", keys[i].view());
        if (!std::exchange(begun, true)) ++insertions_;
        Tuple fresh(ready_.options().types.size(), Tensor(DT_INVALID));
        fresh[0] = Tensor(std::numeric_limits<int64_t>::min() + insertions_ - 1);
        fresh[1] = Tensor(keys[i].view());
        entry = incomplete_.emplace(keys[i].view(), std::move(fresh)).first;
      }
      Tuple& tuple = entry->second;
      Require(IsAbsent(tuple[slot]), "the key '{}' already has a value for component {}", entry->first, component);
      tuple[slot] = DeepCopy(values.SubSlice(i));
      if (std::none_of(tuple.begin(), tuple.end(), IsAbsent)) {
        ready_.Enqueue({std::move(incomplete_.extract(entry).mapped())}, control);
      }
    }
    if (closed_ && incomplete_.empty()) ready_.Close(false);
  }

  Tuple Take(int64_t count, bool allow_fewer, const RunControl& control) {
    {
      const std::lock_guard lock(mutex_);
      if (closed_) {
        const auto available = static_cast<int64_t>(ready_.size() + (allow_fewer ? 0 : incomplete_.size()));
        if (allow_fewer) count = std::min(count, available);
        if (available < std::max<int64_t>(count, 1)) {
          Fail(StatusCode::kOutOfRange, "the barrier is closed and has insufficient elements ({})", available);
        }
      }
    }
    return ready_.DequeueBatch(count, allow_fewer, control);
  }

  void Close(bool cancel_pending) {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (cancel_pending) incomplete_.clear();
    if (incomplete_.empty()) ready_.Close(false);
  }

  int64_t ready_size() const { return ready_.size(); }
  int64_t incomplete_size() const {
    const std::lock_guard lock(mutex_);
    return static_cast<int64_t>(incomplete_.size());
  }

 private:
  size_t CheckedSlot(int64_t component, const Tensor& values) const {
    const Queue::Options& options = ready_.options();
    Require(component >= 0 && component < options.types.size() - kLeading, "the barrier has no component {}",
            component);
    const size_t slot = component + kLeading;
    Require(values.dtype() == options.types[slot], "component {} must be {}, not {}", component, options.types[slot],
            values.dtype());
    if (!options.shapes.empty()) MergeShapes(options.shapes[slot], values.shape().Sub(1));
    return slot;
  }

  Queue ready_;
  mutable std::mutex mutex_;
  std::map<std::string, Tuple, std::less<>> incomplete_;
  int64_t insertions_ = 0;
  bool closed_ = false;
};

Barrier& BarrierInput(KernelContext& k) { return InputResource<Barrier>(k, 0, "barrier"); }

Kernel PrepareCreate(KernelContext& k) {
  return PrepareNodeResource(
      k, false, [](KernelContext& k) -> std::shared_ptr<Resource> { return std::make_shared<Barrier>(k.attrs()); });
}

void InsertShape(ShapeContext& c) { MergeDims(c.input(1, 1)[0], c.input_at_least(2, 1)[0]); }

void Insert(KernelContext& k) {
  BarrierInput(k).Insert(k.input(1).values<tstring>(), k.attrs().Int("component_index"), k.input(2), k.control());
}

void Take(KernelContext& k) {
  Require(k.attrs().Int("timeout_ms") == -1, "timeout_ms is not supported; set a timeout in the run's options");
  SetOutputTuple(k, 0, BarrierInput(k).Take(ScalarInt(k.input(1)), k.attrs().Bool("allow_small_batch"), k.control()));
}

void Close(KernelContext& k) { BarrierInput(k).Close(k.attrs().Bool("cancel_pending_enqueues")); }
void ReadySize(KernelContext& k) { k.set_output(0, IntScalar(BarrierInput(k).ready_size(), DT_INT32)); }
void IncompleteSize(KernelContext& k) { k.set_output(0, IntScalar(BarrierInput(k).incomplete_size(), DT_INT32)); }

const OpRecord kOps[] = {
    {.name = "Barrier", .shape = HandlePairShape, .prepare = PrepareCreate, .flags = kReadOnly},
    {.name = "BarrierInsertMany", .shape = InsertShape, .run = Insert, .flags = kWakes},
    {.name = "BarrierTakeMany", .shape = NoShapes, .run = Take, .flags = kBlocks},
    {.name = "BarrierClose", .shape = NoShapes, .run = Close, .flags = kWakes},
    {.name = "BarrierReadySize", .shape = ScalarShapes, .run = ReadySize, .flags = kReadOnly},
    {.name = "BarrierIncompleteSize", .shape = ScalarShapes, .run = IncompleteSize, .flags = kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
