#include "server/net/http_server.h"

// Asio 1.74 uses std::exchange without including it.
#include <utility>
// clang-format off
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/status.hpp>
// clang-format on

#include <condition_variable>
#include <optional>
#include <thread>
#include <unordered_map>

#include "server/base/error.h"
#include "server/base/log.h"
#include "server/codecs/json_writer.h"
#include "server/net/http_parser.h"

namespace runnel::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using ErrorCode = boost::system::error_code;
using Executor = asio::io_context::executor_type;

constexpr size_t kSmallRead = 4 << 10;
constexpr size_t kLargeRead = 256 << 10;
// A client that has only finished sending looks like one that has left, so a quick answer is still sent. It is also how
// long a request that is under way may take to arrive once the server drains.
constexpr std::chrono::milliseconds kMoment{250};
// Closing with bytes unread would reset the connection, and the client might lose the answer that says why.
constexpr std::chrono::seconds kLingering{5};

HttpResponse Failure(int status, std::string_view message) {
  return {status, ErrorJson({StatusCode::kUnknown, message})};
}

std::string HeadOf(const HttpResponse& response, std::string_view common_headers, std::string_view connection) {
  const auto reason = http::obsolete_reason(http::int_to_status(response.status));
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}{}{}\r\n", response.status,
                     std::string_view(reason.data(), reason.size()), response.content_type, response.body.size(),
                     response.headers, common_headers, connection);
}

}  // namespace

struct HttpServer::Shared {
  std::vector<std::shared_ptr<Connection>> Connections() {
    std::vector<std::shared_ptr<Connection>> all;
    const std::lock_guard lock(mutex);
    all.reserve(connections.size());
    for (const auto& [address, weak] : connections) {
      if (std::shared_ptr<Connection> connection = weak.lock()) all.push_back(std::move(connection));
    }
    return all;
  }

  const HttpOptions options;
  const Handler handler;
  std::atomic<bool> draining{false};
  std::atomic<int64_t> held_bytes{0};  // Of bodies, and of answers that wait for their clients.

  std::mutex mutex;
  std::condition_variable emptied;
  std::unordered_map<const Connection*, std::weak_ptr<Connection>> connections;

  asio::io_context context;
  asio::executor_work_guard<Executor> work{context.get_executor()};
  std::vector<std::thread> threads;
};

// A read is pending even while the handler works, which is how a client that leaves is noticed. That is why it has a
// lock and not a strand: the handler may keep its thread, and runs without the lock.
class HttpServer::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& server, int socket)
      : server_(server),
        limits_(server.options.limits),
        socket_(server.context.get_executor(), asio::ip::tcp::v6(), socket),
        timer_(server.context.get_executor()),
        parser_(std::in_place, limits_.http_body_bytes) {}

  ~Connection() {
    server_.held_bytes -= held_bytes_;
    const std::lock_guard lock(server_.mutex);
    server_.connections.erase(this);
    if (server_.connections.empty()) server_.emptied.notify_all();
  }

  void Start() {
    const std::lock_guard lock(mutex_);
    socket_.non_blocking(true);
    SetDeadline(Clock::now() + limits_.client_timeout);
    Read();
  }

  void CloseIfIdle() {
    const std::lock_guard lock(mutex_);
    const bool is_idle = state_ == State::kIdle || state_ == State::kLingering;
    if (is_idle) SetDeadline(std::min(deadline_, Clock::now() + kMoment));
  }

  void Abort() {
    const std::lock_guard lock(mutex_);
    Close();
  }

 private:
  enum class State : uint8_t { kIdle, kReading, kHandling, kWriting, kLingering, kClosed };
  using Lock = std::unique_lock<std::mutex>;

  struct Exchange final : HttpExchange {
    ~Exchange() override { connection->server_.held_bytes -= held_bytes; }
    void Respond(HttpResponse response) noexcept override {
      connection->Guarded([&](Lock& /*lock*/) {
        if (connection->exchange_.get() == this) connection->Send(std::move(response));
      });
    }
    std::shared_ptr<Connection> connection;
    int64_t held_bytes = 0;
  };

  // Every way in from another thread. Whatever goes wrong ends only this connection.
  template <class Body>
  void Guarded(Body body) {
    Lock lock(mutex_);
    if (state_ == State::kClosed) return;
    const Status status = Catch([&] { body(lock); });
    if (status.ok()) return;
    if (!lock) lock.lock();
    Close();
    Log("an HTTP connection failed: {}", status.message());
  }

  void Read() {
    const bool is_in_body = state_ == State::kLingering || (state_ == State::kReading && parser_->is_header_done());
    const size_t size = is_in_body ? kLargeRead : kSmallRead;
    if (std::exchange(block_size_, size) != size) block_ = std::make_unique_for_overwrite<char[]>(size);
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(block_.get(), size),
                            [self = shared_from_this()](ErrorCode error, size_t bytes) {
                              self->Guarded([&](Lock& lock) { self->OnRead(error, bytes, lock); });
                            });
  }

  void OnRead(ErrorCode error, size_t bytes, Lock& lock) {
    is_reading_ = false;
    if (error && (error != asio::error::eof || state_ == State::kLingering)) return Close();
    if (state_ == State::kLingering) return Read();
    has_ended_ = static_cast<bool>(error);
    if (has_ended_ && state_ == State::kHandling) SetDeadline(std::min(deadline_, Clock::now() + kMoment));
    Advance({block_.get(), bytes}, lock);
  }

  // Parses what has come, unless a request is being answered, and calls the handler if that completes one.
  void Advance(std::string_view fresh, Lock& lock) {
    const bool was_empty = unparsed_.empty();
    std::string_view input = was_empty ? fresh : unparsed_.append(fresh);
    const size_t size = input.size();
    std::shared_ptr<Exchange> exchange;
    if (size > 0 && (state_ == State::kIdle || state_ == State::kReading)) exchange = Parse(input);
    was_empty ? unparsed_.assign(input) : unparsed_.erase(0, size - input.size());

    if (has_ended_ && (state_ == State::kIdle || state_ == State::kReading)) Close();
    if (state_ == State::kLingering) unparsed_.clear();
    if (state_ != State::kClosed && !is_reading_ && !has_ended_ && unparsed_.size() <= kMostHeaderBytes) Read();
    lock.unlock();
    if (exchange != nullptr) server_.handler(std::move(exchange));
  }

  std::shared_ptr<Exchange> Parse(std::string_view& input) {
    const Clock::time_point now = Clock::now();
    const bool was_in_body = parser_->is_header_done();
    if (std::exchange(state_, State::kReading) == State::kIdle) SetDeadline(now + limits_.client_timeout);
    ErrorCode error;
    const size_t used = parser_->put(asio::buffer(input.data(), input.size()), error);
    input.remove_prefix(used);
    if (was_in_body) Extend(used);
    const int64_t all_held = Hold(std::ssize(parser_->request.body));

    if (error == http::error::body_limit) {
      Refuse(413, fmt::format("the request's body is larger than the limit of {} bytes", limits_.http_body_bytes));
    } else if (error == http::error::header_limit ||
               (error == http::error::need_more && input.size() > kMostHeaderBytes)) {
      Refuse(431, fmt::format("the request's header is larger than the limit of {} bytes", kMostHeaderBytes));
    } else if (error == http::error::bad_chunk_extension && input.find('\n', 2) == input.npos) {
      Refuse(431, "the header of a chunk is too large");  // Recent releases of Boost have a lower limit of their own.
    } else if (error && error != http::error::need_more) {
      Refuse(400, "the request is not valid HTTP/1.1: " + error.message());
    } else if (held_bytes_ > 0 && all_held > limits_.pending_bytes && all_held > held_bytes_) {
      Refuse(503, "the server holds too many large requests and answers; try again later");
    } else if (parser_->is_done()) {
      return BeginExchange(now);
    } else if (parser_->is_header_done() && std::exchange(parser_->awaits_continue, false)) {
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      if (socket_.write_some(asio::buffer(kContinue), error) != kContinue.size()) Close();
    }
    return nullptr;
  }

  std::shared_ptr<Exchange> BeginExchange(Clock::time_point now) {
    exchange_ = std::make_shared<Exchange>();
    exchange_->connection = shared_from_this();
    exchange_->held_bytes = std::exchange(held_bytes_, 0);
    exchange_->request = std::move(parser_->request);
    keeps_alive_ = parser_->keep_alive();
    omits_body_ = exchange_->request.method == "HEAD";
    state_ = State::kHandling;
    const std::chrono::milliseconds timeout = has_ended_ ? kMoment : server_.options.timeout;
    SetDeadline(timeout.count() > 0 ? now + timeout : Clock::time_point::max());
    return exchange_;
  }

  // The rest of the request is not read, so the connection cannot be used again.
  void Refuse(int status, std::string_view message) {
    keeps_alive_ = false;
    omits_body_ = false;
    Hold(0);
    std::string().swap(parser_->request.body);
    Send(Failure(status, message));
  }

  void Send(HttpResponse response) {
    exchange_.reset();
    keeps_alive_ &= !server_.draining;
    const std::string_view connection = !keeps_alive_             ? "Connection: close\r\n"
                                        : parser_->is_old_version ? "Connection: keep-alive\r\n"
                                                                  : "";
    head_ = HeadOf(response, server_.options.headers, connection);
    body_ = omits_body_ ? std::string() : std::move(response.body);
    unsent_ = {asio::buffer(head_), asio::buffer(body_)};
    state_ = State::kWriting;
    deadline_ = Clock::now() + limits_.client_timeout;
    Write();
  }

  void Write() {
    ErrorCode error;
    while (!error && asio::buffer_size(unsent_) > 0) {
      const size_t sent = socket_.write_some(unsent_, error);
      unsent_[1] += sent - std::min(sent, unsent_[0].size());
      unsent_[0] += sent;
      if (unsent_[1].size() > 0) Extend(sent);
    }
    if (error == asio::error::would_block) {
      Hold(std::ssize(body_));
      SetDeadline(deadline_);
      return socket_.async_wait(asio::socket_base::wait_write, [self = shared_from_this()](ErrorCode /*error*/) {
        self->Guarded([&](Lock& /*lock*/) { self->Write(); });
      });
    }
    if (error || (has_ended_ && (unparsed_.empty() || !keeps_alive_))) return Close();

    std::string().swap(body_);
    Hold(0);
    if (keeps_alive_) {
      state_ = State::kIdle;
      parser_.emplace(limits_.http_body_bytes);
    } else {
      state_ = State::kLingering;
      socket_.shutdown(asio::socket_base::shutdown_send, error);
    }
    SetDeadline(Clock::now() + (server_.draining ? kMoment : keeps_alive_ ? limits_.idle_timeout() : kLingering));
    if (unparsed_.empty() && is_reading_) return;
    asio::post(server_.context,
               [self = shared_from_this()] { self->Guarded([&](Lock& lock) { self->Advance({}, lock); }); });
  }

  void Close() {
    state_ = State::kClosed;
    if (exchange_ != nullptr) std::exchange(exchange_, nullptr)->Cancel();
    ErrorCode ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

  // Says how much this connection holds from now on. Returns how much all do.
  int64_t Hold(int64_t bytes) { return server_.held_bytes += bytes - std::exchange(held_bytes_, bytes); }

  // Bytes that move buy time, but never more than the whole timeout.
  void Extend(size_t bytes) {
    const std::chrono::microseconds earned(static_cast<int64_t>(bytes) * 1'000'000 / kSlowestBytesPerSecond);
    deadline_ = std::min(deadline_ + earned, Clock::now() + limits_.client_timeout);
  }

  // A deadline moves with every request, so the timer is left to go off early and is set again then.
  void SetDeadline(Clock::time_point deadline) {
    deadline_ = deadline;
    if (deadline >= alarm_) return;
    alarm_ = deadline;
    timer_.expires_at(deadline);
    timer_.async_wait([self = shared_from_this()](ErrorCode error) {
      if (!error) self->Guarded([&](Lock& /*lock*/) { self->OnAlarm(); });
    });
  }

  void OnAlarm() {
    alarm_ = Clock::time_point::max();
    if (Clock::now() < deadline_) return SetDeadline(deadline_);
    if (state_ == State::kReading) return Refuse(408, "the request came too slowly");
    if (state_ != State::kHandling || has_ended_) return Close();
    exchange_->Cancel(StatusCode::kDeadlineExceeded);
    Send(Failure(504, fmt::format("the request was not answered within {} ms", server_.options.timeout.count())));
  }

  Shared& server_;
  const Limits& limits_;
  std::mutex mutex_;
  asio::basic_stream_socket<asio::ip::tcp, Executor> socket_;
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer_;
  Clock::time_point deadline_;
  Clock::time_point alarm_ = Clock::time_point::max();
  State state_ = State::kIdle;

  std::unique_ptr<char[]> block_;  // Of the pending read.
  size_t block_size_ = 0;
  bool is_reading_ = false;
  bool has_ended_ = false;  // The client will send no more.
  std::string unparsed_;
  std::optional<HttpParser> parser_;
  int64_t held_bytes_ = 0;

  std::shared_ptr<Exchange> exchange_;  // Until it is answered.
  bool keeps_alive_ = false;
  bool omits_body_ = false;
  std::string head_;
  std::string body_;
  std::array<asio::const_buffer, 2> unsent_;
};

HttpServer::HttpServer(const HttpOptions& options, Handler handler) : shared_(new Shared{options, std::move(handler)}) {
  for (int i = 0; i < options.threads; ++i) shared_->threads.emplace_back([this] { shared_->context.run(); });
}

HttpServer::~HttpServer() { Stop(Clock::now()); }

std::string HttpServer::Refusal() {
  const HttpResponse response = Failure(503, "the server has too many connections; try again later");
  return HeadOf(response, "", "Connection: close\r\n") + response.body;
}

void HttpServer::Adopt(int socket) {
  const auto connection = std::make_shared<Connection>(*shared_, socket);
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->connections.emplace(connection.get(), connection);
  }
  connection->Start();
}

void HttpServer::Drain() {
  shared_->draining = true;
  for (const auto& connection : shared_->Connections()) connection->CloseIfIdle();
}

void HttpServer::Stop(Clock::time_point deadline) {
  {
    std::unique_lock lock(shared_->mutex);
    shared_->emptied.wait_until(lock, deadline, [&] { return shared_->connections.empty(); });
  }
  for (const auto& connection : shared_->Connections()) connection->Abort();
  shared_->work.reset();
  for (std::thread& thread : shared_->threads) thread.join();
  shared_->threads.clear();
}

}  // namespace runnel::server
