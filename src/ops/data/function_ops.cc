// Datasets that call a function for each element. The parallel forms give their elements in order, from one thread.

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include "ops/data/dataset.h"

namespace runnel {
namespace {

constexpr int64_t kAutotune = -1;

// Empty if the function fails with OUT_OF_RANGE, which is how it ends a dataset whose count is not promised.
Tuple CallOrEnd(KernelContext& k, const CapturedFunction& f, Tuple arguments, bool keeps_count) {
  Tuple results;
  const Status status = Catch([&] { results = f(k, std::move(arguments)); });
  if (status.code() != StatusCode::kOutOfRange) ThrowIfError(status);
  if (!status.ok() && keeps_count) Reject("a dataset's function ran out of range: {}", status.message());
  return results;
}

int64_t MappedCount(KernelContext& k) {
  return k.attrs().Bool("preserve_cardinality") ? InputDataset(k).count() : kUnknownCount;
}

Dataset::Opener Mapped(KernelContext& k, const CapturedFunction& f) {
  return [input = InputDataset(k), f, keeps_count = k.attrs().Bool("preserve_cardinality")] {
    return [from = input.Open(), f, keeps_count](KernelContext& k) {
      Tuple element = from.Next(k);
      return element.empty() ? Tuple() : CallOrEnd(k, f, std::move(element), keeps_count);
    };
  };
}

void Map(KernelContext& k) { SetDataset(k, MappedCount(k), Mapped(k, CapturedFunction(k, "f", 1))); }

void MapAndBatch(KernelContext& k) {
  const CapturedFunction f(k, "f", 1);
  const int64_t size = PositiveInput(k, f.next_input(), "batch_size");
  const bool drops_rest = k.input(f.next_input() + 2).item<bool>();
  const std::vector<DataType>& types = k.attrs().Types("output_types");
  const Dataset mapped(types, std::vector<Shape>(types.size()), MappedCount(k), Mapped(k, f));
  SetDataset(k, CountOfBatches(mapped.count(), size, drops_rest), Batches(mapped, size, drops_rest));
}

bool Holds(KernelContext& k, const CapturedFunction& predicate, const Tuple& element) {
  const Tuple results = predicate(k, element);
  Require(results.size() == 1 && results[0].dtype() == DT_BOOL && results[0].NumElements() == 1,
          "the predicate must give one bool");
  return results[0].item<bool>();
}

void Filter(KernelContext& k) {
  SetDataset(k, kUnknownCount, [input = InputDataset(k), predicate = CapturedFunction(k, "predicate", 1)] {
    return [from = input.Open(), predicate](KernelContext& k) {
      for (;;) {
        Tuple element = from.Next(k);
        if (element.empty() || Holds(k, predicate, element)) return element;
      }
    };
  });
}

void TakeWhile(KernelContext& k) {
  SetDataset(k, kUnknownCount, [input = InputDataset(k), predicate = CapturedFunction(k, "predicate", 1)] {
    return [from = input.Open(), predicate](KernelContext& k) {
      Tuple element = from.Next(k);
      if (!element.empty() && !Holds(k, predicate, element)) element.clear();
      return element;
    };
  });
}

// Takes `block` elements in turn from each of `width` datasets. One that ends gives its place to the next that the
// function makes, which starts when that place's turn comes again.
class Interleaver {
 public:
  Interleaver(Cursor from, CapturedFunction f, int64_t width, int64_t block)
      : from_(std::move(from)), f_(std::move(f)), unused_places_(width), block_(block) {}

  Tuple operator()(KernelContext& k) {
    for (;;) {
      if (current_.has_ended() && !Refill(k)) {
        if (waiting_.empty()) return {};
        current_ = std::move(waiting_.front());
        waiting_.pop_front();
        continue;
      }
      Tuple element = current_.Next(k);
      if (element.empty() || ++taken_ == block_) PassTurn();
      if (!element.empty()) return element;
    }
  }

 private:
  // False once the input has ended.
  bool Refill(KernelContext& k) {
    Tuple element = from_.Next(k);
    if (element.empty()) {
      unused_places_ = 0;
      return false;
    }
    const Tuple results = f_(k, std::move(element));
    Require(results.size() == 1 && results[0].dtype() == DT_VARIANT, "the function must give one dataset");
    current_ = DatasetOf(results[0]).Open();
    return true;
  }

  void PassTurn() {
    taken_ = 0;
    waiting_.push_back(std::exchange(current_, {}));
    // Places are made as the first round reaches them, so a huge width costs nothing.
    if (unused_places_ > 1) {
      --unused_places_;
      return;
    }
    current_ = std::move(waiting_.front());
    waiting_.pop_front();
  }

  Cursor from_;
  CapturedFunction f_;
  int64_t unused_places_;  // With the first.
  int64_t block_;
  Cursor current_;
  std::deque<Cursor> waiting_;
  int64_t taken_ = 0;
};

void SetInterleaved(KernelContext& k, const CapturedFunction& f, int64_t width, int64_t block) {
  SetDataset(k, kUnknownCount, [=, input = InputDataset(k)] { return Interleaver(input.Open(), f, width, block); });
}

void FlatMap(KernelContext& k) { SetInterleaved(k, CapturedFunction(k, "f", 1), 1, 1); }

// The parallel forms end with num_parallel_calls.
template <bool kIsParallel>
void Interleave(KernelContext& k) {
  const CapturedFunction f(k, "f", 1);
  int64_t width = std::max(std::thread::hardware_concurrency(), 1U);
  if (ScalarInt(k.input(f.next_input())) != kAutotune) {
    width = PositiveInput(k, f.next_input(), "cycle_length");
  } else if (kIsParallel && ScalarInt(k.input(k.num_inputs() - 1)) != kAutotune) {
    width = std::min(width, PositiveInput(k, k.num_inputs() - 1, "num_parallel_calls"));
  } else if (kIsParallel) {
    width = (width + 2) / 3;  // TensorFlow reckons on three threads for each place.
  }
  SetInterleaved(k, f, width, PositiveInput(k, f.next_input() + 1, "block_length"));
}

Tuple InitialState(KernelContext& k) {
  Tuple state = InputTuple(k, 1);
  state.resize(k.attrs().Types("Tstate").size());
  return state;
}

Tuple Joined(Tuple state, const Tuple& element) {
  state.insert(state.end(), element.begin(), element.end());
  return state;
}

void Scan(KernelContext& k) {
  const Tuple start = InitialState(k);
  const CapturedFunction f(k, "f", 1 + static_cast<int>(start.size()));
  SetDataset(k, MappedCount(k), [=, input = InputDataset(k), keeps_count = k.attrs().Bool("preserve_cardinality")] {
    return [from = input.Open(), state = start, f, keeps_count](KernelContext& k) mutable {
      Tuple results = from.Next(k);
      if (!results.empty()) results = CallOrEnd(k, f, Joined(state, results), keeps_count);
      if (results.empty()) return results;
      Require(results.size() > state.size(), "the function must give {} tensors of state and then an element",
              state.size());
      std::move(results.begin(), results.begin() + std::ssize(state), state.begin());
      results.erase(results.begin(), results.begin() + std::ssize(state));
      return results;
    };
  });
}

void Reduce(KernelContext& k) {
  Tuple state = InitialState(k);
  const CapturedFunction f(k, "f", 1 + static_cast<int>(state.size()));
  const Cursor from = InputDataset(k).Open();
  for (Tuple element = from.Next(k); !element.empty(); element = from.Next(k))
    state = f(k, Joined(std::move(state), element));
  SetOutputTuple(k, 0, std::move(state));
}

const OpRecord kOps[] = {
    {.name = "MapDataset", .shape = ScalarShapes, .run = Map},
    {.name = "ParallelMapDataset", .shape = ScalarShapes, .run = Map},
    {.name = "ParallelMapDatasetV2", .shape = ScalarShapes, .run = Map},
    {.name = "MapAndBatchDataset", .shape = ScalarShapes, .run = MapAndBatch},
    {.name = "FilterDataset", .shape = ScalarShapes, .run = Filter},
    {.name = "ParallelFilterDataset", .shape = ScalarShapes, .run = Filter},
    {.name = "TakeWhileDataset", .shape = ScalarShapes, .run = TakeWhile},
    {.name = "FlatMapDataset", .shape = ScalarShapes, .run = FlatMap},
    {.name = "InterleaveDataset", .shape = ScalarShapes, .run = Interleave<false>},
    {.name = "ParallelInterleaveDatasetV2", .shape = ScalarShapes, .run = Interleave<true>},
    {.name = "ParallelInterleaveDatasetV3", .shape = ScalarShapes, .run = Interleave<true>},
    {.name = "ParallelInterleaveDatasetV4", .shape = ScalarShapes, .run = Interleave<true>},
    {.name = "ParallelInterleaveDataset", .shape = ScalarShapes, .run = Interleave<false>},
    {.name = "LegacyParallelInterleaveDatasetV2", .shape = ScalarShapes, .run = Interleave<false>},
    {.name = "ScanDataset", .shape = ScalarShapes, .run = Scan},
    {.name = "ReduceDataset", .shape = OutputShapesFromAttr, .run = Reduce},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
