"""Conditionals, loops, calls and checks."""

from ..cases import EXACT, Cases, fails, steps
from ..graph import Node, each, function, op, read, reference, resource
from ..values import NAN, empty, f64, reals, ties

TOLERANCE = EXACT

MIX = function("mix", ["float", "float"], lambda x, y: [op.Sub(x, y), op.Mul(x, y)])
SWAP = function("swap", ["float", "float"], lambda x, y: [op.Neg(y), op.Identity(x)])
PAIR = ["float", "float"]


def functional() -> Cases:
    for f in each("PartitionedCall StatefulPartitionedCall"):
        yield f([ties(3), reals(3)], f=MIX, Tout=PAIR)
    yield op.RemoteCall("/job:localhost/replica:0/task:0/device:CPU:0", [ties(3), reals(3)], f=MIX, Tout=PAIR)
    batching = {"num_batch_threads": 1, "max_batch_size": 4, "batch_timeout_micros": 10}
    yield op.BatchFunction([ties(2, 2)], [reals(2)], f=MIX, Tout=PAIR, **batching)
    yield op.SymbolicGradient([ties(2), reals(2), ties(2), ties(2)], f=MIX, Tout=PAIR)
    for f in each("If StatelessIf"):
        conditions = (True, False, 0.5, "", [0], empty())
        yield [f(condition, [3.0, 5.0], then_branch=MIX, else_branch=SWAP, Tout=PAIR) for condition in conditions]
    for f in each("Case StatelessCase"):
        yield [f(index, [3.0, 5.0], branches=[MIX, SWAP], Tout=PAIR) for index in (0, 1, -1, 2)]
    more = function("more", ["int32", "float"], lambda i, _: [op.Less(i, 3)])
    grow = function("grow", ["int32", "float"], lambda i, x: [op.AddV2(i, 1), op.ConcatV2([x, op.Neg(x)], 0)])
    for f in each("While StatelessWhile"):
        yield [f([start, [1.5]], cond=more, body=grow) for start in (1, 7)]
    digits = function("digits", ["int32", "int32"], lambda i, total: [op.AddV2(op.Mul(total, 10), i)])
    yield [op.For(*bounds, [0], body=digits) for bounds in ((1, 6, 2), (5, 2, -1), (2, 2, 1))]
    bump = function(
        "bump", ["resource"], lambda v: [op.ReadVariableOp(v, dtype="int32", after=[op.AssignAddVariableOp(v, 2)])]
    )
    v = resource(1)
    call = op.StatefulPartitionedCall([v], f=bump, Tout=["int32"])
    yield steps(call, call, read(v))
    # Only the branch that is not taken stands in for a value like this.
    fake = function("fake", PAIR, lambda x, _: [op.Identity(x), op.FakeParam(dtype="float", shape=[2])])
    yield op.If(True, [3.0, 5.0], then_branch=fake, else_branch=SWAP, Tout=PAIR)[0]
    yield op.Rank(op.FakeParam(dtype="float", shape=[2, 3]))


def counted_loop(start: Node, prefix: str, advance: str) -> Node:
    """Adds 3 to `start` until it is 10 or more."""
    entered = op[f"{prefix}Enter"](start, frame_name="loop")
    limit, step = (op.Enter(value, frame_name="loop", is_constant=True) for value in (10, 3))
    merge = op[f"{prefix}Merge"]([entered, entered])
    switch = op[f"{prefix}Switch"](merge, op.LoopCond(op.Less(merge, limit)))
    merge.inputs[1] = op[f"{prefix}NextIteration"](op[advance](switch[1], step))[0]
    return op[f"{prefix}Exit"](switch[0])


def dataflow() -> Cases:
    for taken in (False, True):
        switch = op.Switch(reals(2), taken)
        yield op.Merge([op.Neg(switch[0]), op.Square(switch[1])])
        v = reference([1, 2])
        switch = op.RefSwitch(v, taken)
        yield steps(op.RefMerge([op.AssignAdd(switch[0], [5, 5]), op.AssignSub(switch[1], [7, 7])]), read(v))
    yield counted_loop(op.Identity(2), "", "AddV2")
    v = reference(2)
    yield steps(counted_loop(v, "Ref", "AssignAdd"), read(v))
    first, second = reference(1), reference(2)
    yield steps(op.AssignAdd(op.RefSelect(1, [first, second]), 10), [read(first), read(second)])
    # A trigger runs although the node before it is dead.
    yield op.Identity(7, after=[op.ControlTrigger(after=[op.Identity(op.Switch(1, False)[1])])])
    v = resource(1)
    yield steps(op.NoOp(after=[op.AssignAddVariableOp(v, 2)]), read(v))


def cases() -> Cases:
    yield from functional()
    yield from dataflow()
    yield steps(op.Identity(1, after=[op.Assert(True, ["fine"])]), fails(op.Assert(False, ["broken", [1, 2]])))
    yield [op.ToBool(x) for x in (0, -2, 0.0, NAN, "", "a", [0], empty(2, 0))]
    yield [op.DeviceIndex(device_names=names) for names in (["GPU", "CPU"], ["GPU", "TPU"])]
    # Seconds since 1970 have ten digits until the year 2286.
    yield op.Floor(op.Div(op.Log(op.Timestamp()), op.Log(f64(10))))
