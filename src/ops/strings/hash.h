#pragma once

// The hashes that trained embeddings depend on. They match TensorFlow's bit for bit.

#include <cstdint>
#include <string_view>

#include "runnel/span.h"

namespace runnel {

// FarmHash's Fingerprint64.
uint64_t Fingerprint64(std::string_view bytes);
// The fingerprint of a pair of fingerprints.
uint64_t CombineFingerprints(uint64_t first, uint64_t second);
// SipHash-2-4. The key has two elements.
uint64_t KeyedHash(Span<const int64_t> key, std::string_view bytes);

}  // namespace runnel
