#ifndef RUNNEL_TENSOR_VIEW_H_
#define RUNNEL_TENSOR_VIEW_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "runnel/tensor.h"

namespace runnel {
namespace internal {

// Throws an INVALID_ARGUMENT StatusError.
[[noreturn]] RUNNEL_API void FailView(const char* message);
// Floats are uniform in [0, 1), integers over their whole range.
RUNNEL_API void FillRandomly(DataType type, void* data, int64_t count);

// Braced lists nested kDepth deep.
template <typename T, int kDepth>
struct NestedList {
  using type = std::initializer_list<typename NestedList<T, kDepth - 1>::type>;
};
template <typename T>
struct NestedList<T, 0> {
  using type = T;
};

}  // namespace internal

// The elements of a tensor as an array of kRank dimensions, with the part of Eigen::TensorMap's interface that reads
// and writes them. It borrows them, and T is const if it only reads. Indices are checked unless NDEBUG is defined.
template <typename T, int kRank>
class TensorView {
  using Value = std::remove_const_t<T>;

 public:
  using Scalar = T;
  using Index = std::ptrdiff_t;
  using Dimensions = std::array<Index, kRank>;
  static constexpr int NumDimensions = kRank;

  TensorView(T* data, Span<const int64_t> dims) : data_(data) { std::copy_n(dims.begin(), kRank, dims_.begin()); }
  template <typename... Sizes,
            typename = std::enable_if_t<sizeof...(Sizes) == kRank && (std::is_integral_v<Sizes> && ...)>>
  explicit TensorView(T* data, Sizes... sizes) : data_(data), dims_{static_cast<Index>(sizes)...} {}
  TensorView(const TensorView& other) = default;
  template <typename U, typename = std::enable_if_t<std::is_same_v<const U, T>>>
  TensorView(const TensorView<U, kRank>& other) : data_(other.data()), dims_(other.dimensions()) {}

  // Assignment copies the elements.
  const TensorView& operator=(const TensorView& other) const { return operator= <T>(other); }
  template <typename U>
  const TensorView& operator=(const TensorView<U, kRank>& other) const {
    if (other.size() != size()) internal::FailView("the views of an assignment differ in size");
    if (other.data() != data_) std::copy_n(other.data(), size(), data_);
    return *this;
  }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  static constexpr int rank() { return kRank; }
  const Dimensions& dimensions() const { return dims_; }
  Index dimension(Index axis) const { return dims_[static_cast<size_t>(axis)]; }
  Index size() const {
    Index count = 1;
    for (const Index dim : dims_) count *= dim;
    return count;
  }

  // One index for each dimension, or a single one into all the elements.
  template <typename... Indices>
  T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == kRank || sizeof...(Indices) == 1, "give one index for each dimension");
    if constexpr (sizeof...(Indices) == kRank) {
      return (*this)(Dimensions{static_cast<Index>(indices)...});
    } else {
      return data_[Checked(static_cast<Index>(indices)..., size())];
    }
  }
  T& operator()(const Dimensions& indices) const {
    Index offset = 0;
    for (size_t i = 0; i != indices.size(); ++i) offset = (offset * dims_[i]) + Checked(indices[i], dims_[i]);
    return data_[offset];
  }

  const TensorView& setConstant(const Value& value) const {
    std::fill(begin(), end(), value);
    return *this;
  }
  const TensorView& setZero() const { return setConstant(Value()); }
  const TensorView& setRandom() const {
    internal::FillRandomly(kDataTypeOf<T>, data_, size());
    return *this;
  }
  // Elements that the lists leave out keep their values.
  const TensorView& setValues(const typename internal::NestedList<Value, kRank>::type& values) const {
    Dimensions at{};
    Set<0>(values, at);
    return *this;
  }

  // In aligned columns, with a line for each row and an empty one between matrices.
  friend std::ostream& operator<<(std::ostream& out, const TensorView& view) {
    std::vector<std::string> texts;
    size_t width = 0;
    for (const T& element : view) {
      std::ostringstream text;
      text.copyfmt(out);
      if constexpr (std::is_arithmetic_v<T>) {
        text << +element;
      } else {
        text << element;
      }
      width = std::max(width, texts.emplace_back(text.str()).size());
    }
    for (size_t i = 0; i < texts.size(); ++i) {
      std::string gap;
      size_t block = 1;
      for (int axis = kRank - 1; axis > 0 && i % (block *= static_cast<size_t>(view.dimension(axis))) == 0; --axis)
        gap += '\n';
      out << (i == 0 ? "" : gap.empty() ? " " : gap) << std::string(width - texts[i].size(), ' ') << texts[i];
    }
    return out;
  }

 private:
  static Index Checked(Index index, [[maybe_unused]] Index size) {
#ifndef NDEBUG
    if (index < 0 || index >= size) internal::FailView("an index into a tensor is out of range");
#endif
    return index;
  }

  template <int kAxis>
  void Set(const typename internal::NestedList<Value, kRank - kAxis>::type& values, Dimensions& at) const {
    if constexpr (kAxis == kRank) {
      (*this)(at) = values;
    } else {
      if (static_cast<Index>(values.size()) > dims_[kAxis]) internal::FailView("setValues is given too many values");
      at[kAxis] = 0;
      for (const auto& part : values) {
        Set<kAxis + 1>(part, at);
        ++at[kAxis];
      }
    }
  }

  T* data_;
  Dimensions dims_{};
};

// The types that Tensor's methods return.
template <typename T, int kRank = 1, typename Index = std::ptrdiff_t>
struct TTypes {
  using Tensor = TensorView<T, kRank>;
  using ConstTensor = TensorView<const T, kRank>;
  using Scalar = TensorView<T, 0>;
  using ConstScalar = TensorView<const T, 0>;
  using Flat = TensorView<T, 1>;
  using ConstFlat = TensorView<const T, 1>;
  using Vec = Flat;
  using ConstVec = ConstFlat;
  using UnalignedFlat = Flat;
  using UnalignedConstFlat = ConstFlat;
  using Matrix = TensorView<T, 2>;
  using ConstMatrix = TensorView<const T, 2>;
};

}  // namespace runnel

#endif  // RUNNEL_TENSOR_VIEW_H_
