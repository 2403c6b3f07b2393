"""Edits the code that protoc has written for Runnel's messages: adapt_protos.py FOLDER.

That code changes with every message, so no patch file can hold the edits. Their results are checked instead.
"""

import re
import sys
from pathlib import Path

CLASS = re.compile(r"^class RUNNEL_API .*?^};", re.MULTILINE | re.DOTALL)
# Within a class, a function that is declared without a body and is no template.
METHOD = re.compile(
    r"(?<!>\n)^  (?!using|friend|typedef|template|private:|protected:|public:)([A-Za-z~:\[][^;{}=]*\([^;{}]*;)$",
    re.MULTILINE,
)
# The same outside a class, and variables.
EXPORTED = re.compile(r"^(\[\[nodiscard\]\] )?RUNNEL_API (?!.*descriptor_table_)", re.MULTILINE)
# In later releases of protobuf, the code of a message that contains one of these refers to its table for parsing.
TABLE = re.compile(r"(?<=\s_table_);")
# A specialisation cannot be tagged, and protobuf's general template does the same.
SPECIALISATION = re.compile(r"^template<>[^;{]*CreateMaybeMessage<[^;{]*(;|\{[^}]*\})\n", re.MULTILINE)
# A oneof names its member before allocating it, and would free a stray pointer if that threw.
EARLY_CLAIM = re.compile(r"( *set_has_\w+\(\);\n)([^;]*\b(?:CreateMaybeMessage|DefaultConstruct)<[^;]*;\n)")
# What must not remain in a header.
MISSED = re.compile(
    r"^namespace runnel\b|\benum DataType\b[^;]*\{|\bset_has_\w+\(\);[^}]*(CreateMaybeMessage|DefaultConstruct)<",
    re.MULTILINE,
)


def adapt_source(text: str) -> str:
    """Moves the classes into TensorFlow's namespace. Their package stays Runnel's own."""
    return SPECIALISATION.sub("", text).replace("\nnamespace runnel {", "\nnamespace tensorflow {")


def adapt_header(text: str) -> str:
    """Also tags what the library defines, as runnel/export.h explains, and takes DataType from its own header."""
    text = re.sub(r"enum DataType : int \{[^}]*\};", "", adapt_source(text))
    text = CLASS.sub(lambda found: METHOD.sub(r'  [[gnu::abi_tag("runnel")]] \1', found[0]), text)
    text = TABLE.sub(' [[gnu::abi_tag("runnel")]];', text)
    text = EXPORTED.sub(r"\1RUNNEL_TAGGED ", text)
    return '#include "runnel/data_type.h"\n' + EARLY_CLAIM.sub(r"\2\1", text)


def main() -> None:
    for header in Path(sys.argv[1]).glob("*.pb.h"):
        text, source = header.read_text(), header.with_suffix(".cc")
        if "runnel/data_type.h" not in text:
            text = adapt_header(text)
            if missed := MISSED.search(text):
                sys.exit(f"{header} has {missed[0]!r} in an unknown form. Adapt {__file__} to this protoc.")
            source.write_text(adapt_source(source.read_text()))
            header.write_text(text)


if __name__ == "__main__":
    main()
