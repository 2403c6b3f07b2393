"""Notices a model whose result for one row depends on the other rows of its batch."""

import math
from collections.abc import Callable

import numpy as np

from runnel._arrays import Array
from runnel.errors import OpError

# Changes, as shares of a result's largest value: above what another order of sums does to floats, and well above what
# it does at a lower precision.
_ROUNDING = 1e-4
_COARSE_ROUNDING = 0.05
# Of a result that is all but zero.
_NOISE = 1e-5


def _change(a: Array, b: Array) -> float:
    if a.shape != b.shape or a.dtype == object:
        return 0 if np.array_equal(a, b) else math.inf
    finite = np.isfinite(a)
    if not np.array_equal(finite, np.isfinite(b)):
        return math.inf
    both = np.array([a[finite], b[finite]], np.float64)
    change = float(np.abs(both[0] - both[1]).max(initial=0))
    return 0 if change <= _NOISE else change / float(np.abs(both).max())


class MixingWatch:
    """Runs a sample again alone: two rows of the first batch, and one of each later one.

    The first rows may be too alike to show anything, so it also tries one beside a copy with half its values.
    """

    def __init__(self, run: Callable[[list[Array]], dict[str, Array]]) -> None:
        self._run = run
        self._batches = 0
        # The results have been seen to change a little with the size of a batch, but not with its contents.
        self._rounds_coarsely = False

    def mixes(self, inputs: list[Array], results: dict[str, Array]) -> bool:
        count = len(inputs[0])
        batch, self._batches = self._batches, self._batches + 1
        try:
            if batch > 0:
                return self._differs(inputs, results, batch % count)
            if any(self._differs(inputs, results, row) for row in (0, count - 1)):
                return True
            pair = [column[[0, 0]] for column in inputs]
            for column in pair:
                if column.dtype.kind in "biuf":
                    column[0] = column[0] / 2
            beside = self._run(pair)
            return any(self._differs(pair, beside, row) for row in (0, 1))
        except OpError:  # The model takes only whole batches, or refuses the made-up row.
            return False

    def _differs(self, inputs: list[Array], results: dict[str, Array], row: int) -> bool:
        def change_among(copies: int) -> float:
            again = self._run([column[[row] * copies] for column in inputs])
            at = row % copies
            changes = [_change(results[name][row : row + 1], again[name][at : at + 1]) for name in results]
            return max(changes, default=0)

        change = change_among(1)
        if change > _COARSE_ROUNDING:
            return True
        if change <= _ROUNDING or self._rounds_coarsely:
            return False
        # A batch of the same size is rounded in the same way, so what still differs comes from the other rows.
        self._rounds_coarsely = change_among(len(inputs[0])) <= _ROUNDING
        return not self._rounds_coarsely
