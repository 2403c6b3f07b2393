#include "runnel/base64.h"

#include <gtest/gtest.h>

namespace runnel::test {
namespace {

using enum Base64Alphabet;

TEST(Base64, SpellsTheExamplesOfRfc4648) {
  const std::string spellings[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (size_t length = 0; length < std::size(spellings); ++length) {
    const std::string bytes("foobar", length), padded = spellings[length], bare = padded.substr(0, padded.find('='));
    EXPECT_EQ(ToBase64(bytes, kStandard, true), padded);
    EXPECT_EQ(ToBase64(bytes, kStandard, false), bare);
    EXPECT_EQ(FromBase64(padded, kStandard).value(), bytes);
    EXPECT_EQ(FromBase64(bare, kStandard).value(), bytes);
  }
}

TEST(Base64, KeepsTheAlphabetsApartAndRefusesOtherText) {
  EXPECT_EQ(ToBase64("\xfb\xff", kStandard, true), "+/8=");
  EXPECT_EQ(ToBase64("\xfb\xff", kWebSafe, true), "-_8=");
  for (const char* text : {"-_8=", "Z", "Zg=", "Z===", "Zm 9v", "Zg==Zg=="})
    EXPECT_EQ(FromBase64(text, kStandard).status().code(), StatusCode::kInvalidArgument) << text;
  EXPECT_FALSE(FromBase64("+/8=", kWebSafe).ok());
}

}  // namespace
}  // namespace runnel::test
