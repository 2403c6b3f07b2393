#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace runnel {

// Puts each of the numbers below `count` after those that it waits for, and otherwise as early as it can.
class StableOrder {
 public:
  explicit StableOrder(int count) : waiting_(count), first_link_(count, -1) {}

  void Add(int before, int after) {
    ++waiting_[after];
    links_.push_back({after, std::exchange(first_link_[before], links_.size())});
  }

  // To be called once. It leaves out the numbers that a cycle keeps waiting.
  std::vector<int> Sort() {
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int i = 0; i < waiting_.size(); ++i) {
      if (waiting_[i] == 0) ready.push(i);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (int link = first_link_[order.back()]; link >= 0; link = links_[link].next) {
        if (--waiting_[links_[link].follower] == 0) ready.push(links_[link].follower);
      }
    }
    return order;
  }

  bool IsWaiting(int number) const { return waiting_[number] > 0; }

 private:
  // The followers of each number, as a linked list.
  struct Link {
    int follower;
    int next;
  };

  std::vector<int> waiting_;
  std::vector<int> first_link_;
  std::vector<Link> links_;
};

}  // namespace runnel
