#include "formats/table.h"

#include <google/protobuf/io/coded_stream.h>
#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <memory>

#include "base/error.h"
#include "formats/wrong_files.h"

namespace runnel {
namespace {

// Keys share their prefixes and blocks may be compressed, so a small file could unfold without end.
constexpr int64_t kMaxExpansion = 256;

std::string_view View(const leveldb::Slice& slice) { return {slice.data(), slice.size()}; }

// No exception may pass through LevelDB, so it sees files only as strings.
class StringSource final : public leveldb::RandomAccessFile {
 public:
  explicit StringSource(std::string_view bytes) : bytes_(bytes) {}
  leveldb::Status Read(uint64_t offset, size_t count, leveldb::Slice* result, char* /*scratch*/) const override {
    if (offset > bytes_.size() || count > bytes_.size() - offset) return leveldb::Status::Corruption("past the end");
    *result = leveldb::Slice(bytes_.data() + offset, count);
    return {};
  }

 private:
  std::string_view bytes_;
};

class StringSink final : public leveldb::WritableFile {
 public:
  leveldb::Status Append(const leveldb::Slice& data) override {
    bytes += View(data);
    return {};
  }
  leveldb::Status Close() override { return {}; }
  leveldb::Status Flush() override { return {}; }
  leveldb::Status Sync() override { return {}; }
  std::string bytes;
};

// LevelDB allocates whatever size a damaged footer names. The footer starts with two offsets and two sizes.
bool FooterFits(std::string_view bytes) {
  constexpr int kFooterBytes = 48;
  if (bytes.size() < kFooterBytes) return false;
  google::protobuf::io::CodedInputStream footer(reinterpret_cast<const uint8_t*>(bytes.end() - kFooterBytes),
                                                kFooterBytes);
  for (int i = 0; i < 4; ++i) {
    uint64_t number = 0;
    if (!footer.ReadVarint64(&number) || number > bytes.size()) return false;
  }
  return true;
}

bool Decode(std::string_view bytes, Table& entries) {
  StringSource source(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  if (!leveldb::Table::Open(options, &source, bytes.size(), &opened).ok()) return false;
  const std::unique_ptr<leveldb::Table> table(opened);
  leveldb::ReadOptions checked;
  checked.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> at(table->NewIterator(checked));
  int64_t budget = kMaxExpansion * static_cast<int64_t>(bytes.size());
  for (at->SeekToFirst(); at->Valid() && budget >= 0; at->Next()) {
    budget -= static_cast<int64_t>(at->key().size() + at->value().size() + 1);
    entries.emplace_hint(entries.end(), View(at->key()), View(at->value()));
  }
  return at->status().ok() && budget >= 0;
}

}  // namespace

Table ReadTable(const InputFile& file, std::string_view expected) {
  const std::string& path = file.path();
  const std::string bytes = file.ReadAll();
  Table entries;
  if (!FooterFits(bytes) || !Decode(bytes, entries))
    Fail(StatusCode::kDataLoss, "'{}' {}", path, ExplainBadFile(bytes.substr(0, 256), path, expected));
  return entries;
}

void WriteTable(const Table& table, AtomicFile& file) {
  StringSink sink;
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  // Lost if memory runs out, since destroying a builder that was interrupted aborts.
  auto* builder = new leveldb::TableBuilder(options, &sink);
  for (const auto& [key, value] : table) builder->Add(key, value);
  const leveldb::Status status = builder->Finish();
  delete builder;
  if (!status.ok()) Fail(StatusCode::kInternal, "{}", status.ToString());
  file.Append(sink.bytes);
}

}  // namespace runnel
