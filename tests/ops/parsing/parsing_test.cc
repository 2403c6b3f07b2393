
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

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

}  // namespace
}  // namespace runnel::test
