#include "ops/random/sources.h"

#include "ops/state/handles.h"
#include "ops/variable.h"

namespace runnel {
namespace {

constexpr int32_t kThreeFryAlgorithm = 2;
constexpr int32_t kAnyAlgorithm = 3;

void RequirePhilox(int64_t algorithm) {
  Require(algorithm == kPhiloxAlgorithm || algorithm == kAnyAlgorithm, "Unsupported algorithm id: {}", algorithm);
}

// The state is the counter's halves and then the key, after the algorithm if `tagged`.
Philox AdvanceVariable(KernelContext& k, bool tagged, uint64_t results) {
  Philox before;
  VariableOf(k.input(0)).Update([&](Tensor& state) {
    Require(state.dtype() == DT_INT64 && state.dims() == 1, "the generator's state must be a vector of int64");
    const int64_t needed = tagged ? 4 : 3;
    const int64_t algorithm = !tagged ? ScalarInt(k.input(1)) : state.NumElements() > 0 ? IntAt(state, 0) : 0;
    if (algorithm == kThreeFryAlgorithm)
      Fail(StatusCode::kUnimplemented, "ThreeFry is only for XLA devices; use Philox");
    RequirePhilox(algorithm);
    Require(state.NumElements() >= needed, "the state of Philox must have at least {} elements, but has {}", needed,
            state.NumElements());
    uint64_t* words = state.base<uint64_t>() + needed - 3;
    before = {.key = words[2], .low = words[0], .high = words[1]};
    const Philox after = before.Skipped(results * kBlocksPerResult);
    words[0] = after.low;
    words[1] = after.high;
  });
  return before;
}

Tensor Broadcast(const Tensor& from, const TensorShape& shape) {
  const Tensor values = CastTo(from, DT_DOUBLE);
  if (values.NumElements() == shape.num_elements()) return values;
  Tensor out(DT_DOUBLE, shape);
  for (int64_t i = 0; i < out.NumElements(); ++i) {
    int64_t rest = i;
    int64_t index = 0;
    int64_t stride = 1;
    for (int axis = -1; axis >= -from.dims(); --axis) {
      index += rest % shape[axis] % from.dim_size(axis) * stride;
      rest /= shape[axis];
      stride *= from.dim_size(axis);
    }
    out.base<double>()[i] = values.base<double>()[index];
  }
  return out;
}

}  // namespace

int FirstParameter(Source source) {
  constexpr int kLeadingInputs[] = {1, 2, 4, 3, 2};
  return kLeadingInputs[static_cast<int>(source)];
}

void CheckKeyInputs(ShapeContext& c) {
  MergeShapes(c.input(1), {1});
  static_cast<void>(c.input(2, 1));
  RequireScalar(c, 3);
}

Shape RequestedShape(ShapeContext& c, Source source) {
  if (source == Source::kSeed) MergeShapes(c.input(1), {2});
  if (source == Source::kKey) CheckKeyInputs(c);
  if (source == Source::kVariable) RequireScalar(c, 1);
  const int shape = source == Source::kVariable ? 2 : source == Source::kTaggedVariable ? 1 : 0;
  static_cast<void>(c.input(shape, 1));
  return c.shape_from(shape);
}

Philox OpenStream(KernelContext& k, Source source, uint64_t results) {
  if (source == Source::kAttrs) return ReserveBlocks(k, results * kBlocksPerResult);
  if (source == Source::kSeed) return Philox::FromSeedTensor(k.input(1));
  if (source != Source::kKey) return AdvanceVariable(k, source == Source::kTaggedVariable, results);
  RequirePhilox(ScalarInt(k.input(3)));
  const Span<const uint64_t> counter = k.input(2).values<uint64_t>();
  Require(counter.size() >= 2, "the counter of Philox must have at least 2 elements, but has {}", counter.size());
  return {.key = k.input(1).item<uint64_t>(), .low = counter[0], .high = counter[1]};
}

std::vector<Tensor> BatchParameters(KernelContext& k, int first) {
  Shape batch = TensorShape();
  for (int i = first; i < k.num_inputs(); ++i) batch = BroadcastShapes(batch, k.input(i).shape());
  const Shape& out = k.output_shape(0);
  Require(out.rank() >= batch.rank() && out.Sub(out.rank() - batch.rank()) == batch,
          "the shape {} must end with the parameters' shape {}", out, batch);
  std::vector<Tensor> parameters;
  for (int i = first; i < k.num_inputs(); ++i) parameters.push_back(Broadcast(k.input(i), TensorShape::From(batch)));
  return parameters;
}

double RoundedTo(DataType type, double value) {
  if (type == DT_DOUBLE) return value;
  const auto narrow = static_cast<float>(value);
  return type == DT_HALF ? static_cast<float>(half(narrow)) : narrow;
}

}  // namespace runnel
