#include "graph/tensor_proto.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/tensor_util.h"
#include "graph/quiet_protobuf.h"
#include "graph/stored_variant.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel {
namespace {

template <class T>
struct Stored {};

// Calls `use` with how the elements lie in memory and with the accessors of the repeated field that lists them. A
// complex element is two entries.
template <class Use>
void WithListField(DataType type, Use use) {
#define RUNNEL_FIELD(T, field) \
  return use(Stored<T>(), [](const TensorProto& p) -> auto& { return p.field(); }, &TensorProto::mutable_##field)
  switch (StorageType(type)) {
    case DT_FLOAT:
      RUNNEL_FIELD(float, float_val);
    case DT_DOUBLE:
      RUNNEL_FIELD(double, double_val);
    case DT_COMPLEX64:
      RUNNEL_FIELD(float, scomplex_val);
    case DT_COMPLEX128:
      RUNNEL_FIELD(double, dcomplex_val);
    case DT_HALF:
    case DT_BFLOAT16:
      RUNNEL_FIELD(uint16_t, half_val);
    case DT_INT4:
    case DT_INT8:
      RUNNEL_FIELD(int8_t, int_val);
    case DT_UINT4:
    case DT_UINT8:
      RUNNEL_FIELD(uint8_t, int_val);
    case DT_INT16:
      RUNNEL_FIELD(int16_t, int_val);
    case DT_UINT16:
      RUNNEL_FIELD(uint16_t, int_val);
    case DT_INT32:
      RUNNEL_FIELD(int32_t, int_val);
    case DT_UINT32:
      RUNNEL_FIELD(uint32_t, uint32_val);
    case DT_INT64:
      RUNNEL_FIELD(int64_t, int64_val);
    case DT_UINT64:
      RUNNEL_FIELD(uint64_t, uint64_val);
    case DT_BOOL:
      RUNNEL_FIELD(bool, bool_val);
    default:
      return;
  }
#undef RUNNEL_FIELD
}

bool IsFloat8(DataType type) { return type >= DT_FLOAT8_E5M2 && type <= DT_FLOAT8_E5M2FNUZ; }

// The lengths as varints, then the texts.
void ReadStringContent(std::string_view content, Tensor& tensor) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(content.data()), content.size());
  std::vector<uint32_t> lengths(tensor.NumElements());
  for (uint32_t& length : lengths)
    Require(in.ReadVarint32(&length), "the lengths of the tensor's strings are cut short");
  content.remove_prefix(in.CurrentPosition());
  tstring* text = tensor.base<tstring>();
  for (const uint32_t length : lengths) {
    Require(length <= content.size(), "the tensor's strings are cut short");
    *text++ = content.substr(0, length);
    content.remove_prefix(length);
  }
}

Tensor FromContent(DataType type, const TensorShape& shape, std::string_view content) {
  const int64_t count = shape.num_elements();
  Require(type == DT_STRING ? content.size() >= count : content.size() == CheckedMul(count, DataTypeSize(type)),
          "a {} tensor of shape {} cannot have {} bytes", type, shape, content.size());
  Tensor tensor(type, shape);
  if (type == DT_STRING) {
    ReadStringContent(content, tensor);
  } else if (type == DT_BOOL) {
    std::transform(content.begin(), content.end(), tensor.base<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::memcpy(tensor.data(), content.data(), content.size());
  }
  return tensor;
}

// Returns how many elements the proto lists, as far as the tensor has room for them.
int64_t ReadListed(const TensorProto& proto, Tensor& tensor) {
  const int64_t room = tensor.NumElements();
  int64_t count = 0;
  if (tensor.dtype() == DT_STRING) {
    count = std::min<int64_t>(room, proto.string_val_size());
    std::copy_n(proto.string_val().begin(), count, tensor.base<tstring>());
  } else if (IsFloat8(tensor.dtype())) {
    count = std::min<int64_t>(room, proto.float8_val().size());
    std::copy_n(proto.float8_val().begin(), count, tensor.base<char>());
  }
  WithListField(tensor.dtype(), [&]<class T>(Stored<T>, auto field, auto) {
    const int parts = DataTypeIsComplex(tensor.dtype()) ? 2 : 1;
    count = std::min<int64_t>(room, field(proto).size() / parts);
    std::copy_n(field(proto).data(), count * parts, tensor.base<T>());
  });
  return count;
}

// Packed variants are laid out as strings, each a serialized message.
Tensor ReadVariants(const TensorProto& proto, const TensorShape& shape) {
  const bool packed = !proto.tensor_content().empty();
  Require(packed || proto.variant_val_size() == shape.num_elements(), "a tensor of shape {} cannot have {} variants",
          shape, proto.variant_val_size());
  const Tensor messages = packed ? FromContent(DT_STRING, shape, proto.tensor_content()) : Tensor();
  Tensor tensor(DT_VARIANT, shape);
  for (int i = 0; i < shape.num_elements(); ++i) {
    VariantTensorDataProto unpacked;
    [[maybe_unused]] const QuietProtobuf silence;
    Require(!packed || unpacked.ParseFromString(std::string(messages.base<tstring>()[i].view())),
            "a serialized variant is damaged");
    tensor.base<Variant>()[i] = VariantFromProto(packed ? unpacked : proto.variant_val(i));
  }
  return tensor;
}

std::string PackedVariants(const Tensor& tensor) {
  Tensor messages(DT_STRING, tensor.shape());
  for (int64_t i = 0; i < tensor.NumElements(); ++i) {
    VariantTensorDataProto message;
    VariantToProto(tensor.base<Variant>()[i], message);
    messages.base<tstring>()[i] = message.SerializeAsString();
  }
  TensorProto proto;
  messages.AsProtoTensorContent(&proto);
  return proto.tensor_content();
}

}  // namespace

Tensor TensorFromProto(const TensorProto& proto) {
  const DataType type = proto.dtype();
  Require(type > DT_INVALID && type <= DT_UINT4, "a tensor cannot have the type {}", type);
  const TensorShape shape(proto.tensor_shape());
  const int64_t count = shape.num_elements();
  if (count == 0) return {type, shape};
  if (type == DT_VARIANT && (proto.variant_val_size() > 0 || !proto.tensor_content().empty()))
    return ReadVariants(proto, shape);
  if (proto.resource_handle_val_size() > 0 || proto.variant_val_size() > 0)
    Fail(StatusCode::kUnimplemented, "constants of type {} are not supported", type);
  if (!proto.tensor_content().empty()) return FromContent(type, shape, proto.tensor_content());

  const int64_t size = ElementSize(type);
  const int64_t text = proto.string_val().empty() ? 0 : proto.string_val().rbegin()->size();
  if (count - proto.string_val_size() > kMaxRepeatedTensorBytes / (size + text)) {
    Fail(StatusCode::kResourceExhausted, "a {} constant of shape {} is over the limit of {} bytes; use a Fill op", type,
         shape, kMaxRepeatedTensorBytes);
  }
  Tensor tensor(type, shape);
  const int64_t listed = ReadListed(proto, tensor);
  char* const end = tensor.base<char>() + (listed * size);
  if (listed == 0) {
    SetZero(tensor);
  } else if (listed < count) {
    FillElements(type, end, end - size, count - listed);
  }
  return tensor;
}

}  // namespace runnel

namespace tensorflow {

bool Tensor::FromProto(const TensorProto& proto) {
  return Catch([&] { *this = TensorFromProto(proto); }).ok();
}

void Tensor::AsProtoField(TensorProto* proto) const {
  proto->Clear();
  proto->set_dtype(dtype_);
  shape_.AsProto(proto->mutable_tensor_shape());
  if (data_ == nullptr) return;
  if (dtype_ == DT_STRING) {
    for (const tstring& text : values<tstring>()) proto->add_string_val(text.data(), text.size());
  } else if (IsFloat8(dtype_)) {
    proto->set_float8_val(std::string(tensor_data()));
  } else if (dtype_ == DT_VARIANT) {
    for (const Variant& variant : values<Variant>()) VariantToProto(variant, *proto->add_variant_val());
  }
  WithListField(dtype_, [&]<class T>(Stored<T>, auto, auto field) {
    (proto->*field)()->Add(base<T>(), base<T>() + (ByteSize(*this) / sizeof(T)));
  });
}

void Tensor::AsProtoTensorContent(TensorProto* proto) const {
  proto->Clear();
  proto->set_dtype(dtype_);
  shape_.AsProto(proto->mutable_tensor_shape());
  if (data_ == nullptr) return;
  std::string& content = *proto->mutable_tensor_content();
  if (DataTypeCanUseMemcpy(dtype_)) content = tensor_data();
  if (dtype_ == DT_VARIANT) content = PackedVariants(*this);
  if (dtype_ != DT_STRING) return;
  for (const tstring& text : values<tstring>()) {
    uint8_t length[10];
    content.append(length, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(text.size(), length));
  }
  for (const tstring& text : values<tstring>()) content += text.view();
}

TensorShape::TensorShape(const TensorShapeProto& proto) : PartialTensorShape(proto) { MustBeFull(); }

PartialTensorShape::PartialTensorShape(const TensorShapeProto& proto) {
  if (proto.unknown_rank()) return;
  Require(proto.dim_size() <= MaxDimensions(), "a shape cannot have {} dimensions", proto.dim_size());
  Dims dims(proto.dim_size());
  for (int i = 0; i < proto.dim_size(); ++i) dims[i] = proto.dim(i).size();
  *this = PartialTensorShape(dims);
}

void PartialTensorShape::AsProto(TensorShapeProto* proto) const {
  proto->Clear();
  proto->set_unknown_rank(unknown_rank());
  for (const int64_t size : dims_) proto->add_dim()->set_size(size);
}

TensorShapeProto PartialTensorShape::AsProto() const {
  TensorShapeProto proto;
  AsProto(&proto);
  return proto;
}

Status TensorShape::BuildTensorShape(const TensorShapeProto& proto, TensorShape* shape) {
  return Catch([&] { *shape = TensorShape(proto); });
}

bool TensorShape::IsValid(const TensorShapeProto& proto) {
  TensorShape shape;
  return BuildTensorShape(proto, &shape).ok();
}

}  // namespace tensorflow
