// Versions of a list share their items, and must still never see each other's changes.

#include <random>
#include <vector>

#include "ops/containers/list_items.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

// A list beside a plain vector, in which 0 is an unset item.
struct Version {
  void Resize(int64_t size) {
    items.Resize(size);
    plain.resize(size);
  }
  void Check() const {
    std::vector<int32_t> read, visited(items.size());
    for (int64_t i = 0; i < items.size(); ++i)
      read.push_back(items[i].dtype() == DT_INVALID ? 0 : items[i].item<int32_t>());
    items.ForEachSet([&](int64_t i, const Tensor& item) { visited.at(i) = item.item<int32_t>(); });
    EXPECT_EQ(read, plain);
    EXPECT_EQ(visited, plain);
  }

  ListItems items;
  std::vector<int32_t> plain;
};

TEST(ListVersions, BehaveAsSeparateVectors) {
  std::mt19937 random(1);
  std::vector<Version> versions(4);
  for (int32_t step = 1; step < 3000 && !HasFailure(); ++step) {
    Version& own = versions[random() % versions.size()];
    Version other = versions[random() % versions.size()];
    const int64_t size = own.items.size();
    const auto action = random() % 16;
    if (action == 0) {
      own = other;
    } else if (action == 1) {
      // Next to where the tree gains a level.
      own.Resize((int64_t{1} << 4 * (random() % 4)) + static_cast<int64_t>(random() % 3) - 1);
    } else if (action == 2) {
      other.Resize(size);
      own.items.Merge(other.items, [](const Tensor& a, const Tensor& b) {
        return Tensor(a.item<int32_t>() % 7 + b.item<int32_t>());
      });
      for (int64_t i = 0; i < size; ++i)
        own.plain[i] = other.plain[i] ? own.plain[i] % 7 + other.plain[i] : own.plain[i];
    } else if (action < 7 || size == 0) {
      own.items.Push(Tensor(step));
      own.plain.push_back(step);
    } else if (action < 11) {
      const Tensor last = own.items.Pop();
      EXPECT_EQ(last.dtype() == DT_INVALID ? 0 : last.item<int32_t>(), own.plain.back());
      own.plain.pop_back();
    } else {
      const auto index = static_cast<int64_t>(random() % size);
      own.items.Set(index, Tensor(own.plain[index] = step));
    }
    if (step % 20 != 0) continue;
    for (const Version& version : versions) version.Check();
  }
}

TEST(ListVersions, AChangeCopiesOnlyTheItemsNextToIt) {
  constexpr int64_t kSize = 5000;
  const ListItems before(std::vector<Tensor>(kSize, Tensor(1)));
  ListItems after = before;
  after.Set(1234, Tensor(2));
  after.Pop();
  after.Push(Tensor(3));
  int64_t copied = 0;
  for (int64_t i = 0; i < kSize; ++i) copied += &before[i] != &after[i];
  EXPECT_LE(copied, 32);
}

TEST(ListVersions, APoppedItemIsLetGo) {
  const Tensor item = Random(DT_FLOAT, {100}, 1);
  ListItems items;
  items.Resize(20);
  items.Push(item);
  EXPECT_FALSE(item.RefCountIsOne());
  items.Pop();
  EXPECT_TRUE(item.RefCountIsOne());
}

}  // namespace
}  // namespace runnel::test
