#pragma once

// Files of records, plain or compressed: TFRecord files, and lines of text.
//
// A TFRecord is its length in 8 bytes, the masked CRC-32C of those, the data, and the masked CRC-32C of the data. The
// numbers are little-endian.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/files.h"

struct z_stream_s;

namespace runnel {

class RunControl;

// Of one record or line. No protocol buffer is larger.
inline constexpr uint64_t kMostRecordBytes = (uint64_t{1} << 31) - 1;

enum class Compression : uint8_t { kNone, kZlib, kGzip };
// From "", "ZLIB" or "GZIP".
Compression CompressionNamed(std::string_view name);

// Reads a file from front to back. Memory grows with the bytes that are really there, whatever a length claims. Damage
// is DATA_LOSS and a record past the limit RESOURCE_EXHAUSTED; both name the file. Not safe from many threads.
class RecordReader {
 public:
  RecordReader(std::string_view path, Compression compression);
  RecordReader(const RecordReader&) = delete;
  ~RecordReader();

  // These give nothing at the end of the file. When `control` stops one, the next call takes up the same record.
  std::optional<std::string> NextRecord(const RunControl& control);
  // Without its line feed and, as in TensorFlow, without any carriage return.
  std::optional<std::string> NextLine(const RunControl& control);
  // Makes the next record start at this offset of the uncompressed bytes. Only before the first is read.
  void StartAt(uint64_t offset) { to_skip_ = offset; }

 private:
  std::string_view held() const { return std::string_view(buffer_).substr(used_); }
  void Consume(size_t count);
  // Whether there are `count` bytes to hold.
  bool Hold(size_t count, const RunControl& control);
  // Adds to the buffer, or returns false at the end.
  bool ReadMore();
  bool Inflate();
  size_t AppendFromFile(std::string& to);
  [[noreturn]] void FailDamaged(std::string_view cause) const;
  void RequireWithinLimit(uint64_t size) const;

  const InputFile file_;
  int64_t file_offset_ = 0;
  std::unique_ptr<z_stream_s> inflater_;  // Null for a plain file.
  std::string compressed_;
  bool is_within_stream_ = false;
  std::string buffer_;
  size_t used_ = 0;
  uint64_t offset_ = 0;  // Of held(), in the uncompressed bytes.
  uint64_t to_skip_ = 0;
};

// Writes a TFRecord file, which appears only with Commit.
class RecordWriter {
 public:
  RecordWriter(std::string_view path, Compression compression);
  RecordWriter(const RecordWriter&) = delete;
  ~RecordWriter();

  void Write(std::string_view record);
  void Commit();

 private:
  void Flush(bool is_last);

  AtomicFile file_;
  std::unique_ptr<z_stream_s> deflater_;  // Null for a plain file.
  std::string buffer_;
};

}  // namespace runnel
