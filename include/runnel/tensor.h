#ifndef RUNNEL_TENSOR_H_
#define RUNNEL_TENSOR_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runnel/data_type.h"
#include "runnel/element_types.h"
#include "runnel/export.h"
#include "runnel/span.h"
#include "runnel/status.h"
#include "runnel/tensor_shape.h"

namespace runnel {

class TensorProto;
// Defined in runnel/tensor_view.h.
template <typename T, int kRank>
class TensorView;

// Owns the memory of tensors. It starts with one reference and is destroyed on the thread that drops the last.
class RUNNEL_API TensorBuffer {
 public:
  TensorBuffer(const TensorBuffer&) = delete;
  TensorBuffer& operator=(const TensorBuffer&) = delete;

  void Ref() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Unref() {
    if (RefCountIsOne() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) Destroy();
  }
  bool RefCountIsOne() const { return references_.load(std::memory_order_acquire) == 1; }
  // False for memory that a caller lent, which the library never overwrites.
  virtual bool OwnsMemory() const = 0;

  // Names the present contents, for caches of things derived from them. Never repeats within a process.
  uint64_t serial();
  // To be called after overwriting contents that others may have seen.
  void ForgetSerial() { serial_.store(0, std::memory_order_relaxed); }

 protected:
  TensorBuffer() = default;
  virtual ~TensorBuffer();
  virtual void Destroy() { delete this; }

 private:
  std::atomic<int64_t> references_{1};
  std::atomic<uint64_t> serial_{0};
};

// A type, a shape and shared row-major elements. Copies share the elements. Viewing it as the wrong type or shape,
// or asking for more memory than there is, throws a StatusError.
class RUNNEL_API Tensor {
  template <typename T>
  using IfNumber = std::enable_if_t<std::is_arithmetic_v<T> || std::is_same_v<T, half> || std::is_same_v<T, bfloat16> ||
                                    std::is_same_v<T, complex64> || std::is_same_v<T, complex128>>;

 public:
  static constexpr size_t kAlignment = 64;

  // An empty vector of floats.
  Tensor() : Tensor(DT_FLOAT) {}
  explicit Tensor(DataType type) : shape_(EmptyShape()), dtype_(type) {}
  // Numbers start uninitialised, strings empty.
  Tensor(DataType type, const TensorShape& shape);
  // Takes over one reference to `owner`. With no owner the tensor only borrows `data`.
  Tensor(DataType type, const TensorShape& shape, void* data, TensorBuffer* owner)
      : shape_(shape), data_(data), buffer_(owner), dtype_(type) {}
  template <typename T, typename = IfNumber<T>>
  explicit Tensor(T number) : Tensor(kDataTypeOf<T>, TensorShape()) {
    *base<T>() = number;
  }
  explicit Tensor(std::string_view text);
  explicit Tensor(const char* text) : Tensor(std::string_view(text)) {}
  Tensor(const Tensor& other) : Tensor(other.dtype_, other.shape_, other.data_, other.buffer_) {
    if (buffer_ != nullptr) buffer_->Ref();
  }
  Tensor(Tensor&& other) noexcept
      : shape_(std::move(other.shape_)),
        data_(std::exchange(other.data_, nullptr)),
        buffer_(std::exchange(other.buffer_, nullptr)),
        dtype_(other.dtype_) {}
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() { Release(); }
  static Status BuildTensor(DataType type, const TensorShape& shape, Tensor* tensor);

  DataType dtype() const { return dtype_; }
  const TensorShape& shape() const { return shape_; }
  int dims() const { return shape_.dims(); }
  // Negative axes count from the end.
  int64_t dim_size(int axis) const { return shape_[axis]; }
  int64_t NumElements() const { return shape_.num_elements(); }
  bool IsSameSize(const Tensor& other) const { return shape_.IsSameSize(other.shape_); }
  bool IsInitialized() const { return data_ != nullptr || NumElements() == 0; }
  bool IsAligned() const { return reinterpret_cast<uintptr_t>(data_) % kAlignment == 0; }
  bool SharesBufferWith(const Tensor& other) const { return buffer_ != nullptr && buffer_ == other.buffer_; }
  // Whether nothing else can see these elements, so that they may be overwritten.
  bool RefCountIsOne() const { return buffer_ != nullptr && buffer_->RefCountIsOne() && buffer_->OwnsMemory(); }
  // The size of the elements, with the text of strings.
  size_t TotalBytes() const;
  size_t AllocatedBytes() const { return TotalBytes(); }

  void* data() const { return data_; }
  TensorBuffer* buffer() const { return buffer_; }
  // The elements as they lie in memory.
  std::string_view tensor_data() const;
  // The first element, whatever the tensor's type.
  template <typename T>
  T* base() const {
    return static_cast<T*>(data_);
  }
  // All the elements, with the type checked. Quantized tensors answer to their storage type.
  template <typename T>
  Span<T> values() {
    return Span<T>(Checked<T>(), static_cast<size_t>(NumElements()));
  }
  template <typename T>
  Span<const T> values() const {
    // In braces the two would be a list of bools.
    return Span<const T>(Checked<T>(), static_cast<size_t>(NumElements()));
  }
  // The only element.
  template <typename T>
  const T& item() const {
    CheckOneElement();
    return *Checked<T>();
  }

  // Typed views, for which runnel/tensor_view.h must be included.
#define RUNNEL_TENSOR_VIEWS(qualifier)                                               \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> shaped(Span<const int64_t> dims) qualifier {            \
    return {Checked<T>(), CheckedDims(dims, N)};                                     \
  }                                                                                  \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> unaligned_shaped(Span<const int64_t> dims) qualifier {  \
    return shaped<T, N>(dims);                                                       \
  }                                                                                  \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> bit_casted_shaped(Span<const int64_t> dims) qualifier { \
    return Bitcast(kDataTypeOf<T>, TensorShape(dims)).template tensor<T, N>();       \
  }                                                                                  \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> bit_casted_tensor() qualifier {                         \
    return bit_casted_shaped<T, N>(shape_.dim_sizes());                              \
  }                                                                                  \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> reinterpret_last_dimension() qualifier {                \
    return bit_casted_shaped<T, N>(shape_.Sub(0, static_cast<int>(N)).dim_sizes());  \
  }                                                                                  \
  template <typename T, size_t N>                                                    \
  TensorView<qualifier T, N> tensor() qualifier {                                    \
    return shaped<T, N>(shape_.dim_sizes());                                         \
  }                                                                                  \
  template <typename T>                                                              \
  TensorView<qualifier T, 0> scalar() qualifier {                                    \
    return shaped<T, 0>({});                                                         \
  }                                                                                  \
  template <typename T>                                                              \
  TensorView<qualifier T, 1> vec() qualifier {                                       \
    return tensor<T, 1>();                                                           \
  }                                                                                  \
  template <typename T>                                                              \
  TensorView<qualifier T, 2> matrix() qualifier {                                    \
    return tensor<T, 2>();                                                           \
  }                                                                                  \
  template <typename T>                                                              \
  TensorView<qualifier T, 1> flat() qualifier {                                      \
    return shaped<T, 1>({NumElements()});                                            \
  }                                                                                  \
  template <typename T>                                                              \
  TensorView<qualifier T, 1> unaligned_flat() qualifier {                            \
    return flat<T>();                                                                \
  }                                                                                  \
  template <typename T, size_t N = 2>                                                \
  TensorView<qualifier T, N> flat_inner_dims() qualifier {                           \
    return shaped<T, N>(CollapsedDims(dims() - static_cast<int>(N), N));             \
  }                                                                                  \
  template <typename T, size_t N = 2>                                                \
  TensorView<qualifier T, N> flat_outer_dims() qualifier {                           \
    return shaped<T, N>(CollapsedDims(0, N));                                        \
  }                                                                                  \
  template <typename T, size_t N = 3>                                                \
  TensorView<qualifier T, N> flat_inner_outer_dims(int64_t begin) qualifier {        \
    return shaped<T, N>(CollapsedDims(static_cast<int>(begin), N));                  \
  }
  RUNNEL_TENSOR_VIEWS()
  RUNNEL_TENSOR_VIEWS(const)
#undef RUNNEL_TENSOR_VIEWS

  // These share the elements.
  Tensor Reshaped(const TensorShape& shape) const;
  Tensor Slice(int64_t start, int64_t limit) const;
  Tensor SubSlice(int64_t index) const;
  bool CopyFrom(const Tensor& other, const TensorShape& shape);
  Status BitcastFrom(const Tensor& other, DataType type, const TensorShape& shape);

  // Drops the elements and keeps the type and shape.
  void Release() {
    if (buffer_ != nullptr) std::exchange(buffer_, nullptr)->Unref();
    data_ = nullptr;
  }

  bool FromProto(const TensorProto& proto);
  void AsProtoField(TensorProto* proto) const;
  void AsProtoTensorContent(TensorProto* proto) const;

  // Up to `max_entries` values in nested brackets (all, if negative). `print_v2` keeps that many at each end of
  // each dimension instead.
  std::string SummarizeValue(int64_t max_entries, bool print_v2 = false) const;
  std::string DebugString(int num_values = 3) const;
  std::string DeviceSafeDebugString() const;

 private:
  template <typename T>
  T* Checked() const {
    if (dtype_ != kDataTypeOf<T>) CheckStoredAs(kDataTypeOf<T>);
    return base<T>();
  }
  static const TensorShape& EmptyShape();
  Tensor Bitcast(DataType type, const TensorShape& shape) const;
  void CheckStoredAs(DataType type) const;
  void CheckOneElement() const;
  Span<const int64_t> CheckedDims(Span<const int64_t> dims, size_t rank) const;
  // `rank` dimensions starting at `begin`, with those before and after multiplied into the first and the last.
  Dims CollapsedDims(int begin, size_t rank) const;

  TensorShape shape_;
  void* data_ = nullptr;
  TensorBuffer* buffer_ = nullptr;
  DataType dtype_;
};

RUNNEL_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace runnel

#endif  // RUNNEL_TENSOR_H_
