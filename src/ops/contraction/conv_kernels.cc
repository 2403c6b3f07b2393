#include "ops/contraction/conv_kernels.h"

#include <numeric>
#include <utility>

#include "base/dispatch.h"
#include "base/tensor_util.h"
#include "ops/stored_weight.h"

namespace runnel {
namespace {

// Calls visit(input pixel, tap, output pixel) for each tap of each window of one image that lies inside the input.
void ForEachTap(const simd::ConvShape& shape, FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  for (int64_t pixel = 0; pixel < shape.output_pixels(); ++pixel) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      int64_t source = 0;
      int64_t stride = 1;
      bool inside = true;
      for (int64_t i = 2, pixels = pixel, taps = tap; i >= 0; --i) {
        const simd::ConvAxis& axis = shape.axes[i];
        const int64_t at = pixels % axis.output * axis.stride + taps % axis.size * axis.dilation - axis.pad;
        inside &= at >= 0 && at < axis.input;
        source += at * stride;
        stride *= axis.input;
        pixels /= axis.output;
        taps /= axis.size;
      }
      if (inside) visit(source, tap, pixel);
    }
  }
}

// For the types that the vector kernels lack. Adds to the result.
template <class T>
void ConvolveImage(const simd::ConvShape& shape, ConvResult result, T* input, T* filter, T* output) {
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  ForEachTap(shape, [&](int64_t source, int64_t tap, int64_t pixel) {
    for (int64_t group = 0; group < shape.groups; ++group) {
      T* y = output + pixel * shape.out_channels + group * outputs;
      for (int64_t i = 0; i < inputs; ++i) {
        T& x = input[source * shape.in_channels + group * inputs + i];
        T* w = filter + (tap * inputs + i) * shape.out_channels + group * outputs;
        if (result == ConvResult::kInput) x = std::inner_product(w, w + outputs, y, x);
        for (int64_t j = 0; result == ConvResult::kFilter && j < outputs; ++j) w[j] += x * y[j];
        for (int64_t j = 0; result == ConvResult::kOutput && j < outputs; ++j) y[j] += x * w[j];
      }
    }
  });
}

void ConvolvePlainly(const simd::ConvShape& shape, ConvResult result, const ConvTensors& tensors, ThreadPool& pool) {
  SetZero(*tensors[static_cast<int>(result)]);
  // All the images add to a filter's gradient.
  ThreadPool& threads = result == ConvResult::kFilter ? ThreadPool::Serial() : pool;
  threads.For(shape.batch, shape.output_pixels() * tensors[1]->NumElements(), [&](int64_t begin, int64_t end) {
    Dispatch(Types<double, int32_t>(), tensors[0]->dtype(), [&]<class T>() {
      for (int64_t image = begin; image < end; ++image) {
        ConvolveImage(shape, result, tensors[0]->base<T>() + image * shape.input_pixels() * shape.in_channels,
                      tensors[1]->base<T>(),
                      tensors[2]->base<T>() + image * shape.output_pixels() * shape.out_channels);
      }
    });
  });
}

}  // namespace

ConvKernel PrepareConvKernel(KernelContext& k, const simd::ConvShape& shape, ConvResult result) {
  if (k.output_type(0) != DT_FLOAT) {
    return [=](KernelContext& k, const ConvTensors& tensors) { ConvolvePlainly(shape, result, tensors, k.pool()); };
  }
  if (result == ConvResult::kFilter) {
    return [shape](KernelContext& k, const ConvTensors& tensors) {
      simd::FilterGradient(
          shape, tensors[0]->base<float>(), tensors[2]->base<float>(), tensors[1]->base<float>(),
          [&](int64_t count) { return k.Scratch<float>(count); }, k.pool());
    };
  }
  const bool forward = result == ConvResult::kOutput;
  const PreparedConv conv(k, shape, !forward);
  return [conv, forward, channels = forward ? shape.in_channels : shape.out_channels](KernelContext& k,
                                                                                      const ConvTensors& tensors) {
    conv.Run(k, {{tensors[forward ? 0 : 2]->base<float>(), channels}}, {}, tensors[forward ? 2 : 0]->base<float>());
  };
}

PreparedConv::PreparedConv(KernelContext& k, const simd::ConvShape& shape, bool transposed)
    : convolver_(transposed ? simd::ChooseTransposedConvolver(shape, k.is_constant(1))
                            : simd::ChooseConvolver(shape, k.is_constant(1))) {
  if (!k.is_constant(1)) return;
  if (!convolver_->OnlyMovesWeights()) filter_ = PlainValue(k.input(1));
  weights_ = PackFilterOnce(k, k.input(1), convolver_);
}

void PreparedConv::Run(KernelContext& k, Span<const simd::ChannelSlab> input, const simd::Epilogue& epilogue,
                       float* output) const {
  const int64_t fresh = weights_ == nullptr ? simd::WholeLines(convolver_->WeightFloats()) : 0;
  auto* scratch =
      k.Scratch<float>(fresh + convolver_->ScratchFloats(k.pool().threads(), static_cast<int>(input.size())));
  const float* filter = (weights_ != nullptr ? filter_ : k.input(1)).base<float>();
  if (fresh > 0) convolver_->PackWeights(filter, scratch, k.pool());
  convolver_->Run({input, fresh > 0 ? scratch : weights_.get(), output, epilogue, scratch + fresh, filter}, k.pool());
}

}  // namespace runnel
