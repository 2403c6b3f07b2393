#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/run_control.h"

namespace runnel {

// A file with one entry a line, such as a vocabulary. Lines end in LF or CRLF, and every other byte, a byte order
// mark too, belongs to its entry: that is how the file was read when the model was trained.
class TextFile {
 public:
  // Keeps only the first `max_lines`, unless that is negative.
  TextFile(std::string_view path, const RunControl& control, int64_t max_lines = -1);
  TextFile(const TextFile&) = delete;
  TextFile& operator=(const TextFile&) = delete;

  const std::vector<std::string_view>& lines() const { return lines_; }
  // Refuses a file without lines, or with an empty one.
  void RequireEntries() const;
  // INVALID_ARGUMENT, naming the file and the line with this index.
  [[noreturn]] void RejectLine(int64_t index, std::string_view cause) const;

 private:
  std::string path_;
  std::string contents_;
  std::vector<std::string_view> lines_;
};

}  // namespace runnel
