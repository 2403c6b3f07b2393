// Sparse tensors as strings, variants and handles, so that they can pass through queues and be batched.

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/objects.h"
#include "graph/stored_variant.h"
#include "ops/parsing/tensor_bytes.h"
#include "ops/resources.h"
#include "ops/sparse/sparse_tensor.h"

namespace runnel {
namespace {

constexpr int64_t kParts = 3;  // Indices, values and shape.

// One tensor for each index of the first dimension.
std::vector<SparseTensor> Unstack(const SparseTensor& batch) {
  Require(batch.rank() > 1, "the rank must be at least 2, but the shape is {}", batch.shape);
  batch.CheckBounds();
  batch.indices.CheckOrdered();
  const Tensor shape = ShapeVector(Span<const int64_t>(batch.shape).subspan(1));
  std::vector<SparseTensor> rows;
  rows.reserve(batch.shape[0]);
  for (int64_t row = 0, entry = 0; row < batch.shape[0]; ++row) {
    Positions entries;
    Positions coordinates;
    for (; entry < batch.count() && batch.indices[entry][0] == row; ++entry) {
      entries.push_back(entry);
      coordinates.insert(coordinates.end(), batch.indices[entry] + 1, batch.indices[entry + 1]);
    }
    rows.emplace_back(IndexMatrix(coordinates, entries.size(), batch.rank() - 1), PickRows(batch.values, entries),
                      shape);
  }
  return rows;
}

// Puts the parts at the positions of `outer`, and makes each inner dimension as large as its largest.
SparseTensor Stack(const std::vector<SparseTensor>& parts, const TensorShape& outer, DataType type) {
  Require(!parts.empty(), "there must be at least one sparse tensor");
  const Dims strides = StridesOf(outer);
  Dims shape = outer.dim_sizes();
  shape.resize(outer.rank() + parts[0].rank(), 0);
  Positions coordinates;
  std::vector<Tensor> values;
  for (int64_t i = 0; i < parts.size(); ++i) {
    const SparseTensor& part = parts[i];
    Require(part.rank() == parts[0].rank(), "sparse tensor {} has rank {}, but the first has rank {}", i, part.rank(),
            parts[0].rank());
    for (int64_t d = 0; d < part.rank(); ++d)
      shape[outer.rank() + d] = std::max(shape[outer.rank() + d], part.shape[d]);
    for (int64_t entry = 0; entry < part.count(); ++entry) {
      for (int d = 0; d < outer.rank(); ++d) coordinates.push_back(i / strides[d] % outer[d]);
      coordinates.insert(coordinates.end(), part.indices[entry], part.indices[entry + 1]);
    }
    values.push_back(part.values);
  }
  const Tensor all = ConcatElements(values, type);
  return {IndexMatrix(coordinates, all.NumElements(), shape.size()), all, ShapeVector(shape)};
}

struct WrappedTensor final : VariantValue {
  explicit WrappedTensor(Tensor wrapped) : tensor(std::move(wrapped)) {}
  std::string_view TypeName() const override { return "tensorflow::Tensor"; }
  Tensor tensor;
};

StoredVariant EncodeWrapped(const VariantValue& value) {
  return {"", {static_cast<const WrappedTensor&>(value).tensor}};
}

std::shared_ptr<VariantValue> DecodeWrapped(StoredVariant stored) {
  Require(stored.tensors.size() == 1, "the serialized variant of a tensor is damaged");
  return std::make_shared<WrappedTensor>(std::move(stored.tensors[0]));
}

const VariantCodec kCodec("tensorflow::Tensor", EncodeWrapped, DecodeWrapped);

void Store(const SparseTensor& sparse, Tensor& serialized, int64_t row) {
  int64_t at = row * kParts;
  for (const Tensor& part : {sparse.indices.tensor(), sparse.values, ShapeVector(sparse.shape)}) {
    if (serialized.dtype() == DT_STRING) {
      serialized.base<tstring>()[at++] = TensorToBytes(part, true);
    } else {
      serialized.base<Variant>()[at++].value = std::make_shared<WrappedTensor>(DeepCopy(part));
    }
  }
}

Tensor Load(const Tensor& serialized, int64_t at) {
  if (serialized.dtype() == DT_STRING) return TensorFromBytes(serialized.base<tstring>()[at]);
  return VariantOf<WrappedTensor>(serialized.base<Variant>()[at], "tensor").tensor;
}

void SerializeShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  c.set_output(0, {kParts});
}

void SerializeSparse(KernelContext& k) { Store(SparseTensor(k, 0), k.output(0), 0); }

void SerializeManyShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  c.set_output(0, {kUnknownDim, kParts});
}

void SerializeManySparse(KernelContext& k) {
  const std::vector<SparseTensor> rows = Unstack(SparseTensor(k, 0));
  Tensor& serialized = k.output(0, {std::ssize(rows), kParts});
  for (size_t row = 0; row < rows.size(); ++row) Store(rows[row], serialized, row);
}

void DeserializeShape(ShapeContext& c) {
  const Shape serialized = c.op() == "DeserializeManySparse" ? c.input(0, 2) : c.input_at_least(0, 1);
  MergeDims(serialized[-1], kParts);
  SetSparseOutput(c, {});
}

void Deserialize(KernelContext& k) {
  const Tensor& serialized = k.input(0);
  std::vector<SparseTensor> parts;
  for (int64_t at = 0; at < serialized.NumElements(); at += kParts) {
    const Tensor indices = Load(serialized, at);
    const Tensor shape = Load(serialized, at + 2);
    Require(indices.dtype() == DT_INT64 && shape.dtype() == DT_INT64,
            "the indices and shape of a sparse tensor must be int64");
    parts.emplace_back(indices, Load(serialized, at + 1), shape);
  }
  Stack(parts, serialized.shape().Sub(0, -1), k.output_type(1)).Emit(k);
}

// Safe from many threads.
class SparseTensorsMap final : public Resource {
 public:
  int64_t Add(const SparseTensor& sparse) {
    SparseTensor kept(DeepCopy(sparse.indices.tensor()), DeepCopy(sparse.values), ShapeVector(sparse.shape));
    const std::lock_guard lock(mutex_);
    tensors_.emplace(next_handle_, std::move(kept));
    return next_handle_++;
  }

  SparseTensor Take(int64_t handle) {
    const std::lock_guard lock(mutex_);
    const auto found = tensors_.extract(handle);
    Require(!found.empty(), "the map '{}' has no sparse tensor {}; each can be taken only once", name, handle);
    return found.mapped();
  }

 private:
  std::mutex mutex_;
  std::unordered_map<int64_t, SparseTensor> tensors_;
  int64_t next_handle_ = 0;
};

Tensor MapHandle(KernelContext& k) {
  return NodeResource(k, true, [] { return std::make_shared<SparseTensorsMap>(); });
}
SparseTensorsMap& MapOf(const Tensor& handle) { return ResourceOf<SparseTensorsMap>(handle, "map of sparse tensors"); }

void AddShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  ScalarShapes(c);
}

void AddToMap(KernelContext& k) { *k.output(0).base<int64_t>() = MapOf(MapHandle(k)).Add(SparseTensor(k, 0)); }

void AddManyShape(ShapeContext& c) {
  SparseInputSizes(c, 0);
  c.set_output(0, {kUnknownDim});
}

void AddManyToMap(KernelContext& k) {
  const Tensor map = MapHandle(k);
  const std::vector<SparseTensor> rows = Unstack(SparseTensor(k, 0));
  Positions handles(rows.size());
  // TensorFlow numbers the empty rows last.
  for (const bool empty : {false, true}) {
    for (size_t i = 0; i < rows.size(); ++i) {
      if ((rows[i].count() == 0) == empty) handles[i] = MapOf(map).Add(rows[i]);
    }
  }
  k.set_output(0, IntVector(handles, DT_INT64));
}

void TakeManyShape(ShapeContext& c) {
  c.input(0, 1);
  SetSparseOutput(c, {});
}

void TakeManyFromMap(KernelContext& k) {
  const Tensor map = MapHandle(k);
  std::vector<SparseTensor> rows;
  for (const int64_t handle : k.input(0).values<int64_t>()) rows.push_back(MapOf(map).Take(handle));
  Stack(rows, k.input(0).shape(), k.output_type(1)).Emit(k);
}

const OpRecord kOps[] = {
    {.name = "SerializeSparse", .shape = SerializeShape, .run = SerializeSparse},
    {.name = "SerializeManySparse", .shape = SerializeManyShape, .run = SerializeManySparse},
    {.name = "DeserializeSparse", .shape = DeserializeShape, .run = Deserialize},
    {.name = "DeserializeManySparse", .shape = DeserializeShape, .run = Deserialize},
    {.name = "AddSparseToTensorsMap", .shape = AddShape, .run = AddToMap, .flags = kStateful},
    {.name = "AddManySparseToTensorsMap", .shape = AddManyShape, .run = AddManyToMap, .flags = kStateful},
    {.name = "TakeManySparseFromTensorsMap", .shape = TakeManyShape, .run = TakeManyFromMap, .flags = kStateful},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
