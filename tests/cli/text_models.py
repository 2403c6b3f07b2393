"""Small models in TensorFlow's text format, and .npy files, for the tests of the command."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import json
import struct

FLOAT, INT32, INT64, STRING = (f"type: DT_{name}" for name in ("FLOAT", "INT32", "INT64", "STRING"))


def node(name, op, *inputs, field="node", **attrs):
    parts = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{tensor}"' for tensor in inputs)]
    parts += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"{field} {{ {' '.join(parts)} }}\n"


def dims(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def shape(*sizes):
    return f"shape {{ {dims(*sizes)} }}"


def const(name, dtype, sizes, values, field="node"):
    kind = {FLOAT: "float", INT32: "int", INT64: "int64", STRING: "string"}[dtype]
    listed = " ".join(f"{kind}_val: {json.dumps(value)}" for value in values)
    tensor = f"tensor {{ d{dtype} tensor_shape {{ {dims(*sizes)} }} {listed} }}"
    return node(name, "Const", field=field, dtype=dtype, value=tensor)


def identity(dtype, *sizes):
    return node("x", "Placeholder", dtype=dtype, shape=shape(*sizes)) + node("y", "Identity", "x", T=dtype)


def saved_model(graph, inputs, outputs):
    """`inputs` and `outputs` go from a key, as text format spells it, to a tensor and its type."""
    signature = "".join(
        f'{role} {{ key: "{key}" value {{ name: "{tensor}" d{dtype} }} }}'
        for role, tensors in (("inputs", inputs), ("outputs", outputs))
        for key, (tensor, dtype) in tensors.items()
    )
    return f"""meta_graphs {{ meta_info_def {{ tags: "serve" }} graph_def {{ {graph} }}
        signature_def {{ key: "serving_default" value {{ {signature} }} }} }}"""


def npy(descr, sizes, data, fortran=False):
    header = f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {tuple(sizes)}, }}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


# y = table[ids], on a GPU.
GATHER = (
    node("ids", "Placeholder", dtype=INT32, shape=shape(-1))
    + const("table", FLOAT, [3, 2], [0, 1, 10, 11, 20, 21])
    + node("y", "Gather", "table", "ids", Tparams=FLOAT, Tindices=INT32).replace("op:", 'device: "/gpu:0" op:')
)

# y = the feature "age" of each tf.Example.
EXAMPLES = (
    node("examples", "Placeholder", dtype=STRING, shape=shape(-1))
    + const("none", STRING, [0], [])
    + const("keys", STRING, [1], ["age"])
    + const("required", FLOAT, [0], [])
    + node(
        *("y", "ParseExampleV2", "examples", "none", "none", "keys", "none", "required"),
        Tdense=f"list {{ {FLOAT} }}",
        dense_shapes=f"list {{ {shape()} }}",
        num_sparse="i: 0",
        **dict.fromkeys(("sparse_types", "ragged_value_types", "ragged_split_types"), "list {}"),
    )
)

_ARGUMENTS = 'input_arg { name: "x" type: DT_FLOAT } input_arg { name: "w" type: DT_RESOURCE }'
_READ = node("read", "ReadVariableOp", "w", field="node_def", dtype=FLOAT)

# After `init`: y = x, multiplied by the variable w = 3 until it is at least 100, and id = a table's entry for `word`.
STATEFUL = (
    node("x", "Placeholder", dtype=FLOAT, shape=shape())
    + node("w", "VarHandleOp", dtype=FLOAT, shape=shape(), shared_name='s: "w"')
    + const("three", FLOAT, [], [3])
    + node("set", "AssignVariableOp", "w", "three", dtype=FLOAT)
    + node(
        *("loop", "While", "x", "w"),
        T=f"list {{ {FLOAT} type: DT_RESOURCE }}",
        cond='func { name: "small" }',
        body='func { name: "grow" }',
    )
    + node("y", "Identity", "loop", T=FLOAT)
    + node("word", "Placeholder", dtype=STRING, shape=shape())
    + node("table", "HashTableV2", key_dtype=STRING, value_dtype=INT64)
    + const("words", STRING, [2], ["no", "yes"])
    + const("numbers", INT64, [2], [4, 5])
    + const("missing", INT64, [], [-1])
    + node("fill", "LookupTableImportV2", "table", "words", "numbers", Tin=STRING, Tout=INT64)
    + node("id", "LookupTableFindV2", "table", "word", "missing", Tin=STRING, Tout=INT64)
    + node("init", "NoOp", "^set", "^fill")
    + node("after_set", "Identity", "three", "^set", T=FLOAT)
    + f"""library {{
      function {{ signature {{ name: "small" {_ARGUMENTS} output_arg {{ name: "less" type: DT_BOOL }} }}
        {const("limit", FLOAT, [], [100], field="node_def")}
        {node("compare", "Less", "x", "limit:output:0", field="node_def", T=FLOAT)}
        ret {{ key: "less" value: "compare:z:0" }} }}
      function {{ signature {{ name: "grow" {_ARGUMENTS} is_stateful: true
          output_arg {{ name: "next" type: DT_FLOAT }} output_arg {{ name: "same" type: DT_RESOURCE }} }}
        {_READ} {node("times", "Mul", "x", "read:value:0", field="node_def", T=FLOAT)}
        ret {{ key: "next" value: "times:z:0" }} ret {{ key: "same" value: "w" }} }} }}"""
)
