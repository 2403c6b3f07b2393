#pragma once

namespace runnel::server {

// Sends gRPC's lines to the server's log. By itself gRPC would write a client's bytes as they are, and a line for each
// bad header or handshake.
void TakeOverGrpcLog();

}  // namespace runnel::server
