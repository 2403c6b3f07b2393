"""Records, examples, serialized tensors and summaries."""

import gzip
import zlib
from typing import Any

import tensorflow as tf

from ..cases import EXACT, Cases, fails
from ..graph import op
from ..values import EDGES, NAN, counting, empty, i64, reals

TOLERANCE = EXACT


def feature(values: list[Any]) -> dict[str, Any]:
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return {kind: {"value": values}}


def features(**named: list[Any]) -> dict[str, Any]:
    return {"feature": {key: feature(values) for key, values in named.items()}}


def example(**named: list[Any]) -> Any:
    return tf.train.Example(features=features(**named)).SerializeToString(deterministic=True)


def sequence(context: dict[str, Any], **named: list[list[Any]]) -> Any:
    lists = {key: {"feature": [feature(frame) for frame in frames]} for key, frames in named.items()}
    message = tf.train.SequenceExample(context=context, feature_lists={"feature_list": lists})
    return message.SerializeToString(deterministic=True)


def examples() -> Cases:
    batch = [example(d=[1.5, -2.0], s=[b"a", b""], v=[3, -4, 2**40]), example(v=[5], other=[1]), b""]
    defaults = [[9.0, 8.0], i64(-1)]
    layout = {"sparse_types": ["string"], "dense_shapes": [[2], [None]]}
    yield op.ParseExample(batch, [], ["s"], ["d", "v"], defaults, **layout)
    ragged = {"num_sparse": 1, "ragged_value_types": ["int64"], "ragged_split_types": ["int32"]}
    for serialized in (batch, batch[0]):
        yield op.ParseExampleV2(
            serialized, [], ["s"], ["d"], ["v"], defaults[:1], sparse_types=["string"], dense_shapes=[[2]], **ragged
        )
    for serialized in batch[:2]:
        yield op.ParseSingleExample(
            serialized, defaults, num_sparse=1, sparse_keys=["s"], dense_keys=["d", "v"], **layout
        )
    yield fails(op.ParseExample(batch, [], [], ["d"], [empty()], sparse_types=[], dense_shapes=[[2]]))
    yield op.DecodeJSONExample(['{"features": {"feature": {"v": {"int64List": {"value": ["3", -4]}}}}}', "{}"])
    yield op.DecodeJSONExample('{"features": {"feature": {"s": {"bytes_list": {"value": ["YWI="]}}}}}')


def sequences() -> Cases:
    batch = [
        sequence(
            features(c=[0.5], s=[1, 2], r=[7]), d=[[1, 2], [3, 4]], w=[[b"a"], [b"b", b"c"]], q=[[0.5], [1.5, 2.5]]
        ),
        sequence(features(s=[3]), w=[[b"z"]]),
    ]
    types = {
        "context_sparse_types": ["int64"],
        "context_dense_shapes": [[1]],
        "feature_list_dense_types": ["int64"],
        "feature_list_dense_shapes": [[2]],
        "feature_list_sparse_types": ["string"],
    }
    counts = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
    for serialized in batch:
        yield op.ParseSingleSequenceExample(serialized, ["d"], ["s"], ["c"], ["w"], ["d"], [[9.0]], "", **types)
    keys = {"context_sparse_keys": ["s"], "context_dense_keys": ["c"], "feature_list_sparse_keys": ["w"]}
    keys |= {"feature_list_dense_keys": ["d"], "feature_list_dense_missing_assumed_empty": ["d"]}
    yield op.ParseSequenceExample(batch, [], [[9.0]], Ncontext_dense=1, **keys, **types, **counts)
    ragged = {"context_ragged_value_types": ["int64"], "context_ragged_split_types": ["int64"]}
    ragged |= {"feature_list_ragged_value_types": ["float"], "feature_list_ragged_split_types": ["int32"]}
    yield op.ParseSequenceExampleV2(
        batch, [], ["s"], ["c"], ["r"], ["w"], ["d"], ["q"], [True], [[9.0]], **types, **counts, **ragged
    )


def records() -> Cases:
    yield op.DecodeCSV(['1,2.5,"a,""b"""', ",-1e2,", " 7 ,, c"], [[-1], [0.5], ["none"]])
    yield op.DecodeCSV(
        ['NA;x;"q', "3;y;NA"],
        [i64([9]), ["-"]],
        field_delim=";",
        use_quote_delim=False,
        na_value="NA",
        select_cols=[0, 2],
    )
    yield fails(op.DecodeCSV([",1"], [empty(), [0]]))
    for little in (False, True):
        yield [
            op.DecodeRaw([b"\x3f\x80\x01\x40", b"\xc0\0\0\xbf"], out_type=dtype, little_endian=little)
            for dtype in ("int16", "float")
        ]
        yield op.DecodePaddedRaw([b"\1\2", b"\1\2\3\4\5\6", b""], 4, out_type="uint16", little_endian=little)
    text = b"to be or not to be"
    for kind, packed in (("", text), ("ZLIB", zlib.compress(text)), ("GZIP", gzip.compress(text, mtime=0))):
        yield op.DecodeCompressed([packed], compression_type=kind)
    for x, dtype in ((EDGES, "float"), ([["a"], [""]], "string"), (i64(-3), "int64"), (empty(0, 2), "float")):
        serialized = op.SerializeTensor(x)
        yield [serialized, op.ParseTensor(serialized, out_type=dtype)]


def summaries() -> Cases:
    scalars, histogram = op.ScalarSummary(["a", "b"], [1.5, -2.0]), op.HistogramSummary("h", [-1.5, 0.0, 2.0, 2.0])
    yield [scalars, histogram, op.MergeSummary([scalars, histogram])]
    yield fails(op.MergeSummary([scalars, scalars]))
    yield [op.TensorSummary([1, 2]), op.TensorSummaryV2("t", ["a"], b"\x12\x04name")]
    yield op.AudioSummary("a", reals(2, 3), sample_rate=8000.0, max_outputs=1)
    yield op.AudioSummaryV2("a", reals(2, 2, 2), 8000.0)
    yield op.ImageSummary("i", [[[[-1.0], [0.5]], [[NAN], [2.0]]]], max_images=1)
    yield op.ImageSummary("i", counting(2, 1, 2, 3, dtype="uint8"))


def cases() -> Cases:
    for group in (examples, sequences, records, summaries):
        yield from group()
