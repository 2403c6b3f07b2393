// Splitting strings into the rows of a sparse tensor.

#include <algorithm>
#include <array>
#include <string>

#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

using Tokens = std::vector<std::string_view>;

void SplitShape(ShapeContext& c) {
  c.input(0, 1);
  c.input(1, 0);
  c.set_output(0, {kUnknownDim, 2});
  c.set_output(1, {kUnknownDim});
  c.set_output(2, {2});
}

void EmitTokens(KernelContext& k, const Tokens& tokens, Span<const int64_t> row_ends) {
  const auto count = static_cast<int64_t>(tokens.size());
  int64_t* indices = k.output(0, {count, 2}).base<int64_t>();
  tstring* values = k.output(1, {count}).base<tstring>();
  int64_t start = 0;
  int64_t widest = 0;
  for (int64_t row = 0; row < row_ends.size(); start = row_ends[row++]) {
    widest = std::max(widest, row_ends[row] - start);
    for (int64_t i = start; i < row_ends[row]; ++i) {
      indices[2 * i] = row;
      indices[2 * i + 1] = i - start;
      values[i] = tokens[i];
    }
  }
  int64_t* shape = k.output(2).base<int64_t>();
  shape[0] = static_cast<int64_t>(row_ends.size());
  shape[1] = widest;
}

// `split(text, tokens)` appends the tokens of one string.
template <class Split>
Kernel SplitKernel(Split split) {
  return [split, tokens = Tokens(), row_ends = std::vector<int64_t>()](KernelContext& k) mutable {
    tokens.clear();
    row_ends.clear();
    for (const tstring& text : k.input(0).values<tstring>()) {
      split(text.view(), tokens);
      row_ends.push_back(static_cast<int64_t>(tokens.size()));
    }
    EmitTokens(k, tokens, row_ends);
  };
}

// Every byte of the delimiter separates, and an empty one separates all bytes.
Kernel StringSplit(KernelContext& k) {
  const std::string_view delimiters = k.value(1).item<tstring>();
  if (delimiters.empty()) {
    return SplitKernel([](std::string_view text, Tokens& tokens) {
      for (const char& byte : text) tokens.emplace_back(&byte, 1);
    });
  }
  std::array<bool, 256> separates{};
  for (const unsigned char byte : delimiters) separates[byte] = true;
  const bool keep_empty = !k.attrs().Bool("skip_empty");
  return SplitKernel([=](std::string_view text, Tokens& tokens) {
    if (text.empty()) return;
    size_t start = 0;
    for (size_t i = 0; i <= text.size(); ++i) {
      if (i < text.size() && !separates[static_cast<unsigned char>(text[i])]) continue;
      if (keep_empty || i > start) tokens.emplace_back(text.data() + start, i - start);
      start = i + 1;
    }
  });
}

void SplitAtSpaces(std::string_view text, int64_t splits_left, Tokens& tokens) {
  for (text = TrimLeft(text); splits_left != 0; --splits_left) {
    if (text.empty()) return;
    size_t length = 1;
    while (length < text.size() && !IsAsciiSpace(text[length])) ++length;
    tokens.push_back(text.substr(0, length));
    text = TrimLeft(text.substr(length));
  }
  tokens.push_back(text);
}

void SplitAt(std::string_view text, std::string_view separator, int64_t splits_left, Tokens& tokens) {
  for (; splits_left != 0; --splits_left) {
    const size_t found = separator.size() == 1 ? text.find(separator[0]) : text.find(separator);
    if (found == std::string_view::npos) break;
    tokens.push_back(text.substr(0, found));
    text.remove_prefix(found + separator.size());
  }
  tokens.push_back(text);
}

// Like Python's str.split.
Kernel StringSplitV2(KernelContext& k) {
  const int64_t most_splits = std::max<int64_t>(k.attrs().Int("maxsplit"), -1);
  const std::string separator = k.value(1).item<tstring>();
  return SplitKernel([=](std::string_view text, Tokens& tokens) {
    if (separator.empty() && most_splits != 0) {
      SplitAtSpaces(text, most_splits, tokens);
    } else {
      SplitAt(text, separator, most_splits, tokens);
    }
  });
}

const OpRecord kOps[] = {
    {.name = "StringSplit", .shape = SplitShape, .prepare = StringSplit, .gradient = ZeroGradient},
    {.name = "StringSplitV2", .shape = SplitShape, .prepare = StringSplitV2},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
