"""LSTM and GRU cells, with their gradients."""

from ..cases import Cases
from ..graph import op
from ..values import reals


def cases() -> Cases:
    for peephole in (False, True):
        switch = {"use_peephole": peephole}
        attrs = switch | {"cell_clip": 0.8 if peephole else -1.0}
        state = [reals(2, 2), reals(2, 2), reals(3, 8, low=-1, high=1), reals(2), reals(2), reals(2), reals(8)]
        x = reals(2, 1)
        cell = op.LSTMBlockCell(x, *state, forget_bias=0.5, **attrs)
        yield [cell, op.LSTMBlockCellGrad(x, *state, *list(cell)[:6], reals(2, 2), reals(2, 2), **switch)]
        for version in ("", "V2"):
            x = reals(2, 2, 1)
            block = op[f"BlockLSTM{version}"](2, x, *state, **attrs)
            yield [block, op[f"BlockLSTMGrad{version}"](2, x, *state, *block, reals(2, 2, 2), reals(2, 2, 2), **switch)]
    # Past the length, only the two states are defined.
    yield op.BlockLSTM(1, reals(2, 2, 1), *state).pick(1, 6)
    inputs = [reals(2, 1), reals(2, 2), reals(3, 4), reals(3, 2), reals(4), reals(2)]
    cell = op.GRUBlockCell(*inputs)
    yield [cell, op.GRUBlockCellGrad(*inputs, *cell.pick(0, 1, 2), reals(2, 2))]
