// Making and using queues. The generations of an op differ only in the kind of handle.

#include <utility>

#include "ops/anonymous_name.h"
#include "ops/containers/items.h"
#include "ops/queues/queue.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

using Order = Queue::Order;

Queue& QueueInput(KernelContext& k) {
  Require(k.attrs().IntOr("timeout_ms", -1) == -1, "timeout_ms is not supported; set a timeout in the run's options");
  return InputResource<Queue>(k, 0, "queue");
}

void CreateShape(ShapeContext& c) { IsRefType(c.output_type(0)) ? HandlePairShape(c) : ScalarShapes(c); }

Queue::Options OptionsOf(const Attrs& attrs, Order order, bool pads) {
  Queue::Options options{order, attrs.Types("component_types"), attrs.Shapes("shapes"),
                         std::max<int64_t>(attrs.Int("capacity"), -1), attrs.IntOr("min_after_dequeue", 0)};
  Require(!pads || !options.shapes.empty(), "a padding queue needs the shapes of its components");
  for (const Shape& shape : options.shapes) {
    Require(pads ? !shape.unknown_rank() : shape.IsFullyDefined(), "a component cannot have the shape {}", shape);
  }
  if (order == Order::kPriority) {
    if (!options.shapes.empty() || options.types.empty()) options.shapes.insert(options.shapes.begin(), TensorShape());
    options.types.insert(options.types.begin(), DT_INT64);
  }
  return options;
}

template <Order kOrder, bool kPads>
Tensor QueueOfNode(KernelContext& k) {
  const Queue::Options options = OptionsOf(k.attrs(), kOrder, kPads);
  const Tensor handle = NodeResource(k, false, [&] {
    return std::make_shared<Queue>(options, kOrder == Order::kRandom ? Philox::FromAttrs(k.attrs()) : Philox());
  });
  const auto& queue = ResourceOf<Queue>(handle, "queue");
  Require(queue.options() == options, "the shared queue '{}' already exists with another kind, capacity or components",
          queue.name);
  return handle;
}

template <Order kOrder, bool kPads>
Kernel PrepareCreate(KernelContext& k) {
  // Eager programs reuse one kernel for all their queues, and tell them apart by this name.
  if (IsAnonymousName(k.attrs().String("shared_name")))
    return [](KernelContext& k) { k.set_output(0, QueueOfNode<kOrder, kPads>(k)); };
  return [handle = QueueOfNode<kOrder, kPads>(k)](KernelContext& k) { k.set_output(0, handle); };
}

template <Order kOrder, bool kPads = false>
constexpr OpRecord Creator(std::string_view name) {
  return {.name = name, .shape = CreateShape, .prepare = PrepareCreate<kOrder, kPads>, .flags = kReadOnly};
}

void Enqueue(KernelContext& k) {
  Queue& queue = QueueInput(k);
  queue.Enqueue({OwnedTuple(k, 1)}, k.control());
}

void EnqueueMany(KernelContext& k) {
  Queue& queue = QueueInput(k);
  const Tuple batch = OwnedTuple(k, 1);
  for (const Tensor& component : batch) {
    Require(component.dims() > 0 && component.dim_size(0) == batch[0].dim_size(0),
            "the components must have the same first dimension, but have the shapes {} and {}", batch[0].shape(),
            component.shape());
  }
  RequireItemCount(batch[0].dim_size(0));
  std::vector<Tuple> elements(batch[0].dim_size(0));
  for (int64_t i = 0; i < elements.size(); ++i) {
    for (const Tensor& component : batch) elements[i].push_back(component.SubSlice(i));
  }
  queue.Enqueue(std::move(elements), k.control());
}

// Checked before anything is taken, which would otherwise be lost.
Queue& QueueToRead(KernelContext& k) {
  Queue& queue = QueueInput(k);
  Require(queue.options().types == k.attrs().Types("component_types"), "component_types differs from the queue's");
  return queue;
}

void Dequeue(KernelContext& k) { SetOutputTuple(k, 0, std::move(QueueToRead(k).Dequeue(1, false, k.control())[0])); }

template <bool kAllowFewer>
void DequeueBatch(KernelContext& k) {
  SetOutputTuple(k, 0, QueueToRead(k).DequeueBatch(ScalarInt(k.input(1)), kAllowFewer, k.control()));
}

void Close(KernelContext& k) { QueueInput(k).Close(k.attrs().Bool("cancel_pending_enqueues")); }
void Size(KernelContext& k) { *k.output(0).base<int32_t>() = static_cast<int32_t>(QueueInput(k).size()); }
void IsClosed(KernelContext& k) { *k.output(0).base<bool>() = QueueInput(k).is_closed(); }
void OldHandle(KernelContext& k) { k.set_output(0, k.input(0)); }

// Enqueues may wait too, but they go first, since a dequeue of the same run may be waiting for them.
const OpRecord kOps[] = {
    Creator<Order::kFifo>("FIFOQueue"),
    Creator<Order::kFifo>("FIFOQueueV2"),
    Creator<Order::kFifo, true>("PaddingFIFOQueue"),
    Creator<Order::kFifo, true>("PaddingFIFOQueueV2"),
    Creator<Order::kPriority>("PriorityQueue"),
    Creator<Order::kPriority>("PriorityQueueV2"),
    Creator<Order::kRandom>("RandomShuffleQueue"),
    Creator<Order::kRandom>("RandomShuffleQueueV2"),
    {.name = "FakeQueue", .shape = HandlePairShape, .run = OldHandle, .flags = kReadOnly},
    {.name = "QueueEnqueue", .shape = NoShapes, .run = Enqueue, .flags = kWaitsForRoom | kWakes},
    {.name = "QueueEnqueueV2", .shape = NoShapes, .run = Enqueue, .flags = kWaitsForRoom | kWakes},
    {.name = "QueueEnqueueMany", .shape = NoShapes, .run = EnqueueMany, .flags = kWaitsForRoom | kWakes},
    {.name = "QueueEnqueueManyV2", .shape = NoShapes, .run = EnqueueMany, .flags = kWaitsForRoom | kWakes},
    {.name = "QueueDequeue", .shape = NoShapes, .run = Dequeue, .gradient = ZeroGradient, .flags = kBlocks | kWakes},
    {.name = "QueueDequeueV2", .shape = NoShapes, .run = Dequeue, .flags = kBlocks | kWakes},
    {.name = "QueueDequeueMany",
     .shape = NoShapes,
     .run = DequeueBatch<false>,
     .gradient = ZeroGradient,
     .flags = kBlocks | kWakes},
    {.name = "QueueDequeueManyV2", .shape = NoShapes, .run = DequeueBatch<false>, .flags = kBlocks | kWakes},
    {.name = "QueueDequeueUpTo",
     .shape = NoShapes,
     .run = DequeueBatch<true>,
     .gradient = ZeroGradient,
     .flags = kBlocks | kWakes},
    {.name = "QueueDequeueUpToV2", .shape = NoShapes, .run = DequeueBatch<true>, .flags = kBlocks | kWakes},
    {.name = "QueueClose", .shape = NoShapes, .run = Close, .flags = kWakes},
    {.name = "QueueCloseV2", .shape = NoShapes, .run = Close, .flags = kWakes},
    {.name = "QueueSize", .shape = ScalarShapes, .run = Size, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "QueueSizeV2", .shape = ScalarShapes, .run = Size, .flags = kReadOnly},
    {.name = "QueueIsClosed", .shape = ScalarShapes, .run = IsClosed, .flags = kReadOnly},
    {.name = "QueueIsClosedV2", .shape = ScalarShapes, .run = IsClosed, .flags = kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
