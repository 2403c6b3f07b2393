#pragma once

// The message type and the fields that a DecodeProtoV2 or EncodeProto node names.

#include <google/protobuf/descriptor.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/op.h"

namespace google::protobuf {
class MessageFactory;
}  // namespace google::protobuf

namespace runnel {

// Safe from many threads.
class ProtoSchema {
 public:
  using Field = google::protobuf::FieldDescriptor;

  // The node's own, which is made on first use. `types_attr` lists the type of each field's tensor.
  static const ProtoSchema& Of(KernelContext& k, std::string_view types_attr);
  ProtoSchema(KernelContext& k, std::string_view types_attr);

  // In the order of the node's field_names.
  const std::vector<const Field*>& fields() const { return fields_; }
  // Places in fields(), by rising field number.
  const std::vector<int>& by_number() const { return by_number_; }
  // The message in binary, as protobuf itself writes it. DATA_LOSS if it is malformed.
  std::string Rewritten(std::string_view message, bool is_text) const;

 private:
  void FindMessage(KernelContext& k);

  google::protobuf::DescriptorPool own_pool_;
  const google::protobuf::Descriptor* message_ = nullptr;
  size_t reachable_types_ = 0;
  std::vector<const Field*> fields_;
  std::vector<int> by_number_;
  std::shared_ptr<google::protobuf::MessageFactory> factory_;
};

// The type of tensor that holds a field's values exactly. Messages are strings, and enums int32.
DataType TypeOfField(const ProtoSchema::Field& field);

}  // namespace runnel
