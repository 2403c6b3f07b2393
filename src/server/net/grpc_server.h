#pragma once

// A gRPC server of messages as bytes. It knows nothing of models, and keeps gRPC's headers to itself.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/base/cancellable.h"
#include "server/base/limits.h"

namespace runnel::server {

// It is cancelled if the client leaves or its deadline passes. For each message, call one of the last four methods
// once, from any thread.
class GrpcCall : public Cancellable {
 public:
  virtual ~GrpcCall() = default;

  // "/package.Service/Method"
  virtual const std::string& method() const = 0;
  // Whether the client came through the loopback interface or a Unix socket.
  virtual bool IsFromThisMachine() const = 0;

  virtual void Finish(std::string answer) = 0;
  virtual void Fail(const Status& error) = 0;
  // For streams. The first goes on to the client's next message, and the second stays open until either side leaves.
  virtual void AnswerAndRead(std::string answer) = 0;
  virtual void AnswerAndHold(std::string answer) = 0;
};

// In PEM.
struct TlsOptions {
  std::string key;
  std::string certificate;
  std::string client_authority;
  bool verify_clients = false;
};

struct GrpcOptions {
  int threads = 1;
  Limits limits;
  std::optional<TlsOptions> tls;
  std::vector<std::pair<std::string, std::string>> channel_arguments;
};

class GrpcServer {
 public:
  // Called for each message on one of the server's threads, which it may keep for long: the others carry on. If it
  // throws, the call fails.
  using Handler = std::function<void(std::shared_ptr<GrpcCall>, std::string message)>;

  GrpcServer(const GrpcOptions& options, Handler handler);
  ~GrpcServer();

  void Adopt(int socket, int listening);
  // Takes no more calls, waits for the present ones until `deadline`, cancels what is left, and ends the threads.
  void Stop(Clock::time_point deadline);

 private:
  struct Shared;
  class Call;
  std::unique_ptr<Shared> shared_;
};

}  // namespace runnel::server
