// The .npy files that the command reads.

#include <exception>

#include "choices.h"
#include "cli/npy.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

void Run(std::string_view bytes) {
  try {
    Inspect(cli::ParseNpy(bytes));
  } catch (const std::logic_error&) {
    throw;
  } catch (const std::exception&) {
    // This is how the command refuses a file.
  }
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {cli::ToNpy(Tensor("text"), "seed")};
  for (const DataType type : {DT_FLOAT, DT_BOOL, DT_COMPLEX64, DT_INT64}) {
    const std::string random = Choices::RandomBytes(32, type);
    seeds.push_back(cli::ToNpy(Choices(random).Values(type, {2, 3}), "seed"));
  }
  return seeds;
}

}  // namespace

const Target kNpyTarget{"npy", Run, Seeds};

}  // namespace runnel::fuzz
