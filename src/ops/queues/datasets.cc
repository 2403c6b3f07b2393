// The simplest of tf.data: datasets of tensors that are already in memory, and iterators over them.

#include <mutex>
#include <utility>

#include "ops/containers/tuples.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

// Element i is row i of each component.
struct Dataset final : VariantValue {
  explicit Dataset(Tuple components) : components(std::move(components)) {}
  std::string_view TypeName() const override { return "Dataset"; }
  const Tuple components;
};

class Iterator final : public Resource {
 public:
  explicit Iterator(const Attrs& attrs) : types_(attrs.Types("output_types")), shapes_(attrs.Shapes("output_shapes")) {}

  void Start(const Tuple& components) {
    Require(components.size() == types_.size() && components.size() == shapes_.size(),
            "the dataset has {} components, but the iterator has {}", components.size(), types_.size());
    for (size_t i = 0; i < components.size(); ++i) {
      Require(components[i].dtype() == types_[i], "component {} of the dataset is {}, but the iterator gives {}", i,
              components[i].dtype(), types_[i]);
      MergeShapes(shapes_[i], components[i].shape().Sub(1));
    }
    const std::lock_guard lock(mutex_);
    components_ = components;
    position_ = 0;
  }

  // Empty at the end.
  Tuple Next() {
    const std::lock_guard lock(mutex_);
    if (components_.empty()) Fail(StatusCode::kFailedPrecondition, "the iterator has not been initialized");
    Tuple element;
    if (position_ == components_[0].dim_size(0)) return element;
    for (const Tensor& component : components_) element.push_back(component.SubSlice(position_));
    ++position_;
    return element;
  }

  bool Destroy() override {
    const std::lock_guard lock(mutex_);
    return !std::exchange(components_, {}).empty();
  }

 private:
  const std::vector<DataType> types_;
  const std::vector<Shape> shapes_;
  std::mutex mutex_;
  Tuple components_;
  int64_t position_ = 0;
};

void TensorDataset(KernelContext& k) {
  Tuple components = InputTuple(k, 0);
  for (Tensor& component : components) {
    component = component.Reshaped(TensorShape::From(Shape({1}).Concatenate(component.shape())));
  }
  k.set_output(0, VariantTensor(std::make_shared<Dataset>(std::move(components))));
}

void SliceDatasetShape(ShapeContext& c) {
  int64_t rows = kUnknownDim;
  for (int i = 0; i < c.num_inputs(); ++i) rows = MergeDims(rows, c.input_at_least(i, 1)[0]);
  ScalarShapes(c);
}

void SliceDataset(KernelContext& k) { k.set_output(0, VariantTensor(std::make_shared<Dataset>(InputTuple(k, 0)))); }

std::shared_ptr<Resource> NewIterator(KernelContext& k) { return std::make_shared<Iterator>(k.attrs()); }

Kernel PrepareIterator(KernelContext& k) { return PrepareNodeResource(k, false, NewIterator); }

// An iterator lives as long as its handle, so the deleter that one version gives has nothing to do.
void AnonymousIterator(KernelContext& k) {
  k.set_output(0, HandleTensor(NewIterator(k)));
  if (k.num_outputs() > 1) k.set_output(1, VariantTensor(nullptr));
}

Iterator& IteratorInput(KernelContext& k, int i) { return InputResource<Iterator>(k, i, "dataset iterator"); }

void MakeIterator(KernelContext& k) {
  IteratorInput(k, 1).Start(VariantOf<Dataset>(k.input(0).item<Variant>(), "dataset").components);
}

void GetNext(KernelContext& k) {
  Tuple element = IteratorInput(k, 0).Next();
  if (element.empty()) Fail(StatusCode::kOutOfRange, "End of sequence");
  SetOutputTuple(k, 0, std::move(element));
}

void GetNextAsOptional(KernelContext& k) { k.set_output(0, OptionalTensor(IteratorInput(k, 0).Next())); }
void DeleteIterator(KernelContext& k) { IteratorInput(k, 0).Destroy(); }

const OpRecord kOps[] = {
    {.name = "TensorDataset", .shape = ScalarShapes, .run = TensorDataset},
    {.name = "TensorSliceDataset", .shape = SliceDatasetShape, .run = SliceDataset},
    {.name = "Iterator", .shape = ScalarShapes, .prepare = PrepareIterator, .flags = kReadOnly},
    {.name = "IteratorV2", .shape = ScalarShapes, .prepare = PrepareIterator, .flags = kReadOnly},
    {.name = "AnonymousIterator", .shape = ScalarShapes, .run = AnonymousIterator},
    {.name = "AnonymousIteratorV2", .shape = ScalarShapes, .run = AnonymousIterator},
    {.name = "AnonymousIteratorV3", .shape = ScalarShapes, .run = AnonymousIterator},
    {.name = "MakeIterator", .shape = NoShapes, .run = MakeIterator},
    {.name = "IteratorGetNext", .shape = OutputShapesFromAttr, .run = GetNext},
    {.name = "IteratorGetNextSync", .shape = OutputShapesFromAttr, .run = GetNext},
    {.name = "IteratorGetNextAsOptional", .shape = ScalarShapes, .run = GetNextAsOptional},
    {.name = "DeleteIterator", .shape = NoShapes, .run = DeleteIterator},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
