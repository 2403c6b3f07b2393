#include <algorithm>
#include <random>

#include "support/testing.h"

namespace runnel::test {
namespace {

Tensor Strings(const std::vector<std::string>& texts) {
  Tensor tensor(DT_STRING, {std::ssize(texts)});
  std::copy(texts.begin(), texts.end(), tensor.base<tstring>());
  return tensor;
}

std::vector<std::string> RandomTexts(int count, std::string_view alphabet) {
  std::mt19937 random(count);
  std::vector<std::string> texts(count);
  for (std::string& text : texts) {
    for (int length = random() % 40; length > 0; --length) text += alphabet[random() % alphabet.size()];
  }
  return texts;
}

// The first test vector of the SipHash paper: the key 00 01 ... 0f on the bytes 00 01 ... 0e.
TEST(Strings, StrongHashIsSipHash) {
  std::string message;
  for (char byte = 0; byte < 15; ++byte) message += byte;
  const std::vector<int64_t> key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
  const Tensor bucket =
      RunOp("StringToHashBucketStrong", {Tensor(message)}, {{"num_buckets", int64_t{1} << 62}, {"key", key}});
  EXPECT_EQ(bucket.item<int64_t>(), 0xa129ca6149be45e5 % (uint64_t{1} << 62));
}

TEST(Strings, ThreadsChangeNoHashOrNGram) {
  const Tensor texts = Strings(RandomTexts(5000, "abc "));
  const Attrs buckets = {{"num_buckets", 1000}};
  EXPECT_TRUE(Near(RunOp("StringToHashBucketFast", {texts}, buckets, {.threads = 3}),
                   RunOp("StringToHashBucketFast", {texts}, buckets)));
  const Attrs pairs = {{"separator", "|"}, {"ngram_widths", std::vector<int64_t>{2}},
                       {"left_pad", ""},   {"right_pad", ""},
                       {"pad_width", 0},   {"preserve_short_sequences", false}};
  const Tensor grams = RunOp("StringNGrams", {texts, Vec<int64_t>({0, 5000})}, pairs, {.threads = 3});
  ASSERT_EQ(grams.NumElements(), 4999);
  for (int i = 0; i < 4999; ++i) {
    ASSERT_EQ(grams.base<tstring>()[i].view(),
              std::string(texts.base<tstring>()[i].view()) + "|" + std::string(texts.base<tstring>()[i + 1].view()));
  }
}

// One class takes a path of its own, which the same class in a group does not.
TEST(Strings, ReplacingOneClassAgreesWithTheGeneralCase) {
  const Tensor texts = Strings(RandomTexts(300, "ab,.]^-\\ \n"));
  for (const std::string pattern : {"[,.]", "[^a-z]", "[\\]\\\\-]", "[\\s^]"}) {
    const auto replace = [&](const std::string& what) {
      return RunOp("StaticRegexReplace", {texts}, {{"pattern", what}, {"rewrite", "<>"}});
    };
    EXPECT_TRUE(Near(replace(pattern), replace("(?:" + pattern + ")"))) << pattern;
  }
}

TEST(Strings, EmptyTensorsStayEmpty) {
  const Tensor none = Strings({});
  for (const char* op :
       {"StringLower", "StringStrip", "StringLength", "StringToNumber", "EncodeBase64", "DecodeBase64"}) {
    EXPECT_EQ(RunOp(op, {none}).shape(), none.shape()) << op;
  }
  EXPECT_TRUE(Near(RunOps("StringSplitV2", {none, Tensor(" ")})[2], Vec<int64_t>({0, 0})));
}

}  // namespace
}  // namespace runnel::test
