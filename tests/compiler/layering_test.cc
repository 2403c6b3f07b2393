// Passes match what an op means. Only lowering and the importer may know what it is called.

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <string>

#include "runnel/op_registry.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

TEST(Layering, NoPassNamesAnOpOfTensorFlow) {
  int literals = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("src/compiler")) {
    const std::filesystem::path folder = entry.path().parent_path().filename();
    if (!entry.is_regular_file() || folder == "lower" || folder == "import") continue;
    std::ifstream source(entry.path());
    for (std::string text; std::getline(source, text, '"') && source.unget() >> std::quoted(text); ++literals)
      EXPECT_EQ(OpRegistry::Global()->FindOpDef(text), nullptr) << entry.path() << " names " << text;
  }
  EXPECT_GT(literals, 100);
}

}  // namespace
}  // namespace runnel::test
