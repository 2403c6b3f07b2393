// Ops that read vocabularies: filling a table, and carrying embeddings over to another vocabulary.

#include <string_view>
#include <unordered_map>

#include "formats/checkpoint.h"
#include "ops/lookup/table.h"
#include "ops/lookup/text_file.h"
#include "ops/state/handles.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

std::string_view Field(const TextFile& file, int64_t line, int64_t column, char delimiter) {
  std::string_view rest = file.lines()[line];
  if (column == kWholeLine) return rest;
  for (int64_t skipped = 0; skipped < column; ++skipped) {
    const size_t end = rest.find(delimiter);
    if (end == std::string_view::npos) {
      file.RejectLine(line, Format("expected at least {} columns, but found {}", column + 1, skipped + 1));
    }
    rest.remove_prefix(end + 1);
  }
  return rest.substr(0, rest.find(delimiter));
}

Tensor ReadColumn(const TextFile& file, int64_t column, DataType type, const Attrs& attrs) {
  Require(column != kLineNumber || type == DT_INT64, "line numbers are int64, but the table needs {}", type);
  Require(type == DT_STRING || type == DT_INT64 || type == DT_INT32 || type == DT_FLOAT || type == DT_DOUBLE,
          "values of type {} cannot be read from a text file", type);
  const char delimiter = attrs.String("delimiter")[0];
  const int64_t offset = attrs.Int("offset");
  Tensor values(type, {static_cast<int64_t>(file.lines().size())});
  for (int64_t line = 0; line < values.NumElements(); ++line) {
    if (column == kLineNumber) {
      values.base<int64_t>()[line] = line + offset;
      continue;
    }
    const std::string_view field = Field(file, line, column, delimiter);
    if (type == DT_STRING) {
      values.base<tstring>()[line] = field;
    } else if (!ParseNumber(field, values, line)) {
      file.RejectLine(line, Format("'{}' is not a valid {}", Excerpt(field), type));
    } else if (type == DT_INT32) {
      // TensorFlow shifts numbers of this type as it does line numbers, and those of no other.
      values.base<int32_t>()[line] += static_cast<int32_t>(offset);
    }
  }
  return values;
}

void InitializeShape(ShapeContext& c) {
  RequireScalar(c, 1);
  Require(c.attrs().String("delimiter").size() == 1, "the delimiter must be one character");
}

void InitializeFromFile(KernelContext& k) {
  auto& table = InputResource<LookupTable>(k, 0, "lookup table");
  if (table.IsSealed()) return;
  const std::string_view path = k.input(1).item<tstring>();
  const int64_t size = k.attrs().Int("vocab_size");
  const TextFile file(path, k.control(), size);
  Require(size < 0 || file.lines().size() == size, "'{}' has {} lines, but vocab_size is {}", path, file.lines().size(),
          size);
  file.RequireEntries();
  const Tensor keys = ReadColumn(file, k.attrs().Int("key_index"), table.schema().key_type, k.attrs());
  const Tensor values = ReadColumn(file, k.attrs().Int("value_index"), table.schema().value_type, k.attrs());
  try {
    table.Import(keys, values);
  } catch (...) {
    RethrowWithContext(Format("'{}'", path));
  }
}

void RemappingShape(ShapeContext& c) {
  RequireScalar(c, 0);
  RequireScalar(c, 1);
  c.set_output(0, {c.attrs().Int("num_new_vocab")});
  c.set_output(1, TensorShape());
}

void GenerateRemapping(KernelContext& k) {
  const TextFile fresh(k.input(0).item<tstring>(), k.control());
  fresh.RequireEntries();
  const int64_t offset = k.attrs().Int("new_vocab_offset");
  const int64_t count = k.attrs().Int("num_new_vocab");
  Require(CheckedAdd(offset, count) <= fresh.lines().size(), "the new vocabulary has {} lines, not {} after line {}",
          fresh.lines().size(), count, offset);
  const int64_t old_size = k.attrs().Int("old_vocab_size");
  const TextFile old(k.input(1).item<tstring>(), k.control(), old_size);
  Require(old_size < 0 || old.lines().size() == old_size, "the old vocabulary has {} lines, but old_vocab_size is {}",
          old.lines().size(), old_size);
  old.RequireEntries();

  std::unordered_map<std::string_view, int64_t> old_ids;
  for (int64_t id = 0; id < old.lines().size(); ++id) {
    if (old_ids.emplace(old.lines()[id], id).second) continue;
    Fail(StatusCode::kFailedPrecondition, "'{}', line {}: an earlier line has the same entry",
         k.input(1).item<tstring>().view(), id + 1);
  }
  int32_t present = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto found = old_ids.find(fresh.lines()[offset + i]);
    k.output(0).base<int64_t>()[i] = found != old_ids.end() ? found->second : -1;
    present += found != old_ids.end() ? 1 : 0;
  }
  *k.output(1).base<int32_t>() = present;
}

void RemapMatrixShape(ShapeContext& c) {
  const int64_t rows = MergeDims(c.input(2, 1)[0], c.attrs().Int("num_rows"));
  const int64_t columns = c.attrs().Int("num_cols");
  if (c.input(3, 1)[0] != 0) MergeDims(c.input(3)[0], columns);
  c.set_output(0, {rows, columns});
}

// Entry (r, c) comes from the old matrix at the remapped row and column or, where either is negative, is the next of
// the initializing values.
void LoadAndRemapMatrix(KernelContext& k) {
  const std::string_view prefix = k.input(0).item<tstring>();
  const std::string_view name = k.input(1).item<tstring>();
  k.control().CheckFileAccess(prefix);
  const Tensor old = CheckpointReader::Open(prefix)->Read(name);
  Require(old.dtype() == DT_FLOAT && old.dims() == 2, "'{}' in '{}' is not a matrix of floats", name, prefix);
  const Span<const int64_t> rows = k.input(2).values<int64_t>();
  const Span<const int64_t> columns = k.input(3).values<int64_t>();
  const Span<const float> initial = k.input(4).values<float>();
  const int64_t width = k.output(0).dim_size(1);
  Require(!columns.empty() || old.dim_size(1) == width, "'{}' has {} columns, not {}", name, old.dim_size(1), width);

  float* out = k.output(0).base<float>();
  size_t used = 0;
  for (const int64_t row : rows) {
    for (int64_t c = 0; c < width; ++c) {
      const int64_t column = columns.empty() ? c : columns[c];
      if (row < 0 || column < 0) {
        Require(used < initial.size(), "the {} initializing_values are too few", initial.size());
        *out++ = initial[used++];
      } else {
        Require(row < old.dim_size(0) && column < old.dim_size(1), "'{}' has the shape {}, and no entry [{},{}]", name,
                old.shape(), row, column);
        *out++ = old.base<float>()[row * old.dim_size(1) + column];
      }
    }
  }
  Require(used == initial.size(), "there are {} initializing_values for {} missing entries", initial.size(), used);
}

const OpRecord kOps[] = {
    {.name = "InitializeTableFromTextFile", .shape = InitializeShape, .run = InitializeFromFile},
    {.name = "InitializeTableFromTextFileV2", .shape = InitializeShape, .run = InitializeFromFile},
    {.name = "GenerateVocabRemapping",
     .shape = RemappingShape,
     .run = GenerateRemapping,
     .gradient = ZeroGradient,
     .flags = kStateful | kReadOnly},
    {.name = "LoadAndRemapMatrix", .shape = RemapMatrixShape, .run = LoadAndRemapMatrix, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
