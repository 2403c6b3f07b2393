#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

#include "base/error.h"

namespace runnel {

// The field at `offset` of a little-endian file, such as a WAV or BMP file. Reading past the end is INVALID_ARGUMENT.
template <class T>
T FieldAt(std::string_view file, size_t offset) {
  Require(offset <= file.size() && sizeof(T) <= file.size() - offset, "the file ends inside its header, after {} bytes",
          file.size());
  T value;
  std::memcpy(&value, file.data() + offset, sizeof value);
  return value;
}

}  // namespace runnel
