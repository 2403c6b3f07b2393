"""Runs a case on TensorFlow, op by op, and gives its lines with the answers."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .cases import Case, Step, Tolerance
from .protos import Graph, function_def
from .text import message_text, node_text, tensor_text
from .values import typed

_CONFIG = tf.compat.v1.ConfigProto(
    intra_op_parallelism_threads=1,
    inter_op_parallelism_threads=2,
    operation_timeout_in_ms=10_000,
    graph_options={"optimizer_options": {"opt_level": "L0"}, "rewrite_options": {"disable_meta_optimizer": True}},
)


@contextlib.contextmanager
def _session(imported: Any) -> Iterator[Any]:
    """A new session, in an empty working folder for the files that ops write."""
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, tf.compat.v1.Session(graph=imported, config=_CONFIG) as session:
        os.chdir(folder)
        try:
            yield session
        finally:
            os.chdir(before)


class _Runner:
    def __init__(self, graph: Graph, with_shapes: bool) -> None:
        self.graph = graph
        self.imported = tf.Graph()
        with self.imported.as_default():
            tf.import_graph_def(graph.for_tensorflow(with_shapes), name="")

    def _tensor(self, name: str) -> Any:
        return self.imported.get_tensor_by_name(name if ":" in name else f"{name}:0")

    def answer(self, session: Any, handles: dict[str, Any], step: Step) -> list[str]:
        """The lines of a step. An error is an answer too, with its message as a comment if it was not expected."""
        graph = self.graph
        compared = [graph.tensor_name(output) for output in step.compared]
        kept = {graph.tensor_name(output): graph.names[node] for output, node in step.kept}
        targets = [graph.names[target] for target in step.targets]
        feeds = {graph.names[node]: graph.tensor_name(value) for node, value in step.feeds}
        lines = [" ".join(["run", *compared, *kept, *(f"^{name}" for name in targets)])]
        lines += [f"  feed {node} {source}" for node, source in feeds.items()]
        lines += [f"  keep {handle} {node}" for handle, node in kept.items()]
        values = graph.inputs | handles | {node: graph.inputs[source] for node, source in feeds.items()}
        fetches = [self._tensor(name) for name in [*compared, *kept]]
        try:
            results = session.run(fetches + targets, {self._tensor(name): x for name, x in values.items()})
        except tf.errors.OpError as error:
            cause = "" if step.must_fail else " # " + " ".join(error.message.rpartition("Node: ")[2].split())
            return [*lines, f"  fails {error.error_code} {type(error).__name__}{cause}"]
        for name, fetch, result in zip(compared, fetches, results, strict=False):
            array = (
                typed(fetch.dtype.base_dtype.name, result)
                if fetch.dtype.is_quantized or isinstance(result, bytes)
                else np.asarray(result)
            )
            lines.append(f"  want {name} {tensor_text(array)}")
        for node, result in zip(kept.values(), results[len(compared) :], strict=False):
            handles[node] = result.handle if self._tensor(node).dtype == tf.string else result
        return lines

    def answers(self, steps: Sequence[Step]) -> list[list[str]]:
        with _session(self.imported) as session:
            handles: dict[str, Any] = {}
            return [self.answer(session, handles, step) for step in steps]

    def repeats(self, steps: Sequence[Step], answers: Sequence[list[str]]) -> bool:
        # Stopping at the first difference avoids waiting on a queue that was never filled.
        with _session(self.imported) as session:
            handles: dict[str, Any] = {}
            return all(self.answer(session, handles, step) == lines for step, lines in zip(steps, answers, strict=True))


def _checked_answers(runner: _Runner, setup: list[Step], steps: list[Step]) -> list[list[str]]:
    """Refuses a case that would not tell a right kernel from a wrong one."""
    steps = setup + steps
    answers = runner.answers(steps)
    for step, lines in zip(steps, answers, strict=True):
        if lines[-1].startswith("  fails") != step.must_fail:
            raise ValueError(f"{lines[0]}: {'it does not fail' if step.must_fail else lines[-1]}")
    if not runner.repeats(steps, answers):
        raise ValueError("its answers differ from one session to the next")
    for at, step in enumerate(steps):
        is_effect = at >= len(setup) and not step.compared and not step.must_fail
        if is_effect and runner.repeats(steps[:at] + steps[at + 1 :], answers[:at] + answers[at + 1 :]):
            raise ValueError(f"no later step shows the effect of step {at - len(setup) + 1}")
    return answers


def record(case: Case, tolerance: Tolerance) -> list[str]:
    roots = [node for step in case.steps for node in step.roots()]
    graph = Graph(roots)
    nodes = graph.node_defs()
    for step in case.steps:
        for _, value in step.feeds:
            graph.tensor_name(value)
    tolerance = case.tolerance or tolerance
    lines = [f"case {roots[0].op} {graph.producer()} {tolerance.ulps} {tolerance.floor}"]
    lines += [f"# {node.op} is answered by {node.stand_in.op}." for node in graph.names if node.stand_in]
    lines += [f"function {message_text(function_def(function))}" for function in graph.functions.values()]
    lines += [f"input {name} {tensor_text(value)}" for name, value in graph.inputs.items()]
    lines += [f"node {node_text(node)}" for node in reversed(nodes)]

    initializers = [node.initializer for node in graph.names if node.initializer]
    setup = [Step(targets=initializers)] if initializers else []
    # With shapes, a run that must fail could fail the import instead.
    runner = _Runner(graph, with_shapes=not any(step.must_fail for step in case.steps))
    return lines + [line for answer in _checked_answers(runner, setup, case.steps) for line in answer]
