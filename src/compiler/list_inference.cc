// Follows the length and the element shape of tensor lists, so that what comes out of a recurrent loop has a static
// shape. A list's declared element shape is usually partial, so this goes by what is put in.

#include "compiler/inference.h"

namespace runnel::ir {
namespace {

void SetList(Op& op, ListFacts facts) { op.output()->list = std::make_shared<ListFacts>(std::move(facts)); }

ListFacts WithElement(ListFacts list, const Shape& element) {
  list.element = list.element ? CommonShape(*list.element, element) : element;
  return list;
}

}  // namespace

void InferListOp(Op& op) {
  if (op.is("TensorListReserve")) {
    const Value& length = *op.inputs[1];
    return SetList(
        op, {length.is_constant() ? std::max(kUnknownDim, ScalarInt(*length.constant)) : kUnknownDim, std::nullopt});
  }
  const Value& first = *op.inputs.at(0);
  if (op.is("TensorListFromTensor")) return SetList(op, {first.shape[0], first.shape.Sub(1)});
  if (first.list == nullptr) return;

  ListFacts list = *first.list;
  if (op.is("TensorListSetItem")) {
    if (op.attrs.BoolOr("resize_if_index_out_of_bounds", false)) list.length = kUnknownDim;
    SetList(op, WithElement(list, op.inputs[2]->shape));
  } else if (op.is("TensorListGetItem") && list.element) {
    op.output()->shape = MergeShapes(op.output()->shape, *list.element);
  } else if (op.is("TensorListStack") && list.element) {
    op.output()->shape = MergeShapes(op.output()->shape, Shape({list.length}).Concatenate(*list.element));
  } else if (op.is("TensorListLength") && list.length >= 0) {
    op.output()->constant = IntScalar(list.length, DT_INT32);
  }
}

}  // namespace runnel::ir
