// Strings, parsing, sparse and ragged tensors, CTC and clustering, against slow references.

#include <cmath>
#include <map>
#include <random>
#include <set>

#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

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

TEST(Parsing, DamagedExamplesAreRefusedOrRead) {
  // {"x": [1.5, 2]}
  const std::string whole("\x0a\x13\x0a\x11\x0a\x01x\x12\x0c\x12\x0a\x0a\x08\x00\x00\xc0\x3f\x00\x00\x00\x40", 21);
  const Attrs attrs = {{"num_sparse", 0},
                       {"sparse_keys", Attr()},
                       {"sparse_types", Attr()},
                       {"dense_keys", std::vector<std::string>{"x"}},
                       {"dense_shapes", std::vector<PartialTensorShape>{{2}}}};
  const std::vector<Tensor> no_default = {Vec<float>({})};
  EXPECT_TRUE(Near(RunOp("ParseSingleExample", {Tensor(whole), no_default}, attrs), Vec<float>({1.5, 2})));
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_EQ(CodeOf("ParseSingleExample", {Tensor(whole.substr(0, length)), no_default}, attrs), kInvalid) << length;
    std::string flipped = whole;
    flipped[length] = static_cast<char>(~flipped[length]);
    EXPECT_EQ(CodeOf("ParseSingleExample", {Tensor(flipped), no_default}, attrs),
              length < 13 ? kInvalid : StatusCode::kOk)
        << length;
  }
}

TEST(Sparse, ProductAgreesWithTheDenseOne) {
  constexpr int64_t kRows = 150;
  Tensor indices(DT_INT64, {kRows * 10, 2});
  for (int64_t i = 0; i < indices.dim_size(0); ++i) {
    indices.base<int64_t>()[2 * i] = i / 10;
    indices.base<int64_t>()[2 * i + 1] = i % 10 * 7 + i / 10 % 7;
  }
  const Tensor values = Random(DT_FLOAT, {kRows * 10}, 1);
  const Tensor shape = Vec<int64_t>({kRows, 70});
  const Tensor b = Random(DT_FLOAT, {70, 45}, 2);
  const Tensor dense = RunOp("SparseToDense", {indices, shape, values, Tensor(0.0F)});
  EXPECT_TRUE(Near(RunOp("SparseTensorDenseMatMul", {indices, values, shape, b}, {}, {.threads = 3}),
                   RunOp("MatMul", {dense, b})));
}

TEST(Sparse, IndicesOutOfBoundsAreRefused) {
  const Tensor values = Vec<float>({1});
  const Tensor shape = Vec<int64_t>({2, 2});
  const Tensor dense = Random(DT_FLOAT, {2, 2}, 1);
  for (const int64_t row : {int64_t{-1}, int64_t{2}, int64_t{1} << 62}) {
    const Tensor indices = Make<int64_t>({1, 2}, {row, 0});
    for (const char* op : {"SparseTensorDenseMatMul", "SparseTensorDenseAdd", "SparseDenseCwiseMul"}) {
      EXPECT_EQ(CodeOf(op, {indices, values, shape, dense}), kInvalid) << op;
    }
    EXPECT_EQ(CodeOf("SparseToDense", {indices, shape, values, Tensor(0.0F)}), kInvalid);
    EXPECT_EQ(CodeOf("SparseFillEmptyRows", {indices, values, shape, Tensor(0.0F)}), kInvalid);
  }
}

TEST(Ragged, BadSplitsAreRefused) {
  const Tensor values = Vec<float>({1, 2, 3});
  for (const Tensor& bad : {Vec<int64_t>({0, 4}), Vec<int64_t>({0, 3, 2}), Vec<int64_t>({-1, 3})}) {
    const std::vector<Tensor> splits = {bad};
    EXPECT_EQ(CodeOf("RaggedGather", {splits, values, Vec<int32_t>({0})}, {{"OUTPUT_RAGGED_RANK", 1}}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToSparse", {splits, values}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToVariant", {splits, values}, {{"batched_input", true}}), kInvalid);
    EXPECT_EQ(CodeOf("RaggedTensorToTensor", {Tensor(-1), values, Tensor(0.0F), splits},
                     {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}}),
              kInvalid);
  }
  EXPECT_EQ(CodeOf("RaggedRange", {Tensor(INT64_MIN), Tensor(INT64_MAX), Tensor(int64_t{1})}), kInvalid);
  EXPECT_EQ(CodeOf("RaggedRange", {Tensor(0.0F), Tensor(NAN), Tensor(1.0F)}), kInvalid);
}

TEST(Ragged, RowsComeBackFromVariants) {
  const std::vector<Tensor> parts = {Vec<int64_t>({0, 2, 2, 3}), Vec<int64_t>({0, 1, 4, 5}),
                                     Random(DT_FLOAT, {5, 2}, 1)};
  TestGraph graph;
  const std::string rows =
      graph.Op("RaggedTensorToVariant",
               {std::vector{graph.Constant(parts[0]), graph.Constant(parts[1])}, graph.Constant(parts[2])},
               {{"batched_input", true}});
  const std::string back = graph.Op("RaggedTensorFromVariant", {rows},
                                    {{"input_ragged_rank", -1}, {"output_ragged_rank", 2}, {"Tvalues", DT_FLOAT}});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Near(graph.Fetch(back + ":" + std::to_string(i)), parts[i]));
}

// The probability of every labelling, by going through all the paths. The last class is the blank.
std::map<std::vector<int32_t>, double> Labellings(const Tensor& logits) {
  const int64_t classes = logits.dim_size(2);
  const Tensor probabilities = RunOp("Softmax", {logits});
  std::map<std::vector<int32_t>, double> totals;
  for (int64_t path = 0; path < std::pow(classes, logits.dim_size(0)); ++path) {
    std::vector<int32_t> labels;
    double probability = 1;
    for (int64_t step = 0, rest = path, previous = -1; step < logits.dim_size(0); ++step, rest /= classes) {
      const int64_t label = rest % classes;
      probability *= probabilities.base<double>()[step * classes + label];
      if (label != classes - 1 && label != previous) labels.push_back(static_cast<int32_t>(label));
      previous = label;
    }
    totals[labels] += probability;
  }
  return totals;
}

TEST(Ctc, LossSumsOverAllPaths) {
  const Tensor logits = Random(DT_DOUBLE, {5, 1, 3}, 1, -2, 2);
  for (const auto& [labels, probability] : Labellings(logits)) {
    if (labels.empty()) continue;
    Tensor indices = Zeros(DT_INT64, {std::ssize(labels), 2});
    Tensor values(DT_INT32, {std::ssize(labels)});
    for (size_t i = 0; i < labels.size(); ++i) {
      indices.base<int64_t>()[2 * i + 1] = static_cast<int64_t>(i);
      values.base<int32_t>()[i] = labels[i];
    }
    EXPECT_NEAR(RunOp("CTCLoss", {logits, indices, values, Vec<int32_t>({5})}).item<double>(), -std::log(probability),
                1e-9);
  }
}

TEST(Ctc, AWideBeamFindsTheLikeliestLabelling) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Tensor logits = Random(DT_DOUBLE, {5, 1, 3}, seed, -2, 2);
    const auto all = Labellings(logits);
    const auto best =
        std::max_element(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
    const auto found = RunOps("CTCBeamSearchDecoder", {logits, Vec<int32_t>({5})},
                              {{"beam_width", 100}, {"top_paths", 1}, {"merge_repeated", false}});
    EXPECT_EQ(std::vector<int32_t>(found[1].values<int64_t>().begin(), found[1].values<int64_t>().end()), best->first);
    EXPECT_NEAR(found[3].item<double>(), std::log(best->second), 1e-9);
  }
}

TEST(Clustering, FindsTheNearestCentres) {
  const Tensor points = Random(DT_FLOAT, {700, 9}, 1);
  const Tensor centers = Random(DT_FLOAT, {40, 9}, 2);
  const auto found = RunOps("NearestNeighbors", {points, centers, Tensor(int64_t{2})}, {}, {.threads = 3});
  for (int point = 0; point < 700; ++point) {
    std::vector<double> distances(40);
    for (int i = 0; i < 40 * 9; ++i)
      distances[i / 9] += std::pow(points.base<float>()[point * 9 + i % 9] - centers.base<float>()[i], 2);
    const double chosen = distances[found[0].base<int64_t>()[2 * point]];
    std::sort(distances.begin(), distances.end());
    ASSERT_NEAR(chosen, distances[0], 1e-4);
    ASSERT_NEAR(found[1].base<float>()[2 * point + 1], distances[1], 1e-4);
  }
}

TEST(Clustering, SamplesEveryPointEvenAmongTwins) {
  const Tensor points = Make<float>({5, 1}, {1, 1, 1, 4, 4});
  const Tensor samples =
      RunOp("KmeansPlusPlusInitialization", {points, Tensor(int64_t{5}), Tensor(int64_t{7}), Tensor(int64_t{-1})});
  EXPECT_EQ(std::multiset<float>(samples.values<float>().begin(), samples.values<float>().end()),
            std::multiset<float>({1, 1, 1, 4, 4}));
}

}  // namespace
}  // namespace runnel::test
