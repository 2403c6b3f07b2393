#include "graph/while_loop.h"

#include "base/error.h"

namespace runnel {

WhileLoopNodes AddWhileLoop(Graph& graph, const WhileLoopSpec& spec) {
  const size_t count = spec.inputs.size();
  Require(count > 0, "the loop '{}' needs at least one variable", spec.frame_name);
  Require(!spec.create_context || !graph.HasWhileContext(spec.frame_name), "the graph already has a loop named '{}'",
          spec.frame_name);
  const auto start = [&](std::string_view op) { return NodeBuilder(spec.name_for(op), op); };
  const auto add = [&](NodeBuilder& builder) {
    return spec.add_node ? spec.add_node(builder) : builder.Finalize(&graph).value();
  };

  std::vector<Node*> enters;
  for (const OutputTensor& input : spec.inputs)
    enters.push_back(add(start("Enter").Input(input).Attr("frame_name", spec.frame_name)));
  std::vector<std::string> next_names;
  std::vector<OutputTensor> merged;
  for (Node* enter : enters) {
    next_names.push_back(spec.name_for("NextIteration"));
    const NodeBuilder::NodeOut sources[] = {enter, {next_names.back(), 0, enter->output_type(0)}};
    merged.emplace_back(add(start("Merge").Input(sources)), 0);
  }

  const OutputTensor predicate = spec.condition(merged, merged[0].node);
  WhileLoopNodes loop;
  loop.condition = {add(start("LoopCond").Input(predicate)), 0};
  std::vector<OutputTensor> variables;
  for (const OutputTensor& value : merged)
    variables.emplace_back(add(start("Switch").Input(value).Input(loop.condition)), 1);

  // A control edge from the Switch itself would be live in the iteration that ends the loop too.
  Node* pivot = add(NodeBuilder(spec.name_for("LoopPivot"), "Identity").Input(variables[0]));
  const std::vector<OutputTensor> results = spec.body(variables, pivot);
  Require(results.size() == count, "the body of the loop '{}' gives {} values for {} variables", spec.frame_name,
          results.size(), count);
  std::vector<Node*> exits;
  for (size_t i = 0; i < count; ++i) {
    Node* next = add(NodeBuilder(next_names[i], "NextIteration").Input(results[i]));
    Require(next->output_type(0) == enters[i]->output_type(0),
            "the body of the loop '{}' turns variable {} from {} to {}", spec.frame_name, i, enters[i]->output_type(0),
            next->output_type(0));
    graph.AddEdge(next, 0, merged[i].node, 1);
  }
  for (const OutputTensor& variable : variables) {
    exits.push_back(add(start("Exit").Input(variable.node, 0)));
    loop.outputs.emplace_back(exits.back(), 0);
  }
  if (!spec.create_context) return loop;
  WhileContext* context = nullptr;
  ThrowIfError(graph.AddWhileContext(spec.frame_name, enters, exits, loop.condition, variables, results, &context));
  for (Node* exit : exits) exit->set_while_ctx(context);
  return loop;
}

}  // namespace runnel
