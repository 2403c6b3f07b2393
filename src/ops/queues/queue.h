#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "base/objects.h"
#include "ops/containers/tuples.h"
#include "ops/random/philox.h"
#include "ops/run_control.h"

namespace runnel {

// Passes tuples between runs. A call that cannot go on waits on its own thread, until its run times out or is
// cancelled. Safe from many threads.
class Queue final : public Resource {
 public:
  enum class Order : uint8_t {
    kFifo,
    kPriority,  // Lowest first, by component 0, which is an int64 scalar.
    kRandom,
  };
  struct Options {
    Order order = Order::kFifo;
    std::vector<DataType> types;
    std::vector<Shape> shapes;  // One a component, or none. Unknown dimensions are padded in batches.
    int64_t capacity = -1;      // Negative for no limit.
    int64_t keep = 0;           // As long as the queue is open, dequeuing leaves this many.

    bool operator==(const Options&) const = default;
  };

  explicit Queue(Options options, const Philox& random = {});

  const Options& options() const { return options_; }

  // The elements stay together. CANCELLED once the queue is closed.
  void Enqueue(std::vector<Tuple> elements, const RunControl& control);
  // OUT_OF_RANGE if the queue closes with fewer than `count` elements or, with `allow_fewer`, with none. A failure
  // leaves the elements in the queue.
  std::vector<Tuple> Dequeue(int64_t count, bool allow_fewer, const RunControl& control);
  // The same, stacked.
  Tuple DequeueBatch(int64_t count, bool allow_fewer, const RunControl& control);
  // Enqueues that are already waiting go on, unless `cancel_pending`.
  void Close(bool cancel_pending);
  bool Destroy() override;

  int64_t size() const;
  bool is_closed() const;

 private:
  class Turn;

  void CheckElement(const Tuple& element) const;
  bool IsClosed() const { return cancelled_ || (closing_ && enqueuers_ == 0); }
  void Push(Tuple element);
  Tuple Pop();

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Tuple> elements_;  // A heap, for kPriority.
  RandomStream random_;
  int enqueuers_ = 0;  // Calls that have begun and not ended.
  int dequeuers_ = 0;
  bool enqueuing_ = false;  // Whether one of them has its turn.
  bool dequeuing_ = false;
  bool closing_ = false;
  bool cancelled_ = false;
};

// Whether a component of a tuple has yet to come, or has gone.
inline bool IsAbsent(const Tensor& component) { return component.dtype() == DT_INVALID; }

// The inputs from `first` on, in memory that neither a caller nor a reference variable can overwrite.
Tuple OwnedTuple(KernelContext& k, int first);

}  // namespace runnel
