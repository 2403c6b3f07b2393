#include "ops/queues/queue.h"

#include <algorithm>
#include <utility>

#include "base/stack.h"
#include "ops/containers/items.h"

namespace runnel {
namespace {

bool ComesLater(const Tuple& a, const Tuple& b) { return *a[0].base<int64_t>() > *b[0].base<int64_t>(); }

// Copies `from` into the corner of `to`, which has the same rank and is at least as large.
void CopyToCorner(Tensor to, const Tensor& from) {
  if (from.NumElements() == 0) return;
  RequireStackFor(from.dims(), "dimensions");
  if (from.dims() <= 1 || to.IsSameSize(from)) return CopyElements(to, 0, from, 0, from.NumElements());
  for (int64_t i = 0; i < from.dim_size(0); ++i) CopyToCorner(to.SubSlice(i), from.SubSlice(i));
}

Tensor StackComponent(const std::vector<Tuple>& elements, size_t component, DataType type, const Shape& declared) {
  Dims dims = declared.dim_sizes();
  for (int axis = 0; axis < declared.rank(); ++axis) {
    dims[axis] = std::max<int64_t>(dims[axis], 0);
    for (const Tuple& element : elements) dims[axis] = std::max(dims[axis], element[component].dim_size(axis));
  }
  dims.insert(0, static_cast<int64_t>(elements.size()));
  Tensor batch = declared.IsFullyDefined() ? Tensor(type, dims) : Zeros(type, dims);
  for (int64_t i = 0; i < dims[0]; ++i) CopyToCorner(batch.SubSlice(i), elements[i][component]);
  return batch;
}

}  // namespace

// Lets one call at a time use one end of the queue, so that batches are not interleaved. Lives under the lock.
class Queue::Turn {
 public:
  Turn(Queue& queue, int& callers, bool& taken) : queue_(queue), callers_(callers), taken_(taken) { ++callers_; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    --callers_;
    if (mine_) taken_ = false;
    queue_.changed_.notify_all();
  }

  void Await(std::unique_lock<std::mutex>& lock, const RunControl& control) {
    control.Wait(queue_.changed_, lock, [&] { return !taken_; });
    taken_ = mine_ = true;
  }

 private:
  Queue& queue_;
  int& callers_;
  bool& taken_;
  bool mine_ = false;
};

Queue::Queue(Options options, const Philox& random) : options_(std::move(options)), random_(random) {
  Require(options_.shapes.empty() || options_.shapes.size() == options_.types.size(),
          "there are {} shapes for {} components", options_.shapes.size(), options_.types.size());
  Require(options_.keep >= 0 && (options_.capacity < 0 || options_.keep == 0 || options_.keep < options_.capacity),
          "min_after_dequeue must be at least 0 and below the capacity of {}, but is {}", options_.capacity,
          options_.keep);
}

void Queue::CheckElement(const Tuple& element) const {
  Require(element.size() == options_.types.size(), "the queue has {} components, but is given {}",
          options_.types.size(), element.size());
  for (size_t i = 0; i < element.size(); ++i) {
    Require(element[i].dtype() == options_.types[i], "component {} must be {}, not {}", i, options_.types[i],
            element[i].dtype());
    if (options_.shapes.empty()) continue;
    Require(options_.shapes[i].IsCompatibleWith(element[i].shape()), "component {} must have the shape {}, not {}", i,
            options_.shapes[i], element[i].shape());
  }
  Require(options_.order != Order::kPriority || element[0].dims() == 0, "a priority must be a scalar");
}

void Queue::Push(Tuple element) {
  elements_.push_back(std::move(element));
  if (options_.order == Order::kPriority) std::push_heap(elements_.begin(), elements_.end(), ComesLater);
}

Tuple Queue::Pop() {
  if (options_.order == Order::kPriority) std::pop_heap(elements_.begin(), elements_.end(), ComesLater);
  if (options_.order == Order::kRandom) elements_[random_.Word() % elements_.size()].swap(elements_.back());
  const bool first = options_.order == Order::kFifo;
  Tuple element = std::move(first ? elements_.front() : elements_.back());
  first ? elements_.pop_front() : elements_.pop_back();
  return element;
}

void Queue::Enqueue(std::vector<Tuple> elements, const RunControl& control) {
  for (const Tuple& element : elements) CheckElement(element);
  if (elements.empty()) return;
  std::unique_lock lock(mutex_);
  if (closing_) Fail(StatusCode::kCancelled, "the queue '{}' is closed", name);
  Turn turn(*this, enqueuers_, enqueuing_);
  turn.Await(lock, control);
  for (Tuple& element : elements) {
    control.Wait(changed_, lock,
                 [&] { return cancelled_ || options_.capacity < 0 || elements_.size() < options_.capacity; });
    if (cancelled_) Fail(StatusCode::kCancelled, "the queue '{}' was closed while this enqueue waited", name);
    Push(std::move(element));
    if (dequeuers_ > 0) changed_.notify_all();
  }
}

std::vector<Tuple> Queue::Dequeue(int64_t count, bool allow_fewer, const RunControl& control) {
  std::vector<Tuple> taken;
  if (count == 0) return taken;
  // A batch may be larger than the capacity, so elements are taken as they come; but a sorted one needs all at once.
  const bool all_at_once = options_.order == Order::kPriority;
  std::unique_lock lock(mutex_);
  Turn turn(*this, dequeuers_, dequeuing_);
  turn.Await(lock, control);
  random_.Refresh();
  try {
    while (taken.size() < count) {
      const auto missing = static_cast<int64_t>(count - taken.size());
      control.Wait(changed_, lock, [&] {
        return IsClosed() || static_cast<int64_t>(elements_.size()) - options_.keep >= (all_at_once ? missing : 1);
      });
      if (IsClosed() && elements_.size() < missing) {
        const auto left = static_cast<int64_t>(taken.size() + elements_.size());
        if (!allow_fewer || left == 0) {
          Fail(StatusCode::kOutOfRange, "the queue '{}' is closed and has insufficient elements (requested {}, has {})",
               name, count, left);
        }
        count = left;
        continue;
      }
      taken.push_back(Pop());
      if (enqueuers_ > 0) changed_.notify_all();
    }
  } catch (...) {
    for (auto element = taken.rbegin(); element != taken.rend(); ++element) {
      options_.order == Order::kFifo ? elements_.push_front(std::move(*element)) : Push(std::move(*element));
    }
    throw;
  }
  return taken;
}

Tuple Queue::DequeueBatch(int64_t count, bool allow_fewer, const RunControl& control) {
  Require(count >= 0, "cannot dequeue {} elements", count);
  Require(!options_.shapes.empty(), "dequeuing a batch needs a queue whose components have declared shapes");
  const std::vector<Tuple> elements = Dequeue(count, allow_fewer, control);
  Tuple batch;
  for (size_t i = 0; i < options_.types.size(); ++i) {
    batch.push_back(StackComponent(elements, i, options_.types[i], options_.shapes[i]));
  }
  return batch;
}

void Queue::Close(bool cancel_pending) {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  cancelled_ = cancelled_ || cancel_pending;
  changed_.notify_all();
}

bool Queue::Destroy() {
  std::deque<Tuple> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(elements_);
  closing_ = cancelled_ = false;
  changed_.notify_all();
  return true;
}

int64_t Queue::size() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int64_t>(elements_.size());
}

bool Queue::is_closed() const {
  const std::lock_guard lock(mutex_);
  return IsClosed();
}

Tuple OwnedTuple(KernelContext& k, int first) {
  Tuple tuple;
  for (int i = first; i < k.num_inputs(); ++i) {
    Tensor input = k.TakeInput(i);
    tuple.push_back(input.RefCountIsOne() ? std::move(input) : DeepCopy(input));
  }
  return tuple;
}

}  // namespace runnel
