// Lets the fused ops read through the reshapes, transposes, splits and slices before them.

#include <algorithm>

#include "compiler/pass.h"
#include "compiler/passes/views.h"

namespace runnel::ir {
namespace {

// The output may be given the memory of an input of its size, which must then be read in order.
bool MayBeOverwritten(const Op& op, const Value* value) {
  const int64_t size = value->shape.num_elements();
  return op.has(kInPlace) && (size < 0 || size == op.output()->shape.num_elements());
}

// Whether the loops of `op` are about as fast on this view of `value` as on a copy.
bool Suits(const Op& op, int input, const Value* value, const View& view) {
  if (op.is(kAttention)) {
    const bool by_rows = view.strides.back() <= 1;
    return by_rows || (input < 3 && view.strides[view.strides.size() - 2] == 1);
  }
  const Dims dense = StridesOf(FixedShape(op.output()));
  bool in_order = view.offset == 0;
  size_t last = dense.size();
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.sizes[axis] == 1) continue;
    in_order = in_order && view.strides[axis] == dense[axis];
    last = axis;
  }
  return in_order || (!MayBeOverwritten(op, value) && (last == dense.size() || view.strides[last] <= 1));
}

void ReadThrough(Rewriter& rewriter, Op* op) {
  std::vector<View> views = op->attrs.Opaque<std::vector<View>>(kViewsAttr);
  std::vector<Value*> inputs = op->inputs;
  for (int i = 0; i < std::ssize(views); ++i) {
    while (views[i].index_input < 0) {
      if (const Op* item = inputs[i]->made_by(kItem); item != nullptr && item->inputs[0]->shape[0] > 1) {
        if (MayBeOverwritten(*op, item->inputs[0])) break;
        views[i].index_input = static_cast<int>(inputs.size());
        inputs[i] = item->inputs[0];
        inputs.push_back(item->inputs[1]);
        break;
      }
      const std::optional<Viewed> source = SourceOf(inputs[i]);
      const std::optional<View> view = source ? Compose(views[i], source->view) : std::nullopt;
      if (!view || !Suits(*op, i, source->value, *view)) break;
      inputs[i] = source->value;
      views[i] = *view;
    }
  }
  if (inputs == op->inputs) return;
  Attrs attrs = op->attrs;
  attrs.Set(kViewsAttr, OpaqueAttr(std::move(views)));
  rewriter.Replace(op, op->type(), inputs, attrs);
}

void Run(Rewriter& rewriter) {
  for (Op* op : rewriter.program().Ops()) {
    if (op->region != nullptr && (op->is(kElementwise) || op->is(kAttention))) ReadThrough(rewriter, op);
  }
}

const Pass kPass("read_in_place", Stage::kLayout, Run);

}  // namespace
}  // namespace runnel::ir
