"""A case is runs of one session, in order. A family yields cases, or nodes whose outputs are all compared."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .graph import Node, Output, as_input
from .values import Array


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """A float may be off by `ulps` times its type's epsilon times the larger of its size and `floor`.

    The floor stands for the size of the terms of a sum. Without one, zeros must have the right sign.
    """

    ulps: int
    floor: float


EXACT = Tolerance(0, 0)
ELEMENTWISE = Tolerance(8, 0)
SUMS = Tolerance(16, 1)


@dataclasses.dataclass
class Step:
    compared: Sequence[Output] = ()
    # Tensor handles, which are opaque, each with the placeholder that later steps feed it to.
    kept: Sequence[tuple[Output, Node]] = ()
    targets: Sequence[Node] = ()
    feeds: Sequence[tuple[Node, Output | Array]] = ()
    must_fail: bool = False

    def roots(self) -> list[Node]:
        kept = [node for handle, placeholder in self.kept for node in (handle.node, placeholder)]
        return [*(output.node for output in self.compared), *kept, *self.targets]


@dataclasses.dataclass
class Case:
    steps: list[Step]
    tolerance: Tolerance | None = None


Fetches = Node | Output | Iterable[Node | Output]
Cases = Iterator[Case | Step | Fetches]


def as_step(what: Step | Fetches) -> Step:
    if isinstance(what, Step):
        return what
    items = [what] if isinstance(what, Node | Output) else list(what)
    return Step(
        compared=[output for item in items for output in (item if isinstance(item, Node) else [item])],
        targets=[item for item in items if isinstance(item, Node) and not item.types],
    )


def steps(*runs: Step | Fetches) -> Case:
    return Case([as_step(run) for run in runs])


def as_case(what: Case | Step | Fetches) -> Case:
    return what if isinstance(what, Case) else steps(what)


def fails(what: Fetches) -> Step:
    """The answer is the code of the error."""
    return dataclasses.replace(as_step(what), must_fail=True)


def feeding(node: Node, value: Any, what: Fetches) -> Step:
    return dataclasses.replace(as_step(what), feeds=[(node, as_input(value))])


def keep(handle: Node, placeholder: Node) -> Step:
    return Step(kept=[(handle[0], placeholder)])


def within(tolerance: Tolerance, what: Case | Step | Fetches) -> Case:
    return Case(as_case(what).steps, tolerance)
