// It takes calls from a completion queue. In gRPC 1.51 the callback API would do the same on threads that nap for a
// tenth of a second when they are idle, and of which a long run could take all.

#include "server/net/grpc_server.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <thread>
#include <unordered_map>

#include "server/base/error.h"
#include "server/base/text.h"
#include "server/codecs/inflate.h"
#include "server/net/grpc_log.h"

// Null unless the program has ThreadSanitizer.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);

namespace runnel::server {
namespace {

// The system's gRPC is not instrumented, so the sanitizer is told that a tag passes from thread to thread.
void* HandOver(void* tag) {
  if (__tsan_release != nullptr) __tsan_release(tag);
  return tag;
}

void* TakeOver(void* tag) {
  if (__tsan_acquire != nullptr) __tsan_acquire(tag);
  return tag;
}

// gRPC does not tell how much of a message has moved, so a whole one gets this many of a client's timeouts.
constexpr int kTimeoutsForMessage = 10;
constexpr int kMostCallsOnConnection = 4096;
// What gRPC may need for a connection, beside its messages.
constexpr int64_t kConnectionBytes = 64 << 10;

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls->verify_clients
                                                ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                                : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = tls->client_authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void AddArguments(const GrpcOptions& options, grpc::ServerBuilder& builder) {
  const auto milliseconds = [](std::chrono::milliseconds time) {
    return std::to_string(std::min<int64_t>(time.count(), INT_MAX));
  };
  std::map<std::string, std::string> arguments = {
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, std::to_string(options.limits.grpc_message_bytes)},
      {GRPC_ARG_MAX_CONCURRENT_STREAMS, std::to_string(kMostCallsOnConnection)},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, milliseconds(options.limits.client_timeout)},
      {GRPC_ARG_MAX_CONNECTION_IDLE_MS, milliseconds(options.limits.idle_timeout())},
      {GRPC_ARG_ENABLE_CHANNELZ, "0"},
      // gRPC would inflate a whole message before it looked at the size.
      {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, "0"}};
  for (const auto& [key, value] : options.channel_arguments) arguments[key] = value;
  for (const auto& [key, value] : arguments) {
    if (const std::optional<int> number = ParseInteger<int>(value)) {
      builder.AddChannelArgument(key, *number);
    } else {
      builder.AddChannelArgument(key, value);
    }
  }
}

std::string MessageIn(grpc::ByteBuffer& buffer, const Limits& limits) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) Reject("the request cannot be read");
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  buffer.Clear();
  // No request begins as gzip or zlib do: one would be an impossible wire type, and the other a field 15.
  const bool is_compressed = bytes.starts_with('\x1f') || bytes.starts_with('\x78');
  if (is_compressed) return Inflate(bytes, std::min(limits.inflated_bytes, limits.grpc_message_bytes));
  return bytes;
}

grpc::ByteBuffer BufferOf(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

}  // namespace

struct GrpcServer::Shared {
  void Work();
  // Cancels the calls whose clients are too slow, or with `streams` those that might never end.
  void Sweep(bool streams);

  const GrpcOptions options;
  const Handler handler;
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
  std::vector<std::thread> threads;
  std::thread sweeper;

  std::mutex mutex;
  std::condition_variable changed;
  std::unordered_map<const Call*, std::weak_ptr<Call>> calls;  // Also those that are still awaited.
  std::atomic<bool> stopping{false};
};

class GrpcServer::Call final : public GrpcCall, public std::enable_shared_from_this<Call> {
 public:
  // What the queue gives back when an operation has ended. It keeps the call alive until then.
  struct Event {
    std::shared_ptr<Call> call;
    void (Call::*then)(bool ok);
  };

  explicit Call(Shared& server) : server_(server) {}

  ~Call() override {
    const std::lock_guard lock(server_.mutex);
    server_.calls.erase(this);
    if (server_.calls.empty()) server_.changed.notify_all();
  }

  static void AwaitNext(Shared& server) {
    const auto call = std::make_shared<Call>(server);
    {
      const std::lock_guard lock(server.mutex);
      server.calls.emplace(call.get(), call);
    }
    call->end_ = {call, &Call::OnEnd};
    call->step_ = {call, &Call::OnStart};
    call->context_.AsyncNotifyWhenDone(HandOver(&call->end_));
    server.service.RequestCall(&call->context_, &call->stream_, server.queue.get(), server.queue.get(),
                               HandOver(&call->step_));
  }

  void CancelIfStuck(Clock::time_point now, bool streams) {
    if (now > client_deadline_.load() || (streams && is_stream_)) context_.TryCancel();
  }

  const std::string& method() const override { return context_.method(); }

  bool IsFromThisMachine() const override {
    const std::string peer = context_.peer();
    // Later releases of gRPC escape the brackets.
    return peer.starts_with("unix:") || peer.starts_with("ipv4:127.") || peer.starts_with("ipv6:[::1]") ||
           peer.starts_with("ipv6:%5B::1%5D");
  }

  void Finish(std::string answer) override {
    stream_.WriteAndFinish(BufferOf(answer), {}, grpc::Status::OK, Then(&Call::Rest));
  }

  void Fail(const Status& error) override {
    stream_.Finish({static_cast<grpc::StatusCode>(error.raw_code()), MessageOf(error)}, Then(&Call::Rest));
  }

  void AnswerAndRead(std::string answer) override { Stream(answer, &Call::ReadNext); }
  void AnswerAndHold(std::string answer) override { Stream(answer, &Call::Rest); }

 private:
  // Each operation waits for the client.
  void* Then(void (Call::*then)(bool)) {
    client_deadline_ = Clock::now() + kTimeoutsForMessage * server_.options.limits.client_timeout;
    step_ = {shared_from_this(), then};
    return HandOver(&step_);
  }

  void Stream(const std::string& answer, void (Call::*then)(bool)) {
    is_stream_ = true;
    if (server_.stopping) return Fail({StatusCode::kUnavailable, "the server is shutting down"});
    stream_.Write(BufferOf(answer), Then(then));
  }

  void OnStart(bool ok) {
    // A call that never began never ends.
    if (!ok) return end_.call.reset();
    AwaitNext(server_);
    ReadNext(true);
  }

  void ReadNext(bool ok) {
    if (ok) stream_.Read(&message_, Then(&Call::OnMessage));
  }

  void OnMessage(bool ok) {
    if (!ok && is_stream_) return stream_.Finish(grpc::Status::OK, Then(&Call::Rest));
    if (!ok) return Fail({StatusCode::kInvalidArgument, "the call has no request"});
    client_deadline_ = Clock::time_point::max();
    const Status status =
        Catch([&] { server_.handler(shared_from_this(), MessageIn(message_, server_.options.limits)); });
    if (!status.ok()) Fail(status);
  }

  void Rest(bool /*ok*/) { client_deadline_ = Clock::time_point::max(); }

  void OnEnd(bool /*ok*/) {
    if (!context_.IsCancelled()) return;
    // The client counts from an earlier moment, and so may hang up just before the deadline here.
    const bool is_late = context_.deadline() <= std::chrono::system_clock::now() + std::chrono::milliseconds(20);
    Cancel(is_late ? StatusCode::kDeadlineExceeded : StatusCode::kCancelled);
  }

  Shared& server_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer message_;
  Event step_;  // Of the one read or write that is pending.
  Event end_;
  std::atomic<Clock::time_point> client_deadline_{Clock::time_point::max()};
  std::atomic<bool> is_stream_{false};
};

void GrpcServer::Shared::Work() {
  void* tag = nullptr;
  bool ok = false;
  while (queue->Next(&tag, &ok)) {
    const Call::Event event = std::move(*static_cast<Call::Event*>(TakeOver(tag)));
    (*event.call.*event.then)(ok);
  }
}

void GrpcServer::Shared::Sweep(bool streams) {
  std::vector<std::shared_ptr<Call>> all;
  {
    const std::lock_guard lock(mutex);
    all.reserve(calls.size());
    for (const auto& [address, weak] : calls) {
      if (std::shared_ptr<Call> call = weak.lock()) all.push_back(std::move(call));
    }
  }
  const Clock::time_point now = Clock::now();
  for (const auto& call : all) call->CancelIfStuck(now, streams);
}

GrpcServer::GrpcServer(const GrpcOptions& options, Handler handler) : shared_(new Shared{options, std::move(handler)}) {
  Shared& shared = *shared_;
  TakeOverGrpcLog();
  // Debian builds Abseil with this check on, and it puts every lock of gRPC's behind one more that all threads share.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::ServerBuilder builder;
  AddArguments(options, builder);
  // Past this, gRPC ends calls whose messages are still arriving. The largest message fits beside all others.
  const Limits& limits = options.limits;
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(limits.pending_bytes + limits.grpc_message_bytes +
                                                        (limits.connections * kConnectionBytes)));
  builder.RegisterAsyncGenericService(&shared.service);
  shared.queue = builder.AddCompletionQueue();
  // gRPC's own listener has no limit, shares a port that is taken, and stops for good when descriptors run out.
  shared.acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, CredentialsOf(options.tls));
  shared.server = builder.BuildAndStart();
  if (shared.server == nullptr) Reject("gRPC cannot start");

  for (int i = 0; i < options.threads; ++i) {
    Call::AwaitNext(shared);
    shared.threads.emplace_back([&shared] { shared.Work(); });
  }
  shared.sweeper = std::thread([&shared] {
    std::unique_lock lock(shared.mutex);
    while (
        !shared.changed.wait_for(lock, shared.options.limits.client_timeout, [&] { return shared.stopping.load(); })) {
      lock.unlock();
      shared.Sweep(false);
      lock.lock();
    }
  });
}

GrpcServer::~GrpcServer() { Stop(Clock::now()); }

void GrpcServer::Adopt(int socket, int listening) {
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.fd = socket;
  connection.listener_fd = listening;
  shared_->acceptor->HandleNewConnection(&connection);
}

void GrpcServer::Stop(Clock::time_point deadline) {
  Shared& shared = *shared_;
  std::unique_lock lock(shared.mutex);
  if (shared.stopping.exchange(true)) return;
  shared.changed.notify_all();
  lock.unlock();
  shared.sweeper.join();
  shared.Sweep(true);
  shared.server->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
  // No operation may begin once the queue is shut down.
  lock.lock();
  shared.changed.wait(lock, [&] { return shared.calls.empty(); });
  lock.unlock();
  shared.queue->Shutdown();
  for (std::thread& thread : shared.threads) thread.join();
}

}  // namespace runnel::server
