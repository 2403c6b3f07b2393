#include "compiler/inference.h"

#include <algorithm>

#include "ops/evaluate.h"
#include "ops/variable.h"

namespace runnel::ir {
namespace {

// Folding may grow its inputs to this much. Larger results are cheaper to compute on each run than to keep.
constexpr int64_t kFoldBytes = 1 << 20;
constexpr int64_t kLongestPartial = 32;
// Each nested loop multiplies the turns that finding a fixed point takes, so deeper ones assume nothing.
constexpr int kDeepestRefinedLoop = 4;

void SetConstant(Facts& facts, Tensor tensor) {
  facts.shape = tensor.shape();
  facts.constant = std::move(tensor);
}

class FactsContext final : public ShapeContext {
 public:
  explicit FactsContext(Op& op) : op_(op) {}

  std::string_view op() const override { return op_.type(); }
  std::string_view node_name() const override { return op_.name; }
  const Attrs& attrs() const override { return op_.attrs; }
  int num_inputs() const override { return static_cast<int>(op_.inputs.size()); }
  int num_outputs() const override { return static_cast<int>(op_.outputs.size()); }
  DataType input_type(int i) const override { return op_.input_types.at(i); }
  DataType output_type(int i) const override { return op_.output_types.at(i); }
  const Shape& input(int i) const override { return IsRefType(input_type(i)) ? unknown_ : op_.inputs[i]->shape; }
  const Tensor* value(int i) override {
    return !IsRefType(input_type(i)) && op_.inputs[i]->is_constant() ? &*op_.inputs[i]->constant : nullptr;
  }
  std::optional<Dims> partial_ints(int i) override {
    if (op_.inputs.at(i)->partial == nullptr) return ShapeContext::partial_ints(i);
    Dims ints = IntsOf(*op_.inputs[i]->partial);
    std::replace(ints.begin(), ints.end(), int64_t{kUnknownElement}, kUnknownInt);
    return ints;
  }
  void set_output(int i, const Shape& shape) override {
    if (!IsRefType(output_type(i))) op_.outputs[i]->shape = shape;
  }

 private:
  Op& op_;
  const Shape unknown_;
};

// What holds for a value that is one or the other. Constants do not survive.
Facts Join(const Facts& a, const Facts& b) {
  if (a.never || b.never) {
    const Facts& only = a.never ? b : a;
    return {.shape = only.shape, .list = only.list, .never = only.never, .aliases_variable = only.aliases_variable};
  }
  Facts joined{.shape = CommonShape(a.shape, b.shape), .aliases_variable = a.aliases_variable || b.aliases_variable};
  if (a.list != nullptr && b.list != nullptr) {
    ListFacts list{a.list->length == b.list->length ? a.list->length : kUnknownDim,
                   a.list->element ? a.list->element : b.list->element};
    if (a.list->element && b.list->element) list.element = CommonShape(*a.list->element, *b.list->element);
    joined.list = std::make_shared<ListFacts>(list);
  }
  return joined;
}

bool SameShapeFacts(const Facts& a, const Facts& b) {
  return a.never == b.never && a.aliases_variable == b.aliases_variable && a.shape == b.shape &&
         (a.list == b.list || (a.list && b.list && *a.list == *b.list));
}

// Only moves the elements of its first `count` inputs about, so it can run on tensors with unknown elements.
size_t MovedInputs(const Op& op) {
  if (op.is("Pack")) return op.inputs.size();
  if (op.is("ConcatV2")) return op.inputs.size() - 1;
  const bool moves = op.has(kView) || op.is("StridedSlice") || op.is("Slice") || op.is("Unpack") || op.is("GatherV2");
  return moves || (op.is("Cast") && op.inputs[0]->partial != nullptr) ? 1 : 0;
}

bool IsShortIntList(const Value& value) {
  return (value.type == DT_INT32 || value.type == DT_INT64) && value.shape.IsFullyDefined() &&
         value.shape.num_elements() <= kLongestPartial;
}

void SetPartial(Facts& facts, const Tensor& ints) {
  const Dims elements = IntsOf(ints);
  if (std::count(elements.begin(), elements.end(), kUnknownElement) == 0) return SetConstant(facts, ints);
  facts.partial = std::make_shared<Tensor>(ints);
}

class Inference {
 public:
  Inference(KernelEnvironment& environment, const VariableShapes& variable_shapes)
      : environment_(environment), variable_shapes_(variable_shapes) {}

  void Infer(Op& op) {
    const bool never = KnownTruth(op.guard) == false ||
                       (op.kind == Op::Kind::kKernel &&
                        std::any_of(op.inputs.begin(), op.inputs.end(), [](Value* v) { return v->never; }));
    Reset(op, never);
    if (never) return;
    switch (op.kind) {
      case Op::Kind::kKernel:
        if (!CatchBadInput([&] { InferKernel(op); }).ok()) Reset(op, false);
        if (folding_.count() > 0) environment_.control.CheckAfterFolding(std::exchange(folding_, {}));
        if (op.is("_ReadReference") || (op.has(kView) && op.inputs[0]->aliases_variable))
          op.output()->aliases_variable = true;
        break;
      case Op::Kind::kBranch:
        if (!CatchBadInput([&] { InferBranch(op); }).ok()) Reset(op, false);
        break;
      case Op::Kind::kBoth:
      case Op::Kind::kEither:
        InferLogic(op);
        break;
      case Op::Kind::kMerge:
        InferMerge(op);
        break;
      case Op::Kind::kLoop:
        InferLoop(op);
        break;
      default:
        break;
    }
  }

 private:
  static void Reset(Op& op, bool never) {
    for (Value* output : op.outputs) static_cast<Facts&>(*output) = {.never = never};
  }

  void InferKernel(Op& op) {
    if (op.record->shape != nullptr) {
      FactsContext context(op);
      op.record->shape(context);
    }
    if (op.type().starts_with("TensorList")) InferListOp(op);
    if (!op.is_pure()) return InferVariableRead(op);
    if (!op.record->has_kernel()) return;
    if (std::all_of(op.inputs.begin(), op.inputs.end(), [](Value* v) { return v->is_constant(); })) return Fold(op);
    if (op.has(kShapeOnly)) return FoldShapeOnly(op);
    if (!op.outputs.empty() && IsShortIntList(*op.output())) FoldPartly(op);
  }

  void InferVariableRead(Op& op) const {
    if (op.inputs.empty() || op.outputs.empty()) return;
    const auto* resource = KnownResource(*op.inputs[0]);
    const auto known = variable_shapes_.find(resource != nullptr ? resource->get() : nullptr);
    if (known == variable_shapes_.end()) return;
    if (op.is("ReadVariableOp") || op.is("_ReadReference")) {
      op.output()->shape = known->second;
    } else if (op.is("VariableShape") && VariableOf(*op.inputs[0]->constant).is_initialized() &&
               known->second.IsFullyDefined()) {
      SetConstant(*op.output(), IntVector(known->second.dim_sizes(), op.output()->type));
    } else if (op.is("ResourceGather") && op.attrs.Int("batch_dims") == 0) {
      op.output()->shape = op.inputs[1]->shape.Concatenate(known->second.Sub(1));
    }
  }

  void Fold(Op& op) {
    double in_bytes = 0;
    double out_bytes = 0;
    std::vector<Tensor> inputs;
    for (const Value* input : op.inputs) {
      in_bytes += static_cast<double>(ByteSize(*input->constant));
      inputs.push_back(*input->constant);
    }
    for (const Value* output : op.outputs) {
      // Nothing bounds a result whose size depends on the data, such as a decoded image.
      if (!output->shape.IsFullyDefined() && !DataTypeIsInteger(output->type)) return;
      out_bytes += static_cast<double>(output->shape.num_elements()) * static_cast<double>(ElementSize(output->type));
    }
    if (out_bytes > kFoldBytes + 4 * in_bytes) return;
    // Step by step, a chain of ops that may never run could otherwise grow to any size.
    const auto outgrows = [&](const Value* output) {
      return std::ranges::none_of(inputs,
                                  [&](const Tensor& in) { return in.NumElements() >= output->shape.num_elements(); });
    };
    if (op.guard != nullptr && out_bytes > kFoldBytes && std::ranges::any_of(op.outputs, outgrows)) return;

    const auto fold = [&] {
      const auto start = RunControl::Clock::now();
      auto folded = std::make_shared<const std::vector<Tensor>>(EvaluateOp(op, inputs, environment_));
      folding_ = RunControl::Clock::now() - start;
      return folded;
    };
    // Large results are known to other caches by their buffers, so every plan must get the same ones. Those of large
    // inputs are slow to make again. The program keeps every holder, so a chain of folds is found link by link.
    std::shared_ptr<const void> holder;
    if (out_bytes > 256 || in_bytes > kFoldBytes / 16) {
      std::string key = Format("fold {} ", op.type());
      op.attrs.AppendKey(key);
      for (const Tensor& input : inputs) AppendTensorKey(input, key);
      holder = environment_.host.derived.FindOrMake(key, fold);
    }
    const std::vector<Tensor> results = holder != nullptr ? *static_cast<const std::vector<Tensor>*>(holder.get())
                                                          : EvaluateOp(op, inputs, environment_);
    for (size_t i = 0; i < results.size(); ++i) {
      SetConstant(*op.outputs[i], results[i]);
      op.outputs[i]->holder = holder;
    }
  }

  void FoldShapeOnly(Op& op) {
    if (op.is("Shape") || op.is("ShapeN")) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        if (op.inputs[i]->shape.unknown_rank()) continue;
        Dims dims = op.inputs[i]->shape.dim_sizes();
        std::replace(dims.begin(), dims.end(), kUnknownDim, int64_t{kUnknownElement});
        SetPartial(*op.outputs[i], IntVector(dims, op.outputs[i]->type));
      }
    } else if (op.is("Rank") && !op.inputs[0]->shape.unknown_rank()) {
      SetConstant(*op.output(), IntScalar(op.inputs[0]->shape.rank(), DT_INT32));
    } else if (std::all_of(op.inputs.begin(), op.inputs.end(), [](Value* v) { return v->shape.IsFullyDefined(); })) {
      std::vector<Tensor> hollow;
      for (const Value* input : op.inputs)
        hollow.emplace_back(input->type, TensorShape::From(input->shape), nullptr, nullptr);
      const std::vector<Tensor> results = EvaluateOp(op, hollow, environment_);
      for (size_t i = 0; i < results.size(); ++i) SetConstant(*op.outputs[i], results[i]);
    }
  }

  void FoldPartly(Op& op) {
    const size_t moved = MovedInputs(op);
    std::vector<Tensor> inputs;
    for (const Value* input : op.inputs) {
      if (input->is_constant()) {
        inputs.push_back(*input->constant);
      } else if (inputs.size() >= moved || !IsShortIntList(*input)) {
        return;
      } else if (input->partial != nullptr) {
        inputs.push_back(*input->partial);
      } else {
        const Dims unknown(input->shape.num_elements(), kUnknownElement);
        inputs.push_back(IntVector(unknown, input->type).Reshaped(TensorShape::From(input->shape)));
      }
    }
    const std::vector<Tensor> results = EvaluateOp(op, inputs, environment_);
    for (size_t i = 0; i < results.size(); ++i) SetPartial(*op.outputs[i], results[i]);
  }

  static void InferBranch(Op& op) {
    const std::optional<bool> reached = KnownTruth(op.inputs[0]);
    const int ways = static_cast<int>(op.outputs.size());
    for (Value* output : op.outputs) output->shape = TensorShape();
    if (reached != false && !op.inputs[1]->is_constant()) return;
    const int chosen = reached == false
                           ? -1
                           : ChosenBranch(static_cast<BranchMode>(op.attrs.Int("mode")), *op.inputs[1]->constant, ways);
    for (int way = 0; way < ways; ++way) {
      if (way != chosen || reached == true) SetConstant(*op.outputs[way], Tensor(way == chosen));
    }
  }

  static void InferLogic(Op& op) {
    const bool decisive = op.kind == Op::Kind::kEither;
    const auto count = [&](bool truth) {
      return std::count_if(op.inputs.begin(), op.inputs.end(),
                           [&](Value* guard) { return KnownTruth(guard) == truth; });
    };
    op.output()->shape = TensorShape();
    if (count(decisive) > 0) SetConstant(*op.output(), Tensor(decisive));
    if (count(!decisive) == std::ssize(op.inputs)) SetConstant(*op.output(), Tensor(!decisive));
  }

  static void InferMerge(Op& op) {
    const size_t ways = op.inputs.size() / 2;
    std::vector<size_t> open;
    for (size_t way = 0; way < ways; ++way) {
      if (KnownTruth(op.inputs[ways + way]) != false) open.push_back(way);
    }
    Facts& merged = *op.outputs[0];
    op.outputs[1]->shape = TensorShape();
    if (open.size() == 1) {
      merged = *op.inputs[open[0]];
      SetConstant(*op.outputs[1], Tensor(static_cast<int32_t>(open[0])));
      return;
    }
    merged.never = true;
    for (const size_t way : open) merged = Join(merged, *op.inputs[way]);
  }

  // Assumes that the carried values keep the shapes that they start with, and gives way until that holds.
  void InferLoop(Op& loop) {
    const Region& body = *loop.body;
    const size_t carried = loop.inputs.size();
    const bool refine = ++depth_ <= kDeepestRefinedLoop;
    for (size_t i = 0; i < carried; ++i) {
      static_cast<Facts&>(*body.arguments[i]) =
          refine ? Join(*loop.inputs[i], {.never = true}) : Facts{.aliases_variable = true};
    }
    for (bool changed = true; changed;) {
      for (Op* op = body.first; op != nullptr; op = op->next) Infer(*op);
      changed = false;
      for (size_t i = 0; i < carried; ++i) {
        Facts& argument = *body.arguments[i];
        Facts joined = Join(argument, *body.last->inputs[Op::kFirstCarried + i]);
        changed = changed || !SameShapeFacts(joined, argument);
        argument = std::move(joined);
      }
    }
    --depth_;
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      static_cast<Facts&>(*loop.outputs[i]) =
          Join(*body.last->inputs[Op::kFirstCarried + carried + i], {.never = true});
    }
  }

  KernelEnvironment& environment_;
  const VariableShapes& variable_shapes_;
  int depth_ = 0;
  RunControl::Clock::duration folding_{};  // Spent on the op in hand, if its result is shared.
};

}  // namespace

void InferOp(Op& op, KernelEnvironment& environment, const VariableShapes& variable_shapes) {
  Inference(environment, variable_shapes).Infer(op);
}

const std::shared_ptr<Resource>* KnownResource(const Value& handle) {
  const bool known = handle.type == DT_RESOURCE && handle.is_constant() && handle.constant->NumElements() == 1;
  return known ? &handle.constant->item<ResourceHandle>().resource : nullptr;
}

int ChosenBranch(BranchMode mode, const Tensor& selector, int ways) {
  if (mode == BranchMode::kTruthy) return IsTruthy(selector) ? 1 : 0;
  Require(selector.dims() == 0, "the selector must be a scalar, but has the shape {}", selector.shape());
  if (mode == BranchMode::kBool) return IsTruthy(selector) ? 1 : 0;
  const int64_t index = ScalarInt(selector);
  return index >= 0 && index < ways ? static_cast<int>(index) : ways - 1;
}

}  // namespace runnel::ir
