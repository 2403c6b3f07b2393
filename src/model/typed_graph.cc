#include "model/typed_graph.h"

#include "base/error.h"
#include "model/node_defs.h"
#include "ops/shape_refiner.h"
#include "runnel/tensor_id.h"

namespace runnel {

TypedGraph::TypedGraph(const GraphDef& def) : def_(def) {}
TypedGraph::~TypedGraph() = default;

void TypedGraph::Import() {
  if (imported_) return;
  graph_ = std::make_shared<Graph>();
  imported_ = ConvertGraphDefToGraph({.allow_internal_ops = true}, def_, graph_.get());
  nodes_ = graph_->BuildNodeNameIndex();
  shapes_ = std::make_unique<ShapeRefiner>(*graph_);
  if (!imported_->ok()) defs_.emplace(def_.node());
}

const std::shared_ptr<Graph>& TypedGraph::graph() {
  Import();
  ThrowIfError(*imported_);
  return graph_;
}

int TypedGraph::CountOutputs(const std::string& node) {
  Import();
  const auto found = nodes_.find(node);
  return found != nodes_.end() ? found->second->num_outputs() : 1;
}

TensorSpec TypedGraph::Describe(std::string_view tensor) {
  Import();
  const TensorId id = ParseTensorName(tensor);
  TensorSpec spec{.name = std::string(tensor), .tensor = id.ToString()};
  if (const auto found = nodes_.find(std::string(id.node())); found != nodes_.end()) {
    spec.dtype = BaseType(found->second->output_type(id.index()));
    if (spec.dtype != DT_INVALID) spec.shape = shapes_->ShapeOf({found->second, id.index()});
  } else if (const NodeDef* node = defs_ ? defs_->Find(tensor) : nullptr) {
    spec.dtype = AttrOf(*node, "dtype").type();
    if (AttrOf(*node, "shape").has_shape()) spec.shape = AttrOf(*node, "shape").shape();
    if (node->op() == "Const") spec.shape = AttrOf(*node, "value").tensor().tensor_shape();
  }
  return spec;
}

}  // namespace runnel
