#ifndef RUNNEL_TENSOR_SHAPE_H_
#define RUNNEL_TENSOR_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>

#include "runnel/dims.h"
#include "runnel/export.h"
#include "runnel/span.h"
#include "runnel/status.h"

namespace Eigen {
template <typename Index, int kRank>
struct DSizes;
}  // namespace Eigen

namespace tensorflow {

class TensorShape;
class TensorShapeProto;

struct TensorShapeDim {
  int64_t size;
};

// A shape whose rank or dimensions may be unknown (-1). Anything that would make it impossible (a dimension below -1,
// over 254 dimensions, a count beyond int64, an axis out of range) throws an INVALID_ARGUMENT StatusError.
class PartialTensorShape {
 public:
  struct Iterator {
    const int64_t* at;
    TensorShapeDim operator*() const { return {*at}; }
    Iterator& operator++() {
      ++at;
      return *this;
    }
    bool operator==(const Iterator& other) const { return at == other.at; }
    bool operator!=(const Iterator& other) const { return at != other.at; }
  };

  // Of unknown rank, which is also what `PartialTensorShape{}` means; `PartialTensorShape({})` is a scalar.
  PartialTensorShape() = default;
  PartialTensorShape(std::initializer_list<int64_t> dims)
      : PartialTensorShape(Span<const int64_t>(dims.begin(), dims.size())) {}
  RUNNEL_TAGGED explicit PartialTensorShape(Span<const int64_t> dims);
  PartialTensorShape(const Dims& dims) : PartialTensorShape(Span<const int64_t>(dims)) {}
  RUNNEL_TAGGED PartialTensorShape(const TensorShapeProto& proto);
  RUNNEL_TAGGED static PartialTensorShape OfRank(int64_t rank);
  RUNNEL_TAGGED static Status BuildPartialTensorShape(Span<const int64_t> dims, PartialTensorShape* shape);
  template <typename Integer>
  static Status MakePartialShape(const Integer* dims, int rank, PartialTensorShape* shape) {
    Dims wide;
    for (int axis = 0; axis < rank; ++axis) wide.push_back(dims[axis]);
    return BuildPartialTensorShape(wide, shape);
  }
  static constexpr int MaxDimensions() { return 254; }

  bool unknown_rank() const { return !has_rank_; }
  bool IsFullyDefined() const { return count_ >= 0; }
  // The rank, or -1.
  int dims() const { return has_rank_ ? static_cast<int>(dims_.size()) : -1; }
  int rank() const { return dims(); }
  // The number of elements, or -1 unless fully defined.
  int64_t num_elements() const { return count_; }
  // Negative axes count from the end. Every dimension of a shape of unknown rank is -1.
  int64_t operator[](int64_t axis) const {
    return static_cast<uint64_t>(axis) < dims_.size() ? dims_[static_cast<size_t>(axis)] : UnusualDim(axis);
  }
  int64_t dim_size(int axis) const { return (*this)[axis]; }
  const Dims& dim_sizes() const { return dims_; }
  Iterator begin() const { return {dims_.begin()}; }
  Iterator end() const { return {dims_.end()}; }

  // Edits leave a shape of unknown rank as it is.
  void AddDim(int64_t size) { InsertDim(static_cast<int>(dims_.size()), size); }
  RUNNEL_TAGGED void InsertDim(int axis, int64_t size);
  RUNNEL_TAGGED void set_dim(int axis, int64_t size);
  RUNNEL_TAGGED void RemoveDim(int axis);
  RUNNEL_TAGGED void RemoveDimRange(int begin, int end);
  void RemoveLastDims(int count) { RemoveDimRange(dims() - count, dims()); }
  RUNNEL_TAGGED void AppendShape(const PartialTensorShape& tail);
  RUNNEL_TAGGED void Clear();
  // The same edits, which return their errors.
  RUNNEL_TAGGED Status AddDimWithStatus(int64_t size);
  RUNNEL_TAGGED Status InsertDimWithStatus(int axis, int64_t size);
  RUNNEL_TAGGED Status SetDimWithStatus(int axis, int64_t size);
  RUNNEL_TAGGED Status RemoveDimWithStatus(int axis);
  RUNNEL_TAGGED Status RemoveDimRangeWithStatus(int begin, int end);
  RUNNEL_TAGGED Status RemoveLastDimsWithStatus(int count);
  RUNNEL_TAGGED Status AppendShapeWithStatus(const PartialTensorShape& tail);

  // Dimensions [begin, end); negative bounds count from the end, and `end` is clamped to the rank.
  RUNNEL_TAGGED PartialTensorShape Sub(int begin, int end = MaxDimensions()) const;
  RUNNEL_TAGGED PartialTensorShape Concatenate(const PartialTensorShape& tail) const;
  RUNNEL_TAGGED PartialTensorShape Concatenate(int64_t size) const;
  RUNNEL_TAGGED Status ConcatenateWithStatus(const PartialTensorShape& tail, PartialTensorShape* result) const;
  RUNNEL_TAGGED Status ConcatenateWithStatus(int64_t size, PartialTensorShape* result) const;
  RUNNEL_TAGGED bool IsCompatibleWith(const PartialTensorShape& other) const;
  bool IsIdenticalTo(const PartialTensorShape& other) const {
    return has_rank_ == other.has_rank_ && dims_ == other.dims_;
  }
  RUNNEL_TAGGED Status MergeWith(const PartialTensorShape& other, PartialTensorShape* result) const;
  RUNNEL_TAGGED bool AsTensorShape(TensorShape* shape) const;
  RUNNEL_TAGGED void AsProto(TensorShapeProto* proto) const;
  RUNNEL_TAGGED TensorShapeProto AsProto() const;
  // "[2,?]", or "<unknown>".
  RUNNEL_TAGGED std::string DebugString() const;

  friend bool operator==(const PartialTensorShape& a, const PartialTensorShape& b) { return a.IsIdenticalTo(b); }
  friend bool operator!=(const PartialTensorShape& a, const PartialTensorShape& b) { return !a.IsIdenticalTo(b); }

 protected:
  // Makes this shape refuse unknown dimensions from now on.
  RUNNEL_TAGGED void MustBeFull();
  void BecomeFullScalar() {
    has_rank_ = true;
    count_ = 1;
    full_only_.set = true;
  }

 private:
  // Belongs to the object, not to its value, so copies and assignments leave it alone.
  struct FullOnly {
    FullOnly() = default;
    FullOnly(const FullOnly& /*other*/) noexcept {}
    FullOnly& operator=(const FullOnly& /*other*/) noexcept { return *this; }
    bool set = false;
  };
  RUNNEL_TAGGED int64_t UnusualDim(int64_t axis) const;
  RUNNEL_TAGGED void SetDims(const Dims& dims);

  Dims dims_;
  int64_t count_ = -1;
  bool has_rank_ = false;
  FullOnly full_only_;
};

// A fully defined shape; a scalar by default.
class TensorShape : public PartialTensorShape {
 public:
  TensorShape() { BecomeFullScalar(); }
  TensorShape(std::initializer_list<int64_t> dims) : PartialTensorShape(dims) { MustBeFull(); }
  explicit TensorShape(Span<const int64_t> dims) : PartialTensorShape(dims) { MustBeFull(); }
  TensorShape(const Dims& dims) : PartialTensorShape(dims) { MustBeFull(); }
  RUNNEL_TAGGED TensorShape(const TensorShapeProto& proto);
  TensorShape(const TensorShape& other) : TensorShape() { *this = other; }
  TensorShape(TensorShape&& other) noexcept : TensorShape() { *this = static_cast<TensorShape&&>(other); }
  TensorShape& operator=(const TensorShape& other) = default;
  TensorShape& operator=(TensorShape&& other) = default;
  // Throws unless `shape` is fully defined.
  RUNNEL_TAGGED static TensorShape From(const PartialTensorShape& shape);
  RUNNEL_TAGGED static Status BuildTensorShape(Span<const int64_t> dims, TensorShape* shape);
  RUNNEL_TAGGED static Status BuildTensorShape(const TensorShapeProto& proto, TensorShape* shape);
  RUNNEL_TAGGED static bool IsValid(const TensorShapeProto& proto);

  bool IsSameSize(const TensorShape& other) const { return dim_sizes() == other.dim_sizes(); }
  // For Eigen's expressions. The second adds dimensions of size 1 up to that rank.
  template <int kRank, typename Index = std::ptrdiff_t>
  Eigen::DSizes<Index, kRank> AsEigenDSizes() const {
    CheckRankBetween(kRank, kRank);
    return AsEigenDSizesWithPadding<kRank, Index>();
  }
  template <int kRank, typename Index = std::ptrdiff_t>
  Eigen::DSizes<Index, kRank> AsEigenDSizesWithPadding() const {
    CheckRankBetween(0, kRank);
    Eigen::DSizes<Index, kRank> sizes;
    for (int axis = 0; axis < kRank; ++axis) sizes[axis] = axis < dims() ? static_cast<Index>(dim_size(axis)) : 1;
    return sizes;
  }
  TensorShape Sub(int begin, int end = MaxDimensions()) const { return From(PartialTensorShape::Sub(begin, end)); }

 private:
  RUNNEL_TAGGED void CheckRankBetween(int lowest, int highest) const;
};

RUNNEL_TAGGED std::ostream& operator<<(std::ostream& out, const PartialTensorShape& shape);

}  // namespace tensorflow

#endif  // RUNNEL_TENSOR_SHAPE_H_
