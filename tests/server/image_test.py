"""The container image's files, in a chroot. No container engine takes part, so the Dockerfile itself is only read."""

import json
import os
import re
import shutil
import subprocess
import unittest

from harness import DEMO, ROOT, SERVER, ServerTest

CHROOT = [*(["unshare", "--map-root-user"] if os.geteuid() else []), shutil.which("chroot", path="/usr/sbin:/usr/bin")]


class Image(ServerTest):
    @unittest.skipIf(os.environ.get("RUNNEL_SANITIZE"), "a sanitizer needs /proc")
    @unittest.skipIf(subprocess.run([*CHROOT, "/", "true"], check=False).returncode, "chroot is not allowed")
    def test_it_serves_the_model_that_its_variables_name(self):
        root = self.folder / "root"
        subprocess.run([ROOT / "deploy/assemble", SERVER, root], check=True)
        dockerfile = (ROOT / "deploy/Dockerfile").read_text()
        variables = dict(re.findall(r"^ENV (\w+)=(.*)", dockerfile, re.MULTILINE))
        entrypoint = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])
        # A container engine provides this, and recent releases of gRPC read it.
        (root / "dev").mkdir()
        (root / "dev/urandom").write_bytes(os.urandom(1 << 16))
        shutil.copytree(DEMO, root / "models/model/1")
        server = self.launch(program=[*CHROOT, root, *entrypoint], env={**variables, "PATH": os.environ["PATH"]}).wait()
        self.assertAlmostEqual(sum(server.predict({"instances": [[[[0]] * 32] * 32]}, "model")[0]), 1, places=5)
        probes = re.findall(r"httpGet: \{path: (\S+),", (ROOT / "deploy/kubernetes.yaml").read_text())
        self.assertEqual([server.rest(path)[0] for path in probes], [200] * 3)
        self.assertEqual(server.call("ServerReady"), {"ready": True})
