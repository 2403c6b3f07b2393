#include "formats/proto_io.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "formats/files.h"
#include "formats/wrong_files.h"
#include "graph/quiet_protobuf.h"

namespace runnel {
namespace {

namespace pb = google::protobuf;

class FirstError final : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (text.empty()) text = Format("{}:{}: {}", line + 1, column + 1, std::string(message));
  }
  std::string text;
};

// Looks for the type of a spelled-out Any beside the message that is parsed, and then among our counterparts of
// TensorFlow's.
class AnyFinder final : public pb::TextFormat::Finder {
 public:
  explicit AnyFinder(const pb::Message& root) : pool_(*root.GetDescriptor()->file()->pool()) {}
  const pb::Descriptor* FindAnyType(const pb::Message& /*any*/, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    constexpr std::string_view kPackage = "tensorflow.";
    const pb::Descriptor* found = pool_.FindMessageTypeByName(name);
    if (found != nullptr || !name.starts_with(kPackage)) return found;
    return pool_.FindMessageTypeByName("runnel." + name.substr(kPackage.size()));
  }

 private:
  const pb::DescriptorPool& pool_;
};

// The way to the first field that the message's type does not declare, such as "node[3].field 9", or "".
std::string FindUnknownField(const pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  if (const pb::UnknownFieldSet& unknown = reflection.GetUnknownFields(message); !unknown.empty())
    return Format("field {}", unknown.field(0).number());
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->cpp_type() != pb::FieldDescriptor::CPPTYPE_MESSAGE) continue;
    const bool many = field->is_repeated();
    for (int i = 0; i < (many ? reflection.FieldSize(message, field) : 1); ++i) {
      const std::string inner = FindUnknownField(many ? reflection.GetRepeatedMessage(message, field, i)
                                                      : reflection.GetMessage(message, field));
      if (!inner.empty()) return Format(many ? "{0}[{2}].{1}" : "{0}.{1}", std::string(field->name()), inner, i);
    }
  }
  return "";
}

std::string KindOf(const pb::MessageLite& message) {
  const std::string name(message.GetTypeName());
  return name.substr(name.rfind('.') + 1);
}

// Binary messages have control characters within their first few fields.
bool LooksLikeText(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 4096);
  return std::none_of(head.begin(), head.end(),
                      [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

pb::io::CodedInputStream StreamOf(std::string_view bytes) {
  return pb::io::CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

// Whether whole messages lie within each other more than `levels` deep.
bool NestsDeeper(std::string_view bytes, int levels) {
  bool deeper = levels < 0;
  return ForEachField(bytes,
                      [&](int /*number*/, std::string_view payload, std::string_view /*whole*/) {
                        deeper = deeper || ((levels == 0 || !payload.empty()) && NestsDeeper(payload, levels - 1));
                      }) &&
         deeper;
}

void ParseBinaryFile(std::string_view bytes, pb::MessageLite& message, std::string_view path) {
  if (!ParseBinaryProto(bytes, message)) Fail(StatusCode::kDataLoss, "{}", WhyNotBinaryProto(bytes, message, path));
}

}  // namespace

bool MergeBinaryProto(std::string_view bytes, pb::MessageLite& message) {
  if (bytes.size() > kMaxProtoBytes) return false;
  [[maybe_unused]] const QuietProtobuf silence;
  pb::io::CodedInputStream stream = StreamOf(bytes);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

bool ParseBinaryProto(std::string_view bytes, pb::MessageLite& message) {
  message.Clear();
  return MergeBinaryProto(bytes, message);
}

std::string WhyNotBinaryProto(std::string_view bytes, const pb::MessageLite& message, std::string_view path) {
  const std::string kind = KindOf(message);
  const std::string subject = path.empty() ? Format("what was given as a {}", kind) : Format("'{}'", path);
  if (bytes.size() > kMaxProtoBytes) return Format("{} is over the 2 GiB that a {} can take", subject, kind);
  const std::string_view head = bytes.substr(0, 256);
  if (RecognizeWrongFile(head, path).empty()) {
    if (bytes.size() > 16 && LooksLikeText(bytes))
      return Format("{} is text, where a binary {} is needed", subject, kind);
    if (NestsDeeper(bytes, kMaxProtoNesting))
      return Format("{} has messages nested over the limit of {} deep", subject, kMaxProtoNesting);
    if (kind == "GraphDef" && bytes.starts_with("\x08\x01\x12")) {
      return Format("{} is the saved_model.pb of a SavedModel; load its folder as a SavedModel instead", subject);
    }
  }
  return Format("{} {}", subject, ExplainBadFile(head, path, "a binary " + kind));
}

void ParseTextProto(std::string_view text, pb::Message& message, std::string_view source) {
  Require(text.size() <= kMaxProtoBytes, "'{}' is over the limit of 2 GiB", source);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  // Protobuf ends a comment only at LF, and would take all that follows one in such a file for more of it.
  std::string with_lf;
  if (text.find('\n') == text.npos && text.find('\r') != text.npos) {
    std::ranges::replace(with_lf = text, '\r', '\n');
    text = with_lf;
  }
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  const AnyFinder finder(message);
  parser.SetFinder(&finder);
  parser.SetRecursionLimit(kMaxProtoNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  [[maybe_unused]] const QuietProtobuf silence;
  if (parser.Parse(&stream, &message)) return;
  if (const std::string known = RecognizeWrongFile(text.substr(0, 256), source); !known.empty()) {
    Fail(StatusCode::kDataLoss, "'{}' {}", source, known);
  }
  if (!LooksLikeText(text)) {
    Fail(StatusCode::kDataLoss, "'{}' is binary, where a {} in text format is needed", source, KindOf(message));
  }
  Fail(StatusCode::kDataLoss, "{}:{}", source, error.text);
}

std::string PrintTextProto(const pb::Message& message, std::string_view path) {
  if (const std::string unknown = FindUnknownField(message); !unknown.empty()) {
    Fail(StatusCode::kUnimplemented,
         "'{}': text would lose {} of the {}, which is from another release and has no name in this one; keep the "
         "binary form",
         path, unknown, KindOf(message));
  }
  std::string text;
  Require(pb::TextFormat::PrintToString(message, &text), "'{}': cannot print the {}", path, KindOf(message));
  return text;
}

bool ForEachField(std::string_view bytes, FunctionRef<void(int, std::string_view, std::string_view)> visit) {
  using Wire = pb::internal::WireFormatLite;
  if (bytes.size() > kMaxProtoBytes) return false;
  pb::io::CodedInputStream stream = StreamOf(bytes);
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    int length = 0;
    const bool sound = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED
                           ? stream.ReadVarintSizeAsInt(&length) && stream.Skip(length)
                           : Wire::SkipField(&stream, tag);
    if (!sound || Wire::GetTagFieldNumber(tag) == 0) return false;
    const size_t end = stream.CurrentPosition();
    visit(Wire::GetTagFieldNumber(tag), bytes.substr(end - length, length), bytes.substr(start, end - start));
  }
  return true;
}

size_t SerializedSize(const pb::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxProtoBytes) {
    Reject("a {} of {} bytes is over the 2 GiB that can be serialized; keep large weights in variables",
           KindOf(message), size);
  }
  return size;
}

void SerializeWithCachedSizes(const pb::MessageLite& message, char* to) {
  [[maybe_unused]] const QuietProtobuf silence;
  pb::io::ArrayOutputStream array(to, message.GetCachedSize());
  pb::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&stream);
}

std::string Serialize(const pb::MessageLite& message) {
  std::string bytes(SerializedSize(message), '\0');
  SerializeWithCachedSizes(message, bytes.data());
  return bytes;
}

std::string ReadProtoBytes(std::string_view path) { return ReadProtoBytes(InputFile(path)); }

std::string ReadProtoBytes(const InputFile& file) {
  Require(file.size() <= kMaxProtoBytes, "'{}' has {} bytes, over the limit of 2 GiB for a protocol buffer",
          file.path(), file.size());
  return file.ReadAll();
}

void ReadBinaryProtoFile(std::string_view path, pb::MessageLite& message) {
  ParseBinaryFile(ReadProtoBytes(path), message, path);
}

void ReadTextProtoFile(std::string_view path, pb::Message& message) {
  ParseTextProto(ReadProtoBytes(path), message, path);
}

void ReadProtoFile(std::string_view path, pb::Message& message) {
  const std::string bytes = ReadProtoBytes(path);
  if (LooksLikeText(bytes)) {
    ParseTextProto(bytes, message, path);
  } else {
    ParseBinaryFile(bytes, message, path);
  }
}

void WriteBinaryProtoFile(std::string_view path, const pb::MessageLite& message) {
  WriteWholeFile(path, Serialize(message));
}

void WriteTextProtoFile(std::string_view path, const pb::Message& message) {
  WriteWholeFile(path, PrintTextProto(message, path));
}

}  // namespace runnel
