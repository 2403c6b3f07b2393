#pragma once

// What the two files of TensorList ops share.

#include "ops/containers/items.h"
#include "ops/containers/tensor_list.h"
#include "ops/op.h"
#include "ops/state/handles.h"

namespace runnel {

// An element_shape input: a vector with -1 for unknown dimensions, or the scalar -1 for an unknown rank.
Shape ElementShapeInput(ShapeContext& c, int i);
Shape ElementShapeOf(const Tensor& value);

// The declared shape of the items of the list at input i, whose declared type must be the node's element_dtype.
Shape DeclaredItemShape(ShapeContext& c, int i);
// Output 0 is a list of the node's element_dtype with items of this shape.
void SetListOutput(ShapeContext& c, const Shape& item);

// The list at input 0, which must hold `dtype`.
const TensorList& ListInput(KernelContext& k, DataType dtype);
// The list of `handle`, which must hold `dtype`, to be changed; see UnsharedValue.
TensorList& UnsharedList(Tensor& handle, DataType dtype);

// All that `known`, the list and, if those leave it open, its items say of their shape, which must be everything.
TensorShape FullItemShape(const TensorList& list, const Shape& known);

// For gradients: the node's element_dtype attribute, and a list of unset items like the one at input 0.
Attrs ElementType(GradientContext& g);
Expr ElementShapeExpr(GradientContext& g, Expr list);
Expr UnsetListLikeInput(GradientContext& g);

}  // namespace runnel
