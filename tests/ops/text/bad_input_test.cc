// What the recorded answers cannot show, because TensorFlow Text crashes or hangs on it.

#include <random>

#include "base/error.h"
#include "formats/files.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

std::string Sample(std::string_view name) { return ReadWholeFile(Format("fuzz/samples/{}.tokenizer", name)); }

Tensor Bytes(std::string_view bytes) {
  Tensor tensor(DT_UINT8, {std::ssize(bytes)});
  std::copy(bytes.begin(), bytes.end(), tensor.base<char>());
  return tensor;
}

StatusCode CodeOfFastOp(std::string_view sample, const Tensor& model) {
  const Tensor texts = Vec<tstring>({"The cats, abcz A\u00c9", "abcz", "##"});
  const Tensor no(false);
  if (sample == "normalizer") return CodeOf("FastBertNormalize", {texts, model});
  if (sample == "encoder")
    return CodeOf("TFText>FastSentencepieceTokenize", {model, texts, Tensor(0), Tensor(0.0F), no, no, no});
  if (sample == "decoder")
    return CodeOf("TFText>FastSentencepieceDetokenize", {model, Vec({3, 4}), Vec<int64_t>({0, 2})});
  return CodeOf("FastWordpieceTokenizeWithOffsets", {texts, model});
}

TEST(TextModels, DamagedOnesRunOrAreRefused) {
  std::mt19937 random(1);
  for (const char* sample : {"normalizer", "words", "texts", "encoder", "decoder"}) {
    SCOPED_TRACE(sample);
    const std::string sound = Sample(sample);
    EXPECT_EQ(CodeOfFastOp(sample, Bytes(sound)), StatusCode::kOk);
    for (const size_t size : {size_t{0}, size_t{3}, sound.size() / 2}) {
      EXPECT_EQ(CodeOfFastOp(sample, Bytes(sound.substr(0, size))), StatusCode::kInvalidArgument);
    }
    for (int trial = 0; trial < 100; ++trial) {
      std::string damaged = sound;
      for (int i = 0; i <= trial; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
      const StatusCode code = CodeOfFastOp(sample, Bytes(damaged));
      EXPECT_TRUE(code == StatusCode::kOk || code == StatusCode::kInvalidArgument);
    }
  }
}

StatusCode CodeOfPiece(const std::string& model, int32_t id) {
  TestGraph graph;
  const std::string handle = graph.Op("SentencepieceOp", {}, {{"model", model}});
  const std::string piece = graph.Op("SentencepieceIdToStringOp", {handle, graph.Constant(Vec({id}))});
  return Catch([&] { graph.Fetch(piece); }).code();
}

TEST(TextModels, SentencepieceRefusesACharacterMapThatPointsOutside) {
  using std::string_literals::operator""s;
  const std::string sound = Sample("unigram");
  EXPECT_EQ(CodeOfPiece(sound, 3), StatusCode::kOk);
  // A second normalizer_spec, whose trie is one unit with children far away.
  EXPECT_EQ(CodeOfPiece(sound + "\x1a\x0b\x12\x09\4\0\0\0\0\0\0\x7f\0"s, 3), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOfPiece("", 3), StatusCode::kInvalidArgument);
}

TEST(TextModels, IdsOutsideTheVocabularyAreRefused) {
  const Tensor splits = Vec<int64_t>({0, 1});
  for (const int32_t id : {-1, 1000}) {
    EXPECT_EQ(CodeOfPiece(Sample("unigram"), id), StatusCode::kInvalidArgument);
    EXPECT_EQ(CodeOf("TFText>FastWordpieceDetokenize", {Vec({id}), splits, Bytes(Sample("words"))}),
              StatusCode::kInvalidArgument);
    EXPECT_EQ(CodeOf("TFText>FastSentencepieceDetokenize", {Bytes(Sample("decoder")), Vec({id}), splits}),
              StatusCode::kInvalidArgument);
  }
}

TEST(TextSplitting, ADelimiterMayMatchNothing) {
  const auto results = RunOps("RegexSplitWithOffsets", {Vec<tstring>({"a\u00e9,b"}), Tensor("(,*)"), Tensor("")});
  EXPECT_TRUE(Near(results[0], Vec<tstring>({"a", "\u00e9", "b"})));
}

TEST(TextSplitting, RowsMustLieWithinTheValues) {
  EXPECT_EQ(CodeOf("WhitespaceTokenizeWithOffsets", {Vec({97}), Vec<int64_t>({0, 2})}), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf("TFText>RoundRobinTrim", {Tensor(4), std::vector{Vec({1})}, std::vector{Vec<int64_t>({0, 2})}}),
            StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace runnel::test
