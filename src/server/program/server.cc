#include "server/program/server.h"

#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <future>
#include <utility>

#include "runnel/cores.h"
#include "server/api/grpc_api.h"
#include "server/api/rest_api.h"
#include "server/base/error.h"
#include "server/base/log.h"
#include "server/models/config_files.h"
#include "server/models/warmup.h"
#include "server/net/listener.h"
#include "server/program/sample_request.h"

namespace runnel::server {
namespace {

constexpr int kDefaultGrpcPort = 8500;
constexpr int kDefaultRestPort = 8501;
// For the trial of a `curl` line. Made-up inputs may keep a model's loop going for ever.
constexpr std::chrono::seconds kLongestTrial{20};

// Blocks the signals that stop the server, so that the main thread can wait for them.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  // Once true, always true.
  bool ArriveWithin(std::chrono::seconds patience) {
    const timespec time{.tv_sec = patience.count()};
    has_arrived_ = has_arrived_ || sigtimedwait(&signals_, nullptr, &time) > 0;
    return has_arrived_;
  }

  // A second one then ends the process at once.
  void Unblock() const { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

 private:
  sigset_t signals_{};
  bool has_arrived_ = false;
};

// All the parts, in the order in which they depend on each other.
class Server {
 public:
  explicit Server(const ServerOptions& options)
      : options_(options),
        limits_(options.api.codecs.limits),
        models_(options.manager, [this](const auto& load, const auto& stopping) { return Load(load, stopping); }),
        scheduler_(options.concurrent_runs > 0 ? options.concurrent_runs : std::max(2, AvailableCores()), limits_),
        batcher_(MakeBatcher()),
        dispatcher_(models_, scheduler_, batcher_.get(), metrics_, tracer_),
        backend_{options.api, models_, dispatcher_, metrics_, tracer_},
        grpc_api_(backend_),
        grpc_listener_(limits_.connections, ""),
        http_listener_(limits_.connections, HttpServer::Refusal()) {}

  ~Server() { Stop(); }

  // Finishes the requests in flight.
  void Stop() {
    const Clock::time_point deadline = Clock::now() + options_.shutdown_timeout;
    models_.Stop();
    grpc_listener_.Stop();
    http_listener_.Stop();
    if (batcher_) batcher_->Hurry();
    if (http_) http_->Drain();
    {
      // Either one's threads may be running a request of the other, which only that other can cancel.
      const std::jthread stopping([&] {
        if (grpc_) grpc_->Stop(deadline);
      });
      if (http_) http_->Stop(deadline);
    }
    batcher_.reset();
  }

  ModelManager& models() { return models_; }

  // Gives back what a burst of requests has left in the allocator, once none has ended since the last call. It would
  // hold up those that were running.
  void TrimIfIdle() {
    const uint64_t finished = scheduler_.finished();
    if (std::exchange(finished_when_looked_, finished) != finished) return;
    if (std::exchange(finished_when_trimmed_, finished) != finished) malloc_trim(0);
  }

  void OpenGrpc(const std::optional<TlsOptions>& tls) {
    if (options_.is_command || options_.grpc_port != 0) {
      grpc_port_ = Listen(grpc_listener_, options_.grpc_port, kDefaultGrpcPort);
    }
    if (!options_.grpc_socket_path.empty()) grpc_listener_.ListenOnPath(options_.grpc_socket_path);
    grpc_.emplace(GrpcOptions{threads(), limits_, tls, options_.grpc_channel_arguments},
                  [this](std::shared_ptr<GrpcCall> call, std::string message) {
                    grpc_api_.Handle(std::move(call), std::move(message));
                  });
    grpc_listener_.Start([this](int socket, int listening) { grpc_->Adopt(socket, listening); });
    if (grpc_port_ != 0) Log("serving gRPC{} at {}:{}", tls ? " with TLS" : "", Host(), grpc_port_);
    if (!options_.grpc_socket_path.empty()) Log("serving gRPC at unix:{}", options_.grpc_socket_path);
  }

  // Returns the port, or 0 if REST is off.
  int OpenRest() {
    if (!options_.is_command && options_.rest_port.value_or(0) == 0) return 0;
    if (!options_.is_command && options_.rest_port == grpc_port_) {
      Log("error: --rest_api_port is the same as --port, so REST stays off");
      return 0;
    }
    const int port = Listen(http_listener_, options_.rest_port, kDefaultRestPort);
    http_.emplace(HttpOptions{threads(), limits_, options_.rest_timeout, options_.cors ? kCorsHeaders : ""},
                  [this](std::shared_ptr<HttpExchange> exchange) { HandleRest(backend_, std::move(exchange)); });
    http_listener_.Start([this](int socket, int /*listening*/) { http_->Adopt(socket); });
    Log("serving REST at {}:{}", Host(), port);
    return port;
  }

  std::string Host() const {
    const std::string& address = options_.address;
    return address.empty() ? "0.0.0.0" : address.find(':') != std::string::npos ? "[" + address + "]" : address;
  }

 private:
  // However many runs there are, one thread is left to read, to refuse and to notice who has gone.
  int threads() const { return scheduler_.most_running() + 1; }

  std::unique_ptr<Batcher> MakeBatcher() {
    if (!options_.load.batching) return nullptr;
    const int threads = options_.load.batching->threads;
    return std::make_unique<Batcher>(threads > 0 ? threads : AvailableCores(), limits_, metrics_, tracer_);
  }

  std::unique_ptr<Servable> Load(const ModelManager::Load& load, const std::atomic<bool>& stopping) {
    if (load.takes_over) RequireRunnable(load.path, options_.load);
    std::unique_ptr<Servable> servable = LoadServable(load.path, options_.load);
    servable->name = load.name;
    servable->version = load.version;
    if (options_.warmup) WarmUp(*servable, options_.warmup_iterations, options_.api.codecs, metrics_, stopping);
    return servable;
  }

  // The command says where it listens, so it may take another port if nobody asked for the usual one.
  int Listen(Listener& listener, std::optional<int> asked, int usual) const {
    try {
      return listener.ListenOnPort(options_.address, asked.value_or(usual));
    } catch (const StatusError& error) {
      if (asked || !options_.is_command || error.status().code() != StatusCode::kAlreadyExists) throw;
      return listener.ListenOnPort(options_.address, 0);
    }
  }

  const ServerOptions& options_;
  const Limits& limits_;
  Metrics metrics_;
  Tracer tracer_;
  ModelManager models_;
  Scheduler scheduler_;
  std::unique_ptr<Batcher> batcher_;
  Dispatcher dispatcher_;
  Backend backend_;
  GrpcApi grpc_api_;
  std::optional<GrpcServer> grpc_;
  std::optional<HttpServer> http_;
  Listener grpc_listener_;
  Listener http_listener_;
  int grpc_port_ = 0;
  uint64_t finished_when_looked_ = 0;
  uint64_t finished_when_trimmed_ = 0;
};

std::vector<ModelSource> FirstSources(const ServerOptions& options) {
  if (!options.model_config_file.empty()) return ReadModelConfig(options.model_config_file, true);
  if (options.models.empty()) return {{.name = options.model_name, .path = options.model_base_path}};
  std::vector<ModelSource> sources;
  for (const std::string& argument : options.models) sources.push_back(SourceFromArgument(argument));
  return sources;
}

// Returns false if a signal comes first.
bool AwaitModels(ModelManager& models, const ModelManager::Change& change, StopSignals& signals) {
  while (!signals.ArriveWithin({})) {
    if (const std::optional<Status> outcome = models.Await(change, kPatience)) {
      Check(*outcome);
      return true;
    }
  }
  return false;
}

void PrintCurlLines(const std::string& origin, const ServerOptions& options, const ModelManager& models,
                    SampleRequests& samples, StopSignals& signals) {
  for (const std::string& name : models.ConfiguredNames()) {
    std::atomic<bool> enough{false};
    const Clock::time_point deadline = Clock::now() + kLongestTrial;
    std::future<std::string> line = std::async(
        std::launch::async, [&] { return samples.CurlLine(*models.Find({name}), origin, options.load, enough); });
    while (line.wait_for(kPatience) != std::future_status::ready) {
      enough = signals.ArriveWithin({}) || Clock::now() > deadline;
    }
    if (signals.ArriveWithin({})) return;
    std::puts(line.get().c_str());
    std::fflush(stdout);
  }
  malloc_trim(0);
}

// Each second: reads the configuration if that is due, and tidies up if the requests have ceased.
void LookAfterUntilStopped(const ServerOptions& options, Server& server, StopSignals& signals) {
  const int64_t period = options.model_config_file.empty() ? 0 : options.config_poll.count();
  Status last;
  for (int64_t second = 1; !signals.ArriveWithin(std::chrono::seconds(1)); ++second) {
    server.TrimIfIdle();
    if (period <= 0 || second % period != 0) continue;
    const Status status = Catch([&] { server.models().Configure(ReadModelConfig(options.model_config_file, false)); });
    if (!status.ok() && status != last) Log("keeping the earlier configuration: {}", status.message());
    last = status;
  }
}

}  // namespace

void Serve(ServerOptions options) {
  StopSignals signals;
  // Left to adapt, the allocator comes to keep up to 64 MB for each thread. With these it still reuses an image's
  // buffers.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  // Where another allocator has taken glibc's place, the first trim sets glibc's up, and two at once would crash.
  malloc_trim(0);

  if (options.batching) {
    options.load.batching = options.batching_file.empty() ? BatchOptions() : ReadBatchOptions(options.batching_file);
  }
  if (!options.monitoring_config_file.empty())
    options.api.metrics_path = ReadMetricsPath(options.monitoring_config_file);
  std::optional<TlsOptions> tls;
  if (!options.ssl_config_file.empty()) tls = ReadTlsOptions(options.ssl_config_file);
  CheckLoadOptions(options.load);

  Server server(options);
  ModelManager& models = server.models();
  if (AwaitModels(models, models.Configure(FirstSources(options)), signals)) {
    server.OpenGrpc(tls);
    const int rest_port = server.OpenRest();
    SampleRequests samples;
    if (options.is_command) {
      const bool is_everywhere = server.Host() == "0.0.0.0" || server.Host() == "[::]";
      const std::string origin = fmt::format("http://{}:{}", is_everywhere ? "localhost" : server.Host(), rest_port);
      PrintCurlLines(origin, options, models, samples, signals);
    }
    LookAfterUntilStopped(options, server, signals);
  }
  Log("stopping once the requests in flight are answered");
  signals.Unblock();
  server.Stop();
  if (models.EndsWithin(std::chrono::seconds(1))) return;
  Log("leaving a load unfinished");
  std::_Exit(0);
}

}  // namespace runnel::server
