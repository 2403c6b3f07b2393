#include "gradients/check.h"

#include <utility>

#include "base/error.h"
#include "gradients/function_graph.h"
#include "gradients/gradients.h"
#include "graph/while_loop.h"
#include "runnel/graph_algorithms.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

bool IsNumeric(DataType type) { return DataTypeIsFloating(type) || DataTypeIsComplex(type); }

// Complex numbers count as two reals, which is also how their gradients are defined.
Tensor Widened(const Tensor& tensor) {
  return DeepCopy(CastTo(tensor, DataTypeIsComplex(tensor.dtype()) ? DT_COMPLEX128 : DT_DOUBLE));
}
Span<double> RealsOf(const Tensor& wide) { return {wide.base<double>(), ByteSize(wide) / sizeof(double)}; }

double Dot(const Tensor& a, const Tensor& b) {
  const Tensor wide_a = Widened(a);
  const Tensor wide_b = Widened(b);
  Require(a.IsSameSize(b), "an output changed its shape from {} to {}", a.shape(), b.shape());
  double sum = 0;
  for (size_t i = 0; i < RealsOf(wide_a).size(); ++i) sum += RealsOf(wide_a)[i] * RealsOf(wide_b)[i];
  return sum;
}

Names NamesOf(Span<const OutputTensor> tensors) {
  Names names;
  for (const OutputTensor& tensor : tensors)
    names.push_back(tensor.node != nullptr ? OutputOf(tensor.node->name(), tensor.index) : "");
  return names;
}

bool IsDouble(DataType type) { return type == DT_DOUBLE || type == DT_COMPLEX128; }

}  // namespace

std::string Problem::Fixed(const Tensor& value) {
  return inputs_.emplace_back(Input{Placeholder(value.dtype(), value.shape()), value}).placeholder;
}

std::string Problem::Varying(const Tensor& value) {
  const std::string placeholder = Fixed(value);
  return inputs_.back().x = placeholder;
}

std::string Problem::Variable(const Tensor& value, bool is_resource) {
  const std::string fed = Fixed(value);
  const std::string variable = Op(is_resource ? "VarHandleOp" : "VariableV2", {},
                                  {{"dtype", value.dtype()}, {"shape", value.shape()}, {"shared_name", fed}});
  initializers_.push_back(Op(is_resource ? "AssignVariableOp" : "Assign", {variable, fed}));
  return inputs_.back().x = variable;
}

void Problem::AllowRemoved(const std::string& op) {
  const OpDef& signature = *OpRegistry::Global()->FindOpDef(op);
  if (!signature.has_deprecation()) return;
  VersionDef old;
  old.set_producer(signature.deprecation().version() - 1);
  impl().graph->set_versions(old);
}

Names Problem::Outputs(const std::string& node) {
  Names outputs;
  for (int i = 0; i < impl().Find(node).node->num_outputs(); ++i) outputs.push_back(OutputOf(node, i));
  return outputs;
}

Names Problem::Xs() const {
  Names xs;
  for (const Input& input : inputs_) {
    if (!input.x.empty()) xs.push_back(input.x);
  }
  return xs;
}

std::vector<OutputTensor> Problem::Find(const Names& names) {
  std::vector<OutputTensor> tensors;
  for (const std::string& name : names) tensors.push_back(impl().Find(name));
  return tensors;
}

Names Problem::Gradients(const Names& ys, const Names& xs, const Names& seeds) {
  Graph& graph = *impl().graph;
  return NamesOf(AddGradients(graph, {Find(ys), Find(xs), Find(seeds), UnusedPrefix(graph, "gradients")}));
}

Names Problem::Gradients(const Names& ys) { return Gradients(ys, Xs()); }

FunctionAttr Problem::Function(const std::vector<DataType>& arguments,
                               const std::function<Names(Problem&, const Names&)>& build) {
  Problem body;
  Names placeholders;
  for (const DataType type : arguments) placeholders.push_back(body.Placeholder(type));
  const std::vector<OutputTensor> results = body.Find(build(body, placeholders));
  const Graph& source = *body.impl().graph;
  FunctionLibraryDefinition& library = *impl().graph->mutable_flib_def();
  ThrowIfError(library.AddLibrary(source.flib_def()));

  gradients::FunctionGraph function(library);
  std::vector<Node*> copies(source.num_node_ids());
  for (const OutputTensor& x : body.Find(placeholders))
    copies[x.node->id()] = function.AddArgument(x.node->output_type(0)).node;
  for (const Node* node : source.op_nodes()) {
    if (copies[node->id()] == nullptr)
      copies[node->id()] = gradients::AddConnectedNode(function.graph(), node->def(), {});
  }
  for (const Edge* edge : source.edges()) {
    function.graph().AddEdge(copies[edge->src()->id()], edge->src_output(), copies[edge->dst()->id()],
                             edge->dst_input());
  }
  for (const OutputTensor& result : results) function.AddResult({copies[result.node->id()], result.index});
  static int count = 0;
  return {function.Store(Format("f{}", count++)).name()};
}

Names Problem::Loop(const Names& inputs, const std::function<std::string(const Names&)>& condition,
                    const std::function<Names(const Names&)>& body) {
  Graph& graph = *impl().graph;
  const WhileLoopSpec spec = {
      .frame_name = frames_.emplace_back(graph.NewName("loop")),
      .inputs = Find(inputs),
      .condition = [&](const auto& variables, Node* /*pivot*/) { return impl().Find(condition(NamesOf(variables))); },
      .body = [&](const auto& variables, Node* /*pivot*/) { return Find(body(NamesOf(variables))); },
      .name_for = [&](std::string_view op) { return graph.NewName(op); }};
  const WhileLoopNodes loop = AddWhileLoop(graph, spec);
  frames_.pop_back();
  return NamesOf(loop.outputs);
}

std::string Problem::Invariant(const std::string& outer) {
  return Op("Enter", {outer}, {{"frame_name", frames_.back()}, {"is_constant", true}});
}

std::vector<Tensor> Problem::Evaluate(const Names& fetches) {
  std::vector<std::pair<std::string, Tensor>> feeds;
  for (const Input& input : inputs_) feeds.emplace_back(input.placeholder, input.value);
  if (!initializers_.empty()) Run(feeds, {}, initializers_);
  return Run(feeds, fetches);
}

void Problem::Check(const Names& outputs) {
  Names ys;
  std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(ys),
               [&](const std::string& y) { return !y.empty() && IsNumeric(gradients::TypeOf(impl().Find(y))); });
  ASSERT_FALSE(ys.empty() || Xs().empty()) << "there is nothing to check";
  std::vector<Tensor> weights;
  Names seeds;
  bool is_double = true;
  for (const Tensor& y : Evaluate(ys)) {
    seeds.push_back(Constant(weights.emplace_back(Random(y.dtype(), y.shape(), 100 + weights.size()))));
    is_double = is_double && IsDouble(y.dtype());
  }
  const auto weighted_sum = [&] {
    double sum = 0;
    auto weight = weights.begin();
    for (const Tensor& y : Evaluate(ys)) sum += Dot(*weight++, y);
    return sum;
  };

  const Names found = Gradients(ys, Xs(), seeds);
  auto gradient = found.begin();
  for (Input& input : inputs_) {
    if (input.x.empty()) continue;
    const Tensor given = input.value;
    const bool is_precise = is_double && IsDouble(given.dtype());
    const double step = is_precise ? 1e-6 : 1.0 / 256;
    const Tensor moved = Widened(given);
    const Tensor slopes = Widened(given);
    for (size_t i = 0; i < RealsOf(moved).size(); ++i) {
      const auto sum_at = [&](double offset) {
        const double before = std::exchange(RealsOf(moved)[i], RealsOf(moved)[i] + offset);
        input.value = DeepCopy(CastTo(moved, given.dtype()));
        RealsOf(moved)[i] = before;
        return weighted_sum();
      };
      RealsOf(slopes)[i] = (sum_at(step) - sum_at(-step)) / (2 * step);
    }
    input.value = given;
    const Tensor got = gradient->empty() ? Zeros(given.dtype(), given.shape()) : Evaluate({*gradient})[0];
    EXPECT_EQ(got.dtype(), given.dtype());
    EXPECT_TRUE(Near(Widened(got), slopes, is_precise ? 1e-6 : 5e-3))
        << "for checked input " << gradient - found.begin() << (gradient->empty() ? ", which got no gradient" : "");
    ++gradient;
  }
}

std::set<std::string, std::less<>> Problem::OpsBefore(const Names& ys) {
  const auto nodes_of = [&](const Names& names) {
    std::vector<const Node*> nodes;
    for (const std::string& name : names) {
      if (!name.empty()) nodes.push_back(impl().Find(name).node);
    }
    return nodes;
  };
  std::set<const Node*> after_xs;
  DFSFrom(*impl().graph, nodes_of(Xs()), [&](Node* node) { after_xs.insert(node); }, {});
  std::set<std::string, std::less<>> ops;
  ReverseDFSFrom(*impl().graph, nodes_of(ys),
                 [&](Node* node) {
                   if (after_xs.contains(node)) ops.insert(node->type_string());
                 },
                 {});
  return ops;
}

}  // namespace runnel::test
