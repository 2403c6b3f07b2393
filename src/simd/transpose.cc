#include "simd/transpose.h"

#include <algorithm>
#include <cstring>

// Transposing is bound by memory, so the baseline's vectors are enough.
#include "simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::simd::HWY_NAMESPACE {

// Rows and columns must be multiples of 4. The lanes only move, so any 4-byte element keeps its bits.
static void TransposeQuads(const float* in, int64_t in_stride, float* out, int64_t out_stride, int64_t rows,
                           int64_t columns) {
  const hn::FixedTag<float, 4> d;
  for (int64_t c = 0; c < columns; c += 4) {
    for (int64_t r = 0; r < rows; r += 4) {
      const float* from = in + r * in_stride + c;
      float* to = out + c * out_stride + r;
      const auto r0 = hn::LoadU(d, from);
      const auto r1 = hn::LoadU(d, from + in_stride);
      const auto r2 = hn::LoadU(d, from + 2 * in_stride);
      const auto r3 = hn::LoadU(d, from + 3 * in_stride);
      const auto even_low = hn::InterleaveLower(d, r0, r2);
      const auto odd_low = hn::InterleaveLower(d, r1, r3);
      const auto even_high = hn::InterleaveUpper(d, r0, r2);
      const auto odd_high = hn::InterleaveUpper(d, r1, r3);
      hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
      hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + out_stride);
      hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * out_stride);
      hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * out_stride);
    }
  }
}

}  // namespace runnel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace runnel::simd {
namespace {

// A tile of floats with this side and its transpose take 8 KB, and each of their rows is two cache lines.
constexpr int64_t kTileSide = 32;

// Strides count units.
struct Tile {
  const char* in;
  int64_t in_stride;
  char* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

// With a constant `bytes`, each copy becomes one move.
[[gnu::always_inline]] inline void MoveUnits(const Tile t, int64_t bytes) {
  const auto move = [&](int64_t r, int64_t c) {
    std::memcpy(t.out + (c * t.out_stride + r) * bytes, t.in + (r * t.in_stride + c) * bytes, bytes);
  };
  if (t.rows >= 4) {
    for (int64_t c = 0; c < t.columns; ++c) {
      for (int64_t r = 0; r < t.rows; ++r) move(r, c);
    }
  } else {
    for (int64_t r = 0; r < t.rows; ++r) {
      for (int64_t c = 0; c < t.columns; ++c) move(r, c);
    }
  }
}

void MoveWords(const Tile& t) {
  const int64_t rows = t.rows / 4 * 4;
  const int64_t columns = t.columns / 4 * 4;
  HWY_NAMESPACE::TransposeQuads(reinterpret_cast<const float*>(t.in), t.in_stride, reinterpret_cast<float*>(t.out),
                                t.out_stride, rows, columns);
  MoveUnits({t.in + rows * t.in_stride * 4, t.in_stride, t.out + rows * 4, t.out_stride, t.rows - rows, columns}, 4);
  MoveUnits(
      {t.in + columns * 4, t.in_stride, t.out + columns * t.out_stride * 4, t.out_stride, t.rows, t.columns - columns},
      4);
}

void MoveTile(const Tile& t, int64_t unit_bytes) {
  const bool word_aligned = (reinterpret_cast<uintptr_t>(t.in) | reinterpret_cast<uintptr_t>(t.out)) % 4 == 0;
  if (unit_bytes == 4 && word_aligned) return MoveWords(t);
  if (unit_bytes == 1) return MoveUnits(t, 1);
  if (unit_bytes == 2) return MoveUnits(t, 2);
  if (unit_bytes == 8) return MoveUnits(t, 8);
  if (unit_bytes == 12) return MoveUnits(t, 12);
  if (unit_bytes == 16) return MoveUnits(t, 16);
  MoveUnits(t, unit_bytes);
}

// Cuts a matrix into tiles, numbered along the output's rows. A thin matrix gets longer tiles, and units of
// whole cache lines smaller ones.
struct Tiling {
  Tiling(const Tile& matrix, int64_t unit_bytes)
      : matrix(matrix),
        unit_bytes(unit_bytes),
        side(unit_bytes > 256   ? 4
             : unit_bytes >= 64 ? 8
                                : kTileSide),
        height(std::min(matrix.rows, side * std::max<int64_t>(1, side / matrix.columns))),
        width(std::min(matrix.columns, side * std::max<int64_t>(1, side / matrix.rows))),
        down((matrix.rows + height - 1) / height),
        count(down * ((matrix.columns + width - 1) / width)) {}

  // The offsets, in units, pick one matrix of a batch.
  void Move(int64_t tile, int64_t in_offset, int64_t out_offset) const {
    const int64_t r = tile % down * height;
    const int64_t c = tile / down * width;
    MoveTile({matrix.in + (in_offset + r * matrix.in_stride + c) * unit_bytes, matrix.in_stride,
              matrix.out + (out_offset + c * matrix.out_stride + r) * unit_bytes, matrix.out_stride,
              std::min(height, matrix.rows - r), std::min(width, matrix.columns - c)},
             unit_bytes);
  }

  Tile matrix;
  int64_t unit_bytes, side, height, width, down, count;
};

}  // namespace

Transposer::Transposer(Span<const int64_t> dims, Span<const int64_t> perm, size_t element_size)
    : unit_bytes_(static_cast<int64_t>(element_size)) {
  if (std::find(dims.begin(), dims.end(), 0) != dims.end()) {
    batch_ = 0;
    return;
  }
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  // In the output's order, without axes of size 1, and with those that stay neighbours merged.
  Dims& sizes = batch_dims_;
  Dims& in_strides = batch_in_strides_;
  for (const int64_t axis : perm) {
    if (dims[axis] == 1) continue;
    if (!sizes.empty() && in_strides.back() == strides[axis] * dims[axis]) {
      sizes.back() *= dims[axis];
      in_strides.back() = strides[axis];
    } else {
      sizes.push_back(dims[axis]);
      in_strides.push_back(strides[axis]);
    }
  }
  if (!sizes.empty() && in_strides.back() == 1) {
    unit_bytes_ *= sizes.back();
    for (int64_t& stride : in_strides) stride /= sizes.back();
    sizes.pop_back();
    in_strides.pop_back();
  }
  if (sizes.empty()) return;

  Dims& out_strides = batch_out_strides_;
  out_strides.resize(sizes.size(), 1);
  for (size_t i = sizes.size(); i > 1; --i) out_strides[i - 2] = out_strides[i - 1] * sizes[i - 1];
  const size_t column_axis = std::find(in_strides.begin(), in_strides.end(), 1) - in_strides.begin();
  rows_ = sizes.back();
  in_stride_ = in_strides.back();
  columns_ = sizes[column_axis];
  out_stride_ = out_strides[column_axis];
  for (Dims* list : {&sizes, &in_strides, &out_strides}) {
    list->pop_back();
    list->erase(column_axis);
  }
  for (const int64_t size : sizes) batch_ *= size;
}

void Transposer::Run(const void* in, void* out, ThreadPool& pool) const {
  if (batch_ == 0) return;
  const Tiling tiling({static_cast<const char*>(in), in_stride_, static_cast<char*>(out), out_stride_, rows_, columns_},
                      unit_bytes_);
  const int64_t cost = 20 + tiling.height * tiling.width * (unit_bytes_ / 16 + 1);
  pool.For(batch_ * tiling.count, cost, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      int64_t in_offset = 0;
      int64_t out_offset = 0;
      int64_t rest = begin / tiling.count;
      for (size_t i = batch_dims_.size(); i-- > 0; rest /= batch_dims_[i]) {
        in_offset += rest % batch_dims_[i] * batch_in_strides_[i];
        out_offset += rest % batch_dims_[i] * batch_out_strides_[i];
      }
      for (int64_t tile = begin % tiling.count; tile < tiling.count && begin < end; ++tile, ++begin) {
        tiling.Move(tile, in_offset, out_offset);
      }
    }
  });
}

void TransposeMatrix(const float* in, int64_t in_stride, float* out, int64_t out_stride, int64_t rows,
                     int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const Tiling tiling(
      {reinterpret_cast<const char*>(in), in_stride, reinterpret_cast<char*>(out), out_stride, rows, columns},
      sizeof(float));
  for (int64_t tile = 0; tile < tiling.count; ++tile) tiling.Move(tile, 0, 0);
}

}  // namespace runnel::simd
