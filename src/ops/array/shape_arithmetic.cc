// Ops that report shapes, or compute with shapes and axes held in tensors.

#include <algorithm>
#include <string>

#include "ops/array/axes.h"
#include "ops/array/index_output.h"
#include "ops/op.h"

namespace runnel {
namespace {

void ShapeShapes(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.set_output(i, {c.input(i).rank()});
}

void Shapes(KernelContext& k) {
  for (int i = 0; i < k.num_inputs(); ++i) StoreInts(k.output(i), k.input(i).shape().dim_sizes().data());
}

void Size(KernelContext& k) {
  const int64_t size = k.input(0).NumElements();
  StoreInts(k.output(0), &size);
}

void Rank(KernelContext& k) { *k.output(0).base<int32_t>() = k.input(0).dims(); }

void BroadcastArgsShape(ShapeContext& c) {
  const int64_t a = c.input(0, 1)[0];
  const int64_t b = c.input(1, 1)[0];
  c.set_output(0, {a == kUnknownDim || b == kUnknownDim ? kUnknownDim : std::max(a, b)});
}

// The two shapes that the inputs hold, padded with ones to one rank, and their broadcast.
struct BroadcastPair {
  explicit BroadcastPair(const KernelContext& k) : a(IntsOf(k.input(0))), b(IntsOf(k.input(1))), same(a == b) {
    const size_t rank = std::max(a.size(), b.size());
    Require(rank <= Shape::MaxDimensions(), "a shape cannot have {} dimensions", rank);
    while (a.size() < rank) a.insert(0, 1);
    while (b.size() < rank) b.insert(0, 1);
    for (size_t i = 0; i < rank; ++i) {
      Require(a[i] == b[i] || a[i] == 1 || b[i] == 1, "Incompatible shapes: {} vs. {}", a, b);
      both.push_back(a[i] == 1 ? b[i] : a[i]);
    }
  }
  Dims a;
  Dims b;
  bool same;
  Dims both;
};

void BroadcastArgs(KernelContext& k) { StoreInts(k.output(0), BroadcastPair(k).both.data()); }

void BroadcastGradientArgsShape(ShapeContext& c) {
  for (int i = 0; i < 2; ++i) {
    c.input(i, 1);
    c.set_output(i, {kUnknownDim});
  }
}

void BroadcastGradientArgs(KernelContext& k) {
  const BroadcastPair pair(k);
  for (int i = 0; i < 2; ++i) {
    const Dims& shape = i == 0 ? pair.a : pair.b;
    Dims axes;
    for (size_t axis = 0; axis < shape.size() && !pair.same; ++axis) {
      if (shape[axis] == 1) axes.push_back(static_cast<int64_t>(axis));
    }
    StoreInts(k.output(i, {static_cast<int64_t>(axes.size())}), axes.data());
  }
}

void ConcatOffsetShape(ShapeContext& c) {
  c.input(0, 0);
  Shape shape = Shape::OfRank(1);
  for (int i = 1; i < c.num_inputs(); ++i) shape = MergeShapes(shape, c.input(i));
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, shape);
}

void ConcatOffset(KernelContext& k) {
  const Dims first = IntsOf(k.input(1));
  const int axis = NormalizeAxis(ScalarInt(k.input(0)), static_cast<int>(first.size()));
  Dims offset(first.size());
  for (int i = 0; i < k.num_outputs(); ++i) {
    Dims shape = IntsOf(k.input(i + 1));
    const int64_t size = std::exchange(shape[axis], first[axis]);
    Require(shape == first, "shape {} differs from shape 0, {}, outside axis {}", i, first, axis);
    StoreInts(k.output(i), offset.data());
    offset[axis] = CheckedAdd(offset[axis], size);
  }
}

void VectorShape(ShapeContext& c) { c.set_output(0, c.input(0, 1)); }

void InvertPermutation(KernelContext& k) {
  const Dims permutation = IntsOf(k.input(0));
  const auto size = static_cast<int64_t>(permutation.size());
  Dims inverse(size, -1);
  for (int64_t i = 0; i < size; ++i) {
    const int64_t to = permutation[i];
    Require(to >= 0 && to < size, "{} is not between 0 and {}", to, size);
    Require(std::exchange(inverse[to], i) < 0, "{} is duplicated in the input", to);
  }
  StoreInts(k.output(0), inverse.data());
}

void UnravelIndexShape(ShapeContext& c) {
  Require(c.input(0).rank() <= 1, "the indices must be a scalar or a vector, not {}", c.input(0));
  c.set_output(0, c.input(1, 1).Concatenate(c.input(0)));
}

void UnravelIndex(KernelContext& k) {
  Dims indices = IntsOf(k.input(0));
  const Dims dims = IntsOf(k.input(1));
  Require(!indices.empty(), "the indices must not be empty");
  const int64_t limit = k.output_type(0) == DT_INT32 ? INT32_MAX : INT64_MAX;
  int64_t total = 1;
  for (const int64_t size : dims) {
    Require(size > 0, "dims must be positive, but are {}", dims);
    Require(total <= limit / size, "the product of dims {} overflows {}", dims, k.output_type(0));
    total *= size;
  }
  for (const int64_t index : indices) Require(index < total, "index {} is out of bounds for dims {}", index, dims);
  Dims coordinates(k.output(0).NumElements());
  for (size_t axis = dims.size(); axis-- > 0;) {
    for (size_t i = 0; i < indices.size(); ++i) {
      // Rounding down makes negative indices count from the end.
      const int64_t rest = indices[i] % dims[axis];
      coordinates[axis * indices.size() + i] = rest < 0 ? rest + dims[axis] : rest;
      indices[i] = indices[i] / dims[axis] - (rest < 0 ? 1 : 0);
    }
  }
  StoreInts(k.output(0), coordinates.data());
}

// The two formats of a DataFormat op: 4 or 5 letters, each a permutation of the other.
struct Formats {
  explicit Formats(const Attrs& attrs) : from(attrs.String("src_format")), to(attrs.String("dst_format")) {
    bool valid = (from.size() == 4 || from.size() == 5) && to.size() == from.size();
    for (const char letter : from) {
      valid = valid && from.find(letter) == from.rfind(letter) && to.find(letter) != std::string::npos;
    }
    Require(valid, "the formats must be permutations of the same 4 or 5 letters, but are '{}' and '{}'", from, to);
  }
  std::string from;
  std::string to;
};

void DataFormatDimMap(KernelContext& k) {
  const Formats formats(k.attrs());
  const auto rank = static_cast<int64_t>(formats.from.size());
  Dims axes = IntsOf(k.input(0));
  for (int64_t& axis : axes) axis = static_cast<int64_t>(formats.to.find(formats.from[(axis % rank + rank) % rank]));
  StoreInts(k.output(0), axes.data());
}

void DataFormatVecPermute(KernelContext& k) {
  Formats formats(k.attrs());
  const Shape& shape = k.input(0).shape();
  const auto rank = static_cast<int64_t>(formats.from.size());
  Require(shape.rank() == 1 || (shape.rank() == 2 && shape[1] == 2),
          "the input must be a vector or a matrix with 2 columns, not {}", shape);
  if (shape[0] == rank - 2) {
    const auto not_spatial = [&](char letter) {
      return letter != 'H' && letter != 'W' && (letter != 'D' || rank == 4);
    };
    std::erase_if(formats.from, not_spatial);
    std::erase_if(formats.to, not_spatial);
  }
  Require(shape[0] == static_cast<int64_t>(formats.from.size()),
          "the input must have an entry for each of the {} dimensions, or for each spatial one, but has shape {}", rank,
          shape);
  const int64_t width = shape.rank();
  for (int64_t i = 0; i < shape[0]; ++i) {
    const auto source = static_cast<int64_t>(formats.from.find(formats.to[i]));
    CopyElements(k.output(0), i * width, k.input(0), source * width, width);
  }
}

const OpRecord kOps[] = {
    {.name = "Shape", .shape = ShapeShapes, .run = Shapes, .gradient = ZeroGradient, .flags = kShapeOnly},
    {.name = "ShapeN", .shape = ShapeShapes, .run = Shapes, .gradient = ZeroGradient, .flags = kShapeOnly},
    {.name = "Size", .shape = ScalarShapes, .run = Size, .gradient = ZeroGradient, .flags = kShapeOnly},
    {.name = "Rank", .shape = ScalarShapes, .run = Rank, .gradient = ZeroGradient, .flags = kShapeOnly},
    {.name = "BroadcastArgs", .shape = BroadcastArgsShape, .run = BroadcastArgs},
    {.name = "BroadcastGradientArgs",
     .shape = BroadcastGradientArgsShape,
     .run = BroadcastGradientArgs,
     .gradient = ZeroGradient},
    {.name = "ConcatOffset", .shape = ConcatOffsetShape, .run = ConcatOffset, .gradient = ZeroGradient},
    {.name = "InvertPermutation", .shape = VectorShape, .run = InvertPermutation, .gradient = ZeroGradient},
    {.name = "UnravelIndex", .shape = UnravelIndexShape, .run = UnravelIndex},
    {.name = "DataFormatDimMap", .shape = UnchangedShape, .run = DataFormatDimMap},
    {.name = "DataFormatVecPermute", .shape = UnchangedShape, .run = DataFormatVecPermute},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
