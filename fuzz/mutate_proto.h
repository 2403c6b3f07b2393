#pragma once

#include "choices.h"
#include "targets.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace runnel::fuzz {

// Changes one field somewhere in the message. Tensors stay well formed, and strings often become others of the
// message, which rewires a graph.
void MutateProto(google::protobuf::Message& message, Choices& choices);

// The `mutate` of a target whose input is a serialized message.
template <class Message>
void MutateSerialized(std::string& bytes, unsigned seed) {
  Message message;
  if (!Attempt([&] { Require(message.ParseFromString(bytes), "not a message"); })) return;
  const std::string random = Choices::RandomBytes(256, seed);
  Choices choices(random);
  do {
    MutateProto(message, choices);
  } while (choices.OneIn(3));
  bytes = message.SerializeAsString();
}

}  // namespace runnel::fuzz
