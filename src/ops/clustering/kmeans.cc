// What k-means needs: nearest centres, and the k-means++ and k-MC2 ways to choose the first ones.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/evaluate.h"
#include "ops/op.h"
#include "ops/random/philox.h"

namespace runnel {
namespace {

// Enough points at a time to repay packing the centres for a product.
constexpr int64_t kPointsPerBlock = 256;

std::vector<float> SquaredNorms(const Tensor& matrix) {
  const int64_t width = matrix.dim_size(1);
  std::vector<float> norms(matrix.dim_size(0));
  for (int64_t row = 0; row < norms.size(); ++row) {
    const float* x = matrix.base<float>() + row * width;
    norms[row] = std::inner_product(x, x + width, x, 0.0F);
  }
  return norms;
}

// From each row of `a` to each row of `b`, as |a|^2 - 2ab + |b|^2.
Tensor SquaredDistances(const Tensor& a, const Tensor& b, const std::vector<float>& b_norms) {
  Tensor distances = EvaluateOp("MatMul", {{"transpose_a", false}, {"transpose_b", true}}, {a, b}, {DT_FLOAT})[0];
  float* out = distances.base<float>();
  for (const float a_norm : SquaredNorms(a)) {
    for (const float b_norm : b_norms) {
      *out = a_norm - 2 * *out + b_norm;
      ++out;
    }
  }
  return distances;
}

void NearestShape(ShapeContext& c) {
  const Shape points = c.input(0, 2);
  const Shape centers = c.input(1, 2);
  MergeDims(points[1], centers[1]);
  c.input(2, 0);
  const std::optional<int64_t> wanted = c.int_value(2);
  Require(wanted.value_or(0) >= 0, "k must not be negative");
  for (int i = 0; i < 2; ++i) c.set_output(i, {points[0], std::min(wanted.value_or(kUnknownDim), centers[0])});
}

void NearestNeighbors(KernelContext& k) {
  const Tensor& points = k.input(0);
  const Tensor& centers = k.input(1);
  const int64_t wanted = k.output_shape(0)[1];
  int64_t* indices = k.output(0).base<int64_t>();
  float* distances = k.output(1).base<float>();
  if (wanted == 0) return;
  const std::vector<float> norms = SquaredNorms(centers);
  const int64_t blocks = (points.dim_size(0) + kPointsPerBlock - 1) / kPointsPerBlock;
  k.pool().For(blocks, kPointsPerBlock * centers.NumElements(), [&](int64_t begin, int64_t end) {
    std::vector<std::pair<float, int64_t>> order(norms.size());
    for (int64_t first = begin * kPointsPerBlock; first < end * kPointsPerBlock; first += kPointsPerBlock) {
      const int64_t last = std::min(first + kPointsPerBlock, points.dim_size(0));
      const Tensor block = SquaredDistances(points.Slice(first, last), centers, norms);
      for (int64_t point = first; point < last; ++point) {
        const float* row = block.base<float>() + (point - first) * norms.size();
        // NaN sorts last.
        for (int64_t i = 0; i < order.size(); ++i) order[i] = {std::isnan(row[i]) ? INFINITY : row[i], i};
        std::partial_sort(order.begin(), order.begin() + wanted, order.end());
        for (int64_t i = 0; i < wanted; ++i) {
          indices[point * wanted + i] = order[i].second;
          distances[point * wanted + i] = row[order[i].second];
        }
      }
    }
  });
}

RandomStream StreamOf(const Tensor& seed) {
  return RandomStream(Philox{.key = static_cast<uint64_t>(ScalarInt(seed))});
}

// Draws points with chances in proportion to their squared distance from the nearest one chosen so far.
class PlusPlusSampler {
 public:
  PlusPlusSampler(const Tensor& points, const Tensor& seed)
      : points_(points),
        norms_(SquaredNorms(points)),
        nearest_(norms_.size(), INFINITY),
        random_(StreamOf(seed)),
        chosen_(norms_.size()) {}

  // Takes the draw that leaves the points closest to their centres.
  int64_t Choose(int64_t retries) {
    int64_t best = 0;
    std::vector<float> best_nearest;
    double best_sum = 0;
    for (int64_t attempt = 0; attempt <= retries; ++attempt) {
      const int64_t point = Draw();
      const Tensor distances = SquaredDistances(points_.Slice(point, point + 1), points_, norms_);
      std::vector<float> nearest = nearest_;
      for (size_t i = 0; i < nearest.size(); ++i)
        nearest[i] = std::fmin(nearest[i], std::fmax(distances.base<float>()[i], 0.0F));
      nearest[point] = 0;
      const double sum = std::accumulate(nearest.begin(), nearest.end(), 0.0);
      if (attempt > 0 && !(sum < best_sum)) continue;
      best = point;
      best_sum = sum;
      best_nearest = std::move(nearest);
    }
    nearest_ = std::move(best_nearest);
    cumulative_.resize(nearest_.size());
    std::partial_sum(nearest_.begin(), nearest_.end(), cumulative_.begin());
    chosen_[best] = true;
    return best;
  }

 private:
  int64_t Draw() {
    // Distances say nothing at first, nor once only copies of chosen points are left.
    const bool weighted = !cumulative_.empty() && std::isnormal(cumulative_.back());
    while (true) {
      const int64_t point =
          weighted ? std::lower_bound(cumulative_.begin(), cumulative_.end(), random_.Float() * cumulative_.back()) -
                         cumulative_.begin()
                   : static_cast<int64_t>(random_.Below64(chosen_.size()));
      if (!chosen_[point]) return point;
    }
  }

  const Tensor& points_;
  const std::vector<float> norms_;
  std::vector<float> nearest_;
  std::vector<float> cumulative_;
  RandomStream random_;
  std::vector<bool> chosen_;
};

void PlusPlusShape(ShapeContext& c) {
  const Shape points = c.input(0, 2);
  for (int i = 1; i < 4; ++i) c.input(i, 0);
  const std::optional<int64_t> count = c.int_value(1);
  Require(!count || (*count > 0 && (points[0] < 0 || *count <= points[0])), "cannot sample {} of {} points",
          count.value_or(0), points[0]);
  c.set_output(0, {count.value_or(kUnknownDim), points[1]});
}

void PlusPlus(KernelContext& k) {
  Tensor& samples = k.output(0);
  const int64_t width = samples.dim_size(1);
  int64_t retries = ScalarInt(k.input(3));
  if (retries < 0) retries = 2 + static_cast<int64_t>(std::log(samples.dim_size(0)));
  PlusPlusSampler sampler(k.input(0), k.input(2));
  for (int64_t i = 0; i < samples.dim_size(0); ++i)
    CopyElements(samples, i * width, k.input(0), sampler.Choose(retries) * width, width);
}

void ChainShape(ShapeContext& c) {
  Require(c.input(0, 1)[0] != 0, "there must be at least one distance");
  c.input(1, 0);
  ScalarShapes(c);
}

// A Metropolis-Hastings walk over the candidates.
void Chain(KernelContext& k) {
  const auto distances = k.input(0).values<float>();
  RandomStream random = StreamOf(k.input(1));
  int64_t chosen = 0;
  for (int64_t i = 1; i < distances.size(); ++i) {
    if (distances[i] > random.Float() * distances[chosen]) chosen = i;
  }
  *k.output(0).base<int64_t>() = chosen;
}

const OpRecord kOps[] = {
    {.name = "NearestNeighbors", .shape = NearestShape, .run = NearestNeighbors},
    {.name = "KmeansPlusPlusInitialization", .shape = PlusPlusShape, .run = PlusPlus},
    {.name = "KMC2ChainInitialization", .shape = ChainShape, .run = Chain},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
