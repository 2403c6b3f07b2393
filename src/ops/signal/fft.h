#pragma once

// Fourier transforms of any length in O(n log n), for float and double. Several lines are transformed side by side,
// one in each lane of a vector, and every line gets the same arithmetic whatever its neighbours are.
//
// Debian 12 has no library for this: it lacks pocketfft, FFTW is under the GPL, and KISS FFT (Eigen's too) is several
// times slower and takes quadratic time for a prime length.

#include <complex>
#include <cstdint>
#include <memory>

#include "base/thread_pool.h"

namespace runnel::signal {

enum class FftKind : uint8_t { kForward, kInverse, kRealForward, kRealInverse };

// Arrays of [outer, length, inner] elements, transformed along the middle axis. The input is cut or padded with zeros
// to the length that the transform reads.
struct FftLines {
  int64_t outer, input_length, inner;
};

// An immutable plan; safe from many threads. Inverses are scaled by 1 / length. The spectrum of a real signal has
// length / 2 + 1 bins.
template <class T>
class Fft {
 public:
  Fft(FftKind kind, int64_t length);
  ~Fft();

  int64_t input_length() const { return kind_ == FftKind::kRealInverse ? length_ / 2 + 1 : length_; }
  int64_t output_length() const { return kind_ == FftKind::kRealForward ? length_ / 2 + 1 : length_; }
  // The elements of scratch memory that Run needs for each thread of its pool.
  int64_t ScratchSize(const FftLines& lines) const;
  // Complex arrays hold two T an element. `in` may be `out` where both have one layout.
  void Run(ThreadPool& pool, const FftLines& lines, const T* in, T* out, T* scratch) const;

 private:
  class Plan;
  const FftKind kind_;
  const int64_t length_;
  std::unique_ptr<const Plan> plan_;
};

extern template class Fft<float>;
extern template class Fft<double>;

}  // namespace runnel::signal
