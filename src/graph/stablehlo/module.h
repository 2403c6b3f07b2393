#pragma once

// A StableHLO module, read from its portable form: MLIR bytecode whose ops, types and attributes are those of the
// versioned dialect VHLO. Only the structure is checked here, and not that an op's operands suit it.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/attrs.h"

namespace runnel::stablehlo {

inline constexpr int kMaxRank = 32;
// Of regions and calls together.
inline constexpr int kMaxNesting = 100;
// Ops, operands and results, once every call is replaced by its function.
inline constexpr int64_t kMaxInlinedSize = int64_t{1} << 22;

struct Type {
  enum class Kind : uint8_t { kTensor, kToken, kTuple, kOther };

  Kind kind = Kind::kOther;
  DataType element = DT_INVALID;  // Also for elements that TensorFlow has no type for.
  Dims dims;                      // Negative where a size is dynamic.
};

struct Operation;

// The one block of a region. Values are indices into the module's `types`, and are defined before they are used.
struct Block {
  std::vector<int> arguments;
  std::vector<Operation> operations;
  std::vector<int> results;   // What it returns.
  std::vector<int> captures;  // The values of enclosing blocks that it uses, in ascending order.
};

struct Operation {
  std::string name;  // Without the dialect and the version: "add" for "vhlo.add_v1".
  std::vector<int> operands;
  std::vector<int> results;
  // Enumerations are ints. An entry of a dictionary is "dictionary.key". A large tensor whose elements are all the same
  // may be a scalar. Kinds that nothing needs are left out.
  Attrs attrs;
  std::vector<Block> regions;
};

struct Module {
  // Throws if there is none.
  const Block& Function(std::string_view name) const;

  std::vector<Type> types;
  std::vector<const Operation*>
      producers;  // Null for an argument. A module can be moved, but these would not follow a copy.
  std::map<std::string, Block, std::less<>> functions;  // There is a "main", and it reaches no recursion.
};

// Throws StatusError. The result borrows nothing.
Module ReadModule(std::string_view bytes);

}  // namespace runnel::stablehlo
