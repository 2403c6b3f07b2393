// Between protocol buffers of any type and tensors of their fields. Both ops work on the wire format, so a field that
// is present counts even if it has its default value, and an inner message keeps its bytes.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "formats/proto_io.h"
#include "ops/parsing/proto_schema.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

using Field = ProtoSchema::Field;
using Wire = google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

Wire::WireType WireTypeOf(const Field& field) {
  return Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field.type()));
}

bool IsZigZag(const Field& field) { return field.type() == Field::TYPE_SINT32 || field.type() == Field::TYPE_SINT64; }

// The values of one field in all the messages, one after another. A number is the bits of its exact type.
struct Column {
  std::vector<uint64_t> numbers;
  std::vector<std::string_view> texts;
};

void RequireWellFormed(bool holds) {
  if (!holds) Fail(StatusCode::kDataLoss, "the protocol buffer is malformed");
}

uint64_t ReadNumber(CodedInputStream& in, const Field& field) {
  uint64_t bits = 0;
  if (const Wire::WireType wire = WireTypeOf(field); wire != Wire::WIRETYPE_VARINT) {
    RequireWellFormed(in.ReadRaw(&bits, wire == Wire::WIRETYPE_FIXED32 ? 4 : 8));
    return bits;
  }
  RequireWellFormed(in.ReadVarint64(&bits));
  if (field.type() == Field::TYPE_BOOL) return bits != 0 ? 1 : 0;
  if (field.type() == Field::TYPE_SINT32) bits = static_cast<uint32_t>(bits);
  return IsZigZag(field) ? Wire::ZigZagDecode64(bits) : bits;
}

CodedInputStream StreamOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

// `encoded` is what follows the tag, and is known to be whole. `count` is that of the message so far.
void AddValues(const Field& field, uint32_t tag, std::string_view encoded, Column& column, int32_t& count) {
  const Wire::WireType wire = Wire::GetTagWireType(tag);
  const bool is_text = TypeOfField(field) == DT_STRING;
  const bool is_packed = !is_text && wire == Wire::WIRETYPE_LENGTH_DELIMITED;
  if (wire != WireTypeOf(field) && !is_packed) return;  // To protobuf that is an unknown field.
  CodedInputStream in = StreamOf(encoded);
  if (uint64_t length = 0; wire == Wire::WIRETYPE_LENGTH_DELIMITED) RequireWellFormed(in.ReadVarint64(&length));
  // Of a field that is not repeated, the last value counts.
  const auto add = [&](auto& values, auto value) {
    if (count > 0 && !field.is_repeated()) {
      values.back() = value;
    } else {
      values.push_back(value);
      ++count;
    }
  };
  if (is_text) {
    if (wire == Wire::WIRETYPE_START_GROUP) encoded.remove_suffix(CodedOutputStream::VarintSize32(tag));
    return add(column.texts, encoded.substr(in.CurrentPosition()));
  }
  while (in.CurrentPosition() < std::ssize(encoded)) add(column.numbers, ReadNumber(in, field));
}

void ReadMessage(const ProtoSchema& schema, std::string_view message, std::vector<Column>& columns, int32_t* counts) {
  Require(std::ssize(message) <= kMaxProtoBytes, "a protocol buffer must be smaller than 2 GiB");
  const auto number_of = [&](int i) { return schema.fields()[i]->number(); };
  CodedInputStream in = StreamOf(message);
  while (in.CurrentPosition() < std::ssize(message)) {
    const uint32_t tag = in.ReadTag();
    const int start = in.CurrentPosition();
    RequireWellFormed(Wire::SkipField(&in, tag));
    for (const int i : std::ranges::equal_range(schema.by_number(), Wire::GetTagFieldNumber(tag), {}, number_of))
      AddValues(*schema.fields()[i], tag, message.substr(start, in.CurrentPosition() - start), columns[i], counts[i]);
  }
}

Tensor DefaultOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return Tensor(field.default_value_int32());
    case Field::CPPTYPE_ENUM:
      return Tensor(field.default_value_enum()->number());
    case Field::CPPTYPE_INT64:
      return Tensor(field.default_value_int64());
    case Field::CPPTYPE_UINT32:
      return Tensor(field.default_value_uint32());
    case Field::CPPTYPE_UINT64:
      return Tensor(field.default_value_uint64());
    case Field::CPPTYPE_DOUBLE:
      return Tensor(field.default_value_double());
    case Field::CPPTYPE_FLOAT:
      return Tensor(field.default_value_float());
    case Field::CPPTYPE_BOOL:
      return Tensor(field.default_value_bool());
    case Field::CPPTYPE_STRING:
      return Tensor(std::string_view(field.default_value_string()));
    default:
      return Tensor("");
  }
}

// A row for each message, as long as the longest and at least 1, padded with the field's default.
Tensor Padded(const Field& field, const Column& column, const Shape& batch, FunctionRef<int32_t(int64_t)> count_of) {
  int64_t width = 1;
  for (int64_t row = 0; row < batch.num_elements(); ++row) width = std::max<int64_t>(width, count_of(row));
  const Tensor padding = DefaultOf(field);
  Tensor values(padding.dtype(), TensorShape::From(batch.Concatenate(width)));
  FillElements(values.dtype(), values.data(), padding.data(), values.NumElements());
  const size_t size = ElementSize(values.dtype());
  for (int64_t row = 0, next = 0; row < batch.num_elements(); ++row) {
    for (int64_t at = row * width, end = at + count_of(row); at < end; ++at, ++next) {
      if (values.dtype() == DT_STRING) {
        values.base<tstring>()[at] = column.texts[next];
      } else {
        std::memcpy(values.base<char>() + at * size, &column.numbers[next], size);
      }
    }
  }
  return values;
}

int RequireTensorForEachField(const ShapeContext& c, int tensors) {
  const size_t fields = c.attrs().Strings("field_names").size();
  Require(fields == tensors, "there are {} field_names for {} tensors", fields, tensors);
  return tensors;
}

void DecodeShape(ShapeContext& c) {
  const int fields = RequireTensorForEachField(c, c.num_outputs() - 1);
  c.set_output(0, c.input(0).Concatenate(fields));
  for (int i = 1; i <= fields; ++i) c.set_output(i, c.input(0).Concatenate(kUnknownDim));
}

void Decode(KernelContext& k) {
  const ProtoSchema& schema = ProtoSchema::Of(k, "output_types");
  const std::string& format = k.attrs().String("message_format");
  Require(format == "binary" || format == "text", "message_format must be 'binary' or 'text', not '{}'", format);
  const Span<const tstring> messages = k.input(0).values<tstring>();
  std::vector<std::string> rewritten(format == "text" || k.attrs().Bool("sanitize") ? messages.size() : 0);
  const size_t fields = schema.fields().size();
  std::vector<Column> columns(fields);
  SetZero(k.output(0));
  int32_t* counts = k.output(0).base<int32_t>();
  for (size_t row = 0; row < messages.size(); ++row) {
    k.control().Check();
    std::string_view message = messages[row].view();
    if (!rewritten.empty()) message = rewritten[row] = schema.Rewritten(message, format == "text");
    ReadMessage(schema, message, columns, counts + row * fields);
  }
  for (int i = 0; i < std::ssize(columns); ++i) {
    const Tensor values = Padded(*schema.fields()[i], columns[i], k.input(0).shape(),
                                 [&](int64_t row) { return counts[row * fields + i]; });
    k.set_output(1 + i, CastTo(values, k.output_type(1 + i)));
  }
}

void AppendVarint(std::string& bytes, uint64_t number) {
  uint8_t digits[10];
  bytes.append(digits, CodedOutputStream::WriteVarint64ToArray(number, digits));
}

// Without a tag. `values` has the field's exact type.
void AppendValue(std::string& bytes, const Field& field, const Tensor& values, int64_t at) {
  const Wire::WireType wire = WireTypeOf(field);
  if (values.dtype() == DT_STRING) {
    const std::string_view text = values.base<tstring>()[at].view();
    if (wire == Wire::WIRETYPE_LENGTH_DELIMITED) AppendVarint(bytes, text.size());
    bytes += text;
    if (wire == Wire::WIRETYPE_START_GROUP)
      AppendVarint(bytes, Wire::MakeTag(field.number(), Wire::WIRETYPE_END_GROUP));
    return;
  }
  const size_t size = ElementSize(values.dtype());
  const char* element = values.base<char>() + at * size;
  if (wire != Wire::WIRETYPE_VARINT) {
    bytes.append(element, size);
    return;
  }
  int64_t number = 0;
  std::memcpy(&number, element, size);
  if (values.dtype() == DT_INT32) number = static_cast<int32_t>(number);
  AppendVarint(bytes, IsZigZag(field) ? Wire::ZigZagEncode64(number) : number);
}

void AppendField(std::string& bytes, const Field& field, const Tensor& values, int64_t first, int64_t count) {
  if (field.is_packed() && count > 0) {
    std::string packed;
    for (int64_t i = 0; i < count; ++i) AppendValue(packed, field, values, first + i);
    AppendVarint(bytes, Wire::MakeTag(field.number(), Wire::WIRETYPE_LENGTH_DELIMITED));
    AppendVarint(bytes, packed.size());
    bytes += packed;
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    AppendVarint(bytes, Wire::MakeTag(field.number(), WireTypeOf(field)));
    AppendValue(bytes, field, values, first + i);
  }
}

void EncodeShape(ShapeContext& c) {
  const int fields = RequireTensorForEachField(c, c.num_inputs() - 1);
  Shape batch;
  for (int i = 0; i <= fields; ++i) {
    const Shape& shape = c.input_at_least(i, 1);
    if (!shape.unknown_rank()) batch = MergeShapes(batch, shape.Sub(0, shape.rank() - 1));
  }
  MergeShapes(c.input(0), batch.Concatenate(fields));
  c.set_output(0, batch);
}

void Encode(KernelContext& k) {
  const ProtoSchema& schema = ProtoSchema::Of(k, "Tinput_types");
  const size_t fields = schema.fields().size();
  std::vector<Tensor> values(fields);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = CastTo(k.input(1 + i), TypeOfField(*schema.fields()[i]));
  const Span<tstring> messages = k.output(0).values<tstring>();
  for (int64_t row = 0; row < std::ssize(messages); ++row) {
    std::string bytes;
    for (const int i : schema.by_number()) {
      const Field& field = *schema.fields()[i];
      const int64_t count = k.input(0).base<int32_t>()[row * fields + i];
      const int64_t width = values[i].dim_size(-1);
      Require(count >= 0 && count <= width, "the field '{}' is said to have {} values, but its rows have {}",
              field.name(), count, width);
      AppendField(bytes, field, values[i], row * width, count);
    }
    messages[row] = bytes;
  }
}

const OpRecord kOps[] = {
    {.name = "DecodeProtoV2", .shape = DecodeShape, .run = Decode, .gradient = ZeroGradient},
    {.name = "EncodeProto", .shape = EncodeShape, .run = Encode, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
