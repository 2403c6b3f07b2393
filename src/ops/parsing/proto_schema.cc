#include "ops/parsing/proto_schema.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include <algorithm>
#include <set>

#include "base/stack.h"
#include "formats/proto_io.h"
#include "graph/quiet_protobuf.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

namespace pb = google::protobuf;
using Field = ProtoSchema::Field;

// The descriptors of all of Google's public APIs together stay below this.
constexpr size_t kMostDescriptorBytes = 64 << 20;

// A field may also go in a wider type, and an unsigned one in the signed type with the same bits.
bool CanHold(DataType type, const Field& field) {
  const DataType exact = TypeOfField(field);
  return type == exact || (exact == DT_FLOAT && type == DT_DOUBLE) ||
         (type == DT_INT64 && (exact == DT_INT32 || exact == DT_UINT32 || exact == DT_UINT64)) ||
         (exact == DT_UINT32 && (type == DT_INT32 || type == DT_UINT64));
}

size_t CountReachableTypes(const pb::Descriptor* root) {
  std::set<const pb::Descriptor*> seen = {root};
  for (std::vector pending = {root}; !pending.empty();) {
    const pb::Descriptor* type = pending.back();
    pending.pop_back();
    for (int i = 0; i < type->field_count(); ++i) {
      const pb::Descriptor* inner = type->field(i)->message_type();
      if (inner != nullptr && seen.insert(inner).second) pending.push_back(inner);
    }
  }
  return seen.size();
}

void BuildFiles(std::string_view bytes, pb::DescriptorPool& pool, const RunControl& control) {
  Require(bytes.size() <= kMostDescriptorBytes, "the descriptors have {} bytes, which is over the limit of {}",
          bytes.size(), kMostDescriptorBytes);
  pb::FileDescriptorSet files;
  Require(ParseBinaryProto(bytes, files), "descriptor_source is not a FileDescriptorSet");
  // Protobuf follows public imports by recursion.
  RequireStackFor(
      std::ranges::count_if(files.file(), [](const auto& file) { return file.public_dependency_size() > 0; }),
      "the imports of descriptor_source");
  [[maybe_unused]] const QuietProtobuf silence;
  for (const pb::FileDescriptorProto& file : files.file()) {
    control.Check();
    Require(pool.BuildFile(file) != nullptr,
            "the descriptor of '{}' is invalid, or comes before a file that it imports; protoc needs --include_imports",
            file.name());
  }
}

}  // namespace

DataType TypeOfField(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
    case Field::CPPTYPE_ENUM:
      return DT_INT32;
    case Field::CPPTYPE_INT64:
      return DT_INT64;
    case Field::CPPTYPE_UINT32:
      return DT_UINT32;
    case Field::CPPTYPE_UINT64:
      return DT_UINT64;
    case Field::CPPTYPE_DOUBLE:
      return DT_DOUBLE;
    case Field::CPPTYPE_FLOAT:
      return DT_FLOAT;
    case Field::CPPTYPE_BOOL:
      return DT_BOOL;
    default:
      return DT_STRING;
  }
}

const ProtoSchema& ProtoSchema::Of(KernelContext& k, std::string_view types_attr) {
  return k.NodeState<ProtoSchema>([&] { return std::make_shared<ProtoSchema>(k, types_attr); });
}

void ProtoSchema::FindMessage(KernelContext& k) {
  constexpr std::string_view kInline = "bytes://";
  constexpr std::string_view kPackage = "tensorflow.";
  const std::string_view source = k.attrs().String("descriptor_source");
  const std::string& name = k.attrs().String("message_type");
  if (source.empty() || source == "local://") {
    // TensorFlow's messages are linked in under a package of Runnel's own.
    message_ = pb::DescriptorPool::generated_pool()->FindMessageTypeByName(
        name.starts_with(kPackage) ? "runnel." + name.substr(kPackage.size()) : name);
    Require(message_ != nullptr, "the message type '{}' is not built in; give its descriptors in descriptor_source",
            name);
    return;
  }
  if (source.starts_with(kInline)) {
    BuildFiles(source.substr(kInline.size()), own_pool_, k.control());
  } else {
    k.control().CheckFileAccess(source);
    BuildFiles(ReadProtoBytes(source), own_pool_, k.control());
  }
  message_ = own_pool_.FindMessageTypeByName(name);
  Require(message_ != nullptr, "descriptor_source has no message type '{}'", name);
}

ProtoSchema::ProtoSchema(KernelContext& k, std::string_view types_attr)
    : factory_(std::make_shared<pb::DynamicMessageFactory>()) {
  FindMessage(k);
  reachable_types_ = CountReachableTypes(message_);
  const std::vector<DataType>& types = k.attrs().Types(types_attr);
  for (const std::string& name : k.attrs().Strings("field_names")) {
    const Field* field = message_->FindFieldByName(name);
    if (field == nullptr) field = message_->file()->pool()->FindExtensionByName(name);
    Require(field != nullptr && field->containing_type() == message_, "'{}' has no field '{}'",
            k.attrs().String("message_type"), name);
    const DataType type = types[fields_.size()];
    Require(CanHold(type, *field), "the field '{}' is {}, and does not go with a tensor of {}", name,
            TypeOfField(*field), type);
    by_number_.push_back(static_cast<int>(fields_.size()));
    fields_.push_back(field);
  }
  std::ranges::stable_sort(by_number_, {}, [&](int i) { return fields_[i]->number(); });
}

std::string ProtoSchema::Rewritten(std::string_view message, bool is_text) const {
  // The factory follows the types of fields by recursion.
  RequireStackFor(reachable_types_, "message types");
  [[maybe_unused]] const QuietProtobuf silence;
  const std::unique_ptr<pb::Message> parsed(factory_->GetPrototype(message_)->New());
  if (is_text) {
    ParseTextProto(message, *parsed, "the message");
  } else if (!ParseBinaryProto(message, *parsed)) {
    Fail(StatusCode::kDataLoss, "the bytes are not a valid {}", message_->name());
  }
  if (!parsed->IsInitialized())
    Fail(StatusCode::kDataLoss, "the message lacks the required {}", parsed->InitializationErrorString());
  return Serialize(*parsed);
}

}  // namespace runnel
