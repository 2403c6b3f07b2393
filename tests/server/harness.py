"""Starts servers and talks to them. RUNNEL_BUILD names the build folder, if that is not build/."""

import base64
import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import text_models
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RUNNEL_BUILD", ROOT / "build")).resolve()
SERVER = BUILD / "bin/tensorflow_model_server"
DEMO = ROOT / "examples/demo_model"
PATIENCE = 60  # Seconds. Only a test that fails waits this long.
Code = grpc.StatusCode

_DESCRIPTORS = BUILD / "src/server/generated/descriptors.pb"
POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS.read_bytes()).file:
    POOL.Add(_file)
_FACTORY = None if hasattr(message_factory, "GetMessageClass") else message_factory.MessageFactory(POOL)
METHODS = {
    method.name: method
    for service in (
        "tensorflow.serving.PredictionService",
        "tensorflow.serving.ModelService",
        "inference.GRPCInferenceService",
        "tensorflow.ProfilerService",
        "grpc.health.v1.Health",
        "grpc.reflection.v1alpha.ServerReflection",
    )
    for method in POOL.FindServiceByName(service).methods
}


def class_of(descriptor):
    return _FACTORY.GetPrototype(descriptor) if _FACTORY else message_factory.GetMessageClass(descriptor)


def message(name, fields):
    return json_format.ParseDict(fields, class_of(POOL.FindMessageTypeByName(name))())


def plain(answer):
    return json_format.MessageToDict(answer, preserving_proto_field_name=True, descriptor_pool=POOL)


def b64(data):
    return base64.b64encode(data).decode()


def floats(*values, shape=None):
    sizes = [len(values)] if shape is None else shape
    return {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": str(n)} for n in sizes]}, "float_val": list(values)}


def examples(*values):
    return [{"features": {"feature": {"x": {"float_list": {"value": [value]}}}}} for value in values]


GIVEN_PORTS = set()


def free_port():
    """Never the same twice, though the system may offer again one that nothing has taken yet."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in GIVEN_PORTS:
            GIVEN_PORTS.add(port)
            return port


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder, *flags, program=(SERVER,), defaults=True, **options):
        self.grpc_port, self.rest_port = free_port(), free_port()
        ports = [f"--port={self.grpc_port}", f"--rest_api_port={self.rest_port}", "--address=127.0.0.1"]
        self._log = Path(folder, f"log{self.grpc_port}")
        with self._log.open("w") as log:
            arguments = [*program, *(ports if defaults else []), *flags]
            self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, text=True, **options)
        self.channel = None

    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text):
        with contextlib.suppress(AssertionError):  # The next line says more.
            eventually(lambda: self.process.poll() is not None or text in self.log())
        assert text in self.log(), self.log()

    def wait(self):
        self.wait_for_log("serving REST")
        self.grpc_port, self.rest_port = (int(port) for port in re.findall(r"serving .* at .*:(\d+)\n", self.log()))
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", options)
        return self

    def stop(self):
        """A sanitizer's report shows in the exit status."""
        if self.channel:
            self.channel.close()
        was_running = self.process.poll() is None
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert not was_running or self.process.returncode == 0, self.log()
        assert "Sanitizer" not in self.log(), self.log()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.rest_port), PATIENCE)

    def exchange(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=PATIENCE)) as link:
            link.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
            response = link.getresponse()
            response.body = response.read()
            return response

    def rest(self, path, body=None, headers=None):
        """The status and the parsed answer."""
        response = self.exchange("GET" if body is None else "POST", path, body, headers)
        return response.status, json.loads(response.body)

    def predict(self, body, model="m"):
        status, answer = self.rest(f"/v1/models/{model}:predict", body)
        assert status == 200, answer
        return answer["predictions" if "predictions" in answer else "outputs"]

    def stub(self, name, kind="unary_unary", channel=None):
        method = METHODS[name]
        return getattr(channel or self.channel, kind)(
            f"/{method.containing_service.full_name}/{name}",
            lambda fields: message(method.input_type.full_name, fields).SerializeToString(),
            lambda data: plain(class_of(method.output_type).FromString(data)),
        )

    def call(self, method, channel=None, **fields):
        return self.stub(method, channel=channel)(fields, timeout=PATIENCE)

    def states(self, model="m"):
        versions = self.rest(f"/v1/models/{model}")[1].get("model_version_status", [])
        return {int(version["version"]): version["state"] for version in versions}

    def metrics(self):
        # A test's short timeout holds for this request too.
        while (response := self.exchange("GET", "/monitoring/prometheus/metrics")).status == 504:
            pass
        page = response.body.decode()
        samples = (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#"))
        return {name.removeprefix(":tensorflow:serving:"): float(value) for name, _, value in samples}

    def count(self, status, model="m"):
        return self.metrics().get(f'request_count{{model_name="{model}",status="{status}"}}', 0)

    def resident_megabytes(self):
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="runnel [test] "))
        self.addCleanup(shutil.rmtree, self.folder)
        self.pool = ThreadPoolExecutor(32)
        self.addCleanup(self.pool.shutdown)

    def write(self, name, contents):
        """Whole or not at all, since a server may be looking."""
        path = self.folder / name
        draft = self.folder / "draft"
        draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        path.parent.mkdir(parents=True, exist_ok=True)
        return draft.rename(path)

    def publish(self, version, text=None, model="m"):
        """By default, version N adds N."""
        draft = self.write("next/saved_model.pbtxt", text or text_models.half_plus(int(version))).parent
        (self.folder / model).mkdir(exist_ok=True)
        return draft.rename(self.folder / model / str(version))

    def launch(self, *flags, **options):
        server = Server(self.folder, *flags, **options)
        self.addCleanup(server.stop)
        return server

    def model_flags(self):
        monitoring = self.write("monitoring", "prometheus_config { enable: true }")
        return ["--model_name=m", f"--model_base_path={self.folder / 'm'}", f"--monitoring_config_file={monitoring}"]

    def serve(self, *flags):
        return self.launch(*self.model_flags(), *flags).wait()

    def serve_zoo(self, *flags):
        self.publish(7, text_models.zoo())
        return self.serve(*flags)

    def fails_to_start(self, words, *flags, status=255, **options):
        server = self.launch(*flags, **options)
        self.assertEqual(server.process.wait(PATIENCE), status, server.log())
        self.assertIn(words, server.log())

    def refuses(self, answer, status, words=""):
        self.assertEqual(answer[0], status, answer[1])
        self.assertIn(words, answer[1]["error"])

    @contextlib.contextmanager
    def raises(self, code, words=""):
        with self.assertRaises(grpc.RpcError) as caught:
            yield
        self.assertEqual(caught.exception.code(), code, caught.exception.details())
        self.assertIn(words, caught.exception.details())

    def hold(self, server, version, model="m", over_grpc=False):
        """Starts a run and waits until it is under way. Returns a function that ends it and gives its answer."""
        pipe = self.folder / model / str(version) / f"pipe{time.monotonic_ns()}"
        os.mkfifo(pipe)
        if over_grpc:
            tensor = {"dtype": "DT_STRING", "string_val": [b64(bytes(pipe))]}
            spec = {"name": model, "signature_name": "read"}
            answer = self.pool.submit(server.call, "Predict", model_spec=spec, inputs={"path": tensor})
        else:
            answer = self.pool.submit(server.predict, {"signature_name": "read", "inputs": str(pipe)}, model)

        def writer():
            assert not answer.done(), answer.result()
            with contextlib.suppress(OSError):
                return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")

        end = eventually(writer)
        self.addCleanup(end.close)

        def release():
            end.write("done")
            end.close()
            return answer.result(PATIENCE)

        return release
