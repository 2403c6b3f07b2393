// The TensorArray ops. Their three versions differ only in the handle: a reference, two strings, a resource. The float
// `flow` carries nothing; it orders the ops and gives gradients a path.

#include <atomic>
#include <numeric>
#include <utility>

#include "ops/containers/items.h"
#include "ops/containers/tensor_array.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

TensorArray& ArrayInput(KernelContext& k) { return InputResource<TensorArray>(k, 0, "TensorArray"); }

void SetFlow(KernelContext& k) { *k.output(k.num_outputs() - 1).base<float>() = 0; }

// An array lives as long as its handle. Older handles may be turned into strings, so those arrays also get a name.
void SetArrayOutputs(KernelContext& k, const std::shared_ptr<TensorArray>& array) {
  static std::atomic<int64_t> count{0};
  if (k.output_type(0) != DT_RESOURCE && array->name.empty()) {
    k.run_resources().FindOrCreate("_tensor_arrays", Format("{}_{}", k.node_name(), count++), [&] { return array; });
  }
  SetHandlePair(k, 0, HandleTensor(array));
  if (k.num_outputs() > 1) SetFlow(k);
}

void HandleAndFlowShapes(ShapeContext& c) {
  HandlePairShape(c);
  if (c.num_outputs() > 1) c.set_output(1, TensorShape());
}

Shape DeclaredItemShape(ShapeContext& c) { return c.handle(0).empty() ? Shape() : c.handle(0)[0].shape; }

void CreateShape(ShapeContext& c) {
  RequireScalar(c, 0);
  HandleAndFlowShapes(c);
  const Shape& item = c.attrs().Shape("element_shape");
  if (item.IsFullyDefined() || c.attrs().BoolOr("identical_element_shapes", false)) {
    c.set_handle(0, {{c.attrs().Type("dtype"), item}});
  }
}

void Create(KernelContext& k) {
  const Attrs& attrs = k.attrs();
  const TensorArray::Options options{.dtype = attrs.Type("dtype"),
                                     .element_shape = attrs.Shape("element_shape"),
                                     .grows = attrs.Bool("dynamic_size"),
                                     .clear_after_read = attrs.Bool("clear_after_read"),
                                     .identical_shapes = attrs.BoolOr("identical_element_shapes", false)};
  SetArrayOutputs(k, std::make_shared<TensorArray>(options, ScalarInt(k.input(0))));
}

void GradShape(ShapeContext& c) {
  HandleAndFlowShapes(c);
  if (c.handle(0).empty()) return;
  const Shape prefix = c.num_inputs() > 2 ? c.shape_from(2) : TensorShape();
  c.set_handle(0, {{c.handle(0)[0].dtype, prefix.Concatenate(DeclaredItemShape(c))}});
}

void Grad(KernelContext& k) {
  const std::string& source = k.attrs().String("source");
  const TensorShape prefix = k.num_inputs() > 2 ? TensorShape(IntsOf(k.input(2))) : TensorShape();
  SetArrayOutputs(k, ArrayInput(k).Gradient(source, prefix));
}

void GradGradient(GradientContext& g) { g.set(1, g.grad(1)); }

// The gradient array's handle and flow, and the version of the ops that take them.
struct GradientArray {
  // The source is filled in later, with a name for the whole computation.
  GradientArray(GradientContext& g, Expr after) : version(g.input_type(0) == DT_RESOURCE ? "V3" : "V2") {
    const std::vector<Expr> outputs = g.Ops("TensorArrayGrad" + version, {g.input(0), after}, {{"source", ""}});
    handle = outputs[0];
    flow = outputs.size() > 1 ? outputs[1] : after;
  }

  std::string version;
  Expr handle;
  Expr flow;
};

// For an op that reads: writes its gradient with `write`, whose own inputs come between the handle and the flow.
void WriteGradient(GradientContext& g, const char* write, Expr first, Expr second) {
  const int flow = g.num_inputs() - 1;
  const GradientArray array(g, g.input(flow));
  g.set(flow, g.Op(write + array.version, {array.handle, first, second, array.flow}));
}

// For an op that writes input `value`: reads its gradient with `read`, once the write itself has happened.
void ReadGradient(GradientContext& g, int value, const char* read, bool indexed) {
  const GradientArray array(g, g.grad() + g.output(0));
  std::vector<Operand> operands = {array.handle, array.flow};
  if (indexed) operands.insert(operands.begin() + 1, g.input(1));
  g.set(value, g.Ops(read + array.version, operands, {{"dtype", g.type(g.input(value))}})[0]);
  g.set(3, g.grad());
}

void WriteShape(ShapeContext& c) {
  RequireScalar(c, 1);
  MergeShapes(DeclaredItemShape(c), c.input(2));
  ScalarShapes(c);
}

void Write(KernelContext& k) {
  const int32_t index = k.input(1).item<int32_t>();
  ArrayInput(k).Write(index, k.TakeInput(2));
  SetFlow(k);
}

void ReadShape(ShapeContext& c) {
  RequireScalar(c, 1);
  c.set_output(0, DeclaredItemShape(c));
}

void Read(KernelContext& k) {
  TensorArray& array = ArrayInput(k);
  array.RequireType(k.output_type(0));
  k.set_output(0, array.Read(k.input(1).item<int32_t>()));
}

std::vector<int32_t> AllIndices(const TensorArray& array) {
  std::vector<int32_t> indices(array.packed_size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Returns the items, and in `shape` that of the first; `shape` must already be fully defined if there is none.
std::vector<Tensor> ReadItems(KernelContext& k, Span<const int32_t> indices, Shape& shape) {
  TensorArray& array = ArrayInput(k);
  array.RequireType(k.output_type(0));
  std::vector<Tensor> items;
  items.reserve(indices.size());
  for (const int32_t index : indices) items.push_back(array.Read(index));
  if (!items.empty()) {
    shape = MergeShapes(shape, items[0].shape());
  } else if (!shape.IsFullyDefined()) {
    Fail(StatusCode::kUnimplemented, "there are no items, and their shape {} is not fully defined", shape);
  }
  return items;
}

void GatherShape(ShapeContext& c) {
  const int64_t count = c.num_inputs() > 2 ? c.input(1, 1)[0] : kUnknownDim;
  c.set_output(0, StackedShape(count, MergeShapes(DeclaredItemShape(c), c.attrs().Shape("element_shape"))));
}

void GatherItems(KernelContext& k, Span<const int32_t> indices) {
  Shape shape = ArrayInput(k).RefineShape(k.attrs().Shape("element_shape"));
  const std::vector<Tensor> items = ReadItems(k, indices, shape);
  StackItems(k.output(0, TensorShape::From(StackedShape(std::ssize(items), shape))),
             [&](int64_t i) -> const Tensor& { return items[i]; });
}

void Gather(KernelContext& k) { GatherItems(k, k.input(1).values<int32_t>()); }

void Pack(KernelContext& k) { GatherItems(k, AllIndices(ArrayInput(k))); }

void ScatterShape(ShapeContext& c) {
  MergeDims(c.input(1, 1)[0], c.input_at_least(2, 1)[0]);
  MergeShapes(DeclaredItemShape(c), ItemShape(c.input(2)));
  ScalarShapes(c);
}

void Scatter(KernelContext& k) {
  TensorArray& array = ArrayInput(k);
  array.RequireType(k.input(2).dtype());
  int64_t row = 0;
  for (const int32_t index : k.input(1).values<int32_t>()) array.Write(index, k.input(2).SubSlice(row++));
  SetFlow(k);
}

void UnpackShape(ShapeContext& c) {
  static_cast<void>(c.input_at_least(1, 1));
  ScalarShapes(c);
}

void Unpack(KernelContext& k) {
  ArrayInput(k).WriteAll(UnstackRows(k.input(1)));
  SetFlow(k);
}

void ConcatShape(ShapeContext& c) { c.set_output(1, {kUnknownDim}); }

void Concat(KernelContext& k) {
  const std::vector<int32_t> indices = AllIndices(ArrayInput(k));
  Shape shape = StackedShape(indices.empty() ? 0 : kUnknownDim, k.attrs().Shape("element_shape_except0"));
  const std::vector<Tensor> items = ReadItems(k, indices, shape);
  const Span<int64_t> lengths = k.output(1, {std::ssize(items)}).values<int64_t>();
  int64_t rows = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    Require(items[i].dims() > 0, "cannot concatenate item {}, which is a scalar; use stack instead", i);
    lengths[i] = items[i].dim_size(0);
    rows = CheckedAdd(rows, lengths[i]);
  }
  shape.set_dim(0, rows);
  ConcatItems(k.output(0, TensorShape::From(shape)), lengths, [&](int64_t i) -> const Tensor& { return items[i]; });
}

void SplitShape(ShapeContext& c) {
  static_cast<void>(c.input(2, 1));
  UnpackShape(c);
}

void Split(KernelContext& k) {
  ArrayInput(k).WriteAll(SplitRows(k.input(1), k.input(2).values<int64_t>()));
  SetFlow(k);
}

void Size(KernelContext& k) { *k.output(0).base<int32_t>() = static_cast<int32_t>(ArrayInput(k).size()); }

void Close(KernelContext& k) { ArrayInput(k).Destroy(); }

void ReadOpGradient(GradientContext& g) { WriteGradient(g, "TensorArrayWrite", g.input(1), g.grad()); }
void GatherGradient(GradientContext& g) { WriteGradient(g, "TensorArrayScatter", g.input(1), g.grad()); }
void ConcatGradient(GradientContext& g) { WriteGradient(g, "TensorArraySplit", g.grad(), g.output(1)); }
void WriteOpGradient(GradientContext& g) { ReadGradient(g, 2, "TensorArrayRead", true); }
void ScatterGradient(GradientContext& g) { ReadGradient(g, 2, "TensorArrayGather", true); }
void SplitGradient(GradientContext& g) { ReadGradient(g, 1, "TensorArrayConcat", false); }

const OpRecord kOps[] = {
    {.name = "TensorArray", .shape = CreateShape, .run = Create},
    {.name = "TensorArrayV2", .shape = CreateShape, .run = Create},
    {.name = "TensorArrayV3", .shape = CreateShape, .run = Create, .gradient = ZeroGradient},
    {.name = "TensorArrayGrad", .shape = GradShape, .run = Grad},
    {.name = "TensorArrayGradV2", .shape = GradShape, .run = Grad},
    {.name = "TensorArrayGradV3", .shape = GradShape, .run = Grad, .gradient = GradGradient},
    {.name = "TensorArrayGradWithShape", .shape = GradShape, .run = Grad, .gradient = ZeroGradient},
    {.name = "TensorArrayWrite", .shape = WriteShape, .run = Write, .gradient = WriteOpGradient},
    {.name = "TensorArrayWriteV2", .shape = WriteShape, .run = Write, .gradient = WriteOpGradient, .flags = kStateful},
    {.name = "TensorArrayWriteV3", .shape = WriteShape, .run = Write, .gradient = WriteOpGradient},
    {.name = "TensorArrayRead", .shape = ReadShape, .run = Read, .gradient = ReadOpGradient},
    {.name = "TensorArrayReadV2", .shape = ReadShape, .run = Read, .gradient = ReadOpGradient, .flags = kStateful},
    {.name = "TensorArrayReadV3", .shape = ReadShape, .run = Read, .gradient = ReadOpGradient},
    {.name = "TensorArrayPack", .shape = GatherShape, .run = Pack},
    {.name = "TensorArrayGather", .shape = GatherShape, .run = Gather, .gradient = GatherGradient},
    {.name = "TensorArrayGatherV2",
     .shape = GatherShape,
     .run = Gather,
     .gradient = GatherGradient,
     .flags = kStateful},
    {.name = "TensorArrayGatherV3", .shape = GatherShape, .run = Gather, .gradient = GatherGradient},
    {.name = "TensorArrayUnpack", .shape = UnpackShape, .run = Unpack},
    {.name = "TensorArrayScatter", .shape = ScatterShape, .run = Scatter, .gradient = ScatterGradient},
    {.name = "TensorArrayScatterV2",
     .shape = ScatterShape,
     .run = Scatter,
     .gradient = ScatterGradient,
     .flags = kStateful},
    {.name = "TensorArrayScatterV3", .shape = ScatterShape, .run = Scatter, .gradient = ScatterGradient},
    {.name = "TensorArrayConcat", .shape = ConcatShape, .run = Concat, .gradient = ConcatGradient},
    {.name = "TensorArrayConcatV2",
     .shape = ConcatShape,
     .run = Concat,
     .gradient = ConcatGradient,
     .flags = kStateful},
    {.name = "TensorArrayConcatV3", .shape = ConcatShape, .run = Concat, .gradient = ConcatGradient},
    {.name = "TensorArraySplit", .shape = SplitShape, .run = Split, .gradient = SplitGradient},
    {.name = "TensorArraySplitV2", .shape = SplitShape, .run = Split, .gradient = SplitGradient, .flags = kStateful},
    {.name = "TensorArraySplitV3", .shape = SplitShape, .run = Split, .gradient = SplitGradient},
    {.name = "TensorArraySize", .shape = ScalarShapes, .run = Size},
    {.name = "TensorArraySizeV2", .shape = ScalarShapes, .run = Size, .flags = kStateful},
    {.name = "TensorArraySizeV3", .shape = ScalarShapes, .run = Size, .gradient = ZeroGradient},
    {.name = "TensorArrayClose", .shape = NoShapes, .run = Close},
    {.name = "TensorArrayCloseV2", .shape = NoShapes, .run = Close, .flags = kStateful},
    {.name = "TensorArrayCloseV3", .shape = NoShapes, .run = Close},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
