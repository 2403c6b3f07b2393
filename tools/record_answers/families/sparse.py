"""Sparse tensors, sets, counts and crosses."""

from ..cases import EXACT, SUMS, Cases, fails, within
from ..graph import each, op
from ..values import empty, f32, i64, positive, ties

TOLERANCE = EXACT

# Two tensors of one shape. The second row of A is empty, and at [2, 1] they cancel.
A = (i64([[0, 0], [0, 3], [2, 1], [2, 2]]), f32([1.5, -2, 4, -0.5]), i64([3, 4]))
B = (i64([[0, 3], [1, 0], [2, 1]]), f32([3, -1, -4]), i64([3, 4]))
UNORDERED = (i64([[2, 1], [0, 3], [2, 0], [0, 1]]), f32([1, 2, 3, 4]), i64([4, 4]))
NOTHING = (empty(0, 2, dtype="int64"), empty(), i64([2, 2]))


def arithmetic() -> Cases:
    for threshold in (0.0, 1.25):
        total = op.SparseAdd(*A, *B, threshold)
        yield [total, op.SparseAddGrad(total[1], A[0], B[0], total[0])]
    for f in each("SparseSparseMaximum SparseSparseMinimum"):
        yield f(*A, *B)
    for f in each("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv"):
        yield [f(*A, positive(4)), f(*A, positive(3, 1))]
    yield op.SparseTensorDenseAdd(*A, ties(3, 4))
    yield [op.SparseTensorDenseMatMul(*A, ties(4, 2)), op.SparseTensorDenseMatMul(*NOTHING, ties(2, 1))]
    yield op.SparseTensorDenseMatMul(*A, ties(2, 3), adjoint_a=True, adjoint_b=True)
    for f in each("SparseReduceSum SparseReduceMax SparseReduceSumSparse SparseReduceMaxSparse"):
        yield [f(*A, [-1]), f(*A, 0, keep_dims=True), f(*A, [0, 1])]
    yield within(SUMS, op.SparseSoftmax(*A))


def layout() -> Cases:
    yield [op.SparseToDense(A[0], A[2], A[1], -9.0), op.SparseToDense([3, 1], [4], "x", "", validate_indices=False)]
    yield fails(op.SparseToDense([3, 1], [4], 1, 0))
    yield [op.SparseReorder(*UNORDERED), op.SparseReshape(A[0], A[2], [2, -1, 2])]
    yield [op.SparseConcat(*zip(A, B, strict=True), concat_dim=axis) for axis in (0, -1)]
    yield op.SparseSplit(1, *A, num_split=3)
    part = op.SparseSlice(*A, [0, 2], [9, 2])
    yield [part, op.SparseSliceGrad([7.0, 8.0], A[0], [0, 2], part[0])]
    for tensor in (A, UNORDERED, NOTHING):
        full = op.SparseFillEmptyRows(*tensor, 9.0)
        yield [full, op.SparseFillEmptyRowsGrad(full[3], full[1])]
    full = op.RaggedFillEmptyRows([0, 0, 2], [1.0, 2.0, 3.0], 4, 9.0)
    yield [full, op.RaggedFillEmptyRowsGrad(full[3], full[1])]


def serializing() -> Cases:
    one, many = op.SerializeSparse(*A), op.SerializeManySparse(*A)
    yield [one, op.DeserializeSparse(op.Pack([one, op.SerializeSparse(*NOTHING)]), dtype="float")]
    yield [many, op.DeserializeManySparse(many, dtype="float")]
    yield op.DeserializeSparse(op.SerializeManySparse(*B, out_type="variant"), dtype="float")
    handles = op.Pack([op.AddSparseToTensorsMap(*tensor, shared_name="m") for tensor in (A, NOTHING)])
    yield op.TakeManySparseFromTensorsMap(handles, dtype="float", shared_name="m")
    handles = op.ReverseV2(op.AddManySparseToTensorsMap(*A, shared_name="m"), [0])
    yield op.TakeManySparseFromTensorsMap(handles, dtype="float", shared_name="m")


def sets_and_counts() -> Cases:
    dense = [[5, 1, 5], [2, 3, 4], [0, 0, 7]]
    first, second = (A[0], [5, 2, 7, 7], A[2]), (B[0], [5, 3, 8], B[2])
    for operation in ("a-b", "b-a", "intersection", "union"):
        yield op.DenseToDenseSetOperation(dense, [[1, 9], [8, 8], [7, 0]], set_operation=operation)
        yield op.DenseToSparseSetOperation(dense, *first, set_operation=operation)
        yield op.SparseToSparseSetOperation(*first, *second, set_operation=operation)
    yield op.SetSize(*first)
    yield [op.EditDistance(*first, *second, normalize=normalize) for normalize in (False, True)]
    yield op.EditDistance(*second, *first)
    for weights, attrs in (
        (empty(), {"binary_output": True, "maxlength": 6}),
        (A[1], {"binary_output": False, "minlength": 9}),
    ):
        yield op.DenseCountSparseOutput(first[1], weights, **attrs)
        yield op.SparseCountSparseOutput(*first, weights, **attrs)
        yield op.RaggedCountSparseOutput([0, 2, 2, 4], first[1], weights, **attrs)


def crosses() -> Cases:
    columns = ([A[0], B[0]], [list("abcd"), i64([5, -6, 7])], [A[2], B[2]], [[["x"], ["y"], ["z"]]])
    hashing = {"num_buckets": 1000, "hash_key": 956888297470}
    texts = ([A[0], B[0]], [list("abcd"), list("efg")], *columns[2:])
    yield op.SparseCross(*texts, hashed_output=False, **hashing, out_type="string", internal_type="string")
    yield op.SparseCross(*columns, hashed_output=True, **hashing, out_type="int64", internal_type="int64")
    yield op.SparseCrossV2(*columns, "+")
    yield [op.SparseCrossHashed(*columns, buckets, strong, [3, 14]) for buckets, strong in ((1000, True), (0, False))]
    mixed = ([i64([1, 2, 3])], [i64([0, 2, 2, 3])], [A[0]], [list("abcd")], [A[2]], columns[3])
    for hashed, dtype in ((False, "string"), (True, "int64")):
        yield op.RaggedCross(
            *mixed,
            input_order="SRD",
            hashed_output=hashed,
            **hashing,
            out_values_type=dtype,
            out_row_splits_type="int64",
        )


def cases() -> Cases:
    for group in (arithmetic, layout, serializing, sets_and_counts, crosses):
        yield from group()
