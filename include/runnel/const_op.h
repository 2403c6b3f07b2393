#ifndef RUNNEL_CONST_OP_H_
#define RUNNEL_CONST_OP_H_

#include <initializer_list>
#include <vector>

#include "runnel/compat/namespaces.h"
#include "runnel/scope.h"

namespace runnel::compat::ops {

RUNNEL_API Output Const(const Scope& scope, const Input::Initializer& value);
RUNNEL_API Output ConstFromProto(const Scope& scope, const TensorProto& proto);
// Followed by a Cast where the value is of another type.
RUNNEL_API Output ConstOfType(const Scope& scope, const Input::Initializer& value, DataType type);

template <typename T>
Output Const(const Scope& scope, const Input::Initializer& value) {
  return ConstOfType(scope, value, kDataTypeOf<typename Input::Initializer::RealType<T>::type>);
}
template <typename T>
Output Const(const Scope& scope, const T& fill, const TensorShape& shape) {
  return Const(scope, Input::Initializer(fill, shape));
}
template <typename T>
Output Const(const Scope& scope, const std::initializer_list<T>& values, const TensorShape& shape) {
  return Const(scope, Input::Initializer(values, shape));
}

// For a NodeBuilder. A value gets a Const node.
RUNNEL_API NodeBuilder::NodeOut AsNodeOut(const Scope& scope, const Input& input);
RUNNEL_API std::vector<NodeBuilder::NodeOut> AsNodeOutList(const Scope& scope, const InputList& inputs);

}  // namespace runnel::compat::ops

#endif  // RUNNEL_CONST_OP_H_
