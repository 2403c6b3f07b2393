// TensorList ops between a whole tensor and many items. Items share the tensor that they are cut from.

#include <algorithm>
#include <utility>

#include "ops/containers/list_support.h"

namespace runnel {
namespace {

// The shape of `x` without its first dimension.
Expr RowShapeOf(GradientContext& g, Expr x) { return g.Op("Slice", {g.ShapeOf(x), g.Ints({1}), g.Ints({-1})}); }

void FromTensorShape(ShapeContext& c) {
  const Shape item = ElementShapeInput(c, 1);
  MergeShapes(item, ItemShape(c.input(0)));
  SetListOutput(c, item);
}

void FromTensor(KernelContext& k) {
  const Tensor& rows = k.input(0);
  auto list = std::make_shared<TensorList>(rows.dtype(), ElementShapeOf(k.input(1)));
  list->items = ListItems(UnstackRows(rows));
  k.set_output(0, VariantTensor(std::move(list)));
}

void FromTensorGradient(GradientContext& g) {
  g.set(0, g.Op("TensorListStack", {g.grad(), RowShapeOf(g, g.input(0))}, ElementType(g)));
}

void StackShape(ShapeContext& c) {
  const Shape item = MergeShapes(DeclaredItemShape(c, 0), ElementShapeInput(c, 1));
  c.set_output(0, StackedShape(c.attrs().Int("num_elements"), item));
}

void Stack(KernelContext& k) {
  const TensorList& list = ListInput(k, k.output_type(0));
  const int64_t expected = k.attrs().Int("num_elements");
  Require(expected == -1 || expected == list.size(), "expected a list of {} items, but got one of {}", expected,
          list.size());
  const Shape shape = StackedShape(list.size(), FullItemShape(list, ElementShapeOf(k.input(1))));
  StackItems(k.output(0, TensorShape::From(shape)), [&](int64_t i) -> const Tensor& { return list.items[i]; });
}

void StackGradient(GradientContext& g) { g.set(0, g.Op("TensorListFromTensor", {g.grad(), RowShapeOf(g, g.grad())})); }

void GatherShape(ShapeContext& c) {
  const Shape item = MergeShapes(DeclaredItemShape(c, 0), ElementShapeInput(c, 2));
  c.set_output(0, StackedShape(c.input(1).num_elements(), item));
}

void Gather(KernelContext& k) {
  const TensorList& list = ListInput(k, k.output_type(0));
  TensorList chosen(list.element_dtype, list.element_shape);
  for (const int32_t index : k.input(1).values<int32_t>()) {
    Require(index >= 0 && index < list.size(), "there is no item {} in a list of {} items", index, list.size());
    chosen.items.Push(list.items[index]);
  }
  const Shape shape = StackedShape(chosen.size(), FullItemShape(chosen, ElementShapeOf(k.input(2))));
  StackItems(k.output(0, TensorShape::From(shape)), [&](int64_t i) -> const Tensor& { return chosen.items[i]; });
}

void GatherGradient(GradientContext& g) {
  const std::vector<Expr> distinct = g.Ops("Unique", {g.input(1)});
  const Expr sums = g.Op("UnsortedSegmentSum", {g.grad(), distinct[1], g.Op("Size", {distinct[0]})});
  g.set(0, g.Op("TensorListScatterIntoExistingList", {UnsetListLikeInput(g), sums, distinct[0]}));
}

void CheckScatter(ShapeContext& c, int rows, int indices) {
  MergeDims(c.input_at_least(rows, 1)[0], c.input(indices, 1)[0]);
}

void ScatterRows(TensorList& list, const Tensor& rows, const Tensor& indices) {
  int64_t row = 0;
  for (const int64_t index : indices.values<int32_t>()) {
    Require(index >= 0, "indices must not be negative, but one is {}", index);
    if (index >= list.size()) list.Resize(index + 1);
    list.items.Set(index, rows.SubSlice(row++));
  }
}

void ScatterShape(ShapeContext& c) {
  CheckScatter(c, 0, 1);
  if (c.num_inputs() > 3) RequireScalar(c, 3);
  SetListOutput(c, ElementShapeInput(c, 2));
}

void Scatter(KernelContext& k) {
  const int64_t size = k.num_inputs() > 3 ? ScalarInt(k.input(3)) : -1;
  auto list = std::make_shared<TensorList>(k.input(0).dtype(), ElementShapeOf(k.input(2)));
  if (size != -1) {
    list->Resize(size);
    for (const int32_t index : k.input(1).values<int32_t>()) {
      Require(index < size, "there is no item {} in a list of {} items", index, size);
    }
  }
  ScatterRows(*list, k.input(0), k.input(1));
  k.set_output(0, VariantTensor(std::move(list)));
}

Expr GatherGradientRows(GradientContext& g, Expr rows, Expr indices) {
  return g.Op("TensorListGather", {g.grad(), indices, RowShapeOf(g, rows)}, ElementType(g));
}

void ScatterGradient(GradientContext& g) { g.set(0, GatherGradientRows(g, g.input(0), g.input(1))); }

void ScatterIntoShape(ShapeContext& c) {
  CheckScatter(c, 1, 2);
  SetListOutput(c, DeclaredItemShape(c, 0));
}

void ScatterInto(KernelContext& k) {
  Tensor handle = k.TakeInput(0);
  ScatterRows(UnsharedList(handle, k.input(1).dtype()), k.input(1), k.input(2));
  k.set_output(0, std::move(handle));
}

void ScatterIntoGradient(GradientContext& g) {
  g.set(1, GatherGradientRows(g, g.input(1), g.input(2)));
  const Expr rest = g.Op("TensorListScatterIntoExistingList", {g.grad(), g.ZerosLike(g.input(1)), g.input(2)});
  g.set(0, g.Op("TensorListResize", {rest, g.Op("TensorListLength", {g.input(0)})}));
}

void SplitShape(ShapeContext& c) {
  const Shape item = ElementShapeInput(c, 1);
  MergeShapes(ItemShape(c.input(0)), ItemShape(item));
  static_cast<void>(c.input(2, 1));
  SetListOutput(c, item);
}

void Split(KernelContext& k) {
  auto list = std::make_shared<TensorList>(k.input(0).dtype(), ElementShapeOf(k.input(1)));
  list->items = ListItems(SplitRows(k.input(0), k.input(2).values<int64_t>()));
  k.set_output(0, VariantTensor(std::move(list)));
}

void SplitGradient(GradientContext& g) {
  const Expr item = g.Op("ConcatV2", {std::vector{g.Ints({-1}), RowShapeOf(g, g.input(0))}, g.Int(0)});
  g.set(0, g.Op("TensorListConcatV2", {g.grad(), item, g.input(2)}, ElementType(g)));
}

void ConcatShape(ShapeContext& c) {
  const Shape given = c.num_inputs() > 1 ? ElementShapeInput(c, 1) : c.attrs().Shape("element_shape");
  c.set_output(0, StackedShape(kUnknownDim, ItemShape(MergeShapes(DeclaredItemShape(c, 0), given))));
  c.set_output(1, {kUnknownDim});
}

// What is known of the items' shape, from `given` and, where that leaves the rows' shape open, from the items. The
// first dimension stays unknown unless all items agree on it.
Shape ConcatItemShape(const TensorList& list, const Shape& given) {
  if (ItemShape(given).IsFullyDefined()) return given;
  Shape row = ItemShape(given);
  std::optional<int64_t> length;
  list.items.ForEachSet([&](int64_t /*index*/, const Tensor& item) {
    row = MergeShapes(row, ItemShape(item.shape()));
    const int64_t rows = MergeDims(given[0], item.dim_size(0));
    length = length.value_or(rows) == rows ? rows : kUnknownDim;
  });
  Require(row.IsFullyDefined(), "the list has no item that is set, and its element shape {} is not fully defined",
          given);
  return StackedShape(length.value_or(kUnknownDim), row);
}

void Concat(KernelContext& k) {
  const TensorList& list = ListInput(k, k.output_type(0));
  const bool has_shape_input = k.num_inputs() > 1;
  const Shape item =
      ConcatItemShape(list, has_shape_input ? MergeShapes(ElementShapeOf(k.input(1)), list.element_shape)
                                            : StackedShape(kUnknownDim, ItemShape(k.attrs().Shape("element_shape"))));
  const Span<const int64_t> given_lengths = has_shape_input ? k.input(2).values<int64_t>() : Span<const int64_t>();
  const Span<int64_t> lengths = k.output(1, {list.size()}).values<int64_t>();
  int64_t rows = 0;
  for (int64_t i = 0; i < list.size(); ++i) {
    if (TensorList::IsSet(list.items[i])) {
      lengths[i] = list.items[i].dim_size(0);
    } else {
      lengths[i] = item[0] == kUnknownDim && i < given_lengths.size() ? given_lengths[i] : item[0];
      Require(lengths[i] >= 0, "item {} is not set, and neither element_shape nor leading_dims gives its length", i);
    }
    rows = CheckedAdd(rows, lengths[i]);
  }
  ConcatItems(k.output(0, TensorShape::From(StackedShape(rows, ItemShape(item)))), lengths,
              [&](int64_t i) -> const Tensor& { return list.items[i]; });
}

void ConcatGradient(GradientContext& g) {
  g.set(0, g.Op("TensorListSplit", {g.grad(), ElementShapeExpr(g, g.input(0)), g.output(1)}));
}

void ConcatListsShape(ShapeContext& c) {
  SetListOutput(c, MergeShapes(DeclaredItemShape(c, 0), DeclaredItemShape(c, 1)));
  MatchingShape(c);
}

void ConcatLists(KernelContext& k) {
  const DataType dtype = k.attrs().Type("element_dtype");
  Tensor joined(DT_VARIANT, k.input(0).shape());
  for (int64_t i = 0; i < joined.NumElements(); ++i) {
    const auto& first = VariantOf<TensorList>(k.input(0).base<Variant>()[i], "tensor list");
    const auto& second = VariantOf<TensorList>(k.input(1).base<Variant>()[i], "tensor list");
    Require(first.element_dtype == dtype && second.element_dtype == dtype,
            "expected lists of {}, but got lists of {} and {}", dtype, first.element_dtype, second.element_dtype);
    Require(first.element_shape == second.element_shape, "the lists' element shapes {} and {} differ",
            first.element_shape, second.element_shape);
    auto list = std::make_shared<TensorList>(first);
    list->Resize(first.size() + second.size());
    second.items.ForEachSet([&](int64_t index, const Tensor& item) { list->items.Set(first.size() + index, item); });
    joined.base<Variant>()[i].value = std::move(list);
  }
  k.set_output(0, std::move(joined));
}

const OpRecord kOps[] = {
    {.name = "TensorListFromTensor", .shape = FromTensorShape, .run = FromTensor, .gradient = FromTensorGradient},
    {.name = "TensorListStack", .shape = StackShape, .run = Stack, .gradient = StackGradient},
    {.name = "TensorListGather", .shape = GatherShape, .run = Gather, .gradient = GatherGradient},
    {.name = "TensorListScatter", .shape = ScatterShape, .run = Scatter, .gradient = ScatterGradient},
    {.name = "TensorListScatterV2", .shape = ScatterShape, .run = Scatter, .gradient = ScatterGradient},
    {.name = "TensorListScatterIntoExistingList",
     .shape = ScatterIntoShape,
     .run = ScatterInto,
     .gradient = ScatterIntoGradient},
    {.name = "TensorListSplit", .shape = SplitShape, .run = Split, .gradient = SplitGradient},
    {.name = "TensorListConcat", .shape = ConcatShape, .run = Concat, .gradient = ConcatGradient},
    {.name = "TensorListConcatV2", .shape = ConcatShape, .run = Concat, .gradient = ConcatGradient},
    {.name = "TensorListConcatLists", .shape = ConcatListsShape, .run = ConcatLists, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
