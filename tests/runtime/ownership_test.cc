// State shares no memory with the caller, and belongs to the function and the process that have it.

#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "api/c/client.h"
#include "runtime/graph_text.h"
#include "tensorflow/c/eager/c_api_experimental.h"

namespace runnel::test::text {
namespace {

void Overwrite(TF_Tensor* tensor, float value) {
  std::fill_n(static_cast<float*>(TF_TensorData(tensor)), TF_TensorElementCount(tensor), value);
}

Names Noise(int seed) {
  return {Literal("shape", "INT32", "tensor_shape { dim { size: 1 } } int_val: 2"),
          Node("noise", "RandomUniform", {"shape:output:0"},
               {{"T", "type: DT_INT32"}, {"dtype", kFloat}, {"seed", Format("i: {}", seed)}})};
}

class SessionStateTest : public CApiTest {
 protected:
  void Feed(TF_Tensor* x, std::string_view target) {
    const TF_Output input = Find("x");
    const TF_Operation* operation = Find(target).oper;
    TF_SessionRun(Session(), nullptr, &input, &x, 1, nullptr, nullptr, 0, &operation, 1, nullptr, status);
    ASSERT_TRUE(Gave(TF_OK));
  }
};

TEST_F(SessionStateTest, RefilledWeightsAreUsed) {
  const std::string square = "dim { size: 32 } dim { size: 32 }";
  Import(
      Graph({Input("x"), Handle("h", square), Literal("shape", "INT32", "tensor_shape { dim { size: 2 } } int_val: 32"),
             Node("matrix", "Reshape", {"x", "shape"}), Access("assign", "AssignVariableOp", {"h", "matrix"}),
             Access("w", "ReadVariableOp", {"h"}), Node("ones", "Fill", {"shape", "x"}),
             Node("y", "MatMul", {"ones", "w"})}));
  const CTensor weights = FloatTensor(Floats(1024));
  for (const float version : {1.0F, 2.0F, 3.0F, 4.0F}) {
    Overwrite(weights, version);
    Feed(weights, "assign");
    Overwrite(weights, -1);
    for (int run = 0; run < 20; ++run) ASSERT_EQ(Run("y", {1}), Floats(1024, 32 * version));
  }
}

TEST_F(SessionStateTest, AListInAVariableHasItsOwnItems) {
  const AttrTexts list = {{"element_dtype", kFloat}, {"shape_type", "type: DT_INT32"}};
  const AttrTexts variant = {{"dtype", "type: DT_VARIANT"}};
  Import(
      Graph({Input("x"), Node("h", "VarHandleOp", {}, {variant[0], {"shape", "shape {}"}}),
             Literal("any", "INT32", "int_val: -1"), Node("list", "TensorListFromTensor", {"x", "any"}, list),
             Node("assign", "AssignVariableOp", {"h", "list"}, variant), Node("read", "ReadVariableOp", {"h"}, variant),
             Node("y", "TensorListStack", {"read", "any"}, {list[0]})}));
  const CTensor items = FloatTensor({1, 2});
  Feed(items, "assign");
  Overwrite(items, -1);
  EXPECT_EQ(Run("y"), (Floats{1, 2}));
}

TEST_F(SessionStateTest, AVariableDoesNotFollowTheReferenceThatItWasCopiedFrom) {
  Import(Graph({Input("x"), Handle("h"), Node("v", "VariableV2", {}, {{"dtype", kFloat}, {"shape", "shape {}"}}),
                Node("set", "Assign", {"v", "x"}), Access("copy", "AssignVariableOp", {"h", "v"}),
                Access("read", "ReadVariableOp", {"h"})}));
  Run("^set", {1});
  Run("^copy");
  Run("^set", {2});
  EXPECT_EQ(Run("read"), Floats{1});
}

TEST_F(SessionStateTest, ForkedChildrenShareOnlySeededStreams) {
  const auto noise = [](std::string_view name, int seed) {
    return Node(name, "RandomUniform", {"shape"},
                {{"T", "type: DT_INT32"}, {"dtype", kFloat}, {"seed", Format("i: {}", seed)}});
  };
  Import(Graph({Noise(0)[0], noise("unseeded", 0), noise("seeded", 1)}));
  for (const auto& [tensor, distinct] : {std::pair("unseeded", 3), std::pair("seeded", 1)}) {
    Run(tensor);
    std::set<Floats> drawn;
    for (int i = 0; i < 3; ++i) {
      int ends[2];
      ASSERT_EQ(pipe(ends), 0);
      const pid_t child = fork();
      if (child == 0) _exit(write(ends[1], Run(tensor).data(), 2 * sizeof(float)) > 0 ? 0 : 1);
      close(ends[1]);
      Floats numbers(2);
      EXPECT_EQ(read(ends[0], numbers.data(), 2 * sizeof(float)), 2 * sizeof(float));
      close(ends[0]);
      waitpid(child, nullptr, 0);
      drawn.insert(numbers);
    }
    EXPECT_EQ(drawn.size(), distinct) << tensor;
  }
}

class EagerStateTest : public CApiTest {
 protected:
  using EagerHandle = Owned<TFE_TensorHandle, TFE_DeleteTensorHandle>;
  using EagerOp = Owned<TFE_Op, TFE_DeleteOp>;

  void Define(const std::string& function) {
    const std::string bytes = Serialize(FromText<FunctionDef>(function));
    TFE_ContextAddFunctionDef(context, bytes.data(), bytes.size(), status);
    ASSERT_TRUE(Gave(TF_OK));
  }

  EagerHandle Execute(std::string_view name, const std::vector<TFE_TensorHandle*>& inputs = {}) {
    const EagerOp op = TFE_NewOp(context, name.data(), status);
    if (name.find("Var") != name.npos) TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
    if (name == "VarHandleOp") TFE_OpSetAttrShape(op, "shape", nullptr, -1, status);
    for (TFE_TensorHandle* input : inputs) TFE_OpAddInput(op, input, status);
    TFE_TensorHandle* result = nullptr;
    int count = 1;
    TFE_Execute(op, &result, &count, status);
    EXPECT_TRUE(Gave(TF_OK));
    return result;
  }

  // Overwrites the tensor afterwards, as its owner may.
  Floats Take(TFE_TensorHandle* handle) {
    const CTensor tensor = TFE_TensorHandleResolve(handle, status);
    const Floats values = FloatsOf(tensor);
    Overwrite(tensor, -1);
    return values;
  }

  // A function that fills a table of its own, and looks the entry up.
  void DefineTable(std::string_view name, float value) {
    const std::string key = "type: DT_INT64";
    const AttrTexts types = {{"Tin", key}, {"Tout", kFloat}};
    Define(Function(
        name, {}, {{"find:values:0", "FLOAT"}},
        {Node("table", "HashTableV2", {}, {{"key_dtype", key}, {"value_dtype", kFloat}}),
         Literal("k", "INT64", "tensor_shape { dim { size: 1 } } int64_val: 1"), Number("none", 0),
         Literal("v", "FLOAT", Format("tensor_shape {{ dim {{ size: 1 }} }} float_val: {}", value)),
         Node("fill", "LookupTableImportV2", {"table:table_handle:0", "k:output:0", "v:output:0"}, types),
         Node("find", "LookupTableFindV2", {"table:table_handle:0", "k:output:0", "none:output:0", "^fill"}, types)}));
  }

  const Owned<TFE_Context, TFE_DeleteContext> context = TFE_NewContext(nullptr, status);
};

TEST_F(EagerStateTest, AVariableSharesNothingWithTheCaller) {
  // The assignment is no control output, but an eager call runs it.
  Define(Function("Store", {{"h", "RESOURCE"}, {"x", "FLOAT"}}, {{"x", "FLOAT"}},
                  {Access("assign", "AssignVariableOp", {"h", "x"})}));
  const EagerHandle variable = Execute("VarHandleOp");
  for (const auto& [op, value] : {std::pair("AssignVariableOp", 1.0F), std::pair("Store", 2.0F)}) {
    const CTensor tensor = FloatTensor({value, value});
    Execute(op, {variable, EagerHandle(TFE_NewTensorHandle(tensor, status))});
    Overwrite(tensor, -1);
    EXPECT_EQ(Take(Execute("ReadVariableOp", {variable})), Floats(2, value));
    EXPECT_EQ(Take(Execute("Identity", {Execute("ReadVariableOp", {variable})})), Floats(2, value));
    EXPECT_EQ(Take(Execute("ReadVariableOp", {variable})), Floats(2, value));
  }
}

TEST_F(EagerStateTest, NorDoesAFunctionsConstant) {
  Define(Function("Seven", {}, {{"c:output:0", "FLOAT"}}, {Number("c", 7)}));
  for (int call = 0; call < 2; ++call) EXPECT_EQ(Take(Execute("Seven")), Floats{7});
}

TEST_F(EagerStateTest, EachFunctionHasItsOwnTablesWhichEndWithIt) {
  DefineTable("One", 1);
  DefineTable("Two", 2);
  EXPECT_EQ(Take(Execute("One")), Floats{1});
  EXPECT_EQ(Take(Execute("Two")), Floats{2});
  TFE_ContextRemoveFunction(context, "One", status);
  DefineTable("One", 3);
  EXPECT_EQ(Take(Execute("One")), Floats{3});
}

TEST_F(EagerStateTest, EachFunctionHasItsOwnStreamUntilCachesAreCleared) {
  for (const char* name : {"A", "B"}) Define(Function(name, {}, {{"noise:output:0", "FLOAT"}}, Noise(1)));
  const Floats first = Take(Execute("A"));
  EXPECT_EQ(Take(Execute("B")), first);
  TFE_ContextRemoveFunction(context, "B", status);
  EXPECT_NE(Take(Execute("A")), first);
  TFE_ContextClearCaches(context);
  EXPECT_EQ(Take(Execute("A")), first);
}

TEST_F(EagerStateTest, AnOpOutlivesItsFunction) {
  Define(Function("Seven", {}, {{"c:output:0", "FLOAT"}}, {Number("c", 7)}));
  const EagerOp op = TFE_NewOp(context, "Seven", status);
  TFE_ContextRemoveFunction(context, "Seven", status);
  EXPECT_STREQ(TFE_OpGetName(op, status), "Seven");
  TFE_TensorHandle* result = nullptr;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  EXPECT_TRUE(Gave(TF_NOT_FOUND, "Seven"));
}

}  // namespace
}  // namespace runnel::test::text
