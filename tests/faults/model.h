#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "support/c_session.h"

namespace runnel::test {

// Two variables that can be set to one number, saved and restored, and a layer that uses them.
struct Model {
  Model() {
    TestGraph g;
    const auto texts = [&](std::initializer_list<tstring> values) { return g.Constant(Vec<tstring>(values)); };
    level = g.Placeholder(DT_FLOAT, TensorShape());
    prefix = g.Placeholder(DT_STRING, TensorShape());
    x = g.Placeholder(DT_FLOAT, {-1, 4});
    std::vector<std::string> values;
    for (const TensorShape& shape : {TensorShape({4, 3}), TensorShape({3})}) {
      const std::string variable = g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", shape}});
      const std::string value = g.Op("Fill", {g.Constant(IntVector(shape.dim_sizes(), DT_INT32)), level});
      setters.push_back(g.Op("AssignVariableOp", {variable, value}));
      values.push_back(g.Op("ReadVariableOp", {variable}, {{"dtype", DT_FLOAT}}));
    }
    y = g.Op("Relu", {g.Op("BiasAdd", {g.Op("MatMul", {x, values[0]}), values[1]})});
    text = g.Op("AsString", {g.Op("Reshape", {y, g.Constant(Vec({1, 1, -1}))})}, {{"precision", 30}});

    const std::string names = texts({"weights", "bias"});
    const std::string slices = texts({"", ""});
    save = g.Op("SaveV2", {prefix, names, slices, values});
    // As Python's savers do: shards beside the checkpoint, which are then merged into it.
    std::vector<std::string> shards;
    std::vector<std::string> saves;
    for (const char* name : {"weights", "bias"}) {
      const std::string value = values[shards.size()];
      shards.push_back(g.Op("StringJoin", {std::vector{prefix, g.Constant(Tensor(Format("_temp/{}", name)))}}));
      saves.push_back(g.Op("SaveV2", {shards.back(), texts({name}), texts({""}), std::vector{value}}));
    }
    save_sharded = g.Op("MergeV2Checkpoints", {g.Op("Pack", {shards}), prefix}, {}, saves);
    stored = g.Op("RestoreV2", {prefix, names, slices}, {{"dtypes", std::vector{DT_FLOAT, DT_FLOAT}}});
    graph_def = SerializedGraph(g);
  }

  void Set(const CSession& session, float value) const { session.Run({{level, Tensor(value)}}, {}, setters); }
  // Tells which number the variables were set to.
  static Tensor Expected(float value) { return Make<float>({1, 3}, {5 * value, 5 * value, 5 * value}); }

  void Export(const CSession& session, const std::string& folder, const std::string& name = "serving_default") const {
    const RunnelKeyedOutput input{"x", session.Output(x)};
    const RunnelKeyedOutput output{"y", session.Output(y)};
    const RunnelSignature signature{name.c_str(), &input, 1, &output, 1};
    CheckedCall([&](TF_Status* status) { RunnelSaveModel(session.session(), folder.c_str(), &signature, 1, status); });
  }

  const Tensor ones = Make<float>({1, 4}, {1, 1, 1, 1});
  std::string graph_def, level, prefix, x, y, text, save, save_sharded, stored;
  std::vector<std::string> setters;
};

}  // namespace runnel::test
