"""Gathers, scatters, segments, scans, searches and counts."""

from ..cases import EXACT, SUMS, Cases, fails, steps, within
from ..graph import each, like, op, read, reference, resource
from ..values import EDGES, INF, NAN, counting, empty, f32, i32, i64, ints, reals, ties

TOLERANCE = EXACT


def gathers() -> Cases:
    x = counting(2, 3, 2)
    yield [op.Gather(x, [[1, 1, 0]]), op.GatherV2(x, i64([2, 0, 2]), -2), op.GatherV2(["a", "b"], 1, 0)]
    yield [op.GatherV2(x, [[1, 0], [0, 0]], 2, batch_dims=1), op.GatherV2(x, empty(dtype="int32"), 1)]
    yield [op.GatherNd(x, [[1, 2], [0, 0]]), op.GatherNd(x, [1, 0, 1]), op.GatherNd(x, empty(2, 0, dtype="int32"))]
    yield op.GatherNd(x, [[1, 3], [0, 1]], bad_indices_policy="IGNORE")
    yield fails(op.GatherV2(x, [-1], 0))
    table = resource(x)
    yield [
        op.ResourceGather(table, [[2], [0]], batch_dims=1, dtype="int32"),
        op.ResourceGather(table, 1, dtype="int32"),
    ]
    yield op.ResourceGatherNd(table, [[1, 2], [0, 1]], dtype="int32")
    yield op.DynamicPartition(counting(4, 2), [2, 0, 2, 0], num_partitions=3)
    yield op.DynamicStitch([[2, 0], [[1], [2]]], [counting(2, 2), -counting(2, 1, 2)])
    yield op.ParallelDynamicStitch([[2, 0], 1], [[1.5, 2.5], -3.0])
    yield [
        op.Where([[True, False], [True, True]]),
        op.Where(EDGES),
        op.Where([0, 0]),
        op.Where([0j, 1j]),
    ]


def scatters() -> Cases:
    x, updates = f32([[8, -4], [2, 6], [-1, 3]]), f32([[2, -8], [0.5, 4], [-4, 1]])
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        for prefix, variable in (("", reference(x)), ("Resource", resource(x))):
            f = op[f"{prefix}Scatter{kind}"]
            runs = [f(variable, [2, 0, 2], updates), read(variable), f(variable, i64([1]), 4.0), read(variable)]
            yield steps(*runs, fails(f(variable, [3], 1.0)))
    for kind in ("Update", "Add", "Sub", "Min", "Max"):
        rows, cells = ([[2], [0], [2]], updates), (i64([[1, 1], [0, 1]]), [7.0, -9.0])
        for prefix, variable in (("", reference(x)), ("Resource", resource(x))):
            f = op[f"{prefix}ScatterNd{kind}"]
            yield steps(f(variable, *rows), read(variable), f(variable, *cells), read(variable))
        f = op[f"TensorScatter{kind}"]
        yield [f(x, *rows), f(x, *cells), f(x, [[5, 0], [1, 0]], [1.0, 9.0], bad_indices_policy="IGNORE")]
    yield [op.ScatterNd([[2], [0], [2]], updates, [4, 2]), op.ScatterNd(empty(0, 1, dtype="int32"), empty(), [2])]
    yield op.ScatterNdNonAliasingAdd(x, [[2], [0], [2]], updates)
    for f in each("InplaceAdd InplaceSub InplaceUpdate"):
        yield f(op.DeepCopy(x), [2, 0, 2], updates)


def segments() -> Cases:
    edges = [1, NAN, NAN, 2, INF, -INF]
    for kind in ("Sum", "Prod", "Min", "Max", "Mean"):
        f = op[f"Segment{kind}"]
        yield within(SUMS, [f(reals(4, 2), [0, 0, 2, 2]), f(ints(4), i64([1, 1, 1, 2])), f(empty(0, 2), i32([]))])
        yield f(edges, [0, 0, 1, 1, 2, 2])
    for kind in ("Sum", "Prod", "Min", "Max"):
        f, x = op[f"UnsortedSegment{kind}"], ties(4, 2)
        yield [f(x, [2, -1, 0, 2], 4), f(ints(2, 2), [[1, 0], [1, 1]], 3), f(edges, [0, 0, 1, 1, 2, 2], 3)]
        yield like(op[f"Segment{kind}V2"](x, [0, 0, 2, 2], 4), f(x, [0, 0, 2, 2], 4))
    for kind in ("Sum", "Mean", "SqrtN"):
        name, x, picks = f"SparseSegment{kind}", reals(4, 2), ([3, 0, 3, 1], [0, 0, 0, 2])
        yield within(SUMS, [op[name](x, *picks), op[f"{name}WithNumSegments"](x, *picks, 4)])
        yield within(SUMS, [op[f"{name}{form}"](x[:3], *picks, 5) for form in ("Grad", "GradV2")])
    for f in each("Cumsum Cumprod CumulativeLogsumexp"):
        x = reals(2, 4)
        yield within(SUMS, [f(x, 0), f(x, -1, exclusive=True), f(x, 1, reverse=True), f(empty(0, 2), 0)])
        yield within(SUMS, [f(x, 1, exclusive=True, reverse=True), f([[-INF, -INF, 1, INF], [0, INF, 2, -INF]], 1)])
    # TensorFlow's CumulativeLogsumexp takes a maximum that Eigen leaves undefined for NaN.
    yield [f([1, NAN, 2], 0) for f in each("Cumsum Cumprod")]


def searches() -> Cases:
    x = ties(2, 7)
    yield [op.TopKV2(x, 3), op.TopKV2(x, 7, index_type="int64"), op.TopKV2(x, 0), op.TopKV2(ints(6), 1)]
    yield [like(op.TopK(x, k=4), op.TopKV2(x, 4)), op.TopKV2([1, INF, -INF, INF], 3)]
    x = reals(2, 7)
    yield op.ApproxTopK(x, k=3)
    yield [op.NthElement(x, 2), op.NthElement(ints(2, 5), 1, reverse=True)]
    scores = [[0.1, 0.5, 0.5, 0.2]] * 4 + [[NAN, 1, 2, 3], [INF, 0, 0, 0]]
    yield [op.InTopK(scores, [2, 3, 0, 4, 3, 0], k=1), op.InTopKV2(scores, i64([1, 3, 0, -1, 3, 0]), 3)]
    for f in each("LowerBound UpperBound"):
        yield [f([[-1, 2, 2, 5.0]], [[2, -INF, 5, 3, INF]]), f([[1, 1], [0, 4]], [[1], [9]], out_type="int64")]
    yield [op.Bucketize(y, boundaries=[-1.0, 0.0, 0.5]) for y in (EDGES, [-2, 0, 1])]
    for f in each("Unique UniqueWithCounts"):
        yield [f(ties(8)), f(["b", "", "b", "a"], out_idx="int64"), f([0.0, -0.0, NAN, NAN]), f(empty())]
    for f in each("UniqueV2 UniqueWithCountsV2"):
        yield [f([[1, 2, 1], [3, 4, 3], [1, 2, 1]], [axis]) for axis in (0, -1)] + [f([4, 4, 2], i32([]))]
    yield [op.ListDiff([5, 1, 5, 2, 3], [3, 1, 9]), op.ListDiff(["a", "b"], ["a"], out_idx="int64")]
    yield within(SUMS, [op.IsotonicRegression(reals(2, 6)), op.IsotonicRegression(ints(5), output_dtype="double")])


def counts() -> Cases:
    values, weights = [3, 0, 3, 1, 7, 1], [0.5, -1.0, 2.0, 4.0, 8.0, 1.5]
    yield [op.Bincount(values, 5, weights), op.Bincount(values, 4, i32([]))]
    for binary, given in ((False, weights), (False, []), (True, [])):
        rows = i32(values).reshape(2, 3), 4, f32(given).reshape(2, 3) if given else empty()
        yield [op.DenseBincount(*arguments, binary_output=binary) for arguments in (rows, (values, 5, f32(given)))]
        yield op.RaggedBincount([0, 3, 3, 6], values, 4, f32(given), binary_output=binary)
        cells = [[0, 0], [0, 1], [0, 2], [2, 0], [2, 1], [2, 3]]
        yield op.SparseBincount(cells, values, [3, 4], 4, f32(given), binary_output=binary)
    yield op.HistogramFixedWidth([-9, 0, 0.99, 1, 2.5, 4, INF], [0.0, 4.0], 4)
    yield op.HistogramFixedWidth(ints(9), [-5, 5], 3, dtype="int64")


def cases() -> Cases:
    for group in (gathers, scatters, segments, searches, counts):
        yield from group()
    yield [op.Cross(ints(2, 3), ints(2, 3)), op.Cross([0.5, 2, -1], [4, 0.25, 3])]
