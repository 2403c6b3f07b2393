"""Ops that make tensors, or move their elements."""

from ..cases import ELEMENTWISE, EXACT, Cases, fails, feeding, steps, within
from ..graph import each, like, op, read, reference, resource
from ..values import EDGES, INF, NAN, complexes, counting, empty, i64, ints, reals, ties, typed

TOLERANCE = EXACT


def identities() -> Cases:
    for f in each("Identity StopGradient PreventGradient Snapshot DeepCopy GuaranteeConst DebugGradientIdentity"):
        yield [f(EDGES), f(["a", ""])] if f(1).op != "Snapshot" else f(EDGES)
    for f in each("Copy CopyHost"):
        yield f(EDGES)
    for f in each("RefIdentity DebugGradientRefIdentity"):
        variable = reference([1.0, 2.0])
        yield steps(op.AssignAdd(f(variable), [0.5, -4.0]), read(variable))
    for f in each("Const HostConst"):
        yield [f(value=[[1, -2]], dtype="int32"), f(value=1.5, dtype="float"), f(value=["a", ""], dtype="string")]
    for f in each("Placeholder PlaceholderV2"):
        hole = f(dtype="float", shape=[2])
        yield steps(feeding(hole, [1.0, -2.0], op.Neg(hole)), fails(op.Neg(hole)))
    optional = op.PlaceholderWithDefault([1, 2], shape=[None])
    yield steps(op.Neg(optional), feeding(optional, [7], op.Neg(optional)))
    yield op.IdentityN([reals(2), "a", ints(1, 2)])
    for f in each("CheckNumerics CheckNumericsV2"):
        yield steps(f(reals(3), message="m"), *(fails(f([1.0, bad], message="m")) for bad in (NAN, -INF)))
    yield op.EnsureShape(counting(2, 3), shape=[None, 3])
    yield fails(op.EnsureShape(counting(2, 3), shape=[None, 2]))


def shapes() -> Cases:
    x = counting(2, 1, 3)
    yield [op.Shape(x), op.Shape(1.0, out_type="int64"), op.ShapeN([x, empty(0, 2, dtype="int32")]), op.Rank(x)]
    yield [op.Size(x), op.Size(empty(3, 0), out_type="int64")]
    yield [op.Reshape(x, [3, -1]), op.Reshape([5], empty(dtype="int32")), op.Reshape(empty(0, 2), i64([-1, 4]))]
    yield [op.ExpandDims(x, -1), op.ExpandDims(x, 1), op.Squeeze(x), op.Squeeze(counting(1, 2, 1), squeeze_dims=[-1])]
    yield [op.BroadcastArgs([2, 1, 0], [3, 1]), op.BroadcastGradientArgs([2, 1, 3, 1], [4, 1, 1])]
    yield op.BroadcastGradientArgs([1, 2], [1, 2])
    yield op.ConcatOffset(1, [[2, 3], [2, 0], [2, 5]])
    yield [op.InvertPermutation([2, 0, 3, 1]), op.UnravelIndex([0, 7, 23], [2, 3, 4]), op.UnravelIndex(5, [2, 4])]
    yield [op.DataFormatDimMap([-4, -1, 1, 2]), op.DataFormatDimMap([0, 3], src_format="HWNC", dst_format="NCHW")]
    yield [op.DataFormatVecPermute(v) for v in (counting(4), counting(4, 2), counting(2))]
    yield op.DataFormatVecPermute(counting(5), src_format="NCDHW", dst_format="NDHWC")
    yield [op.Bitcast([1.0, -0.0], type="int32"), op.Bitcast([258], type="uint8")]
    yield op.Bitcast(counting(2, 2, dtype="int16"), type="int32")


def fills() -> Cases:
    yield [op.Fill([2, 2], -0.0), op.Fill(i64([3]), "ab"), op.Fill([0, 2], 1), op.Empty([2], dtype="int32", init=True)]
    yield [op.ZerosLike(EDGES), op.OnesLike(EDGES), op.ZerosLike(["a"]), op.OnesLike([False]), op.OnesLike([2j])]
    yield [op.Range(7, -3, -4), op.Range(2, 2, 1), op.Range(i64(2**40), 2**40 + 3, 2), op.Range(-1.0, 1.1, 0.5)]
    yield within(ELEMENTWISE, [op.Range(0.1, 1.0, 0.3), op.LinSpace(1.0, -2.1, 5), op.LinSpace(3.0, 4.0, 1)])
    yield fails(op.Range(1, 5, -1))
    yield [op.OneHot([2, -1, 0, 3], 3, 5.0, -1.0), op.OneHot(i64([[1, 0], [2, 1]]), 3, "y", "n", axis=1)]
    yield [op.OneHot(typed("uint8", 1), 2, True, False), op.OneHot([1, 0], 3, 1, 0, axis=0), op.OneHot([1], 0, 1, 0)]


def slices() -> Cases:
    x = counting(3, 4, 2)
    yield [op.Slice(x, [1, 1, 0], [2, -1, 1]), op.Slice(x, [3, 0, 0], [0, 2, 2])]
    specs: list[tuple[list[list[int]], dict[str, int], tuple[int, ...]]] = [
        ([[2, -1], [-9, 0], [-2, -2]], {}, (2, 2, 2)),
        ([[1, 3], [2, 1], [1, 2]], {"begin_mask": 2, "end_mask": 3}, (2, 2, 2)),
        (
            [[0, 0, -1], [0, 0, 0], [1, 1, 1]],
            {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4},
            (1, 3, 4),
        ),
    ]
    for bounds, masks, shape in specs:
        part = -counting(*shape)
        yield [op.StridedSlice(x, *bounds, **masks), op.StridedSliceGrad(list(x.shape), *bounds, part, **masks)]
        yield op.TensorStridedSliceUpdate(x, *bounds, part, **masks)
        for f, variable in ((op.StridedSliceAssign, reference(x)), (op.ResourceStridedSliceAssign, resource(x))):
            yield steps(f(variable, *bounds, part, **masks), read(variable))
    yield op.StridedSlice(x, [2], [1], [1])
    yield [op.Split(-2, x, num_split=2), op.SplitV(x, [1, -1, 0], 1, num_split=3), op.Unpack(x, num=2, axis=-1)]
    parts = [counting(2, 1), empty(2, 0, dtype="int32"), -counting(2, 2)]
    yield [op.Concat(1, parts), op.ConcatV2(parts, -1), op.ConcatV2([["a"], ["b", "c"]], 0)]
    yield [op.Pack([counting(2, 2), -counting(2, 2)], axis=-2), op.Pack([1.0, NAN])]
    yield op.ParallelConcat([reals(1, 2), reals(1, 2)], shape=[2, 2])


def rearrangements() -> Cases:
    x, small = counting(2, 3, 2), counting(2, 3)
    yield [
        op.Transpose(x, [1, 2, 0]),
        op.Transpose(empty(0, 2), [1, 0]),
        op.ConjugateTranspose(complexes(2, 2), [1, 0]),
    ]
    yield [op.Reverse(x, [True, False, True]), op.ReverseV2(x, [-2]), op.Roll(x, [-4, 1, 2], [1, 2, 1])]
    yield [op.ReverseSequence(x, i64([3, 2]), seq_dim=1), op.ReverseSequence(x, [0, 2, 1], seq_dim=0, batch_dim=1)]
    yield [op.Tile(small, [2, 2]), op.Tile(small, [0, 1]), op.Tile(["a", "b"], [2])]
    x = ties(4, 3)
    yield like(op.TileGrad(x, [2, 3]), op.Sum(op.Reshape(x, [2, 2, 3, 1]), [0, 2]))
    yield [op.BroadcastTo(counting(2, 1), [2, 2, 3]), op.BroadcastTo(1.5, [0, 2])]
    yield [
        op.Pad(small, [[1, 0], [0, 2]]),
        op.PadV2(small, [[0, 1], [2, 1]], -7),
        op.Pad(empty(0, 1), [[1, 0], [0, 1]]),
    ]
    for mode in ("REFLECT", "SYMMETRIC"):
        yield [f(y, [[1, 0], [2, 1]], mode=mode) for f, y in ((op.MirrorPad, small), (op.MirrorPadGrad, ties(3, 6)))]
    yield [op.DepthToSpace(counting(1, 1, 2, 8), block_size=2), op.SpaceToDepth(counting(1, 2, 4, 2), block_size=2)]
    yield op.SpaceToBatch(counting(2, 3, 2, 1), [[1, 0], [0, 2]], block_size=2)
    yield op.BatchToSpace(counting(8, 2, 1, 1), [[1, 0], [0, 1]], block_size=2)
    yield op.SpaceToBatchND(counting(2, 2, 4), [3, 2], [[1, 0], [1, 1]])
    yield op.BatchToSpaceND(counting(6, 2, 2), [3], [[1, 2]])
    window = {"ksizes": [1, 2, 2, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
    yield [op.ExtractImagePatches(counting(1, 3, 3, 2), **window, padding=p) for p in ("SAME", "VALID")]
    window = {"ksizes": [1, 2, 1, 2, 1], "strides": [1, 1, 2, 2, 1]}
    yield [op.ExtractVolumePatches(counting(1, 2, 3, 3, 1), **window, padding=p) for p in ("SAME", "VALID")]


def diagonals() -> Cases:
    x, matrix, band = counting(2, 2, 3), counting(3, 4), -counting(3, 3)
    yield [op.Diag(counting(2, 2)), op.DiagPart(counting(2, 2, 2, 2))]
    for prefix in ("", "Batch"):
        yield [op[f"{prefix}MatrixBandPart"](matrix, i64(below), i64(above)) for below, above in ((1, 0), (-1, 1))]
        yield [op[f"{prefix}MatrixDiag"](counting(2, 2)), op[f"{prefix}MatrixDiagPart"](x)]
        yield op[f"{prefix}MatrixSetDiag"](x, -counting(2, 2))
    for version, align in (("V2", {}), ("V3", {}), ("V3", {"align": "LEFT_RIGHT"})):
        yield [op[f"MatrixDiagPart{version}"](matrix, k, 99, **align) for k in ([-1, 2], -2)]
        yield op[f"MatrixDiag{version}"](band, [-1, 1], -1, -1, 99, **align)
        yield op[f"MatrixDiag{version}"]([1, 2], 1, 2, 4, 99, **align)
        yield op[f"MatrixSetDiag{version}"](matrix, -counting(4, 3), [-1, 2], **align)


def cases() -> Cases:
    for group in (identities, shapes, fills, slices, rearrangements, diagonals):
        yield from group()
