#pragma once

#include <google/protobuf/stubs/common.h>

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

namespace runnel {

// Protobuf reports text that is not UTF-8 on standard error, except while one of these lives.
#if GOOGLE_PROTOBUF_VERSION < 4022000
using QuietProtobuf = google::protobuf::LogSilencer;
#else
struct QuietProtobuf {};
#endif

}  // namespace runnel
