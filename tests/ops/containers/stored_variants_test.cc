// Variants as constants and as bytes. The bytes were recorded from TensorFlow 2.19.1.

#include <string>

#include "runnel/graph.h"
#include "runnel/proto/tensor.pb.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

using namespace std::string_literals;

// Three items of shape [2], of which only the second is set.
const std::string kList =
    "\x08\x15\x12\x00\x22"
    "A\x40\x0a\x16tensorflow::TensorList"s
    "\x12\x12\x02\x00\x02\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x12\x02\x08\x02"s
    "\x1a\x12\x08\x01\x12\x04\x12\x02\x08\x02\x2a\x08\x00\x00\x80\x3f\x00\x00\x00\x40"s;
const std::string kOptionalSeven =
    "\x08\x15\x12\x00\x22\x29\x28\x0a\x1atensorflow::data::Optional"s
    "\x12\x01\x01\x1a\x07\x08\x03\x12\x00:\x01\x07"s;
const Attrs kFloats{{"element_dtype", DT_FLOAT}}, kToVariant{{"out_type", DT_VARIANT}};

Tensor Parsed(const std::string& bytes) { return RunOp("ParseTensor", {Tensor(bytes)}, kToVariant); }

TEST(StoredVariants, AreWrittenAsTensorFlowWritesThem) {
  const Tensor empty = RunOp("TensorListReserve", {Vec({2}), Tensor(3)}, kFloats);
  const Tensor list = RunOp("TensorListSetItem", {empty, Tensor(1), Vec({1.0f, 2.0f})});
  EXPECT_EQ(RunOp("SerializeTensor", {list}).item<tstring>().view(), kList);
  const Tensor optional = RunOp("OptionalFromValue", {std::vector{Tensor(7)}});
  EXPECT_EQ(RunOp("SerializeTensor", {optional}).item<tstring>().view(), kOptionalSeven);
  const Attrs one_int{{"output_types", DataTypeVector{DT_INT32}},
                      {"output_shapes", std::vector<PartialTensorShape>(1)}};
  EXPECT_TRUE(Near(RunOp("OptionalGetValue", {Parsed(kOptionalSeven)}, one_int), Tensor(7)));
}

TEST(StoredVariants, AConstantListIsTheSameInEveryRun) {
  TestGraph graph;
  const std::string item = graph.Placeholder(DT_FLOAT), index = graph.Placeholder(DT_INT32);
  const std::string list = graph.Op("TensorListSetItem", {graph.Constant(Parsed(kList)), index, item});
  const std::string items = graph.Op("TensorListStack", {list, graph.Constant(Vec({2}))}, kFloats);
  const auto with = [&](int place) {
    return graph.Run({{index, Tensor(place)}, {item, Vec({8.0f, 9.0f})}}, {items})[0];
  };
  EXPECT_TRUE(Near(with(0), Make<float>({3, 2}, {8, 9, 1, 2, 0, 0})));
  EXPECT_TRUE(Near(with(2), Make<float>({3, 2}, {0, 0, 1, 2, 8, 9})));
}

TEST(StoredVariants, NumbersAdd) {
  TestGraph graph;
  std::vector<std::string> terms;
  for (const std::string& bytes : {"\2\0\0\0"s, "\5\0\0\0"s}) {
    TensorProto proto;
    proto.set_dtype(DT_VARIANT);
    proto.add_variant_val()->set_type_name("int");
    proto.mutable_variant_val(0)->set_metadata(bytes);
    terms.push_back(graph.Constant(Parsed(proto.SerializeAsString())));
  }
  EXPECT_EQ(graph.Fetch(graph.Op("AsString", {graph.Op("AddN", {terms})})).item<tstring>(),
            "Variant<type: int value: 7>");
}

TEST(StoredVariants, NothingIsDroppedOrTrusted) {
  const Tensor dataset = RunOp("TextLineDataset", {Tensor("unread"), Tensor(""), Tensor(int64_t{0})});
  EXPECT_EQ(CodeOf("SerializeTensor", {dataset}), StatusCode::kUnimplemented);
  // The count of unset items, the place of one, the type of the items and their size.
  const size_t metadata = kList.find("\x02\x00\x02\x01"s);
  for (const size_t at : {metadata, metadata + 2, metadata + 3, metadata + 17}) {
    std::string damaged = kList;
    damaged[at] = 9;
    EXPECT_EQ(CodeOf("ParseTensor", {Tensor(damaged)}, kToVariant), StatusCode::kInvalidArgument) << at;
  }
}

}  // namespace
}  // namespace runnel::test
