// Matching and replacing with RE2.

#include <re2/re2.h>

#include <array>
#include <string>

#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

// Whether the whole pattern is plainly one bracketed class, such as [^a-z].
bool IsOneClass(std::string_view pattern) {
  if (!pattern.starts_with('[') || pattern.find("[:") != std::string_view::npos) return false;
  size_t at = 1;
  while (at < pattern.size() && pattern[at] != ']') at += pattern[at] == '\\' ? 2 : 1;
  return at + 1 == pattern.size();
}

RE2::Options QuietOptions() {
  RE2::Options options;
  options.set_log_errors(false);
  return options;
}

// Safe from many threads.
class Pattern {
 public:
  explicit Pattern(const std::string& pattern) : regex_(pattern, QuietOptions()), is_one_class_(IsOneClass(pattern)) {
    Require(regex_.ok(), "the pattern '{}' is invalid: {}", Excerpt(pattern), regex_.error());
    for (size_t code = 0; is_one_class_ && code < in_class_.size(); ++code) {
      const auto character = static_cast<char>(code);
      in_class_[code] = Matches({&character, 1});
    }
  }

  bool Matches(std::string_view text) const { return RE2::FullMatch({text.data(), text.size()}, regex_); }

  void Replace(std::string_view text, const std::string& rewrite, bool all, std::string& out) const {
    // Stripping punctuation is the commonest use, and a table does it far sooner than a search for each match.
    if (all && is_one_class_ && rewrite.find('\\') == std::string::npos && IsAscii(text)) {
      out.clear();
      size_t start = 0;
      for (size_t i = 0; i < text.size(); ++i) {
        if (!in_class_[text[i]]) continue;
        out.append(text, start, i - start).append(rewrite);
        start = i + 1;
      }
      out.append(text, start);
      return;
    }
    out = text;
    if (all) {
      RE2::GlobalReplace(&out, regex_, rewrite);
    } else {
      RE2::Replace(&out, regex_, rewrite);
    }
  }

 private:
  RE2 regex_;
  bool is_one_class_;
  std::array<bool, 128> in_class_{};
};

// The static ops have as attributes what the others have as inputs.
std::string Setting(KernelContext& k, int input, std::string_view attribute) {
  return input < k.num_inputs() ? std::string(k.value(input).item<tstring>()) : k.attrs().String(attribute);
}

std::shared_ptr<const Pattern> PatternOf(KernelContext& k) {
  const std::string pattern = Setting(k, 1, "pattern");
  return k.Derived<Pattern>({}, "regex " + pattern, [&] { return std::make_shared<const Pattern>(pattern); });
}

void RegexShape(ShapeContext& c) {
  for (int i = 1; i < c.num_inputs(); ++i) c.input(i, 0);
  UnchangedShape(c);
}

Kernel FullMatch(KernelContext& node) {
  return [pattern = PatternOf(node)](KernelContext& k) {
    bool* out = k.output(0).base<bool>();
    for (const tstring& text : k.input(0).values<tstring>()) *out++ = pattern->Matches(text);
  };
}

Kernel Replace(KernelContext& node) {
  return [pattern = PatternOf(node), rewrite = Setting(node, 2, "rewrite"), all = node.attrs().Bool("replace_global"),
          replaced = std::string()](KernelContext& k) mutable {
    tstring* out = k.output(0).base<tstring>();
    for (const tstring& text : k.input(0).values<tstring>()) {
      pattern->Replace(text, rewrite, all, replaced);
      *out++ = replaced;
    }
  };
}

const OpRecord kOps[] = {
    {.name = "RegexFullMatch", .shape = RegexShape, .prepare = FullMatch},
    {.name = "StaticRegexFullMatch", .shape = RegexShape, .prepare = FullMatch},
    {.name = "RegexReplace", .shape = RegexShape, .prepare = Replace, .gradient = ZeroGradient},
    {.name = "StaticRegexReplace", .shape = RegexShape, .prepare = Replace},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
