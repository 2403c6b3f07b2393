#pragma once

// Protocol buffers in memory and in files, binary and text. Nothing here prints.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace google::protobuf {
class Message;
class MessageLite;
}  // namespace google::protobuf

namespace runnel {

class InputFile;

// What the format allows.
inline constexpr int64_t kMaxProtoBytes = std::numeric_limits<int32_t>::max();
// Messages within messages, in text as protobuf has it in binary.
inline constexpr int kMaxProtoNesting = 100;

bool ParseBinaryProto(std::string_view bytes, google::protobuf::MessageLite& message);
// Adds to what the message has.
bool MergeBinaryProto(std::string_view bytes, google::protobuf::MessageLite& message);
// A sentence on why those failed, for the bytes of `path` if there is one.
std::string WhyNotBinaryProto(std::string_view bytes, const google::protobuf::MessageLite& message,
                              std::string_view path = "");
// Takes a BOM and any line ends, and no unknown field. An error is DATA_LOSS, as "source:line:column: cause".
void ParseTextProto(std::string_view text, google::protobuf::Message& message, std::string_view source);
// UNIMPLEMENTED, naming `path`, if the message has a field that text has no name for.
std::string PrintTextProto(const google::protobuf::Message& message, std::string_view path);

// Calls visit(number, payload, whole) for each field of a serialized message, without decoding any. `payload` is empty
// unless the field is length-delimited, and `whole` includes the tag. False if the bytes are malformed.
bool ForEachField(std::string_view bytes, FunctionRef<void(int, std::string_view, std::string_view)> visit);

// INVALID_ARGUMENT above kMaxProtoBytes.
size_t SerializedSize(const google::protobuf::MessageLite& message);
// After SerializedSize. Equal messages give equal bytes.
void SerializeWithCachedSizes(const google::protobuf::MessageLite& message, char* to);
std::string Serialize(const google::protobuf::MessageLite& message);

// The bytes of a file, refused unread if it is too large for a message.
std::string ReadProtoBytes(std::string_view path);
std::string ReadProtoBytes(const InputFile& file);

// Bad contents are DATA_LOSS.
void ReadBinaryProtoFile(std::string_view path, google::protobuf::MessageLite& message);
void ReadTextProtoFile(std::string_view path, google::protobuf::Message& message);
// Either form, told apart by the contents.
void ReadProtoFile(std::string_view path, google::protobuf::Message& message);
// These replace the file in one step.
void WriteBinaryProtoFile(std::string_view path, const google::protobuf::MessageLite& message);
void WriteTextProtoFile(std::string_view path, const google::protobuf::Message& message);

}  // namespace runnel
