#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace runnel::server {

// Accepts connections for one protocol on a thread of its own, up to a limit.
class Listener {
 public:
  // Takes over a socket that does not block, which came from the one that is `listening`.
  using Adopt = std::function<void(int socket, int listening)>;

  // A connection past `most_connections` is sent `refusal` and closed.
  Listener(int64_t most_connections, std::string refusal);
  ~Listener();

  // An empty address is every interface, and port 0 is any that is free. Returns the port. Throws ALREADY_EXISTS if it
  // is taken.
  int ListenOnPort(const std::string& address, int port);
  // Takes the path over from any earlier server.
  void ListenOnPath(const std::string& path);

  void Start(Adopt adopt);
  // Hands over the connections that are waiting, and closes the ports.
  void Stop();

 private:
  void AcceptWaiting(int listening);
  bool HasRoom();

  int64_t most_connections_;
  const std::string refusal_;
  Adopt adopt_;
  std::vector<int> sockets_;
  std::string path_;
  ino_t path_inode_ = 0;
  const int stop_event_;
  // Nobody reports a closed connection. Its descriptor is then closed, or has another inode.
  std::map<int, ino_t> connections_;
  std::thread thread_;
};

}  // namespace runnel::server
