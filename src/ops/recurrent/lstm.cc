// Long short-term memory, for one step (LSTMBlockCell) or a whole sequence (BlockLSTM), and its gradients.

#include <algorithm>
#include <vector>

#include "ops/array/gradient_util.h"
#include "ops/recurrent/cell.h"

namespace runnel::recurrent {
namespace {

// The results of the forward pass, in the order of its outputs.
enum Result : uint8_t { kInputGate, kMemory, kForgetGate, kOutputGate, kCandidate, kSquashedMemory, kHidden, kResults };
// Counted from x. The gradient ops go on with the results, and end with the gradients of the memory and hidden state.
enum Input : uint8_t { kX, kFirstMemory, kFirstHidden, kWeights, kInputPeep, kForgetPeep, kOutputPeep, kBias, kInputs };

// A forward op and the op of its gradient.
struct LstmForm {
  std::string_view forward, backward;
  bool is_sequence;   // It takes the number of steps before x.
  bool forget_first;  // In the weights, the forget gate comes before the candidate.
};

constexpr LstmForm kForms[] = {
    {"LSTMBlockCell", "LSTMBlockCellGrad", false, false},
    {"BlockLSTM", "BlockLSTMGrad", true, false},
    {"BlockLSTMV2", "BlockLSTMGradV2", true, true},
};

const LstmForm& FormOf(const NodeContext& node) {
  const std::string_view op = node.op();
  for (const LstmForm& form : kForms) {
    if (op == form.forward || op == form.backward) return form;
  }
  Fail(StatusCode::kInternal, "{} is not an LSTM op", op);
}

int FirstInput(const NodeContext& node) { return FormOf(node).is_sequence ? 1 : 0; }

void LstmShape(ShapeContext& c) {
  const int first = FirstInput(c);
  if (first == 1) c.input(0, 0);
  const Shape x = c.input(first + kX, 2 + first);
  Shape state = Expect(c, first + kFirstMemory, "cs_prev", {x[-2], -1});
  state = Expect(c, first + kFirstHidden, "h_prev", state);
  const int64_t gates = Expect(c, first + kBias, "b", {MulDims(state[1], 4)})[0];
  const int64_t cells = MergeDims(state[1], gates == kUnknownDim ? gates : gates / 4);
  Expect(c, first + kWeights, "w", {AddDims(x[-1], cells), gates});
  // Without peepholes, these may be placeholders of any length.
  const Shape peep{c.attrs().Bool("use_peephole") ? cells : kUnknownDim};
  for (const int i : {kInputPeep, kForgetPeep, kOutputPeep}) Expect(c, first + i, "each of wci, wcf and wco", peep);
  const Shape result = x.Sub(0, -2).Concatenate({state[0], cells});
  for (int i = first + kInputs; i < c.num_inputs(); ++i) Expect(c, i, "each result and gradient", result);

  const bool backwards = c.num_inputs() > first + kInputs;
  for (int i = 0; i < c.num_outputs(); ++i) {
    if (!backwards) c.set_output(i, result);
    if (backwards && first == 1) c.set_output(i, c.input(first + i));
    if (backwards && first == 0)
      c.set_output(i, i == 0 ? result : i == 1 ? Shape{state[0], gates} : c.input(kInputPeep + i - 2));
  }
}

// A node's sizes and tensors. Rows are counted through all the steps.
struct Cell {
  explicit Cell(KernelContext& context) : k(context) {
    Require(steps >= 0 && (first == 0 || steps <= Get(kX).dim_size(0)), "seq_len_max is {}, but x has shape {}", steps,
            Get(kX).shape());
  }
  const Tensor& Get(int i) const { return k.input(first + i); }
  const float* Floats(int i) const { return Get(i).base<float>(); }
  // What `row` starts from: the first state, or the result of the step before.
  float* Before(int64_t row, Input start, float* results) const {
    return row < batch ? Get(start).base<float>() + row * cells : results + (row - batch) * cells;
  }

  KernelContext& k;
  int first = FirstInput(k);
  int64_t steps = first == 1 ? ScalarInt(k.input(0)) : 1;
  int64_t batch = Get(kX).dim_size(-2), inputs = Get(kX).dim_size(-1), cells = Get(kFirstMemory).dim_size(1);
  bool peeps = k.attrs().Bool("use_peephole");
  // Where gates start in a row of all four.
  int64_t forget_at = FormOf(k).forget_first ? cells : 2 * cells, candidate_at = 3 * cells - forget_at,
          output_at = 3 * cells;
};

// Turns a row of sums into a row of each result.
class Gates {
 public:
  explicit Gates(const Cell& cell)
      : cell_(cell),
        vectors_(cell.cells),
        forget_bias_(cell.k.attrs().FloatOr("forget_bias", 0)),
        clip_(cell.k.attrs().Float("cell_clip")) {
    for (int i = 0; i < kResults; ++i) results_[i] = cell.k.output(i).base<float>();
  }

  void Run(int64_t row, float* sums) const {
    const int64_t cells = cell_.cells;
    const auto at = [&](Result result) { return results_[result] + row * cells; };
    const float* before = cell_.Before(row, kFirstMemory, results_[kMemory]);
    float *memory = at(kMemory), *spare = at(kHidden);
    const auto open = [&](Result gate, float* sum, Input peep, const float* seen) {
      if (cell_.peeps) {
        vectors_.Mul(seen, cell_.Floats(peep), spare);
        vectors_.Add(sum, spare, sum);
      }
      vectors_.Sigmoid(sum, at(gate));
    };
    for (int64_t j = 0; forget_bias_ != 0 && j < cells; ++j) sums[cell_.forget_at + j] += forget_bias_;
    open(kInputGate, sums, kInputPeep, before);
    open(kForgetGate, sums + cell_.forget_at, kForgetPeep, before);
    vectors_.Tanh(sums + cell_.candidate_at, at(kCandidate));
    vectors_.Mul(at(kCandidate), at(kInputGate), spare);
    vectors_.Mul(before, at(kForgetGate), memory);
    vectors_.Add(memory, spare, memory);
    for (int64_t j = 0; clip_ > 0 && j < cells; ++j) memory[j] = std::max(std::min(memory[j], clip_), -clip_);
    open(kOutputGate, sums + cell_.output_at, kOutputPeep, memory);
    vectors_.Tanh(memory, at(kSquashedMemory));
    vectors_.Mul(at(kSquashedMemory), at(kOutputGate), at(kHidden));
  }

 private:
  const Cell& cell_;
  Vectors vectors_;
  float forget_bias_, clip_;
  float* results_[kResults] = {};
};

// The inputs of all the steps are multiplied at once, which leaves only the state's share to each step.
Kernel PrepareLstm(KernelContext& k) {
  const int first = FirstInput(k);
  const int64_t inputs = k.input(first + kX).dim_size(-1), cells = k.input(first + kFirstMemory).dim_size(1);
  return [of_x = Weights(k, first + kWeights, 0, inputs),
          of_state = Weights(k, first + kWeights, inputs, cells)](KernelContext& k) {
    const Cell cell(k);
    const int64_t rows = cell.steps * cell.batch, used = rows * cell.cells;
    for (int i = 0; i < kResults; ++i)
      std::fill_n(k.output(i).base<float>() + used, k.output(i).NumElements() - used, 0);
    if (used == 0) return;
    const Block sums{k.Scratch<float>(4 * used), rows, 4 * cell.cells};
    of_x.Apply(k, Block::Of(cell.Get(kX)).Rows(0, rows), cell.Floats(kBias), sums);
    const Gates gates(cell);
    for (int64_t row = 0; row < rows; row += cell.batch) {
      const Block hidden{cell.Before(row, kFirstHidden, k.output(kHidden).base<float>()), cell.batch, cell.cells};
      of_state.Apply(k, hidden, nullptr, sums.Rows(row, cell.batch));
      k.pool().For(cell.batch, 6 * cell.cells, [&](int64_t begin, int64_t end) {
        for (int64_t i = row + begin; i < row + end; ++i) gates.Run(i, sums.row(i));
      });
    }
  };
}

// One step backwards from `first_row`. `memory_grad` and `hidden_grad` (which may be null) come from the later steps,
// and the first is updated for the earlier ones. The peepholes' gradients are added to outputs from `first_peep`.
void StepBack(const Cell& cell, int64_t first_row, float* memory_grad, const float* hidden_grad, const Block& sums_grad,
              int first_peep) {
  KernelContext& k = cell.k;
  const auto result = [&](Result which) { return cell.Get(kInputs + int{which}).base<float>(); };
  const float *gate_i = result(kInputGate), *gate_f = result(kForgetGate), *gate_o = result(kOutputGate);
  const float *candidate = result(kCandidate), *squashed = result(kSquashedMemory), *memory = result(kMemory);
  const float *own_memory_grad = k.input(k.num_inputs() - 2).base<float>(),
              *own_hidden_grad = k.input(k.num_inputs() - 1).base<float>();
  const float* peeps[] = {cell.Floats(kInputPeep), cell.Floats(kForgetPeep), cell.Floats(kOutputPeep)};
  float* peep_grads[3];
  for (int i = 0; i < 3; ++i) peep_grads[i] = k.output(first_peep + i).base<float>();
  for (int64_t row = first_row; row < first_row + cell.batch; ++row) {
    const float* before = cell.Before(row, kFirstMemory, result(kMemory));
    float* sums = sums_grad.row(row);
    for (int64_t j = 0; j < cell.cells; ++j) {
      const int64_t at = row * cell.cells + j, carried = at - first_row * cell.cells;
      const float i = gate_i[at], f = gate_f[at], o = gate_o[at];
      const float d_hidden = own_hidden_grad[at] + (hidden_grad != nullptr ? hidden_grad[carried] : 0);
      const float d_output = sums[cell.output_at + j] = o * (1 - o) * d_hidden * squashed[at];
      const float d_memory = (1 - squashed[at] * squashed[at]) * d_hidden * o + own_memory_grad[at] +
                             memory_grad[carried] + (cell.peeps ? d_output * peeps[2][j] : 0);
      const float d_input = sums[j] = i * (1 - i) * d_memory * candidate[at];
      const float d_forget = sums[cell.forget_at + j] = f * (1 - f) * d_memory * before[j];
      sums[cell.candidate_at + j] = (1 - candidate[at] * candidate[at]) * d_memory * i;
      memory_grad[carried] = d_memory * f;
      if (!cell.peeps) continue;
      memory_grad[carried] += d_input * peeps[0][j] + d_forget * peeps[1][j];
      peep_grads[0][j] += d_input * before[j];
      peep_grads[1][j] += d_forget * before[j];
      peep_grads[2][j] += d_output * memory[at];
    }
  }
}

void CellBackprop(KernelContext& k) {
  for (int i = 0; i < k.num_outputs(); ++i) SetZero(k.output(i));
  StepBack(Cell(k), 0, k.output(0).base<float>(), nullptr, Block::Of(k.output(1)), 2);
}

// Output i is the gradient of Input i.
void SequenceBackprop(KernelContext& k) {
  const Cell cell(k);
  for (int i = 0; i < kInputs; ++i) SetZero(k.output(i));
  const int64_t rows = cell.steps * cell.batch, later = rows - cell.batch;
  if (rows == 0 || cell.cells == 0) return;
  const Block sums{k.Scratch<float>(4 * rows * cell.cells), rows, 4 * cell.cells};
  const Block weights = Block::Of(cell.Get(kWeights)), hidden_grad = Block::Of(k.output(kFirstHidden));
  for (int64_t row = later; row >= 0; row -= cell.batch) {
    StepBack(cell, row, k.output(kFirstMemory).base<float>(), hidden_grad.data, sums, kInputPeep);
    MultiplyByTranspose(k.pool(), sums.Rows(row, cell.batch), weights.Rows(cell.inputs, cell.cells), false,
                        hidden_grad);
  }
  MultiplyByTranspose(k.pool(), sums, weights.Rows(0, cell.inputs), false, Block::Of(k.output(kX)).Rows(0, rows));
  const Block of_x = Block::Of(k.output(kWeights)).Rows(0, cell.inputs);
  const Block of_state = Block::Of(k.output(kWeights)).Rows(cell.inputs, cell.cells);
  AddTransposeProduct(k.pool(), Block::Of(cell.Get(kX)).Rows(0, rows), sums, of_x);
  AddTransposeProduct(k.pool(), Block::Of(cell.Get(kFirstHidden)), sums, of_state);
  AddTransposeProduct(k.pool(), Block::Of(cell.Get(kInputs + int{kHidden})).Rows(0, later),
                      sums.Rows(cell.batch, later), of_state);
  float* bias_grad = k.output(kBias).base<float>();
  const Vectors vectors(sums.columns);
  for (int64_t row = 0; row < rows; ++row) vectors.Add(bias_grad, sums.row(row), bias_grad);
}

// As in TensorFlow, gradients flow back from the memory and the hidden state only, and clipping does not stop them.
// Returns the outputs of the op that computes the gradients. Only those for sequences take the hidden state.
std::vector<Expr> Backprop(GradientContext& g) {
  RequireOnlyGradientsOf(g, {kMemory, kHidden});
  std::vector<Operand> operands;
  for (int i = 0; i < g.num_inputs(); ++i) operands.emplace_back(g.input(i));
  for (int i = 0; i < kHidden + FirstInput(g); ++i) operands.emplace_back(g.output(i));
  for (const int i : {kMemory, kHidden}) operands.emplace_back(g.grad(i));
  return g.Ops(FormOf(g).backward, operands, g.attrs().Only({"use_peephole"}));
}

void CellGradient(GradientContext& g) {
  const std::vector<Expr> grads = Backprop(g);
  const Expr x = g.input(kX), hidden = g.input(kFirstHidden), gates = grads[1];
  const Expr joined = g.Op("MatMul", {gates, g.input(kWeights)}, {{"transpose_b", true}});
  const std::vector<Expr> parts =
      g.Ops("SplitV", {joined, PackScalars({DimOf(x, 1), DimOf(hidden, 1)}), g.Int(1)}, {{"num_split", 2}});
  g.set(kX, parts[0]);
  g.set(kFirstMemory, grads[0]);
  g.set(kFirstHidden, parts[1]);
  for (int i = 0; i < 3; ++i) g.set(kInputPeep + i, grads[2 + i]);
  SetLayerGradients(g, kWeights, kBias, {x, hidden}, gates);
}

void SequenceGradient(GradientContext& g) {
  const std::vector<Expr> grads = Backprop(g);
  for (int i = 0; i < kInputs; ++i) g.set(1 + i, grads[i]);
}

const OpRecord kOps[] = {
    {.name = "LSTMBlockCell",
     .shape = LstmShape,
     .prepare = PrepareLstm,
     .gradient = CellGradient,
     .flags = kHalfViaFloat},
    {.name = "BlockLSTM",
     .shape = LstmShape,
     .prepare = PrepareLstm,
     .gradient = SequenceGradient,
     .flags = kHalfViaFloat},
    {.name = "BlockLSTMV2",
     .shape = LstmShape,
     .prepare = PrepareLstm,
     .gradient = SequenceGradient,
     .flags = kHalfViaFloat},
    {.name = "LSTMBlockCellGrad", .shape = LstmShape, .run = CellBackprop, .flags = kHalfViaFloat},
    {.name = "BlockLSTMGrad", .shape = LstmShape, .run = SequenceBackprop, .flags = kHalfViaFloat},
    {.name = "BlockLSTMGradV2", .shape = LstmShape, .run = SequenceBackprop, .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::recurrent
