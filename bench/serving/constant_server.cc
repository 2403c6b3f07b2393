// constant_server THREADS BYTES. Answers every request over REST and gRPC with that many bytes, through the server's
// own network code: the rate that a model which cost nothing would have. It prints its two ports, and ends with its
// input.

#include <fmt/format.h>

#include <cstdio>

#include "server/net/grpc_server.h"
#include "server/net/http_server.h"
#include "server/net/listener.h"

int main(int argc, char** argv) {
  using namespace runnel::server;
  if (argc != 3) return 2;
  const int threads = std::stoi(argv[1]);
  const std::string reply(std::stoi(argv[2]), ' ');
  HttpServer http({.threads = threads}, [&](const auto& exchange) { exchange->Respond({.body = reply}); });
  GrpcServer grpc({.threads = threads}, [&](const auto& call, const std::string& /*message*/) { call->Finish(reply); });
  Listener http_listener(Limits().connections, "");
  Listener grpc_listener(Limits().connections, "");
  fmt::print("{} {}\n", http_listener.ListenOnPort("127.0.0.1", 0), grpc_listener.ListenOnPort("127.0.0.1", 0));
  std::fflush(stdout);
  http_listener.Start([&](int socket, int /*listening*/) { http.Adopt(socket); });
  grpc_listener.Start([&](int socket, int listening) { grpc.Adopt(socket, listening); });
  std::getchar();
}
