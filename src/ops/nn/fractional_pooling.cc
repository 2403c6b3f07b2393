// Pooling over windows of random sizes (Graham, "Fractional max-pooling").

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "ops/nn/pooler.h"
#include "ops/op.h"
#include "ops/random/philox.h"

namespace runnel {
namespace {

void FractionalPoolShape(ShapeContext& c) {
  Shape shape = c.input(0, 4);
  const std::vector<float>& ratios = c.attrs().Floats("pooling_ratio");
  Require(ratios.size() == 4, "pooling_ratio must have 4 entries, but has {}", ratios.size());
  for (const float ratio : ratios) Require(ratio >= 1, "pooling_ratio must be at least 1, but holds {}", ratio);
  if (ratios[0] != 1 || ratios[3] != 1) {
    Fail(StatusCode::kUnimplemented, "fractional pooling along the batch or the channels is not supported");
  }
  for (const int axis : {1, 2}) {
    const int64_t size = shape[axis];
    if (size >= 0) {
      Require(static_cast<float>(size) >= ratios[axis], "the pooling ratio {} exceeds the size {}", ratios[axis], size);
      shape.set_dim(axis, static_cast<int64_t>(
                              std::min<double>(static_cast<float>(size) / ratios[axis], static_cast<double>(size))));
    }
    c.set_output(axis, {AddDims(shape[axis], 1)});
  }
  c.set_output(0, shape);
}

// Cuts `size` into windows that differ by at most one, using the stream as TensorFlow does.
void DrawEdges(int64_t size, bool pseudo_random, Philox& philox, Span<int64_t> edges) {
  const auto count = static_cast<int64_t>(edges.size()) - 1;
  const int64_t narrow = size / count;
  RandomStream stream(philox);
  philox.Skip(pseudo_random ? 1 : (count + 3) / 4);
  edges[0] = 0;
  if (pseudo_random) {
    const auto real = [](int64_t n) { return static_cast<double>(n); };
    const double step = real(size) / real(count);
    const double phase =
        stream.Double() * std::min(real(narrow + 2) / step - 1, real(size + 1 - narrow) / step - real(count - 1));
    for (int64_t i = 1; i < count; ++i) edges[i] = static_cast<int64_t>(std::ceil(step * (real(i) + phase))) - 1;
    edges[count] = size;
    return;
  }
  for (int64_t i = 0; i < count; ++i) edges[i + 1] = narrow + (i < size % count ? 1 : 0);
  for (int64_t i = 1; i < count; ++i) std::swap(edges[i], edges[i + stream.Below(count + 1 - i)]);
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
}

Pooler PoolerOf(KernelContext& k, const TensorShape& input, const TensorShape& output, const Tensor& rows,
                const Tensor& columns) {
  const int64_t overlap = k.attrs().Bool("overlapping") ? 1 : 0;
  return Pooler(input, output, 1, 3, [&](int axis, int64_t i) {
    const int64_t* edges = (axis == 1 ? rows : columns).base<int64_t>();
    Require(edges[i] >= 0 && edges[i] <= edges[i + 1] && edges[i + 1] <= input[axis],
            "a pooling sequence must rise within [0, {}], but goes from {} to {}", input[axis], edges[i], edges[i + 1]);
    return Extent{edges[i], edges[i + 1] + overlap};
  });
}

template <Pooling kPooling>
void FractionalPool(KernelContext& k) {
  const Attrs& attrs = k.attrs();
  const bool deterministic = attrs.Bool("deterministic");
  Require(deterministic || (attrs.Int("seed") == 0 && attrs.Int("seed2") == 0),
          "seed and seed2 must be 0 unless deterministic is true");
  const auto first_stream = [&] { return std::make_shared<Philox>(Philox::FromAttrs(attrs)); };
  Philox philox = deterministic ? k.NodeState<Philox>(first_stream) : Philox::FromEntropy();
  const Tensor& x = k.input(0);
  for (const int axis : {1, 2}) {
    DrawEdges(x.dim_size(axis), attrs.Bool("pseudo_random"), philox, k.output(axis).values<int64_t>());
  }
  PoolerOf(k, x.shape(), k.output(0).shape(), k.output(1), k.output(2)).Pool(kPooling, x, k.output(0), k.pool());
}

// Checks the last three inputs: the output's gradient and the two sequences.
void SetInputGradientShape(ShapeContext& c, const Shape& input) {
  const int first = c.num_inputs() - 3;
  const Shape gradient = MergeShapes(c.input(first, 4), {input[0], kUnknownDim, kUnknownDim, input[3]});
  for (const int axis : {1, 2}) {
    const int64_t edges = c.input(first + axis, 1)[0];
    Require(edges < 0 || edges > gradient[axis], "a gradient of the shape {} needs more than {} pooling edges",
            gradient, edges);
  }
  c.set_output(0, input);
}

void FractionalMaxPoolGradShape(ShapeContext& c) {
  MergeShapes(c.input(1), c.input(2));
  SetInputGradientShape(c, c.input(0, 4));
}

void FractionalMaxPoolGrad(KernelContext& k) {
  const Pooler pooler = PoolerOf(k, k.input(0).shape(), k.input(2).shape(), k.input(3), k.input(4));
  AddAtPositions(k.input(2), pooler.FindLargest(k.input(0), k.pool()), k.output(0));
}

void FractionalAvgPoolGradShape(ShapeContext& c) {
  SetInputGradientShape(c, MergeShapes(c.shape_from(0), Shape::OfRank(4)));
}

void FractionalAvgPoolGrad(KernelContext& k) {
  // Shares of integers are added up before they are rounded.
  Tensor sums(DT_DOUBLE, k.output(0).shape());
  PoolerOf(k, sums.shape(), k.input(1).shape(), k.input(2), k.input(3))
      .SpreadEvenly(CastTo(k.input(1), DT_DOUBLE), sums, k.pool());
  CastElements(sums, k.output(0));
}

void FractionalMaxPoolGradient(GradientContext& g) {
  g.set(0, g.Op("FractionalMaxPoolGrad", {g.input(0), g.output(0), g.grad(), g.output(1), g.output(2)},
                g.attrs().Only({"overlapping"})));
}

void FractionalAvgPoolGradient(GradientContext& g) {
  g.set(0, g.Op("FractionalAvgPoolGrad", {g.ShapeOf(g.input(0), DT_INT64), g.grad(), g.output(1), g.output(2)},
                g.attrs().Only({"overlapping"})));
}

constexpr OpRecord kOps[] = {
    {.name = "FractionalMaxPool",
     .shape = FractionalPoolShape,
     .run = FractionalPool<Pooling::kMax>,
     .gradient = FractionalMaxPoolGradient,
     .flags = kStateful | kReadOnly},
    {.name = "FractionalAvgPool",
     .shape = FractionalPoolShape,
     .run = FractionalPool<Pooling::kAverage>,
     .gradient = FractionalAvgPoolGradient,
     .flags = kStateful | kReadOnly},
    {.name = "FractionalMaxPoolGrad", .shape = FractionalMaxPoolGradShape, .run = FractionalMaxPoolGrad},
    {.name = "FractionalAvgPoolGrad", .shape = FractionalAvgPoolGradShape, .run = FractionalAvgPoolGrad},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
