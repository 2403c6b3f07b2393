// Ops that write and read tensors and TensorBoard summaries as protocol buffers.

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <unordered_set>

#include "formats/proto_io.h"
#include "ops/op.h"
#include "ops/parsing/tensor_bytes.h"
#include "runnel/proto/summary.pb.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel {
namespace {

using google::protobuf::MessageLite;

std::string BytesOf(const MessageLite& message) {
  Require(message.ByteSizeLong() <= INT_MAX, "a protocol buffer cannot exceed 2 GiB");
  return message.SerializeAsString();
}

void ParseInto(MessageLite& message, std::string_view bytes, std::string_view what) {
  Require(ParseBinaryProto(bytes, message), "the {} bytes are not a serialized {}", bytes.size(), what);
}

void WriteTensor(const Tensor& tensor, bool pack_strings, TensorProto* proto) {
  if (tensor.dtype() == DT_STRING && !pack_strings) {
    tensor.AsProtoField(proto);
  } else {
    tensor.AsProtoTensorContent(proto);
  }
}

void SerializeTensor(KernelContext& k) { *k.output(0).base<tstring>() = TensorToBytes(k.input(0), false); }

void ParseTensor(KernelContext& k) {
  Require(k.input(0).dims() == 0, "the input must be a scalar, not of shape {}", k.input(0).shape());
  Tensor tensor = TensorFromBytes(k.input(0).item<tstring>());
  Require(tensor.dtype() == k.output_type(0), "the tensor is of {}, but out_type is {}", tensor.dtype(),
          k.output_type(0));
  k.set_output(0, std::move(tensor));
}

void EmitSummary(KernelContext& k, const Summary& summary) { *k.output(0).base<tstring>() = BytesOf(summary); }

Summary::Value& AddValue(Summary& summary, const Tensor& tag) {
  Require(tag.dims() == 0, "the tag must be a scalar, not of shape {}", tag.shape());
  Summary::Value& value = *summary.add_value();
  value.set_tag(std::string(tag.item<tstring>()));
  return value;
}

void ScalarSummary(KernelContext& k) {
  const auto tags = k.input(0).values<tstring>();
  const Tensor values = CastTo(k.input(1), DT_FLOAT);
  Require(values.IsSameSize(k.input(0)), "tags of shape {} do not suit values of shape {}", k.input(0).shape(),
          values.shape());
  Summary summary;
  for (size_t i = 0; i < tags.size(); ++i) {
    Summary::Value& value = *summary.add_value();
    value.set_tag(std::string(tags[i]));
    value.set_simple_value(values.base<float>()[i]);
  }
  EmitSummary(k, summary);
}

// TensorBoard's buckets grow by a tenth at a time on both sides of zero.
std::vector<double> MakeBucketLimits() {
  std::vector<double> positive;
  for (double limit = 1e-12; limit < 1e20; limit *= 1.1) positive.push_back(limit);
  positive.push_back(DBL_MAX);
  std::vector<double> limits(positive.size() + 1, 0);
  std::transform(positive.rbegin(), positive.rend(), limits.begin(), std::negate());
  limits.insert(limits.end(), positive.begin(), positive.end());
  return limits;
}

void HistogramSummary(KernelContext& k) {
  static const std::vector<double> kLimits = MakeBucketLimits();
  Summary summary;
  HistogramProto& histogram = *AddValue(summary, k.input(0)).mutable_histo();
  histogram.set_min(DBL_MAX);
  histogram.set_max(-DBL_MAX);
  histogram.set_num(static_cast<double>(k.input(1).NumElements()));
  std::vector<double> counts(kLimits.size(), 0);
  const Tensor values = CastTo(k.input(1), DT_DOUBLE);
  for (const double value : values.values<double>()) {
    Require(std::isfinite(value), "the histogram '{}' cannot hold {}", k.input(0).item<tstring>().view(), value);
    ++counts[std::upper_bound(kLimits.begin(), kLimits.end() - 1, value) - kLimits.begin()];
    histogram.set_min(std::min(histogram.min(), value));
    histogram.set_max(std::max(histogram.max(), value));
    histogram.set_sum(histogram.sum() + value);
    histogram.set_sum_squares(histogram.sum_squares() + value * value);
  }
  // A run of empty buckets is written as one.
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    histogram.add_bucket_limit(kLimits[i]);
    histogram.add_bucket(counts[i]);
  }
  EmitSummary(k, summary);
}

void MergeSummary(KernelContext& k) {
  Summary merged;
  for (int i = 0; i < k.num_inputs(); ++i) {
    for (const tstring& bytes : k.input(i).values<tstring>()) {
      Summary part;
      ParseInto(part, bytes, "Summary");
      merged.MergeFrom(part);
    }
  }
  std::unordered_set<std::string_view> tags;
  for (const Summary::Value& value : merged.value()) {
    Require(value.tag().empty() || tags.insert(value.tag()).second, "the tag '{}' is used twice", value.tag());
  }
  EmitSummary(k, merged);
}

void TensorSummary(KernelContext& k) {
  Summary summary;
  Summary::Value& value = *summary.add_value();
  value.set_node_name(std::string(k.node_name()));
  WriteTensor(k.input(0), false, value.mutable_tensor());
  EmitSummary(k, summary);
}

void TensorSummaryV2(KernelContext& k) {
  Summary summary;
  Summary::Value& value = AddValue(summary, k.input(0));
  WriteTensor(k.input(1), false, value.mutable_tensor());
  ParseInto(*value.mutable_metadata(), k.input(2).item<tstring>(), "SummaryMetadata");
  EmitSummary(k, summary);
}

const OpRecord kOps[] = {
    {.name = "SerializeTensor", .shape = ScalarShapes, .run = SerializeTensor, .gradient = ZeroGradient},
    {.name = "ParseTensor", .shape = NoShapes, .run = ParseTensor, .gradient = ZeroGradient},
    {.name = "ScalarSummary", .shape = ScalarShapes, .run = ScalarSummary, .gradient = ZeroGradient},
    {.name = "HistogramSummary", .shape = ScalarShapes, .run = HistogramSummary, .gradient = ZeroGradient},
    {.name = "MergeSummary", .shape = ScalarShapes, .run = MergeSummary, .gradient = ZeroGradient},
    // Its result names the node, so twins must not be merged.
    {.name = "TensorSummary",
     .shape = ScalarShapes,
     .run = TensorSummary,
     .gradient = ZeroGradient,
     .flags = kStateful | kReadOnly},
    {.name = "TensorSummaryV2", .shape = ScalarShapes, .run = TensorSummaryV2, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace

std::string TensorToBytes(const Tensor& tensor, bool pack_strings) {
  TensorProto proto;
  WriteTensor(tensor, pack_strings, &proto);
  return BytesOf(proto);
}

Tensor TensorFromBytes(std::string_view bytes) {
  TensorProto proto;
  ParseInto(proto, bytes, "TensorProto");
  Tensor tensor;
  Require(tensor.FromProto(proto), "the TensorProto's type, shape and values do not agree");
  return tensor;
}

}  // namespace runnel
