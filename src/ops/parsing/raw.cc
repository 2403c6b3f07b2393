// Strings as raw or compressed bytes.

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <memory>
#include <string>

#include "ops/op.h"

namespace runnel {
namespace {

// What one run of DecodeCompressed may produce, so that a small input cannot take all the memory there is.
constexpr size_t kMostInflatedBytes = size_t{2} << 30;

int64_t ElementsIn(int64_t bytes, DataType type) {
  Require(bytes % DataTypeSize(type) == 0, "{} bytes are not a whole number of {}", bytes, type);
  return bytes / DataTypeSize(type);
}

// Cuts or pads each string to `row_bytes`.
void DecodeRows(KernelContext& k, size_t row_bytes, Tensor& output) {
  const DataType type = output.dtype();
  char* const begin = output.base<char>();
  char* end = begin;
  for (const tstring& bytes : k.input(0).values<tstring>()) {
    const size_t kept = std::min(bytes.size(), row_bytes);
    end = std::fill_n(std::copy_n(bytes.data(), kept, end), row_bytes - kept, 0);
  }
  if (type == DT_BOOL) std::transform(begin, end, begin, [](char byte) { return byte != 0; });
  if (k.attrs().Bool("little_endian") == (std::endian::native == std::endian::little)) return;
  const int word = DataTypeSize(type) / (DataTypeIsComplex(type) ? 2 : 1);
  for (char* at = begin; at != end; at += word) std::reverse(at, at + word);
}

void RawShape(ShapeContext& c) { c.set_output(0, c.input(0).Concatenate(kUnknownDim)); }

void DecodeRaw(KernelContext& k) {
  const auto strings = k.input(0).values<tstring>();
  const size_t size = strings.empty() ? 0 : strings[0].size();
  for (const tstring& bytes : strings)
    Require(bytes.size() == size, "the strings must be equally long, not {} and {} bytes", size, bytes.size());
  TensorShape shape = k.input(0).shape();
  shape.AddDim(ElementsIn(size, k.output_type(0)));
  DecodeRows(k, size, k.output(0, shape));
}

void PaddedRawShape(ShapeContext& c) {
  c.input(1, 0);
  const std::optional<int64_t> size = c.int_value(1);
  Require(size.value_or(1) > 0, "fixed_length must be positive");
  c.set_output(0, c.input(0).Concatenate(size ? ElementsIn(*size, c.output_type(0)) : kUnknownDim));
}

void DecodePaddedRaw(KernelContext& k) { DecodeRows(k, ScalarInt(k.input(1)), k.output(0)); }

// A gzip file may have several members, one after another.
std::string Inflate(std::string_view compressed, bool gzip, size_t limit) {
  constexpr int kGzipWindowFlag = 16;
  constexpr size_t kChunk = 1 << 15;
  Require(compressed.size() <= UINT_MAX, "a compressed string cannot exceed 4 GiB");
  z_stream stream = {};
  if (inflateInit2(&stream, MAX_WBITS + (gzip ? kGzipWindowFlag : 0)) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = static_cast<uInt>(compressed.size());
  std::string bytes;
  for (bool finished = compressed.empty(); !finished;) {
    Bytef chunk[kChunk];
    stream.next_out = chunk;
    stream.avail_out = kChunk;
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      Fail(StatusCode::kDataLoss, "the compressed data is damaged: {}",
           stream.msg != nullptr ? stream.msg : "it ends too soon");
    }
    const size_t produced = kChunk - stream.avail_out;
    if (bytes.size() + produced > limit) {
      Fail(StatusCode::kResourceExhausted, "the data inflates to more than the limit of {} bytes", kMostInflatedBytes);
    }
    bytes.append(reinterpret_cast<const char*>(chunk), produced);
    finished = result == Z_STREAM_END && (!gzip || stream.avail_in == 0);
    if (result == Z_STREAM_END) inflateReset(&stream);
  }
  return bytes;
}

void DecodeCompressed(KernelContext& k) {
  const std::string& format = k.attrs().String("compression_type");
  if (format.empty()) return k.set_output(0, k.input(0));
  Require(format == "ZLIB" || format == "GZIP", "compression_type must be '', 'ZLIB' or 'GZIP', not '{}'", format);
  size_t budget = kMostInflatedBytes;
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& compressed : k.input(0).values<tstring>()) {
    *out = Inflate(compressed, format == "GZIP", budget);
    budget -= out++->size();
  }
}

const OpRecord kOps[] = {
    {.name = "DecodeRaw", .shape = RawShape, .run = DecodeRaw, .gradient = ZeroGradient},
    {.name = "DecodePaddedRaw", .shape = PaddedRawShape, .run = DecodePaddedRaw, .gradient = ZeroGradient},
    {.name = "DecodeCompressed", .shape = UnchangedShape, .run = DecodeCompressed},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
