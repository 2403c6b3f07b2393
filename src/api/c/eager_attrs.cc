// The attributes of an eager op.

#include <memory>
#include <string>
#include <vector>

#include "api/c/attr_values.h"
#include "api/c/eager.h"
#include "graph/attr_conversion.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

// `status` is null for the calls that have none.
void Set(TFE_Op* op, const char* name, TF_Status* status, FunctionRef<Attr()> make) {
  Guard(status, [&] {
    Given(op, "the op");
    const Status result = Catch([&] {
      try {
        op->SetAttr(Text(name, "an attribute's name"), make());
      } catch (...) {
        RethrowWithContext(Format("the attribute '{}' of {}", TextOrEmpty(name), op->signature->name()));
      }
    });
    if (status == nullptr) op->mistake.Update(result);
    ThrowIfError(result);
  });
}

FunctionAttr FunctionOf(const TFE_Op* op) {
  return {Given(op, "the function").signature->name(), std::make_shared<const Attrs>(op->attrs)};
}

TF_AttrType DeclaredType(const OpDef& op, const char* name, unsigned char* is_list) {
  const OpDef::AttrDef* attr = FindAttr(Text(name, "the attribute's name"), op);
  Require(attr != nullptr, "Attribute '{}' does not exist for this operation", name);
  if (is_list != nullptr) *is_list = attr->type().starts_with("list(") ? 1 : 0;
  return AttrTypeOf(attr->type());
}

}  // namespace

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list, TF_Status* status) {
  return Guard(status, [&] { return DeclaredType(*Given(op, "the op").signature, attr_name, is_list); });
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* ctx, const char* op_or_function_name, const char* attr_name,
                                  unsigned char* is_list, TF_Status* status) {
  return Guard(status, [&] {
    return DeclaredType(*Given(ctx, "the context").eager.Signature(Text(op_or_function_name, "the op's name")),
                        attr_name, is_list);
  });
}

void TFE_OpSetAttrString(TFE_Op* op, const char* attr_name, const void* value, size_t length) {
  Set(op, attr_name, nullptr, [&] { return Attr(std::string(Bytes(value, length, "the string"))); });
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* attr_name, const void* const* values, const size_t* lengths,
                             int num_values) {
  Set(op, attr_name, nullptr, [&] { return StringList(values, lengths, num_values); });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value) {
  Set(op, attr_name, nullptr, [&] { return Attr(value); });
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* attr_name, const int64_t* values, int num_values) {
  Set(op, attr_name, nullptr, [&] { return NumberList<int64_t>(values, num_values); });
}

void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value) {
  Set(op, attr_name, nullptr, [&] { return Attr(value); });
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* attr_name, const float* values, int num_values) {
  Set(op, attr_name, nullptr, [&] { return NumberList<float>(values, num_values); });
}

void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value) {
  Set(op, attr_name, nullptr, [&] { return Attr(value != 0); });
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* attr_name, const unsigned char* values, int num_values) {
  Set(op, attr_name, nullptr, [&] { return NumberList<bool>(values, num_values); });
}

void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value) {
  Set(op, attr_name, nullptr, [&] { return Attr(CheckedType(value)); });
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* attr_name, const TF_DataType* values, int num_values) {
  Set(op, attr_name, nullptr, [&] { return TypeList(values, num_values); });
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* attr_name, const int64_t* dims, int num_dims, TF_Status* out_status) {
  Set(op, attr_name, out_status, [&] { return Attr(ShapeOf(dims, num_dims)); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* attr_name, const int64_t** dims, const int* num_dims,
                            int num_values, TF_Status* out_status) {
  Set(op, attr_name, out_status, [&] { return ShapeList(dims, num_dims, num_values); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* attr_name, TF_Tensor* tensor, TF_Status* status) {
  Set(op, attr_name, status, [&] { return Attr(DeepCopy(TensorOf(tensor))); });
}

void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value) {
  Set(op, attr_name, nullptr, [&] { return Attr(FunctionOf(value)); });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* attr_name, const TFE_Op** value, int num_values) {
  Set(op, attr_name, nullptr, [&] {
    std::vector<FunctionAttr> functions;
    for (const TFE_Op* function : Array(value, num_values, "functions")) functions.push_back(FunctionOf(function));
    return Attr(std::move(functions));
  });
}

void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* attr_name, const char* data, size_t length) {
  Set(op, attr_name, nullptr,
      [&] { return Attr(FunctionAttr{std::string(Bytes(data, length, "the function's name"))}); });
}

// The op is const only in the signature that TensorFlow gave this function.
void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name, const void* proto, size_t proto_len,
                             TF_Status* status) {
  Set(const_cast<TFE_Op*>(op), attr_name, status, [&] {
    AttrValue value;
    Parse(Bytes(proto, proto_len, "the value"), value);
    return AttrFromProto(value);
  });
}
