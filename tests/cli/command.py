"""What the tests of the command share."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RUNNEL = Path(sys.argv[1]).resolve()
FAILURE, MISUSE = 1, 2


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="runnel [test] "))
        self.addCleanup(shutil.rmtree, self.folder)

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def runnel(self, *arguments, status=0):
        done = subprocess.run([RUNNEL, *arguments], cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("\x1b", done.stdout + done.stderr)
        return done

    def report(self, *arguments):
        return json.loads(self.runnel(*arguments, "--json").stdout)

    def values(self, *arguments):
        return {name: output["values"] for name, output in self.report("run", *arguments)["outputs"].items()}

    def refuses(self, status, message, *arguments):
        done = self.runnel(*arguments, status=status)
        self.assertIn(message, done.stderr)
        self.assertEqual(done.stdout, "")
