"""Writes tests/ops/FAMILY/answers.txt for the families that are named, or for all."""

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

from . import families
from .cases import SUMS, as_case
from .recorder import record
from .values import restart_seeds

TENSORFLOW = "2.19.1"
TESTS = Path(__file__).resolve().parents[2] / "tests" / "ops"


def line_of(generator: Any) -> int:
    """Where a family's generator last yielded."""
    return line_of(generator.gi_yieldfrom) if generator.gi_yieldfrom else int(generator.gi_frame.f_lineno)


def record_family(name: str) -> bool:
    """Reports every case that cannot be recorded, and then leaves the file as it was."""
    module = importlib.import_module(f"{families.__name__}.{name}")
    blocks = [f"# Recorded from TensorFlow {TENSORFLOW} by `make answers FAMILIES={name}`. Do not edit."]
    complete = True
    restart_seeds()
    cases = module.cases()
    for case in map(as_case, cases):
        try:
            blocks.append("\n".join(record(case, getattr(module, "TOLERANCE", SUMS))))
        except ValueError as error:
            print(f"{module.__file__}:{line_of(cases)}: {error}", file=sys.stderr)
            complete = False
        restart_seeds()
    if complete:
        (TESTS / name).mkdir(exist_ok=True)
        (TESTS / name / "answers.txt").write_text("\n\n".join(blocks) + "\n")
    return complete


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(families.__path__)]
    parser = argparse.ArgumentParser(prog="record_answers", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(known))
    names = parser.parse_args().families or known
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"there is no family {', '.join(unknown)}; choose from {', '.join(known)}")
    if tf.__version__ != TENSORFLOW:
        parser.error(f"the answers are those of TensorFlow {TENSORFLOW}, but this Python has {tf.__version__}")
    results = [record_family(name) for name in names]
    return 0 if all(results) else 1


sys.exit(main())
