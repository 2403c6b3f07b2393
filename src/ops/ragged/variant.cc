// Ragged tensors inside variants, which is how they pass through map_fn and tensor lists.

#include <algorithm>

#include "base/objects.h"
#include "graph/stored_variant.h"
#include "ops/evaluate.h"
#include "ops/ragged/ragged_tensor.h"

namespace runnel {
namespace {

constexpr std::string_view kWhat = "ragged tensor";

class RaggedVariant final : public VariantValue {
 public:
  RaggedVariant(RaggedTensor value, DataType splits) : ragged(std::move(value)), splits_type(splits) {}

  std::string_view TypeName() const override { return "RaggedTensorVariant"; }
  std::shared_ptr<VariantValue> ZerosLike() const override {
    return With(Zeros(ragged.values.dtype(), ragged.values.shape()));
  }
  std::shared_ptr<VariantValue> Add(const VariantValue& other) const override {
    const auto* addend = dynamic_cast<const RaggedVariant*>(&other);
    Require(addend != nullptr && addend->ragged.splits == ragged.splits &&
                addend->ragged.values.dtype() == ragged.values.dtype(),
            "only ragged tensors of one type and with the same rows can be added");
    return With(EvaluateOp("AddN", {}, {ragged.values, addend->ragged.values}, {ragged.values.dtype()})[0]);
  }

  const RaggedTensor ragged;
  const DataType splits_type;

 private:
  std::shared_ptr<VariantValue> With(Tensor values) const {
    return std::make_shared<RaggedVariant>(RaggedTensor{ragged.splits, std::move(values)}, splits_type);
  }
};

// The splits, outermost first, and then the values.
StoredVariant Encode(const VariantValue& value) {
  const auto& variant = static_cast<const RaggedVariant&>(value);
  StoredVariant stored;
  for (const Positions& splits : variant.ragged.splits)
    stored.tensors.push_back(IntVector(splits, variant.splits_type));
  stored.tensors.push_back(variant.ragged.values);
  return stored;
}

std::shared_ptr<VariantValue> Decode(StoredVariant stored) {
  constexpr const char* kDamaged = "the serialized ragged tensor is damaged";
  Require(!stored.tensors.empty(), kDamaged);
  RaggedTensor ragged{{}, std::move(stored.tensors.back())};
  stored.tensors.pop_back();
  const DataType type = stored.tensors.empty() ? DT_INT64 : stored.tensors[0].dtype();
  Require((type == DT_INT32 || type == DT_INT64) && (stored.tensors.empty() || ragged.values.dims() > 0), kDamaged);
  for (size_t level = 0; level < stored.tensors.size(); ++level) {
    Require(stored.tensors[level].dtype() == type && stored.tensors[level].dims() == 1, kDamaged);
    const RowSplits splits(stored.tensors[level]);
    const bool is_last = level + 1 == stored.tensors.size();
    splits.CheckWithin(is_last ? ragged.values.dim_size(0) : stored.tensors[level + 1].NumElements() - 1);
    ragged.splits.emplace_back(splits.all().begin(), splits.all().end());
  }
  return std::make_shared<RaggedVariant>(std::move(ragged), type);
}

const VariantCodec kCodec("RaggedTensorVariant", Encode, Decode);

void ToVariantShape(ShapeContext& c) {
  const int ragged_rank = c.num_inputs() - 1;
  RaggedValuesShape(c, ragged_rank);
  if (!c.attrs().Bool("batched_input")) return c.set_output(0, TensorShape());
  const int64_t outer = c.input_at_least(0, 1)[0];
  c.set_output(0, {ragged_rank > 0 ? RowsOfSplits(outer) : outer});
}

RaggedTensor RowOf(const RaggedTensor& ragged, int64_t row) {
  if (ragged.splits.empty()) return {{}, ragged.values.SubSlice(row)};
  RaggedTensor result = ragged.Gather({row});
  result.splits.erase(result.splits.begin());
  return result;
}

void ToVariant(KernelContext& k) {
  const RaggedTensor ragged = RaggedTensor::FromInputs(k, k.num_inputs() - 1);
  Tensor& output = k.output(0);
  for (int64_t row = 0; row < output.NumElements(); ++row) {
    output.base<Variant>()[row].value =
        std::make_shared<RaggedVariant>(output.dims() == 0 ? ragged : RowOf(ragged, row), k.attrs().Type("Tsplits"));
  }
}

void ToVariantGradient(GradientContext& g) {
  const int values = g.num_inputs() - 1;
  const Expr splits = values > 0 ? g.input(0) : g.Int(0, DT_INT64);
  g.set(values, g.Op("RaggedTensorToVariantGradient", {g.grad(), splits, g.ShapeOf(g.input(values))},
                     g.attrs().Only({"Tvalues"})));
}

void FromVariantShape(ShapeContext& c) {
  for (int level = 0; level + 1 < c.num_outputs(); ++level) c.set_output(level, {kUnknownDim});
}

// The values of all the parts, one after another along the first axis. Those without rows may have any shape.
Tensor JoinValues(const std::vector<const RaggedTensor*>& parts, DataType type) {
  std::vector<Tensor> tensors;
  TensorShape shape = {0};
  for (const RaggedTensor* part : parts) {
    const TensorShape& own = part->values.shape();
    if (shape[0] == 0) {
      shape = own;
    } else if (own[0] > 0) {
      Require(own.Sub(1) == shape.Sub(1), "values of shapes {} and {} cannot be joined", shape, own);
      shape.set_dim(0, CheckedAdd(shape[0], own[0]));
    }
    tensors.push_back(part->values);
  }
  return ConcatElements(tensors, type).Reshaped(shape);
}

RaggedTensor StackRagged(const std::vector<const RaggedTensor*>& parts, const TensorShape& outer, int inner_rank,
                         DataType type) {
  RaggedTensor result{UniformSplits(outer), {}};
  const size_t first = result.splits.size();
  result.splits.resize(first + 1 + inner_rank, {0});
  for (const RaggedTensor* part : parts) {
    Require(part->values.dims() > 0, "the values of a ragged tensor must not be a scalar");
    result.splits[first].push_back(result.splits[first].back() + part->rows());
    for (int level = 0; level < inner_rank; ++level) {
      const Positions& own = part->splits[level];
      Positions& joined = result.splits[first + 1 + level];
      const int64_t offset = joined.back();
      for (size_t i = 1; i < own.size(); ++i) joined.push_back(offset + own[i]);
    }
  }
  result.values = JoinValues(parts, type);
  return result;
}

Tensor StackDense(const std::vector<const RaggedTensor*>& parts, DataType type) {
  std::vector<Tensor> tensors;
  TensorShape shape = parts.empty() ? TensorShape() : parts[0]->values.shape();
  for (const RaggedTensor* part : parts) {
    Require(part->values.shape() == shape, "values of shapes {} and {} cannot be stacked", shape, part->values.shape());
    tensors.push_back(part->values);
  }
  shape.InsertDim(0, std::ssize(parts));
  return ConcatElements(tensors, type).Reshaped(shape);
}

void FromVariant(KernelContext& k) {
  const Tensor& encoded = k.input(0);
  const int ragged_rank = k.num_outputs() - 1;
  const int inner_rank = std::max(ragged_rank - encoded.dims(), ragged_rank == 0 ? 0 : -1);
  const int64_t declared = k.attrs().Int("input_ragged_rank");
  Require(inner_rank >= 0 && (declared == -1 || declared == inner_rank),
          "variants of shape {} with input_ragged_rank {} cannot have output_ragged_rank {}", encoded.shape(), declared,
          ragged_rank);
  const DataType type = k.output_type(ragged_rank);
  std::vector<const RaggedTensor*> parts;
  for (const Variant& variant : encoded.values<Variant>()) {
    const auto& [ragged, splits_type] = VariantOf<RaggedVariant>(variant, kWhat);
    Require(ragged.ragged_rank() == inner_rank, "a variant has ragged rank {}, not {}", ragged.ragged_rank(),
            inner_rank);
    Require(ragged.values.dtype() == type, "a variant has values of {}, not of {}", ragged.values.dtype(), type);
    Require(inner_rank == 0 || splits_type == k.output_type(0), "a variant has splits of {}, not of {}", splits_type,
            k.output_type(0));
    parts.push_back(&ragged);
  }
  if (encoded.dims() == 0) return parts[0]->Emit(k);
  if (ragged_rank == 0) return k.set_output(0, StackDense(parts, type));
  StackRagged(parts, encoded.shape(), inner_rank, type).Emit(k);
}

void FromVariantGradient(GradientContext& g) {
  const int ragged_rank = g.num_outputs() - 1;
  const int rank = g.shape(g.input(0)).rank();
  Require(rank <= 1, "there is no gradient for variants of shape {}", g.shape(g.input(0)));
  const bool batched = rank < 0 ? ragged_rank > g.attrs().Int("input_ragged_rank") : rank == 1;
  std::vector<Expr> splits;
  for (int level = 0; level < ragged_rank; ++level) splits.push_back(g.output(level));
  g.set(0, g.Op("RaggedTensorToVariant", {splits, g.grad(ragged_rank)},
                {{"batched_input", batched}, {"Tsplits", g.attrs().Type("Tsplits")}}));
}

// A row that no gradient reached is an empty variant, and counts as zeros.
void ValuesGradient(KernelContext& k) {
  const auto rows = k.input(0).values<Variant>();
  Tensor& output = k.output(0);
  SetZero(output);
  int64_t done = 0;
  for (int64_t row = 0; row < rows.size(); ++row) {
    if (rows[row].value == nullptr) {
      const Tensor& splits = k.input(1);
      Require(output.dims() > 0 && (splits.dims() == 0 || row + 1 < splits.NumElements()), "row_splits has no row {}",
              row);
      const int64_t length = splits.dims() == 0 ? 1 : IntAt(splits, row + 1) - IntAt(splits, row);
      Require(length >= 0, "row splits must be sorted");
      done = CheckedAdd(done, CheckedMul(length, output.shape().Sub(1).num_elements()));
      continue;
    }
    const Tensor& values = VariantOf<RaggedVariant>(rows[row], kWhat).ragged.values;
    Require(values.dtype() == output.dtype() && values.NumElements() <= output.NumElements() - done,
            "the gradient's rows do not fit {} values of shape {}", output.dtype(), output.shape());
    CopyElements(output, done, values, 0, values.NumElements());
    done += values.NumElements();
  }
}

void ValuesGradientShape(ShapeContext& c) { c.set_output(0, c.shape_from(2)); }

const OpRecord kOps[] = {
    {.name = "RaggedTensorToVariant", .shape = ToVariantShape, .run = ToVariant, .gradient = ToVariantGradient},
    {.name = "RaggedTensorFromVariant", .shape = FromVariantShape, .run = FromVariant, .gradient = FromVariantGradient},
    {.name = "RaggedTensorToVariantGradient", .shape = ValuesGradientShape, .run = ValuesGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
