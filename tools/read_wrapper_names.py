"""Rewrites src/api/cc/op_wrappers.txt from the names in an installed TensorFlow's C++ headers.

PYTHONPATH=cmake/generate python tools/read_wrapper_names.py path/to/include/tensorflow/cc/ops
"""

import re
import sys
from pathlib import Path

from signatures import Op, read_table
from wrapper_names import NAMES, Wrapper, identifier, optional_attrs, required_attrs

HEADER = """\
# The classes that TensorFlow's C++ API has for ops, written by tools/read_wrapper_names.py. A line is
#   header Class [op:TheOp] [alias:OtherName] [attribute or output=its name in C++]...
"""
# Classes whose op is not found by adding a version to their name.
RENAMED = {
    "AdjustContrast": "AdjustContrastv2",
    "BroadcastDynamicShape": "BroadcastArgs",
    "Multiply": "Mul",
    "Negate": "Neg",
    "RandomNormal": "RandomStandardNormal",
    "SetDiff1D": "ListDiff",
    "Stack": "Pack",
    "Subtract": "Sub",
    "Unstack": "Unpack",
    "Where3": "Select",
}
CLASS = re.compile(r"^class (\w+) \{\n(.*?)^\};", re.MULTILINE | re.DOTALL)


def describe(header: str, name: str, body: str, op: Op) -> Wrapper | None:
    """Returns None unless the class has the members that a wrapper of this op would."""
    declarations = re.findall(rf"  {name}\((.*?)\);", body, re.DOTALL)[0].split(",")[1:]
    parameters = [text.split()[-1] for text in declarations]
    attrs = re.findall(r"^    \S.* (\w+)_ = ", body, re.MULTILINE)
    outputs = re.findall(r"^  ::tensorflow::Output(?:List)? (\w+);", body, re.MULTILINE)
    ours = [arg.name for arg in op.inputs] + [attr.name for attr in required_attrs(op)]
    if (len(parameters), len(attrs), len(outputs)) != (len(ours), len(optional_attrs(op)), len(op.outputs)):
        return None
    if any(("InputList" in text) != op.is_list(arg) for text, arg in zip(declarations, op.inputs, strict=False)):
        return None
    if parameters != ours and sorted(parameters) == sorted(ours):
        raise ValueError(f"{name} reorders its arguments, which the table cannot say")
    renames = {attr.name: new for attr, new in zip(optional_attrs(op), attrs, strict=True) if attr.name != new}
    renames |= {arg.name: new for arg, new in zip(op.outputs, outputs, strict=True) if identifier(arg.name) != new}
    return Wrapper(header, name, op.name, [], renames)


def main() -> None:
    ops = {op.name: op for op in read_table()}
    texts = {path.stem: re.sub(r" *//.*", "", path.read_text()) for path in sorted(Path(sys.argv[1]).glob("*.h"))}
    classes = {name: (header, body) for header, text in texts.items() for name, body in CLASS.findall(text)}
    lines = []
    for name, (header, body) in classes.items():
        # A class stands for the latest version of its op that has no class of its own.
        versions = [f"{name}V{version}" for version in (5, 4, 3, 2) if f"{name}V{version}" not in classes]
        candidates = [RENAMED[name]] if name in RENAMED else [*versions, name]
        wrapper = next(filter(None, (describe(header, name, body, ops[op]) for op in candidates if op in ops)), None)
        if wrapper is None:
            raise ValueError(f"no op matches the class {name}")
        wrapper.aliases = re.findall(rf"^typedef {name} (\w+);", texts[header], re.MULTILINE)
        lines.append(f"{wrapper}\n")
    NAMES.write_text(HEADER + "".join(lines))


if __name__ == "__main__":
    main()
