#include "ops/containers/list_items.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace runnel {

// A Leaf at height 0, and a Branch above.
struct ListItems::Node {};

namespace {

using Link = std::shared_ptr<ListItems::Node>;

constexpr int kBits = 4;
constexpr int64_t kWidth = int64_t{1} << kBits;

struct Leaf : ListItems::Node {
  std::array<std::optional<Tensor>, kWidth> items;
};

struct Branch : ListItems::Node {
  std::array<Link, kWidth> children;
};

// How many items lie under one slot of a node at this height.
int64_t SlotSpan(int height) { return int64_t{1} << (kBits * height); }
int64_t SlotOf(int64_t index, int height) { return (index >> (kBits * height)) % kWidth; }

template <class Kind>
const Kind& Read(const Link& link) {
  return static_cast<const Kind&>(*link);
}

// The node, made or copied first if need be, for a link that itself is not shared.
template <class Kind>
Kind& Own(Link& link) {
  if (link == nullptr) {
    link = std::make_shared<Kind>();
  } else if (link.use_count() > 1) {
    link = std::make_shared<Kind>(Read<Kind>(link));
  } else {
    // Unlike use_count, dropping a reference orders what follows after the reads of threads that dropped theirs.
    Link(link).reset();
  }
  return static_cast<Kind&>(*link);
}

void VisitSet(const Link& link, int height, int64_t first, FunctionRef<void(int64_t, const Tensor&)> visit) {
  if (link == nullptr) return;
  for (int64_t slot = 0; slot < kWidth; ++slot) {
    if (height > 0) {
      VisitSet(Read<Branch>(link).children[slot], height - 1, first + slot * SlotSpan(height), visit);
    } else if (const std::optional<Tensor>& item = Read<Leaf>(link).items[slot]) {
      visit(first + slot, *item);
    }
  }
}

// Unsets all but the first `kept` items under a node.
void Truncate(Link& link, int height, int64_t kept) {
  if (kept == 0) link = nullptr;
  if (link == nullptr || kept >= SlotSpan(height + 1)) return;
  if (height == 0) {
    auto& items = Own<Leaf>(link).items;
    return std::fill(items.begin() + kept, items.end(), std::nullopt);
  }
  auto& children = Own<Branch>(link).children;
  const int64_t slot = SlotOf(kept, height);
  Truncate(children[slot], height - 1, kept % SlotSpan(height));
  std::fill(children.begin() + slot + 1, children.end(), nullptr);
}

void MergeInto(Link& link, const Link& other, int height, FunctionRef<Tensor(const Tensor&, const Tensor&)> join) {
  if (other == nullptr) return;
  if (link == nullptr) {
    link = other;
  } else if (height > 0) {
    auto& children = Own<Branch>(link).children;
    for (int64_t slot = 0; slot < kWidth; ++slot)
      MergeInto(children[slot], Read<Branch>(other).children[slot], height - 1, join);
  } else {
    auto& items = Own<Leaf>(link).items;
    for (int64_t slot = 0; slot < kWidth; ++slot) {
      std::optional<Tensor>& own = items[slot];
      if (const std::optional<Tensor>& item = Read<Leaf>(other).items[slot]) own = own ? join(*own, *item) : *item;
    }
  }
}

}  // namespace

ListItems::ListItems(std::vector<Tensor> items) {
  for (Tensor& item : items) Push(std::move(item));
}

const Tensor& ListItems::operator[](int64_t index) const {
  // Never destroyed, since sessions may outlive other statics.
  static const auto* const unset = new Tensor(DT_INVALID);
  const Link* link = &root_;
  for (int height = height_; height > 0 && *link != nullptr; --height)
    link = &Read<Branch>(*link).children[SlotOf(index, height)];
  if (*link == nullptr) return *unset;
  const std::optional<Tensor>& item = Read<Leaf>(*link).items[SlotOf(index, 0)];
  return item ? *item : *unset;
}

void ListItems::ForEachSet(FunctionRef<void(int64_t, const Tensor&)> visit) const {
  VisitSet(root_, height_, 0, visit);
}

void ListItems::Set(int64_t index, Tensor item) {
  Link* link = &root_;
  for (int height = height_; height > 0; --height) link = &Own<Branch>(*link).children[SlotOf(index, height)];
  std::optional<Tensor>& slot = Own<Leaf>(*link).items[SlotOf(index, 0)];
  if (item.dtype() == DT_INVALID) return slot.reset();
  slot = std::move(item);
}

void ListItems::Push(Tensor item) {
  Resize(size_ + 1);
  Set(size_ - 1, std::move(item));
}

Tensor ListItems::Pop() {
  Tensor item = (*this)[size_ - 1];
  Resize(size_ - 1);
  return item;
}

void ListItems::Resize(int64_t size) {
  if (size < size_) Truncate(root_, height_, size);
  for (; height_ > 0 && size <= SlotSpan(height_); --height_) {
    if (root_ != nullptr) root_ = Link(Read<Branch>(root_).children[0]);
  }
  for (; size > SlotSpan(height_ + 1); ++height_) {
    if (root_ == nullptr) continue;
    auto above = std::make_shared<Branch>();
    above->children[0] = std::move(root_);
    root_ = std::move(above);
  }
  size_ = size;
}

void ListItems::Merge(const ListItems& other, FunctionRef<Tensor(const Tensor&, const Tensor&)> join) {
  MergeInto(root_, other.root_, height_, join);
}

}  // namespace runnel
