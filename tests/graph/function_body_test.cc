#include "graph/function_body.h"

#include "base/error.h"
#include "formats/proto_io.h"
#include "runnel/op_registry.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

constexpr std::string_view kFunction = R"(
  signature {
    name: 'f' attr { name: 'N' type: 'int' } attr { name: 'T' type: 'type' default_value { type: DT_FLOAT } }
    input_arg { name: 'axis' type: DT_INT32 } input_arg { name: 'xs' type_attr: 'T' number_attr: 'N' }
    output_arg { name: 'ys' type_attr: 'T' number_attr: 'N' } output_arg { name: 'where' type: DT_INT32 }
  }
  node_def { name: 'split' op: 'Split' input: ['axis', 'xs:1']
             attr { key: 'num_split' value { placeholder: 'N' } } attr { key: 'T' value { placeholder: 'T' } } }
  node_def { name: 'merge' op: 'Merge' input: ['split:output', '^axis', '^split'] attr { key: 'N' value { i: 3 } } }
  node_def { name: 'odd' op: 'Unheard' }
  ret { key: 'ys' value: 'split:output' } ret { key: 'where' value: 'merge:value_index:0' }
  control_ret { key: 'a' value: 'split' } control_ret { key: 'b' value: 'merge' } control_ret { key: 'c' value: 'split' }
)";

using Places = std::vector<std::pair<int, int>>;

Places PlacesOf(const std::vector<BodyTensor>& tensors) {
  Places places;
  for (const auto [node, index] : tensors) places.emplace_back(node, index);
  return places;
}

class FunctionBodyTest : public testing::Test {
 protected:
  static FunctionDef Parsed() {
    FunctionDef function;
    ParseTextProto(kFunction, function, "the function");
    return function;
  }

  const FunctionDef function = Parsed();
  const Attrs call = {{"N", 3}};
  const FunctionBody body{function, &call,
                          [](const NodeDef& def) { return OpRegistry::Global()->FindOpDef(def.op()); }};
};

TEST_F(FunctionBodyTest, FlattensListsByTheCallersAttributes) {
  EXPECT_EQ(body.argument_types(), (std::vector{DT_INT32, DT_FLOAT, DT_FLOAT, DT_FLOAT}));
  EXPECT_EQ(PlacesOf(body.InputsOf(0).data), (Places{{-1, 0}, {-1, 2}}));
  EXPECT_EQ(PlacesOf(body.InputsOf(1).data), (Places{{0, 0}, {0, 1}, {0, 2}}));
  EXPECT_EQ(PlacesOf(body.InputsOf(1).controls), (Places{{-1, 0}, {0, 0}}));
  EXPECT_EQ(PlacesOf(body.Results()), (Places{{0, 0}, {0, 1}, {0, 2}, {1, 1}}));
  EXPECT_EQ(body.ControlOutputs(), (std::vector{1, 0}));
  EXPECT_EQ(body.BoundNode(0).attr().at("num_split").i(), 3);
  EXPECT_EQ(body.BoundNode(0).attr().at("T").type(), DT_FLOAT);
}

TEST_F(FunctionBodyTest, TakesAnUnknownOpToHaveOneList) {
  std::vector<BodyTensor> tensors;
  body.Resolve("odd:anything:7", tensors);
  EXPECT_EQ(PlacesOf(tensors), (Places{{2, 7}}));
}

TEST_F(FunctionBodyTest, RefusesWhatIsNotThere) {
  for (const char* input : {"", "nothing:output", "xs:3", "split", "split:y:0", "split:output:3", "split:output:-1"}) {
    std::vector<BodyTensor> tensors;
    EXPECT_EQ(Catch([&] { body.Resolve(input, tensors); }).code(), StatusCode::kInvalidArgument) << input;
  }
}

}  // namespace
}  // namespace runnel::test
