#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "api/c/boundary.h"
#include "base/tensor_util.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel::capi {
namespace {

using Deallocator = void (*)(void* data, size_t len, void* arg);

// A caller's memory, given back when this is destroyed.
class Loan {
 public:
  Loan(void* data, size_t length, Deallocator deallocator, void* argument)
      : data_(data), length_(length), deallocator_(deallocator), argument_(argument) {}
  Loan(Loan&& other) noexcept
      : Loan(other.data_, other.length_, std::exchange(other.deallocator_, nullptr), other.argument_) {}
  ~Loan() {
    if (deallocator_ != nullptr) deallocator_(data_, length_, argument_);
  }

 private:
  void* data_;
  size_t length_;
  Deallocator deallocator_;
  void* argument_;
};

class LentBuffer final : public TensorBuffer {
 public:
  explicit LentBuffer(Loan loan) : loan_(std::move(loan)) {}
  bool OwnsMemory() const override { return false; }

 private:
  Loan loan_;
};

// Strings followed by room for the bytes of those that go by offset.
class PaddedStrings final : public TensorBuffer {
 public:
  PaddedStrings(int64_t count, size_t length) : count_(count), storage_(Zeros(DT_UINT8, {SizeOf(length)})) {}
  ~PaddedStrings() override { std::destroy_n(storage_.base<tstring>(), count_); }
  bool OwnsMemory() const override { return true; }
  void* data() const { return storage_.data(); }

 private:
  static int64_t SizeOf(size_t length) { return static_cast<int64_t>(length); }

  int64_t count_;
  Tensor storage_;
};

TensorShape FullShape(const int64_t* dims, int rank) { return TensorShape(Array(dims, rank, "dimensions")); }

// The bytes that the elements take. Callers cannot make resources or variants, which are objects of the library.
size_t NeededBytes(DataType type, const TensorShape& shape) {
  Require(DataTypeCanUseMemcpy(type) || type == DT_STRING, "a tensor cannot be made of type {}", type);
  return CheckedMul(shape.num_elements(), static_cast<int64_t>(ElementSize(type)));
}

// The elements of `storage` under another type and shape.
Tensor Reinterpreted(const Tensor& storage, DataType type, const TensorShape& shape) {
  if (storage.buffer() != nullptr) storage.buffer()->Ref();
  return {type, shape, storage.data(), storage.buffer()};
}

TF_Tensor* Allocate(DataType type, const TensorShape& shape, size_t length) {
  const size_t needed = NeededBytes(type, shape);
  if (length == needed || (type == DT_STRING && length < needed)) return new TF_Tensor{Tensor(type, shape)};
  Require(length > needed, "the length is too short for the shape");
  if (type != DT_STRING) {
    return new TF_Tensor{Reinterpreted(Tensor(DT_UINT8, {static_cast<int64_t>(length)}), type, shape), length};
  }
  auto* strings = new PaddedStrings(shape.num_elements(), length);
  Tensor tensor(type, shape, strings->data(), strings);
  return new TF_Tensor{std::move(tensor), length};
}

}  // namespace

PartialTensorShape ShapeOf(const int64_t* dims, int rank) {
  return rank < 0 ? PartialTensorShape() : PartialTensorShape(Array(dims, rank, "dimensions"));
}

void WriteDims(const PartialTensorShape& shape, int64_t* dims, int rank) {
  Require(shape.rank() == rank, "the shape is {}, which does not have {} dimensions", shape, rank);
  if (rank > 0) std::ranges::copy(shape.dim_sizes(), &Given(dims, "the dimensions"));
}

}  // namespace runnel::capi

using namespace runnel;
using namespace runnel::capi;

size_t TF_DataTypeSize(TF_DataType type) { return DataTypeSize(FromC(type)); }

size_t TF_TensorDefaultAlignment() { return Tensor::kAlignment; }

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int num_dims, void* data, size_t len,
                        void (*deallocator)(void* data, size_t len, void* arg), void* deallocator_arg) {
  return Guard(nullptr, [&] {
    Loan loan(data, len, deallocator, deallocator_arg);
    const TensorShape shape = FullShape(dims, num_dims);
    const size_t needed = NeededBytes(FromC(type), shape);
    if (needed > 0 || len > 0) Given(static_cast<char*>(data), "the data");
    if (type != TF_STRING && (len < needed || reinterpret_cast<uintptr_t>(data) % Tensor::kAlignment != 0)) {
      TF_Tensor* copy = Allocate(FromC(type), shape, len);
      if (len > 0) std::memcpy(copy->tensor.data(), data, len);
      return copy;
    }
    Tensor tensor(FromC(type), shape, data, new LentBuffer(std::move(loan)));
    return new TF_Tensor{std::move(tensor), len};
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims, size_t len) {
  return Guard(nullptr, [&] { return Allocate(FromC(type), FullShape(dims, num_dims), len); });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor != nullptr && tensor->tensor.RefCountIsOne() ? tensor : nullptr;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) {
  return ToC(tensor != nullptr ? tensor->tensor.dtype() : DT_INVALID);
}

int TF_NumDims(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->tensor.dims() : 0; }

int64_t TF_Dim(const TF_Tensor* tensor, int dim_index) {
  return dim_index >= 0 && dim_index < TF_NumDims(tensor) ? tensor->tensor.dim_size(dim_index) : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->tensor.NumElements() : 0; }

size_t TF_TensorByteSize(const TF_Tensor* tensor) {
  if (tensor == nullptr) return 0;
  return tensor->length != 0 ? tensor->length : ByteSize(tensor->tensor);
}

void* TF_TensorData(const TF_Tensor* tensor) {
  // Bindings make slices of this pointer, and some languages forbid a null one even for no elements.
  alignas(Tensor::kAlignment) static char no_elements;
  if (tensor == nullptr) return nullptr;
  return tensor->tensor.data() != nullptr ? tensor->tensor.data() : &no_elements;
}

bool TF_TensorIsAligned(const TF_Tensor* tensor) { return tensor != nullptr && tensor->tensor.IsAligned(); }

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  Guard(nullptr, [&] {
    const DataType type = TensorOf(tensor).dtype();
    const TensorShape shape = FullShape(dims, num_dims);
    const size_t length = TF_TensorByteSize(tensor);
    if (NeededBytes(type, shape) > (type == DT_STRING ? ByteSize(tensor->tensor) : length)) return;
    *tensor = {Reinterpreted(tensor->tensor, type, shape), length};
  });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to, const int64_t* new_dims,
                          int num_new_dims, TF_Status* status) {
  Guard(status, [&] {
    Tensor result;
    ThrowIfError(result.BitcastFrom(TensorOf(from), FromC(type), FullShape(new_dims, num_new_dims)));
    Given(to, "the tensor") = {std::move(result)};
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] {
    TensorProto proto;
    Parse(Bytes(from, "the TensorProto"), proto);
    Tensor result;
    Require(result.FromProto(proto), "the TensorProto's type, shape and values do not agree");
    Given(to, "the tensor") = {std::move(result)};
  });
}

void TF_StringInit(TF_TString* text) {
  if (text != nullptr) TF_TString_Init(text);
}

void TF_StringCopy(TF_TString* dst, const char* src, size_t size) {
  if (dst != nullptr) TF_TString_Copy(dst, src, src != nullptr ? size : 0);
}

void TF_StringAssignView(TF_TString* dst, const char* src, size_t size) {
  if (dst != nullptr) TF_TString_AssignView(dst, src, src != nullptr ? size : 0);
}

const char* TF_StringGetDataPointer(const TF_TString* text) {
  return text != nullptr ? TF_TString_GetDataPointer(text) : nullptr;
}

TF_TString_Type TF_StringGetType(const TF_TString* text) {
  return text != nullptr ? TF_TString_GetType(text) : TF_TSTR_SMALL;
}

size_t TF_StringGetSize(const TF_TString* text) { return text != nullptr ? TF_TString_GetSize(text) : 0; }

size_t TF_StringGetCapacity(const TF_TString* text) { return text != nullptr ? TF_TString_GetCapacity(text) : 0; }

void TF_StringDealloc(TF_TString* text) {
  if (text != nullptr) TF_TString_Dealloc(text);
}
