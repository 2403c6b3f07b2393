"""What the command works out about a model: its kind, and the outputs of a graph that declares none."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import text_models as models
from command import FAILURE, CommandTest
from text_models import FLOAT, INT64, STRING, const, node, shape

X = node("x", "Placeholder", dtype=FLOAT, shape=shape()) + const("ten", FLOAT, [], [10])

# Doubles x until it is at least ten.
LOOP = (
    X
    + node("enter", "Enter", "x", T=FLOAT, frame_name='s: "f"')
    + node("limit", "Enter", "ten", T=FLOAT, frame_name='s: "f"', is_constant="b: true")
    + node("merge", "Merge", "enter", "next", T=FLOAT, N="i: 2")
    + node("less", "Less", "merge", "limit", T=FLOAT)
    + node("go_on", "LoopCond", "less")
    + node("switch", "Switch", "merge", "go_on", T=FLOAT)
    + node("twice", "AddV2", "switch:1", "switch:1", T=FLOAT)
    + node("next", "NextIteration", "twice", T=FLOAT)
    + node("exit", "Exit", "switch", T=FLOAT)
    + node("unused_in_body", "Neg", "twice", T=FLOAT)
    + node("unused_in_condition", "Neg", "merge", T=FLOAT)
)


class LikelyOutputs(CommandTest):
    def results(self, graph, *options):
        return self.values(self.write("g.pbtxt", graph), "-i", "x=3", *options)

    def test_not_inside_loops(self):
        self.assertEqual(self.results(LOOP), {"exit": 12})
        unused_exit = node("other", "Exit", "switch", T=FLOAT)
        self.assertEqual(self.results(LOOP + unused_exit + node("y", "Neg", "exit", T=FLOAT)), {"y": -12})

    def test_not_inside_branches(self):
        graph = (
            X
            + node("small", "Less", "x", "ten", T=FLOAT)
            + node("outer", "Switch", "x", "small", T=FLOAT)
            + node("large", "Greater", "outer", "ten", T=FLOAT)
            + node("inner", "Switch", "outer", "large", T=FLOAT)
            + node("inner_end", "Merge", "inner", "inner:1", T=FLOAT, N="i: 2")
            + node("unused", "Neg", "inner_end", T=FLOAT)
            + node("negated", "Neg", "outer:1", T=FLOAT)
            + node("y", "Merge", "inner_end", "negated", T=FLOAT, N="i: 2")
        )
        self.assertEqual(self.results(graph), {"y": -3})

    def test_not_what_serves_checks_and_training(self):
        graph = (
            X
            + node("save_money/y", "Neg", "x", T=FLOAT)
            + node("in_range", "Less", "x", "ten", T=FLOAT)
            + node("check", "Assert", "in_range", "x", T=f"list {{ {FLOAT} }}")
            + node("w", "VariableV2", dtype=FLOAT, shape=shape())
            + node("step", "Square", "x", T=FLOAT)
            + node("update", "ApplyGradientDescent", "w", "ten", "step", T=FLOAT)
            + node("train", "Identity", "save_money/y", "^update", T=FLOAT)
        )
        self.assertEqual(self.results(graph), {"save_money/y": -3})

    def test_every_result_of_the_last_op(self):
        graph = X + node("both", "IdentityN", "x", "ten", T=f"list {{ {FLOAT} {FLOAT} }}")
        self.assertEqual(self.results(graph), {"both": 3, "both:1": 10})


def field(number, value):
    """Of a binary message, for short values."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    data = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(data)]) + data


def quoted(data):
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def signature(name, inputs, outputs):
    entries = "".join(
        f'{role} {{ key: "{tensor}" value {{ name: "{tensor}:0" }} }}'
        for role, tensors in (("inputs", inputs), ("outputs", outputs))
        for tensor in tensors
    )
    return f'signature_def {{ key: "{name}" value {{ {entries} }} }}'


def module_graph(tags, op):
    """y = op(plain, second half of a partitioned variable), and id = the line of `word` in an asset."""
    graph = (
        node("plain", "VariableV2", dtype=FLOAT, shape=shape(2))
        + node("big/part_1", "VarHandleOp", dtype=FLOAT, shape=shape(2), shared_name='s: "big/part_1"')
        + node("half", "ReadVariableOp", "big/part_1", dtype=FLOAT)
        + node("y", op, "plain", "half", T=FLOAT)
        + node("word", "Placeholder", dtype=STRING, shape=shape())
        + node("table", "HashTableV2", key_dtype=STRING, value_dtype=INT64)
        + const("path", STRING, [], ["SAVEDMODEL-ASSET"])
        + node("fill", "InitializeTableFromTextFileV2", "table", "path", key_index="i: -2", value_index="i: -1")
        + const("missing", INT64, [], [-1])
        + node("id", "LookupTableFindV2", "table", "word", "missing", Tin=STRING, Tout=INT64)
    )
    part = field(1, "big/part_1:0") + field(4, field(1, "big") + field(2, 4) + field(3, 2) + field(4, 2))
    asset = field(1, field(1, "path:0")) + field(2, "words.txt")
    return f"""meta_graphs {{ meta_info_def {{ {tags} }} graph_def {{ {graph} }}
      collection_def {{ key: "variables" value {{ bytes_list {{
        value: {quoted(field(1, "plain:0"))} value: {quoted(part)} }} }} }}
      collection_def {{ key: "table_initializer" value {{ node_list {{ value: "fill" }} }} }}
      collection_def {{ key: "saved_model_assets" value {{ any_list {{ value {{
        type_url: "type.googleapis.com/tensorflow.AssetFileDef" value: {quoted(asset)} }} }} }} }}
      {signature("default", [], ["y"])} {signature("ids", ["word"], ["id"])} }}"""


class Kinds(CommandTest):
    def write_module(self):
        self.write("module/tfhub_module.pb", field(1, 3))
        self.write("module/assets/words.txt", "no\nyes\n")
        text = self.write("m.pbtxt", module_graph('tags: "train"', "Mul") + module_graph("", "AddV2"))
        self.runnel("convert", text, "-o", "module/saved_model.pb")
        (self.folder / "module/variables").mkdir()
        saver = (
            const("prefix", STRING, [], ["module/variables/variables"])
            + const("keys", STRING, [2], ["big", "plain"])
            + const("slices", STRING, [2], ["", ""])
            + const("big", FLOAT, [4], [10, 20, 30, 40])
            + const("plain", FLOAT, [2], [1, 2])
            + node("save", "SaveV2", "prefix", "keys", "slices", "big", "plain", dtypes=f"list {{ {FLOAT} {FLOAT} }}")
        )
        self.runnel("run", self.write("saver.pbtxt", saver), "--target", "save")

    def test_hub_module(self):
        self.write_module()
        for path in ("module", "module/saved_model.pb", "module/tfhub_module.pb"):
            self.assertEqual(self.values(path), {"y": [31, 42]})
        self.assertEqual(self.values("module", "--tags", "train"), {"y": [30, 80]})
        self.assertEqual(self.values("module", "-s", "ids", "-i", "yes"), {"id": 1})
        self.assertEqual(self.report("bench", "module", "--runs", "1")["runnel"]["runs"], 1)
        self.runnel("freeze", "module", "-o", "frozen.pb")
        self.assertEqual(self.values("frozen.pb"), {"y": [31, 42]})
        self.refuses(FAILURE, "runnel freeze", "inspect", "module", "--code", "c")
        (self.folder / "module/tfhub_module.pb").unlink()
        report = self.report("inspect", "module")
        self.assertEqual((report["format"], report["tags"]), ("TF-Hub module", []))
        (self.folder / "module/variables/variables.index").unlink()
        self.refuses(FAILURE, "variables/variables", "run", "module")

    def test_meta_graph_without_a_description(self):
        text = self.write("m.pbtxt", f"graph_def {{ {models.identity(FLOAT)} }}")
        self.runnel("convert", text, "-o", "m.pb")
        self.assertEqual(self.values("m.pb", "-i", "2"), {"y": 2})

    def test_the_newest_version_is_suggested(self):
        for version in ("1", "2", "10", "old"):
            self.write(f"served/{version}/saved_model.pbtxt", "")
        self.refuses(FAILURE, "'served/10'", "inspect", "served")

    def test_deep_nesting_is_not_called_damage(self):
        def wrap(number, data):
            return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data

        value = field(3, 1)
        for _ in range(40):
            value = wrap(10, wrap(2, field(1, "key") + wrap(2, value)))
        deep = wrap(1, field(1, "n") + field(2, "NoOp") + wrap(5, field(1, "_deep") + wrap(2, value)))
        self.refuses(FAILURE, "nested over the limit", "inspect", self.write("deep.pb", deep))
