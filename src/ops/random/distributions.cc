#include "ops/random/distributions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/dispatch.h"
#include "base/tensor_util.h"
#include "ops/state/lanes.h"

namespace runnel {
namespace {

// Rough cycles a block, with the generator's.
constexpr int64_t kUniformCost = 20;
constexpr int64_t kNormalCost = 120;

// Fills `out`, of elements of 4 or 8 bytes, with a block for every 16 bytes. convert(words, to, count) gets whole
// blocks, so `count` is even.
template <class T, class Convert>
void FillFromWords(const Philox& start, Tensor& out, ThreadPool& pool, int64_t cost, const Convert& convert) {
  constexpr int64_t kPerBlock = 16 / sizeof(T);
  constexpr int64_t kChunkBlocks = 256;
  const int64_t size = out.NumElements();
  pool.For((size + kPerBlock - 1) / kPerBlock, cost, [&](int64_t begin, int64_t end) {
    Philox philox = start.Skipped(begin);
    uint32_t words[4 * kChunkBlocks];
    T values[kPerBlock * kChunkBlocks];
    for (int64_t block = begin; block < end; block += kChunkBlocks) {
      const int64_t blocks = std::min(kChunkBlocks, end - block);
      philox.Fill(words, blocks);
      convert(words, values, blocks * kPerBlock);
      std::copy_n(values, std::min(blocks * kPerBlock, size - block * kPerBlock), out.base<T>() + block * kPerBlock);
    }
  });
}

// Lets `fill` write floats, and rounds them if `out` is of a half type.
void FillViaFloat(Tensor& out, FunctionRef<void(Tensor&)> fill) {
  if (out.dtype() == DT_FLOAT) return fill(out);
  Require(out.dtype() == DT_HALF || out.dtype() == DT_BFLOAT16, "the data type {} is not supported here", out.dtype());
  Tensor wide(DT_FLOAT, out.shape());
  fill(wide);
  CastElements(wide, out);
}

// Each group of 16 bytes of results has a stretch of the stream to itself. draw(stream) gives a pair of normals.
template <class T, class Draw>
void FillTruncated(const Philox& start, Tensor& out, ThreadPool& pool, const Draw& draw) {
  constexpr int64_t kGroup = 16 / sizeof(T);
  constexpr uint64_t kBlocksPerGroup = kGroup * kBlocksPerResult / 4;
  const int64_t size = out.NumElements();
  pool.For((size + kGroup - 1) / kGroup, 2 * kNormalCost, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      RandomStream stream(start.Skipped(group * kBlocksPerGroup));
      const int64_t last = std::min(size, (group + 1) * kGroup);
      for (int64_t at = group * kGroup; at < last;) {
        for (const T value : draw(stream)) {
          if (at < last && std::abs(value) < 2) out.base<T>()[at++] = value;
        }
      }
    }
  });
}

// Gives low + word % span, where a span of 0 stands for all values.
void FillIntegers(const Philox& start, uint64_t low, uint64_t span, Tensor& out, ThreadPool& pool) {
  if (out.dtype() == DT_INT32 || out.dtype() == DT_UINT32) {
    const auto narrow_span = static_cast<uint32_t>(span);
    return FillFromWords<uint32_t>(start, out, pool, kUniformCost, [&](const uint32_t* words, uint32_t* to, int64_t n) {
      for (int64_t i = 0; i < n; ++i) to[i] = low + (span == 0 ? words[i] : words[i] % narrow_span);
    });
  }
  Require(out.dtype() == DT_INT64 || out.dtype() == DT_UINT64, "the data type {} is not supported here", out.dtype());
  FillFromWords<uint64_t>(start, out, pool, kUniformCost, [&](const uint32_t* words, uint64_t* to, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      const uint64_t word = JoinWords(words[2 * i], words[2 * i + 1]);
      to[i] = low + (span == 0 ? word : word % span);
    }
  });
}

// Moves a word's lowest bits to the top of a float's mantissa, as many as `type` keeps.
int MantissaShift(DataType type) { return type == DT_HALF ? 13 : type == DT_BFLOAT16 ? 16 : 0; }

}  // namespace

std::array<float, 2> NormalPair(uint32_t first, uint32_t second) {
  const float radius = std::sqrt(-2.0F * std::log(std::max(UnitFloat(first), 1e-7F)));
  const auto angle = static_cast<float>(2 * std::numbers::pi * UnitFloat(second));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

std::array<double, 2> NormalPair(const Philox::Block& block) {
  const double radius = std::sqrt(-2 * std::log(std::max(UnitDouble(block[0], block[1]), 1e-7)));
  const double angle = 2 * std::numbers::pi * UnitDouble(block[2], block[3]);
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

float UnitOfType(DataType type, uint32_t word) { return UnitFloat(word << MantissaShift(type)); }

void FillUniform(const Philox& start, Tensor& out, ThreadPool& pool) {
  if (out.dtype() == DT_DOUBLE) {
    return FillFromWords<double>(start, out, pool, kUniformCost, [](const uint32_t* words, double* to, int64_t n) {
      for (int64_t i = 0; i < n; ++i) to[i] = UnitDouble(words[2 * i], words[2 * i + 1]);
    });
  }
  const int shift = MantissaShift(out.dtype());
  FillViaFloat(out, [&](Tensor& floats) {
    FillFromWords<float>(start, floats, pool, kUniformCost, [=](const uint32_t* words, float* to, int64_t n) {
      ForLanes<float>(0, n, [=](int64_t i) { to[i] = UnitFloat(words[i] << shift); });
    });
  });
}

void FillNormal(const Philox& start, Tensor& out, ThreadPool& pool) {
  if (out.dtype() == DT_DOUBLE) {
    return FillFromWords<double>(start, out, pool, kNormalCost, [](const uint32_t* words, double* to, int64_t n) {
      for (int64_t i = 0; i < n; i += 2, words += 4) {
        std::copy_n(NormalPair({words[0], words[1], words[2], words[3]}).data(), 2, to + i);
      }
    });
  }
  FillViaFloat(out, [&](Tensor& floats) {
    FillFromWords<float>(start, floats, pool, kNormalCost, [](const uint32_t* words, float* to, int64_t n) {
      for (int64_t i = 0; i < n; i += 2) std::copy_n(NormalPair(words[i], words[i + 1]).data(), 2, to + i);
    });
  });
}

void FillTruncatedNormal(const Philox& start, Tensor& out, ThreadPool& pool) {
  if (out.dtype() == DT_DOUBLE) {
    return FillTruncated<double>(start, out, pool, [](RandomStream& stream) {
      return NormalPair({stream.Word(), stream.Word(), stream.Word(), stream.Word()});
    });
  }
  FillViaFloat(out, [&](Tensor& floats) {
    FillTruncated<float>(start, floats, pool, [](RandomStream& stream) {
      const uint32_t first = stream.Word();
      return NormalPair(first, stream.Word());
    });
  });
}

void FillBits(const Philox& start, Tensor& out, ThreadPool& pool) { FillIntegers(start, 0, 0, out, pool); }

void FillRange(const Philox& start, const Tensor& minval, const Tensor& maxval, Tensor& out, ThreadPool& pool) {
  Dispatch(kIndexTypes, out.dtype(), [&]<class T>() {
    const T low = minval.item<T>();
    const T high = maxval.item<T>();
    Require(low < high, "minval must be less than maxval, but they are {} and {}", low, high);
    FillIntegers(start, low, static_cast<uint64_t>(high) - static_cast<uint64_t>(low), out, pool);
  });
}

}  // namespace runnel
