"""Tests of `runnel run --rows`."""

import ast
import gzip
import json
import os
import random
import resource
import select
import signal
import struct
import subprocess
import zlib
from pathlib import Path

import text_models as models
from command import FAILURE, MISUSE, RUNNEL, CommandTest
from text_models import FLOAT, INT32, INT64, STRING, const, node, shape

DEMO = Path(__file__).resolve().parents[2] / "examples/demo_model"

# y = x, and size = for each row the number of elements in its whole batch.
BATCH_SIZE = (
    models.identity(INT32, -1, -1)
    + node("all", "Size", "x", T=INT32, out_type=INT32)
    + node("zeros", "ZerosLike", "x", T=INT32)
    + node("size", "AddV2", "zeros", "all", T=INT32)
)

# After `init`: y = x + the number of runs so far.
COUNTER = (
    node("x", "Placeholder", dtype=INT32, shape=shape(-1, -1))
    + node("runs", "VariableV2", dtype=INT32, shape=shape())
    + const("zero", INT32, [], [0])
    + const("one", INT32, [], [1])
    + node("init", "Assign", "runs", "zero", T=INT32)
    + node("count", "AssignAdd", "runs", "one", T=INT32)
    + node("y", "AddV2", "x", "count", T=INT32)
)


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord(*records):
    parts = (part for record in records for part in (struct.pack("<Q", len(record)), record))
    return b"".join(part + masked_crc(part) for part in parts)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def example(**features):
    def feature(values):
        if isinstance(values[0], bytes):
            return field(1, b"".join(field(1, value) for value in values))
        if isinstance(values[0], float):
            return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        return field(3, field(1, b"".join(map(varint, values))))

    entries = (field(1, field(1, name.encode()) + field(2, feature(values))) for name, values in features.items())
    return field(1, b"".join(entries))


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class RowsTest(CommandTest):
    def score(self, graph, rows, *options, status=0):
        model = graph if isinstance(graph, Path) else self.write("g.pbtxt", graph)
        self.done = self.runnel("run", model, "--rows", self.write("rows", rows), *options, status=status)
        return [json.loads(line) for line in self.done.stdout.splitlines()]

    def read_npy(self, name):
        contents = (self.folder / name).read_bytes()
        start = 10 + struct.unpack_from("<H", contents, 8)[0]
        header = ast.literal_eval(contents[10:start].decode())
        return header["descr"], header["shape"], contents[start:]


class Formats(RowsTest):
    def test_gzip_in_several_members(self):
        text = lines(*range(30000)).encode()
        packed = gzip.compress(text[:70001]) + gzip.compress(text[70001:])
        self.assertEqual(self.score(models.identity(INT32, -1), packed), [{"y": i} for i in range(30000)])
        scored = self.score(models.identity(INT32, -1), packed[:-200], status=FAILURE)
        self.assertIn("cut short", self.done.stderr)
        self.assertGreater(len(scored), 10000)
        self.assertEqual(scored, [{"y": i} for i in range(len(scored))])

    def test_zeros_after_gzip_are_padding(self):
        packed = gzip.compress(b"1\n") + bytes(70000) + gzip.compress(b"2\n") + bytes(3)
        self.assertEqual(self.score(models.identity(INT32, -1), packed), [{"y": 1}, {"y": 2}])

    def test_zeros_within_a_line_hide_no_row(self):
        first, damaged, last = self.score(models.identity(INT32, -1), b"1\n2\0\0 3\n4\n", status=FAILURE)
        self.assertEqual((first, last), ({"y": 1}, {"y": 4}))
        self.assertIn("zero byte", damaged["error"])

    def test_records_go_whole_to_a_model_that_parses_them(self):
        records = tfrecord(example(age=[41.0], id=[b"a"]), example(age=[7.0], id=[5]), example(age=[1.0]))
        for contents in (records, gzip.compress(records), *(zlib.compress(records, level) for level in (1, 4, 6, 9))):
            self.assertEqual(self.score(models.EXAMPLES, contents), [{"id": "a", "y": 41}, {"id": 5, "y": 7}, {"y": 1}])

    def test_a_length_that_looks_like_gzip_or_like_a_line(self):
        for size in (0x8B1F, ord("\n"), 0):
            self.assertEqual(self.score(models.identity(STRING, -1), tfrecord(b"a" * size)), [{"y": "a" * size}])

    def test_features_give_the_inputs_of_any_other_model(self):
        records = tfrecord(example(x=[1, 2, 3, 4], label=[1]), example(x=[1.5]), example(z=[1]), b"\xff")
        good, short, misnamed, strange = self.score(models.identity(FLOAT, -1, 2, 2), records, status=FAILURE)
        self.assertEqual(good, {"y": [[1, 2], [3, 4]]})
        self.assertIn("the feature has 1 value", short["error"])
        self.assertIn("no feature for the input 'x'", misnamed["error"])
        self.assertEqual(strange, {"error": "the record is not a tf.Example", "line": 4})
        self.assertEqual(self.score(models.identity(STRING, -1), tfrecord(example(x=[b"hi"]))), [{"y": "hi"}])

    def test_the_records_before_a_damaged_one_are_scored(self):
        whole = tfrecord(example(age=[1.0]), example(age=[2.0]))
        for contents, fault in ((whole[:-1], "cut short"), (whole[:-5] + b"\1" + whole[-4:], "damaged")):
            self.assertEqual(self.score(models.EXAMPLES, contents, status=FAILURE), [{"y": 1}])
            self.assertIn(f"record 2 is {fault}", self.done.stderr)

    def test_tables_get_one_line_that_points_to_python(self):
        for contents in ("a,b\r\n1,2\r\n", gzip.compress(b"a,b\n1,2\n"), b"PAR1\x15\x00\x15"):
            self.assertEqual(self.score(models.identity(FLOAT, -1, 2), contents, status=FAILURE), [])
            [message] = self.done.stderr.splitlines()
            self.assertIn("examples/score_parquet.py", message)


class Members(RowsTest):
    def test_ids_go_through_unchanged_also_with_errors(self):
        ids = [2**64 - 1, 'é"\n', -3, None]
        rows = lines(*({"id": key, "ids": 1} for key in ids), {"id": "bad", "ids": 9}, {"id": 10**30, "ids": 1})
        *good, bad, huge = self.score(models.GATHER, rows, status=FAILURE)
        self.assertEqual(good, [{"id": key, "y": [10, 11]} for key in ids])
        self.assertEqual((bad["id"], bad["line"]), ("bad", 5))
        self.assertIn("write it as a string", huge["error"])

    def test_a_named_id(self):
        scored = self.score(models.EXAMPLES, lines({"key": "a", "age": 1}, {"age": 2}), "--id", "key", status=FAILURE)
        self.assertEqual(scored[0], {"key": "a", "y": 1})
        self.assertIn("no 'key'", scored[1]["error"])
        self.assertEqual(self.score(models.GATHER, lines({"ids": 2}), "--id", "ids"), [{"ids": 2, "y": [20, 21]}])
        self.score(models.GATHER, "", "--id", "y", status=MISUSE)

    def test_files(self):
        self.write("a b.npy", models.npy("<f4", [2], struct.pack("<2f", 1, 2)))
        self.write("b.json", "[3, 4]")
        rows = lines("@a b.npy", {"x": "@b.json"}, {"@file": "b.json"}, "@missing.npy")
        *good, missing = self.score(models.identity(FLOAT, -1, 2), rows, status=FAILURE)
        self.assertEqual(good, [{"y": [1, 2]}, {"y": [3, 4]}, {"y": [3, 4]}])
        self.assertIn("there is no file 'missing.npy'", missing["error"])

    def test_a_picture_scores_as_it_does_alone(self):
        sample = DEMO / "sample.png"
        [(name, [wanted])] = self.values(DEMO, "-i", sample).items()
        [spec] = self.report("inspect", DEMO)["signatures"]["serving_default"]["inputs"]
        for rows in (lines(f"@{sample}"), tfrecord(example(**{spec["name"]: [sample.read_bytes()]}))):
            self.assertEqual(self.score(DEMO, rows), [{name: wanted}])

    def test_text_that_starts_with_an_at_sign_stays_text(self):
        self.write("ada", "secret")
        self.write("cat.jpg", "pixels")
        scored = self.score(models.identity(STRING, -1), lines("@ada", "@dog.jpg", {"@file": "ada"}, "@cat.jpg"))
        self.assertEqual([row["y"] for row in scored], ["@ada", "@dog.jpg", "secret", "pixels"])


class Arrays(RowsTest):
    def test_numbers_with_their_ids_beside_them(self):
        rows = lines(*({"id": i, "x": [i, -i]} for i in range(200)))
        self.assertEqual(
            self.score(models.identity(INT64, -1, 2), rows, "-o", "y.npy"), [{"id": i} for i in range(200)]
        )
        data = b"".join(struct.pack("<2q", i, -i) for i in range(200))
        self.assertEqual(self.read_npy("y.npy"), ("<i8", (200, 2), data))

    def test_strings_and_no_rows(self):
        self.assertEqual(self.score(models.identity(STRING, -1), lines("a", "", "ccc"), "-o", "."), [])
        self.assertEqual(self.read_npy("y.npy"), ("|S3", (3,), b"a\0\0\0\0\0ccc"))
        self.score(models.identity(FLOAT, -1, 2), "", "-o", "y.npy")
        self.assertEqual(self.read_npy("y.npy"), ("<f4", (0, 2), b""))

    def test_a_failure_leaves_the_old_file(self):
        old = models.npy("<i4", [1], b"\1\0\0\0")
        self.write("y.npy", old)
        for row, cause in (([1, 2], "rows of one shape"), (["a"], "not a number"), ("@y.npy", "one of the inputs")):
            self.score(models.identity(INT32, -1, -1), lines([1], row), "-o", "y.npy", status=FAILURE)
            self.assertRegex(self.done.stderr, f"rows:2: .*{cause}.*no file was written")
            self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["g.pbtxt", "rows", "y.npy"])
            self.assertEqual((self.folder / "y.npy").read_bytes(), old)

    def test_a_string_loses_no_zero(self):
        self.score(models.identity(STRING, -1), lines("a\0b", "a\0"), "-o", "y.npy", status=FAILURE)
        self.assertRegex(self.done.stderr, "rows:2: .*ends in a zero byte")

    def test_a_private_file_stays_private(self):
        path = self.write("y.npy", "")
        path.chmod(0o600)
        self.score(models.identity(INT32, -1), lines(1), "-o", "y.npy")
        self.assertEqual((path.stat().st_mode & 0o777, self.read_npy("y.npy")[1]), (0o600, (1,)))

    def test_places_that_cannot_take_an_array(self):
        os.mkfifo(self.folder / "pipe.npy")
        self.score(BATCH_SIZE, lines([1]), "-o", "y=pipe.npy", status=MISUSE)
        self.assertTrue((self.folder / "pipe.npy").is_fifo())
        self.score(BATCH_SIZE, lines([1]), "-o", "y=a.npy", "-o", "size=./a.npy", status=MISUSE)
        self.assertIn("two outputs", self.done.stderr)

    def test_a_stop_within_the_second_file_leaves_neither(self):
        graph = self.write("g.pbtxt", models.identity(INT32, -1) + node("wide", "Cast", "x", SrcT=INT32, DstT=INT64))
        rows = self.write("rows", lines(*range(1000)))
        command = [RUNNEL, "run", graph, "--rows", rows, "-o", "y=y.npy", "-o", "wide=wide.npy"]
        for action, status in ((signal.SIG_DFL, -signal.SIGXFSZ), (signal.SIG_IGN, FAILURE)):

            def limit(action=action):
                signal.signal(signal.SIGXFSZ, action)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (8010, 8010))  # Room for the rows, but not for their header.

            done = subprocess.run(command, cwd=self.folder, preexec_fn=limit, capture_output=True, check=False)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["g.pbtxt", "rows"])


class MixedRows(RowsTest):
    """Models whose results for a batch are not one for each row."""

    X = node("x", "Placeholder", dtype=INT32, shape=shape(-1, -1)) + const("first", INT32, [], [0])
    SUM = X + node("y", "Sum", "x", "first", T=INT32, Tidx=INT32)

    def test_a_first_size_that_equals_the_number_of_rows_by_chance(self):
        for options in ((), ("--batch", "2")):
            self.assertEqual(self.score(self.SUM, lines([1, 2], [10, 20]), *options), [{"y": [1, 2]}, {"y": [10, 20]}])

    def test_values_that_depend_on_other_rows(self):
        graph = self.X + node("top", "Max", "x", "first", T=INT32, Tidx=INT32) + node("y", "Sub", "top", "x", T=INT32)
        for rows in (lines([1], [2], [3]), lines([3], [2], [1])):
            self.assertEqual(self.score(graph, rows), [{"y": [0]}] * 3)
            self.assertIn("one at a time", self.done.stderr)

    def test_rows_that_depend_on_each_other_slightly_or_only_later(self):
        x = node("x", "Placeholder", dtype=FLOAT, shape=shape(-1, -1)) + const("first", INT32, [], [0])
        graph = x + node("top", "Max", "x", "first", T=FLOAT, Tidx=INT32) + node("y", "RealDiv", "x", "top", T=FLOAT)
        for values in ([254, 255, 253], [255] * 200 + list(range(1, 200))):
            self.assertEqual(self.score(graph, lines(*([value] for value in values))), [{"y": [1]}] * len(values))

    def test_rows_that_depend_on_each_other_in_small_values(self):
        x = node("x", "Placeholder", dtype=FLOAT, shape=shape(-1, -1)) + const("first", INT32, [], [0])
        scaled = node("top", "Max", "x", "first", T=FLOAT, Tidx=INT32) + node("share", "RealDiv", "x", "top", T=FLOAT)
        for units in ([1e6, 1], [1e-6, 1e-6]):
            graph = x + scaled + const("units", FLOAT, [2], units) + node("y", "Mul", "share", "units", T=FLOAT)
            self.assertEqual(self.score(graph, lines([1, 1], [1, 2], [1, 4])), [{"y": units}] * 3)

    def test_a_model_that_loops_or_prints_gets_no_made_up_row(self):
        x = node("x", "Placeholder", dtype=FLOAT, shape=shape(-1))
        loop = node(
            "y", "While", "x", T=f"list {{ {FLOAT} }}", cond='func { name: "short" }', body='func { name: "on" }'
        )
        argument = 'input_arg { name: "x" type: DT_FLOAT }'
        # Squares the values until all are at least 100, which 1 never would be.
        functions = f"""library {{
          function {{ signature {{ name: "short" {argument} output_arg {{ name: "less" type: DT_BOOL }} }}
            {const("limit", FLOAT, [], [100], field="node_def")} {const("first", INT32, [], [0], field="node_def")}
            {node("least", "Min", "x", "first:output:0", field="node_def", T=FLOAT, Tidx=INT32)}
            {node("compare", "Less", "least:output:0", "limit:output:0", field="node_def", T=FLOAT)}
            ret {{ key: "less" value: "compare:z:0" }} }}
          function {{ signature {{ name: "on" {argument} output_arg {{ name: "next" type: DT_FLOAT }} }}
            {node("square", "Square", "x", field="node_def", T=FLOAT)}
            ret {{ key: "next" value: "square:y:0" }} }} }}"""
        self.assertEqual(self.score(x + loop + functions, lines(2, 2), "--fetch", "y"), [{"y": 256}] * 2)
        self.score(x + node("y", "Print", "x", "x", T=FLOAT, U=f"list {{ {FLOAT} }}"), lines(86, 86), "--fetch", "y")
        self.assertIn("86", self.done.stderr)
        self.assertNotIn("[43", self.done.stderr)

    def test_a_model_that_squeezes_keeps_its_batches(self):
        self.assertEqual(self.score(self.X + node("y", "Squeeze", "x", T=INT32), lines([1], [2])), [{"y": 1}, {"y": 2}])
        self.assertEqual(self.done.stderr, "")

    def test_no_row_changes_a_variable_twice(self):
        graph = COUNTER + node("total", "Sum", "y", "axes", T=INT32, Tidx=INT32) + const("axes", INT32, [2], [0, 1])
        scored = self.score(graph, lines([0], [0], [0]), "--init", "init", "--fetch", "total")
        self.assertEqual(scored, [{"total": 1}, {"total": 2}, {"total": 3}])

    def test_a_failure_repeats_no_change_of_a_variable(self):
        graph = COUNTER + node("share", "Div", "y", "x", T=INT32)
        options = (lines([1], [0], [1]), "--init", "init", "--fetch", "share")
        scored = self.score(graph, *options, status=FAILURE)
        self.assertEqual([row.get("share") for row in scored], [[2], None, [4]])
        self.assertEqual(self.score(graph, *options, "--batch", "3", status=FAILURE), [])
        self.assertIn("from 1 to 3", self.done.stderr)


class Order(RowsTest):
    def test_rows_of_one_shape_run_together_and_come_back_in_order(self):
        lengths = random.Random(1).choices(range(1, 9), k=2000)
        rows = [[i] * length for i, length in enumerate(lengths)]
        scored = self.score(BATCH_SIZE, lines(*rows), "--batch", "8")
        self.assertEqual([row["y"] for row in scored], rows)
        batches = [row["size"][0] // len(row["y"]) for row in scored]
        self.assertEqual(max(batches), 8)
        self.assertGreater(batches.count(8), 1900)

    def test_a_model_that_remembers_sees_the_rows_in_order(self):
        rows = [[0] * (1 + i % 2) for i in range(300)]
        scored = self.score(COUNTER, lines(*rows), "--init", "init", "--fetch", "y")
        self.assertEqual([row["y"][0] for row in scored], list(range(1, 301)))

    def test_a_pipe_is_answered_at_once(self):
        packer = zlib.compressobj(wbits=31)
        encodings = (
            lambda i: b"oops\n" if i == 0 else b"%d\r" % i,
            lambda i: tfrecord(example(x=[i])),
            lambda i: packer.compress(b"%d\n" % i) + packer.flush(zlib.Z_SYNC_FLUSH),
        )
        command = [RUNNEL, "run", self.write("g.pbtxt", models.identity(INT32, -1)), "--rows", "-"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        for encode in encodings:
            with subprocess.Popen(command, bufsize=0, **pipes) as process:
                for i in range(3):
                    process.stdin.write(encode(i))
                    self.assertTrue(select.select([process.stdout], [], [], 60)[0], "there was no answer")
                    self.assertEqual(json.loads(process.stdout.readline()).get("y", 0), i)
