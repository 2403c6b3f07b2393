"""Ragged tensors."""

from ..cases import EXACT, Cases
from ..graph import op
from ..values import counting, i64, reals

TOLERANCE = EXACT


def cases() -> Cases:
    splits, values = [i64([0, 2, 2, 3]), i64([0, 1, 4, 5])], counting(5)
    yield op.RaggedGather(splits, values, [2, 0, 1, 0], OUTPUT_RAGGED_RANK=2)
    yield op.RaggedGather(splits[1:], counting(5, 2), [[2], [0]], OUTPUT_RAGGED_RANK=2)
    yield [op.RaggedRange([0, 5, 3], [5, 0, 3], [2, -2, 1]), op.RaggedRange(0.5, [2.0, 0.0], 0.5, Tsplits="int32")]
    yield op.RaggedTensorToSparse(splits, values)
    for shape in ([-1, -1, -1], [4, -1, 2]):
        yield op.RaggedTensorToTensor(shape, values, -1, splits, row_partition_types=["ROW_SPLITS"] * 2)
    by_row = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
    yield op.RaggedTensorToTensor([-1, -1, 2], counting(3, 2), [8, 9], [4, [0, 0, 2]], **by_row)
    rows = op.Gather(op.RaggedTensorToVariant(splits, values, batched_input=True), [2, 1, 0])
    yield op.RaggedTensorFromVariant(rows, input_ragged_rank=1, output_ragged_rank=2, Tvalues="int32")
    whole = op.RaggedTensorToVariant(splits, values, batched_input=False)
    yield op.RaggedTensorFromVariant(
        op.Pack([whole, whole]), input_ragged_rank=-1, output_ragged_rank=3, Tvalues="int32"
    )
    rows = op.RaggedTensorToVariant(splits[1:], reals(5, 2), batched_input=True)
    yield op.RaggedTensorToVariantGradient(rows, splits[1], [5, 2], Tvalues="float")
