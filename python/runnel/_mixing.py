"""Notices a model whose result for one row depends on the other rows of its batch."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from runnel._arrays import Array
from runnel.errors import OpError

# Changes, as shares of a result's largest value: above what another order of sums does to floats, and well above what
# it does at a lower precision.
_ROUNDING = 1e-4
_COARSE_ROUNDING = 0.05
# Of a result that is all but zero.
_NOISE = 1e-5
# A change of one element, as a share of the largest value at its place in any row.
_ELEMENT_ROUNDING = 0.01

# With these, a row that nobody gave might never end, as with a step of 0, or show in a log or a file.
_OPS_FOR_REAL_ROWS = {
    "LoopCond",
    "While",
    "StatelessWhile",
    "XlaWhile",
    "XlaCallModule",
    "Print",
    "PrintV2",
    "WriteFile",
}


def _change(a: Array, b: Array) -> float:
    if a.shape != b.shape or a.dtype == object:
        return 0 if np.array_equal(a, b) else math.inf
    finite = np.isfinite(a)
    if not np.array_equal(finite, np.isfinite(b)):
        return math.inf
    both = np.array([a[finite], b[finite]], np.float64)
    change = float(np.abs(both[0] - both[1]).max(initial=0))
    return 0 if change <= _NOISE else change / float(np.abs(both).max())


def _an_element_changes(result: Array, row: int, again: Array) -> bool:
    """Finds what `_change` misses in a result that is tiny, or whose columns have unlike scales."""
    if result.dtype == object or np.array_equal(result[row], again):
        return False
    values = np.nan_to_num(np.array([*result, again], np.float64), posinf=0, neginf=0)
    return bool(np.any(np.abs(values[row] - values[-1]) > _ELEMENT_ROUNDING * np.abs(values[:-1]).max(axis=0)))


class MixingWatch:
    """Runs a sample again alone: two rows of the first batch, and one of each later one.

    The first rows may be too alike to show anything, so it also tries one beside a copy with half its values, if the
    model, which has these `ops`, cannot loop on such a row or leave a trace of it.
    """

    def __init__(self, run: Callable[[list[Array]], dict[str, Array]], ops: Iterable[str]) -> None:
        self._run = run
        self._makes_up_a_row = _OPS_FOR_REAL_ROWS.isdisjoint(ops)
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
            return self._makes_up_a_row and self._differs_beside_its_half(inputs)
        except (OpError, UnicodeDecodeError):  # The model takes only whole batches, or fails on the made-up row.
            return False

    def _differs_beside_its_half(self, inputs: list[Array]) -> bool:
        pair = [column[[0, 0]] for column in inputs]
        for column in pair:
            if column.dtype.kind in "biuf":
                column[0] = column[0] / 2
        results = self._run(pair)
        return any(self._differs(pair, results, row) for row in (0, 1))

    def _differs(self, inputs: list[Array], results: dict[str, Array], row: int) -> bool:
        def among(copies: int) -> dict[str, Array]:
            again = self._run([column[[row] * copies] for column in inputs])
            return {name: values[row % copies, ...] for name, values in again.items()}

        def largest_change(again: dict[str, Array]) -> float:
            return max((_change(results[name][row, ...], again[name]) for name in results), default=0)

        def is_noticeable(again: dict[str, Array]) -> bool:
            return largest_change(again) > _ROUNDING or any(
                _an_element_changes(results[name], row, again[name]) for name in results
            )

        alone = among(1)
        change = largest_change(alone)
        if change > _COARSE_ROUNDING:
            return True
        if self._rounds_coarsely or not is_noticeable(alone):
            return False
        # A batch of the same size is rounded in the same way, so what still differs comes from the other rows.
        if is_noticeable(among(len(inputs[0]))):
            return True
        self._rounds_coarsely = change > _ROUNDING
        return False
