#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

#include <string>

#include "base/error.h"

namespace runnel {

// The serialized message with its maps in order, so that equal messages have equal bytes.
inline std::string CanonicalBytes(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream out(&stream);
    out.SetSerializationDeterministic(true);
    Require(message.SerializeToCodedStream(&out), "a message is over the limit of 2 GiB");
  }
  return bytes;
}

}  // namespace runnel
