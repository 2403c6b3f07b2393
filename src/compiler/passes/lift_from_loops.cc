// Does before a loop the work that does not depend on what the loop carries.
//
// An op on values from outside is computed once. An op on item i of sequences becomes item i of that op on the whole
// sequences, which turns the input projection of any recurrent cell into one large product. Only arithmetic on fixed
// shapes moves, since that cannot fail where the loop would not have run it.

#include <algorithm>

#include "compiler/pass.h"
#include "compiler/passes/loops.h"
#include "compiler/passes/views.h"
#include "ops/math/elementwise.h"

namespace runnel::ir {
namespace {

// Beyond this a lifted result comes back from memory, and products that large are efficient one item at a time.
constexpr int64_t kMostLiftedElements = int64_t{1} << 23;

bool IsElementwise(const Op& op) {
  const VectorFunction function = VectorFunctionOf(op);
  const bool arithmetic =
      function.unary != simd::Unary::kNone || function.binary != simd::Binary::kNone || IsAddition(&op);
  return (arithmetic && op.output()->type == DT_FLOAT) || (op.is("Cast") && op.output()->type == DT_FLOAT);
}

// Whether `op` treats each index of the first axis of input 0 alike, and on its own.
bool IsBatched(const Op& op) {
  return op.output()->type == DT_FLOAT && (op.is("Conv2D") || (op.is("MatMul") && !op.attrs.Bool("transpose_a")));
}

class Lifter {
 public:
  Lifter(Rewriter& rewriter, Op* loop) : rewriter_(rewriter), loop_(loop) {}

  void Run() {
    for (Op *op = loop_->body->first, *next = nullptr; op != nullptr; op = next) {
      next = op->next;
      if (op->is("TensorListGetItem")) {
        ReadFromTensor(op);
      } else if (CanMove(*op) && !SplitConcatenation(op)) {
        Lift(op);
      }
    }
  }

 private:
  static bool CanMove(const Op& op) {
    const auto is_fixed = [](const Value* value) {
      return value->shape.num_elements() > 0 && DataTypeCanUseMemcpy(value->type);
    };
    return op.is_pure() && !op.keep && op.outputs.size() == 1 && is_fixed(op.output()) &&
           std::ranges::all_of(op.inputs, is_fixed) &&
           (IsElementwise(op) || IsBatched(op) ||
            ((op.has(kView) || op.is("Tile") || op.is("Transpose")) && HasConstantParameters(op)));
  }

  bool IsAtHand(const Value* value) const { return IsReadyBefore(value, *loop_); }

  const Op* ItemOf(const Value* value) const {
    const Op* item = value->made_by(kItem);
    return item != nullptr && IsAtHand(item->inputs[0]) && item->inputs[0]->shape.num_elements() > 0 ? item : nullptr;
  }

  void ReadFromTensor(Op* read) {
    const Op* unstack = read->inputs[0]->made_by("TensorListFromTensor");
    if (unstack == nullptr || read->inputs[0]->list == nullptr || read->inputs[1]->shape.rank() != 0 ||
        !read->inputs[2]->is_constant())
      return;
    Value* items = unstack->inputs[0];
    if (items->shape.IsFullyDefined() && items->type == read->output()->type && DataTypeCanUseMemcpy(items->type) &&
        !AliasesVariable(items) && items->shape.Sub(1) == read->output()->shape) {
      rewriter_.Replace(read, kItem, {items, read->inputs[1]}, {});
    }
  }

  bool SplitConcatenation(Op* product) {
    const auto is_item = [&](const Value* part) { return ItemOf(part) != nullptr; };
    const std::vector<Value*> parts = IsPlainProduct(*product) ? LeftParts(*product) : std::vector<Value*>();
    if (parts.size() < 2 || std::ranges::none_of(parts, is_item)) return false;
    SplitProduct(rewriter_, product, is_item, [&](Value* left, Value* right) {
      return Lift(rewriter_.Add(product, "MatMul", {left, right})->producer);
    });
    return true;
  }

  Value* AddBefore(const Op& like, Span<Value* const> inputs) {
    Op* added = rewriter_.AddOp(loop_, like.type(), inputs, like.attrs, like.output_types);
    added->name = like.name;
    return added->output();
  }

  // Returns what stands for the op's output afterwards.
  Value* Lift(Op* op) {
    Value* output = op->output();
    const Op* item = nullptr;
    for (size_t i = 0; i < op->inputs.size(); ++i) {
      if (IsAtHand(op->inputs[i])) continue;
      const Op* own = ItemOf(op->inputs[i]);
      if (own == nullptr || (i > 0 && !IsElementwise(*op)) || op->is("Transpose")) return output;
      if (item != nullptr &&
          (item->inputs[1] != own->inputs[1] || item->inputs[0]->shape[0] != own->inputs[0]->shape[0]))
        return output;
      item = own;
    }
    const bool mixes = item != nullptr && std::ranges::any_of(op->inputs, [&](const Value* v) { return IsAtHand(v); });
    if (mixes && !Broadcasts(VectorFunctionOf(*op).binary)) return output;
    if (item == nullptr) {
      output = AddBefore(*op, op->inputs);
      rewriter_.Forward(op, output);
    } else if (const int64_t count = item->inputs[0]->shape[0];
               output->shape.num_elements() <= kMostLiftedElements / count &&
               !(op->is("BiasAdd") && ItemOf(op->inputs[1]) != nullptr)) {
      rewriter_.Replace(op, kItem, {OnWholeSequences(*op, count), item->inputs[1]}, {});
    }
    return output;
  }

  Value* OnWholeSequences(const Op& op, int64_t count) {
    const Shape& shape = op.output()->shape;
    std::vector<Value*> inputs = op.inputs;
    for (Value*& input : inputs) {
      const Op* item = ItemOf(input);
      if (item == nullptr || IsAtHand(input)) continue;
      Shape whole = input->shape;
      if (IsBatched(op)) {
        whole.set_dim(0, count * whole[0]);
      } else {
        while (IsElementwise(op) && whole.rank() < shape.rank()) whole.InsertDim(0, 1);
        whole.InsertDim(0, count);
      }
      input = rewriter_.Reshaped(loop_, item->inputs[0], whole);
    }
    if (op.is("Tile")) {
      Dims multiples = *ConstantInts(inputs[1]);
      multiples.insert(0, 1);
      inputs[1] = rewriter_.Constant(IntVector(multiples, inputs[1]->type));
    }
    return rewriter_.Reshaped(loop_, op.has(kView) ? inputs[0] : AddBefore(op, inputs),
                              Shape({count}).Concatenate(shape));
  }

  Rewriter& rewriter_;
  Op* loop_;
};

void Run(Rewriter& rewriter) {
  const std::vector<Op*> ops = rewriter.program().Ops();
  // Inner loops first, so that what leaves one may leave the next too.
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if ((*op)->region != nullptr && (*op)->kind == Op::Kind::kLoop) Lifter(rewriter, *op).Run();
  }
}

const Pass kPass("lift_from_loops", Stage::kLoops, Run);

}  // namespace
}  // namespace runnel::ir
