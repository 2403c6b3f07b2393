#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "cli/call.h"
#include "cli/row.h"
#include "cli/row_mixing.h"

namespace runnel::cli {

// Runs rows of one shape together, even if others lie between them, and hands the results back in the rows' order.
// A group runs when it is full, or when its first row has fallen out of a window that slides over the rows.
class Scorer {
 public:
  // Gets a row's results without their batch dimension, or none if it has an error.
  using Deliver = std::function<void(const Row&, const std::vector<Tensor>&)>;

  // The first three must outlive the scorer.
  Scorer(const Options& options, const Call& call, const RowFormat& format, Deliver deliver);

  void Add(Row row);
  // Delivers all that have been added.
  void Flush();

 private:
  // The place and the shape of each input that a row gives.
  using Kind = std::vector<int64_t>;
  struct Entry {
    Row row;
    Kind kind;
    std::optional<std::vector<Tensor>> results;  // None while it waits.
  };
  using Group = std::vector<Entry*>;

  // Empty for a row that must run alone.
  Kind KindOf(const Row& row) const;
  size_t WindowRows() const;
  // Delivers the oldest rows that are done, and runs others until at most `kept` are left.
  void Drain(size_t kept);
  void ScoreGroup(const Kind& kind);
  bool ScoreTogether(const Group& group);
  // Whether the results of a batch are those that its rows would get alone.
  bool IsSeparable(const Group& group, const std::vector<Tensor>& batch, const std::vector<Tensor>& results);
  // Feeds the inputs that `like` gives.
  std::vector<Tensor> Run(const Row& like, const std::vector<Tensor>& values) const;
  std::vector<Tensor> RunAlone(const Row& row) const;
  void ScoreAlone(Entry& entry);
  void Finish(Entry& entry, std::vector<Tensor> results);

  const Call& call_;
  const std::vector<TensorSpec>& inputs_;
  const Deliver deliver_;
  // A model that remembers must see the rows in their order, so only neighbours run together.
  const bool keeps_order_;
  // With --batch the user vouches for the values of a batch, and only their shapes are compared.
  MixingWatch watch_;
  size_t batch_size_;
  std::deque<Entry> window_;       // Its entries stay where they are, which the groups rely on.
  std::map<Kind, Group> waiting_;  // No group is empty.
  size_t largest_input_ = 0;       // In bytes, of one row.
  std::optional<size_t> largest_result_;
};

}  // namespace runnel::cli
