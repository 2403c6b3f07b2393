// Reading one item of a sequence that is kept as a dense tensor.

#include "ops/fused/fused.h"
#include "ops/op.h"

namespace runnel {
namespace {

int64_t CheckedIndex(const Tensor& items, const Tensor& index) {
  const int64_t i = index.item<int32_t>();
  Require(i >= 0 && i < items.dim_size(0), "there is no item {} in a list of {} items", i, items.dim_size(0));
  return i;
}

void ItemShape(ShapeContext& c) { c.set_output(0, c.input_at_least(0, 1).Sub(1)); }

void Item(KernelContext& k) {
  const int64_t size = k.output_shape(0).num_elements();
  CopyElements(k.output(0), 0, k.input(0), CheckedIndex(k.input(0), k.input(1)) * size, size);
}

constexpr OpRecord kOps[] = {{.name = kItem, .shape = ItemShape, .run = Item}};
const OpFamily kFamily(kOps);

}  // namespace

void CheckViews(const KernelContext& k, const std::vector<View>& views) {
  for (int i = 0; i < std::ssize(views); ++i) {
    const View& view = views[i];
    const TensorShape& shape = k.input(i).shape();
    int64_t last = view.offset;
    for (size_t axis = 0; axis < view.sizes.size(); ++axis) last += (view.sizes[axis] - 1) * view.strides[axis];
    if (last >= shape.Sub(view.index_input >= 0 ? 1 : 0).num_elements())
      Fail(StatusCode::kInternal, "a fused op would read element {} of an input of shape {}", last, shape);
  }
}

const void* ViewData(const KernelContext& k, int i, const View& view) {
  const Tensor& tensor = k.input(i);
  int64_t offset = view.offset;
  if (view.index_input >= 0)
    offset += CheckedIndex(tensor, k.input(view.index_input)) * (tensor.NumElements() / tensor.dim_size(0));
  if (tensor.dtype() == DT_BOOL) return tensor.base<bool>() + offset;
  return tensor.base<float>() + offset;
}

}  // namespace runnel
