"""How the command tells text, JSON, files and names apart."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import json

import text_models as models
from command import FAILURE, MISUSE, CommandTest
from text_models import FLOAT, INT64, STRING


class Text(CommandTest):
    def setUp(self):
        super().setUp()
        self.graph = self.write("g.pbtxt", models.identity(STRING))

    def given(self, value):
        done = self.runnel("run", self.graph, "-i", value, "--json")
        return json.loads(done.stdout)["outputs"]["y"]["values"], done.stderr

    def test_a_file_is_read(self):
        self.write("my review.txt", "\ufeffa fine\r\nfilm\r")
        self.assertEqual(self.given("my review.txt")[0], "a fine\nfilm")
        self.assertEqual(self.given("@my review.txt"), ("\ufeffa fine\r\nfilm\r", ""))
        self.assertEqual(self.given('"my review.txt"'), ("my review.txt", ""))
        self.assertEqual(self.given(self.write("a.wav", b"\xff\xfe\r\n"))[0], {"b64": "//4NCg=="})
        self.refuses(FAILURE, "save it as UTF-8", "run", self.graph, "-i", self.write("u.txt", "no".encode("utf-16")))

    def test_what_might_be_a_file_gets_a_remark(self):
        self.write("fine", "the contents")
        for value, remark in (("fine", "@fine"), ("reviw.txt", "no such file")):
            text, said = self.given(value)
            self.assertEqual(text, value)
            self.assertIn(remark, said)
        self.assertEqual(self.given("A fine film."), ("A fine film.", ""))

    def test_words_that_look_like_something_else(self):
        for words in ("[URGENT] call me", '"No," she said', "{name} wrote", "is 2+2=4", "https://a.b/?q=1"):
            self.assertEqual(self.given(words)[0], words)
        for broken in ('["a", "b"', "['a']", "[1]"):
            self.refuses(MISUSE, "@FILE", "run", self.graph, "-i", broken)


class Numbers(CommandTest):
    def test_words_for_numbers(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT))
        for word in ("NaN", "Infinity", "-Infinity"):
            self.assertEqual(self.values(graph, f"--input={word}"), {"y": word})

    def test_whole_numbers_are_never_rounded(self):
        graph = self.write("g.pbtxt", models.identity(INT64))
        self.assertEqual(self.values(graph, "-i", "9007199254740991.0"), {"y": 2**53 - 1})
        for number in ("9007199254740993.0", "9.007199254740993e15", "-9223372036854775809"):
            self.refuses(MISUSE, "too large", "run", graph, f"--input={number}")

    def test_rows_of_another_format_are_refused_once(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, -1, 3))
        for contents in ("1,2,3\n" * 100, "a;b;c\n1;2;3\n", "[1, 2, 3]\n".encode("utf-16")):
            done = self.runnel("run", graph, "--rows", self.write("rows", contents), status=FAILURE)
            self.assertEqual((done.stdout, done.stderr.count("\n")), ("", 1))
        done = self.runnel("run", graph, "--rows", self.write("rows", "2, 3]\n[4, 5, 6]\n"), status=FAILURE)
        self.assertEqual(done.stdout.splitlines()[1], '{"y": [4, 5, 6]}')

    def test_output_paths_with_equals_signs(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT))
        (self.folder / "lr=0.1").mkdir()
        for argument, path in (("lr=0.1/a.npy",) * 2, ("y=lr=0.1/b.npy", "lr=0.1/b.npy"), ("./lr=1.npy", "lr=1.npy")):
            self.runnel("run", graph, "-i", "7", "-o", argument)
            self.assertEqual(self.values(graph, "-i", path), {"y": 7})
        self.refuses(MISUSE, "no output or tensor 'scores'", "run", graph, "-i", "7", "-o", "scores=c.npy")
