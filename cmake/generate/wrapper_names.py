"""Reads and writes the table of C++ names for ops, whose first lines describe its format."""

from __future__ import annotations

from dataclasses import dataclass, field

from signatures import ROOT, Attr, Op

NAMES = ROOT / "src/api/cc/op_wrappers.txt"
# The keywords of C++ among the names in the signatures.
KEYWORDS = {"template"}


@dataclass
class Wrapper:
    header: str
    name: str
    op: str
    aliases: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        words = [self.header, self.name] + [f"op:{self.op}"] * (self.op != self.name)
        words += [f"alias:{alias}" for alias in self.aliases]
        return " ".join(words + [f"{old}={new}" for old, new in self.renames.items()])

    @staticmethod
    def parse(line: str) -> Wrapper:
        header, name, *words = line.split()
        op = next((word.removeprefix("op:") for word in words if word.startswith("op:")), name)
        aliases = [word.removeprefix("alias:") for word in words if word.startswith("alias:")]
        return Wrapper(header, name, op, aliases, dict(word.split("=") for word in words if "=" in word))


def identifier(name: str) -> str:
    return name + "_" * (name in KEYWORDS)


def given_attrs(op: Op) -> list[Attr]:
    """Returns the attributes that do not follow from the inputs."""
    inferred = {name for arg in op.inputs for name in (arg.type, arg.count)}
    return [attr for attr in op.attrs if attr.name not in inferred]


def required_attrs(op: Op) -> list[Attr]:
    return [attr for attr in given_attrs(op) if attr.default is None]


def optional_attrs(op: Op) -> list[Attr]:
    return [attr for attr in given_attrs(op) if attr.default is not None]
