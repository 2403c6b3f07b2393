#include "cli/scorer.h"

#include <algorithm>

#include "cli/failure.h"
#include "cli/terminal.h"

namespace runnel::cli {
namespace {

constexpr int64_t kDefaultBatch = 64;
// Enough for the batches of texts of a hundred lengths to be half full.
constexpr size_t kBatchesInWindow = 64;
constexpr size_t kWindowBytes = size_t{128} << 20;

size_t BytesOf(const std::vector<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.TotalBytes();
  return bytes;
}

size_t BatchSizeOf(const Options& options, const Call& call, bool changes_state) {
  if (!changes_state) return options.batch > 0 ? options.batch : kDefaultBatch;
  // Such a model cannot be tried on a batch and then given the same rows again, so it gets one only on request.
  const auto may_have_rows = [](const TensorSpec& output) {
    return output.shape.unknown_rank() || (output.shape.rank() > 0 && output.shape[0] < 0);
  };
  return options.batch > 0 && std::ranges::all_of(call.signature().outputs, may_have_rows) ? options.batch : 1;
}

}  // namespace

Scorer::Scorer(const Options& options, const Call& call, const RowFormat& format, Deliver deliver)
    : call_(call),
      inputs_(format.inputs),
      deliver_(std::move(deliver)),
      keeps_order_(call.model().MayChangeState(call.signature(), options.targets)),
      watch_(call.model().summary(), /*compares_values=*/options.batch <= 0),
      batch_size_(BatchSizeOf(options, call, keeps_order_)) {}

void Scorer::Add(Row row) {
  const Kind kind = KindOf(row);
  if (keeps_order_ && !waiting_.contains(kind)) Flush();
  largest_input_ = std::max(largest_input_, BytesOf(row.values));
  Entry& entry = window_.emplace_back(Entry{std::move(row), kind});
  if (!entry.row.error.empty()) {
    entry.results.emplace();
  } else if (kind.empty()) {
    ScoreAlone(entry);
  } else {
    Group& group = waiting_[kind];
    group.push_back(&entry);
    if (group.size() >= batch_size_) ScoreGroup(kind);
  }
  Drain(WindowRows() - 1);
}

void Scorer::Flush() { Drain(0); }

Scorer::Kind Scorer::KindOf(const Row& row) const {
  const auto is_batched = [&](size_t input) { return inputs_[input].shape.rank() > 0 && inputs_[input].shape[0] < 0; };
  if (!row.error.empty() || !std::ranges::all_of(row.inputs, is_batched) || !HasRows(row.values, 1)) return {};
  Kind kind;
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    kind.push_back(static_cast<int64_t>(row.inputs[i]));
    for (const int64_t size : row.values[i].shape().dim_sizes()) kind.push_back(size);
  }
  return kind;
}

// Results wait in the window too, so it stays at one batch until their size is known.
size_t Scorer::WindowRows() const {
  if (!largest_result_) return batch_size_;
  return std::clamp(kWindowBytes / (largest_input_ + *largest_result_ + 1), batch_size_,
                    batch_size_ * kBatchesInWindow);
}

void Scorer::Drain(size_t kept) {
  while (!window_.empty() && (window_.front().results || window_.size() > kept)) {
    if (!window_.front().results) ScoreGroup(window_.front().kind);
    const Entry oldest = std::move(window_.front());
    window_.pop_front();
    deliver_(oldest.row, oldest.results.value_or(std::vector<Tensor>()));
  }
}

void Scorer::ScoreGroup(const Kind& kind) {
  const Group group = std::move(waiting_.extract(kind).mapped());
  if (group.size() > 1 && batch_size_ > 1 && ScoreTogether(group)) return;
  // Running the rows of a failed batch one by one finds those at fault.
  for (Entry* entry : group) ScoreAlone(*entry);
}

bool Scorer::ScoreTogether(const Group& group) {
  const int64_t rows = std::ssize(group);
  std::vector<const std::vector<Tensor>*> values;
  values.reserve(rows);
  for (const Entry* entry : group) values.push_back(&entry->row.values);
  const std::vector<Tensor> batch = JoinRows(values);
  std::vector<Tensor> results;
  try {
    results = Run(group[0]->row, batch);
  } catch (const std::exception&) {
    if (!keeps_order_) return false;
    Fail("the rows from {} to {} failed, and may have changed a variable: {}; add --batch 1 to find the one at fault",
         group.front()->row.number, group.back()->row.number, CurrentMessage());
  }
  if (!IsSeparable(group, batch, results)) {
    if (keeps_order_) Misuse("the model changes a variable and gives no result for each row of a batch; add --batch 1");
    batch_size_ = 1;
    return false;
  }
  for (int64_t row = 0; row < rows; ++row) Finish(*group[row], RowOf(results, row));
  return true;
}

// A first size may equal the number of rows by chance.
bool Scorer::IsSeparable(const Group& group, const std::vector<Tensor>& batch, const std::vector<Tensor>& results) {
  if (!HasRows(results, std::ssize(group))) return false;
  const Row& first = group[0]->row;
  const auto run = [&](const std::vector<Tensor>& values) { return Run(first, values); };
  if (keeps_order_ || !watch_.Mixes(batch, results, run)) return true;
  Note("Rows get other results in a batch than alone, so they now run one at a time.");
  return false;
}

std::vector<Tensor> Scorer::Run(const Row& like, const std::vector<Tensor>& values) const {
  Model::Feeds feeds;
  for (size_t i = 0; i < like.inputs.size(); ++i) feeds.emplace_back(inputs_[like.inputs[i]].tensor, values[i]);
  return call_.Run(feeds);
}

std::vector<Tensor> Scorer::RunAlone(const Row& row) const {
  const std::vector<Tensor> results = Run(row, row.values);
  return HasRows(row.values, 1) && HasRows(results, 1) ? RowOf(results, 0) : results;
}

void Scorer::ScoreAlone(Entry& entry) {
  try {
    Finish(entry, RunAlone(entry.row));
  } catch (const StatusError&) {
    entry.row.error = CurrentMessage();
    entry.results.emplace();
  }
}

void Scorer::Finish(Entry& entry, std::vector<Tensor> results) {
  largest_result_ = std::max(largest_result_.value_or(0), BytesOf(results));
  entry.row.values.clear();
  entry.results = std::move(results);
}

}  // namespace runnel::cli
