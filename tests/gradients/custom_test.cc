// Gradients that Python attached to nodes.

#include <fstream>

#include "api/c/client.h"
#include "runnel/proto/saved_model.pb.h"
#include "runtime/graph_text.h"
#include "support/temp_folder.h"

namespace runnel::test::text {
namespace {

std::string Custom(const Names& inputs) {
  return Node("custom", "IdentityN", inputs,
              {{"T", Types({"FLOAT", "FLOAT"})}, {"_gradient_op_type", "s: 'CustomGradient-1'"}});
}

class CustomGradientTest : public CApiTest {
 protected:
  // Of y for x. Empty after a failure.
  Floats GradientAt(float x) {
    TF_Output from = Find("y");
    TF_Output to = Find("x");
    TF_Output gradient{};
    TF_AddGradients(graph, &from, 1, &to, 1, nullptr, status, &gradient);
    return Gave(TF_OK) ? Run(TensorName(TF_OperationName(gradient.oper), gradient.index), {x}) : Floats();
  }

  // y = round(x), whose gradient claims to be x times `captured`. Nothing else uses the tensor "Twice:0".
  void Load(std::string_view captured) {
    const std::string one = Types({"FLOAT"});
    const std::string nodes = Graph(
        {Input("x"),
         Node("y", "PartitionedCall", {"x"},
              {{"Tin", one}, {"Tout", one}, {"f", Func("Forward")}, {"_gradient_op_type", "s: 'PartitionedCall-7'"}})},
        {Function("Forward", {{"in", "FLOAT"}}, {{"custom:output:0", "FLOAT"}},
                  {Node("whole", "Round", {"in"}), Node("Twice", "AddV2", {"in", "in"}), Custom({"whole:y:0", "in"})}),
         Function("Backward", {{"g", "FLOAT"}, {"unused", "FLOAT"}, {"a", "FLOAT"}, {"b", "FLOAT"}},
                  {{"result:z:0", "FLOAT"}},
                  {Node("factor", "Mul", {"a", "b"}), Node("result", "Mul", {"g", "factor:z:0"})})},
        "registered_gradients { gradient_func: 'Backward' registered_op_type: 'CustomGradient-1' }");
    std::ofstream(folder_ / "saved_model.pb") << Serialize(FromText<SavedModel>(
        Format("meta_graphs {{ meta_info_def {{ tags: 'serve' }} graph_def {{ {} }} object_graph_def {{"
               " nodes {{ captured_tensor {{ name: 'in:0' concrete_function: 'Forward' }} }}"
               " nodes {{ captured_tensor {{ name: '{}' concrete_function: 'Forward' }} }}"
               " concrete_functions {{ key: 'Backward' value {{ bound_inputs: [0, 1] output_signature {{ list_value {{"
               " values {{ none_value {{}} }} values {{ tensor_spec_value {{}} }} }} }} }} }} }} }}",
               nodes, captured)));
    const char* tag = "serve";
    session = TF_LoadSessionFromSavedModel(options, nullptr, folder_.path().c_str(), &tag, 1, graph, nullptr, status);
    ASSERT_TRUE(Gave(TF_OK));
  }

 private:
  TempFolder folder_;
};

TEST_F(CustomGradientTest, TheFunctionOfASavedModelIsUsed) {
  Load("Twice:0");
  EXPECT_EQ(GradientAt(3), Floats{18});
  // Now on the copy of the function that the first has made.
  EXPECT_EQ(GradientAt(5), Floats{50});
}

TEST_F(CustomGradientTest, AMissingCaptureIsNamed) {
  Load("Gone:0");
  GradientAt(3);
  EXPECT_TRUE(Gave(TF_UNIMPLEMENTED, "'Gone:0'"));
}

TEST_F(CustomGradientTest, AGraphWithoutTheFunctionIsRefused) {
  Import(Graph({Input("x"), Node("forward", "Square", {"x"}), Custom({"forward", "x"}), Node("y", "Neg", {"custom"})}));
  GradientAt(3);
  EXPECT_TRUE(Gave(TF_UNIMPLEMENTED, "node 'custom'"));
}

TEST_F(CustomGradientTest, OneThatIsNotOnTheWayDoesNotMatter) {
  Import(Graph({Input("x"), Number("c", 4), Custom({"c", "c"}), Node("y", "Mul", {"custom", "x"})}));
  EXPECT_EQ(GradientAt(3), Floats{4});
}

TEST_F(CustomGradientTest, ANodeMayBorrowTheGradientOfAnotherOp) {
  Import(Graph({Input("x"), Node("whole", "Round", {"x"}, {{"T", kFloat}, {"_gradient_op_type", "s: 'Identity'"}}),
                Node("y", "Square", {"whole"})}));
  EXPECT_EQ(GradientAt(3.25), Floats{6});
}

}  // namespace
}  // namespace runnel::test::text
