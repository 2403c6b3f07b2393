// One step of a gated recurrent unit, and its gradient.

#include "ops/recurrent/cell.h"

namespace runnel::recurrent {
namespace {

enum Input : uint8_t {
  kX,
  kState,
  kGateWeights,
  kCandidateWeights,
  kGateBias,
  kCandidateBias,
  kReset,
  kUpdate,
  kCandidate,
  kGrad
};

void GruShape(ShapeContext& c) {
  const Shape x = c.input(kX, 2), state = Expect(c, kState, "h_prev", {x[0], -1});
  const int64_t cells = state[1], depth = AddDims(x[1], cells), gates = MulDims(cells, 2);
  Expect(c, kGateWeights, "w_ru", {depth, gates});
  Expect(c, kCandidateWeights, "w_c", {depth, cells});
  Expect(c, kGateBias, "b_ru", {gates});
  Expect(c, kCandidateBias, "b_c", {cells});
  for (int i = kReset; i < c.num_inputs(); ++i) Expect(c, i, "each of r, u, c and d_h", state);
  const bool backwards = c.num_inputs() > kReset;
  c.set_output(0, backwards ? x : state);
  c.set_output(1, state);
  c.set_output(2, state);
  c.set_output(3, backwards ? Shape{state[0], gates} : state);
}

Kernel PrepareGru(KernelContext& k) {
  const int64_t inputs = k.input(kX).dim_size(1), cells = k.input(kState).dim_size(1);
  return [cells, x_gates = Weights(k, kGateWeights, 0, inputs), state_gates = Weights(k, kGateWeights, inputs, cells),
          x_candidate = Weights(k, kCandidateWeights, 0, inputs),
          state_candidate = Weights(k, kCandidateWeights, inputs, cells)](KernelContext& k) {
    const Block x = Block::Of(k.input(kX)), state = Block::Of(k.input(kState));
    const Block reset = Block::Of(k.output(0)), update = Block::Of(k.output(1));
    const Block candidate = Block::Of(k.output(2)), next = Block::Of(k.output(3));
    if (state.rows == 0 || cells == 0) return;
    const Block gates{k.Scratch<float>(2 * state.rows * cells), state.rows, 2 * cells};
    x_gates.Apply(k, x, k.input(kGateBias).base<float>(), gates);
    state_gates.Apply(k, state, nullptr, gates);
    const Vectors row(cells), all(state.rows * cells);
    for (int64_t i = 0; i < state.rows; ++i) {
      row.Sigmoid(gates.row(i), reset.row(i));
      row.Sigmoid(gates.row(i) + cells, update.row(i));
    }
    all.Mul(state.data, reset.data, next.data);
    x_candidate.Apply(k, x, k.input(kCandidateBias).base<float>(), candidate);
    state_candidate.Apply(k, next, nullptr, candidate);
    all.Tanh(candidate.data, candidate.data);
    all.Sub(state.data, candidate.data, next.data);
    all.Mul(next.data, update.data, next.data);
    all.Add(next.data, candidate.data, next.data);
  };
}

void GruBackprop(KernelContext& k) {
  const Block x_grad = Block::Of(k.output(0)), state_grad = Block::Of(k.output(1));
  const Block candidate_grad = Block::Of(k.output(2)), gates_grad = Block::Of(k.output(3));
  const int64_t inputs = x_grad.columns, cells = state_grad.columns, count = state_grad.rows * cells;
  const auto in = [&](Input i) { return k.input(i).base<float>(); };
  const float *state = in(kState), *r = in(kReset), *u = in(kUpdate), *c = in(kCandidate), *grad = in(kGrad);
  const Block gate_weights = Block::Of(k.input(kGateWeights)),
              candidate_weights = Block::Of(k.input(kCandidateWeights));
  for (int64_t i = 0; i < count; ++i) candidate_grad.data[i] = grad[i] * (1 - u[i]) * (1 - c[i] * c[i]);
  MultiplyByTranspose(k.pool(), candidate_grad, candidate_weights.Rows(0, inputs), false, x_grad);
  MultiplyByTranspose(k.pool(), candidate_grad, candidate_weights.Rows(inputs, cells), false, state_grad);
  for (int64_t row = 0, i = 0; row < state_grad.rows; ++row) {
    for (int64_t j = 0; j < cells; ++j, ++i) {
      gates_grad.row(row)[j] = state_grad.data[i] * state[i] * r[i] * (1 - r[i]);
      gates_grad.row(row)[cells + j] = grad[i] * (state[i] - c[i]) * u[i] * (1 - u[i]);
      state_grad.data[i] = state_grad.data[i] * r[i] + grad[i] * u[i];
    }
  }
  MultiplyByTranspose(k.pool(), gates_grad, gate_weights.Rows(0, inputs), true, x_grad);
  MultiplyByTranspose(k.pool(), gates_grad, gate_weights.Rows(inputs, cells), true, state_grad);
}

void GruGradient(GradientContext& g) {
  RequireOnlyGradientsOf(g, {3});
  const Expr x = g.input(kX), state = g.input(kState), reset = g.output(0);
  std::vector<Operand> operands;
  for (int i = 0; i < g.num_inputs(); ++i) operands.emplace_back(g.input(i));
  operands.insert(operands.end(), {reset, g.output(1), g.output(2), g.grad(3)});
  const std::vector<Expr> grads = g.Ops("GRUBlockCellGrad", operands);
  g.set(kX, grads[0]);
  g.set(kState, grads[1]);
  SetLayerGradients(g, kCandidateWeights, kCandidateBias, {x, state * reset}, grads[2]);
  SetLayerGradients(g, kGateWeights, kGateBias, {x, state}, grads[3]);
}

const OpRecord kOps[] = {
    {.name = "GRUBlockCell", .shape = GruShape, .prepare = PrepareGru, .gradient = GruGradient},
    {.name = "GRUBlockCellGrad", .shape = GruShape, .run = GruBackprop},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::recurrent
