#ifndef RUNNEL_COMPAT_UTILITIES_H_
#define RUNNEL_COMPAT_UTILITIES_H_

// Small helpers for tensors, shapes and GraphDefs.

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runnel/graph.h"

namespace tensorflow {

// What a graph's ranges are walked with.
using NodeIter = decltype(std::declval<Graph>().nodes().begin());
using NeighborIter = decltype(std::declval<Node>().in_nodes().begin());
using GraphEdgesIterable = decltype(std::declval<Graph>().edges());

class TensorShapeUtils {
 public:
  static bool IsScalar(const TensorShape& shape) { return shape.dims() == 0; }
  static bool IsVector(const TensorShape& shape) { return shape.dims() == 1; }
  static bool IsVectorOrHigher(const TensorShape& shape) { return shape.dims() >= 1; }
  static bool IsMatrix(const TensorShape& shape) { return shape.dims() == 2; }
  static bool IsSquareMatrix(const TensorShape& shape) { return IsMatrix(shape) && shape[0] == shape[1]; }
  static bool IsMatrixOrHigher(const TensorShape& shape) { return shape.dims() >= 2; }
  static bool StartsWith(const TensorShape& shape, const TensorShape& start) {
    return shape.dims() >= start.dims() && shape.Sub(0, start.dims()) == start;
  }
  static bool EndsWith(const TensorShape& shape, const TensorShape& end) {
    return shape.dims() >= end.dims() && shape.Sub(shape.dims() - end.dims()) == end;
  }
  static Status MakeShape(Span<const int64_t> dims, TensorShape* shape) {
    return TensorShape::BuildTensorShape(dims, shape);
  }
  static Status MakeShape(Span<const int32_t> dims, TensorShape* shape) {
    return MakeShape(std::vector<int64_t>(dims.begin(), dims.end()), shape);
  }
  template <typename Int>
  static Status MakeShape(const Int* dims, int64_t count, TensorShape* shape) {
    return MakeShape(Span<const Int>(dims, static_cast<size_t>(count)), shape);
  }
};

// "float, int32".
RUNNEL_TAGGED std::string DataTypeSliceString(DataTypeSlice types);
inline std::string DataTypeVectorString(const DataTypeVector& types) { return DataTypeSliceString(types); }
inline std::string SummarizeAttrs(const NodeDef& node) { return AttrSlice(node).DebugString(); }
// Adds the node's name to the message.
inline Status AttachDef(const Status& status, const NodeDef& node) {
  return {status.code(), std::string(status.message()) + "\n\t [[" + FormatNodeDefForError(node) + "]]"};
}
// Also those in the functions that it calls, but not the functions themselves.
RUNNEL_TAGGED void OpsUsedByGraph(const GraphDef& def, std::set<std::string>* ops);
// For the nodes from `first_node` on.
RUNNEL_TAGGED Status AddDefaultAttrsToGraphDef(GraphDef* def, const OpRegistryInterface& ops, int first_node);

namespace graph {
// For the nodes that request none.
RUNNEL_TAGGED void SetDefaultDevice(const std::string& device, GraphDef* def);
}  // namespace graph

namespace tensor {
RUNNEL_TAGGED Tensor DeepCopy(const Tensor& tensor);
// Both work along the first dimension, and copy.
RUNNEL_TAGGED Status Concat(Span<const Tensor> parts, Tensor* whole);
RUNNEL_TAGGED Status Split(const Tensor& whole, Span<const int64_t> sizes, std::vector<Tensor>* parts);
}  // namespace tensor

}  // namespace tensorflow

#endif  // RUNNEL_COMPAT_UTILITIES_H_
