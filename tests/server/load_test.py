"""Overload, cancellation, stopping, limits, metrics and replicas."""

import contextlib
import gzip
import http.client
import itertools
import json
import select
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import FIRST_COMPLETED, wait

import grpc
import raw_grpc
from harness import PATIENCE, Code, ServerTest, b64, eventually, floats, free_port, is_open

PREDICT = "/v1/models/m:predict"
ENDLESS = {"signature_name": "endless", "inputs": [1]}
QUICK = {"model_spec": {"name": "m"}, "inputs": {"x": floats(2)}}


def head(length, more=""):
    return f"POST {PREDICT} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def post(fields, more=""):
    body = json.dumps(fields).encode()
    return head(len(body), more) + body


def read_all(link):
    return b"".join(iter(lambda: link.recv(1 << 20), b""))


class Load(ServerTest):
    def test_overload_is_refused_and_leaves_the_rest_working(self):
        self.publish(1)
        self.publish(1, model="other")
        entries = "".join(
            f'config {{ name: "{name}" base_path: "{self.folder / name}" model_type: TENSORFLOW }}'
            for name in ("m", "other")
        )
        config = self.write("config", f"model_config_list {{ {entries} }}")
        server = self.serve(f"--model_config_file={config}", "--max_concurrent_runs=2", "--max_queued_requests=1")
        releases = [self.hold(server, 1), self.hold(server, 1, over_grpc=True)]
        askers = [self.pool.submit(server.rest, PREDICT, {"inputs": 2}) for _ in range(2)]
        (refused,), (queued,) = wait(askers, PATIENCE, FIRST_COMPLETED)
        self.refuses(refused.result(), 503, "overloaded")
        with self.raises(Code.UNAVAILABLE, "overloaded"):
            server.call("Predict", **QUICK)
        self.assertEqual((server.predict({"inputs": 2}, "other"), server.states()), (2, {1: "AVAILABLE"}))
        for release in releases:
            release()
        self.assertEqual(queued.result(), (200, {"outputs": 2}))

    def test_a_request_that_would_wait_too_long_is_refused(self):
        self.publish(1)
        server = self.serve("--max_concurrent_runs=1", "--max_queue_wait_ms=0")
        server.predict({"inputs": 2})
        release = self.hold(server, 1)
        askers = [self.pool.submit(server.rest, PREDICT, {"inputs": 2}) for _ in range(2)]
        (refused,), (queued,) = wait(askers, PATIENCE, FIRST_COMPLETED)
        release()
        self.assertEqual((refused.result()[0], queued.result()[0]), (503, 200))

    def test_a_request_that_timed_out_in_the_queue_gives_up_its_place(self):
        self.publish(1)
        server = self.serve("--max_concurrent_runs=1", "--max_queued_requests=1", "--rest_api_timeout_in_ms=50")
        release = self.hold(server, 1, over_grpc=True)
        for _ in range(2):
            self.refuses(server.rest(PREDICT, {"inputs": 2}), 504, "50 ms")
        release()

    def test_a_deadline_cancels_the_run(self):
        server = self.serve_zoo("--rest_api_timeout_in_ms=200")
        self.refuses(server.rest(PREDICT, ENDLESS), 504)
        eventually(lambda: server.count("DEADLINE_EXCEEDED") == 1)
        server.call("Predict", **QUICK)
        with self.raises(Code.DEADLINE_EXCEEDED):
            server.stub("Predict")({**QUICK, "model_spec": {"name": "m", "signature_name": "endless"}}, timeout=0.5)
        eventually(lambda: server.count("DEADLINE_EXCEEDED") + server.count("CANCELLED") == 2)

    def test_a_client_that_leaves_cancels_its_run(self):
        server = self.serve_zoo("--rest_api_timeout_in_ms=0")
        with server.connect() as link:
            link.sendall(post(ENDLESS))
        eventually(lambda: server.count("CANCELLED") == 1)

    def test_sigterm_finishes_the_requests_in_flight(self):
        self.publish(1)
        server = self.serve()
        with server.connect() as idle:
            over_rest, over_grpc = self.hold(server, 1), self.hold(server, 1, over_grpc=True)
            server.process.terminate()
            eventually(lambda: not is_open(server.rest_port))
            self.assertEqual(read_all(idle), b"")
        self.assertEqual(over_rest(), "done")
        self.assertEqual(over_grpc()["outputs"]["contents"]["string_val"], [b64(b"done")])
        self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_stopping_does_not_wait_for_ever(self):
        server = self.serve_zoo("--rest_api_timeout_in_ms=0", "--shutdown_timeout_seconds=0")
        call = server.stub("Predict").future({**QUICK, "model_spec": {"name": "m", "signature_name": "endless"}})
        with server.connect() as link:
            link.sendall(post(ENDLESS))
            server.call("ServerLive")
            server.process.terminate()
            self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertIsNotNone(call.exception())


class Http(ServerTest):
    def test_pipelines_pieces_and_half_closes(self):
        server = self.serve_zoo()
        with server.connect() as link:
            link.sendall(b"".join(post({"inputs": 2 * n}) for n in range(2000)) + post({}, "Connection: close\r\n"))
            answers = read_all(link).split(b"HTTP/1.1 ")[1:]
        self.assertEqual(
            [json.loads(a.partition(b"\r\n\r\n")[2]).get("outputs") for a in answers], [*range(2, 2002), None]
        )
        with server.connect() as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in post({"inputs": 2}):
                link.sendall(bytes([byte]))
            link.shutdown(socket.SHUT_WR)
            self.assertTrue(read_all(link).endswith(b'{"outputs":3.0}'))
        with server.connect() as link:
            link.sendall(b"HEAD /v2/health/live HTTP/1.0\r\n\r\n")
            self.assertRegex(read_all(link), rb"(?s)\AHTTP/1.1 200 OK.*Content-Length: 13\r\n.*\r\n\r\n\Z")

    def test_continue_and_a_large_answer(self):
        body = json.dumps({"signature_name": "STRING", "inputs": "a" * (20 << 20)}).encode()
        with self.serve_zoo().connect() as link:
            link.sendall(head(len(body), "Expect: 100-continue\r\nConnection: close\r\n"))
            self.assertEqual(link.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
            link.sendall(body)
            self.assertEqual(len(json.loads(read_all(link).partition(b"\r\n\r\n")[2])["outputs"]), 20 << 20)


class Limits(ServerTest):
    def status_of(self, server, data):
        with server.connect() as link:
            link.sendall(data)
            return int(read_all(link).split()[1])

    def test_the_defaults(self):
        server = self.serve_zoo()
        chunked = f"POST {PREDICT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        for status, data in (
            (413, head(2**28 + 1)),
            (413, chunked + b"10000001\r\n"),
            (431, chunked + b"1;" + b"a" * 100_000),
            (431, head(0, "X: y\r\n" * 20_000)),
            (431, b"GET /" + b"a" * 100_000),
            (400, chunked.replace(b"chunked", b"gzip")),
            (400, head(1, "Content-Length: 2\r\n")),
            (400, b"\x16\x03\x01 not HTTP\r\n\r\n"),
        ):
            with self.subTest(data[:70]):
                self.assertEqual(self.status_of(server, data), status)
        bomb = gzip.compress(b" " * (1 << 20)) * 10_000
        self.refuses(server.rest(PREDICT, bomb, {"Content-Encoding": "gzip"}), 400, "inflates to more")
        text = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 100_000}]}, "string_val": [b64(b"a" * 10_000)]}
        other_field = {**text, "bool_val": [True] * 100_000}
        for signature, tensor in (("FLOAT", floats(1, shape=[2**26 + 2])), ("STRING", text), ("STRING", other_field)):
            with self.raises(Code.INVALID_ARGUMENT, "over the limit"):
                server.call("Predict", model_spec={"name": "m", "signature_name": signature}, inputs={"x": tensor})
        copies = {"signature_name": "regress", "context": {"s": "a" * 100_000}, "examples": [{}] * 10_000}
        self.refuses(server.rest("/v1/models/m:regress", copies), 400, "over the limit")
        empty = {"name": "x", "datatype": "FP32", "shape": [10**15, 0], "data": []}
        self.assertEqual(server.rest("/v2/models/m/infer", {"inputs": [empty]})[1]["outputs"], [{**empty, "name": "y"}])
        self.refuses(server.rest(PREDICT, {"signature_name": "reshape", "inputs": [10**15, 0]}), 400, "empty lists")

    def test_the_size_of_a_request(self):
        server = self.serve_zoo("--max_request_bytes=1000")
        self.assertEqual(server.predict('{"inputs": 2}'.ljust(1000)), 3)
        self.refuses(server.rest(PREDICT, '{"inputs": 2}'.ljust(1001)), 413, "1000 bytes")
        self.refuses(server.rest(PREDICT, " " * (8 << 20)), 413)
        large = {**QUICK, "inputs": {"x": floats(*[0] * 250)}}
        with self.raises(Code.RESOURCE_EXHAUSTED):
            server.call("Predict", **large)
        with self.raises(Code.INVALID_ARGUMENT, "inflates to more"):
            server.stub("Predict")(large, compression=grpc.Compression.Gzip)

    def test_bodies_that_are_held(self):
        server = self.serve_zoo("--max_pending_bytes=100000")
        body = '{"inputs": 2}'.ljust(60_000)
        with server.connect() as first, server.connect() as second:
            for link in (first, second):
                link.sendall(head(70_000) + body.encode())
            self.assertIn(b" 503 ", select.select([first, second], [], [], PATIENCE)[0][0].recv(100))
        eventually(lambda: server.rest(PREDICT, body * 2)[0] != 503)

    def test_answers_that_are_not_read_are_held_too(self):
        server = self.serve_zoo("--max_pending_bytes=100000")
        with server.connect() as deaf:
            deaf.sendall(post({"signature_name": "count", "inputs": [3_000_000]}))
            deaf.recv(1)
            eventually(lambda: server.rest(PREDICT, {"inputs": 2})[0] == 503)
            self.assertEqual(server.rest("/v2/health/live")[0], 200)
        eventually(lambda: server.rest(PREDICT, {"inputs": 2})[0] == 200)

    def test_messages_that_are_still_arriving(self):
        server = self.serve_zoo("--max_pending_bytes=1000000", "--max_request_bytes=100000", "--max_connections=2")
        with contextlib.closing(raw_grpc.Link(server)) as link:
            kinds = set()
            for stream in range(1, 4000, 2):
                while link.window < 16_000 and raw_grpc.RESET not in kinds:
                    kinds.add(link.receive())
                if raw_grpc.RESET in kinds:
                    break
                link.begin(stream)
                link.send(raw_grpc.DATA, 0, stream, (90_000).to_bytes(5, "big").ljust(16_000))
            self.assertIn(raw_grpc.RESET, kinds)

        # gRPC may refuse connections until it has freed those messages.
        def answer():
            with contextlib.suppress(grpc.RpcError):
                return server.call("Predict", **QUICK)

        self.assertEqual(eventually(answer)["outputs"]["y"]["float_val"], [3])

    def test_connections(self):
        server = self.serve_zoo("--max_connections=2")
        with server.connect(), server.connect():
            self.assertEqual(self.status_of(server, b""), 503)
        address = ("127.0.0.1", server.grpc_port)
        with socket.create_connection(address), socket.create_connection(address), self.raises(Code.UNAVAILABLE):
            server.call("ServerLive")

        def is_served():
            with contextlib.suppress(OSError):
                return server.rest("/v2/health/live")[0] == 200

        eventually(is_served)

    def test_slow_clients(self):
        server = self.serve_zoo("--client_timeout_ms=400")
        self.assertEqual([self.status_of(server, part) for part in (b"GET /v2 HT", head(10) + b"{")], [408, 408])
        with server.connect() as silent:
            self.assertEqual(read_all(silent), b"")
        with server.connect() as trickle:
            trickle.sendall(head(100_000))
            answer = self.pool.submit(trickle.recv, 100)
            eventually(lambda: trickle.send(b" ") and answer.done())
            self.assertIn(b" 408 ", answer.result())
        large = post({"signature_name": "STRING", "inputs": "a" * (20 << 20)})
        with server.connect() as deaf:
            deaf.sendall(large)
            eventually(lambda: server.count("OK") == 1)
            time.sleep(2)
            self.assertLess(len(read_all(deaf)), 20 << 20)
        ended = threading.Event()
        self.addCleanup(ended.set)
        with self.raises(Code.CANCELLED):
            server.stub("Predict", "stream_unary")(iter(ended.wait, True), timeout=PATIENCE)


class Metrics(ServerTest):
    def test_names_and_labels(self):
        server = self.serve_zoo()
        server.call("Predict", **QUICK)
        server.predict({"inputs": 2})
        server.rest(PREDICT, {})
        server.rest("/v1/models/m:regress", {"signature_name": "regress", "examples": [{"x": 1.0}] * 3})
        metrics = server.metrics()
        for name, value in {
            'request_count{model_name="m",status="OK"}': 3,
            'request_count{model_name="m",status="INVALID_ARGUMENT"}': 1,
            'request_latency_count{model_name="m",API="predict",entrypoint="REST"}': 1,
            'request_latency_bucket{model_name="m",API="Predict",entrypoint="GRPC",le="+Inf"}': 1,
            'runtime_latency_count{model_name="m",API="Predict",runtime="TF1"}': 1,
            'request_example_counts_bucket{model="m",le="2"}': 0,
            'request_example_counts_bucket{model="m",le="4"}': 1,
            'request_example_count_total{model="m"}': 3,
        }.items():
            self.assertEqual(metrics[name], value, name)
        bounds = [
            name.split('"')[-2] for name in metrics if name.startswith("request_latency_bucket") and "GRPC" in name
        ]
        self.assertEqual((bounds[:3], len(bounds)), (["10", "18", "32.4"], 34))

    def test_the_page_is_where_the_file_says(self):
        elsewhere = self.write("elsewhere", 'prometheus_config { enable: true, path: "/metrics" }')
        server = self.serve_zoo(f"--monitoring_config_file={elsewhere}")
        self.assertIn(b"# TYPE", server.exchange("GET", "/metrics").body)
        self.assertEqual(server.exchange("GET", "/monitoring/prometheus/metrics").status, 404)

    def test_a_clients_text_stays_text(self):
        name = 'a"\\\nb'
        self.publish(1)
        server = self.serve()
        for number in range(20):
            self.refuses(server.rest(f"/v1/models/%22%0a%ff{number}:predict", {}), 404, f'"\\x0a\\xff{number}')
        counts = {name: count for name, count in server.metrics().items() if name.startswith("request_count")}
        self.assertEqual(counts, {'request_count{model_name="",status="NOT_FOUND"}': 20})
        with self.raises(Code.NOT_FOUND, "é..."):
            server.call("Predict", model_spec={"name": "é" * 50_000})

        entry = {"name": name, "base_path": str(self.folder / "m"), "model_platform": "tensorflow"}
        server.call("HandleReloadConfigRequest", config={"model_config_list": {"config": [entry]}})
        server.call("Predict", **{**QUICK, "model_spec": {"name": name}})
        self.assertEqual(server.count("OK", 'a\\"\\\\\\\\x0ab'), 1)
        for line in server.log().splitlines():
            self.assertRegex(line, r"^\d{4}-")

    def test_grpc_logs_a_clients_text_as_text_and_not_without_end(self):
        server = self.serve_zoo()
        with contextlib.closing(raw_grpc.Link(server)) as link:
            for stream in range(1, 200, 2):
                link.begin(stream, [("grpc-timeout", "1\nforged")])
            server.wait_for_log("gRPC: Error parsing")
        server.stop()
        # Recent releases of gRPC leave the value out.
        self.assertEqual(server.log().count("forged"), server.log().count("1\\x0aforged"))
        self.assertNotIn("\nforged", server.log())
        self.assertLessEqual(server.log().count("gRPC: "), 40)


class Replicas(ServerTest):
    def test_one_of_two_behind_nginx_is_killed_under_load(self):
        self.publish(1)
        replicas, port = [self.serve(), self.serve()], free_port()
        folders = " ".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {folders}
              upstream models {{ {" ".join(f"server 127.0.0.1:{r.rest_port};" for r in replicas)} keepalive 8; }}
              server {{ listen 127.0.0.1:{port};
                location / {{ proxy_pass http://models; proxy_http_version 1.1; proxy_set_header Connection "";
                              proxy_next_upstream error http_503 non_idempotent; }} }} }}"""
        program = shutil.which("nginx", path="/usr/sbin:/usr/bin:/usr/local/sbin") or "nginx"
        nginx = subprocess.Popen(
            [program, "-p", self.folder, "-c", self.write("nginx.conf", config)], stderr=subprocess.DEVNULL
        )
        self.addCleanup(nginx.wait)
        self.addCleanup(nginx.terminate)
        eventually(lambda: is_open(port))
        enough = threading.Event()
        self.addCleanup(enough.set)

        def ask():
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as link:
                for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
                    link.request("POST", PREDICT, json.dumps({"inputs": 2 * number}))
                    self.assertEqual(json.load(link.getresponse()), {"outputs": number + 1})

        askers = [self.pool.submit(ask) for _ in range(4)]
        eventually(lambda: min(replica.count("OK") for replica in replicas) > 100)
        replicas[0].process.kill()
        replicas[0].process.wait()
        goal = replicas[1].count("OK") + 200
        eventually(lambda: replicas[1].count("OK") > goal or any(asker.done() for asker in askers))
        enough.set()
        for asker in askers:
            asker.result()
