#pragma once

// The record of an op: shape rule, effects, kernel and gradient. A family's file lists its records:
//
//   const OpRecord kOps[] = {{.name = "Cross", .shape = CrossShape, .run = Cross, .gradient = CrossGradient}};
//   const OpFamily kFamily(kOps);
//
// Argument types and attribute defaults come from the signature table, and have been checked against it.

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "base/dispatch.h"
#include "base/error.h"
#include "base/tensor_util.h"
#include "ops/gradient_context.h"
#include "ops/kernel_context.h"
#include "ops/shape_context.h"

namespace runnel {

enum OpFlags : uint32_t {
  // Results depend on more than the inputs: never folded or merged with an equal op, and kept in order. An op that
  // takes
  // or gives a resource or a reference, or whose signature says that it is stateful, counts as this by itself.
  kStateful = 1 << 0,
  // Stateful, but changes nothing (reads a variable, makes a handle), so it is dropped when its results are unused.
  kReadOnly = 1 << 1,
  // Output 0 is the elements of input 0 under the rule's shape. Needs no kernel.
  kView = 1 << 2,
  // The kernel sees float wherever the node has half or bfloat16, in inputs, outputs and output_type().
  kHalfViaFloat = 1 << 3,
  // Output 0 may be given the memory of an input of the same type and shape: the kernel reads each element of its
  // inputs before it writes that element of the output.
  kInPlace = 1 << 4,
  // May wait for another run, so it is scheduled as late as it can be.
  kBlocks = 1 << 5,
  // The kernel reads only the shapes of its inputs, so it is folded once those are known.
  kShapeOnly = 1 << 6,
  // May change the shape of the variable that it writes.
  kReshapesVariable = 1 << 7,
  // Waits only while a container is full, so it is scheduled like any other write.
  kWaitsForRoom = 1 << 8,
  // May end another op's wait.
  kWakes = 1 << 9,
  // Only does arithmetic on its variables' own elements, as a step of training does, so it keeps none of its inputs.
  kUpdatesInPlace = 1 << 10,
  // Keeps an input beyond the run, although it takes no handle.
  kStoresInputs = 1 << 11,
};

// What `prepare` returns. It belongs to one step of one running plan, so it may keep mutable state without a lock.
using Kernel = std::function<void(KernelContext&)>;

struct OpRecord {
  std::string_view name;
  // Checks the inputs and sets the output shapes. It runs on partial shapes while graphs are built and compiled, and on
  // the real inputs before the kernel sees them, so the kernel need not repeat its checks. Null leaves all unknown.
  void (*shape)(ShapeContext&) = nullptr;
  // The kernel, in one of two forms. `run` is a plain function. `prepare`, for ops that are hot in real models, reads
  // attributes, shapes and value()s, and returns a kernel that is reused for as long as those stay the same.
  void (*run)(KernelContext&) = nullptr;
  Kernel (*prepare)(KernelContext&) = nullptr;
  // Null where there is none; ZeroGradient where it stops here on purpose.
  void (*gradient)(GradientContext&) = nullptr;
  uint32_t flags = 0;

  bool has_kernel() const { return run != nullptr || prepare != nullptr || (flags & kView) != 0; }
};

// Registers records with static lifetime. It costs start-up three stores.
class OpFamily {
 public:
  explicit OpFamily(Span<const OpRecord> records) noexcept;

 private:
  friend std::vector<const OpRecord*> AllOpRecords();
  Span<const OpRecord> records_;
  const OpFamily* next_;
};

// Null if there is none. Safe from many threads.
const OpRecord* FindOpRecord(std::string_view name);
std::vector<const OpRecord*> AllOpRecords();

}  // namespace runnel
