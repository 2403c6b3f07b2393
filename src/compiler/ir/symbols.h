#pragma once

// The symbols of one compilation, and the questions that can be asked about sizes.
//
// A symbol is a dimension of the value that is its root: a feed, what a loop carries, or the output of an op whose
// sizes have no closed form. Where the form of two sizes does not answer a question, the request in hand does, if they
// follow from its shapes. The answer then becomes a condition of the plan.

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "compiler/ir/conditions_on_sizes.h"
#include "compiler/ir/program.h"

namespace runnel::ir {

class Symbols {
 public:
  struct Root {
    Value* value;
    int axis;
  };

  // `example` has a tensor for each feed, and must outlive this.
  explicit Symbols(Span<const Tensor* const> example) : example_(example) {}

  // The same symbol each time that it is asked for.
  Size Of(Value* root, int axis);
  Size OfFeed(Value* feed, int axis);
  // Says how a symbol follows from the feeds' shapes. The formula may use only known sizes.
  void Define(const Size& symbol, SizeConditions::Formula formula);
  const Root& root(int symbol) const { return entries_[symbol].root; }

  // Whether it follows from the feeds' shapes.
  bool IsKnown(const Size& size) const;
  // Its value for the example. Only for building a formula: to go by it, use Pin.
  int64_t InExample(const Size& size) const;
  // Whether the roots of its symbols have been computed whenever `op` runs, supposing that they come before it.
  bool IsAvailable(const Size& size, const Op& op) const;

  // These three give nothing for sizes that depend on data.
  std::optional<bool> IsEqual(const Size& a, const Size& b);
  std::optional<bool> IsAtLeast(const Size& a, const Size& b);
  // Assumes that it always has the value that it has for the example.
  std::optional<int64_t> Pin(const Size& size);
  void PinSymbols(const Size& size);

  // The simplest size that has been found equal to this one.
  Size Simplest(Size size) const;
  // Whether any has been found since the last call, so that inferring again would tell more.
  bool TakeNews() { return std::exchange(has_news_, false); }

  // For each symbol, its value for the example or a typical one.
  Dims LikelyValues() const;
  SizeConditions TakeConditions() { return std::move(conditions_); }

 private:
  struct Entry {
    Root root;
    std::optional<int64_t> in_example;
  };

  bool Ask(const SizeConditions::Test& test);
  bool IsOfFeeds(const Size& size) const;

  const Span<const Tensor* const> example_;
  std::vector<Entry> entries_;
  std::map<std::pair<const Value*, int>, int> ids_;
  std::map<Size, Size> simpler_;
  bool has_news_ = false;
  std::set<SizeConditions::Test> asked_;
  SizeConditions conditions_;
};

// A stand-in for a size in choices that only speed depends on. It never looks at the example.
double Typical(const Size& size);

}  // namespace runnel::ir
