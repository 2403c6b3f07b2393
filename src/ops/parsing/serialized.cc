// Ops that write and read tensors and TensorBoard summaries as protocol buffers.

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <unordered_set>

#include "formats/proto_io.h"
#include "ops/evaluate.h"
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
  if (tensor.dtype() == DT_RESOURCE) Fail(StatusCode::kUnimplemented, "a resource handle cannot be serialized");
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

// Adds a value for each of the first `most` items of the batch, under "TAG/KIND/N", or "TAG/KIND" if only one is
// wanted.
void SummarizeBatch(KernelContext& k, std::string_view kind, int64_t most,
                    FunctionRef<void(const Tensor& item, Summary::Value&)> fill) {
  Summary summary;
  for (int64_t i = 0; i < std::min(most, k.input(1).dim_size(0)); ++i) {
    Summary::Value& value = AddValue(summary, k.input(0));
    value.set_tag(Format(most > 1 ? "{}/{}/{}" : "{}/{}", value.tag(), kind, i));
    fill(k.input(1).SubSlice(i), value);
  }
  EmitSummary(k, summary);
}

// Stretches floats over the range of bytes, with zero in the middle if any is negative.
Tensor PixelBytes(const Tensor& image, const Tensor& bad_color) {
  if (image.dtype() == DT_UINT8) return image;
  const int64_t channels = image.dim_size(2);
  Require(bad_color.dtype() == DT_UINT8 && bad_color.NumElements() >= channels,
          "bad_color must have a byte for each channel");
  const Tensor floats = CastTo(image, DT_FLOAT);
  const float* values = floats.base<float>();
  const auto is_good = [&](int64_t i) {
    return std::all_of(values + i - i % channels, values + i - i % channels + channels,
                       [](float x) { return std::isfinite(x); });
  };
  float largest = 0;
  bool is_signed = false;
  for (int64_t i = 0; i < image.NumElements(); ++i) {
    if (!is_good(i)) continue;
    largest = std::max(largest, std::abs(values[i]));
    is_signed |= values[i] < 0;
  }
  const float scale = largest < 1e-6F ? 0 : (is_signed ? 127 : 255) / largest;
  Tensor bytes(DT_UINT8, image.shape());
  for (int64_t i = 0; i < image.NumElements(); ++i) {
    bytes.base<uint8_t>()[i] = is_good(i) ? static_cast<uint8_t>(values[i] * scale + (is_signed ? 128 : 0))
                                          : bad_color.base<uint8_t>()[i % channels];
  }
  return bytes;
}

void ImageSummary(KernelContext& k) {
  const TensorShape& shape = k.input(1).shape();
  Require(shape.rank() == 4 && (shape[3] == 1 || shape[3] == 3 || shape[3] == 4),
          "images must have the shape [batch, height, width, 1, 3 or 4], not {}", shape);
  SummarizeBatch(k, "image", k.attrs().Int("max_images"), [&](const Tensor& item, Summary::Value& value) {
    const Tensor png = EvaluateOp("EncodePng", {{"compression", -1}},
                                  {PixelBytes(item, k.attrs().TensorValue("bad_color"))}, {DT_STRING})[0];
    Summary::Image& image = *value.mutable_image();
    image.set_height(static_cast<int32_t>(shape[1]));
    image.set_width(static_cast<int32_t>(shape[2]));
    image.set_colorspace(static_cast<int32_t>(shape[3]));
    image.set_encoded_image_string(std::string(png.item<tstring>()));
  });
}

void AudioSummary(KernelContext& k) {
  const TensorShape& shape = k.input(1).shape();
  Require(shape.rank() == 2 || shape.rank() == 3,
          "audio must have the shape [batch, frames] or [batch, frames, channels], not {}", shape);
  const float rate = k.num_inputs() > 2 ? k.input(2).item<float>() : k.attrs().Float("sample_rate");
  Require(rate > 0 && rate < 0x1p31F, "{} is not a sample rate", rate);
  const int64_t channels = shape.rank() == 3 ? shape[2] : 1;
  SummarizeBatch(k, "audio", k.attrs().Int("max_outputs"), [&](const Tensor& item, Summary::Value& value) {
    const Tensor whole_rate(std::max(static_cast<int32_t>(std::lrint(rate)), 1));
    const Tensor wav = EvaluateOp("EncodeWav", {}, {item.Reshaped({shape[1], channels}), whole_rate}, {DT_STRING})[0];
    Summary::Audio& audio = *value.mutable_audio();
    audio.set_sample_rate(rate);
    audio.set_num_channels(channels);
    audio.set_length_frames(shape[1]);
    audio.set_content_type("audio/wav");
    audio.set_encoded_audio_string(std::string(wav.item<tstring>()));
  });
}

const OpRecord kOps[] = {
    {.name = "SerializeTensor", .shape = ScalarShapes, .run = SerializeTensor, .gradient = ZeroGradient},
    {.name = "ParseTensor", .shape = NoShapes, .run = ParseTensor, .gradient = ZeroGradient},
    {.name = "ScalarSummary", .shape = ScalarShapes, .run = ScalarSummary, .gradient = ZeroGradient},
    {.name = "HistogramSummary", .shape = ScalarShapes, .run = HistogramSummary, .gradient = ZeroGradient},
    {.name = "ImageSummary", .shape = ScalarShapes, .run = ImageSummary, .gradient = ZeroGradient},
    {.name = "AudioSummary", .shape = ScalarShapes, .run = AudioSummary, .gradient = ZeroGradient},
    {.name = "AudioSummaryV2", .shape = ScalarShapes, .run = AudioSummary, .gradient = ZeroGradient},
    {.name = "MergeSummary", .shape = ScalarShapes, .run = MergeSummary, .gradient = ZeroGradient},
    // Its result names the node, so it is never a common subexpression.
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
