// Joining strings: across tensors, along axes, by segment and into n-grams.

#include <algorithm>
#include <cstring>
#include <string>

#include "ops/op.h"
#include "ops/ragged/row_splits.h"

namespace runnel {
namespace {

constexpr int64_t kCyclesAPart = 30;

// Separators and byte tokens are too short to repay a call.
char* Append(std::string_view text, char* to) {
  if (text.size() != 1) return std::copy(text.begin(), text.end(), to);
  *to = text[0];
  return to + 1;
}

// Sets `out` to part(0) ... part(count - 1) with separators between them, in one allocation at most.
template <class Part>
void Join(int64_t count, std::string_view separator, const Part& part, tstring& out) {
  size_t size = count > 0 ? (count - 1) * separator.size() : 0;
  for (int64_t i = 0; i < count; ++i) size += part(i).size();
  out.resize_uninitialized(size);
  char* to = out.mdata();
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) to = Append(separator, to);
    to = Append(part(i), to);
  }
}

// Scalars are repeated; all other inputs have one shape.
void StringJoinShape(ShapeContext& c) {
  Shape shape;
  bool all_scalars = true;
  for (int i = 0; i < c.num_inputs(); ++i) {
    all_scalars &= c.input(i).rank() == 0;
    if (c.input(i).rank() > 0) shape = MergeShapes(shape, c.input(i));
  }
  c.set_output(0, all_scalars ? TensorShape() : shape);
}

void StringJoin(KernelContext& k) {
  const std::string& separator = k.attrs().String("separator");
  const auto out = k.output(0).values<tstring>();
  for (size_t i = 0; i < out.size(); ++i) {
    const auto part = [&](int input) {
      return k.input(input).base<tstring>()[k.input(input).dims() > 0 ? i : 0].view();
    };
    Join(k.num_inputs(), separator, part, out[i]);
  }
}

int JoinedAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail(StatusCode::kOutOfRange, "axis {} is out of range for rank {}", axis, rank);
  return NormalizeAxis(axis, rank);
}

void ReduceJoinShape(ShapeContext& c) {
  const Shape& input = c.input(0);
  const bool keep_dims = c.attrs().Bool("keep_dims");
  const std::optional<Dims> axes = c.int_values(1);
  if (input.unknown_rank()) return;
  if (!axes) {
    if (keep_dims) c.set_output(0, Shape::OfRank(input.rank()));
    return;
  }
  Dims joined(input.rank(), 0);
  for (const int64_t axis : *axes) joined[JoinedAxis(axis, input.rank())] = 1;
  Dims dims;
  for (int d = 0; d < input.rank(); ++d) {
    if (keep_dims || joined[d] == 0) dims.push_back(joined[d] != 0 ? 1 : input[d]);
  }
  c.set_output(0, dims);
}

// The offsets of all positions along `axes`, of which the first varies fastest.
std::vector<int64_t> OffsetsAlong(const TensorShape& shape, const Dims& axes) {
  const Dims strides = StridesOf(shape);
  std::vector<int64_t> offsets = {0};
  for (const int64_t axis : axes) {
    const size_t block = offsets.size();
    offsets.resize(block * shape[axis]);
    for (size_t i = block; i < offsets.size(); ++i) offsets[i] = offsets[i - block] + strides[axis];
  }
  return offsets;
}

Kernel ReduceJoin(KernelContext& node) {
  const TensorShape& shape = node.input(0).shape();
  Dims joined = IntsOf(node.value(1));
  for (int64_t& axis : joined) axis = JoinedAxis(axis, shape.rank());
  Dims kept;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const auto times = std::count(joined.begin(), joined.end(), axis);
    Require(times <= 1, "axis {} is named more than once", axis);
    if (times == 0) kept.push_back(axis);
  }
  if (shape.num_elements() == 0) return [](KernelContext& k) { SetZero(k.output(0)); };
  return [starts = OffsetsAlong(shape, kept), parts = OffsetsAlong(shape, joined),
          separator = node.attrs().String("separator")](KernelContext& k) {
    const tstring* in = k.input(0).base<tstring>();
    tstring* out = k.output(0).base<tstring>();
    k.pool().For(starts.size(), kCyclesAPart * parts.size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Join(parts.size(), separator, [&](int64_t p) { return in[starts[i] + parts[p]].view(); }, out[i]);
      }
    });
  };
}

void SegmentJoinShape(ShapeContext& c) {
  c.input(2, 0);
  const std::optional<int64_t> segments = c.int_value(2);
  Require(segments.value_or(0) >= 0, "num_segments must not be negative");
  const Shape& ids = c.input(1);
  if (ids.unknown_rank() || c.input_at_least(0, ids.rank()).unknown_rank()) return;
  MergeShapes(c.input(0).Sub(0, ids.rank()), ids);
  c.set_output(0, Shape({segments.value_or(kUnknownDim)}).Concatenate(c.input(0).Sub(ids.rank())));
}

void UnsortedSegmentJoin(KernelContext& k) {
  Require(k.input(1).dims() > 0, "segment_ids must have at least one dimension");
  const std::string& separator = k.attrs().String("separator");
  Tensor& output = k.output(0);
  SetZero(output);
  const int64_t width = output.shape().Sub(1).num_elements();
  const tstring* in = k.input(0).base<tstring>();
  for (const int64_t id : IntsOf(k.input(1))) {
    Require(id >= 0 && id < output.dim_size(0), "segment id {} is not in [0, {})", id, output.dim_size(0));
    for (tstring& joined : output.values<tstring>().subspan(id * width, width)) {
      if (!joined.empty()) joined += separator;
      joined += *in++;
    }
  }
}

void NGramsShape(ShapeContext& c) {
  c.input(0, 1);
  c.set_output(0, {kUnknownDim});
  c.set_output(1, c.input(1, 1));
}

class NGramKernel {
 public:
  explicit NGramKernel(const Attrs& attrs)
      : separator_(attrs.String("separator")),
        left_pad_(attrs.String("left_pad")),
        right_pad_(attrs.String("right_pad")),
        widths_(attrs.Ints("ngram_widths")),
        pad_width_(attrs.Int("pad_width")),
        preserve_short_(attrs.Bool("preserve_short_sequences")) {
    for (const int64_t width : widths_) {
      Require(width > 0 && width <= kWidest, "an n-gram's width must be in [1, {}], not {}", kWidest, width);
    }
    Require(pad_width_ <= kWidest, "pad_width must be at most {}, not {}", kWidest, pad_width_);
  }

  void operator()(KernelContext& k) {
    const auto tokens = k.input(0).values<tstring>();
    const RowSplits splits(k.input(1));
    Dims out_splits(splits.size(), 0);
    if (splits.size() > 0) splits.Check(tokens.size());
    runs_.clear();
    total_ = 0;
    for (int64_t row = 0; row < splits.rows() && !tokens.empty(); ++row) {
      PlanRow(tokens.subspan(splits[row], splits.length(row)));
      out_splits[row + 1] = total_;
    }
    k.set_output(1, IntVector(out_splits, k.output_type(1)));
    tstring* out = k.output(0, {total_}).base<tstring>();
    k.pool().For(total_, 3 * kCyclesAPart, [&](int64_t begin, int64_t end) { Write(begin, end, out); });
  }

 private:
  static constexpr int64_t kWidest = 1 << 20;

  // All the windows of one width over one padded row, which become the outputs before `end`.
  struct Run {
    Span<const tstring> tokens;
    int64_t width;
    int64_t padding;
    int64_t begin;
    int64_t end;
  };

  void AddRun(Span<const tstring> tokens, int64_t width, int64_t padding) {
    const int64_t count = static_cast<int64_t>(tokens.size()) + 2 * padding - width + 1;
    if (count <= 0) return;
    runs_.push_back({tokens, width, padding, total_, total_ + count});
    total_ += count;
  }

  void PlanRow(Span<const tstring> tokens) {
    const int64_t before = total_;
    for (const int64_t width : widths_)
      AddRun(tokens, width, pad_width_ < 0 ? width - 1 : std::min(pad_width_, width - 1));
    if (!preserve_short_ || total_ > before || tokens.empty()) return;
    Require(pad_width_ >= 0, "pad_width must not be negative where a short sequence is preserved");
    AddRun(tokens, static_cast<int64_t>(tokens.size()) + 2 * pad_width_, pad_width_);
  }

  void Write(int64_t begin, int64_t end, tstring* out) const {
    auto run = std::partition_point(runs_.begin(), runs_.end(), [&](const Run& r) { return r.end <= begin; });
    for (int64_t i = begin; i < end; ++i) {
      if (i == run->end) ++run;
      const int64_t first = i - run->begin - run->padding;
      const auto part = [&](int64_t offset) -> std::string_view {
        const int64_t at = first + offset;
        if (at < 0) return left_pad_;
        return static_cast<size_t>(at) < run->tokens.size() ? run->tokens[at].view() : right_pad_;
      };
      Join(run->width, separator_, part, out[i]);
    }
  }

  std::string separator_;
  std::string left_pad_;
  std::string right_pad_;
  std::vector<int64_t> widths_;
  int64_t pad_width_;
  bool preserve_short_;
  std::vector<Run> runs_;
  int64_t total_ = 0;
};

Kernel StringNGrams(KernelContext& k) { return NGramKernel(k.attrs()); }

const OpRecord kOps[] = {
    {.name = "StringJoin", .shape = StringJoinShape, .run = StringJoin, .gradient = ZeroGradient},
    {.name = "ReduceJoin", .shape = ReduceJoinShape, .prepare = ReduceJoin, .gradient = ZeroGradient},
    {.name = "UnsortedSegmentJoin", .shape = SegmentJoinShape, .run = UnsortedSegmentJoin},
    {.name = "StringNGrams", .shape = NGramsShape, .prepare = StringNGrams},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
