// Reading an operation's attributes.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "api/c/attr_values.h"
#include "api/c/graph.h"
#include "graph/tensor_proto.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

// TensorFlow's readers of numbers, types and single shapes and tensors say NOT_FOUND, and its others INVALID_ARGUMENT.
const AttrValue& ValueOf(TF_Operation* oper, const char* name, StatusCode missing = StatusCode::kInvalidArgument) {
  const AttrValue* value = NodeOf(oper).attrs().Find(Text(name, "the attribute's name"));
  if (value == nullptr) Fail(missing, "Operation '{}' has no attr named '{}'.", NodeOf(oper).name(), name);
  return *value;
}

const AttrValue& ValueOf(TF_Operation* oper, const char* name, std::string_view type,
                         StatusCode missing = StatusCode::kInvalidArgument) {
  const AttrValue& value = ValueOf(oper, name, missing);
  const Status status = AttrValueHasType(value, type);
  Require(status.ok(), "the attribute '{}' of '{}': {}", name, NodeOf(oper).name(), status.message());
  return value;
}

const AttrValue& Single(TF_Operation* oper, const char* name, std::string_view type) {
  return ValueOf(oper, name, type, StatusCode::kNotFound);
}

// As many of the caller's places as there are values for.
template <class T>
Span<T> Room(T* places, int room, int values) {
  return Array(places, std::min(room, values), "values");
}

template <class T, class Values>
void CopyOut(const Values& values, T* places, int room) {
  const Span<T> out = Room(places, room, values.size());
  for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<T>(values[static_cast<int>(i)]);
}

int RankOf(const TensorShapeProto& shape) { return shape.unknown_rank() ? -1 : shape.dim_size(); }

TF_AttrMetadata DescribeList(const Node& node, const char* name, const AttrValue::ListValue& list) {
  int64_t total = 0;
  for (const std::string& text : list.s()) total += std::ssize(text);
  for (const TensorShapeProto& shape : list.shape()) total += std::max(RankOf(shape), 0);
  // In the order of TF_AttrType.
  const int sizes[] = {list.s_size(),    list.i_size(),     list.f_size(),      list.b_size(),
                       list.type_size(), list.shape_size(), list.tensor_size(), 0,
                       list.func_size()};
  const int* filled = std::ranges::find_if(sizes, [](int size) { return size > 0; });
  auto type = static_cast<TF_AttrType>(filled - sizes);
  if (filled == std::end(sizes)) {
    // An empty list does not say what it is a list of.
    const OpDef::AttrDef* declared = FindAttr(name, node.op_def());
    type = declared != nullptr ? AttrTypeOf(declared->type()) : TF_ATTR_STRING;
  }
  return {1, sizes[type], type, type == TF_ATTR_STRING || type == TF_ATTR_SHAPE ? total : -1};
}

TF_AttrMetadata DescribeAttr(TF_Operation* oper, const char* name) {
  const AttrValue& value = ValueOf(oper, name);
  const auto single = [](TF_AttrType type, int64_t total = -1) { return TF_AttrMetadata{0, -1, type, total}; };
  switch (value.value_case()) {
    case AttrValue::kS:
      return single(TF_ATTR_STRING, std::ssize(value.s()));
    case AttrValue::kI:
      return single(TF_ATTR_INT);
    case AttrValue::kF:
      return single(TF_ATTR_FLOAT);
    case AttrValue::kB:
      return single(TF_ATTR_BOOL);
    case AttrValue::kType:
      return single(TF_ATTR_TYPE);
    case AttrValue::kShape:
      return single(TF_ATTR_SHAPE, RankOf(value.shape()));
    case AttrValue::kTensor:
      return single(TF_ATTR_TENSOR);
    case AttrValue::kPlaceholder:
      return single(TF_ATTR_PLACEHOLDER);
    case AttrValue::kFunc:
      return single(TF_ATTR_FUNC);
    default:
      // The oldest graphs write an empty list as no value.
      return DescribeList(NodeOf(oper), name, value.list());
  }
}

// By name, since the order of a map of protobuf's differs between processes.
const std::string& NameAt(TF_Operation* oper, int index) {
  std::vector<const std::string*> names;
  for (const auto& attr : NodeOf(oper).attrs()) names.push_back(&attr.first);
  if (index < 0 || index >= names.size()) {
    Fail(StatusCode::kOutOfRange, "'{}' has {} attributes, so there is none at {}", NodeOf(oper).name(), names.size(),
         index);
  }
  std::ranges::sort(names, [](const std::string* a, const std::string* b) { return *a < *b; });
  return *names[index];
}

// Fills the caller's places with new objects, or leaves them null.
template <class T, class Make>
void MakeAll(Span<T*> places, void (*destroy)(T*), Make make) {
  std::ranges::fill(places, nullptr);
  try {
    for (size_t i = 0; i < places.size(); ++i) places[i] = make(static_cast<int>(i));
  } catch (...) {
    for (T*& place : places) destroy(std::exchange(place, nullptr));
    throw;
  }
}

}  // namespace

int TF_OperationGetNumAttrs(TF_Operation* oper) { return oper != nullptr ? FromC(oper)->attrs().size() : 0; }

int TF_OperationGetAttrNameLength(TF_Operation* oper, int i) {
  return Guard(nullptr, [&] { return static_cast<int>(NameAt(oper, i).size()); }, -1);
}

void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output, TF_Status* status) {
  Guard(status, [&] { std::ranges::copy(NameAt(oper, i), &Given(output, "the output")); });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* attr_name, TF_Status* status) {
  return Guard(status, [&] { return DescribeAttr(oper, attr_name); });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* attr_name, void* value, size_t max_length,
                               TF_Status* status) {
  Guard(status, [&] {
    const std::string& text = ValueOf(oper, attr_name, "string").s();
    if (max_length > 0 && !text.empty()) text.copy(&Given(static_cast<char*>(value), "the value"), max_length);
  });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* attr_name, void** values, size_t* lengths,
                                   int max_values, void* storage, size_t storage_size, TF_Status* status) {
  Guard(status, [&] {
    const auto& texts = ValueOf(oper, attr_name, "list(string)").list().s();
    Room(values, max_values, texts.size());
    Span<char> free(static_cast<char*>(storage), storage != nullptr ? storage_size : 0);
    for (int i = 0; i < Room(lengths, max_values, texts.size()).size(); ++i) {
      Require(texts[i].size() <= free.size(), "{} bytes cannot hold the strings of '{}'", storage_size, attr_name);
      std::ranges::copy(texts[i], free.data());
      values[i] = free.data();
      lengths[i] = texts[i].size();
      free = free.subspan(lengths[i]);
    }
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* attr_name, int64_t* value, TF_Status* status) {
  Guard(status, [&] { Given(value, "the value") = Single(oper, attr_name, "int").i(); });
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* attr_name, int64_t* values, int max_values,
                                TF_Status* status) {
  Guard(status, [&] { CopyOut(ValueOf(oper, attr_name, "list(int)").list().i(), values, max_values); });
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* attr_name, float* value, TF_Status* status) {
  Guard(status, [&] { Given(value, "the value") = Single(oper, attr_name, "float").f(); });
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* attr_name, float* values, int max_values,
                                  TF_Status* status) {
  Guard(status, [&] { CopyOut(ValueOf(oper, attr_name, "list(float)").list().f(), values, max_values); });
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* attr_name, unsigned char* value, TF_Status* status) {
  Guard(status, [&] { Given(value, "the value") = Single(oper, attr_name, "bool").b() ? 1 : 0; });
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* attr_name, unsigned char* values, int max_values,
                                 TF_Status* status) {
  Guard(status, [&] { CopyOut(ValueOf(oper, attr_name, "list(bool)").list().b(), values, max_values); });
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* attr_name, TF_DataType* value, TF_Status* status) {
  Guard(status, [&] { Given(value, "the value") = ToC(Single(oper, attr_name, "type").type()); });
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* attr_name, TF_DataType* values, int max_values,
                                 TF_Status* status) {
  Guard(status, [&] { CopyOut(ValueOf(oper, attr_name, "list(type)").list().type(), values, max_values); });
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* attr_name, int64_t* value, int num_dims,
                              TF_Status* status) {
  Guard(status, [&] {
    const PartialTensorShape shape(Single(oper, attr_name, "shape").shape());
    if (num_dims > 0) CopyOut(shape.dim_sizes(), value, num_dims);
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* attr_name, int64_t** dims, int* num_dims,
                                  int num_shapes, int64_t* storage, int storage_size, TF_Status* status) {
  Guard(status, [&] {
    const auto& shapes = Single(oper, attr_name, "list(shape)").list().shape();
    Room(dims, num_shapes, shapes.size());
    Span<int64_t> free(storage, storage != nullptr ? std::max(storage_size, 0) : 0);
    for (int i = 0; i < Room(num_dims, num_shapes, shapes.size()).size(); ++i) {
      const PartialTensorShape shape(shapes[i]);
      Require(shape.dim_sizes().size() <= free.size(), "{} numbers cannot hold the shapes of '{}'", storage_size,
              attr_name);
      std::ranges::copy(shape.dim_sizes(), free.data());
      dims[i] = free.data();
      num_dims[i] = shape.rank();
      free = free.subspan(shape.dim_sizes().size());
    }
  });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* attr_name, TF_Buffer* value,
                                         TF_Status* status) {
  Guard(status, [&] { Fill(value, ValueOf(oper, attr_name, "shape").shape()); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* attr_name, TF_Buffer** values,
                                             int max_values, TF_Status* status) {
  Guard(status, [&] {
    const auto& shapes = ValueOf(oper, attr_name, "list(shape)").list().shape();
    MakeAll(Room(values, max_values, shapes.size()), TF_DeleteBuffer, [&](int i) { return NewBuffer(shapes[i]); });
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* attr_name, TF_Tensor** value, TF_Status* status) {
  Guard(status, [&] {
    Given(value, "the value") = nullptr;
    *value = new TF_Tensor{TensorFromProto(Single(oper, attr_name, "tensor").tensor())};
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* attr_name, TF_Tensor** values, int max_values,
                                   TF_Status* status) {
  Guard(status, [&] {
    const auto& tensors = Single(oper, attr_name, "list(tensor)").list().tensor();
    MakeAll(Room(values, max_values, tensors.size()), TF_DeleteTensor,
            [&](int i) { return new TF_Tensor{TensorFromProto(tensors[i])}; });
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* attr_name, TF_Buffer* output_attr_value,
                                   TF_Status* status) {
  Guard(status, [&] { Fill(output_attr_value, ValueOf(oper, attr_name)); });
}
