#include "api/c/graph.h"

#include <algorithm>

#include "graph/graph_export.h"

using namespace runnel;
using namespace runnel::capi;

Node* TF_Graph::Find(std::string_view name) {
  const auto has_name = [&](int id, std::string_view text) {
    const Node* node = graph.FindNodeId(id);
    return node != nullptr && node->name() == text;
  };
  by_name_.Reserve(graph.num_node_ids());
  for (; indexed_ids_ < graph.num_node_ids(); ++indexed_ids_) {
    if (const Node* node = graph.FindNodeId(indexed_ids_)) by_name_.Insert(node->name(), indexed_ids_, has_name);
  }
  return graph.FindNodeId(by_name_.Find(name, has_name));
}

Node& TF_Graph::NodeOf(const TF_Operation* operation) const {
  Node& node = capi::NodeOf(operation);
  Require(node.graph() == &graph, "the operation '{}' belongs to another graph", node.name());
  return node;
}

OutputTensor TF_Graph::OutputOf(TF_Output output) const {
  Node& node = NodeOf(output.oper);
  ThrowIfError(graph.IsValidOutputTensor(&node, output.index));
  return {&node, output.index};
}

void TF_Graph::RemoveFrom(int id) {
  for (int last = graph.num_node_ids() - 1; last >= id; --last) graph.RemoveNode(graph.FindNodeId(last));
}

std::shared_ptr<const Graph> TF_Graph::Share() const { return {self.lock(), &graph}; }

TF_Graph* TF_NewGraph() {
  return Guard(nullptr, [] {
    const auto graph = std::make_shared<TF_Graph>();
    graph->self = graph->owner = graph;
    return graph.get();
  });
}

void TF_DeleteGraph(TF_Graph* graph) {
  if (graph != nullptr) std::shared_ptr<TF_Graph>().swap(graph->owner);
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name) {
  return WithGraph(graph, nullptr, [&] { return ToC(graph->Find(Text(oper_name, "the name"))); });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos) {
  return WithGraph(graph, nullptr, [&]() -> TF_Operation* {
    // The position is the id of the last operation given. The source and the sink come first, and are none.
    for (size_t id = std::max<size_t>(Given(pos, "the position") + 1, 2); id < graph->graph.num_node_ids(); ++id) {
      *pos = id;
      if (Node* node = graph->graph.FindNodeId(static_cast<int>(id))) return ToC(node);
    }
    return nullptr;
  });
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status) {
  WithGraph(graph, status, [&] { Fill(output_graph_def, *BorrowedGraphDef(graph->graph)); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def, TF_Status* status) {
  WithGraph(graph, status, [&] {
    const OpDef* op_def = nullptr;
    ThrowIfError(graph->graph.op_registry()->LookUpOpDef(Text(op_name, "the op's name"), &op_def));
    Fill(output_op_def, *op_def);
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status) {
  WithGraph(graph, status, [&] { Fill(output_version_def, graph->graph.versions()); });
}
