// Accumulators, which collect the gradients of several runs and drop those that are stale.

#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include "ops/containers/items.h"
#include "ops/run_control.h"
#include "ops/state/accumulate.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

// The sum of `count` tensors.
struct Sum {
  void Add(const Tensor& term, ThreadPool& pool) {
    if (count == 0) {
      total = DeepCopy(term);
    } else {
      AddInto(total, term, pool);
    }
    ++count;
  }

  Tensor Mean() const {
    const bool is_half = total.dtype() == DT_HALF || total.dtype() == DT_BFLOAT16;
    Tensor mean = is_half ? CastTo(total, DT_FLOAT) : total;
    Dispatch(kFloatAndComplexTypes, mean.dtype(), [&]<class T>() {
      for (T& value : mean.values<T>()) value /= T(static_cast<float>(count));
    });
    return CastTo(mean, total.dtype());
  }

  Tensor total;
  int64_t count = 0;
};

struct Accumulator final : Resource {
  Accumulator(const Attrs& attrs, bool sparse)
      : dtype(attrs.Type("dtype")),
        shape(attrs.Shape("shape")),
        mean(attrs.String("reduction_type") == "MEAN"),
        sparse(sparse) {}

  Tensor Reduced(const Sum& sum) const { return mean ? sum.Mean() : sum.total; }

  const DataType dtype;
  const Shape shape;
  const bool mean;
  const bool sparse;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  int64_t global_step = 0;
  int32_t applied = 0;
  // By row; a dense gradient is the one row 0.
  std::map<int64_t, Sum> sums;
  TensorShape row_shape;
};

Accumulator& AccumulatorInput(KernelContext& k) { return InputResource<Accumulator>(k, 0, "gradient accumulator"); }

Accumulator& AccumulatorInput(KernelContext& k, bool sparse) {
  Accumulator& accumulator = AccumulatorInput(k);
  Require(accumulator.sparse == sparse, "the accumulator is not for {} gradients", sparse ? "sparse" : "dense");
  Require(accumulator.dtype == k.attrs().Type("dtype"), "the accumulator holds {}, not {}", accumulator.dtype,
          k.attrs().Type("dtype"));
  return accumulator;
}

void CreateShape(ShapeContext& c) {
  const DataType type = c.attrs().Type("dtype");
  Require(DataTypeIsFloating(type) || DataTypeIsComplex(type), "the data type {} is not supported here", type);
  IsRefType(c.output_type(0)) ? HandlePairShape(c) : ScalarShapes(c);
}

template <bool kSparse>
Kernel PrepareCreate(KernelContext& k) {
  return PrepareNodeResource(k, false, [](KernelContext& k) -> std::shared_ptr<Resource> {
    return std::make_shared<Accumulator>(k.attrs(), kSparse);
  });
}

void ScalarSecondInput(ShapeContext& c) { RequireScalar(c, 1); }

void NumAccumulated(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k);
  const std::lock_guard lock(accumulator.mutex);
  *k.output(0).base<int32_t>() = accumulator.applied;
}

void SetGlobalStep(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k);
  const std::lock_guard lock(accumulator.mutex);
  accumulator.global_step = ScalarInt(k.input(1));
}

// Lets `add` put one gradient in, unless the step at input 1 is stale.
void Accumulate(KernelContext& k, Accumulator& accumulator, FunctionRef<void()> add) {
  const std::lock_guard lock(accumulator.mutex);
  if (ScalarInt(k.input(1)) < accumulator.global_step) return;
  add();
  ++accumulator.applied;
  accumulator.changed.notify_all();
}

void ApplyDense(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k, false);
  const Tensor& gradient = k.input(2);
  Accumulate(k, accumulator, [&] {
    MergeShapes(accumulator.shape, gradient.shape());
    accumulator.sums[0].Add(gradient, k.pool());
  });
}

void ApplySparseShape(ShapeContext& c) {
  RequireScalar(c, 1);
  MergeDims(c.input(2, 1)[0], c.input_at_least(3, 1)[0]);
}

void ApplySparse(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k, true);
  const Span<const int64_t> rows = k.input(2).values<int64_t>();
  const Tensor& values = k.input(3);
  Accumulate(k, accumulator, [&] {
    if (k.attrs().Bool("has_known_shape")) {
      MergeShapes(accumulator.shape, Shape(k.input(4).values<int64_t>()).Sub(0, std::max(accumulator.shape.rank(), 0)));
    }
    const TensorShape row_shape = values.shape().Sub(1);
    if (accumulator.shape.rank() > 0) MergeShapes(accumulator.shape.Sub(1), row_shape);
    if (accumulator.applied > 0) MergeShapes(accumulator.row_shape, row_shape);
    accumulator.row_shape = row_shape;
    for (int64_t i = 0; i < rows.size(); ++i) accumulator.sums[rows[i]].Add(values.SubSlice(i), k.pool());
  });
}

// Waits for as many gradients as input 1 asks for, lets `give` set the outputs, and starts the next step.
void Take(KernelContext& k, Accumulator& accumulator, FunctionRef<void()> give) {
  const int64_t required = ScalarInt(k.input(1));
  Require(required > 0, "num_required must be positive, but is {}", required);
  std::unique_lock lock(accumulator.mutex);
  k.control().Wait(accumulator.changed, lock, [&] { return accumulator.applied >= required; });
  give();
  accumulator.sums.clear();
  accumulator.applied = 0;
  ++accumulator.global_step;
}

void TakeDense(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k, false);
  Take(k, accumulator, [&] { k.set_output(0, accumulator.Reduced(accumulator.sums[0])); });
}

void TakeSparse(KernelContext& k) {
  Accumulator& accumulator = AccumulatorInput(k, true);
  Take(k, accumulator, [&] {
    Dims rows;
    std::vector<Tensor> values;
    for (const auto& [row, sum] : accumulator.sums) {
      rows.push_back(row);
      values.push_back(accumulator.Reduced(sum));
    }
    k.set_output(0, IntVector(rows, DT_INT64));
    const TensorShape shape = TensorShape::From(StackedShape(static_cast<int64_t>(rows.size()), accumulator.row_shape));
    StackItems(k.output(1, shape), [&](int64_t i) -> const Tensor& { return values[i]; });
    Dims dense_shape = shape.dim_sizes();
    dense_shape[0] = accumulator.shape.rank() > 0 ? accumulator.shape[0] : kUnknownDim;
    k.set_output(2, IntVector(dense_shape, DT_INT64));
  });
}

const OpRecord kOps[] = {
    {.name = "ConditionalAccumulator", .shape = CreateShape, .prepare = PrepareCreate<false>, .flags = kReadOnly},
    {.name = "ResourceConditionalAccumulator",
     .shape = CreateShape,
     .prepare = PrepareCreate<false>,
     .flags = kReadOnly},
    {.name = "SparseConditionalAccumulator", .shape = CreateShape, .prepare = PrepareCreate<true>, .flags = kReadOnly},
    {.name = "AccumulatorNumAccumulated", .shape = ScalarShapes, .run = NumAccumulated, .flags = kReadOnly},
    {.name = "ResourceAccumulatorNumAccumulated", .shape = ScalarShapes, .run = NumAccumulated, .flags = kReadOnly},
    {.name = "AccumulatorSetGlobalStep", .shape = ScalarSecondInput, .run = SetGlobalStep},
    {.name = "ResourceAccumulatorSetGlobalStep", .shape = ScalarSecondInput, .run = SetGlobalStep},
    {.name = "AccumulatorApplyGradient", .shape = ScalarSecondInput, .run = ApplyDense, .flags = kWakes},
    {.name = "ResourceAccumulatorApplyGradient", .shape = ScalarSecondInput, .run = ApplyDense, .flags = kWakes},
    {.name = "SparseAccumulatorApplyGradient", .shape = ApplySparseShape, .run = ApplySparse, .flags = kWakes},
    {.name = "AccumulatorTakeGradient", .shape = ScalarSecondInput, .run = TakeDense, .flags = kBlocks},
    {.name = "ResourceAccumulatorTakeGradient", .shape = ScalarSecondInput, .run = TakeDense, .flags = kBlocks},
    {.name = "SparseAccumulatorTakeGradient", .shape = ScalarSecondInput, .run = TakeSparse, .flags = kBlocks},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
