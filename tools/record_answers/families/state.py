"""Variables, mutexes and tensors that a session keeps."""

from ..cases import EXACT, Cases, fails, keep, steps
from ..graph import each, like, op, read, reference, resource
from ..values import i64, reals

TOLERANCE = EXACT


def references() -> Cases:
    for f in each("Variable VariableV2"):
        v = f(dtype="float", shape=[2])
        ready = op.IsVariableInitialized(v)
        updates = [g(v, reals(2)) for g in each("Assign AssignAdd AssignSub")]
        yield steps(ready, fails(read(v)), *updates, ready, read(v))
    v = reference([1, 2])
    yield steps(op.Assign(v, [3, 4, 5], validate_shape=False), fails(op.AssignAdd(v, [1, 2])))
    count = op.CountUpTo(reference(3), limit=5)
    yield steps(count, count, fails(count))
    temporary = op.TemporaryVariable(shape=[2], dtype="int32", var_name="t")
    total = op.DestroyTemporaryVariable(op.AssignAdd(op.Assign(temporary, [1, 2]), [10, -20]), var_name="t")
    yield steps(total, total)


def resources() -> Cases:
    v = op.VarHandleOp(dtype="float", shape=[None])
    ready, value = op.VarIsInitializedOp(v), read(v)
    updates = [f(v, reals(2)) for f in each("AssignVariableOp AssignAddVariableOp AssignSubVariableOp")]
    resize = op.AssignVariableOp(v, reals(3))
    destroy = op.DestroyResourceOp(v)
    yield steps(
        ready, fails(value), *updates, [ready, value], resize, op.VariableShape(v, out_type="int64"), destroy, ready
    )
    v = resource([1, 2])
    yield steps(fails(op.AssignVariableOp(v, [1], validate_shape=True)), fails(op.AssignAddVariableOp(v, [1])), read(v))
    v = resource(i64(3))
    count = op.ResourceCountUpTo(v, limit=5, T="int64")
    yield steps(count, count, fails(count), read(v))
    # It changes how the value is held, and must not change the value.
    v = resource([1, 2])
    yield steps(
        op.ResourceScatterAdd(v, [1], [5]), op.ReadVariableOp(v, dtype="int32", after=[op.DisableCopyOnRead(v)])
    )
    first, second = (op.VarHandleOp(dtype="int32", shape=[], shared_name="v") for _ in range(2))
    yield steps(op.AssignVariableOp(first, 4), read(second))


def cases() -> Cases:
    yield from references()
    yield from resources()
    # The second run would wait for ever if the first did not let the lock go.
    v, lock = resource(1), op.MutexLock(op.MutexV2())
    release = op.ConsumeMutexLock(lock, after=[op.AssignAddVariableOp(v, 2, after=[lock])])
    yield steps(release, release, read(v))
    name = op.Placeholder(dtype="string")
    value = op.GetSessionTensor(name, dtype="float")
    yield steps(keep(op.GetSessionHandle(reals(2)), name), value, op.DeleteSessionTensor(name), fails(value))
    # A session takes such a handle in place of the tensor. Python cannot fetch one, and makes it from the name instead.
    hole = op.Placeholder(dtype="float")
    x = reals(2)
    yield steps(keep(like(op.GetSessionHandleV2(x), op.GetSessionHandle(x)), hole), op.Neg(hole))
