// XLA's sorts, all of which are stable here.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/xla/arrays.h"
#include "ops/xla/computation.h"

namespace runnel::xla {
namespace {

// Integers in the order of the numbers. For floats that is the total order, with -0 before 0 and NaN at the ends by its
// sign, or else the usual one, with every NaN last.
Dims RanksOf(const Tensor& keys, bool is_total) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  Dims ranks(keys.NumElements(), 0);
  if (DataTypeIsFloating(keys.dtype())) {
    const Tensor wide = CastTo(keys, DT_DOUBLE);
    std::ranges::transform(wide.values<double>(), ranks.begin(), [&](double key) {
      if (!is_total && (key == 0 || std::isnan(key))) return key == 0 ? 0 : kLargest;
      const auto bits = std::bit_cast<int64_t>(key);
      return bits < 0 ? bits ^ kLargest : bits;
    });
  } else {
    Require(!DataTypeIsComplex(keys.dtype()), "numbers of type {} have no order", keys.dtype());
    const Tensor wide = CastTo(keys, DT_INT64);
    const int64_t flip = keys.dtype() == DT_UINT64 ? ~kLargest : 0;
    std::ranges::transform(wide.values<int64_t>(), ranks.begin(), [&](int64_t key) { return key ^ flip; });
  }
  return ranks;
}

// `order` has lines of `length` positions, each of which is sorted by itself.
void SortByRanks(ThreadPool& pool, Dims& order, int64_t length, const Dims& ranks, bool descends) {
  pool.For(std::ssize(order) / length, 100 * length, [&](int64_t begin, int64_t end) {
    std::vector<std::pair<int64_t, int64_t>> line(length);
    for (int64_t first = begin * length; first < end * length; first += length) {
      for (int64_t i = 0; i < length; ++i) line[i] = {descends ? ~ranks[first + i] : ranks[first + i], first + i};
      std::ranges::sort(line);
      for (int64_t i = 0; i < length; ++i) order[first + i] = line[i].second;
    }
  });
}

// Batcher's merge exchange (Knuth, algorithm 5.2.2M). The comparisons of a stage are independent, so the comparator
// runs once for them all, and whatever it answers, the result is a permutation.
void SortByNetwork(ThreadPool& pool, Dims& order, int64_t length, const Computation& less,
                   Span<const Tensor> operands) {
  const auto stage = [&](int64_t mask, int64_t bit, int64_t distance) {
    Dims places;
    Dims earlier;
    Dims later;
    for (int64_t at = 0; at < std::ssize(order); ++at) {
      if (at % length + distance >= length || (at % length & mask) != bit) continue;
      places.push_back(at);
      earlier.push_back(std::min(order[at], order[at + distance]));
      later.push_back(std::max(order[at], order[at + distance]));
    }
    std::vector<Tensor> arguments;
    for (const Tensor& operand : operands)
      arguments.insert(arguments.end(), {RowsOf(pool, operand, later), RowsOf(pool, operand, earlier)});
    // The element that came later goes first only if it is less, which keeps ties in their order.
    const Tensor overtakes = less.Apply(arguments)[0];
    for (size_t i = 0; i < places.size(); ++i) {
      if (overtakes.base<bool>()[i]) std::swap(earlier[i], later[i]);
      order[places[i]] = earlier[i];
      order[places[i] + distance] = later[i];
    }
  };
  const auto top = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length - 1)));
  for (int64_t p = top; p > 0; p /= 2) {
    stage(p, 0, p);
    for (int64_t q = top; q > p; q /= 2) stage(p, p, q - p);
  }
}

void SortShape(ShapeContext& c) {
  Shape shape;
  for (int i = 0; i < c.num_outputs(); ++i) shape = MergeShapes(shape, c.input_at_least(i, 1));
  if (c.num_inputs() > c.num_outputs()) c.input(c.num_outputs(), 0);
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shape);
}

void Sort(KernelContext& k) {
  const int count = k.num_outputs();
  const bool has_comparator = k.num_inputs() > count;
  const TensorShape& shape = k.input(0).shape();
  const int axis = NormalizeAxis(has_comparator ? ScalarInt(k.input(count)) : -1, shape.rank());
  const Dims axes = Joined({OtherAxes(shape.rank(), {Dims{axis}}), Dims{axis}});
  std::vector<Tensor> operands;
  for (int i = 0; i < count; ++i) {
    k.output(i);
    operands.push_back(Transposed(k.pool(), k.input(i), axes));
  }
  if (shape.num_elements() == 0) return;
  Dims order(shape.num_elements(), 0);
  std::iota(order.begin(), order.end(), 0);
  if (has_comparator) {
    const Computation less(k, "comparator", {DT_BOOL});
    const std::optional<Computation::Keys> keys = less.KeysOf(operands);
    if (keys && SameContents(keys->lower, keys->upper)) {
      SortByRanks(k.pool(), order, shape[axis], RanksOf(keys->lower, false), keys->descends);
    } else {
      SortByNetwork(k.pool(), order, shape[axis], less, operands);
    }
  } else {
    SortByRanks(k.pool(), order, shape[axis], RanksOf(operands[0], true), false);
  }
  const TensorShape box = operands[0].shape();
  for (int i = 0; i < count; ++i) {
    StridedCopy(k.output_type(i), box.dim_sizes(), {Picked(StridesOf(shape), axes), 0}, Layout::Of(box))
        .Run(k.pool(), k.output(i).data(), RowsOf(k.pool(), operands[i], order).data());
  }
}

const OpRecord kOps[] = {
    {.name = "XlaSort", .shape = SortShape, .run = Sort},
    {.name = "XlaKeyValueSort", .shape = SortShape, .run = Sort},
    {.name = "XlaVariadicSort", .shape = SortShape, .run = Sort},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::xla
