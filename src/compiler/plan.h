#pragma once

// A program with a place for every value: what the executor runs. Immutable, and shared by concurrent runs.

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir.h"

namespace runnel::ir {

// Where a value lives.
struct Home {
  enum class Kind : uint8_t {
    kNowhere,   // Nothing mentions it.
    kConstant,  // In the program.
    kArena,     // At `offset` in the run's one block of memory. Its shape is static, and no step keeps it.
    kHeap,      // In a counted buffer of its own.
  };
  Kind kind = Kind::kNowhere;
  int64_t offset = 0;
};

// What a step may do with one of its inputs.
enum class Fate : uint8_t {
  kRead,
  kDrop,  // Nothing reads it afterwards.
  kTake,  // Nor does this step read it twice, so it may be moved from.
};

// An op that does something at run time. Reshapes within the arena do not.
struct Step {
  const Op* op;
  int first_fate;  // Of its inputs, in Plan::fates.
  int end;         // The step after it or, for a loop, after its body.
};

struct Plan {
  explicit Plan(std::unique_ptr<Program> from);

  std::unique_ptr<const Program> program;
  std::vector<Home> homes;  // By value id.
  std::vector<Step> steps;  // Each loop before its body.
  std::vector<Fate> fates;
  int64_t arena_bytes = 0;
  // Whether steps may overtake one that waits. Then no value shares memory or is given up before the run ends.
  bool overtakes = false;
};

// Fills in the plan's homes and arena size. `ops` are all those of its program, in order.
void PlaceValues(Plan& plan, const std::vector<Op*>& ops);

}  // namespace runnel::ir
