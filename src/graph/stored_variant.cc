#include "graph/stored_variant.h"

#include <map>

#include "graph/tensor_proto.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel {
namespace {

// Written only while the library loads.
std::map<std::string_view, VariantCodec>& Codecs() {
  static auto& codecs = *new std::map<std::string_view, VariantCodec>;
  return codecs;
}

const VariantCodec& CodecOf(std::string_view type_name) {
  const auto found = Codecs().find(type_name);
  if (found == Codecs().end())
    Fail(StatusCode::kUnimplemented, "a variant of type '{}' cannot be serialized or be a constant", type_name);
  return found->second;
}

// Counts variants within variants. Packed ones are parsed level by level, so protobuf's own limit does not see them.
class Level {
 public:
  Level() {
    constexpr int kDeepest = 40;
    Require(depth_ < kDeepest, "serialized variants are nested over the limit of {} deep", kDeepest);
    ++depth_;
  }
  ~Level() { --depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace

VariantCodec::VariantCodec(std::string_view type_name, Encode* encoder, Decode* decoder)
    : encode(encoder), decode(decoder) {
  Codecs().emplace(type_name, *this);
}

Variant VariantFromProto(const VariantTensorDataProto& proto) {
  if (proto.type_name().empty()) return {};
  const Level level;
  const VariantCodec& codec = CodecOf(proto.type_name());
  StoredVariant stored{proto.metadata()};
  for (const TensorProto& tensor : proto.tensors()) stored.tensors.push_back(TensorFromProto(tensor));
  return {codec.decode(std::move(stored))};
}

void VariantToProto(const Variant& variant, VariantTensorDataProto& proto) {
  if (variant.value == nullptr) return;
  const Level level;
  const StoredVariant stored = CodecOf(variant.value->TypeName()).encode(*variant.value);
  proto.set_type_name(std::string(variant.value->TypeName()));
  proto.set_metadata(stored.metadata);
  for (const Tensor& tensor : stored.tensors) tensor.AsProtoField(proto.add_tensors());
}

}  // namespace runnel
