#pragma once

// Most distributions come as several ops, which differ only in where the stream comes from.

#include <cstdint>

#include "ops/op.h"
#include "ops/random/philox.h"

namespace runnel {

// The inputs that an op starts with; the distribution's parameters follow them.
enum class Source : uint8_t {
  kAttrs,           // shape; the node's own stream
  kSeed,            // shape, seed
  kKey,             // shape, key, counter, algorithm
  kVariable,        // state, algorithm, shape
  kTaggedVariable,  // state that starts with the algorithm, shape
};

inline constexpr int32_t kPhiloxAlgorithm = 1;

int FirstParameter(Source source);
// Checks the inputs that give the stream, and returns the shape that the op's shape input spells out.
Shape RequestedShape(ShapeContext& c, Source source);
// Checks the key, counter and algorithm at inputs 1 to 3.
void CheckKeyInputs(ShapeContext& c);

// The stream for one run. A source with state moves on by kBlocksPerResult for each of `results`.
Philox OpenStream(KernelContext& k, Source source, uint64_t results);

// The shape rule of an op whose output is the shape that it asks for.
template <Source kSource>
void SampleShape(ShapeContext& c) {
  c.set_output(0, RequestedShape(c, kSource));
}

// The inputs from `first` on, as doubles broadcast to one shape, with which the shape of output 0 must end.
std::vector<Tensor> BatchParameters(KernelContext& k, int first);

// `value` as arithmetic in the floating type `type` would leave it.
double RoundedTo(DataType type, double value);

}  // namespace runnel
