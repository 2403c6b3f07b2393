"""Lookup tables and vocabularies."""

from typing import Any

from ..cases import EXACT, Cases, steps
from ..graph import Node, like, op
from ..values import counting, i64, reals

TOLERANCE = EXACT

WORDS = {"key_dtype": "string", "value_dtype": "int64"}


def exported(table: Node, version: str, key: str, value: str) -> list[Node]:
    """The entries by ascending key, since a table has no order."""
    entries = op[f"LookupTableExport{version}"](table, Tkeys=key, Tvalues=value)
    order = op.TopKV2(op.Neg(entries[0]), op.Size(entries[0]))[1]
    return [op.Gather(column, order) for column in entries]


def tables(version: str) -> Cases:
    def of(name: str, *inputs: Any, **attrs: Any) -> Node:
        return op[f"{name}{version}"](*inputs, **attrs)

    table = of("HashTable", **WORDS)
    find, size = of("LookupTableFind", table, [["b", "x"], ["", "b c"]], i64(-1)), of("LookupTableSize", table)
    yield steps(of("InitializeTable", table, ["a", "b", ""], i64([5, -6, 7])), [find, size])
    for text, attrs in (
        ("b c\na\nb\n", {"key_index": -2, "value_index": -1, "offset": 10}),
        ("7,b\n-3,x\n9,b c\n", {"key_index": 1, "value_index": 0, "delimiter": ",", "vocab_size": 2}),
    ):
        yield steps(
            op.WriteFile("words", text), of("InitializeTableFromTextFile", table, "words", **attrs), [find, size]
        )
    numbers = {"key_dtype": "int64", "value_dtype": "float"}
    buckets = {"value_dtype": "float", "value_shape": [2], "initial_num_buckets": 4}
    dense_tables = [(op.MutableDenseHashTableV2(i64(-1), i64(-2), **buckets), (2,))] if version else []
    for table, row in (
        (of("MutableHashTable", **numbers), ()),
        (of("MutableHashTableOfTensors", **numbers, value_shape=[2]), (2,)),
        *dense_tables,
    ):
        dense = "Dense" in table.op
        seen = [of("LookupTableFind", table, i64([9, 4, 3]), reals(*row)), of("LookupTableSize", table)]
        runs: list[Any] = [of("LookupTableInsert", table, i64([3, 9, 3, 20]), reals(4, *row)), seen]
        if version:
            runs += [op.LookupTableRemoveV2(table, i64([9, 1])), seen]
        if dense:
            runs += [of("LookupTableExport", table, Tkeys="int64", Tvalues="float")[0]]
        else:
            runs += [
                exported(table, version, "int64", "float"),
                of("LookupTableImport", table, i64([4]), reals(1, *row)),
                seen,
            ]
        yield steps(*runs)


def cases() -> Cases:
    yield from tables("")
    yield from tables("V2")
    # TensorFlow's kernel asks the first version of the dense table for an input that only the second has.
    table = like(op.MutableDenseHashTable("", value_dtype="int64"), op.MutableHashTable(**WORDS))
    seen = [op.LookupTableFind(table, ["b", "c"], i64(-1)), op.LookupTableSize(table)]
    yield steps(op.LookupTableInsert(table, ["a", "b"], i64([5, 6])), seen)
    # An anonymous table lasts for one run.
    for table, values, default in (
        (op.AnonymousHashTable(**WORDS), [5, 6], -1),
        (op.AnonymousMutableHashTable(**WORDS), [5, 6], -1),
        (op.AnonymousMutableHashTableOfTensors(**WORDS, value_shape=[2]), [[5, 6], [7, 8]], [-1, -2]),
        (op.AnonymousMutableDenseHashTable("", "$", value_dtype="int64", initial_num_buckets=8), [5, 6], -1),
    ):
        mutable = "Mutable" in table.op
        fill = (op.LookupTableInsertV2 if mutable else op.InitializeTableV2)(table, ["a", "b"], i64(values))
        yield steps(op.LookupTableFindV2(table, ["b", "c"], i64(default), after=[fill]), op.LookupTableSizeV2(table))
    files = [op.WriteFile("new", "q\nc\nx\na\nd\n"), op.WriteFile("old", "a\nb\nc\nd\n")]
    yield steps(files, op.GenerateVocabRemapping("new", "old", new_vocab_offset=1, num_new_vocab=4, old_vocab_size=3))
    save = op.SaveV2("./saved", ["m"], [""], [counting(3, 2, dtype="float32")])
    load = op.LoadAndRemapMatrix("./saved", "m", [2, -1, 0], [1, -1], [-1, -2, -3, -4], num_rows=3, num_cols=2)
    yield steps(save, load)
