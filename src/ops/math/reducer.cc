#include "ops/math/reducer.h"

#include <algorithm>
#include <limits>

#include "ops/math/elementwise.h"

namespace runnel {
namespace {

// Each accumulator then takes at most a few hundred terms.
constexpr int64_t kRowPiece = 2048;
constexpr int64_t kColumnPiece = 256;
// The columns of one task. The narrowest is still a whole turn of the vector loops, so the width changes no result.
constexpr int64_t kWidestStripe = 256;
constexpr int64_t kNarrowestStripe = 64;

template <Fold kFold, class T>
struct ScalarFold {
  static T Identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (kFold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if constexpr (kFold == Fold::kMax) return Limits::has_infinity ? T(-Limits::infinity()) : Limits::lowest();
    return T(kFold == Fold::kProduct ? 1 : 0);
  }

  static T Join(T a, T b) {
    if constexpr (kFold == Fold::kSum) return static_cast<T>(a + b);
    if constexpr (kFold == Fold::kProduct) return static_cast<T>(a * b);
    if constexpr (kFold == Fold::kMin) return kMinimum(a, b);
    if constexpr (kFold == Fold::kMax) return kMaximum(a, b);
  }

  static void Rows(const void* in, int64_t rows, int64_t length, void* out) {
    const T* x = static_cast<const T*>(in);
    for (int64_t r = 0; r < rows; ++r) {
      T result = Identity();
      for (int64_t i = 0; i < length; ++i) result = Join(result, *x++);
      static_cast<T*>(out)[r] = result;
    }
  }

  static void Columns(const void* in, int64_t length, int64_t stride, int64_t columns, void* out) {
    T* y = static_cast<T*>(out);
    std::fill_n(y, columns, Identity());
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t c = 0; c < columns; ++c) y[c] = Join(y[c], static_cast<const T*>(in)[i * stride + c]);
    }
  }
};

template <Fold kFold, class TypeList>
simd::FoldLoops ScalarLoops(TypeList types, DataType type) {
  return Dispatch(types, type,
                  []<class T>() { return simd::FoldLoops{ScalarFold<kFold, T>::Rows, ScalarFold<kFold, T>::Columns}; });
}

simd::FoldLoops LoopsFor(Fold fold, DataType type) {
  if (type == DT_FLOAT) return simd::LoopsOf(fold);
  constexpr auto kReals = Types<double>() + kIntegerTypes;
  if (fold == Fold::kSum) return ScalarLoops<Fold::kSum>(kReals + kComplexTypes, type);
  if (fold == Fold::kProduct) return ScalarLoops<Fold::kProduct>(kReals + kComplexTypes, type);
  if (fold == Fold::kMin) return ScalarLoops<Fold::kMin>(kReals + Types<bool>(), type);
  return ScalarLoops<Fold::kMax>(kReals + Types<bool>(), type);
}

}  // namespace

Reducer::Reducer(Fold fold, DataType type, const TensorShape& shape, Span<const int64_t> axes)
    : loops_(LoopsFor(fold, type)),
      element_size_(static_cast<int64_t>(ElementSize(type))),
      cycles_(type == DT_FLOAT ? 3 : 32) {
  Dims folded(shape.rank());
  for (const int64_t axis : axes) folded[axis] = 1;
  int64_t outer = shape.num_elements();
  if (outer == 0) {
    int64_t results = 1;
    for (int axis = 0; axis < shape.rank(); ++axis) results = CheckedMul(results, folded[axis] ? 1 : shape[axis]);
    if (results > 0) AddPasses(results, 0, 1);
    return;
  }
  // Each run of folded axes is one step, from the innermost outwards.
  int64_t inner = 1;
  int64_t length = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (!folded[axis] && shape[axis] > 1 && length > 1) AddPasses(outer, std::exchange(length, 1), inner);
    (folded[axis] ? length : inner) *= shape[axis];
    outer /= shape[axis];
  }
  if (length > 1 || passes_.empty()) AddPasses(1, length, inner);
  scratch_bytes_ = passes_.back().scratch_offset;
}

void Reducer::AddPasses(int64_t outer, int64_t length, int64_t inner) {
  const int64_t piece = inner == 1 ? kRowPiece : kColumnPiece;
  do {
    const int64_t pieces = std::max<int64_t>(1, (length + piece - 1) / piece);
    size_t offset = 0;
    if (!passes_.empty()) {
      const Pass& last = passes_.back();
      offset = last.scratch_offset + (last.outer * last.pieces * last.inner * element_size_ + 63) / 64 * 64;
    }
    passes_.push_back({outer, length, inner, piece, pieces, offset});
    length = pieces;
  } while (length > 1);
}

void Reducer::Run(const void* in, void* out, void* scratch, ThreadPool& pool) const {
  for (const Pass& pass : passes_) {
    char* result =
        &pass == &passes_.back() ? static_cast<char*>(out) : static_cast<char*>(scratch) + pass.scratch_offset;
    RunPass(pass, static_cast<const char*>(in), result, pool);
    in = result;
  }
}

void Reducer::RunPass(const Pass& p, const char* in, char* out, ThreadPool& pool) const {
  const int64_t size = element_size_;
  int64_t stripe = kWidestStripe;
  while (stripe > kNarrowestStripe && p.outer * p.pieces * ((p.inner + stripe - 1) / stripe) < pool.threads())
    stripe /= 2;
  const int64_t cost = 10 + std::min(p.length, p.piece) * cycles_ * std::min(p.inner, stripe) / 16;
  if (p.inner == 1 && p.pieces == 1) {
    return pool.For(p.outer, cost, [&](int64_t begin, int64_t end) {
      loops_.rows(in + begin * p.length * size, end - begin, p.length, out + begin * size);
    });
  }
  const int64_t stripes = (p.inner + stripe - 1) / stripe;
  pool.For(p.outer * p.pieces * stripes, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t result = task / stripes;
      const int64_t column = task % stripes * stripe;
      const int64_t first = result % p.pieces * p.piece;
      const int64_t length = std::min(p.piece, p.length - first);
      const char* from = in + ((result / p.pieces * p.length + first) * p.inner + column) * size;
      char* to = out + (result * p.inner + column) * size;
      if (p.inner == 1) {
        loops_.rows(from, 1, length, to);
      } else {
        loops_.columns(from, length, p.inner, std::min(stripe, p.inner - column), to);
      }
    }
  });
}

void Reduce(Fold fold, const Tensor& in, Span<const int64_t> axes, Tensor& out, ThreadPool& pool) {
  const Reducer reducer(fold, in.dtype(), in.shape(), axes);
  const Tensor scratch(DT_UINT8, {static_cast<int64_t>(reducer.scratch_bytes())});
  reducer.Run(in.data(), out.data(), scratch.data(), pool);
}

}  // namespace runnel
