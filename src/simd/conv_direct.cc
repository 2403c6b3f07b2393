// Convolutions and their gradients as matrix products that read the windows where they lie.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "simd/conv.h"
#include "simd/conv_windows.h"
#include "simd/depthwise.h"
#include "simd/gemm_kernels.h"

namespace runnel::simd {
namespace {

const int64_t* TableOrNull(const std::vector<int64_t>& table) { return table.empty() ? nullptr : table.data(); }

// Like PackRows, but each column is left with its elements adjacent.
void PackColumns(const RightMatrix& b, Range rows, int64_t depth, int64_t columns, float* packed) {
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t k = 0; k < rows.size(); ++k) {
      packed[j * depth + rows.begin + k] = b.data[k * b.row_stride + j * b.column_stride];
    }
  }
}

class Direct final : public Convolver {
 public:
  Direct(const ConvShape& shape, bool transposed)
      : shape_(shape),
        transposed_(transposed),
        windows_(shape, transposed),
        depth_(windows_.source_channels() / shape.groups),
        columns_(windows_.result_channels() / shape.groups) {
    for (const ConvPhase& phase : windows_.phases()) {
      phase_weights_.push_back(group_weights_);
      group_weights_ += ByDots(phase) ? WholeLines(DepthOf(phase) * columns_) : PackedSize(DepthOf(phase), columns_);
    }
  }

  std::string WeightLayout() const override {
    std::string name = (transposed_ ? "transposed " : "direct ") + std::to_string(shape_.groups);
    for (const ConvPhase& phase : windows_.phases()) {
      name += ByDots(phase) ? "; dots" : ";";
      for (const int64_t tap : phase.taps) name += ' ' + std::to_string(tap);
    }
    return name;
  }

  int64_t WeightFloats() const override { return shape_.groups * group_weights_; }

  bool OnlyMovesWeights() const override {
    std::vector<bool> packed(shape_.taps());
    for (const ConvPhase& phase : windows_.phases()) {
      for (const int64_t tap : phase.taps) packed[tap] = true;
    }
    return std::ranges::count(packed, false) == 0;
  }

  void PackWeights(const float* filter, float* weights, ThreadPool& pool) const override {
    constexpr int64_t kRows = 32;
    const int64_t pieces = DivideUp(depth_, kRows);
    const int64_t group_outputs = shape_.out_channels / shape_.groups;
    const int64_t tap_floats = shape_.in_channels * group_outputs;
    RightMatrix matrix = {.row_stride = shape_.out_channels};
    if (transposed_) std::swap(matrix.row_stride, matrix.column_stride);
    for (size_t p = 0; p < phase_weights_.size(); ++p) {
      const ConvPhase& phase = windows_.phases()[p];
      const auto taps = static_cast<int64_t>(phase.taps.size());
      const auto pack = ByDots(phase) ? PackColumns : PackRows;
      pool.For(shape_.groups * taps * pieces, std::min(depth_, kRows) * columns_, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t group = i / (taps * pieces);
          const int64_t tap = i / pieces % taps;
          const int64_t row = i % pieces * kRows;
          RightMatrix part = matrix;
          part.data = filter + phase.taps[tap] * tap_floats + group * group_outputs + row * matrix.row_stride;
          pack(part, {tap * depth_ + row, tap * depth_ + std::min(row + kRows, depth_)}, DepthOf(phase), columns_,
               weights + group * group_weights_ + phase_weights_[p]);
        }
      });
    }
  }

  int64_t ScratchFloats(int /*threads*/, int slabs) const override { return windows_.ScratchFloats(slabs); }

  void Run(const ConvArgs& args, ThreadPool& pool) const override {
    const auto phases = static_cast<int64_t>(phase_weights_.size());
    for (int64_t first = 0; first < shape_.batch; first += windows_.round_images()) {
      const int64_t images = std::min(windows_.round_images(), shape_.batch - first);
      const float* source = windows_.Source(args.input, first, images, args.scratch, pool);
      const auto product = [&](int64_t i) -> Product {
        const int64_t group = i / phases;
        const ConvPhase& phase = windows_.phases()[i % phases];
        const int64_t offset = first * windows_.result_image_floats() + group * columns_;
        const float* weights = args.weights + group * group_weights_ + phase_weights_[i % phases];
        return {.rows = images * phase.pixels,
                .columns = columns_,
                .depth = DepthOf(phase),
                .a = {.data = source + group * depth_,
                      .rows = {windows_.source_channels(), TableOrNull(phase.windows)},
                      .runs = TableOrNull(phase.runs),
                      .run_length = phase.run_length},
                .b = ByDots(phase) ? RightMatrix{weights, 1, DepthOf(phase)} : RightMatrix::Packed(weights),
                .c = args.output + offset,
                .c_rows = {windows_.result_channels(), TableOrNull(phase.results)},
                .epilogue = args.epilogue.At(offset, group * columns_)};
      };
      MultiplyEach(shape_.groups * phases, product, pool, true);
    }
  }

 private:
  int64_t DepthOf(const ConvPhase& phase) const { return static_cast<int64_t>(phase.taps.size()) * depth_; }

  bool ByDots(const ConvPhase& phase) const {
    return FewColumnsSuitDots(columns_, static_cast<int64_t>(phase.runs.size()), phase.run_length);
  }

  const ConvShape shape_;
  const bool transposed_;
  const ConvWindows windows_;
  // Of one tap of one group.
  const int64_t depth_;
  const int64_t columns_;
  int64_t group_weights_ = 0;
  std::vector<int64_t> phase_weights_;  // Offsets within a group.
};

}  // namespace

std::unique_ptr<Convolver> DirectConvolver(const ConvShape& shape, bool transposed) {
  return std::make_unique<Direct>(shape, transposed);
}

// The rows of this product are the filter's, and its depth runs over all the output's pixels, a line to a run.
void FilterGradient(const ConvShape& shape, const float* input, const float* output_gradient, float* filter_gradient,
                    FunctionRef<float*(int64_t)> scratch, ThreadPool& pool) {
  if (shape.IsDepthwise())
    return DepthwiseFilterGradient(shape, input, output_gradient, filter_gradient, scratch, pool);
  const ConvWindows windows(shape, false);
  const ConvPhase& phase = windows.phases()[0];
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  std::vector<int64_t> rows;
  std::vector<int64_t> results;
  for (size_t tap = 0; tap < phase.taps.size(); ++tap) {
    for (int64_t i = 0; i < inputs; ++i) {
      rows.push_back(phase.tap_offsets[tap] + i);
      if (phase.taps.size() < shape.taps()) results.push_back((phase.taps[tap] * inputs + i) * shape.out_channels);
    }
  }
  const int64_t image_lines = phase.pixels / phase.line;
  std::vector<int64_t> lines;
  for (size_t i = 0; i < phase.windows.size(); i += phase.line) lines.push_back(phase.windows[i]);

  // A small filter gives threads too little to share out, so parts of the batch are summed apart.
  const int64_t size = shape.taps() * inputs * shape.out_channels;
  const int64_t parts = size > 65536 ? 1 : std::clamp<int64_t>(windows.round_images() * phase.pixels / 512, 1, 8);
  float* padded = scratch(windows.ScratchFloats(1) + (parts - 1) * size);
  float* partial = padded + windows.ScratchFloats(1);
  std::fill_n(filter_gradient, size, 0.0F);
  std::fill_n(partial, (parts - 1) * size, 0.0F);
  for (int64_t first = 0; first < shape.batch; first += windows.round_images()) {
    const int64_t images = std::min(windows.round_images(), shape.batch - first);
    const float* source = windows.Source({{input, shape.in_channels}}, first, images, padded, pool);
    const auto product = [&](int64_t i) -> Product {
      const int64_t part = i / shape.groups;
      const int64_t group = i % shape.groups;
      const Range share = ShareOf(images * image_lines, parts, parts - 1 - part);
      const int64_t pixel = share.begin * phase.line;
      return {.rows = static_cast<int64_t>(rows.size()),
              .columns = outputs,
              .depth = share.size() * phase.line,
              .a = {.data = source + group * inputs + (lines.empty() ? pixel * shape.in_channels : 0),
                    .rows = {.offsets = rows.data()},
                    .step = lines.empty() ? shape.in_channels : phase.step,
                    .runs = lines.empty() ? nullptr : lines.data() + share.begin,
                    .run_length = phase.line},
              .b = {output_gradient + (first * phase.pixels + pixel) * shape.out_channels + group * outputs,
                    shape.out_channels},
              .c = (part == 0 ? filter_gradient : partial + (part - 1) * size) + group * outputs,
              .c_rows = {shape.out_channels, TableOrNull(results)},
              .accumulate = true};
    };
    MultiplyEach(parts * shape.groups, product, pool);
  }
  AddRows(partial, size, parts - 1, size, filter_gradient);
}

}  // namespace runnel::simd
