// Joins elementwise ops of one shape into _Elementwise steps.
//
// A chain stands where its last op stood, so it stops growing once anything else reads one of its results.

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "compiler/pass.h"
#include "compiler/passes/element_steps.h"
#include "compiler/passes/views.h"
#include "ops/math/broadcast.h"

namespace runnel::ir {
namespace {

struct Chain {
  std::vector<Op*> ops;  // Each after those that it reads.
  // Upper bounds.
  int steps = 0;
  int views = 0;
  bool open = true;
};

class Chains {
 public:
  void Visit(Op* op) {
    Chain* own = HasElementSteps(*op) && !op->keep ? &all_.emplace_back(Single(*op)) : nullptr;
    for (const Value* input : op->inputs) {
      const auto found = chain_of_.find(input->producer);
      if (found == chain_of_.end() || found->second == own) continue;
      Chain& earlier = *found->second;
      if (own != nullptr && Fits(earlier, *own, *op)) Absorb(*own, earlier, *op);
      earlier.open = false;
    }
    if (own == nullptr) return;
    own->ops.push_back(op);
    chain_of_[op] = own;
  }

  void Replace(Rewriter& rewriter) {
    for (const Chain& chain : all_) {
      if (chain.ops.size() > 1 || (chain.ops.size() == 1 && GainsAlone(*chain.ops[0]))) Replace(rewriter, chain);
    }
  }

 private:
  static Chain Single(const Op& op) {
    const bool simple = op.inputs.size() <= 2 && !op.is("Pow");
    return {.steps = simple ? 1 : kMostStepsOfAnOp,
            .views = std::max(static_cast<int>(op.inputs.size()), op.is("LeakyRelu") ? 2 : 1)};
  }

  static bool Fits(const Chain& earlier, const Chain& own, const Op& op) {
    const Op& last = *earlier.ops.back();
    return earlier.open && last.region == op.region && last.guard == op.guard &&
           last.output()->shape == op.output()->shape && earlier.steps + own.steps <= ElementwisePlan::kMaxSteps &&
           earlier.views + own.views <= BroadcastLoop::kMaxOperands;
  }

  void Absorb(Chain& own, Chain& earlier, const Op& op) {
    for (const Op* member : earlier.ops) {
      chain_of_[member] = &own;
      own.views -= static_cast<int>(std::ranges::count(op.inputs, member->output()));
    }
    own.ops.insert(own.ops.end(), earlier.ops.begin(), earlier.ops.end());
    own.steps += earlier.steps;
    own.views += earlier.views;
    earlier.ops.clear();
  }

  // Whether one op is better as a chain: it has no vector kernel of its own, or can then read a slice in place.
  static bool GainsAlone(const Op& op) {
    return op.is("Pow") || std::ranges::any_of(op.inputs, [](const Value* input) {
             return input->made_by(kItem) != nullptr ||
                    (SourceOf(input) && !input->producer->has(kView) && !input->producer->is("Transpose"));
           });
  }

  static void Replace(Rewriter& rewriter, const Chain& chain) {
    Op* last = chain.ops.back();
    const TensorShape shape = FixedShape(last->output());
    StepWriter writer;
    std::vector<Value*> inputs;
    std::vector<View> views;
    std::unordered_map<const Value*, int> operands;
    const auto operand_of = [&](Value* value) {
      if (operands.contains(value)) return operands[value];
      inputs.push_back(AsFloats(rewriter, last, value));
      views.push_back(BroadcastView(FixedShape(value), shape));
      return operands[value] = writer.NewView();
    };
    std::vector<Value*> outputs = {last->output()};
    const auto is_outside = [&](const Use& use) { return std::ranges::count(chain.ops, use.op) == 0; };
    for (const Op* op : chain.ops) {
      operands[op->output()] = writer.Write(*op, rewriter, operand_of);
      if (op != last && std::ranges::any_of(op->output()->uses, is_outside)) outputs.push_back(op->output());
    }
    std::vector<int> results(outputs.size());
    std::ranges::transform(outputs, results.begin(), operand_of);
    Op* fused = rewriter.AddOp(last, kElementwise, inputs, FusedAttrs(writer.Finish(shape, results), std::move(views)),
                               std::vector<DataType>(outputs.size(), DT_FLOAT));
    for (int i = 0; i < std::ssize(outputs); ++i) Program::AdoptOutput(fused, i, outputs[i]);
    for (Op* op : chain.ops) {
      if (op != last) fused->fused_nodes.push_back(op->name);
      fused->fused_nodes.insert(fused->fused_nodes.end(), op->fused_nodes.begin(), op->fused_nodes.end());
      rewriter.program().Erase(op);
    }
  }

  std::deque<Chain> all_;
  std::unordered_map<const Op*, Chain*> chain_of_;
};

void Run(Rewriter& rewriter) {
  Chains chains;
  for (Op* op : rewriter.program().Ops()) chains.Visit(op);
  chains.Replace(rewriter);
}

const Pass kPass("fuse_elementwise", Stage::kElementwise, Run);

}  // namespace
}  // namespace runnel::ir
