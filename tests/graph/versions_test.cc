#include "formats/proto_io.h"
#include "ops/shape_refiner.h"
#include "runnel/graph.h"
#include "runnel/graph_import.h"
#include "support/c_session.h"

namespace runnel::test {
namespace {

GraphDef ScalarPlaceholder(const std::string& versions) {
  GraphDef def;
  ParseTextProto(versions + R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
                                      attr { key: "shape" value { shape {} } } })",
                 def, "the graph");
  return def;
}

TEST(Versions, AGraphWithoutThemIsOldHoweverItIsImported) {
  for (const auto& [versions, producer, rank] : {std::tuple("", 0, -1), {"versions { producer: 22 }", 22, 0}}) {
    const GraphDef def = ScalarPlaceholder(versions);
    Graph graphs[3];
    NodeNameIndex index;
    ASSERT_TRUE(ImportGraphDef({}, def, &graphs[0], nullptr).ok());
    ASSERT_TRUE(ConvertGraphDefToGraph({}, def, &graphs[1]).ok());
    ASSERT_TRUE(ExtendGraph({}, def, &graphs[2], &index).ok());
    for (const Graph& graph : graphs) {
      EXPECT_EQ(graph.versions().producer(), producer);
      EXPECT_EQ(ShapeRefiner(graph).ShapeOf({*graph.op_nodes().begin(), 0}).dims(), rank);
    }
  }
}

TEST(Versions, AnOldGraphLeavesEarlierScalarsAlone) {
  const CSession session(Serialize(ScalarPlaceholder("versions { producer: 22 }")));
  const TF_Buffer nothing{"", 0, nullptr};
  CheckedCall([&](TF_Status* status) { TF_GraphImportGraphDef(session.graph(), &nothing, nullptr, status); });
  CheckedCall(
      [&](TF_Status* status) { EXPECT_EQ(TF_GraphGetTensorNumDims(session.graph(), session.Output("x"), status), 0); });
}

}  // namespace
}  // namespace runnel::test
