#include "server/net/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "server/base/error.h"
#include "server/base/log.h"

namespace runnel::server {
namespace {

// For models' files, logs and the libraries.
constexpr int64_t kReservedDescriptors = 128;

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

// Returns the socket, or -1 with the reason in errno.
int Listen(const sockaddr* address, socklen_t size) {
  const int made = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (made < 0) return -1;
  TurnOn(made, SOL_SOCKET, SO_REUSEADDR);
  if (address->sa_family == AF_INET6) TurnOn(made, IPPROTO_IPV6, IPV6_V6ONLY);
  if (bind(made, address, size) == 0 && listen(made, SOMAXCONN) == 0) return made;
  const int reason = errno;
  close(made);
  errno = reason;
  return -1;
}

ino_t InodeOf(int descriptor) {
  struct stat facts{};
  return fstat(descriptor, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

ino_t InodeOfSocketAt(const std::string& path) {
  struct stat facts{};
  return lstat(path.c_str(), &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

}  // namespace

Listener::Listener(int64_t most_connections, std::string refusal)
    : most_connections_(most_connections), refusal_(std::move(refusal)), stop_event_(eventfd(0, EFD_CLOEXEC)) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // The two protocols share the descriptors.
  const auto allowed = static_cast<int64_t>(std::min<rlim_t>(files.rlim_cur, INT32_MAX));
  most_connections_ = std::min(most_connections, std::max<int64_t>((allowed - kReservedDescriptors) / 2, 1));
}

Listener::~Listener() {
  Stop();
  close(stop_event_);
}

int Listener::ListenOnPort(const std::string& address, int port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure = getaddrinfo(address.empty() ? nullptr : address.c_str(), "0", &hints, &found);
  if (failure != 0) Reject("cannot listen on '{}': {}", address, gai_strerror(failure));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::vector<int> made;
  int reason = 0;
  for (const addrinfo* next = found; next != nullptr; next = next->ai_next) {
    // The port is at the same place in both kinds of address.
    in_port_t& place = reinterpret_cast<sockaddr_in*>(next->ai_addr)->sin_port;
    place = htons(port);
    const int socket = Listen(next->ai_addr, next->ai_addrlen);
    if (socket >= 0) {
      made.push_back(socket);
      socklen_t size = next->ai_addrlen;
      getsockname(socket, next->ai_addr, &size);
      port = ntohs(place);
    } else if (reason = errno; reason != EAFNOSUPPORT && reason != EADDRNOTAVAIL) {  // Many machines lack IPv6.
      for (const int other : made) close(other);
      made.clear();
      break;
    }
  }
  if (made.empty()) {
    Fail(reason == EADDRINUSE ? StatusCode::kAlreadyExists : StatusCode::kUnavailable,
         "cannot listen on port {} of {}: {}", port, address.empty() ? "every interface" : address,
         std::strerror(reason));
  }
  sockets_.insert(sockets_.end(), made.begin(), made.end());
  return port;
}

void Listener::ListenOnPath(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    Reject("the socket's path '{}' is longer than {} bytes", path, sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  if (InodeOfSocketAt(path) != 0) unlink(path.c_str());
  const int socket = Listen(reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (socket < 0) Fail(StatusCode::kUnavailable, "cannot listen on '{}': {}", path, std::strerror(errno));
  sockets_.push_back(socket);
  path_ = path;
  path_inode_ = InodeOfSocketAt(path);
}

void Listener::Start(Adopt adopt) {
  adopt_ = std::move(adopt);
  thread_ = std::thread([this] {
    std::vector<pollfd> watched = {{.fd = stop_event_, .events = POLLIN}};
    for (const int socket : sockets_) watched.push_back({.fd = socket, .events = POLLIN});
    while (watched[0].revents == 0) {
      poll(watched.data(), watched.size(), -1);
      for (const int socket : sockets_) AcceptWaiting(socket);
    }
  });
}

void Listener::Stop() {
  eventfd_write(stop_event_, 1);
  if (thread_.joinable()) thread_.join();
  if (!sockets_.empty() && path_inode_ != 0 && InodeOfSocketAt(path_) == path_inode_) unlink(path_.c_str());
  for (const int socket : sockets_) close(socket);
  sockets_.clear();
}

bool Listener::HasRoom() {
  if (std::ssize(connections_) < most_connections_) return true;
  std::erase_if(connections_, [](const auto& entry) { return InodeOf(entry.first) != entry.second; });
  return std::ssize(connections_) < most_connections_;
}

void Listener::AcceptWaiting(int listening) {
  // No more than a full backlog, so that a stream of new connections cannot hold up stopping.
  for (int i = 0; i < SOMAXCONN; ++i) {
    const int socket = accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
      // The port stays readable while descriptors or memory are short.
      if (errno != EAGAIN && errno != ECONNABORTED) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return;
    }
    if (!HasRoom()) {
      send(socket, refusal_.data(), refusal_.size(), MSG_NOSIGNAL);
      close(socket);
      continue;
    }
    TurnOn(socket, IPPROTO_TCP, TCP_NODELAY);
    const Status adopted = Catch([&] {
      connections_[socket] = InodeOf(socket);
      adopt_(socket, listening);
    });
    if (!adopted.ok()) Log("cannot take a connection: {}", adopted.message());
  }
}

}  // namespace runnel::server
