// A target that finds a fault aborts, as does a sanitizer.

#include <gtest/gtest.h>

#include "base/error.h"
#include "formats/files.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

class FuzzTarget : public testing::TestWithParam<const Target*> {};

INSTANTIATE_TEST_SUITE_P(All, FuzzTarget, testing::ValuesIn(kTargets),
                         [](const auto& test) { return std::string(test.param->name); });

TEST_P(FuzzTarget, SurvivesItsSeedsAndPastFindings) {
  const Target& target = *GetParam();
  std::vector<std::string> inputs = target.seeds();
  ASSERT_FALSE(inputs.empty());
  for (const std::string& path : MatchingPaths(Format("{}/findings/{}/*", RUNNEL_FUZZ_FOLDER, target.name))) {
    inputs.push_back(ReadWholeFile(path));
  }
  for (const std::string& input : inputs) target.run(input);
}

}  // namespace
}  // namespace runnel::fuzz
