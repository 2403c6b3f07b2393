#include "mutate_proto.h"

#include <vector>

#include "base/tensor_util.h"
#include "runnel/proto/tensor.pb.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Site {
  Message* message;
  const FieldDescriptor* field;
};

struct Survey {
  void Visit(Message& message) {
    if (auto* tensor = dynamic_cast<TensorProto*>(&message)) tensors.push_back(tensor);
    const auto& access = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    access.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const bool is_message = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
      const bool is_key = field == message.GetDescriptor()->map_key();
      if (field->is_repeated() || (!is_message && !is_key)) sites.push_back({&message, field});
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING && !field->is_repeated() && !is_key) {
        texts.push_back(access.GetString(message, field));
      }
      if (is_message && !field->is_repeated()) Visit(*access.MutableMessage(&message, field));
      for (int i = 0; is_message && field->is_repeated() && i < access.FieldSize(message, field); ++i) {
        Visit(*access.MutableRepeatedMessage(&message, field, i));
      }
    }
  }

  std::vector<Site> sites;
  std::vector<TensorProto*> tensors;
  std::vector<std::string> texts = {""};
};

TensorShape NearbyShape(TensorShape shape, Choices& choices) {
  if (shape.rank() == 0 || choices.OneIn(6)) return choices.SmallShape();
  const int axis = static_cast<int>(choices.Below(shape.rank()));
  const int64_t sizes[] = {0, 1, shape[axis] + 1, shape[axis] / 2, 37};
  shape.set_dim(axis, choices.Pick(sizes));
  return shape;
}

// Gives the tensor another shape, or one other element.
void MutateTensor(TensorProto& proto, Choices& choices) {
  constexpr int64_t kMostElements = 1 << 16;
  const TensorShape shape(proto.tensor_shape());
  Tensor old;
  if (shape.num_elements() > kMostElements || !old.FromProto(proto)) return;
  Tensor fresh = choices.Values(old.dtype(), choices.OneIn(2) ? NearbyShape(shape, choices) : shape);
  const int64_t changed = fresh.IsSameSize(old) ? static_cast<int64_t>(choices.Below(old.NumElements())) : -1;
  for (int64_t i = 0; i < fresh.NumElements() && old.NumElements() > 0; ++i) {
    if (i != changed) CopyElements(fresh, i, old, i % old.NumElements(), 1);
  }
  fresh.AsProtoTensorContent(&proto);
}

void MutateList(const Site& site, Choices& choices) {
  const auto& access = *site.message->GetReflection();
  const int size = access.FieldSize(*site.message, site.field);
  access.SwapElements(site.message, site.field, static_cast<int>(choices.Below(size)), size - 1);
  if (choices.OneIn(2)) access.RemoveLast(site.message, site.field);
}

void MutateValue(const Site& site, const Survey& survey, Choices& choices) {
  const auto& [message, field] = site;
  const auto& access = *message->GetReflection();
  const int index = field->is_repeated() ? static_cast<int>(choices.Below(access.FieldSize(*message, field))) : -1;
#define RUNNEL_SET(Kind, value) \
  index < 0 ? access.Set##Kind(message, field, value) : access.SetRepeated##Kind(message, field, index, value)
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return RUNNEL_SET(Int32, static_cast<int32_t>(choices.Int()));
    case FieldDescriptor::CPPTYPE_INT64:
      return RUNNEL_SET(Int64, choices.Int());
    case FieldDescriptor::CPPTYPE_FLOAT:
      return RUNNEL_SET(Float, static_cast<float>(choices.Real()));
    case FieldDescriptor::CPPTYPE_BOOL:
      return RUNNEL_SET(Bool, choices.OneIn(2));
    case FieldDescriptor::CPPTYPE_ENUM:
      return RUNNEL_SET(EnumValue, choices.Type());
    case FieldDescriptor::CPPTYPE_STRING:
      return RUNNEL_SET(String, choices.OneIn(4) ? choices.Text() : choices.Pick(survey.texts));
    default:
      return;
  }
#undef RUNNEL_SET
}

}  // namespace

void MutateProto(Message& message, Choices& choices) {
  Survey survey;
  survey.Visit(message);
  if (!survey.tensors.empty() && !choices.OneIn(2)) {
    Attempt([&] { MutateTensor(*choices.Pick(survey.tensors), choices); });
  } else if (!survey.sites.empty()) {
    // Numbers are the fewest and matter most, so a site that holds none is drawn again.
    Site site = choices.Pick(survey.sites);
    for (int draw = 0; draw < 3 && site.field->cpp_type() > FieldDescriptor::CPPTYPE_BOOL; ++draw) {
      site = choices.Pick(survey.sites);
    }
    const bool is_message = site.field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    if (site.field->is_repeated() && (is_message || choices.OneIn(4))) return MutateList(site, choices);
    MutateValue(site, survey, choices);
  }
}

}  // namespace runnel::fuzz
