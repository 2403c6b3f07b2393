// Reading an operation's name, inputs, outputs and neighbours.

#include <algorithm>
#include <vector>

#include "api/c/graph.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

// Writes up to `room` of the chosen edges' items, in the order in which the edges were made. Returns how many there
// are.
template <class Item, class Choose, class Convert>
int Collect(const EdgeSet& edges, Item* items, int room, Choose choose, Convert convert) {
  if (items == nullptr || room <= 0) return static_cast<int>(std::ranges::count_if(edges, choose));
  std::vector<const Edge*> chosen;
  std::ranges::copy_if(edges, std::back_inserter(chosen), choose);
  std::ranges::sort(chosen, {}, &Edge::id);
  std::transform(chosen.begin(), chosen.begin() + std::min<size_t>(room, chosen.size()), items, convert);
  return static_cast<int>(chosen.size());
}

bool JoinsOpsByControl(const Edge* edge) { return edge->IsControlEdge() && edge->src()->IsOp() && edge->dst()->IsOp(); }

int ListLength(TF_Operation* oper, const char* arg_name, bool is_input) {
  const Node& node = NodeOf(oper);
  NameRangeMap ranges;
  ThrowIfError(
      NameRangesForNode(node.attrs(), node.op_def(), is_input ? &ranges : nullptr, is_input ? nullptr : &ranges));
  const auto found = ranges.find(Text(arg_name, "the argument's name"));
  Require(found != ranges.end(), "the operation '{}' has no {} named '{}'", node.name(), is_input ? "input" : "output",
          arg_name);
  return found->second.second - found->second.first;
}

}  // namespace

const char* TF_OperationName(TF_Operation* oper) { return oper != nullptr ? FromC(oper)->name().c_str() : nullptr; }

const char* TF_OperationOpType(TF_Operation* oper) {
  return oper != nullptr ? FromC(oper)->type_string().c_str() : nullptr;
}

const char* TF_OperationDevice(TF_Operation* oper) {
  return oper != nullptr ? FromC(oper)->requested_device().c_str() : nullptr;
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output_node_def, TF_Status* status) {
  Guard(status, [&] { Fill(output_node_def, NodeOf(oper).def()); });
}

int TF_OperationNumInputs(TF_Operation* oper) { return oper != nullptr ? FromC(oper)->num_inputs() : 0; }

int TF_OperationNumOutputs(TF_Operation* oper) { return oper != nullptr ? FromC(oper)->num_outputs() : 0; }

TF_DataType TF_OperationInputType(TF_Input oper_in) {
  return ToC(oper_in.oper != nullptr ? FromC(oper_in.oper)->input_type(oper_in.index) : DT_INVALID);
}

TF_DataType TF_OperationOutputType(TF_Output oper_out) {
  return ToC(oper_out.oper != nullptr ? FromC(oper_out.oper)->output_type(oper_out.index) : DT_INVALID);
}

TF_Output TF_OperationInput(TF_Input oper_in) {
  const Edge* edge =
      oper_in.oper != nullptr && oper_in.index >= 0 ? FromC(oper_in.oper)->FindInputEdge(oper_in.index) : nullptr;
  return edge != nullptr ? TF_Output{ToC(edge->src()), edge->src_output()} : TF_Output{nullptr, -1};
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs) {
  if (oper == nullptr || inputs == nullptr) return;
  for (const Edge* edge : FromC(oper)->in_edges()) {
    if (edge->IsControlEdge() || edge->dst_input() >= max_inputs) continue;
    inputs[edge->dst_input()] = {ToC(edge->src()), edge->src_output()};
  }
}

int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return Guard(status, [&] { return ListLength(oper, arg_name, true); }, -1);
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  return Guard(status, [&] { return ListLength(oper, arg_name, false); }, -1);
}

int TF_OperationOutputNumConsumers(TF_Output oper_out) { return TF_OperationOutputConsumers(oper_out, nullptr, 0); }

int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers, int max_consumers) {
  const auto reads = [&](const Edge* edge) { return !edge->IsControlEdge() && edge->src_output() == oper_out.index; };
  const auto reader = [](const Edge* edge) { return TF_Input{ToC(edge->dst()), edge->dst_input()}; };
  return Guard(nullptr,
               [&] { return Collect(NodeOf(oper_out.oper).out_edges(), consumers, max_consumers, reads, reader); });
}

int TF_OperationNumControlInputs(TF_Operation* oper) { return TF_OperationGetControlInputs(oper, nullptr, 0); }

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** control_inputs, int max_control_inputs) {
  return Guard(nullptr, [&] {
    return Collect(NodeOf(oper).in_edges(), control_inputs, max_control_inputs, JoinsOpsByControl,
                   [](const Edge* edge) { return ToC(edge->src()); });
  });
}

int TF_OperationNumControlOutputs(TF_Operation* oper) { return TF_OperationGetControlOutputs(oper, nullptr, 0); }

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** control_outputs, int max_control_outputs) {
  return Guard(nullptr, [&] {
    return Collect(NodeOf(oper).out_edges(), control_outputs, max_control_outputs, JoinsOpsByControl,
                   [](const Edge* edge) { return ToC(edge->dst()); });
  });
}
