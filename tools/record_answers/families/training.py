"""Optimisers, gradient accumulators and candidate samplers."""

import itertools
from typing import Any

from ..cases import Case, Cases, steps
from ..graph import each, op, read, reference, resource
from ..values import INF, NAN, positive, reals

# For each optimiser: its variables, the scalars before the gradient and those after it, and its switch.
OPTIMIZERS: dict[str, tuple[int, list[Any], list[Any], str]] = {
    "GradientDescent": (1, [0.3], [], ""),
    "ProximalGradientDescent": (1, [0.3, 0.9, 0.2], [], ""),
    "Momentum": (2, [0.3], [0.8], "use_nesterov"),
    "KerasMomentum": (2, [0.3], [0.8], "use_nesterov"),
    "Adagrad": (2, [0.3], [], "update_slots"),
    "AdagradV2": (2, [0.3, 0.05], [], "update_slots"),
    "ProximalAdagrad": (2, [0.3, 0.9, 0.2], [], ""),
    "AdagradDA": (3, [], [0.3, 0.25, 0.2, 3], ""),
    "Adadelta": (3, [0.3, 0.8, 0.05], [], ""),
    "Ftrl": (3, [], [0.3, 0.9, 0.2, -0.5], "multiply_linear_by_lr"),
    "FtrlV2": (3, [], [0.3, 0.9, 0.2, 0.1, -0.4], "multiply_linear_by_lr"),
    "Adam": (3, [0.64, 0.81, 0.3, 0.8, 0.9, 0.05], [], "use_nesterov"),
    "AdamWithAmsgrad": (4, [0.64, 0.81, 0.3, 0.8, 0.9, 0.05], [], ""),
    "AdaMax": (3, [0.64, 0.3, 0.8, 0.9, 0.05], [], ""),
    "RMSProp": (3, [0.3, 0.8, 0.6, 0.05], [], ""),
    "CenteredRMSProp": (4, [0.3, 0.8, 0.6, 4.0], [], ""),
    "AddSign": (2, [0.3, 1.2, 0.7, 0.8], [], ""),
    "PowerSign": (2, [0.3, 1.2, 0.7, 0.8], [], ""),
}
ONLY_DENSE = ("GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "PowerSign")
ONLY_RESOURCES = ("KerasMomentum", "AdamWithAmsgrad")


def two_updates(name: str, form: str, shape: tuple[int, ...], attrs: dict[str, bool]) -> Case:
    count, before, after, _ = OPTIMIZERS[name]
    make = resource if "Resource" in form else reference
    variables = [make(reals(*shape))] + [make(positive(*shape)) for _ in range(count - 1)]
    gradient = [reals(2, *shape[1:]), [2, 0]] if "Sparse" in form else [reals(*shape)]
    update = op[f"{form}Apply{name}"](*variables, *before, *gradient, *after, **attrs)
    return steps(update, update, [read(variable) for variable in variables])


def optimizers() -> Cases:
    for name, form in itertools.product(OPTIMIZERS, ("", "Resource", "Sparse", "ResourceSparse")):
        if ("Sparse" in form and name in ONLY_DENSE) or ("Resource" not in form and name in ONLY_RESOURCES):
            continue
        yield two_updates(name, form, (3, 2), {})
        if switch := OPTIMIZERS[name][3]:
            yield two_updates(name, form, (3, 2), {switch: switch != "update_slots"})
        # TensorFlow has separate code for rows of one number.
        if form == "ResourceSparse":
            yield two_updates(name, form, (3,), {})


def not_finite() -> Cases:
    for f, rows in ((op.ApplyFtrl, []), (op.SparseApplyFtrl, [[0]])):
        variables = [reference(positive(1, 3)) for _ in range(3)]
        yield f(*variables, [[NAN, INF, 1.5]], *rows, 0.3, 0.1, 0.2, -0.5)
    for f in each("ApplyAddSign ApplyPowerSign"):
        yield f(reference(reals(3)), reference([NAN, INF, 0.0]), 0.3, 1.2, 0.7, 0.8, [0.5, -0.5, 0.0])


def accumulators() -> Cases:
    for prefix, reduction in itertools.product(("", "Resource"), ("MEAN", "SUM")):
        total = op[f"{prefix}ConditionalAccumulator"](dtype="float", shape=[2], reduction_type=reduction)
        stale, first, second = (op[f"{prefix}AccumulatorApplyGradient"](total, at, reals(2)) for at in (1, 2, 5))
        count = op[f"{prefix}AccumulatorNumAccumulated"](total)
        take = op[f"{prefix}AccumulatorTakeGradient"](total, 2, dtype="float")
        yield steps(op[f"{prefix}AccumulatorSetGlobalStep"](total, 2), [stale, first], second, count, take, count)
    for reduction in ("MEAN", "SUM"):
        total = op.SparseConditionalAccumulator(dtype="float", shape=[5, 2], reduction_type=reduction)
        apply = [
            op.SparseAccumulatorApplyGradient(total, 0, rows, reals(2, 2), [5, 2], has_known_shape=True)
            for rows in ([0, 3], [3, 4])
        ]
        yield steps(
            *apply, op.AccumulatorNumAccumulated(total), op.SparseAccumulatorTakeGradient(total, 2, dtype="float")
        )


def samplers() -> Cases:
    classes = [[1, 6], [6, 0]]
    for kind, unique in itertools.product(
        ("Uniform", "LogUniform", "LearnedUnigram", "ThreadUnsafeUnigram", "FixedUnigram"), (False, True)
    ):
        attrs: dict[str, Any] = {
            "num_true": 2,
            "num_sampled": 4,
            "unique": unique,
            "range_max": 7,
            "seed": 5,
            "seed2": 9,
        }
        if kind == "FixedUnigram":
            attrs |= {"unigrams": [2, 7, 1, 8, 2, 8], "distortion": 0.5, "num_reserved_ids": 1}
        sample = op[f"{kind}CandidateSampler"](classes, **attrs)
        yield steps(sample, sample)
    yield op.AllCandidateSampler([[1], [2]], num_true=1, num_sampled=3, unique=True)
    yield op.ComputeAccidentalHits(classes, [6, 3, 1], num_true=2)


def cases() -> Cases:
    for group in (optimizers, not_finite, accumulators, samplers):
        yield from group()
