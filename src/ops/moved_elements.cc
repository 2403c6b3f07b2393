#include "ops/moved_elements.h"

#include <algorithm>
#include <cstdint>

namespace runnel {
namespace {

enum class Moves : uint8_t { kFirst, kAll, kAllButFirst, kAllButLast, kSecondHalf };

struct Mover {
  std::string_view op;
  Moves moves = Moves::kFirst;
};

constexpr Mover kAlways[] = {{"Cast"},
                             {"ConcatV2", Moves::kAllButLast},
                             {"ExpandDims"},
                             {"Gather"},
                             {"GatherV2"},
                             {"Identity"},
                             {"Pack", Moves::kAll},
                             {"Reshape"},
                             {"Slice"},
                             {"Squeeze"},
                             {"StridedSlice"},
                             {"Unpack"}};
constexpr Mover kWhenCompiling[] = {{"BroadcastTo"},
                                    {"DynamicStitch", Moves::kSecondHalf},
                                    {"Fill", Moves::kAllButFirst},
                                    {"Pad"},
                                    {"ReverseV2"},
                                    {"Select", Moves::kAllButFirst},
                                    {"SelectV2", Moves::kAllButFirst},
                                    {"Split", Moves::kAllButFirst},
                                    {"SplitV"},
                                    {"Tile"},
                                    {"Transpose"}};

}  // namespace

MovedInputs MovedInputs::Of(std::string_view op, int input_count, bool building) {
  const Mover* mover = std::ranges::find(kAlways, op, &Mover::op);
  if (mover == std::end(kAlways)) {
    mover = std::ranges::find(kWhenCompiling, op, &Mover::op);
    if (building || mover == std::end(kWhenCompiling)) return {};
  }
  // In the order of Moves.
  const MovedInputs ranges[] = {
      {0, 1}, {0, input_count}, {1, input_count}, {0, input_count - 1}, {input_count / 2, input_count}};
  return ranges[static_cast<int>(mover->moves)];
}

}  // namespace runnel
