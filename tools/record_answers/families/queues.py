"""Queues, barriers and staging areas."""

from typing import Any

from ..cases import EXACT, Cases, fails, steps
from ..graph import Node, op
from ..values import counting, i64

TOLERANCE = EXACT


def queues(version: str) -> Cases:
    def of(name: str, *inputs: Any, **attrs: Any) -> Node:
        return op[f"{name}{version}"](*inputs, **attrs)

    types = {"component_types": ["int64", "string"]}
    for kind, attrs in (
        ("FIFO", {**types, "shapes": [[], []]}),
        ("RandomShuffle", {**types, "shapes": [[], []], "min_after_dequeue": 1, "seed": 3, "seed2": 8}),
        ("Priority", {"component_types": ["string"], "shapes": [[]]}),
    ):
        queue = of(f"{kind}Queue", **attrs)
        state = [of("QueueSize", queue), of("QueueIsClosed", queue)]
        put = [
            of("QueueEnqueue", queue, [i64(4), "a"]),
            of("QueueEnqueueMany", queue, [i64([9, -2, 7, 0]), list("bcde")]),
        ]
        take = [of("QueueDequeue", queue, **types), of("QueueDequeueMany", queue, 2, **types)]
        rest = of("QueueDequeueUpTo", queue, 3, **types) if kind != "Priority" else take[1]
        yield steps(*put, state, *take, of("QueueClose", queue), state, fails(put[0]), rest, fails(take[0]))
    queue = of("PaddingFIFOQueue", component_types=["int32"], shapes=[[None, 2]])
    put = [of("QueueEnqueue", queue, [counting(rows, 2)]) for rows in (1, 2)]
    yield steps(*put, of("QueueSize", queue), of("QueueDequeueMany", queue, 2, component_types=["int32"]))


def staging() -> Cases:
    area = {"dtypes": ["int32", "float"], "shared_name": "area"}
    size = op.StageSize(**area)
    put = [op.Stage([[n, n], n / 2], shared_name="area") for n in (1, 2, 3)]
    yield steps(*put, size, op.StagePeek(2, **area), op.Unstage(**area), size, op.StageClear(**area), size)
    for kind in ("Map", "OrderedMap"):
        stage, sizes = op[f"{kind}Stage"], [op[f"{kind}Size"](**area), op[f"{kind}IncompleteSize"](**area)]
        put = [stage(5, [0, 1], [7, 0.5], **area), stage(-2, [1], [1.5], **area), sizes[1], stage(-2, [0], [8], **area)]
        get = [op[f"{kind}Peek"](5, [0, 1], **area), op[f"{kind}Unstage"](5, [0, 1], **area)]
        last = op[f"{kind}UnstageNoKey"]([0, 1], **area)
        yield steps(*put, sizes, *get, last, sizes, put[0], sizes, op[f"{kind}Clear"](**area), sizes)
    put = [op.OrderedMapStage(key, [0, 1], [key, 0.5], **area) for key in (5, -2, 3)]
    yield steps(*put, op.OrderedMapSize(**area), *[op.OrderedMapUnstageNoKey([0, 1], **area)] * 2)


def cases() -> Cases:
    for group in (queues(""), queues("V2"), staging()):
        yield from group
    types = {"component_types": ["int32", "float"]}
    barrier = op.Barrier(**types, shapes=[[], [1]])
    sizes = [op.BarrierReadySize(barrier), op.BarrierIncompleteSize(barrier)]
    first = op.BarrierInsertMany(barrier, ["z", "a", "m"], [1, 2, 3], component_index=0)
    second = op.BarrierInsertMany(barrier, ["m", "z"], [[0.5], [1.5]], component_index=1)
    late = op.BarrierInsertMany(barrier, ["new"], [4], component_index=0)
    yield steps(first, second, sizes, op.BarrierTakeMany(barrier, 2, **types), op.BarrierClose(barrier), fails(late))
    queue = op.FIFOQueueV2(component_types=["int32"], shared_name="q")
    yield steps(op.QueueEnqueueV2(queue, [4]), op.QueueSize(op.FakeQueue(queue)))
