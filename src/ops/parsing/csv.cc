// Records of comma-separated values, as in RFC 4180.

#include <algorithm>
#include <string>

#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

// Takes the fields of one record in turn.
class FieldReader {
 public:
  FieldReader(std::string_view record, char delimiter, bool has_quotes)
      : rest_(record), delimiter_(delimiter), has_quotes_(has_quotes) {}

  // The field lasts until the next call.
  std::optional<std::string_view> Next() {
    while (rest_.starts_with('\r') || rest_.starts_with('\n')) {
      rest_.remove_prefix(1);
      after_delimiter_ = false;
    }
    if (rest_.empty() && !after_delimiter_) return std::nullopt;
    const std::string_view field = has_quotes_ && rest_.starts_with('"') ? TakeQuoted() : TakePlain();
    after_delimiter_ = !rest_.empty();
    if (after_delimiter_) rest_.remove_prefix(1);
    return field;
  }

 private:
  std::string_view TakePlain() {
    size_t size = 0;
    for (; size < rest_.size() && rest_[size] != delimiter_; ++size) {
      Require(rest_[size] != '\r' && rest_[size] != '\n', "a field with a line break (CR or LF) must be quoted");
      Require(!has_quotes_ || rest_[size] != '"', "a field with a quote must be quoted");
    }
    const std::string_view field = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return field;
  }

  std::string_view TakeQuoted() {
    unescaped_.clear();
    while (true) {
      const size_t quote = rest_.find('"', 1);
      Require(quote != std::string_view::npos, "a quoted field has no closing quote");
      unescaped_ += rest_.substr(1, quote - 1);
      rest_.remove_prefix(quote + 1);
      if (rest_.empty() || rest_[0] == delimiter_) return unescaped_;
      Require(rest_[0] == '"', "a quote inside a quoted field must be doubled");
      unescaped_ += '"';
    }
  }

  std::string_view rest_;
  char delimiter_;
  bool has_quotes_;
  bool after_delimiter_ = false;
  std::string unescaped_;
};

void DecodeCsvShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) {
    const Shape& fallback = c.input(i + 1);
    Require(fallback.rank() <= 1 && fallback.num_elements() <= 1,
            "default {} must have one value or none, not shape {}", i, fallback);
    c.set_output(i, c.input(0));
  }
}

class CsvKernel {
 public:
  explicit CsvKernel(const KernelContext& k)
      : delimiter_(k.attrs().String("field_delim")),
        has_quotes_(k.attrs().Bool("use_quote_delim")),
        missing_(k.attrs().String("na_value")),
        selected_(k.attrs().Ints("select_cols")) {
    Require(delimiter_.size() == 1, "field_delim must be one byte, not '{}'", delimiter_);
    if (selected_.empty()) return;
    Require(selected_.size() == k.num_outputs(), "select_cols names {} columns for {} defaults", selected_.size(),
            k.num_outputs());
    Require(selected_[0] >= 0 &&
                std::adjacent_find(selected_.begin(), selected_.end(), std::greater_equal()) == selected_.end(),
            "select_cols must rise strictly and not be negative, but is {}", selected_);
  }

  void operator()(KernelContext& k) const {
    for (int i = 0; i < k.num_outputs(); ++i) k.output(i);
    for (int64_t record = 0; record < k.input(0).NumElements(); ++record) {
      try {
        ReadRecord(k, record);
      } catch (const StatusError&) {
        RethrowWithContext(Format("record {}", record));
      }
    }
  }

 private:
  void ReadRecord(KernelContext& k, int64_t record) const {
    FieldReader reader(k.input(0).base<tstring>()[record], delimiter_[0], has_quotes_);
    int output = 0;
    for (int64_t column = 0; output < k.num_outputs(); ++column) {
      const std::optional<std::string_view> field = reader.Next();
      Require(field.has_value(), "it has only {} of the {} expected fields", output, k.num_outputs());
      if (selected_.empty() || selected_[output] == column) Store(k, *field, output++, record);
    }
    Require(!selected_.empty() || !reader.Next(), "it has more than the {} expected fields", k.num_outputs());
  }

  void Store(KernelContext& k, std::string_view field, int output, int64_t record) const {
    Tensor& column = k.output(output);
    if (field.empty() || field == missing_) {
      Require(k.input(output + 1).NumElements() > 0, "field {} is required but missing", output);
      CopyElements(column, record, k.input(output + 1), 0, 1);
    } else if (column.dtype() == DT_STRING) {
      column.base<tstring>()[record] = field;
    } else {
      Require(ParseNumber(field, column, record), "field {} is not a valid {}: '{}'", output, column.dtype(),
              Excerpt(field));
    }
  }

  std::string delimiter_;
  bool has_quotes_;
  std::string missing_;
  std::vector<int64_t> selected_;
};

Kernel DecodeCsv(KernelContext& k) { return CsvKernel(k); }

const OpRecord kOps[] = {{.name = "DecodeCSV", .shape = DecodeCsvShape, .prepare = DecodeCsv}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
