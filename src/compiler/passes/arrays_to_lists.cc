// Replaces the TensorArrays that a first-generation loop steps through: one that it reads by the tensor that was put
// in, and one that it fills by a tensor list. Unlike an array, those have shapes that the compiler can follow.

#include <algorithm>

#include "compiler/cleanup.h"
#include "compiler/pass.h"
#include "compiler/passes/loops.h"
#include "ops/fused/fused.h"

namespace runnel::ir {
namespace {

// Each round settles the inputs or the outputs of one more layer of a stack.
constexpr int kMostRounds = 32;

// Whether `op` is directly in a loop that runs once for each `array`, with an index that differs on every turn.
bool StepsThrough(const Op& op, const Op& array) {
  const Op* loop = op.region->loop;
  return loop != nullptr && loop->region == array.region && loop->guard == array.guard &&
         CounterStep(op.inputs[1], *loop).value_or(0) != 0;
}

bool IsEveryIndex(const Value* indices, int64_t size) {
  const std::optional<Dims> ints = ConstantInts(indices);
  int64_t expected = 0;
  return ints && ints->size() == size && std::ranges::all_of(*ints, [&](int64_t i) { return i == expected++; });
}

bool Precedes(const Op* first, const Op* second) {
  while (first != nullptr && first != second) first = first->next;
  return first != nullptr;
}

// A TensorArrayV3 of a fixed size with one op that writes it.
class Array {
 public:
  Array(Rewriter& rewriter, Op* create) : rewriter_(rewriter), create_(create) {}

  bool Replace() {
    if (!create_->inputs[0]->is_constant() || create_->attrs.Bool("dynamic_size") ||
        create_->inputs[0]->shape.rank() != 0)
      return false;
    size_ = ScalarInt(*create_->inputs[0]->constant);
    if (size_ <= 0 || !SortUses(create_->output()) || writer_ == nullptr) return false;
    const Value* written = writer_->inputs[2];
    const DataType type = create_->attrs.Type("dtype");
    const bool scatters = writer_->is("TensorArrayScatterV3");
    if (!written->shape.IsFullyDefined() || written->type != type || AliasesVariable(written) ||
        (scatters && written->shape.rank() == 0))
      return false;
    item_ = written->shape.Sub(scatters ? 1 : 0);
    const auto agrees = [&](const Op* reader) {
      return reader->output()->type == type &&
             (!reader->attrs.Has("element_shape") || reader->attrs.Shape("element_shape").IsCompatibleWith(item_));
    };
    if (!create_->attrs.Shape("element_shape").IsCompatibleWith(item_) || !std::ranges::all_of(readers_, agrees) ||
        (readers_.size() > 1 && create_->attrs.Bool("clear_after_read")) ||
        !(scatters ? ReadFromTensor() : WriteToList())) {
      return false;
    }
    rewriter_.Forward(writer_, writer_->inputs[3]);
    Program::ReplaceUses(create_->outputs[1], rewriter_.Constant(Tensor(0.0F)));
    for (auto alias = aliases_.rbegin(); alias != aliases_.rend(); ++alias) rewriter_.program().Erase(*alias);
    rewriter_.program().Erase(create_);
    return true;
  }

 private:
  bool SortUses(const Value* handle) {
    return std::ranges::all_of(handle->uses, [&](const Use& use) {
      Op* op = use.op;
      if (op->is("Identity")) {
        aliases_.push_back(op);
        return SortUses(op->output());
      }
      if (op->is("TensorArrayScatterV3") || op->is("TensorArrayWriteV3"))
        return use.input == 0 && std::exchange(writer_, op) == nullptr;
      readers_.push_back(op);
      return op->is("TensorArrayReadV3") || op->is("TensorArrayGatherV3");
    });
  }

  bool ReadFromTensor() {
    const auto steps = [&](const Op* reader) {
      return reader->is("TensorArrayReadV3") && StepsThrough(*reader, *create_) &&
             Precedes(writer_, reader->region->loop);
    };
    if (writer_->guard != create_->guard || !IsEveryIndex(writer_->inputs[1], size_) ||
        writer_->inputs[2]->shape[0] != size_ || readers_.empty() || !std::ranges::all_of(readers_, steps)) {
      return false;
    }
    for (Op* reader : readers_) rewriter_.Replace(reader, kItem, {writer_->inputs[2], reader->inputs[1]}, {});
    return true;
  }

  bool WriteToList() {
    Region& body = *writer_->region;
    const auto follows = [&](const Op* reader) {
      return Precedes(body.loop, reader) && reader->guard == body.loop->guard &&
             (reader->is("TensorArrayReadV3") ? reader->inputs[1]->shape.rank() == 0
                                              : IsEveryIndex(reader->inputs[1], size_));
    };
    if (!StepsThrough(*writer_, *create_) || writer_->guard != body.last->inputs[0] ||
        !std::ranges::all_of(readers_, follows))
      return false;
    const Attrs attrs = {{"element_dtype", create_->attrs.Type("dtype")}};
    Value* shape = rewriter_.Ints(item_.dim_sizes());
    Value* empty =
        rewriter_.AddOp(body.loop, "TensorListReserve", {shape, create_->inputs[0]}, attrs, {DT_VARIANT})->output();
    Value* list = rewriter_.program().AddArgument(body, DT_VARIANT);
    Value* full =
        Carry(*body.loop, empty,
              rewriter_.Add(writer_, "TensorListSetItem", {list, writer_->inputs[1], writer_->inputs[2]}, attrs));
    for (Op* reader : readers_) {
      if (reader->is("TensorArrayReadV3")) {
        rewriter_.Replace(reader, "TensorListGetItem", {full, reader->inputs[1], shape}, attrs);
      } else {
        rewriter_.Replace(reader, "TensorListStack", {full, shape}, attrs);
      }
    }
    return true;
  }

  // Has the loop carry its body's last argument, and returns what that ends as.
  Value* Carry(Op& loop, Value* initial, Value* next) {
    std::vector<Value*> ends = loop.body->last->inputs;
    ends.insert(ends.begin() + Op::kFirstCarried + std::ssize(loop.inputs), next);
    ends.push_back(loop.body->arguments.back());
    Program::SetInputs(loop.body->last, ends);
    std::vector<Value*> inputs = loop.inputs;
    inputs.push_back(initial);
    Program::SetInputs(&loop, inputs);
    loop.outputs.push_back(nullptr);
    loop.output_types.push_back(initial->type);
    Program::AdoptOutput(&loop, static_cast<int>(loop.outputs.size()) - 1, rewriter_.program().NewValue(initial->type));
    return loop.outputs.back();
  }

  Rewriter& rewriter_;
  Op* create_;
  int64_t size_ = 0;
  Shape item_;
  Op* writer_ = nullptr;
  std::vector<Op*> readers_;
  std::vector<Op*> aliases_;
};

// The size of an array that cannot grow is known, and the indices of a gather usually come from it.
bool FoldSize(Rewriter& rewriter, Op* size) {
  const Op* create = WithoutIdentities(size->inputs[0])->made_by("TensorArrayV3");
  const auto closes = [](const Use& use) { return use.op->is("TensorArrayCloseV3"); };
  if (create == nullptr || create->attrs.Bool("dynamic_size") || !create->inputs[0]->is_constant() ||
      std::ranges::any_of(create->output()->uses, closes))
    return false;
  rewriter.Forward(size, create->inputs[0]);
  return true;
}

void Run(Rewriter& rewriter) {
  for (int round = 0; round < kMostRounds; ++round) {
    bool changed = false;
    for (Op* op : rewriter.program().Ops()) {
      if (op->region == nullptr) continue;
      if (op->is("TensorArrayV3")) changed = Array(rewriter, op).Replace() || changed;
      if (op->is("TensorArraySizeV3")) changed = FoldSize(rewriter, op) || changed;
    }
    if (!changed) return;
    RemoveInvariantArguments(rewriter.program());
    FoldConstants(rewriter);
    RemoveUnused(rewriter.program());
  }
}

const Pass kPass("arrays_to_lists", Stage::kSimplify, Run);

}  // namespace
}  // namespace runnel::ir
