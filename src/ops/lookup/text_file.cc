#include "ops/lookup/text_file.h"

#include <algorithm>

#include "base/error.h"
#include "formats/files.h"

namespace runnel {

TextFile::TextFile(std::string_view path, const RunControl& control, int64_t max_lines) : path_(path) {
  Require(!path.empty(), "the file name is empty");
  control.CheckFileAccess(path);
  contents_ = ReadWholeFile(path);
  std::string_view rest = contents_;
  while (!rest.empty() && rest != "\r" && lines_.size() != max_lines) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    lines_.push_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
}

void TextFile::RequireEntries() const {
  if (lines_.empty()) Fail(StatusCode::kOutOfRange, "'{}' has no entries", path_);
  const auto blank = std::ranges::find(lines_, std::string_view());
  if (blank != lines_.end()) RejectLine(blank - lines_.begin(), "the line is empty; remove it");
}

void TextFile::RejectLine(int64_t index, std::string_view cause) const {
  Reject("'{}', line {}: {}", path_, index + 1, cause);
}

}  // namespace runnel
