// The control flow ops of the first generation. The compiler turns them into guards and loops, so their kernels serve
// only to run one alone.

#include "ops/op.h"
#include "ops/variable.h"

namespace runnel {
namespace {

void Nothing(KernelContext& /*k*/) {}

void HandOn(KernelContext& k) { k.set_output(0, k.input(0)); }

void NeedsGraph(KernelContext& k) { Reject("{} can run only as part of a graph", k.op()); }

void SwitchShape(ShapeContext& c) {
  static_cast<void>(c.input(1, 0));
  const Span<const HandleShape> held = c.handle(0);
  for (int i = 0; i < c.num_outputs(); ++i) {
    c.set_output(i, c.input(0));
    if (!held.empty()) c.set_handle(i, {held.begin(), held.end()});
  }
}

void MergeShape(ShapeContext& c) {
  Shape common = c.input(0);
  for (int i = 1; i < c.num_inputs(); ++i) common = CommonShape(common, c.input(i));
  c.set_output(0, common);
  c.set_output(1, TensorShape());
  if (const Span<const HandleShape> held = c.handle(0); !held.empty()) c.set_handle(0, {held.begin(), held.end()});
}

// A loop variable may change its shape from iteration to iteration.
void EnterShape(ShapeContext& c) {
  UnchangedShape(c);
  if (!c.attrs().Bool("is_constant")) c.set_output(0, Shape());
}

void LoopCondShape(ShapeContext& c) { c.set_output(0, c.input(0, 0)); }

void RefSelectShape(ShapeContext& c) {
  static_cast<void>(c.input(0, 0));
  Shape common = c.input(1);
  for (int i = 2; i < c.num_inputs(); ++i) common = CommonShape(common, c.input(i));
  c.set_output(0, common);
}

void RefSelect(KernelContext& k) {
  const int64_t index = ScalarInt(k.input(0));
  Require(index >= 0 && index < k.num_inputs() - 1, "the index {} is not in [0, {})", index, k.num_inputs() - 1);
  k.set_output(0, k.input(static_cast<int>(index) + 1));
}

// What the compiler puts between a reference and an op that wants its value. The reference to a table or a queue reads
// as its container and name.
void ReadReference(KernelContext& k) {
  const Resource* resource = k.input(0).item<ResourceHandle>().resource.get();
  Require(resource != nullptr, "the reference is empty");
  if (const auto* variable = dynamic_cast<const Variable*>(resource)) return k.set_output(0, variable->Read());
  Tensor names(DT_STRING, {2});
  names.base<tstring>()[0] = resource->container;
  names.base<tstring>()[1] = resource->name;
  k.set_output(0, std::move(names));
}

const OpRecord kOps[] = {
    {.name = "NoOp", .shape = NoShapes, .run = Nothing},
    {.name = "ControlTrigger", .shape = NoShapes, .run = Nothing},
    {.name = "Switch", .shape = SwitchShape, .run = NeedsGraph},
    {.name = "RefSwitch", .shape = SwitchShape, .run = NeedsGraph},
    {.name = "_SwitchN", .shape = SwitchShape, .run = NeedsGraph},
    {.name = "Merge", .shape = MergeShape, .run = NeedsGraph},
    {.name = "RefMerge", .shape = MergeShape, .run = NeedsGraph},
    {.name = "Enter", .shape = EnterShape, .run = HandOn},
    {.name = "RefEnter", .shape = UnchangedShape, .run = HandOn},
    {.name = "Exit", .shape = UnchangedShape, .run = HandOn},
    {.name = "RefExit", .shape = UnchangedShape, .run = HandOn},
    {.name = "NextIteration", .shape = UnchangedShape, .run = HandOn},
    {.name = "RefNextIteration", .shape = UnchangedShape, .run = HandOn},
    {.name = "LoopCond", .shape = LoopCondShape, .run = HandOn, .gradient = ZeroGradient},
    {.name = "RefSelect", .shape = RefSelectShape, .run = RefSelect, .flags = kReadOnly},
    {.name = "SymbolicGradient", .shape = NoShapes, .run = NeedsGraph},
    {.name = "_ReadReference", .run = ReadReference, .flags = kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
