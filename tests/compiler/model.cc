#include "compiler/model.h"

#include "base/error.h"
#include "simd/isa.h"
#include "support/test_graph.h"

namespace runnel::test {

Name Model::Feed(const Tensor& value) {
  return feeds_
      .emplace_back(graph_.Placeholder(value.dtype(), declares_shapes_ ? Shape(value.shape()) : Shape()), value)
      .first;
}

Name Model::Enter(const Name& value, bool is_constant) {
  return graph_.Op("Enter", {value}, {{"frame_name", frame_}, {"is_constant", is_constant}});
}

Name Model::Op(std::string_view op, std::vector<OneOrList<Name>> inputs, const Attrs& attrs) {
  if (frame_.empty()) return graph_.Op(op, inputs, attrs);
  for (OneOrList<Name>& input : inputs) {
    for (Name& name : input.items) {
      if (!inside_.contains(name.substr(0, name.find(':')))) name = Enter(name, true);
    }
  }
  return *inside_.insert(graph_.Op(op, inputs, attrs)).first;
}

Names Model::Split(const Name& x, int parts) {
  const Name split = Op("Split", {Int(-1), x}, {{"num_split", parts}});
  Names outputs;
  for (int i = 0; i < parts; ++i) outputs.push_back(Format("{}:{}", split, i));
  return outputs;
}

Names Model::While(const Name& turns, Names initial, const std::function<Names(const Name&, const Names&)>& body) {
  frame_ = Format("loop{}", ++seed_);
  initial.push_back(Int(0));
  Names merges;
  for (const Name& value : initial)
    merges.push_back(*inside_.insert(graph_.Op("Merge", {Names(2, Enter(value, false))})).first);
  const Name again = Op("LoopCond", {Op("Less", {merges.back(), turns})});
  Names carried;
  Names exits;
  for (const Name& merge : merges) {
    const Name fork = Op("Switch", {merge, again});
    exits.push_back(Op("Exit", {fork}));
    carried.push_back(Op("Identity", {fork + ":1"}));
  }
  Names next = body(carried.back(), carried);
  next.push_back(Add(carried.back(), Int(1)));
  TestGraph::Impl& impl = graph_.impl();
  for (size_t i = 0; i < merges.size(); ++i) {
    Node* back = impl.Find(Op("NextIteration", {next[i]})).node;
    ThrowIfError(impl.graph->UpdateEdge(back, 0, impl.Find(merges[i]).node, 1));
  }
  frame_.clear();
  inside_.clear();
  exits.pop_back();
  return exits;
}

std::multiset<std::string> Model::Steps(const Names& fetches) {
  const std::vector<std::string> steps = graph_.impl().StepsOf(feeds_, fetches);
  return {steps.begin(), steps.end()};
}

Tensor Filled(const TensorShape& shape, float value) {
  Tensor filled(DT_FLOAT, shape);
  std::ranges::fill(filled.values<float>(), value);
  return filled;
}

Tensor With(const Tensor& floats, int64_t index, float value) {
  Tensor copy = DeepCopy(floats);
  copy.values<float>()[index] = value;
  return copy;
}

std::multiset<std::string> ExpectSameWithPasses(const std::function<Names(Model&)>& build) {
  Model plain({.optimize = false});
  const std::vector<Tensor> want = plain.Run(build(plain));
  std::multiset<std::string> steps;
  for (const simd::Isa isa : simd::SupportedIsas()) {
    const simd::ScopedIsa scoped(isa);
    Model alone({.threads = 1});
    Model shared({.threads = 3});
    const Names fetches = build(alone);
    const std::vector<Tensor> got = alone.Run(fetches);
    const std::vector<Tensor> threaded = shared.Run(build(shared));
    const std::vector<Tensor> again = alone.Run(fetches);
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(Near(got[i], want[i], 3e-5)) << "result " << i << " on " << IsaName(isa);
      EXPECT_TRUE(SameContents(got[i], threaded[i]) && SameContents(got[i], again[i]))
          << "result " << i << " on " << IsaName(isa);
    }
    steps = alone.Steps(fetches);
  }
  Model declared({.threads = 1}, true);
  const Names fetches = build(declared);
  const std::vector<Tensor> got = declared.Run(fetches);
  for (size_t i = 0; i < want.size(); ++i)
    EXPECT_TRUE(Near(got[i], want[i], 3e-5)) << "result " << i << " of declared sizes";
  return steps;
}

}  // namespace runnel::test
