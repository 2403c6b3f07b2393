#pragma once

#include <cstddef>
#include <cstdint>

#include "runnel/data_type.h"

namespace runnel {

// The innermost loops of all data movement: they copy equal blocks of adjacent elements of any type, with a loop
// picked once for the block's size. Blocks must not overlap, and no offset is checked. Immutable.
class BlockCopier {
 public:
  // How many blocks lie along one axis, and the bytes between them on each side.
  struct Axis {
    int64_t count = 1;
    int64_t to_step = 0;
    int64_t from_step = 0;
  };
  struct Loops {
    void (*grid)(char* to, const char* from, size_t bytes, const Axis& outer, const Axis& inner);
    void (*gather)(char* to, const char* from, size_t bytes, const int64_t* blocks, int64_t count);
    void (*scatter)(char* to, const char* from, size_t bytes, const int64_t* blocks, int64_t count);
  };

  BlockCopier() = default;
  BlockCopier(DataType type, int64_t elements);

  int64_t bytes() const { return static_cast<int64_t>(bytes_); }
  // Roughly the cycles that a block takes.
  int64_t cost() const { return 1 + bytes() / 16; }

  void Grid(char* to, const char* from, const Axis& outer, const Axis& inner) const {
    loops_->grid(to, from, bytes_, outer, inner);
  }
  void Line(char* to, const char* from, const Axis& axis) const { Grid(to, from, Axis(), axis); }
  void One(char* to, const char* from) const { Line(to, from, Axis()); }
  // to[i] = from[blocks[i]], and to[blocks[i]] = from[i] in order. Both skip negative entries.
  void Gather(char* to, const char* from, const int64_t* blocks, int64_t count) const {
    loops_->gather(to, from, bytes_, blocks, count);
  }
  void Scatter(char* to, const char* from, const int64_t* blocks, int64_t count) const {
    loops_->scatter(to, from, bytes_, blocks, count);
  }

 private:
  const Loops* loops_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace runnel
