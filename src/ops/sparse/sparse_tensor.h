#pragma once

// Sparse tensors in coordinate form: a matrix of indices, a vector of values and a vector with the dense shape.

#include <cstdint>

#include "ops/op.h"
#include "ops/sparse/rows.h"

namespace runnel {

// A matrix of int64 with an index in each row.
class SparseIndices {
 public:
  // Takes either index type.
  explicit SparseIndices(const Tensor& matrix);

  const Tensor& tensor() const { return matrix_; }
  int64_t count() const { return count_; }
  int64_t rank() const { return rank_; }
  const int64_t* operator[](int64_t entry) const { return matrix_.base<int64_t>() + entry * rank_; }
  Span<const int64_t> at(int64_t entry) const { return {(*this)[entry], static_cast<size_t>(rank_)}; }

  // These fail with INVALID_ARGUMENT. An ordered matrix is in row-major order and repeats no index.
  void CheckBounds(Span<const int64_t> shape) const;
  void CheckOrdered() const;

  // The entries in row-major order, with equal ones as they came.
  Positions Order() const;
  // The sum of index * stride for each entry.
  Positions Offsets(const Dims& strides) const;
  // Where the run of entries ends that share their first `depth` coordinates with entry `start`.
  int64_t GroupEnd(int64_t start, int64_t depth) const;

 private:
  Tensor matrix_;
  int64_t count_;
  int64_t rank_;
};

// Negative, zero or positive as `a` comes before, with or after `b` in row-major order.
inline int CompareIndices(const int64_t* a, const int64_t* b, int64_t rank) {
  for (int64_t d = 0; d < rank; ++d) {
    if (a[d] != b[d]) return a[d] < b[d] ? -1 : 1;
  }
  return 0;
}

// The three parts, checked to agree in their sizes. The indices may still be out of bounds or out of order, and the
// dense shape may have more elements than int64 can count.
struct SparseTensor {
  SparseTensor(const Tensor& index_matrix, const Tensor& value_vector, const Tensor& shape_vector);
  // From inputs first, first + step and first + 2 * step.
  SparseTensor(const KernelContext& k, int first, int step = 1);

  int64_t count() const { return indices.count(); }
  int64_t rank() const { return indices.rank(); }
  void CheckBounds() const { indices.CheckBounds(shape); }
  // The same entries in row-major order.
  SparseTensor Sorted() const;
  // Sorted, with the values of equal indices combined into one entry.
  SparseTensor Coalesced(Combiner combiner) const;
  // Sets outputs first, first + step and first + 2 * step.
  void Emit(KernelContext& k, int first = 0, int step = 1) const;

  SparseIndices indices;
  Tensor values;
  Dims shape;
};

// What is known of a sparse tensor before it is computed.
struct SparseSizes {
  int64_t count = kUnknownDim;
  int64_t rank = kUnknownDim;
};
SparseSizes SparseInputSizes(const ShapeContext& c, int first, int step = 1);
void SetSparseOutput(ShapeContext& c, SparseSizes sizes, int first = 0, int step = 1);

// A vector of int64 that is known to be a shape, and a matrix of `count` indices from their coordinates.
Tensor ShapeVector(Span<const int64_t> shape);
Tensor IndexMatrix(Span<const int64_t> coordinates, int64_t count, int64_t rank);

}  // namespace runnel
