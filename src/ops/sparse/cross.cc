// Feature crosses: for each row, every way to take one feature from each of several dense, sparse or ragged columns.

#include <algorithm>
#include <limits>
#include <string>

#include "ops/ragged/row_splits.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/strings/hash.h"

namespace runnel {
namespace {

constexpr std::string_view kDefaultSeparator = "_X_";

struct Column {
  Tensor values;  // Strings or int64.
  Positions splits;
  bool is_dense = false;

  int64_t rows() const { return std::ssize(splits) - 1; }
};

Column DenseColumn(const Tensor& matrix) {
  Require(matrix.dims() == 2, "a dense input must be a matrix, not of shape {}", matrix.shape());
  return {matrix, UniformSplits(matrix.shape())[0], true};
}

// Entries must be ordered by row. Columns are not read, so they are not checked.
Column SparseColumn(const SparseTensor& sparse) {
  Require(sparse.rank() == 2, "a sparse input must have rank 2, not shape {}", sparse.shape);
  Positions splits(CheckedAdd(sparse.shape[0], 1), 0);
  for (int64_t row = 0, entry = 0; row < sparse.shape[0]; ++row) {
    while (entry < sparse.count() && sparse.indices[entry][0] == row) ++entry;
    splits[row + 1] = entry;
  }
  Require(splits.back() == sparse.count(), "indices[{}] is out of order or out of bounds for shape {}", splits.back(),
          sparse.shape);
  return {sparse.values, splits};
}

Column RaggedColumn(const Tensor& values, const Tensor& row_splits) {
  Require(values.dims() == 1, "a ragged input must have rank 2, but its values have shape {}", values.shape());
  RowSplits(row_splits).Check(values.NumElements());
  const Dims splits = IntsOf(row_splits);
  return {values, {splits.begin(), splits.end()}};
}

class Crosser {
 public:
  using FeatureHash = FunctionRef<uint64_t(const Column&, int64_t position)>;

  explicit Crosser(std::vector<Column> columns) : columns_(std::move(columns)) {
    const int64_t rows = columns_.empty() ? 0 : columns_[0].rows();
    for (const Column& column : columns_)
      Require(column.rows() == rows, "the inputs have {} and {} rows", rows, column.rows());
    for (int64_t row = 0; row < rows; ++row) {
      int64_t crosses = 1;
      for (const Column& column : columns_) crosses = CheckedMul(crosses, column.splits[row + 1] - column.splits[row]);
      splits_.push_back(CheckedAdd(splits_.back(), crosses));
    }
  }

  const Positions& splits() const { return splits_; }

  Tensor Joined(std::string_view separator) const {
    Tensor output(DT_STRING, {splits_.back()});
    std::string text;
    ForEachCross([&](int64_t cross, const Positions& features) {
      text.clear();
      for (size_t i = 0; i < columns_.size(); ++i) {
        const Tensor& values = columns_[i].values;
        if (i > 0) text += separator;
        if (values.dtype() == DT_STRING) {
          text += values.base<tstring>()[features[i]].view();
        } else {
          text += std::to_string(values.base<int64_t>()[features[i]]);
        }
      }
      output.base<tstring>()[cross] = text;
    });
    return output;
  }

  // Without a seed the first feature's hash starts the chain. No buckets means as many as there can be.
  Tensor Hashed(FeatureHash hash, std::optional<uint64_t> seed, int64_t buckets) const {
    std::vector<std::vector<uint64_t>> hashes(columns_.size());
    for (size_t i = 0; i < columns_.size(); ++i) {
      for (int64_t at = 0; at < columns_[i].splits.back(); ++at) hashes[i].push_back(hash(columns_[i], at));
    }
    const uint64_t modulus = buckets > 0 ? buckets : std::numeric_limits<int64_t>::max();
    Tensor output(DT_INT64, {splits_.back()});
    ForEachCross([&](int64_t cross, const Positions& features) {
      uint64_t combined = seed ? CombineFingerprints(*seed, hashes[0][features[0]]) : hashes[0][features[0]];
      for (size_t i = 1; i < hashes.size(); ++i) combined = CombineFingerprints(combined, hashes[i][features[i]]);
      output.base<int64_t>()[cross] = static_cast<int64_t>(combined % modulus);
    });
    return output;
  }

  // For SparseCross and RaggedCross, whose output type decides whether to hash.
  Tensor ByAttributes(const Attrs& attrs, DataType type) const {
    if (type == DT_STRING) return Joined(kDefaultSeparator);
    const auto hash = [](const Column& column, int64_t at) -> uint64_t {
      const Tensor& values = column.values;
      return values.dtype() == DT_STRING ? Fingerprint64(values.base<tstring>()[at]) : values.base<int64_t>()[at];
    };
    return Hashed(hash, attrs.Int("hash_key"), attrs.Int("num_buckets"));
  }

  void EmitSparse(KernelContext& k, const Tensor& values) const {
    int64_t* coordinate = k.output(0, {splits_.back(), 2}).base<int64_t>();
    const int64_t rows = std::ssize(splits_) - 1;
    int64_t widest = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t width = splits_[row + 1] - splits_[row];
      widest = std::max(widest, width);
      for (int64_t i = 0; i < width; ++i) {
        *coordinate++ = row;
        *coordinate++ = i;
      }
    }
    k.set_output(1, values);
    k.set_output(2, ShapeVector({rows, widest}));
  }

 private:
  // The last column varies fastest.
  void ForEachCross(FunctionRef<void(int64_t cross, const Positions& features)> visit) const {
    Positions features(columns_.size());
    for (size_t row = 0; row + 1 < splits_.size(); ++row) {
      for (size_t i = 0; i < columns_.size(); ++i) features[i] = columns_[i].splits[row];
      for (int64_t cross = splits_[row]; cross < splits_[row + 1]; ++cross) {
        visit(cross, features);
        for (size_t i = columns_.size(); i-- > 0 && ++features[i] == columns_[i].splits[row + 1];) {
          features[i] = columns_[i].splits[row];
        }
      }
    }
  }

  std::vector<Column> columns_;
  Positions splits_ = {0};
};

int ListLength(const NodeContext& node, std::string_view types) {
  return static_cast<int>(node.attrs().Types(types).size());
}

void SparseCrossShape(ShapeContext& c) {
  Require(c.attrs().Int("N") == ListLength(c, "sparse_types"), "each sparse input needs indices, values and a shape");
  SetSparseOutput(c, {.rank = 2});
}

Crosser SparseCrosser(const KernelContext& k) {
  const int sparse = ListLength(k, "sparse_types");
  std::vector<Column> columns;
  for (int i = 0; i < sparse; ++i) columns.push_back(SparseColumn(SparseTensor(k, i, sparse)));
  for (int i = 0; i < ListLength(k, "dense_types"); ++i) columns.push_back(DenseColumn(k.input(3 * sparse + i)));
  return Crosser(std::move(columns));
}

void SparseCross(KernelContext& k) {
  const Crosser crosser = SparseCrosser(k);
  crosser.EmitSparse(k, crosser.ByAttributes(k.attrs(), k.output_type(1)));
}

void SparseCrossV2(KernelContext& k) {
  const Tensor& separator = k.input(k.num_inputs() - 1);
  Require(separator.dims() == 0, "the separator must be a scalar, not of shape {}", separator.shape());
  const Crosser crosser = SparseCrosser(k);
  crosser.EmitSparse(k, crosser.Joined(separator.item<tstring>()));
}

void SparseCrossHashed(KernelContext& k) {
  const int settings = k.num_inputs() - 3;
  const bool strong = k.input(settings + 1).item<bool>();
  const auto salt = k.input(settings + 2).values<int64_t>();
  Require(salt.size() == 2, "the salt must have 2 elements, not {}", salt.size());
  // TensorFlow hashes only the low four bytes of an integer, and leaves a dense one as it is.
  const auto hash = [&](const Column& column, int64_t at) -> uint64_t {
    const bool is_text = column.values.dtype() == DT_STRING;
    if (!is_text && column.is_dense && !strong) return column.values.base<int64_t>()[at];
    const std::string_view bytes = is_text ? column.values.base<tstring>()[at].view()
                                           : std::string_view(column.values.base<char>() + at * sizeof(int64_t), 4);
    return strong ? KeyedHash(salt, bytes) : Fingerprint64(bytes);
  };
  const Crosser crosser = SparseCrosser(k);
  crosser.EmitSparse(k, crosser.Hashed(hash, std::nullopt, ScalarInt(k.input(settings))));
}

void RaggedCrossShape(ShapeContext& c) {
  const std::string& order = c.attrs().String("input_order");
  const auto count = [&](char kind) { return std::count(order.begin(), order.end(), kind); };
  Require(count('R') == ListLength(c, "ragged_values_types") && count('R') == ListLength(c, "ragged_splits_types") &&
              count('S') == c.attrs().Int("Nsparse") && count('S') == ListLength(c, "sparse_values_types") &&
              count('D') == ListLength(c, "dense_types") && count('R') + count('S') + count('D') == order.size(),
          "input_order '{}' does not describe the inputs", order);
  int64_t splits = count('R') > 0 ? c.input(count('R'), 1)[0] : kUnknownDim;
  if (count('D') > 0) splits = MergeDims(splits, AddDims(c.input(c.num_inputs() - 1, 2)[0], 1));
  c.set_output(0, {kUnknownDim});
  c.set_output(1, {splits});
}

void RaggedCross(KernelContext& k) {
  const int ragged = ListLength(k, "ragged_values_types");
  const int sparse = ListLength(k, "sparse_values_types");
  int next_ragged = 0;
  int next_sparse = 2 * ragged;
  int next_dense = 2 * ragged + 3 * sparse;
  std::vector<Column> columns;
  for (const char kind : k.attrs().String("input_order")) {
    if (kind == 'R') {
      columns.push_back(RaggedColumn(k.input(next_ragged), k.input(ragged + next_ragged)));
      ++next_ragged;
    } else {
      columns.push_back(kind == 'S' ? SparseColumn(SparseTensor(k, next_sparse++, sparse))
                                    : DenseColumn(k.input(next_dense++)));
    }
  }
  const Crosser crosser(std::move(columns));
  k.set_output(1, IntVector(crosser.splits(), k.output_type(1)));
  k.set_output(0, crosser.ByAttributes(k.attrs(), k.output_type(0)));
}

const OpRecord kOps[] = {
    {.name = "SparseCross", .shape = SparseCrossShape, .run = SparseCross},
    {.name = "SparseCrossV2", .shape = SparseCrossShape, .run = SparseCrossV2},
    {.name = "SparseCrossHashed", .shape = SparseCrossShape, .run = SparseCrossHashed},
    {.name = "RaggedCross", .shape = RaggedCrossShape, .run = RaggedCross},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
