#include "server/net/grpc_log.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

#include <atomic>
#include <chrono>

#include "server/base/log.h"

namespace runnel::server {
namespace {

void LogForGrpc(bool is_error, std::string_view message) {
  constexpr int kMostErrorsInMinute = 20;
  static std::atomic<int64_t> minute{0};
  static std::atomic<int64_t> errors{0};
  const int64_t now = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::minutes(1);
  if (minute.exchange(now) != now) errors = 0;
  if (!is_error || ++errors <= kMostErrorsInMinute) Log("gRPC: {}", message);
}

}  // namespace

#if GRPC_CPP_VERSION_MINOR < 65
void TakeOverGrpcLog() {
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { LogForGrpc(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message); });
}
#else
// These releases log through Abseil, as does the protobuf that they need, whose lines stay unwanted.
void TakeOverGrpcLog() {
  struct Sink final : absl::LogSink {
    Sink() {
      absl::InitializeLog();
      absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
      absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
      absl::AddLogSink(this);
    }
    void Send(const absl::LogEntry& entry) override {
      if (entry.source_filename().find("google/protobuf/") == std::string_view::npos)
        LogForGrpc(/*is_error=*/true, entry.text_message());
    }
  };
  [[maybe_unused]] static const Sink* const sink = new Sink;  // gRPC's threads outlive main.
}
#endif

}  // namespace runnel::server
