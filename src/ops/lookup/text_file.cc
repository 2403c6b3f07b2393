#include "ops/lookup/text_file.h"

#include <algorithm>

#include "base/error.h"
#include "formats/files.h"
#include "formats/wrong_files.h"

namespace runnel {

TextFile::TextFile(std::string_view path, const RunControl& control, int64_t max_lines) : path_(path) {
  Require(!path.empty(), "the file name is empty");
  control.CheckFileAccess(path);
  contents_ = ReadWholeFile(path);
  std::string_view rest = contents_;
  // A vocabulary may well start with an HTML tag.
  const std::string wrong = rest.starts_with('<') ? "" : RecognizeWrongFile(rest.substr(0, 256));
  Require(wrong.empty(), "'{}' {}", path, wrong);

  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  rest = rest.substr(0, rest.find_last_not_of("\r\n") + 1);
  const char line_end = rest.find('\n') != std::string_view::npos ? '\n' : '\r';
  while (!rest.empty() && lines_.size() != max_lines) {
    const std::string_view line = rest.substr(0, rest.find(line_end));
    lines_.push_back(line.substr(0, line.find_last_not_of('\r') + 1));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
}

void TextFile::RejectLine(int64_t index, std::string_view cause) const {
  Reject("'{}', line {}: {}", path_, index + 1, cause);
}

}  // namespace runnel
