// Changing operations that are already in a graph.

#include <utility>
#include <vector>

#include "api/c/graph.h"
#include "ops/shape_refiner.h"

using namespace runnel;
using namespace runnel::capi;

void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst, TF_Status* status) {
  WithGraph(graph, status, [&] {
    const OutputTensor source = graph->OutputOf(new_src);
    Node& reader = graph->NodeOf(dst.oper);
    ThrowIfError(graph->graph.IsValidInputTensor(&reader, dst.index));
    const DataType type = source.node->output_type(source.index);
    Require(TypesCompatible(reader.input_type(dst.index), type), "input {} of '{}' takes {}, but '{}' gives {}",
            dst.index, reader.name(), reader.input_type(dst.index), source.node->name(), type);
    if (const Edge* old = reader.FindInputEdge(dst.index)) {
      const Shape before = graph->shapes().ShapeOf({old->src(), old->src_output()});
      const Shape after = graph->shapes().ShapeOf(source);
      Require(before.IsCompatibleWith(after), "Cannot update edge, incompatible shapes: {} and {}", after, before);
    }
    ThrowIfError(graph->graph.UpdateEdge(source.node, source.index, &reader, dst.index));
  });
}

void TF_AddWhileInputHack(TF_Graph* graph, TF_Output new_src, TF_Operation* dst, TF_Status* status) {
  WithGraph(graph, status, [&] {
    const OutputTensor source = graph->OutputOf(new_src);
    ThrowIfError(graph->graph.AddWhileInputHack(source.node, source.index, &graph->NodeOf(dst)));
  });
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* op, TF_Operation* input) {
  WithGraph(graph, nullptr, [&] { graph->graph.AddControlEdge(&graph->NodeOf(input), &graph->NodeOf(op)); });
}

void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* op) {
  WithGraph(graph, nullptr, [&] {
    const EdgeSet& edges = graph->NodeOf(op).in_edges();
    for (const Edge* edge : std::vector(edges.begin(), edges.end())) {
      if (edge->IsControlEdge() && edge->src()->IsOp()) graph->graph.RemoveControlEdge(edge);
    }
  });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Buffer* attr_value_proto,
                TF_Status* status) {
  WithGraph(graph, status, [&] {
    AttrValue value;
    Parse(Bytes(attr_value_proto, "the value"), value);
    graph->NodeOf(op).AddAttr(Text(attr_name, "the attribute's name"), value);
  });
}

void TF_ClearAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Status* status) {
  WithGraph(graph, status, [&] { graph->NodeOf(op).ClearAttr(Text(attr_name, "the attribute's name")); });
}

void TF_SetFullType(TF_Graph* graph, TF_Operation* op, const TF_Buffer* full_type_proto) {
  WithGraph(graph, nullptr, [&] {
    FullTypeDef type;
    Parse(Bytes(full_type_proto, "the type"), type);
    *graph->NodeOf(op).mutable_def()->mutable_experimental_type() = std::move(type);
  });
}

void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* op, const char* device) {
  WithGraph(graph, nullptr, [&] { graph->NodeOf(op).set_requested_device(std::string(TextOrEmpty(device))); });
}
