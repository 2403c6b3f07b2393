#include "ops/containers/list_support.h"

namespace runnel {
namespace {

void RequireElementType(DataType held, DataType wanted) {
  Require(held == wanted, "the list holds items of type {}, but the op's element type is {}", held, wanted);
}

}  // namespace

Shape ElementShapeInput(ShapeContext& c, int i) {
  if (const Tensor* value = c.value(i)) return ElementShapeOf(*value);
  Require(c.input(i).rank() <= 1, "element_shape must be a scalar or a vector, but has the shape {}", c.input(i));
  if (c.input(i).rank() != 1) return {};
  std::optional<Dims> dims = c.partial_ints(i);
  if (!dims) return {};
  for (int64_t& dim : *dims) dim = dim == kUnknownInt ? kUnknownDim : dim;
  return *dims;
}

Shape ElementShapeOf(const Tensor& value) {
  Require(value.dims() <= 1, "element_shape must be a scalar or a vector, but has the shape {}", value.shape());
  if (value.dims() == 1) return IntsOf(value);
  Require(ScalarInt(value) == -1, "a scalar element_shape must be -1, for an unknown rank, but is {}",
          ScalarInt(value));
  return {};
}

Shape DeclaredItemShape(ShapeContext& c, int i) {
  const Span<const HandleShape> declared = c.handle(i);
  if (declared.empty()) return {};
  if (declared[0].dtype != DT_INVALID) RequireElementType(declared[0].dtype, c.attrs().Type("element_dtype"));
  return declared[0].shape;
}

void SetListOutput(ShapeContext& c, const Shape& item) {
  c.set_output(0, TensorShape());
  c.set_handle(0, {{c.attrs().Type("element_dtype"), item}});
}

const TensorList& ListInput(KernelContext& k, DataType dtype) {
  const TensorList& list = ListOf(k.input(0));
  RequireElementType(list.element_dtype, dtype);
  return list;
}

TensorList& UnsharedList(Tensor& handle, DataType dtype) {
  auto& list = UnsharedValue<TensorList>(handle, "tensor list");
  RequireElementType(list.element_dtype, dtype);
  return list;
}

TensorShape FullItemShape(const TensorList& list, const Shape& known) {
  Shape shape = MergeShapes(known, list.element_shape);
  if (!shape.IsFullyDefined()) {
    list.items.ForEachSet([&](int64_t /*index*/, const Tensor& item) { shape = MergeShapes(shape, item.shape()); });
  }
  Require(shape.IsFullyDefined(), "the list has no item that is set, and its element shape {} is not fully defined",
          shape);
  return TensorShape::From(shape);
}

Attrs ElementType(GradientContext& g) { return g.attrs().Only({"element_dtype"}); }

Expr ElementShapeExpr(GradientContext& g, Expr list) {
  return g.Op("TensorListElementShape", {list}, {{"shape_type", DT_INT32}});
}

Expr UnsetListLikeInput(GradientContext& g) {
  return g.Op("TensorListReserve", {ElementShapeExpr(g, g.input(0)), g.Op("TensorListLength", {g.input(0)})},
              ElementType(g));
}

}  // namespace runnel
