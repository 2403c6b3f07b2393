"""Random ops with seeds. They must draw the very numbers that TensorFlow draws."""

import itertools

from ..cases import EXACT, Case, Cases, steps
from ..graph import Node, each, op, read, resource
from ..values import INF, counting, i64, typed

TOLERANCE = EXACT

SEEDS = {"seed": 17, "seed2": 4}
SEED = [7, -3]
PHILOX = 1
KEYED = (typed("uint64", [0x123456789AB]), typed("uint64", [5, 9]), PHILOX)
BOXES = [[[0.1, 0.2, 0.6, 0.9]]]
LOGITS = [[0.5, -1.0, 1.5, -INF], [0.0, 0.0, -0.3, 2.0]]
# Means, deviations and bounds, which take each method of sampling.
TRUNCATED = ([0.0, 1.0, 0.0, -1.0], [1.0, 2.0, 1.0, 0.5], [-2.0, 0.5, 3.0, -9.0], [2.0, 1.5, 9.0, -2.5])
BINOMIAL = ([5.0, 200.0, 40.0], [0.3, 0.4, 0.9])


def twice(node: Node) -> Case:
    return steps(node, node)


def seeded_by_attributes() -> Cases:
    for f, dtype in itertools.product(
        each("RandomUniform RandomStandardNormal TruncatedNormal"), ("float", "double", "half")
    ):
        yield twice(f([5], dtype=dtype, **SEEDS))
    yield twice(op.RandomUniformInt([5], -3, 100, **SEEDS))
    yield twice(op.RandomUniformInt([3], i64(-3), 2**40, **SEEDS))
    yield twice(op.RandomShuffle(counting(6, 2), **SEEDS))
    yield twice(op.RandomCrop(counting(4, 5, 1), [2, 2], **SEEDS))
    yield twice(op.Multinomial(LOGITS, 6, output_dtype="int32", **SEEDS))
    yield twice(op.RandomGamma([2], [0.4, 1.0, 6.0], **SEEDS))
    for f in each("RandomPoisson RandomPoissonV2"):
        yield twice(f([3], [0.0, 2.5, 40.0], **SEEDS))
    yield twice(op.ParameterizedTruncatedNormal([4, 2], *TRUNCATED, **SEEDS))
    yield twice(op.SampleDistortedBoundingBox([40, 50, 3], BOXES, min_object_covered=0.5, **SEEDS))
    yield twice(op.SampleDistortedBoundingBoxV2([40, 50, 3], BOXES, 0.3, area_range=[0.2, 0.6], **SEEDS))


def stateless() -> Cases:
    for name in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
        yield [op[f"Stateless{name}"]([5], SEED, dtype=dtype) for dtype in ("float", "double", "bfloat16")]
        yield [op[f"Stateless{name}V2"]([5], *KEYED, dtype=dtype) for dtype in ("float", "double", "half")]
    yield [
        op.StatelessRandomUniformInt([5], SEED, -3, 100),
        op.StatelessRandomUniformIntV2([3], *KEYED, i64(-3), 2**40),
    ]
    for dtype in ("int32", "uint64"):
        yield [
            op.StatelessRandomUniformFullInt([3], SEED, dtype=dtype),
            op.StatelessRandomUniformFullIntV2([3], *KEYED, dtype=dtype),
        ]
    yield [
        op.StatelessRandomGetAlg(),
        op.StatelessRandomGetKeyCounter(SEED),
        op.StatelessRandomGetKeyCounterAlg(i64(SEED)),
    ]
    yield op.StatelessShuffle(counting(7), *KEYED)
    yield op.StatelessMultinomial(LOGITS, 6, SEED)
    yield [
        op.StatelessRandomGammaV2([2, 3], SEED, [0.4, 1.0, 6.0]),
        op.StatelessRandomGammaV3([2, 2], *KEYED, [0.4, 6.0]),
    ]
    yield op.StatelessRandomPoisson([3, 2], SEED, [2.5, 40.0], dtype="int32")
    yield op.StatelessRandomBinomial([2, 3], SEED, *BINOMIAL)
    yield op.StatelessParameterizedTruncatedNormal([2, 4], SEED, *TRUNCATED)
    yield op.StatelessSampleDistortedBoundingBox([40, 50, 3], BOXES, 0.3, SEED, aspect_ratio_range=[0.5, 2.0])


def generators() -> Cases:
    state = resource(i64([11, 0, 77]))
    draws = [f(state, PHILOX, [5]) for f in each("StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform")]
    draws += [
        op.StatefulUniformFullInt(state, PHILOX, [3]),
        op.StatefulUniformInt(state, PHILOX, [5], -3, 100),
        op.StatefulRandomBinomial(state, PHILOX, [2, 3], *BINOMIAL),
        op.RngSkip(state, PHILOX, 3),
        op.RngReadAndSkip(state, PHILOX, 5),
    ]
    for draw in draws:
        yield steps(draw, draw, read(state))
    # The first version finds the algorithm in the state.
    state = resource(i64([PHILOX, 11, 0, 77]))
    yield steps(op.StatefulStandardNormal(state, [3]), read(state))


def cases() -> Cases:
    for group in (seeded_by_attributes, stateless, generators):
        yield from group()
    # It has no seed, so all that is known is the shape, and that 64 bits do not repeat.
    first, second = (op.NonDeterministicInts([2, 3]) for _ in range(2))
    yield [op.Shape(first), op.Size(op.Unique(op.Reshape(op.Pack([first, second]), [-1]))[0])]
