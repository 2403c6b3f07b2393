// A C++ program uses the system's protobuf on messages whose own code, in the library, uses Runnel's copy.

#include <google/protobuf/any.pb.h>
#include <google/protobuf/arena.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include "runnel/graph.h"
#include "runnel/graph_import.h"
#include "runnel/proto/graph.pb.h"
#include "tensorflow/c/c_api.h"

namespace runnel {
namespace {

namespace pb = google::protobuf;

GraphDef FromText() {
  GraphDef def;
  EXPECT_TRUE(pb::TextFormat::ParseFromString(
      R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
                attr { key: "shape" value { shape { dim { size: 2 } } } } }
         node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } })",
      &def));
  return def;
}

bool Same(const pb::Message& a, const pb::Message& b) { return pb::util::MessageDifferencer::Equals(a, b); }

TEST(Messages, PassThroughTextJsonAnyAndTheWire) {
  const GraphDef def = FromText();
  ASSERT_EQ(def.node(0).attr().at("shape").shape().dim(0).size(), 2);
  GraphDef from_text;
  GraphDef from_json;
  GraphDef from_any;
  GraphDef from_wire;
  std::string text;
  std::string json;
  pb::Any any;
  any.PackFrom(def);
  EXPECT_TRUE(pb::TextFormat::PrintToString(def, &text) && pb::TextFormat::ParseFromString(text, &from_text));
  EXPECT_TRUE(pb::util::MessageToJsonString(def, &json).ok() && pb::util::JsonStringToMessage(json, &from_json).ok());
  EXPECT_TRUE(any.UnpackTo(&from_any));
  EXPECT_TRUE(from_wire.ParseFromString(def.SerializeAsString()));
  for (const GraphDef* copy : {&from_text, &from_json, &from_any, &from_wire}) EXPECT_TRUE(Same(*copy, def));
  EXPECT_FALSE(Same(GraphDef(), def));
}

TEST(Messages, MadeOnOneSideCanBeChangedAndFreedOnTheOther) {
  Graph graph;
  ASSERT_TRUE(ImportGraphDef({}, FromText(), &graph, nullptr).ok());
  GraphDef def = graph.ToGraphDefDebug();
  NodeDef& added = *def.add_node();
  added.set_name("a_name_too_long_to_fit_into_the_string_itself");
  added.set_op("NoOp");
  for (int i = 0; i < 100; ++i) (*added.mutable_attr())["_" + std::to_string(i)].set_i(i);
  added.GetReflection()->SetString(&added, NodeDef::descriptor()->FindFieldByName("device"), "/cpu:0");
  def.mutable_node(1)->mutable_device()->append("/cpu:0");

  Graph again;
  ASSERT_TRUE(ImportGraphDef({}, def, &again, nullptr).ok());
  again.ToGraphDef(&def);
  EXPECT_EQ(def.node_size(), 3);
  for (const NodeDef& node : def.node()) {
    EXPECT_EQ(node.device().empty(), node.name() == "x");
    EXPECT_TRUE(node.op() != "NoOp" || node.attr().at("_99").i() == 99);
  }
  EXPECT_EQ(NodeDef().device(), "");
}

// Were the library to make arenas too, the two copies would give them the same numbers and mix up their blocks.
TEST(Messages, LiveInTheProgramsArenas) {
  Graph graph;
  ASSERT_TRUE(ImportGraphDef({}, FromText(), &graph, nullptr).ok());
  const GraphDef expected = graph.ToGraphDefDebug();
  for (int round = 0; round < 10; ++round) {
    pb::Arena arena;
    GraphDef* def = GraphDef::default_instance().New(&arena);
    graph.ToGraphDef(def);

    TF_Graph* empty = TF_NewGraph();
    TF_Buffer* buffer = TF_NewBuffer();
    TF_Status* status = TF_NewStatus();
    TF_GraphToGraphDef(empty, buffer, status);
    EXPECT_EQ(TF_GetCode(status), TF_OK);
    TF_DeleteStatus(status);
    TF_DeleteBuffer(buffer);
    TF_DeleteGraph(empty);

    graph.ToGraphDef(def);
    EXPECT_TRUE(Same(*def, expected));
  }
}

}  // namespace
}  // namespace runnel
