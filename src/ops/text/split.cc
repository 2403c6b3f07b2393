// Tokenizers that cut text at patterns, at white space, and where the script changes.

#include <re2/re2.h>

#include <array>
#include <string>

#include "ops/ragged/row_splits.h"
#include "ops/strings/script.h"
#include "ops/strings/text.h"
#include "ops/strings/unicode.h"
#include "ops/text/characters.h"
#include "ops/text/tokens.h"

namespace runnel {
namespace {

// Whether a pattern is all one capturing group, as those of regex_split are.
bool IsOneGroup(const std::string& pattern) {
  return pattern.starts_with('(') && !pattern.starts_with("(?") && pattern.ends_with(')') &&
         RE2(pattern.substr(1, pattern.size() - 2), RE2::Quiet).ok();
}

// The delimiter is the first group of its pattern, so a pattern without groups splits nothing. Safe from many threads.
class RegexSplitter {
 public:
  RegexSplitter(const std::string& delimiter, const std::string& kept)
      : delimiter_(delimiter, RE2::Quiet), kept_(kept, RE2::Quiet), submatches_(IsOneGroup(delimiter) ? 1 : 2) {
    for (const RE2* regex : {&delimiter_, &kept_}) {
      Require(regex->ok(), "the pattern '{}' is invalid: {}", Excerpt(regex->pattern()), regex->error());
    }
    for (size_t byte = 0; byte < keeps_byte_.size(); ++byte) {
      keeps_byte_[byte] = RE2::FullMatch(std::string(1, static_cast<char>(byte)), kept_);
    }
  }

  void Split(std::string_view text, Tokens& tokens) const {
    text = text.substr(0, text.find('\0'));  // TensorFlow Text reads no further.
    const auto add = [&](size_t start, size_t end) {
      if (end > start) tokens.Add(text.substr(start, end - start), start, end);
    };
    size_t token = 0;
    re2::StringPiece match[2];
    for (size_t at = 0; at < text.size() && delimiter_.NumberOfCapturingGroups() > 0;) {
      // Each search takes the rest as a text of its own, so ^ matches after every delimiter.
      const re2::StringPiece rest(text.data() + token, text.size() - token);
      if (!delimiter_.Match(rest, at - token, rest.size(), RE2::UNANCHORED, match, submatches_)) break;
      const re2::StringPiece found = match[match[1].data() != nullptr ? 1 : 0];
      const size_t start = found.data() - text.data();
      at = match[0].data() + match[0].size() - text.data();
      if (at == token) {
        ReadUtf8(text, at);  // An empty delimiter here would be found for ever.
        continue;
      }
      add(token, start);
      const bool is_kept =
          found.size() == 1 ? keeps_byte_[static_cast<uint8_t>(found[0])] : RE2::FullMatch(found, kept_);
      if (is_kept) add(start, start + found.size());
      token = at;
    }
    add(token, text.size());
  }

 private:
  RE2 delimiter_;
  RE2 kept_;
  int submatches_;  // RE2 is much faster when it need not find a group.
  std::array<bool, 256> keeps_byte_{};
};

void RegexSplitShape(ShapeContext& c) {
  c.input(1, 0);
  c.input(2, 0);
  TokenizerShape<3>(c);
}

Kernel RegexSplit(KernelContext& node) {
  const std::string delimiter(node.value(1).item<tstring>());
  const std::string kept(node.value(2).item<tstring>());
  auto splitter = node.Derived<RegexSplitter>({}, Format("split {} {}", delimiter.size(), delimiter + kept),
                                              [&] { return std::make_shared<const RegexSplitter>(delimiter, kept); });
  return [splitter](KernelContext& k) {
    Tokens tokens;
    for (const tstring& text : k.input(0).values<tstring>()) {
      splitter->Split(text, tokens);
      tokens.EndRow();
    }
    SetStrings(k, 0, tokens.pieces);
    SetInts(k, 1, tokens.starts);
    SetInts(k, 2, tokens.ends);
    SetInts(k, 3, tokens.splits);
  };
}

void SplitAtWhiteSpace(KernelContext& k) {
  // One bit for each code point, set if it is white space.
  const std::string_view bits = k.input(1).item<tstring>();
  const auto is_space = [&](uint32_t code) { return code / 8 < bits.size() && (bits[code / 8] >> code % 8 & 1) != 0; };
  Tokens tokens;
  for (const std::string_view text : k.input(0).values<tstring>()) {
    size_t start = 0;
    for (size_t at = 0; at < text.size();) {
      const size_t end = at;
      if (!is_space(ReadUtf8(text, at))) continue;
      // TensorFlow Text leaves all but the last byte of a wide space on the token before it.
      if (end > start) tokens.Add(text.substr(start, at - 1 - start), start, at - 1);
      start = at;
    }
    if (start < text.size()) tokens.Add(text.substr(start), start, text.size());
    tokens.EndRow();
  }
  SetStrings(k, 0, tokens.pieces);
  SetInts(k, 1, tokens.splits);
  SetInts(k, 2, tokens.starts);
  SetInts(k, 3, tokens.ends);
}

void CodePointsShape(ShapeContext& c) {
  c.input(0, 1);
  VectorShapes(c);
  c.set_output(4, c.input(1, 1));
}

// A token is a run of code points of one kind. White space that is not kept is left out of its run.
void SplitCodePoints(KernelContext& k, bool keep_spaces, FunctionRef<int32_t(int32_t)> kind_of) {
  const auto codes = k.input(0).values<int32_t>();
  const RowSplits rows(k.input(1));
  rows.CheckWithin(k.input(0).NumElements());
  std::vector<int64_t> kept, inner, starts, ends, outer{0};
  for (int64_t row = 0; row < rows.rows(); ++row) {
    bool in_token = false;
    std::pair<int32_t, bool> previous;
    for (int64_t i = 0; i < rows.length(row); ++i) {
      const int32_t code = codes[rows[row] + i];
      const bool is_space = IsWhiteSpace(code);
      const std::pair kind(kind_of(code), keep_spaces && is_space);
      in_token = in_token && kind == previous;
      previous = kind;
      if (is_space && !keep_spaces) continue;
      if (!in_token) {
        inner.push_back(std::ssize(kept));
        starts.push_back(i);
        ends.push_back(i);
        in_token = true;
      }
      kept.push_back(code);
      ends.back() = i + 1;
    }
    outer.push_back(std::ssize(starts));
  }
  inner.push_back(std::ssize(kept));
  int output = 0;
  for (const auto* values : {&kept, &inner, &starts, &ends, &outer}) SetInts(k, output++, *values);
}

void SplitCodePointsAtWhiteSpace(KernelContext& k) {
  SplitCodePoints(k, false, [](int32_t code) { return static_cast<int32_t>(IsWhiteSpace(code)); });
}

Kernel SplitByScript(KernelContext& node) {
  return [script_of = ScriptLookup(node), keep_spaces = node.attrs().Bool("keep_whitespace")](KernelContext& k) {
    SplitCodePoints(k, keep_spaces, [&](int32_t code) {
      constexpr int32_t kArmenianFullStop = 0x589;  // Of the common script until Unicode 13.
      return IsRecentCharacter(code) ? kUnknownScript : script_of(code == kArmenianFullStop ? '.' : code);
    });
  };
}

const OpRecord kOps[] = {
    {.name = "RegexSplitWithOffsets", .shape = RegexSplitShape, .prepare = RegexSplit},
    {.name = "TFText>WhitespaceTokenizeWithOffsetsV2", .shape = TokenizerShape<1>, .run = SplitAtWhiteSpace},
    {.name = "WhitespaceTokenizeWithOffsets", .shape = CodePointsShape, .run = SplitCodePointsAtWhiteSpace},
    {.name = "UnicodeScriptTokenizeWithOffsets", .shape = CodePointsShape, .prepare = SplitByScript},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
