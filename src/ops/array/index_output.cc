#include "ops/array/index_output.h"

#include "base/dispatch.h"

namespace runnel {

void StoreInts(Tensor& tensor, const int64_t* values) {
  Dispatch(kIndexTypes + Types<int16_t>(), tensor.dtype(), [&]<class T>() {
    for (T& stored : tensor.values<T>()) {
      stored = static_cast<T>(*values);
      Require(stored == *values, "{} does not fit in {}", *values, tensor.dtype());
      ++values;
    }
  });
}

}  // namespace runnel
