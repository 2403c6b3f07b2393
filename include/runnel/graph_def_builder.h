#ifndef RUNNEL_GRAPH_DEF_BUILDER_H_
#define RUNNEL_GRAPH_DEF_BUILDER_H_

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runnel/node_builder.h"

namespace tensorflow {

// Builds a graph from op names: `ops::UnaryOp("Neg", x, builder.opts().WithName("minus"))`. The first error is kept,
// and every node after it is null.
class GraphDefBuilder {
 public:
  // What to add to a node. The With methods return changed copies.
  class Options {
   public:
    // Both must outlive the options. With no status, an error is printed and aborts the program.
    Options(Graph* graph, Status* status) : graph_(graph), status_(status) {}

    RUNNEL_TAGGED Options WithName(std::string_view name) const;
    RUNNEL_TAGGED Options WithDevice(std::string_view device) const;
    Options WithControlInput(Node* input) const { return WithControlInputs({input}); }
    RUNNEL_TAGGED Options WithControlInputs(Span<Node* const> inputs) const;
    // Takes whatever SetAttrValue does.
    template <typename T>
    Options WithAttr(std::string_view name, T&& value) const {
      return WithAttrValue(name, MakeAttrValue(std::forward<T>(value)));
    }
    template <typename T>
    Options WithAttr(std::string_view name, std::initializer_list<T> values) const {
      return WithAttrValue(name, MakeAttrValue(values));
    }

    bool HaveError() const { return status_ != nullptr && !status_->ok(); }
    // "OK", or the error's message.
    std::string StatusToString() const { return HaveError() ? std::string(status_->message()) : "OK"; }
    // The name given to WithName, or else a new one.
    RUNNEL_TAGGED std::string GetNameForOp(std::string_view op) const;
    // Adds the device, control inputs and attributes, then the node. Null on failure.
    RUNNEL_TAGGED Node* FinalizeBuilder(NodeBuilder* builder) const;
    RUNNEL_TAGGED void UpdateStatus(const Status& status) const;
    const OpRegistryInterface* op_registry() const { return graph_->op_registry(); }

   private:
    RUNNEL_TAGGED Options WithAttrValue(std::string_view name, AttrValue value) const;

    Graph* graph_;
    Status* status_;
    std::string name_;
    std::string device_;
    std::vector<Node*> control_inputs_;
    // Shared, since a value may be a large tensor.
    std::vector<std::shared_ptr<const std::pair<std::string, AttrValue>>> attrs_;
  };

  enum TestFailImmediatelyType { kFailImmediately };

  explicit GraphDefBuilder(const OpRegistryInterface* ops = OpRegistry::Global())
      : graph_(ops), options_(&graph_, &status_) {}
  explicit GraphDefBuilder(TestFailImmediatelyType, const OpRegistryInterface* ops = OpRegistry::Global())
      : graph_(ops), options_(&graph_, nullptr) {}

  const Options& opts() const { return options_; }
  RUNNEL_TAGGED Status ToGraphDef(GraphDef* def) const;
  Status AddFunctionLibrary(const FunctionDefLibrary& library) { return graph_.AddFunctionLibrary(library); }
  bool HasFunction(const std::string& name) const { return graph_.flib_def().Contains(name); }

 private:
  Graph graph_;
  Status status_;
  Options options_;
};

RUNNEL_TAGGED Status GraphDefBuilderToGraph(const GraphDefBuilder& builder, Graph* graph);

namespace ops {

using NodeOut = NodeBuilder::NodeOut;

// Each adds an op that takes that many single inputs.
RUNNEL_TAGGED Node* SourceOp(const std::string& op, const GraphDefBuilder::Options& options);
RUNNEL_TAGGED Node* UnaryOp(const std::string& op, const NodeOut& a, const GraphDefBuilder::Options& options);
RUNNEL_TAGGED Node* BinaryOp(const std::string& op, const NodeOut& a, const NodeOut& b,
                             const GraphDefBuilder::Options& options);
RUNNEL_TAGGED Node* TernaryOp(const std::string& op, const NodeOut& a, const NodeOut& b, const NodeOut& c,
                              const GraphDefBuilder::Options& options);

}  // namespace ops
}  // namespace tensorflow

#endif  // RUNNEL_GRAPH_DEF_BUILDER_H_
