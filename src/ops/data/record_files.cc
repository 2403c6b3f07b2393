#include "ops/data/record_files.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "formats/crc32c.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

// Large enough that system calls do not count, and small enough for hundreds of interleaved files.
constexpr size_t kChunkBytes = 64 << 10;
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kCrcBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = kLengthBytes + kCrcBytes;

int WindowBits(Compression compression) { return MAX_WBITS + (compression == Compression::kGzip ? 16 : 0); }

// Whether the first `size` bytes are followed by their checksum.
bool HasChecksum(std::string_view bytes, size_t size) {
  uint32_t stored = 0;
  std::memcpy(&stored, bytes.data() + size, kCrcBytes);
  return stored == MaskCrc(Crc32c(bytes.substr(0, size)));
}

void AppendWithChecksum(std::string& to, std::string_view bytes) {
  const uint32_t crc = MaskCrc(Crc32c(bytes));
  to.append(bytes).append(reinterpret_cast<const char*>(&crc), kCrcBytes);
}

}  // namespace

Compression CompressionNamed(std::string_view name) {
  if (name.empty()) return Compression::kNone;
  Require(name == "ZLIB" || name == "GZIP", "the compression type must be '', 'ZLIB' or 'GZIP', not '{}'", name);
  return name == "ZLIB" ? Compression::kZlib : Compression::kGzip;
}

RecordReader::RecordReader(std::string_view path, Compression compression) : file_(path) {
  // A pipe has no size, and must not pass for an empty file.
  if (char byte = 0; file_.size() == 0 && Catch([&] { file_.ReadAt(0, &byte, 1); }).code() != StatusCode::kDataLoss)
    Reject("'{}' is not a regular file", file_.path());
  if (compression == Compression::kNone) return;
  inflater_ = std::make_unique<z_stream>();
  if (inflateInit2(inflater_.get(), WindowBits(compression)) != Z_OK) throw std::bad_alloc();
}

RecordReader::~RecordReader() {
  if (inflater_ != nullptr) inflateEnd(inflater_.get());
}

void RecordReader::FailDamaged(std::string_view cause) const {
  const bool seems_compressed = inflater_ == nullptr && offset_ == 0 && held().starts_with("\x1f\x8b");
  Fail(StatusCode::kDataLoss, "'{}' cannot be read from byte {}: {}{}", file_.path(), offset_, cause,
       seems_compressed ? "; it seems to need the compression type 'GZIP'" : "");
}

void RecordReader::RequireWithinLimit(uint64_t size) const {
  if (size > kMostRecordBytes)
    Fail(StatusCode::kResourceExhausted, "'{}' has a record of 2 GiB or more at byte {}", file_.path(), offset_);
}

size_t RecordReader::AppendFromFile(std::string& to) {
  const int64_t count = std::min<int64_t>(kChunkBytes, file_.size() - file_offset_);
  to.resize(to.size() + count);
  file_.ReadAt(file_offset_, to.data() + to.size() - count, count);
  file_offset_ += count;
  return count;
}

bool RecordReader::Inflate() {
  z_stream& z = *inflater_;
  if (z.avail_in == 0) {
    compressed_.clear();
    z.avail_in = AppendFromFile(compressed_);
    z.next_in = reinterpret_cast<Bytef*>(compressed_.data());
    if (z.avail_in == 0 && !is_within_stream_) return false;
  }
  buffer_.resize(buffer_.size() + kChunkBytes);
  z.next_out = reinterpret_cast<Bytef*>(buffer_.data() + buffer_.size() - kChunkBytes);
  z.avail_out = kChunkBytes;
  const int result = inflate(&z, Z_NO_FLUSH);
  buffer_.resize(buffer_.size() - z.avail_out);
  is_within_stream_ = result != Z_STREAM_END;
  // Another stream may follow, as in files that were joined with cat.
  if (result == Z_STREAM_END) return inflateReset(&z) == Z_OK;
  // What came before the damage is given first. zlib then reports it again.
  if (result == Z_OK || z.avail_out < kChunkBytes) return true;
  if (result == Z_MEM_ERROR) throw std::bad_alloc();
  FailDamaged(result == Z_BUF_ERROR ? "the compressed data is cut short"
                                    : "the data is damaged, or not compressed as the compression type says");
}

bool RecordReader::ReadMore() {
  buffer_.erase(0, used_);
  used_ = 0;
  return inflater_ != nullptr ? Inflate() : AppendFromFile(buffer_) > 0;
}

void RecordReader::Consume(size_t count) {
  used_ += count;
  offset_ += count;
}

bool RecordReader::Hold(size_t count, const RunControl& control) {
  while (held().size() < count) {
    control.Check();
    if (!ReadMore()) return false;
  }
  return true;
}

std::optional<std::string> RecordReader::NextRecord(const RunControl& control) {
  while (offset_ < to_skip_ && Hold(1, control)) Consume(std::min<uint64_t>(to_skip_ - offset_, held().size()));
  // To TensorFlow, part of a header is the end of the file too.
  if (!Hold(kHeaderBytes, control)) return std::nullopt;
  if (!HasChecksum(held(), kLengthBytes)) FailDamaged("it is damaged, or no TFRecord file");
  uint64_t size = 0;
  std::memcpy(&size, held().data(), kLengthBytes);
  RequireWithinLimit(size);
  if (!Hold(kHeaderBytes + size + kCrcBytes, control)) FailDamaged("the record is cut short");
  if (!HasChecksum(held().substr(kHeaderBytes), size)) FailDamaged("the record does not match its checksum");
  std::string record(held().substr(kHeaderBytes, size));
  Consume(kHeaderBytes + size + kCrcBytes);
  return record;
}

std::optional<std::string> RecordReader::NextLine(const RunControl& control) {
  size_t end = held().find('\n');
  while (end == std::string_view::npos) {
    const size_t searched = held().size();
    RequireWithinLimit(searched);
    if (!Hold(searched + 1, control)) break;
    end = held().find('\n', searched);
  }
  const bool is_last = end == std::string_view::npos;
  std::string line(held().substr(0, end));
  Consume(line.size() + (is_last ? 0 : 1));
  std::erase(line, '\r');
  if (is_last && line.empty()) return std::nullopt;
  return line;
}

RecordWriter::RecordWriter(std::string_view path, Compression compression) : file_(path) {
  if (compression == Compression::kNone) return;
  deflater_ = std::make_unique<z_stream>();
  if (deflateInit2(deflater_.get(), Z_DEFAULT_COMPRESSION, Z_DEFLATED, WindowBits(compression), MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

RecordWriter::~RecordWriter() {
  if (deflater_ != nullptr) deflateEnd(deflater_.get());
}

void RecordWriter::Write(std::string_view record) {
  const uint64_t size = record.size();
  Require(size <= kMostRecordBytes, "a record must be smaller than 2 GiB, but one has {} bytes", size);
  AppendWithChecksum(buffer_, {reinterpret_cast<const char*>(&size), kLengthBytes});
  AppendWithChecksum(buffer_, record);
  if (buffer_.size() >= kChunkBytes) Flush(false);
}

void RecordWriter::Flush(bool is_last) {
  if (deflater_ == nullptr) {
    file_.Append(buffer_);
  } else {
    z_stream& z = *deflater_;
    z.next_in = reinterpret_cast<Bytef*>(buffer_.data());
    z.avail_in = buffer_.size();
    std::string chunk(kChunkBytes, '\0');
    do {
      z.next_out = reinterpret_cast<Bytef*>(chunk.data());
      z.avail_out = kChunkBytes;
      deflate(&z, is_last ? Z_FINISH : Z_NO_FLUSH);
      file_.Append({chunk.data(), kChunkBytes - z.avail_out});
    } while (z.avail_out == 0);
  }
  buffer_.clear();
}

void RecordWriter::Commit() {
  Flush(true);
  file_.Commit();
}

}  // namespace runnel
