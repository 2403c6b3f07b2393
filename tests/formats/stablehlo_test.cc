// StableHLO's bytecode as foreign bytes. What modules compute is in tests/ops/stablehlo/answers.txt.

#include <string>

#include "base/error.h"
#include "compiler/import/stablehlo.h"
#include "formats/files.h"
#include "graph/stablehlo/module.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

std::string Sample(const std::string& name) { return ReadWholeFile("fuzz/samples/" + name + ".mlirbc"); }

// For a module from one float tensor to another.
Attrs CallOf(const std::string& module, int version = 9) {
  return {{"module", module}, {"version", version}, {"Tin", std::vector{DT_FLOAT}}, {"Tout", std::vector{DT_FLOAT}}};
}

Status Translate(const Attrs& attrs) {
  return Catch(
      [&] { ir::SourceOfStableHlo({std::string(ir::kModuleFunction), std::make_shared<const Attrs>(attrs)}); });
}

TEST(StableHlo, RefusesEveryTruncatedModule) {
  for (const char* name : {"layers", "loop"}) {
    const std::string bytes = Sample(name);
    ASSERT_TRUE(Translate(CallOf(bytes)).ok()) << name;
    for (size_t size = 0; size < bytes.size(); ++size)
      EXPECT_EQ(Translate(CallOf(bytes.substr(0, size))).code(), StatusCode::kInvalidArgument) << name << " " << size;
  }
}

TEST(StableHlo, SurvivesDamageToAnyByte) {
  for (const char* name : {"layers", "loop"}) {
    const std::string bytes = Sample(name);
    for (size_t i = 0; i < bytes.size(); ++i) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ 1 << i % 8);
      EXPECT_NE(Catch([&] { ir::UnsupportedInModule(CallOf(damaged)); }).code(), StatusCode::kInternal)
          << name << " " << i;
    }
  }
}

TEST(StableHlo, NamesTheCustomCallsThatItLacks) {
  const Attrs call = CallOf(Sample("custom_calls"));
  const Status status = Translate(call);
  EXPECT_EQ(status.code(), StatusCode::kUnimplemented);
  EXPECT_NE(status.message().find("@outer"), std::string::npos);
  EXPECT_EQ(ir::UnsupportedInModule(call),
            (std::set<std::string>{"stablehlo.custom_call @in_loop", "stablehlo.custom_call @outer"}));
}

TEST(StableHlo, RefusesRecursionAndUnknownVersions) {
  EXPECT_NE(Translate(CallOf(Sample("recursion"))).message().find("recursive"), std::string::npos);
  EXPECT_EQ(Translate(CallOf(Sample("loop"), 4)).code(), StatusCode::kUnimplemented);
  EXPECT_EQ(Translate(CallOf(Sample("loop"), 11)).code(), StatusCode::kUnimplemented);
}

}  // namespace
}  // namespace runnel::test
