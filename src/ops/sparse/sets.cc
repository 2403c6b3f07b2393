// Ops that treat the last dimension of a dense or sparse tensor as a set or a sequence.

#include <algorithm>
#include <cstring>
#include <iterator>
#include <limits>

#include "ops/sparse/sparse_tensor.h"

namespace runnel {
namespace {

// The values of a tensor, and for each the offset of its group among all but the last dimension.
struct Groups {
  Tensor values;
  Positions group_of;
  TensorShape shape;
};

TensorShape GroupShape(Span<const int64_t> shape) {
  Require(shape.size() >= 2, "the rank must be at least 2, but the shape is {}", shape);
  return TensorShape(shape.subspan(0, shape.size() - 1));
}

Positions GroupOffsets(const SparseTensor& sparse, const TensorShape& group_shape) {
  Dims strides = StridesOf(group_shape);
  strides.push_back(0);
  return sparse.indices.Offsets(strides);
}

Groups DenseGroups(const Tensor& dense) {
  Groups groups = {dense, Iota(dense.NumElements()), GroupShape(dense.shape().dim_sizes())};
  for (int64_t& position : groups.group_of) position /= dense.dim_size(-1);
  return groups;
}

Groups SparseGroups(const KernelContext& k, int first) {
  const SparseTensor sparse(k, first);
  const TensorShape shape = GroupShape(sparse.shape);
  sparse.CheckBounds();
  if (k.attrs().Bool("validate_indices")) sparse.indices.CheckOrdered();
  return {sparse.values, GroupOffsets(sparse, shape), shape};
}

// Orders positions by group and then by value.
class MemberOrder {
 public:
  MemberOrder(const Positions& group_of, const Tensor& values)
      : group_of_(group_of), values_(values.dtype() == DT_STRING ? values : CastTo(values, DT_INT64)) {}

  bool operator()(int64_t a, int64_t b) const {
    if (group_of_[a] != group_of_[b]) return group_of_[a] < group_of_[b];
    if (values_.dtype() == DT_STRING) return values_.base<tstring>()[a] < values_.base<tstring>()[b];
    return values_.base<int64_t>()[a] < values_.base<int64_t>()[b];
  }

  // The positions in [begin, end), in order and without repeated members.
  Positions Distinct(int64_t begin, int64_t end) const {
    Positions members = Iota(end - begin);
    for (int64_t& member : members) member += begin;
    std::sort(members.begin(), members.end(), std::cref(*this));
    members.erase(std::unique(members.begin(), members.end(), [&](int64_t a, int64_t b) { return !(*this)(a, b); }),
                  members.end());
    return members;
  }

 private:
  const Positions& group_of_;
  Tensor values_;
};

Positions ApplySetOperation(std::string operation, const Positions& a, const Positions& b, const MemberOrder& order) {
  for (char& c : operation) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  Positions result;
  const auto out = std::back_inserter(result);
  if (operation == "a-b" || operation == "b-a") {
    const Positions& kept = operation == "a-b" ? a : b;
    const Positions& removed = operation == "a-b" ? b : a;
    std::set_difference(kept.begin(), kept.end(), removed.begin(), removed.end(), out, std::cref(order));
  } else if (operation == "intersection") {
    std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), out, std::cref(order));
  } else {
    Require(operation == "union", "set_operation must be a-b, b-a, intersection or union, not '{}'", operation);
    std::set_union(a.begin(), a.end(), b.begin(), b.end(), out, std::cref(order));
  }
  return result;
}

// Dense operands take one input and come before sparse ones, which take three.
bool FirstIsDense(const NodeContext& node) { return node.num_inputs() < 6; }
bool SecondIsDense(const NodeContext& node) { return node.num_inputs() == 2; }

void SetOperationShape(ShapeContext& c) {
  const auto rank_of = [&](bool dense, int first) -> int64_t {
    return dense ? c.input_at_least(first, 2).rank() : SparseInputSizes(c, first).rank;
  };
  SetSparseOutput(c,
                  {.rank = MergeDims(rank_of(FirstIsDense(c), 0), rank_of(SecondIsDense(c), FirstIsDense(c) ? 1 : 3))});
}

void SetOperation(KernelContext& k) {
  const Groups a = FirstIsDense(k) ? DenseGroups(k.input(0)) : SparseGroups(k, 0);
  const Groups b = SecondIsDense(k) ? DenseGroups(k.input(1)) : SparseGroups(k, FirstIsDense(k) ? 1 : 3);
  Require(a.shape == b.shape, "all but the last dimensions must be equal, but are {} and {}", a.shape, b.shape);
  const Tensor values = ConcatElements({a.values, b.values}, a.values.dtype());
  Positions group_of = a.group_of;
  group_of.insert(group_of.end(), b.group_of.begin(), b.group_of.end());
  const MemberOrder order(group_of, values);
  const Positions members = ApplySetOperation(k.attrs().String("set_operation"), order.Distinct(0, a.group_of.size()),
                                              order.Distinct(a.group_of.size(), group_of.size()), order);

  const Dims strides = StridesOf(a.shape);
  Dims shape = a.shape.dim_sizes();
  shape.push_back(0);
  int64_t* coordinate = k.output(0, {std::ssize(members), a.shape.rank() + 1}).base<int64_t>();
  for (int64_t i = 0, column = 0; i < members.size(); ++i) {
    const int64_t group = group_of[members[i]];
    column = i > 0 && group == group_of[members[i - 1]] ? column + 1 : 0;
    for (size_t d = 0; d < strides.size(); ++d) *coordinate++ = group / strides[d] % shape[d];
    *coordinate++ = column;
    shape.back() = std::max(shape.back(), column + 1);
  }
  k.set_output(1, PickRows(values, members));
  k.set_output(2, ShapeVector(shape));
}

void SetSizeShape(ShapeContext& c) { SparseInputSizes(c, 0); }

void SetSize(KernelContext& k) {
  const Groups groups = SparseGroups(k, 0);
  Tensor& sizes = k.output(0, groups.shape);
  SetZero(sizes);
  for (const int64_t member : MemberOrder(groups.group_of, groups.values).Distinct(0, groups.group_of.size())) {
    ++sizes.base<int32_t>()[groups.group_of[member]];
  }
}

void EditDistanceShape(ShapeContext& c) {
  const int64_t rank = MergeDims(SparseInputSizes(c, 0).rank, SparseInputSizes(c, 3).rank);
  const std::optional<Dims> hypothesis = c.int_values(2);
  const std::optional<Dims> truth = c.int_values(5);
  if (!hypothesis || !truth) return;
  Dims larger = *truth;
  for (int64_t d = 0; d < rank; ++d) larger[d] = std::max(larger[d], (*hypothesis)[d]);
  c.set_output(0, GroupShape(larger));
}

// The sequences of a sparse tensor, taken one group after another.
class Sequences {
 public:
  Sequences(const SparseTensor& sparse, const TensorShape& group_shape) : sparse_(sparse.Sorted()) {
    Dims bounds = group_shape.dim_sizes();
    bounds.push_back(std::numeric_limits<int64_t>::max());
    sparse_.indices.CheckBounds(bounds);
    group_of_ = GroupOffsets(sparse_, group_shape);
    if (DataTypeIsFloating(sparse_.values.dtype())) sparse_.values = CastTo(sparse_.values, DT_DOUBLE);
  }

  // Groups must come in order.
  void MoveTo(int64_t group) {
    for (begin_ = end_; end_ < group_of_.size() && group_of_[end_] == group;) ++end_;
  }
  int64_t length() const { return end_ - begin_; }

  bool SameSymbol(int64_t i, const Sequences& other, int64_t j) const {
    const Tensor& a = sparse_.values;
    const Tensor& b = other.sparse_.values;
    i += begin_;
    j += other.begin_;
    if (a.dtype() == DT_STRING) return a.base<tstring>()[i] == b.base<tstring>()[j];
    if (a.dtype() == DT_DOUBLE) return a.base<double>()[i] == b.base<double>()[j];
    return std::memcmp(a.base<char>() + i * symbol_bytes_, b.base<char>() + j * symbol_bytes_, symbol_bytes_) == 0;
  }

 private:
  SparseTensor sparse_;
  size_t symbol_bytes_ = ElementSize(sparse_.values.dtype());
  Positions group_of_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

int64_t Levenshtein(const Sequences& a, const Sequences& b) {
  Positions distances = Iota(b.length() + 1);
  for (int64_t i = 0; i < a.length(); ++i) {
    int64_t diagonal = distances[0]++;
    for (int64_t j = 0; j < b.length(); ++j) {
      const int64_t substituted = diagonal + (a.SameSymbol(i, b, j) ? 0 : 1);
      diagonal = distances[j + 1];
      distances[j + 1] = std::min(substituted, std::min(distances[j], diagonal) + 1);
    }
  }
  return distances.back();
}

void EditDistance(KernelContext& k) {
  Tensor& output = k.output(0);
  Require(output.NumElements() > 0, "there are no sequences in shape {}", output.shape());
  Sequences hypothesis(SparseTensor(k, 0), output.shape());
  Sequences truth(SparseTensor(k, 3), output.shape());
  const bool normalize = k.attrs().Bool("normalize");
  for (int64_t group = 0; group < output.NumElements(); ++group) {
    hypothesis.MoveTo(group);
    truth.MoveTo(group);
    const auto distance = static_cast<float>(Levenshtein(hypothesis, truth));
    output.base<float>()[group] = normalize && distance > 0 ? distance / static_cast<float>(truth.length()) : distance;
  }
}

const OpRecord kOps[] = {
    {.name = "DenseToDenseSetOperation", .shape = SetOperationShape, .run = SetOperation, .gradient = ZeroGradient},
    {.name = "DenseToSparseSetOperation", .shape = SetOperationShape, .run = SetOperation, .gradient = ZeroGradient},
    {.name = "SparseToSparseSetOperation", .shape = SetOperationShape, .run = SetOperation, .gradient = ZeroGradient},
    {.name = "SetSize", .shape = SetSizeShape, .run = SetSize, .gradient = ZeroGradient},
    {.name = "EditDistance", .shape = EditDistanceShape, .run = EditDistance, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
