#ifndef RUNNEL_SCOPE_H_
#define RUNNEL_SCOPE_H_

#include <memory>
#include <string>
#include <vector>

#include "runnel/graph_import.h"
#include "runnel/input.h"
#include "runnel/node_builder.h"
#include "runnel/str_cat.h"

namespace runnel {

struct CompositeOpScopes;

// Where ops are added, and with which name, device and control inputs. A scope never changes: its methods make others.
// All that come of one root share its graph and its first error, after which nothing more is built. Together they are
// for one thread at a time.
class RUNNEL_API Scope {
 public:
  static Scope NewRootScope();
  static Scope DisabledShapeInferenceScope();
  // Copying stands in for moving, so that no scope is ever empty.
  Scope(const Scope& other) = default;
  Scope& operator=(const Scope& other) = default;

  // Names start with "name/", numbered if that is taken. An empty name only drops the op name.
  Scope NewSubScope(const std::string& name) const;
  // The pieces are joined as by StrCat.
  template <typename... Pieces>
  Scope WithOpName(const Pieces&... pieces) const {
    return Named(runnel::StrCat(pieces...));
  }
  // These add to the control inputs that the scope has.
  Scope WithControlDependencies(Span<const Operation> dependencies) const;
  Scope WithControlDependencies(const Output& dependency) const;
  Scope WithNoControlDependencies() const;
  Scope WithDevice(const std::string& device) const;
  Scope WithAssignedDevice(const std::string& device) const;
  Scope WithXlaCluster(const std::string& cluster) const;
  Scope WithKernelLabel(const std::string& label) const;
  Scope ColocateWith(const Operation& op) const;
  Scope ColocateWith(const Output& output) const { return ColocateWith(output.op()); }
  Scope ClearColocation() const;
  // An error in this scope is printed, and aborts the program.
  Scope ExitOnError() const;
  // For a function that adds several ops, the last of which should be named as if it were the only one.
  CompositeOpScopes GetCompositeOpScopes(const std::string& default_name) const;

  // What a function that adds a node calls, in this order. Each name is given out once.
  std::string GetUniqueNameForOp(const std::string& default_name) const;
  void UpdateBuilder(NodeBuilder* builder) const;
  void UpdateStatus(const Status& status) const;
  Status DoShapeInference(Node* node) const;
  // The last three in one, for a builder that is then of no further use. Null if no node was added.
  Node* AddNode(NodeBuilder& builder) const;

  bool ok() const;
  Status status() const;
  Graph* graph() const;
  std::shared_ptr<Graph> graph_as_shared_ptr() const;
  const std::vector<Operation>& control_deps() const;
  const std::string& device() const;
  // What is known of a tensor's shape so far.
  PartialTensorShape ShapeOf(const Output& output) const;

  // These give the scope's error, if it has one.
  Status ToGraphDef(GraphDef* def, bool include_debug_info = false) const;
  Status ToGraph(Graph* graph, const GraphConstructorOptions& options = {}) const;

 private:
  struct Shared;
  struct Settings;
  explicit Scope(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}
  template <typename Change>
  Scope With(Change change) const;
  Scope Named(const std::string& op_name) const;

  std::shared_ptr<const Settings> settings_;
};

struct CompositeOpScopes {
  Scope child;  // For all the ops but the last.
  Scope last;   // Good for one op.
};

// Adds an op that has one output, single inputs and no attributes to give.
RUNNEL_API Status CreateOutputWithScope(const std::string& op, Span<const Input> inputs, const Scope& scope,
                                        Output* output);

}  // namespace runnel

#endif  // RUNNEL_SCOPE_H_
