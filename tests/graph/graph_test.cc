// Signatures, tensor protos, function libraries, import and shape inference. tests/api/cc has builders and editing.

#include <google/protobuf/text_format.h>

#include "base/error.h"
#include "graph/tensor_proto.h"
#include "ops/shape_refiner.h"
#include "runnel/graph_algorithms.h"
#include "runnel/graph_import.h"
#include "runnel/node_builder.h"
#include "support/testing.h"

namespace runnel::test {
namespace {

template <class Message = GraphDef>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

const std::string kFloat = "attr { key: 'T' value { type: DT_FLOAT } }";
const std::string kX = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }";

std::string Neg(const std::string& name, const std::string& input, const std::string& more = "") {
  return Format("node {{ name: '{}' op: 'Neg' input: '{}' {} {} }}", name, input, kFloat, more);
}

std::string Listing(const Graph& graph) {
  std::string text;
  const GraphDef def = graph.ToGraphDefDebug();
  for (const NodeDef& node : def.node()) {
    text += node.name() + "(";
    for (const std::string& input : node.input()) text += (text.ends_with('(') ? "" : " ") + input;
    text += ") ";
  }
  return text;
}

TEST(Signatures, AllDecodeWithValidDefaults) {
  OpList ops;
  OpRegistry::Global()->Export(true, &ops);
  EXPECT_GT(ops.op_size(), 1600);
  for (const OpDef& op : ops.op()) {
    ASSERT_NE(OpRegistry::Global()->FindOpDef(op.name()), nullptr) << op.name();
    for (const OpDef::AttrDef& attr : op.attr()) {
      EXPECT_TRUE(!attr.has_default_value() || ValidateAttrValue(attr.default_value(), attr).ok()) << op.name();
    }
  }
  EXPECT_EQ(SummarizeOpDef(*OpRegistry::Global()->FindOpDef("Assign")),
            "Op<name=Assign; signature=ref:Ref(T), value:T -> output_ref:Ref(T); attr=T:type; "
            "attr=validate_shape:bool,default=true; attr=use_locking:bool,default=true; "
            "allows_uninitialized_input=true>");
  EXPECT_EQ(OpRegistry::Global()->FindOpDef("Assig"), nullptr);
  EXPECT_EQ(OpRegistry::Global()->Register(ops.op(0)).code(), StatusCode::kAlreadyExists);
}

TEST(TensorProtos, RoundTripInBothForms) {
  std::vector<Tensor> tensors = {Vec<tstring>({"", "a", std::string(200, 'b')}), Tensor(DT_FLOAT, {0, 3})};
  for (const DataType type : {DT_FLOAT, DT_DOUBLE, DT_HALF, DT_BFLOAT16, DT_INT8, DT_UINT8, DT_INT16, DT_UINT16,
                              DT_INT32, DT_UINT32, DT_INT64, DT_UINT64, DT_BOOL, DT_COMPLEX64, DT_COMPLEX128})
    tensors.push_back(Random(type, {2, 3}, type, DataTypeIsUnsigned(type) ? 0 : -100, 100));
  for (const Tensor& tensor : tensors) {
    TensorProto proto;
    tensor.AsProtoField(&proto);
    EXPECT_TRUE(SameContents(TensorFromProto(proto), tensor)) << tensor;
    tensor.AsProtoTensorContent(&proto);
    EXPECT_TRUE(SameContents(TensorFromProto(proto), tensor)) << tensor;
  }
}

TEST(TensorProtos, RepeatTheLastValueAndRefuseBadOnes) {
  const auto read = [](const std::string& text) { return TensorFromProto(Parse<TensorProto>(text)); };
  const auto code = [&](const std::string& text) { return Catch([&] { read(text); }).code(); };
  const std::string three = " tensor_shape { dim { size: 3 } }";
  EXPECT_TRUE(Near(read("dtype: DT_INT32 int_val: [1, 2]" + three), Vec({1, 2, 2})));
  EXPECT_TRUE(Near(read("dtype: DT_FLOAT" + three), Vec({0.f, 0.f, 0.f})));
  EXPECT_EQ(code("dtype: DT_FLOAT tensor_content: 'abc'" + three), StatusCode::kInvalidArgument);
  EXPECT_EQ(code("dtype: DT_STRING tensor_content: '\\1\\1\\7ab'" + three), StatusCode::kInvalidArgument);
  EXPECT_EQ(code("dtype: DT_FLOAT_REF" + three), StatusCode::kInvalidArgument);
  EXPECT_EQ(code("dtype: DT_FLOAT tensor_shape { dim { size: -1 } }"), StatusCode::kInvalidArgument);
  EXPECT_EQ(code("dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } }"), StatusCode::kResourceExhausted);
}

TEST(Functions, AreDecodedWhenFound) {
  const FunctionDef f = Parse<FunctionDef>("signature { name: 'f' } node_def { name: 'n' op: 'FromTheFuture' }");
  FunctionLibraryDefinition library;
  ASSERT_TRUE(library.AddSerializedFunctionDef(f.SerializeAsString()).ok());
  const std::string damaged = Parse<FunctionDef>("signature { name: 'g' }").SerializeAsString() + "\x1a\x01\xff";
  ASSERT_TRUE(library.AddSerializedFunctionDef(damaged).ok());
  const FunctionDef* found = nullptr;
  EXPECT_EQ(library.LookUpFunction("g", &found).code(), StatusCode::kDataLoss);
  EXPECT_EQ(library.LookUpFunction("h", &found).code(), StatusCode::kNotFound);
  EXPECT_TRUE(FunctionDefsEqual(*library.Find("f"), f));
  EXPECT_TRUE(library.AddFunctionDef(f).ok());
  EXPECT_FALSE(library.AddFunctionDef(Parse<FunctionDef>("signature { name: 'f' }")).ok());
  EXPECT_FALSE(library.AddFunctionDef(Parse<FunctionDef>("signature { name: 'Add' }")).ok());
}

TEST(Import, OrdersNodesAndToleratesOtherVersions) {
  Graph graph;
  const GraphDef def = Parse(Neg("b", "a", "attr { key: 'newer' value { i: 1 } }") + Neg("a", "x:0", "input: '^x'") +
                             kX + "library { function { signature { name: 'f' } node_def { op: 'FromTheFuture' } } }");
  ASSERT_EQ(ImportGraphDef({}, def, &graph, nullptr), OkStatus());
  EXPECT_EQ(Listing(graph), "x() a(x ^x) b(a) ");
  EXPECT_TRUE(HasNodeAttr(graph.FindNodeId(2)->def(), "shape"));
}

TEST(Import, LeavesTheGraphAloneOnFailure) {
  const std::pair<std::string, StatusCode> cases[] = {
      {"node { name: 'n' op: 'Nope' }", StatusCode::kNotFound},
      {"node { name: 'n' op: 'Placeholder' }", StatusCode::kInvalidArgument},
      {"node { name: 'n' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_INT32 } } }",
       StatusCode::kInvalidArgument},
      {"node { name: 'n' op: 'Unpack' input: 'x' attr { key: 'num' value { i: 2000000000 } } " + kFloat + "}",
       StatusCode::kInvalidArgument},
      {"node { name: 'n' op: 'BatchFFT' input: 'x' } versions { producer: 100 }", StatusCode::kUnimplemented},
      {"versions { min_consumer: 99999 }", StatusCode::kInvalidArgument},
      {kX, StatusCode::kInvalidArgument},
      {Neg("n", "x:1"), StatusCode::kInvalidArgument},
      {Neg("n", "absent"), StatusCode::kInvalidArgument},
      {Neg("n", "^x", "input: 'x'"), StatusCode::kInvalidArgument},
      {Neg("a", "b") + Neg("b", "a"), StatusCode::kInvalidArgument},
      {Neg("bad name", "x"), StatusCode::kInvalidArgument},
      {Neg("n", "x", "attr { key: '_class' value { list { s: 'loc:@absent' } } }"), StatusCode::kInvalidArgument}};
  for (const auto& [text, code] : cases) {
    Graph graph;
    const GraphDef def = Parse(kX + text + " library { function { signature { name: 'f' } } }");
    EXPECT_EQ(ImportGraphDef({}, def, &graph, nullptr).code(), code) << text;
    EXPECT_EQ(graph.num_op_nodes() + graph.flib_def().num_functions(), 0) << text;
    EXPECT_EQ(graph.num_edges(), 1) << text;
  }
}

TEST(Import, FollowsItsOptions) {
  const GraphDef def =
      Parse(kX + Neg("a", "x") + Neg("b", "a", "attr { key: '_class' value { list { s: 'loc:@a' } } }"));
  Graph graph;
  ASSERT_EQ(ImportGraphDef({}, def, &graph, nullptr), OkStatus());
  EXPECT_EQ(ImportGraphDef({}, def, &graph, nullptr).code(), StatusCode::kInvalidArgument);
  ASSERT_EQ(ImportGraphDef({.uniquify_names = true}, def, &graph, nullptr), OkStatus());
  ImportGraphDefResults results;
  const ImportGraphDefOptions options = {.prefix = "a",
                                         .uniquify_prefix = true,
                                         .input_map = {{{"x", 0}, {"b", 0}}, {{"absent", 1}, {"b", 0}}},
                                         .skip_mapped_nodes = true,
                                         .control_dependencies = {"x_1"},
                                         .return_tensors = {{"x", 0}, {"b", 0}},
                                         .default_device = "/cpu:0"};
  ASSERT_EQ(ImportGraphDef(options, def, &graph, nullptr, &results), OkStatus());
  EXPECT_EQ(Listing(graph), "x() a(x) b(a) x_1() a_1(x_1) b_1(a_1) a_2/a(b ^x_1) a_2/b(a_2/a) ");
  EXPECT_EQ(results.return_tensors[0].first->name(), "b");
  EXPECT_EQ(results.return_tensors[1].first->attrs().DebugString(), "T=DT_FLOAT, _class=[\"loc:@a_2/a\"]");
  EXPECT_EQ(results.return_tensors[1].first->requested_device(), "/cpu:0");
  EXPECT_EQ(results.missing_unused_input_map_keys, std::vector<SafeTensorId>({{"absent", 1}}));
}

TEST(Import, DepthIsNoLimit) {
  constexpr int kDepth = 100000;
  GraphDef def;
  for (int i = kDepth; i > 0; --i) {
    NodeDef& node = *def.add_node();
    node.set_name(std::to_string(i));
    node.set_op("Neg");
    node.add_input(std::to_string(i - 1));
    AddNodeAttr("T", DT_INT32, &node);
  }
  ThrowIfError(NodeDefBuilder("0", "Const").Attr("dtype", DT_INT32).Attr("value", Vec({7})).Finalize(def.add_node()));
  Graph graph;
  ASSERT_EQ(ConvertGraphDefToGraph({}, std::move(def), &graph), OkStatus());
  std::vector<Node*> order;
  GetReversePostOrder(graph, &order);
  ASSERT_EQ(order.size(), kDepth + 3);
  ShapeRefiner shapes(graph);
  EXPECT_EQ(shapes.ShapeOf({order[kDepth + 1], 0}), Shape({1}));
  EXPECT_TRUE(Near(*shapes.ValueOf({order[kDepth + 1], 0}), Vec({7})));
}

TEST(Shapes, FollowPartlyKnownSizes) {
  TestGraph g;
  const std::string x = g.Placeholder(DT_FLOAT, {-1, 4, 6});
  const std::string sizes = g.Op("Shape", {x});
  const auto size = [&](int axis) {
    return g.Op("StridedSlice", {sizes, g.Constant(Vec({axis})), g.Constant(Vec({axis + 1})), g.Constant(Vec({1}))},
                {{"shrink_axis_mask", 1}});
  };
  const std::string packed = g.Op("Pack", {std::vector{size(0), g.Op("Mul", {size(1), size(2)})}});
  EXPECT_EQ(g.ShapeOf(g.Op("Fill", {packed, g.Constant(Tensor(1.f))})), Shape({-1, 24}));
  const std::string fed = g.Op("PlaceholderWithDefault", {g.Constant(Vec({2, 3}))}, {{"shape", Shape({2})}});
  EXPECT_EQ(g.ShapeOf(g.Op("Fill", {fed, g.Constant(Tensor(1.f))})), Shape({-1, -1}));
}

TEST(Shapes, OfImportedNodesComeWhenAskedFor) {
  Graph graph;
  const std::string huge = R"(node { name: 'huge' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } } attr {
      key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1 tensor_shape { dim { size: 100000000000 } } } } } })";
  const std::string noted = "attr { key: '_output_shapes' value { list { shape { dim { size: 5 } } } } }";
  ThrowIfError(ImportGraphDef({}, Parse(kX + Neg("a", "x", noted) + Neg("b", "a") + huge), &graph, nullptr));
  const auto nodes = graph.BuildNodeNameIndex();
  ShapeRefiner shapes(graph);
  EXPECT_EQ(shapes.ShapeOf({nodes.at("b"), 0}), Shape({5}));
  EXPECT_EQ(shapes.ShapeOf({nodes.at("huge"), 0}), Shape({100000000000}));
  EXPECT_FALSE(shapes.ValueOf({nodes.at("huge"), 0}));
  shapes.SetShape({nodes.at("x"), 0}, {-1});
  EXPECT_EQ(shapes.ShapeOf({nodes.at("x"), 0}), Shape({-1}));
  EXPECT_THROW(shapes.SetShape({nodes.at("x"), 0}, {5, 1}), StatusError);
}

}  // namespace
}  // namespace runnel::test
