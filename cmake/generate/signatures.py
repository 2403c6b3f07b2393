"""Reads and writes the table of op signatures, whose first lines describe its format."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TABLE = ROOT / "src/graph/op_signatures.txt"
TEXT_TABLE = ROOT / "src/graph/text_op_signatures.txt"

# From "float" to the number of DT_FLOAT.
DATA_TYPES = {
    name.lower(): int(number)
    for name, number in re.findall(r"DT_(\w+) = (\d+)", (ROOT / "include/runnel/data_type.h").read_text())
}
# From a flag of the table to the number of its field in OpDef.
FLAGS = {
    "is_aggregate": 16,
    "is_stateful": 17,
    "is_commutative": 18,
    "allows_uninitialized_input": 19,
    "is_distributed_communication": 21,
}


@dataclass
class Arg:
    name: str
    type: str  # A data type, or the name of a type or list(type) attribute.
    count: str = ""  # The attribute that says how many tensors there are.
    is_ref: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {'ref ' * self.is_ref}{self.count + ' * ' if self.count else ''}{self.type}"

    @staticmethod
    def parse(text: str) -> Arg:
        name, ref, count, type_ = _groups(r"(\w+): (ref )?(?:(\w+) \* )?(\w+)", text)
        return Arg(name, type_, count, bool(ref))


@dataclass
class Attr:
    name: str
    type: str
    minimum: int | None = None
    allowed: list[str] | None = None
    default: Any = None

    @property
    def is_list(self) -> bool:
        return self.type.startswith("list(")

    @property
    def kind(self) -> str:
        return self.type[5:-1] if self.is_list else self.type

    def __str__(self) -> str:
        text = f"{self.name}: {self.type}"
        if self.minimum is not None:
            text += f" >= {self.minimum}"
        if self.allowed is not None:
            text += " {" + " ".join(value or '""' for value in self.allowed) + "}"
        return text if self.default is None else f"{text} = {json.dumps(self.default)}"

    @staticmethod
    def parse(text: str) -> Attr:
        name, type_, minimum, allowed, default = _groups(r"(\w+): (\S+)(?: >= (\S+))?( \{[^}]*\})?(?: = (.+))?", text)
        values = [value.strip('"') for value in allowed[2:-1].split()] if allowed else None
        return Attr(name, type_, int(minimum) if minimum else None, values, json.loads(default or "null"))


@dataclass
class Op:
    name: str
    inputs: list[Arg]
    outputs: list[Arg]
    attrs: list[Attr]
    flags: list[str] = field(default_factory=list)
    removed_in: int | None = None  # The first GraphDef version that may not use the op.

    def attr(self, name: str) -> Attr | None:
        return next((attr for attr in self.attrs if attr.name == name), None)

    def is_list(self, arg: Arg) -> bool:
        attr = self.attr(arg.type)
        return bool(arg.count) or (attr is not None and attr.is_list)

    def __str__(self) -> str:
        flags = self.flags + ([] if self.removed_in is None else [f"removed_in={self.removed_in}"])
        call = f"{self.name}({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})"
        return " | ".join([call, "; ".join(map(str, self.attrs)), " ".join(flags)]).rstrip(" |")

    @staticmethod
    def parse(line: str) -> Op:
        call, attrs, flags = [*line.split(" | "), "", ""][:3]
        name, inputs, outputs = _groups(r"([\w>]+)\((.*)\) -> \((.*)\)", call)
        removed = re.search(r"removed_in=(\d+)", flags)
        return Op(
            name,
            [Arg.parse(text) for text in inputs.split(", ") if text],
            [Arg.parse(text) for text in outputs.split(", ") if text],
            [Attr.parse(text) for text in attrs.split("; ") if text],
            [flag for flag in flags.split() if flag in FLAGS],
            int(removed[1]) if removed else None,
        )


def _groups(pattern: str, text: str) -> tuple[str, ...]:
    match = re.fullmatch(pattern, text)
    if match is None:
        raise ValueError(f"{TABLE}: cannot read '{text}'")
    return match.groups("")


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a table without its comments."""
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


def read_table(paths: tuple[Path, ...] = (TABLE,)) -> list[Op]:
    return sorted((Op.parse(line) for path in paths for line in read_lines(path)), key=lambda op: op.name)
