// Making and using lookup tables. The generations of an op differ only in the kind of handle.

#include <limits>

#include "ops/lookup/table.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

enum class Kind : uint8_t { kReadOnly, kMutable, kDense };

LookupTable& TableInput(KernelContext& k) { return InputResource<LookupTable>(k, 0, "lookup table"); }

Shape ValueShape(const Attrs& attrs) { return attrs.Has("value_shape") ? attrs.Shape("value_shape") : TensorShape(); }

template <Kind kKind>
void CreateShape(ShapeContext& c) {
  if (IsRefType(c.output_type(0))) return HandlePairShape(c);
  ScalarShapes(c);
  if (kKind == Kind::kReadOnly) return;
  c.set_handle(0, {{c.attrs().Type("key_dtype"), kKind == Kind::kDense ? c.input(0) : TensorShape()},
                   {c.attrs().Type("value_dtype"), ValueShape(c.attrs())}});
}

// The first dense table has no deleted_key, since nothing can be removed from it. Any other key will do.
Tensor UnlikelyKey(const Tensor& empty_key) {
  Tensor key = DeepCopy(empty_key);
  if (key.NumElements() == 0) return key;
  if (key.dtype() == DT_STRING) {
    key.base<tstring>()->append("\xff\xfe deleted");
  } else {
    const int64_t lowest = key.dtype() == DT_INT32 ? std::numeric_limits<int32_t>::min() : kUnknownInt;
    CopyElements(key, 0, IntScalar(lowest + (IntAt(key, 0) == lowest + 1 ? 2 : 1), key.dtype()), 0, 1);
  }
  return key;
}

template <Kind kKind>
std::shared_ptr<Resource> MakeTable(KernelContext& k) {
  const Attrs& attrs = k.attrs();
  LookupTable::Schema schema{.key_type = attrs.Type("key_dtype"),
                             .value_type = attrs.Type("value_dtype"),
                             .value_shape = TensorShape::From(ValueShape(attrs))};
  Require(schema.key_type == DT_STRING || schema.key_type == DT_INT64 || schema.key_type == DT_INT32,
          "a table's keys must be strings, int32 or int64, not {}", schema.key_type);
  if (kKind != Kind::kDense) {
    Require(!attrs.Has("value_shape") || schema.value_shape.rank() == 1, "value_shape must be that of a vector, not {}",
            schema.value_shape);
    return MakeHashTable(schema, kKind == Kind::kReadOnly);
  }
  schema.key_shape = k.input(0).shape();
  return MakeDenseTable(schema, k.input(0), k.num_inputs() > 1 ? k.input(1) : UnlikelyKey(k.input(0)),
                        attrs.Int("initial_num_buckets"), attrs.Float("max_load_factor"));
}

template <Kind kKind>
Kernel PrepareNamed(KernelContext& k) {
  return PrepareNodeResource(k, k.attrs().Bool("use_node_name_sharing"), MakeTable<kKind>);
}

template <Kind kKind>
void CreateAnonymous(KernelContext& k) {
  k.set_output(0, HandleTensor(MakeTable<kKind>(k)));
}

template <Kind kKind>
constexpr OpRecord Named(std::string_view name) {
  return {.name = name,
          .shape = CreateShape<kKind>,
          .prepare = PrepareNamed<kKind>,
          .gradient = ZeroGradient,
          .flags = kReadOnly};
}

template <Kind kKind>
constexpr OpRecord Anonymous(std::string_view name) {
  return {.name = name, .shape = CreateShape<kKind>, .run = CreateAnonymous<kKind>};
}

// Whether the table at input 0 declares its keys and values, which must then have these types.
bool IsDeclared(ShapeContext& c, DataType key_type, DataType value_type) {
  const Span<const HandleShape> declared = c.handle(0);
  if (declared.size() != 2) return false;
  Require(declared[0].dtype == key_type && declared[1].dtype == value_type, "the table maps {} to {}, not {} to {}",
          declared[0].dtype, declared[1].dtype, key_type, value_type);
  return true;
}

void FindShape(ShapeContext& c) {
  if (!IsDeclared(c, BaseType(c.input_type(1)), c.output_type(0))) return;
  const Shape& key = c.handle(0)[0].shape;
  const Shape& keys = c.input_at_least(1, std::max(key.rank(), 0));
  if (key.unknown_rank() || keys.unknown_rank()) return;
  const int leading = keys.rank() - key.rank();
  MergeShapes(keys.Sub(leading), key);
  c.set_output(0, keys.Sub(0, leading).Concatenate(c.handle(0)[1].shape));
}

void Find(KernelContext& k) {
  const LookupTable& table = TableInput(k);
  table.Find(k.input(1), k.input(2), k.output(0, table.ValuesShape(k.input(1))), k.pool());
}

void Size(KernelContext& k) { *k.output(0).base<int64_t>() = TableInput(k).Size(); }
void Insert(KernelContext& k) { TableInput(k).Insert(k.input(1), k.input(2)); }
void Remove(KernelContext& k) { TableInput(k).Remove(k.input(1)); }
void Import(KernelContext& k) { TableInput(k).Import(k.input(1), k.input(2)); }

void ExportShape(ShapeContext& c) { IsDeclared(c, c.output_type(0), c.output_type(1)); }

void Export(KernelContext& k) {
  auto [keys, values] = TableInput(k).Export();
  k.set_output(0, std::move(keys));
  k.set_output(1, std::move(values));
}

void InitializeShape(ShapeContext& c) { MergeShapes(c.input(1, 1), c.input(2)); }

const OpRecord kOps[] = {
    Named<Kind::kReadOnly>("HashTable"),
    Named<Kind::kReadOnly>("HashTableV2"),
    Named<Kind::kMutable>("MutableHashTable"),
    Named<Kind::kMutable>("MutableHashTableV2"),
    Named<Kind::kMutable>("MutableHashTableOfTensors"),
    Named<Kind::kMutable>("MutableHashTableOfTensorsV2"),
    Named<Kind::kDense>("MutableDenseHashTable"),
    Named<Kind::kDense>("MutableDenseHashTableV2"),
    Anonymous<Kind::kReadOnly>("AnonymousHashTable"),
    Anonymous<Kind::kMutable>("AnonymousMutableHashTable"),
    Anonymous<Kind::kMutable>("AnonymousMutableHashTableOfTensors"),
    Anonymous<Kind::kDense>("AnonymousMutableDenseHashTable"),
    {.name = "LookupTableFind", .shape = FindShape, .run = Find, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "LookupTableFindV2", .shape = FindShape, .run = Find, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "LookupTableSize", .shape = ScalarShapes, .run = Size, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "LookupTableSizeV2", .shape = ScalarShapes, .run = Size, .gradient = ZeroGradient, .flags = kReadOnly},
    {.name = "LookupTableExport", .shape = ExportShape, .run = Export, .flags = kReadOnly},
    {.name = "LookupTableExportV2", .shape = ExportShape, .run = Export, .flags = kReadOnly},
    {.name = "LookupTableInsert", .shape = NoShapes, .run = Insert},
    {.name = "LookupTableInsertV2", .shape = NoShapes, .run = Insert},
    {.name = "LookupTableRemoveV2", .shape = NoShapes, .run = Remove},
    {.name = "LookupTableImport", .shape = NoShapes, .run = Import},
    {.name = "LookupTableImportV2", .shape = NoShapes, .run = Import},
    {.name = "InitializeTable", .shape = InitializeShape, .run = Import},
    {.name = "InitializeTableV2", .shape = InitializeShape, .run = Import},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
