// XLA's products and convolutions. The compiler respells the usual ones, so these kernels serve the rest.

#include "ops/xla/products.h"

#include "ops/array/axes.h"
#include "ops/evaluate.h"
#include "ops/run_control.h"

namespace runnel::xla {

DotNumbers::DotNumbers(const Attrs& attrs, int lhs_rank, int rhs_rank) {
  for (const int side : {0, 1}) {
    contracted[side] = NumbersField(attrs, 1 + side);
    batch[side] = NumbersField(attrs, 3 + side);
    free[side] = OtherAxes(side == 0 ? lhs_rank : rhs_rank, {batch[side], contracted[side]});
  }
  Require(batch[0].size() == batch[1].size() && contracted[0].size() == contracted[1].size(),
          "the batch axes {} and {}, and the contracted axes {} and {}, must pair up", batch[0], batch[1],
          contracted[0], contracted[1]);
}

std::string DotNumbers::Equation() const {
  constexpr std::string_view kLabels = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const size_t shared = batch[0].size() + contracted[0].size();
  Require(shared + free[0].size() + free[1].size() <= kLabels.size(), "a product may have at most {} axes",
          kLabels.size());
  std::string terms[2];
  std::string output(kLabels.substr(0, batch[0].size()));
  size_t next = shared;
  for (const int side : {0, 1}) {
    const Dims axes = Joined({batch[side], contracted[side], free[side]});
    terms[side].resize(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      terms[side][axes[i]] = kLabels[i < shared ? i : next++];
      if (i >= shared) output += terms[side][axes[i]];
    }
  }
  return Format("{},{}->{}", terms[0], terms[1], output);
}

ConvNumbers::ConvNumbers(const Attrs& attrs, int rank)
    : input(Joined({Dims{NumberField(attrs, 7)}, NumbersField(attrs, 11), Dims{NumberField(attrs, 8)}})),
      filter(Joined({NumbersField(attrs, 6), Dims{NumberField(attrs, 3), NumberField(attrs, 4)}})),
      output(Joined({Dims{NumberField(attrs, 9)}, NumbersField(attrs, 12), Dims{NumberField(attrs, 10)}})) {
  for (const Dims* axes : {&input, &filter, &output})
    Require(OtherAxes(rank, {*axes}).empty(), "the dimension numbers {} must name all {} axes", *axes, rank);
}

namespace {

// An operand in the type that sums are taken in. Narrow integers wrap around alike in a wider one.
Tensor Widened(const KernelContext& k, int i) {
  const DataType type = k.output_type(0);
  return CastTo(k.input(i), !DataTypeIsInteger(type) ? type : DataTypeSize(type) > 4 ? DT_INT64 : DT_INT32);
}

Tensor Einsum(const std::string& equation, const Tensor& a, const Tensor& b) {
  return EvaluateOp("Einsum", {{"equation", equation}, {"N", 2}}, {a, b}, {a.dtype()})[0];
}

void DotShape(ShapeContext& c) {
  const Shape& a = c.input(0);
  const Shape& b = c.input(1);
  if (a.unknown_rank() || b.unknown_rank()) return;
  const DotNumbers numbers(c.attrs(), a.rank(), b.rank());
  const auto shared = [&](const Dims* axes) {
    return MergeShapes(Picked(a.dim_sizes(), axes[0]), Picked(b.dim_sizes(), axes[1])).dim_sizes();
  };
  shared(numbers.contracted);
  c.set_output(0, Joined({shared(numbers.batch), Picked(a.dim_sizes(), numbers.free[0]),
                          Picked(b.dim_sizes(), numbers.free[1])}));
}

void Dot(KernelContext& k) {
  const DotNumbers numbers(k.attrs(), k.input(0).dims(), k.input(1).dims());
  k.set_output(0, CastTo(Einsum(numbers.Equation(), Widened(k, 0), Widened(k, 1)), k.output_type(0)));
}

void EinsumShape(ShapeContext& c) { FindOpRecord("Einsum")->shape(c); }
Kernel PrepareEinsum(KernelContext& k) { return FindOpRecord("Einsum")->prepare(k); }

void ConvShape(ShapeContext& c) {
  const int rank = std::max(c.input(0).rank(), c.input(1).rank());
  if (rank < 0) return;
  const ConvNumbers numbers(c.attrs(), rank);
  const int spatial = rank - 2;
  const Dims input = Picked(c.input(0, rank).dim_sizes(), numbers.input);
  const Dims filter = Picked(c.input(1, rank).dim_sizes(), numbers.filter);
  const std::optional<Dims> strides = CountedInts(c, 2, spatial, "window_strides");
  const std::optional<Dims> padding = CountedInts(c, 3, int64_t{2} * spatial, "padding");
  const std::optional<Dims> spreads = CountedInts(c, 4, spatial, "lhs_dilation");
  const std::optional<Dims> dilations = CountedInts(c, 5, spatial, "rhs_dilation");
  const int64_t batch_groups = c.attrs().IntOr("batch_group_count", 1);
  Require(batch_groups > 0 && (input[0] == kUnknownDim || input[0] % batch_groups == 0),
          "a batch of {} cannot be split into {} groups", input[0], batch_groups);
  if (const std::optional<int64_t> groups = c.int_value(6)) {
    Require(*groups > 0 && (*groups == 1 || batch_groups == 1),
            "there cannot be {} groups of features and {} of the batch", *groups, batch_groups);
    const int64_t taken = MulDims(filter[spatial], *groups);
    Require((taken < 0 || input.back() < 0 || taken == input.back()) &&
                (filter.back() < 0 || filter.back() % (*groups * batch_groups) == 0),
            "the features of the input {} and the filter {} do not make {} groups", c.input(0), c.input(1),
            *groups * batch_groups);
  }
  Dims dims(rank, kUnknownDim);
  if (input[0] != kUnknownDim) dims[0] = input[0] / batch_groups;
  dims.back() = filter.back();
  if (strides && padding && spreads && dilations) {
    const Windows windows(filter, *strides, *padding, *spreads, *dilations);
    for (int i = 0; i < spatial; ++i) {
      if (filter[i] != kUnknownDim) dims[i + 1] = windows.CountAlong(i, input[i + 1]);
    }
  }
  c.set_output(0, Permute(dims, InversePermutation(numbers.output)));
}

// The two ways to convolve an image that needs no padding. All tensors are in the order of ConvNumbers.
Tensor ConvolveAsVolume(const Tensor& image, const Tensor& filter, const Windows& windows) {
  const Dims ones(5 - image.dims(), 1);
  const Dims one = {1};
  const Attrs attrs = {{"strides", Joined({one, ones, windows.strides, one})},
                       {"dilations", Joined({one, ones, windows.dilations, one})},
                       {"padding", "VALID"}};
  return EvaluateOp("Conv3D", attrs,
                    {image.Reshaped(Joined({Dims{image.dim_size(0)}, ones, image.shape().Sub(1).dim_sizes()})),
                     filter.Reshaped(Joined({ones, filter.shape().dim_sizes()}))},
                    {image.dtype()})[0];
}

Tensor ConvolveByTaps(KernelContext& k, const Tensor& image, const Tensor& filter, const Windows& windows, Dims box) {
  const int spatial = image.dims() - 2;
  const int64_t groups = image.dim_size(-1) / filter.dim_size(-2);
  const TensorShape weights = {filter.dim_size(-2), groups, filter.dim_size(-1) / groups};
  box.back() = image.dim_size(-1);
  const TensorShape pixels = {DimProduct(box, 0, spatial + 1), groups, weights[0]};
  Tensor sum = Zeros(image.dtype(), {pixels[0], groups, weights[2]});
  Layout in_filter = Layout::Of(weights);
  Dims tap(spatial, 0);
  do {
    k.control().Check();
    Layout in_image = Layout::Of(image.shape());
    for (int i = 0; i < spatial; ++i)
      in_image.Slice(i + 1, tap[i] * windows.dilations[i], box[i + 1] > 1 ? windows.strides[i] : 1);
    const Tensor term = Einsum("pgi,igo->pgo", BoxOf(k.pool(), image, box, in_image).Reshaped(pixels),
                               BoxOf(k.pool(), filter, weights, in_filter));
    sum = EvaluateOp("AddV2", {}, {sum, term}, {sum.dtype()})[0];
    in_filter.offset += weights.num_elements();
  } while (NextPosition(tap, windows.sizes));
  return sum;
}

void Conv(KernelContext& k) {
  if (k.output(0).NumElements() == 0 || k.input(0).NumElements() == 0) return SetZero(k.output(0));
  const int rank = k.input(0).dims();
  const ConvNumbers numbers(k.attrs(), rank);
  Tensor image = Transposed(k.pool(), Widened(k, 0), numbers.input);
  const Tensor filter = Transposed(k.pool(), Widened(k, 1), numbers.filter);
  const Dims counts = Picked(k.output_shape(0).dim_sizes(), numbers.output);
  // Groups of the batch become groups of features.
  Dims dims = image.shape().dim_sizes();
  const int64_t batch_groups = dims[0] / counts[0];
  image = image.Reshaped({batch_groups, image.NumElements() / batch_groups / dims.back(), dims.back()});
  dims[0] = counts[0];
  dims.back() *= batch_groups;
  image = Transposed(k.pool(), image, {1, 0, 2}).Reshaped(dims);

  const Windows windows(filter.shape().Sub(0, -2).dim_sizes(), IntsOf(k.input(2)), IntsOf(k.input(3)),
                        IntsOf(k.input(4)), IntsOf(k.input(5)));
  const auto whole = [](const Dims& spatial) { return Joined({Dims{0}, spatial, Dims{0}}); };
  const Spacing spacing = {whole(windows.spacing.low), whole(windows.spacing.high), whole(windows.spacing.interior)};
  for (int axis = 0; axis < rank; ++axis) dims[axis] = spacing.SizeAlong(axis, dims[axis]);
  Tensor padded(image.dtype(), dims);
  spacing.Apply(k.pool(), image, Zeros(image.dtype(), {}), padded);
  const Tensor sums = image.dtype() == DT_FLOAT && rank <= 5 ? ConvolveAsVolume(padded, filter, windows)
                                                             : ConvolveByTaps(k, padded, filter, windows, counts);
  CastElements(Transposed(k.pool(), sums.Reshaped(counts), InversePermutation(numbers.output)), k.output(0));
}

const OpRecord kOps[] = {
    {.name = "XlaDot", .shape = DotShape, .run = Dot, .flags = kHalfViaFloat},
    {.name = "XlaDotV2", .shape = DotShape, .run = Dot, .flags = kHalfViaFloat},
    {.name = "XlaEinsum", .shape = EinsumShape, .prepare = PrepareEinsum, .flags = kHalfViaFloat},
    {.name = "XlaConv", .shape = ConvShape, .run = Conv, .flags = kHalfViaFloat},
    {.name = "XlaConvV2", .shape = ConvShape, .run = Conv, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::xla
