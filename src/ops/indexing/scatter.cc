// Writing or merging rows into a tensor or a variable by index.

#include <algorithm>

#include "ops/array/axes.h"
#include "ops/array/gradient_util.h"
#include "ops/array/strided_copy.h"
#include "ops/indexing/keys.h"
#include "ops/indexing/rows.h"
#include "ops/op.h"
#include "ops/variable.h"
#include "ops/xla/lenient_indices.h"

namespace runnel {
namespace {

// The ops on resource variables are those without a result.
bool WritesVariable(const NodeContext& node) { return IsRefType(node.input_type(0)) || node.num_outputs() == 0; }

// Runs `change` on the variable at input 0 with the updates at input 2, and hands a reference on.
void UpdateVariable(KernelContext& k, FunctionRef<void(Tensor& params, const Tensor& updates)> change) {
  VariableOf(k.input(0)).Update([&](Tensor& params) {
    const Tensor& updates = k.input(2);
    Require(params.dtype() == updates.dtype(), "cannot scatter {} into a variable of {}", updates.dtype(),
            params.dtype());
    // A reference variable may be updated from a view of itself.
    change(params, updates.SharesBufferWith(params) ? DeepCopy(updates) : updates);
  });
  if (k.num_outputs() == 1) k.set_output(0, k.input(0));
}

void CheckRowUpdates(const Shape& params, const Shape& indices, const Shape& updates) {
  Require(params.rank() != 0, "the variable must have at least one dimension");
  Require(
      updates.rank() == 0 || updates.IsCompatibleWith(indices.Concatenate(params.Sub(1))),
      "updates must be a scalar or have the shape of the indices and then of a row, but updates have {}, indices {} "
      "and the variable {}",
      updates, indices, params);
}

void ScatterShape(ShapeContext& c) {
  CheckRowUpdates(c.num_outputs() == 1 ? c.input(0) : DeclaredShape(c, 0), c.input(1), c.input(2));
  if (c.num_outputs() == 1) UnchangedShape(c);
}

void Scatter(KernelContext& k, Combine how) {
  if (how == Combine::kDiv && (k.num_outputs() == 0 || !DataTypeIsFloating(k.input(2).dtype()))) {
    Tensor nonzero = NonZero(k.input(2));
    const Span<bool> flags = nonzero.values<bool>();
    Require(std::find(flags.begin(), flags.end(), false) == flags.end(), "updates must not contain 0");
  }
  UpdateVariable(k, [&](Tensor& params, const Tensor& updates) {
    CheckRowUpdates(params.shape(), k.input(1).shape(), updates.shape());
    const Tensor& indices = k.input(1);
    const Dims rows = xla::IsLenient(k.attrs())
                          ? NdRows(indices.Reshaped({indices.NumElements(), 1}), params.shape(), k.attrs())
                          : CheckedRows(indices, params.dim_size(0));
    const int64_t width = DimProduct(params.shape(), 1);
    if (updates.dims() > 0) return ScatterRows(k.pool(), how, params, rows, updates, width);
    if (rows.empty()) return;
    Tensor row(updates.dtype(), {width});
    ParallelFill(k.pool(), row, updates);
    ScatterRows(k.pool(), how, params, rows, row, width, Dims(rows.size()).data());
  });
}

void CheckNdUpdates(const Shape& params, const Shape& indices, const Shape& updates) {
  Require(params.rank() != 0 && indices.rank() != 0,
          "the tensor and the indices must be at least vectors, but have shapes {} and {}", params, indices);
  if (params.unknown_rank() || indices[-1] == kUnknownDim) return;
  Require(indices[-1] <= params.rank(), "indices of length {} are too long for shape {}", indices[-1], params);
  const Shape wanted = indices.Sub(0, -1).Concatenate(params.Sub(static_cast<int>(indices[-1])));
  Require(updates.IsCompatibleWith(wanted), "for indices of shape {} into shape {}, updates must have shape {}, not {}",
          indices, params, wanted, updates);
}

void ScatterNdInto(KernelContext& k, Combine how, Tensor& params, const Tensor& indices, const Tensor& updates) {
  if (indices.NumElements() == 0 && updates.NumElements() == 0) return;
  Require(params.NumElements() > 0, "indices and updates were given for the empty shape {}", params.shape());
  ScatterRows(k.pool(), how, params, NdRows(indices, params.shape(), k.attrs()), updates,
              DimProduct(params.shape(), static_cast<int>(indices.dim_size(-1))));
}

void ScatterNdShape(ShapeContext& c) {
  c.input(2, 1);
  const Shape shape = c.shape_from(2);
  CheckNdUpdates(shape, c.input(0), c.input(1));
  c.set_output(0, shape);
}

void ScatterNd(KernelContext& k) {
  SetZero(k.output(0));
  ScatterNdInto(k, Combine::kAdd, k.output(0), k.input(0), k.input(1));
}

Expr GatherAt(Expr x, Expr indices) {
  GradientContext& g = *x.context;
  const Expr wide = g.type(indices) == DT_UINT16 ? g.Cast(indices, DT_INT32) : indices;
  return g.Op("GatherNd", {x, wide}, g.attrs().Only({"bad_indices_policy"}));
}

void ScatterNdGradient(GradientContext& g) { g.set(1, GatherAt(g.grad(), g.input(0))); }

// What a vector of indices means. The ops that began on variables read it as rows, and the others as one index.
enum class IndexVector : uint8_t { kRows, kOneIndex };

Shape NdIndicesShape(IndexVector meaning, const Shape& indices) {
  return indices.rank() == 1 && meaning == IndexVector::kRows ? indices.Concatenate(1) : indices;
}

template <IndexVector kVector>
void UpdateNdShape(ShapeContext& c) {
  CheckNdUpdates(c.num_outputs() == 1 ? c.input(0) : DeclaredShape(c, 0), NdIndicesShape(kVector, c.input(1)),
                 c.input(2));
  if (c.num_outputs() == 1) UnchangedShape(c);
}

template <IndexVector kVector>
void UpdateNd(KernelContext& k, Combine how) {
  const Tensor indices = k.input(1).Reshaped(TensorShape::From(NdIndicesShape(kVector, k.input(1).shape())));
  if (!WritesVariable(k)) {
    return UpdateCopyOfInput(k, [&](Tensor& tensor) { ScatterNdInto(k, how, tensor, indices, k.input(2)); });
  }
  UpdateVariable(k, [&](Tensor& params, const Tensor& updates) {
    CheckNdUpdates(params.shape(), indices.shape(), updates.shape());
    ScatterNdInto(k, how, params, indices, updates);
  });
}

template <IndexVector kVector>
void TensorScatterGradient(GradientContext& g, Combine how) {
  const Shape given = g.shape(g.input(1));
  const Expr indices =
      NdIndicesShape(kVector, given).rank() > given.rank() ? g.Op("ExpandDims", {g.input(1), g.Int(1)}) : g.input(1);
  const Attrs policy = g.attrs().Only({"bad_indices_policy"});
  if (how == Combine::kMin || how == Combine::kMax) {
    // Values that tie for the result share its gradient.
    const auto wins = [&](Expr x, Expr result) { return g.Cast(g.Op("Equal", {x, result}), g.type(x)); };
    const Expr kept = wins(g.input(0), g.output(0));
    const Expr taken = wins(g.input(2), GatherAt(g.output(0), indices));
    const Expr share = g.grad() / g.Op("TensorScatterAdd", {kept, indices, taken}, policy);
    g.set(0, share * kept);
    return g.set(2, GatherAt(share, indices) * taken);
  }
  g.set(0, how == Combine::kAssign ? g.Op("TensorScatterUpdate", {g.grad(), indices, g.ZerosLike(g.input(2))}, policy)
                                   : g.grad());
  const Expr picked = GatherAt(g.grad(), indices);
  g.set(2, how == Combine::kSub ? -picked : picked);
}

void InplaceShape(ShapeContext& c) {
  const Shape& x = c.input_at_least(0, 1);
  Require(c.input(2).IsCompatibleWith(c.input(1, 1).Concatenate(x.Sub(1))),
          "v must have a row of x for each element of i, but x has shape {}, i {} and v {}", x, c.input(1), c.input(2));
  UnchangedShape(c);
}

void Inplace(KernelContext& k, Combine how) {
  UpdateCopyOfInput(k, [&](Tensor& x) {
    if (x.NumElements() == 0) return;
    const int64_t count = x.dim_size(0);
    Dims rows = IntsOf(k.input(1));
    for (int64_t& row : rows) row = (row % count + count) % count;
    ScatterRows(k.pool(), how, x, rows, k.input(2), x.NumElements() / count);
  });
}

void InplaceGradient(GradientContext& g, Combine how) {
  const Expr picked = g.Op("GatherV2", {g.grad(), g.Op("FloorMod", {g.input(1), DimOf(g.input(0), 0)}), g.Int(0)});
  g.set(0, how == Combine::kAssign ? g.Op(g.op(), {g.grad(), g.input(1), g.ZerosLike(picked)}) : g.grad());
  g.set(2, how == Combine::kSub ? -picked : picked);
}

template <Combine kHow>
constexpr OpRecord VariableRows(std::string_view name) {
  return {.name = name, .shape = ScatterShape, .run = With<Scatter, kHow>, .gradient = ZeroGradient};
}
template <Combine kHow>
constexpr OpRecord VariableNd(std::string_view name) {
  return {.name = name,
          .shape = UpdateNdShape<IndexVector::kRows>,
          .run = With<UpdateNd<IndexVector::kRows>, kHow>,
          .gradient = ZeroGradient};
}
template <Combine kHow, IndexVector kVector = IndexVector::kOneIndex>
constexpr OpRecord TensorNd(std::string_view name) {
  return {.name = name,
          .shape = UpdateNdShape<kVector>,
          .run = With<UpdateNd<kVector>, kHow>,
          .gradient = With<TensorScatterGradient<kVector>, kHow>};
}

using enum Combine;
constexpr OpRecord kOps[] = {
    {.name = "ScatterNd", .shape = ScatterNdShape, .run = ScatterNd, .gradient = ScatterNdGradient},
    TensorNd<kAssign>("TensorScatterUpdate"),
    TensorNd<kAdd>("TensorScatterAdd"),
    TensorNd<kSub>("TensorScatterSub"),
    TensorNd<kMin>("TensorScatterMin"),
    TensorNd<kMax>("TensorScatterMax"),
    TensorNd<kAdd, IndexVector::kRows>("ScatterNdNonAliasingAdd"),
    VariableRows<kAssign>("ScatterUpdate"),
    VariableRows<kAdd>("ScatterAdd"),
    VariableRows<kSub>("ScatterSub"),
    VariableRows<kMul>("ScatterMul"),
    VariableRows<kDiv>("ScatterDiv"),
    VariableRows<kMin>("ScatterMin"),
    VariableRows<kMax>("ScatterMax"),
    VariableNd<kAssign>("ScatterNdUpdate"),
    VariableNd<kAdd>("ScatterNdAdd"),
    VariableNd<kSub>("ScatterNdSub"),
    VariableNd<kMin>("ScatterNdMin"),
    VariableNd<kMax>("ScatterNdMax"),
    VariableRows<kAssign>("ResourceScatterUpdate"),
    VariableRows<kAdd>("ResourceScatterAdd"),
    VariableRows<kSub>("ResourceScatterSub"),
    VariableRows<kMul>("ResourceScatterMul"),
    VariableRows<kDiv>("ResourceScatterDiv"),
    VariableRows<kMin>("ResourceScatterMin"),
    VariableRows<kMax>("ResourceScatterMax"),
    VariableNd<kAssign>("ResourceScatterNdUpdate"),
    VariableNd<kAdd>("ResourceScatterNdAdd"),
    VariableNd<kSub>("ResourceScatterNdSub"),
    VariableNd<kMin>("ResourceScatterNdMin"),
    VariableNd<kMax>("ResourceScatterNdMax"),
    {.name = "InplaceUpdate",
     .shape = InplaceShape,
     .run = With<Inplace, kAssign>,
     .gradient = With<InplaceGradient, kAssign>},
    {.name = "InplaceAdd", .shape = InplaceShape, .run = With<Inplace, kAdd>, .gradient = With<InplaceGradient, kAdd>},
    {.name = "InplaceSub", .shape = InplaceShape, .run = With<Inplace, kSub>, .gradient = With<InplaceGradient, kSub>},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
