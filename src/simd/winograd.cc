// Winograd convolution. A task transforms a block of input tiles, multiplies each plane by a panel of the weights, and
// transforms the results back, all within its own cache. Threads that share a block each transform it for themselves,
// which costs less than a barrier and a trip between cores.

#include "simd/winograd.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "simd/conv.h"
#include "simd/gemm_kernels.h"

namespace runnel::simd {
namespace {

class Winograd final : public Convolver {
 public:
  Winograd(const ConvShape& shape, int tile)
      : shape_(shape),
        tile_(tile),
        side_(tile + 2),
        points_(side_ * side_),
        transforms_(WinogradTransformsFor(tile)),
        kernels_(Tiles()),
        width_(std::min(PanelWidth(), PackedSize(1, shape.out_channels))),
        panels_(DivideUp(shape.out_channels, width_)),
        row_floats_(PackedSize(1, shape.in_channels)),
        across_(DivideUp(shape.width().output, tile)),
        image_tiles_(across_ * DivideUp(shape.height().output, tile)),
        tiles_(shape.batch * image_tiles_),
        zeros_(shape.in_channels) {
    // Weights that stay in L2 leave the rest of it to a block. Others stream through, and a larger block spreads the
    // cost of that.
    const bool streams = WeightFloats() > L2Floats() / 2;
    const int64_t fitting = L2Floats() / (streams ? 2 : 4) / (points_ * (row_floats_ + width_));
    max_block_ = std::min(tiles_, streams ? std::clamp<int64_t>(fitting / 6 * 6, 24, 96)
                                          : std::clamp<int64_t>(fitting / 12 * 12, 12, 24));
  }

  std::string WeightLayout() const override { return "winograd " + std::to_string(tile_); }
  int64_t WeightFloats() const override { return points_ * PackedSize(shape_.in_channels, shape_.out_channels); }

  // [panel, point, input channel, column], which is the order in which they are read.
  void PackWeights(const float* filter, const float* scale, float* weights, ThreadPool& pool) const override {
    const int64_t depth = shape_.in_channels;
    pool.For(panels_ * depth, points_ * width_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i / depth * width_;
        const int64_t count = std::min(width_, shape_.out_channels - column);
        const int64_t padded = PackedSize(1, count);
        transforms_.filter(filter + i % depth * shape_.out_channels + column, depth * shape_.out_channels, count,
                           scale != nullptr ? scale + column : nullptr,
                           weights + column * points_ * depth + i % depth * padded, depth * padded);
      }
    });
  }

  int64_t ScratchFloats(int threads, int /*slabs*/) const override { return threads * WorkerFloats(); }

  void Run(const ConvArgs& args, ThreadPool& pool) const override {
    const double cycles = static_cast<double>(tiles_) * static_cast<double>(WeightFloats()) / kMaxLanes;
    const int64_t threads = pool.WorthSplitting(cycles) ? pool.threads() : 1;
    int64_t blocks = DivideUp(tiles_, max_block_);
    // With too few blocks for all, threads take different panels, and so each reads only a part of the weights.
    const bool shares_blocks = blocks < threads && panels_ > 1;
    if (!shares_blocks) blocks = std::min(tiles_, DivideUp(blocks, threads) * threads);
    const int64_t parts = shares_blocks ? panels_ : 1;
    for (int worker = 0; worker < pool.threads(); ++worker) HeldBlock(args, worker) = -1;
    const auto run = [&](int64_t task, int worker) {
      const int64_t block = task / parts;
      const Range tiles = ShareOf(tiles_, blocks, block);
      float* inputs = args.scratch + worker * WorkerFloats() + kMaxLanes;
      float* sums = inputs + points_ * PlaneFloats(row_floats_);
      if (std::exchange(HeldBlock(args, worker), block) != block) TransformInputs(args.input, tiles, inputs);
      const Range panels = ShareOf(panels_, parts, task % parts);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = {panel * width_, std::min((panel + 1) * width_, shape_.out_channels)};
        MultiplyPlanes(inputs, args.weights, tiles.size(), columns, sums);
        TransformOutputs(sums, tiles, columns, args);
      }
    };
    (threads > 1 ? pool : ThreadPool::Serial()).Run(blocks * parts, run);
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // The extra line keeps the planes out of each other's cache sets.
  int64_t PlaneFloats(int64_t row) const { return ((DivideUp(max_block_ * row, kMaxLanes) + 1) | 1) * kMaxLanes; }
  int64_t WorkerFloats() const { return kMaxLanes + points_ * (PlaneFloats(row_floats_) + PlaneFloats(width_)); }
  // Which block a worker's scratch holds transformed.
  int64_t& HeldBlock(const ConvArgs& args, int worker) const {
    return *reinterpret_cast<int64_t*>(args.scratch + worker * WorkerFloats());
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / image_tiles_, tile % image_tiles_ / across_ * tile_, tile % across_ * tile_};
  }
  void Advance(Corner& corner) const {
    if ((corner.x += tile_) < shape_.width().output) return;
    corner.x = 0;
    if ((corner.y += tile_) < shape_.height().output) return;
    corner.y = 0;
    ++corner.image;
  }

  void TransformInputs(Span<const ChannelSlab> slabs, Range tiles, float* planes) const {
    const ConvAxis& height = shape_.height();
    const ConvAxis& width = shape_.width();
    const int64_t plane_stride = PlaneFloats(row_floats_);
    Corner corner = CornerOf(tiles.begin);
    for (int64_t i = 0; i < tiles.size(); ++i, Advance(corner)) {
      const int64_t top = corner.y - height.pad;
      const int64_t left = corner.x - width.pad;
      const Range across = {std::max<int64_t>(0, -left), std::min(side_, width.input - left)};
      const bool inside = across.size() == side_ && top >= 0 && top + side_ <= height.input;
      float* to = planes + i * row_floats_;
      for (const ChannelSlab& slab : slabs) {
        const float* pixels[36];
        if (!inside) std::fill_n(pixels, points_, zeros_.data());
        for (int64_t y = std::max<int64_t>(0, -top); y < std::min(side_, height.input - top); ++y) {
          const int64_t first = (corner.image * height.input + top + y) * width.input + left;
          for (int64_t x = across.begin; x < across.end; ++x)
            pixels[y * side_ + x] = slab.data + (first + x) * slab.channels;
        }
        transforms_.input(pixels, slab.channels, to, plane_stride);
        to += slab.channels;
      }
    }
  }

  void MultiplyPlanes(const float* inputs, const float* weights, int64_t rows, Range columns, float* sums) const {
    constexpr int64_t kOneRun[] = {0};
    const int64_t depth = shape_.in_channels;
    const int vectors = static_cast<int>(DivideUp(columns.size(), kernels_.lanes));
    const int64_t padded = int64_t{vectors} * kernels_.lanes;
    const bool streams = WeightFloats() > L2Floats() / 2 || tiles_ <= 2 * max_block_;
    TileArgs args = {.a = {.rows = {row_floats_}, .runs = kOneRun, .run_length = depth},
                     .run_count = 1,
                     .b = weights + columns.begin * points_ * depth,
                     .b_step = padded,
                     .start = kZeros,
                     .c_stride = padded,
                     .min = Epilogue().min,
                     .max = Epilogue().max};
    for (int64_t point = 0; point < points_; ++point) {
      args.a.data = inputs + point * PlaneFloats(row_floats_);
      args.c = sums + point * PlaneFloats(width_);
      const float* next = args.b + depth * padded;
      if (streams) {
        const bool wraps = point + 1 == points_ && columns.end == shape_.out_channels;
        PrefetchDuring(args, rows, wraps ? weights : next, depth * padded);
      }
      RunTiles(kernels_, args, rows, vectors);
      args.b = next;
    }
  }

  void TransformOutputs(const float* sums, Range tiles, Range columns, const ConvArgs& args) const {
    const int64_t padded = PackedSize(1, columns.size());
    const int64_t channels = shape_.out_channels;
    const int64_t line = shape_.width().output * channels;
    const int64_t plane_stride = PlaneFloats(width_);
    const Epilogue& epilogue = args.epilogue;
    alignas(64) float bias[kMaxPanelWidth] = {};
    alignas(64) float whole[16 * kMaxPanelWidth];
    if (epilogue.bias != nullptr) std::copy_n(epilogue.bias + columns.begin, columns.size(), bias);
    const bool only_clamps =
        epilogue.activation == Activation::kNone && epilogue.residual == nullptr && padded == columns.size();
    Corner corner = CornerOf(tiles.begin);
    for (int64_t i = 0; i < tiles.size(); ++i, Advance(corner), sums += padded) {
      const int64_t rows = std::min(tile_, shape_.height().output - corner.y);
      const int64_t pixels = std::min(tile_, shape_.width().output - corner.x);
      int64_t offset = (corner.image * shape_.height().output + corner.y) * line + corner.x * channels + columns.begin;
      if (only_clamps && rows == tile_ && pixels == tile_) {
        transforms_.output(sums, plane_stride, padded,
                           {bias, epilogue.min, epilogue.max, args.output + offset, line, channels});
        continue;
      }
      transforms_.output(sums, plane_stride, padded,
                         {bias, Epilogue().min, Epilogue().max, whole, tile_ * padded, padded});
      for (int64_t y = 0; y < rows; ++y, offset += line) {
        Finish(whole + y * tile_ * padded, padded, args.output + offset, {channels}, pixels, columns.size(),
               epilogue.At(offset, columns.begin));
      }
    }
  }

  const ConvShape shape_;
  const int64_t tile_;
  const int64_t side_;
  const int64_t points_;
  const WinogradTransforms& transforms_;
  const TileSet& kernels_;
  const int64_t width_;  // Of a panel.
  const int64_t panels_;
  const int64_t row_floats_;  // Of a transformed input.
  const int64_t across_;
  const int64_t image_tiles_;
  const int64_t tiles_;
  const std::vector<float> zeros_;  // Stands for the padding.
  int64_t max_block_;
};

}  // namespace

std::unique_ptr<Convolver> WinogradConvolver(const ConvShape& shape, int tile) {
  return std::make_unique<Winograd>(shape, tile);
}

}  // namespace runnel::simd
