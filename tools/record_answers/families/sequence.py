"""Connectionist temporal classification."""

from ..cases import Cases, fails, steps
from ..graph import op
from ..values import reals, ties


def cases() -> Cases:
    labels = ([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 0, 1])
    for attrs in ({}, {"preprocess_collapse_repeated": True}, {"ctc_merge_repeated": False}):
        yield op.CTCLoss(reals(4, 2, 3), *labels, [4, 3], **attrs)
    logits = reals(2, 2, 3)
    yield steps(
        op.CTCLoss(logits, *labels, [2, 1], ignore_longer_outputs_than_inputs=True),
        fails(op.CTCLoss(logits, *labels, [2, 1])),
    )
    for merge in (False, True):
        yield [op.CTCGreedyDecoder(ties(7, 2, 3), [7, 4], merge_repeated=merge, blank_index=blank) for blank in (-1, 0)]
        yield op.CTCBeamSearchDecoder(reals(6, 2, 3), [6, 4], beam_width=3, top_paths=2, merge_repeated=merge)
