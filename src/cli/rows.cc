// runnel run --rows: a line of JSON out for each line in.

#include <algorithm>

#include "cli/call.h"
#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/inputs.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr int64_t kDefaultBatch = 64;
// A file that starts with this many lines that are not JSON is of another kind.
constexpr size_t kMostStrangeLines = 10;

struct Row {
  int64_t line;
  std::vector<size_t> inputs;  // Those that it gives.
  std::vector<Tensor> values;  // In shapes that they take.
};

// Those that have a value already are optional.
std::vector<TensorSpec> RowInputs(const Call& call) {
  std::vector<TensorSpec> inputs = call.signature().inputs;
  if (inputs.empty()) Misuse("the model has no input for the rows to give; name one with --feed");
  for (TensorSpec& input : inputs) input.optional |= call.IsFed(input);
  return inputs;
}

bool HasRows(const std::vector<Tensor>& tensors, int64_t rows) {
  return std::all_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& tensor) { return tensor.dims() > 0 && tensor.dim_size(0) == rows; });
}

std::vector<Tensor> RowOf(std::vector<Tensor> tensors, int64_t row) {
  for (Tensor& tensor : tensors) tensor = tensor.SubSlice(row);
  return tensors;
}

class Scorer {
 public:
  Scorer(const Options& options, const Call& call, Progress& progress)
      : path_(options.rows),
        call_(call),
        inputs_(RowInputs(call)),
        printer_(options, call.signature().outputs),
        progress_(progress),
        batch_size_(options.batch > 0 ? options.batch : kDefaultBatch) {}

  void Add(int64_t line, std::string_view text) {
    Row row{line};
    try {
      for (const auto& [input, value] : ParseJsonRow(text, inputs_, call_.signature().features)) {
        row.inputs.push_back(input);
        row.values.push_back(FitShape(value, inputs_[input]));
      }
    } catch (const std::exception&) {
      Flush();
      return Reject(line, CurrentMessage());
    }
    if (!batch_.empty() && !CanJoin(row)) Flush();
    batch_.push_back(std::move(row));
    if (batch_.size() >= batch_size_) Flush();
  }

  void Flush() {
    // Running the rows of a failed batch one by one finds those at fault.
    if (batch_.size() < 2 || !ScoreTogether()) {
      for (const Row& row : batch_) ScoreAlone(row);
    }
    batch_.clear();
    FlushOutput();
  }

  int64_t bad_rows() const { return bad_rows_; }

 private:
  bool CanJoin(const Row& row) const {
    const auto same_size = [](const Tensor& a, const Tensor& b) { return a.IsSameSize(b); };
    const auto is_batched = [&](size_t input) {
      return inputs_[input].shape.rank() > 0 && inputs_[input].shape[0] < 0;
    };
    return row.inputs == batch_[0].inputs && std::all_of(row.inputs.begin(), row.inputs.end(), is_batched) &&
           HasRows(row.values, 1) &&
           std::equal(row.values.begin(), row.values.end(), batch_[0].values.begin(), same_size);
  }

  bool ScoreTogether() {
    const int64_t rows = std::ssize(batch_);
    Model::Feeds feeds;
    for (size_t i = 0; i < batch_[0].inputs.size(); ++i) {
      const Tensor& first = batch_[0].values[i];
      TensorShape shape = first.shape();
      shape.set_dim(0, rows);
      Tensor& joined = feeds.emplace_back(inputs_[batch_[0].inputs[i]].tensor, Tensor(first.dtype(), shape)).second;
      for (int64_t row = 0; row < rows; ++row)
        CopyElements(batch_[row].values[i], 0, joined, row * first.NumElements(), first.NumElements());
    }
    std::vector<Tensor> results;
    try {
      results = call_.Run(feeds);
    } catch (const std::exception&) {
      return false;
    }
    // A model that does not give a result for each row of a batch gets them singly from now on.
    if (!HasRows(results, rows)) batch_size_ = 1;
    for (int64_t row = 0; row < rows && batch_size_ > 1; ++row) PrintJson(printer_.Bare(RowOf(results, row)));
    return batch_size_ > 1;
  }

  void ScoreAlone(const Row& row) {
    Model::Feeds feeds;
    for (size_t i = 0; i < row.inputs.size(); ++i) feeds.emplace_back(inputs_[row.inputs[i]].tensor, row.values[i]);
    std::vector<Tensor> results;
    try {
      results = call_.Run(feeds);
    } catch (const StatusError&) {
      return Reject(row.line, CurrentMessage());
    }
    PrintJson(printer_.Bare(HasRows(row.values, 1) && HasRows(results, 1) ? RowOf(results, 0) : results));
  }

  void Reject(int64_t line, const std::string& message) {
    ++bad_rows_;
    progress_.Clear();
    Complain(fmt::format("{}:{}: {}", path_, line, message));
    PrintJson(Json::Object{{"error", message}, {"line", line}});
  }

  const std::string& path_;
  const Call& call_;
  const std::vector<TensorSpec> inputs_;
  const ResultPrinter printer_;
  Progress& progress_;
  int64_t batch_size_;
  std::vector<Row> batch_;
  int64_t bad_rows_ = 0;
};

// False at the end.
bool NextRow(LineReader& reader, const std::string& path, std::string& line) {
  while (reader.Next(line)) {
    if (line == "[" || line == "{")
      Fail("'{}' has JSON that spans lines, but --rows takes one value a line; `jq -c` writes that", path);
    if (line.find_first_not_of(" \t") != std::string::npos) return true;
  }
  return false;
}

// Up to the first that is JSON, with their numbers. A table or plain text is refused once, not row by row.
std::vector<std::pair<int64_t, std::string>> FirstRows(LineReader& reader, const std::string& path) {
  std::vector<std::pair<int64_t, std::string>> rows;
  for (std::string line; rows.size() < kMostStrangeLines && NextRow(reader, path, line);) {
    rows.emplace_back(reader.number(), line);
    if (IsJson(line)) return rows;
  }
  if (rows.size() < 2) return rows;
  Fail(
      "'{}' does not have a JSON value on each line: line {} is '{}'; write numbers as [1, 2, 3], text as \"words\" "
      "and "
      "named columns as {{\"age\": 41}}",
      path, rows[0].first, Shortened(rows[0].second, 60));
}

}  // namespace

void ScoreRows(const Options& options) {
  if (!options.outputs.empty()) Misuse("the results of --rows go to standard output; redirect that to a file");
  const Call call(options);
  LineReader reader(options.rows);
  Progress progress(reader.size());
  Scorer scorer(options, call, progress);
  Check(call.model().Load());
  int64_t rows = 0;
  for (const auto& [number, line] : FirstRows(reader, options.rows)) {
    scorer.Add(number, line);
    ++rows;
  }
  for (std::string line; NextRow(reader, options.rows, line);) {
    scorer.Add(reader.number(), line);
    progress.Update(reader.bytes_read(), ++rows);
  }
  scorer.Flush();
  if (rows == 0) Note(fmt::format("'{}' has no rows.", options.rows));
  if (scorer.bad_rows() > 0) Fail("{} of {} could not be scored", scorer.bad_rows(), Counted(rows, "row"));
}

}  // namespace runnel::cli
