#include "graph/constant_loan.h"

#include <functional>

#include "runnel/graph.h"
#include "runnel/node_builder.h"
#include "support/c_session.h"

namespace runnel::test {
namespace {

class ConstantLoanTest : public testing::Test {
 protected:
  Node* Add(const Tensor& value) {
    TensorProto proto;
    value.AsProtoTensorContent(&proto);
    return NodeBuilder(graph->NewName("c"), "Const")
        .Attr("dtype", value.dtype())
        .Attr("value", proto)
        .Finalize(graph.get())
        .value();
  }
  static const TensorProto& Stored(const Node* node) { return node->def().attr().at("value").tensor(); }
  static Tensor Borrow(const Node* node) { return ConstantLoan::Borrow(*node, Stored(node)); }
  static bool IsLent(const Tensor& tensor, const Node* node) {
    return tensor.data() == Stored(node).tensor_content().data();
  }

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  const Tensor weights = Random(DT_FLOAT, {100, 100}, 1);
};

TEST_F(ConstantLoanTest, ReadsTheBytesWhereTheyLieThroughHarmlessEdits) {
  Node* node = Add(weights);
  const Tensor first = Borrow(node);
  node->set_name("renamed");
  node->set_requested_device("/cpu:0");
  node->AddAttr("_note", 1);
  EXPECT_TRUE(IsLent(first, node));
  EXPECT_TRUE(IsLent(Borrow(node), node));
  EXPECT_TRUE(Near(first, weights, 0));
}

TEST_F(ConstantLoanTest, TensorsKeepTheirValuesWhateverBecomesOfTheNode) {
  const std::function<void(Node*)> changes[] = {
      [](Node* node) { node->AddAttr("value", Random(DT_FLOAT, {100, 100}, 2)); },
      [](Node* node) { node->ClearAttr("value"); },
      [&](Node* node) {
        std::string& bytes =
            *node->mutable_def()->mutable_attr()->at("value").mutable_tensor()->mutable_tensor_content();
        EXPECT_TRUE(bytes == weights.tensor_data());
        std::ranges::fill(bytes, 0);
      },
      [&](Node* node) { graph->RemoveNode(node); }, [&](Node*) { graph = std::make_unique<Graph>(); }};
  for (const auto& change : changes) {
    Node* node = Add(weights);
    const Tensor borrowed = Borrow(node);
    change(node);
    Add(Random(DT_FLOAT, {100, 100}, 3));  // Likely to reuse what was freed.
    EXPECT_TRUE(Near(borrowed, weights, 0));
  }
}

TEST_F(ConstantLoanTest, CopiesWhatACallerMayStillWriteAndWhatNeedsConverting) {
  Node* exposed = Add(weights);
  exposed->mutable_def();
  EXPECT_FALSE(IsLent(Borrow(exposed), exposed));
  const Node* flags = Add(CastTo(Random(DT_FLOAT, {40000}, 4), DT_BOOL));
  EXPECT_FALSE(IsLent(Borrow(flags), flags));
}

TEST_F(ConstantLoanTest, NeitherUpdatesNorCallersChangeTheGraph) {
  TestGraph built;
  const std::string constant = built.Constant(weights);
  const Attrs like = {{"dtype", DT_FLOAT}, {"shape", PartialTensorShape(weights.shape())}};
  const std::string resource = built.Op("VarHandleOp", {}, like);
  const std::string reference = built.Op("VariableV2", {}, like);
  const std::vector<std::string> updates = {
      built.Op("AssignAddVariableOp", {resource, constant}, {}, {built.Op("AssignVariableOp", {resource, constant})}),
      built.Op("AssignAdd", {built.Op("Assign", {reference, constant}), constant})};
  const CSession session(SerializedGraph(built));
  const auto exported = [&] {
    const std::unique_ptr<TF_Buffer, void (*)(TF_Buffer*)> buffer(TF_NewBuffer(), TF_DeleteBuffer);
    CheckedCall([&](TF_Status* status) { TF_GraphToGraphDef(session.graph(), buffer.get(), status); });
    return std::string(static_cast<const char*>(buffer->data), buffer->length);
  };
  const std::string before = exported();

  session.Run({}, {}, updates);
  const TF_Output output = session.Output(constant);
  TF_Tensor* fetched = nullptr;
  CheckedCall([&](TF_Status* status) {
    TF_SessionRun(session.session(), nullptr, nullptr, nullptr, 0, &output, &fetched, 1, nullptr, 0, nullptr, status);
  });
  std::fill_n(static_cast<char*>(TF_TensorData(fetched)), TF_TensorByteSize(fetched), 0);
  TF_DeleteTensor(fetched);

  EXPECT_TRUE(Near(session.Fetch(constant), weights, 0));
  EXPECT_TRUE(exported() == before);
}

}  // namespace
}  // namespace runnel::test
