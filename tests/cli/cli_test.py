"""Tests the runnel command as a user would call it: cli_test.py RUNNEL CC CXX FLAG... -- CXX_FLAG..."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import json
import struct
import subprocess
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

import text_models as models
from command import FAILURE, MISUSE, RUNNEL, CommandTest
from text_models import FLOAT, INT32, INT64, STRING

SEPARATOR = sys.argv.index("--")
CC, CXX, *FLAGS = sys.argv[2:SEPARATOR]
CXX_FLAGS = sys.argv[SEPARATOR + 1 :]
DEMO = Path(__file__).resolve().parents[2] / "examples/demo_model"
SAMPLE = DEMO / "sample.png"
TIMES = "\N{MULTIPLICATION SIGN}"


class Inspect(CommandTest):
    def test_saved_model_by_folder_or_file(self):
        for path in (DEMO, DEMO / "saved_model.pb"):
            report = self.report("inspect", path)
            self.assertEqual((report["format"], report["tags"]), ("SavedModel", ["serve"]))
            [image] = report["signatures"]["serving_default"]["inputs"]
            self.assertEqual((image["name"], image["dtype"], image["shape"]), ("image", "float32", [-1, 32, 32, 1]))
            self.assertEqual(report["unsupported_ops"], [])

    def test_op_library_is_looked_for_in_this_folder(self):
        self.write("ops.so", "no library")
        self.refuses(FAILURE, "cannot load './ops.so'", "inspect", DEMO, "--op-library", "ops.so")

    def test_checkpoint_by_any_of_its_names(self):
        variables = self.report("inspect", DEMO)["variables"]
        self.assertIn([3, 3, 1, 8], [variable["shape"] for variable in variables])
        for name in ("", "variables", "variables.index", "variables.data-00000-of-00001"):
            report = self.report("inspect", DEMO / "variables" / name)
            self.assertEqual((report["format"], report["variables"]), ("checkpoint", variables))

    def test_graph_that_cannot_run(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, -1, 2) + models.node("z", "Mystery", "y"))
        report = self.report("inspect", graph)
        self.assertEqual(report["unsupported_ops"], ["Mystery"])
        self.assertEqual(report["likely_signature"]["inputs"][0]["shape"], [-1, 2])
        self.assertEqual(report["likely_signature"]["outputs"][0]["name"], "z")
        self.refuses(FAILURE, "Mystery", "run", graph, "-i", "[1, 2]")

    def test_what_is_no_model(self):
        for command in (["inspect"], ["run"], ["bench"], ["draw", "-o", "g.svg"], ["freeze", "-o", "g.pb"]):
            self.refuses(FAILURE, "no file or folder", *command, "nowhere")
        self.refuses(FAILURE, "empty", "inspect", self.write("empty.pb", ""))
        self.refuses(FAILURE, "Keras", "inspect", self.write("m.h5", b"\x89HDF\r\n\x1a\n"))
        self.refuses(
            FAILURE, "truncated", "inspect", self.write("cut.pb", (DEMO / "saved_model.pb").read_bytes()[:999])
        )

    def compile_and_run(self, language, *arguments):
        source = self.write(f"main.{language}", self.runnel("inspect", *arguments, "--code", language).stdout)
        compiler = [CC, "-std=c11"] if language == "c" else [CXX, "-std=c++17"]
        libraries = ["-ltensorflow"] if language == "c" else ["-ltensorflow", *CXX_FLAGS]
        program = self.folder / "main"
        subprocess.run(
            [*compiler, "-Wall", "-Werror", source, "-o", program, *filter(None, FLAGS), *libraries], check=True
        )
        return subprocess.run([program], cwd=self.folder, capture_output=True, text=True, check=True).stdout

    def test_programs_compile_and_run(self):
        self.assertIn("probabilities: shape [1, 4], first value 0.", self.compile_and_run("c", DEMO))
        self.assertIn("shape: [1,4]", self.compile_and_run("cc", DEMO))
        self.runnel("convert", self.write("g.pbtxt", models.STATEFUL), "-o", "g.pb")
        self.assertEqual(
            self.compile_and_run("c", "g.pb", "--init", "init", "--fetch", "three"), "three: shape [], first value 3\n"
        )

    def test_names_stay_text(self):
        name = '"\\N</b>&]]>*/??/%s\x1b[2J\n'
        key = "".join(f"\\{ord(c):03o}" for c in name)
        text = models.saved_model(models.identity(FLOAT), {key: ("x:0", FLOAT)}, {key: ("y:0", FLOAT)})
        model = self.write("m/saved_model.pbtxt", text).parent
        self.assertIn("\\x1b[2J\\n", self.runnel("inspect", model).stdout)
        self.assertEqual(self.values(model, "-i", "2"), {name: 2})
        self.assertEqual(self.compile_and_run("c", model), f"{name}: shape [], first value 0\n")
        self.runnel("draw", model, "-o", "m.svg")
        self.assertIn(
            '"\\N</b>&]]>*/??/%s\\x1b[2J\\n', "".join(ElementTree.parse(self.folder / "m.svg").getroot().itertext())
        )


class Run(CommandTest):
    def test_literals(self):
        graph = self.write("g.pbtxt", models.GATHER)
        for argument in ("ids=[2,0]", "ids:0=[2, 0.0]", "[2,0]"):
            self.assertEqual(self.values(graph, "--input", argument), {"y": [[20, 21], [0, 1]]})
        self.assertEqual(self.runnel("run", graph, "-i", "1").stdout, "y: float32 [1, 2]\n  [[10, 11]]\n")

    def test_values_survive(self):
        for dtype, values in (
            (INT64, [2**63 - 1, -(2**63)]),
            (FLOAT, [0.1, "NaN", "-Infinity"]),
            (STRING, ["é\x1b", {"b64": "/wA="}]),
        ):
            self.assertEqual(
                self.values(self.write("g.pbtxt", models.identity(dtype, -1)), "-i", json.dumps(values)), {"y": values}
            )

    def test_json_as_python_writes_it(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, -1))
        self.assertEqual(self.values(graph, "-i", "[NaN, -Infinity]"), {"y": ["NaN", "-Infinity"]})
        graph = self.write("g.pbtxt", models.identity(STRING, -1))
        self.assertEqual(self.values(graph, "-i", '["\\"NaN"]'), {"y": ['"NaN']})

    def test_rows_replace_what_is_given_for_all(self):
        rows = self.write("rows.jsonl", '{"x": 2}\n{"x": 50, "word": "no"}\n')
        done = self.runnel(
            "run", self.write("g.pbtxt", models.STATEFUL), "--init", "init", "-i", "word=yes", "--rows", rows
        )
        self.assertEqual(done.stdout, '{"id": 5, "y": 162}\n{"id": 4, "y": 150}\n')

    def test_mistakes_are_explained(self):
        graph = self.write("g.pbtxt", models.GATHER)
        self.refuses(MISUSE, "did you mean 'ids'?", "run", graph, "-i", "isd=1")
        self.refuses(MISUSE, "did you mean 'run'?", "rnu", graph)
        self.refuses(MISUSE, "did you mean '--input'?", "run", graph, "--inptu", "1")
        self.refuses(MISUSE, "did you mean 'serving_default'?", "run", DEMO, "-s", "serving-default")
        for value in ("[[1]]", "1.5", "3000000000", '"one"', "[1,", "[1, [2]]", "[" * 9999 + "]" * 9999):
            self.refuses(MISUSE, "'ids' wants int32 [?]", "run", graph, "-i", value)
        self.refuses(MISUSE, "--input ids=VALUE", "run", graph)
        self.refuses(FAILURE, "no file 'x.npy'", "run", graph, "-i", "x.npy")

    def test_npy_in_any_order(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, 2, 3))
        for order in "<>":
            for code, descr in (("f", "f4"), ("d", "f8"), ("e", "f2"), ("q", "i8")):
                for fortran, numbers in ((False, (1, 2, 3, 4, 5, 6)), (True, (1, 4, 2, 5, 3, 6))):
                    data = models.npy(order + descr, (2, 3), struct.pack(f"{order}6{code}", *numbers), fortran)
                    self.assertEqual(self.values(graph, "-i", self.write("x.npy", data)), {"y": [[1, 2, 3], [4, 5, 6]]})
        for damaged in (data[:-1], data[:20], models.npy("<f4", (2**40, 2**10), b"")):
            self.refuses(FAILURE, "truncated", "run", graph, "-i", self.write("x.npy", damaged))
        words = self.write("w.npy", models.npy(">U2", (2,), "é\0no".encode("utf-32-be")))
        self.assertEqual(
            self.values(self.write("s.pbtxt", models.identity(STRING, -1)), "-i", words), {"y": ["é", "no"]}
        )

    def test_npy_cannot_hold_a_last_zero_byte(self):
        graph = self.write("s.pbtxt", models.identity(STRING, -1))
        self.refuses(FAILURE, "zero byte", "run", graph, "-i", '["a\\u0000"]', "-o", "y.npy")
        self.assertFalse((self.folder / "y.npy").exists())

    def test_outputs_go_to_files_but_not_over_inputs(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, 1, -1, -1, 1))
        pixels = self.values(graph, "-i", SAMPLE)
        for name in ("y.npy", "y.png"):
            self.runnel("run", graph, "-i", SAMPLE, "--scale", "1/255" if name == "y.png" else "1", "-o", name)
            self.assertEqual(self.values(graph, "-i", name), pixels)
            self.refuses(MISUSE, "one of the inputs", "run", graph, "-i", name, "-o", f"./{name}")
        self.assertEqual(
            self.report("run", graph, "-i", SAMPLE, "--resize", "8x4")["outputs"]["y"]["shape"], [1, 4, 8, 1]
        )

    def test_labels_as_windows_saves_them(self):
        labels = self.write("labels.txt", "\ufeffcircle\r\nsquare\r\ntriangle\r\ncross\r\n\r\n")
        [top] = self.report("run", DEMO, "-i", SAMPLE, "--top", "4", "--labels", labels)["outputs"]["probabilities"][
            "top"
        ]
        self.assertEqual(top[0]["label"], "triangle")
        self.assertEqual({entry["label"] for entry in top}, {"circle", "square", "triangle", "cross"})
        self.refuses(MISUSE, "has 1 label", "run", DEMO, "-i", SAMPLE, "--labels", self.write("one.txt", "circle"))

    def test_examples(self):
        graph = self.write("g.pbtxt", models.EXAMPLES)
        self.assertEqual(self.values(graph, "-i", '[{"age": 41}, {"age": [0.5]}]'), {"y": [41, 0.5]})
        self.refuses(MISUSE, "did you mean 'age'?", "run", graph, "-i", '{"aeg": 41}')
        rows = self.write("rows.jsonl", '{"age": 1}\n{"examples": {"age": 2}}\n')
        self.assertEqual(self.runnel("run", graph, "--rows", rows).stdout, '{"y": 1}\n{"y": 2}\n')

    def test_bad_rows_are_reported_and_the_rest_scored(self):
        rows = self.write("rows.jsonl", '\ufeff{"ids": 1}\r\n\r\n7\r\n2\r\n{"ids": \r\n0')
        for batch in ("1", "64"):
            done = self.runnel(
                "run", self.write("g.pbtxt", models.GATHER), "--rows", rows, "--batch", batch, status=FAILURE
            )
            lines = [json.loads(line) for line in done.stdout.splitlines()]
            self.assertEqual([line.get("y") or line["line"] for line in lines], [[10, 11], 3, [20, 21], 5, [0, 1]])
            self.assertIn("rows.jsonl:3: ", done.stderr)
        many = self.write("many.jsonl", "".join(f"{i}\n" for i in range(200)))
        scored = self.runnel("run", self.write("i.pbtxt", models.identity(INT32, -1)), "--rows", many).stdout
        self.assertEqual(scored, "".join(f'{{"y": {i}}}\n' for i in range(200)))


class Tools(CommandTest):
    def test_frozen_keras_model_gives_the_same_results(self):
        self.runnel("freeze", DEMO, "-o", "frozen.pb")
        report = self.report("inspect", "frozen.pb")
        self.assertEqual((report["variables"], report["functions"]), ([], 0))
        [[frozen], [saved]] = (self.values(model, "-i", SAMPLE)["probabilities"] for model in ("frozen.pb", DEMO))
        for got, want in zip(frozen, saved, strict=True):
            self.assertAlmostEqual(got, want, places=5)

    def test_freezing_loops_and_tables(self):
        graph = self.write("g.pbtxt", models.STATEFUL)
        self.refuses(FAILURE, "--init", "freeze", graph, "-o", "f.pb")
        self.refuses(
            FAILURE, "cannot freeze 'set'", "freeze", graph, "--init", "init", "--fetch", "after_set", "-o", "f.pb"
        )
        self.assertFalse((self.folder / "f.pb").exists())
        self.runnel("freeze", graph, "--init", "init", "-o", "f.pb")
        self.assertEqual(self.values("f.pb", "-i", "x=2", "-i", "word=yes"), {"id": 5, "y": 162})

    def test_freezing_from_inner_tensors(self):
        self.runnel("freeze", self.write("g.pbtxt", models.GATHER), "--feed", "table", "--feed", "ids", "-o", "f.pb")
        self.assertEqual(self.values("f.pb", "-i", "ids=[1]", "-i", "table=[[1, 2], [3, 4], [5, 6]]"), {"y": [[3, 4]]})

    def test_convert_there_and_back(self):
        self.runnel("convert", self.write("g.pbtxt", "\ufeff# A comment\r\n" + models.STATEFUL), "-o", "a.pb")
        self.runnel("convert", "a.pb", "-o", "a.pbtxt")
        self.runnel("convert", "a.pbtxt", "-o", "b.pb")
        self.assertEqual((self.folder / "a.pb").read_bytes(), (self.folder / "b.pb").read_bytes())
        self.assertEqual([self.report("inspect", name)["encoding"] for name in ("a.pb", "a.pbtxt")], ["binary", "text"])
        self.refuses(MISUSE, "one of the inputs", "convert", "a.pb", "-o", "a.pb")

    def test_bench_against_a_library(self):
        library = RUNNEL.parents[1] / "lib/libtensorflow.so.2"
        report = self.report("bench", DEMO, "--runs", "3", "--against", library)
        self.assertEqual((report["runnel"]["runs"], report["against"]["runs"]), (3, 3))
        self.assertEqual(report["outputs"]["probabilities"]["largest_difference"], 0)
        self.assertIn("median", self.runnel("bench", self.write("g.pbtxt", models.EXAMPLES), "--runs", "1").stdout)
        self.refuses(FAILURE, "labels.txt' cannot run", "bench", DEMO, "--runs", "1", "--against", DEMO / "labels.txt")

    def test_bench_reports_the_error_of_a_precision(self):
        values = ", ".join(f"{i * 37 % 101 / 101 - 0.5:.4f}" for i in range(256 * 128))
        kind = "attr { key: 'dtype' value { type: DT_FLOAT } }"
        shape = "attr { key: 'shape' value { shape { dim { size: 4 } dim { size: 256 } } } }"
        tensor = f"dtype: DT_FLOAT tensor_shape {{ dim {{ size: 256 }} dim {{ size: 128 }} }} float_val: [{values}]"
        model = self.write(
            "dense.pbtxt",
            f"node {{ name: 'x' op: 'Placeholder' {kind} {shape} }}\n"
            f"node {{ name: 'w' op: 'Const' {kind} attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }} }}\n"
            "node { name: 'y' op: 'MatMul' input: ['x', 'w'] attr { key: 'T' value { type: DT_FLOAT } } }\n",
        )
        error = self.report("bench", model, "--runs", "1", "--precision", "INT8")["outputs"]["y"]["relative_error"]
        self.assertTrue(0.001 < error < 0.1, error)
        self.assertIn("full precision", self.runnel("bench", model, "--runs", "1", "--precision", "bf16").stdout)
        self.refuses(MISUSE, "int8, bf16 or full", "bench", model, "--precision", "int4")

    def test_profile_and_trace(self):
        report = self.report("profile", DEMO, "--runs", "2", "--trace", "trace.json")
        # The first convolution: 16x16 places, 8 filters of 3x3, a product and a sum each.
        self.assertIn(16 * 16 * 8 * 9 * 2, [step["flops"] for step in report["steps"]])
        self.assertEqual(len(json.loads((self.folder / "trace.json").read_text())["traceEvents"]), len(report["steps"]))

    def test_draw(self):
        graph = self.runnel("draw", DEMO, "-o", "-").stdout
        self.assertIn("weights " + TIMES.join("3318"), graph)
        self.assertIn(TIMES.join(["?", "16", "16", "8"]), graph)
        self.assertNotIn("ReadVariableOp", graph)
        self.assertLess(self.runnel("draw", DEMO, "--depth", "1", "-o", "-").stdout.count("->"), graph.count("->"))
        self.assertIn(TIMES.join(["1", "16", "16", "8"]), self.runnel("draw", DEMO, "--plan", "-o", "-").stdout)
        self.runnel("draw", DEMO, "-o", "m.png")
        self.assertTrue((self.folder / "m.png").read_bytes().startswith(b"\x89PNG"))

    def test_draw_colours_ops_by_their_whole_names(self):
        def colours(op):
            graph = self.write("g.pbtxt", models.identity(FLOAT, 2) + models.node("z", op, "y", T=FLOAT))
            return self.runnel("draw", graph, "-o", "-").stdout

        self.assertIn("#fbe3c8", colours("Relu"))
        self.assertNotIn("#fbe3c8", colours("Reluctant"))

    def test_help_and_completion(self):
        self.assertRegex(self.runnel("--version").stdout, r"^runnel \d")
        self.assertIn("Examples:", self.runnel("draw", "--help").stdout)
        self.refuses(MISUSE, "Commands:")
        script = Path(__file__).resolve().parents[2] / "src/cli/completion/runnel.bash"
        complete = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _runnel "$1"; echo "${COMPREPLY[@]}"'
        for words, wanted in ((["fr"], "freeze\n"), (["run", "--in"], "--init --input\n")):
            done = subprocess.run(
                ["bash", "-c", complete, script, RUNNEL, *words], capture_output=True, text=True, check=True
            )
            self.assertEqual(done.stdout, wanted)


if __name__ == "__main__":
    unittest.main(module=None, argv=[sys.argv[0], "discover", str(Path(__file__).parent), "*_test.py"])
