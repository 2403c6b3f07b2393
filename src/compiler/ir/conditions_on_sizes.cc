#include "compiler/ir/conditions_on_sizes.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace runnel::ir {

bool SizeConditions::HoldFor(Span<const Tensor* const> feeds) const {
  // Each formula has a test of its own before any that builds on it, so this recursion stays shallow.
  struct Values {
    int64_t operator()(int symbol) const {
      const Source& source = sources[symbol];
      if (source.feed >= 0) return feeds[source.feed]->dim_size(source.axis);
      known.resize(sources.size());
      if (!known[symbol]) known[symbol] = source.formula(*this);
      return *known[symbol];
    }

    const std::vector<Source>& sources;
    Span<const Tensor* const> feeds;
    mutable std::vector<std::optional<int64_t>> known;
  } const values{sources_, feeds, {}};
  return std::ranges::all_of(answers_, [&](const auto& asked) {
    return asked.first.Answer(asked.first.size.Evaluate(values)) == asked.second;
  });
}

std::string SizeConditions::ToString() const {
  std::string text;
  for (const auto& [test, answer] : answers_) {
    const char* relation = test.is_zero ? (answer ? "==" : "!=") : (answer ? ">=" : "<");
    text += Format("assumes {} {} 0\n", test.size.ToString(), relation);
  }
  return text;
}

}  // namespace runnel::ir
