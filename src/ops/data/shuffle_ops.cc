// Shuffling, which draws as TensorFlow does, so that a seed gives the same order.

#include <deque>
#include <limits>
#include <mutex>
#include <utility>

#include "ops/data/dataset.h"
#include "ops/random/philox.h"

namespace runnel {
namespace {

// Gives each pass its stream. Safe from many threads.
class Seeds final : public Resource {
 public:
  // Two zeros ask for seeds that differ every time.
  Seeds(int64_t seed, int64_t seed2, bool reshuffles)
      : first_(Philox::FromAttrs({{"seed", seed}, {"seed2", seed2}})), later_(first_), reshuffles_(reshuffles) {}

  Philox ForPass() {
    if (!reshuffles_) return {.key = first_.key, .high = first_.high};
    const std::lock_guard lock(mutex_);
    later_.Refresh();
    const uint32_t key = later_.Word();
    return {.key = key, .high = later_.Word()};
  }

 private:
  const Philox first_;
  std::mutex mutex_;
  RandomStream later_;
  const bool reshuffles_;
};

// Those of the last input if that is a seed generator, and otherwise new ones from inputs 2 and 3.
std::shared_ptr<Seeds> SeedsOf(KernelContext& k) {
  if (const Tensor& last = k.input(k.num_inputs() - 1); last.dtype() == DT_RESOURCE) {
    if (auto given = std::dynamic_pointer_cast<Seeds>(last.item<ResourceHandle>().resource)) return given;
    if (k.num_inputs() == 3) return std::make_shared<Seeds>(0, 0, true);
  }
  return std::make_shared<Seeds>(ScalarInt(k.input(2)), ScalarInt(k.input(3)),
                                 k.attrs().Bool("reshuffle_each_iteration"));
}

Dataset::Opener Shuffled(KernelContext& k) {
  const size_t size =
      ScalarInt(k.input(1)) == kUnknownCount ? std::numeric_limits<size_t>::max() : PositiveInput(k, 1, "buffer_size");
  return [input = InputDataset(k), seeds = SeedsOf(k), size] {
    return [from = input.Open(), random = RandomStream(seeds->ForPass()), size,
            buffer = std::deque<Tuple>()](KernelContext& k) mutable {
      while (buffer.size() < size && !from.has_ended()) {
        if (Tuple element = from.Next(k); !element.empty()) buffer.push_back(std::move(element));
      }
      if (buffer.empty()) return Tuple();
      buffer.front().swap(buffer[random.Word() % buffer.size()]);
      Tuple element = std::move(buffer.front());
      buffer.pop_front();
      return element;
    };
  };
}

void Shuffle(KernelContext& k) { SetDataset(k, InputDataset(k).count(), Shuffled(k)); }

void ShuffleAndRepeat(KernelContext& k) {
  const Dataset& input = InputDataset(k);
  const int64_t times = ScalarInt(k.input(4));
  Require(times > 0 || times == -1, "count must be positive or -1, but is {}", times);
  SetDataset(k, CountOfRepeats(input.count(), times),
             Repeats(Dataset(input.types(), input.shapes(), input.count(), Shuffled(k)), times));
}

// The generator lives as long as its handle or a dataset needs it, so its deleter has nothing to do.
void SeedGenerator(KernelContext& k) {
  const bool reshuffles = k.input(2).item<bool>();
  k.set_output(0, HandleTensor(std::make_shared<Seeds>(ScalarInt(k.input(0)), ScalarInt(k.input(1)), reshuffles)));
  k.set_output(1, VariantTensor(nullptr));
}

// The seeds are state: two equal nodes must not become one.
constexpr uint32_t kOwnSeeds = kStateful | kReadOnly;

const OpRecord kOps[] = {
    {.name = "ShuffleDataset", .shape = ScalarShapes, .run = Shuffle, .flags = kOwnSeeds},
    {.name = "ShuffleDatasetV2", .shape = ScalarShapes, .run = Shuffle, .flags = kOwnSeeds},
    {.name = "ShuffleDatasetV3", .shape = ScalarShapes, .run = Shuffle, .flags = kOwnSeeds},
    {.name = "ShuffleAndRepeatDataset", .shape = ScalarShapes, .run = ShuffleAndRepeat, .flags = kOwnSeeds},
    {.name = "ShuffleAndRepeatDatasetV2", .shape = ScalarShapes, .run = ShuffleAndRepeat, .flags = kOwnSeeds},
    {.name = "AnonymousSeedGenerator", .shape = ScalarShapes, .run = SeedGenerator, .flags = kOwnSeeds},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
