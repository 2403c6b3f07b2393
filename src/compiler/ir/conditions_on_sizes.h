#pragma once

// What a compilation assumed of the sizes of its feeds.
//
// Each question that the compiler put to its example is here with its answer, whichever that was. So any request that
// meets the conditions would itself have been compiled to the same plan, and gets the same bits whatever came first.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/size.h"
#include "runnel/span.h"
#include "runnel/tensor.h"

namespace runnel::ir {

// Immutable once the compilation has ended, and then safe from many threads.
class SizeConditions {
 public:
  // Works a symbol out from earlier ones. Negative if there is no such size, since its op would fail.
  using Formula = std::function<int64_t(FunctionRef<int64_t(int)>)>;

  // The feeds have the ranks that the example had.
  bool HoldFor(Span<const Tensor* const> feeds) const;
  std::string ToString() const;

 private:
  friend class Symbols;

  struct Source {
    int feed = -1;
    int axis = 0;
    Formula formula;
  };
  struct Test {
    bool Answer(int64_t value) const { return is_zero ? value == 0 : value >= 0; }
    auto operator<=>(const Test&) const = default;

    Size size;
    bool is_zero;  // Or else whether it is not negative.
  };

  std::vector<Source> sources_;  // By symbol.
  std::vector<std::pair<Test, bool>> answers_;
};

}  // namespace runnel::ir
