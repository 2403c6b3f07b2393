#include "cli/failure.h"

#include <algorithm>
#include <numeric>

#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr size_t kMostChoicesListed = 12;
constexpr size_t kLongestCompared = 256;

// Edits from one to the other, of which swapping two neighbours is one.
size_t Distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

void Check(const Status& status) {
  if (!status.ok()) throw StatusError(status);
}

std::string CurrentMessage() {
  try {
    throw;
  } catch (const StatusError& error) {
    return std::string(error.status().message());
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::string Suggest(std::string_view name, const std::vector<std::string>& choices) {
  const std::string wanted = Lowercase(name.substr(0, kLongestCompared));
  const std::string* best = nullptr;
  size_t least = wanted.size() / 3 + 2;
  for (const std::string& choice : choices) {
    const std::string candidate = Lowercase(choice.substr(0, kLongestCompared));
    const bool is_part = wanted.size() > 2 && candidate.find(wanted) != std::string::npos;
    const size_t distance = std::min(Distance(wanted, candidate), is_part ? 2 : least);
    if (distance >= least) continue;
    least = distance;
    best = &choice;
  }
  if (best != nullptr) return fmt::format("; did you mean '{}'?", *best);
  return choices.empty() || choices.size() > kMostChoicesListed ? "" : "; choose from " + Join(choices);
}

}  // namespace runnel::cli
