// Messages on their way into text and out of it.

#include <gmock/gmock.h>

#include "base/error.h"
#include "formats/assets.h"
#include "formats/proto_io.h"
#include "runnel/proto/saved_model.pb.h"

namespace runnel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string ErrorOf(FunctionRef<void()> body) { return std::string(Catch(body).message()); }

TEST(TextProto, AMisspeltFieldIsRefusedWithItsLine) {
  GraphDef def;
  const auto error_in = [&](std::string_view text) { return ErrorOf([&] { ParseTextProto(text, def, "g.pbtxt"); }); };
  EXPECT_THAT(error_in("node {\n  attr { key: 'value' value {\n tensor { float_vals: 3 } } } }"),
              AllOf(HasSubstr("g.pbtxt:3:"), HasSubstr("float_vals")));
  EXPECT_THAT(error_in("node {}\nnodes { name: 'a' }"), AllOf(HasSubstr("g.pbtxt:2:"), HasSubstr("nodes")));
  EXPECT_THAT(error_in("node { [some.extension] {} }"), HasSubstr("some.extension"));
}

TEST(TextProto, ACommentEndsWithItsLine) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    GraphDef def;
    ParseTextProto(Format("node {{}}{0}# The second.{0}node {{}}{0}", end), def, "g.pbtxt");
    EXPECT_EQ(def.node_size(), 2);
  }
}

TEST(TextProto, AnAnyOfAnUnknownTypeIsRefused) {
  MetaGraphDef def;
  EXPECT_THAT(ErrorOf([&] {
                ParseTextProto("meta_info_def { any_info { [type.googleapis.com/my.Notes] { a: 1 } } }", def, "m");
              }),
              HasSubstr("my.Notes"));
}

TEST(TextProto, AModelComesBackWhole) {
  SavedModel model;
  ParseTextProto(R"(meta_graphs {
      graph_def { debug_info { files: "train.py" frames_by_id { key: 7 value { line: 0 } } } }
      collection_def { key: "saved_model_assets" value { any_list { value {
        [type.googleapis.com/tensorflow.AssetFileDef] { filename: "words.txt" } } } } }
      object_graph_def { nodes { captured_tensor { name: "t" } serialized_user_proto { value: "\377" } } } })",
                 model, "first");
  SavedModel again;
  ParseTextProto(PrintTextProto(model, "second"), again, "second");
  EXPECT_EQ(Serialize(again), Serialize(model));
  EXPECT_EQ(AssetsOf(again.meta_graphs(0)).at(0).filename(), "words.txt");
  EXPECT_TRUE(again.meta_graphs(0).graph_def().debug_info().frames_by_id().at(7).has_line());
}

TEST(TextProto, AFieldWithoutANameIsNeverDropped) {
  GraphDef def;
  def.add_node();
  ASSERT_TRUE(MergeBinaryProto("\xf8\x01\x05", (*def.add_node()->mutable_attr())["a"]));
  EXPECT_THAT(ErrorOf([&] { PrintTextProto(def, "g.pb"); }), HasSubstr("node[1].attr[0].value.field 31"));
}

}  // namespace
}  // namespace runnel::test
