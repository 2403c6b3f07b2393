// Computes half and bfloat16 in floats, so that every pass applies and constant weights are converted once.
//
//   h = MatMul(a, b)        f = MatMul(Cast(a), Cast(b))
//   y = Relu(h)        ->   y = Cast(Relu(Round(f)))
//
// The kernels of these ops convert to float and back anyway. Each result is still rounded to its type, so nothing
// changes but the order of sums.

#include <algorithm>
#include <unordered_map>

#include "compiler/lower/rewrites.h"

namespace runnel::ir {
namespace {

bool IsHalf(DataType type) { return type == DT_HALF || type == DT_BFLOAT16; }

bool OnlyMoves(const Op& op) {
  constexpr std::string_view kMoves[] = {"Transpose", "Slice", "StridedSlice", "Split", "SplitV", "Unpack",  "Pack",
                                         "ConcatV2",  "Tile",  "Pad",          "PadV2", "Select", "SelectV2"};
  return op.has(kView) || std::ranges::count(kMoves, op.type()) > 0;
}

class Widener {
 public:
  explicit Widener(Program& program) : program_(program) {}

  void Visit(Op* op) {
    if (!op->is_pure() ||
        (std::ranges::none_of(op->input_types, IsHalf) && std::ranges::none_of(op->output_types, IsHalf)))
      return;
    if (op->is("Cast")) return VisitCast(op);
    const bool moves =
        OnlyMoves(*op) && std::ranges::any_of(op->inputs, [&](Value* input) { return wide_.contains(input); });
    if (!moves && !op->has(kHalfViaFloat)) return;
    std::vector<Value*> inputs = op->inputs;
    for (Value*& input : inputs) {
      if (IsHalf(input->type)) input = wide_.contains(input) ? wide_[input] : AddCast(op, input, DT_FLOAT);
    }
    OpInstance instance = {op->record, op->name, op->attrs, {}, op->output_types};
    std::ranges::replace_if(instance.output_types, IsHalf, DT_FLOAT);
    Op* widened = program_.Insert(*op->region, op, std::move(instance), inputs, op->guard);
    widened->keep = op->keep;
    for (Value* output : op->outputs) {
      Value* result = widened->outputs[output->index];
      Value* narrow = IsHalf(output->type) ? AddCast(op, result, output->type) : result;
      if (narrow != result) wide_[narrow] = moves ? result : AddRounding(op, result, output->type);
      Program::ReplaceUses(output, narrow);
    }
    program_.Erase(op);
  }

 private:
  void VisitCast(Op* cast) {
    Value* input = cast->inputs[0];
    if (cast->attrs.BoolOr("Truncate", false)) return;
    if (input->type == DT_FLOAT) {
      wide_[cast->output()] = AddRounding(cast, input, cast->output()->type);
    } else if (wide_.contains(input) && cast->output()->type == DT_FLOAT) {
      Program::ReplaceUses(cast->output(), wide_[input]);
    } else if (wide_.contains(input) && cast->output()->type == input->type) {
      wide_[cast->output()] = wide_[input];
    }
  }

  Value* Add(Op* at, const OpRecord& record, Value* input, Attrs attrs, DataType type) {
    return program_.Insert(*at->region, at, {&record, at->name, std::move(attrs), {}, {type}}, {input}, at->guard)
        ->output();
  }
  Value* AddCast(Op* at, Value* input, DataType type) {
    return Add(at, *FindOpRecord("Cast"), input, {{"SrcT", input->type}, {"DstT", type}, {"Truncate", false}}, type);
  }
  Value* AddRounding(Op* at, Value* input, DataType type) {
    const simd::Unary function = type == DT_HALF ? simd::Unary::kRoundToHalf : simd::Unary::kRoundToBfloat16;
    return Add(at, kMapRecord, input, CoreAttrs(MapOp{MapProgram::Of(function)}), DT_FLOAT);
  }

  Program& program_;
  // The floats that equal a half value, and are computed whenever it is.
  std::unordered_map<const Value*, Value*> wide_;
};

}  // namespace

void WidenHalves(Program& program) {
  Widener widener(program);
  for (Op* op : program.Ops()) widener.Visit(op);
}

}  // namespace runnel::ir
