"""Runs a deployed zip's `bootstrap` as a local process, behind Lambda's Runtime API."""

import io
import json
import os
import queue
import subprocess
import threading
import time
import uuid
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from moto.awslambda.models import LambdaFunction

SECRET_KEY = "testing"


@dataclass
class Invocation:
    event: bytes
    deadline: float


@dataclass
class Reply:
    payload: str
    failed: bool


class Instance:
    """One process, which stays warm between invocations."""

    def __init__(self, function: LambdaFunction, bootstrap: Path, endpoint: str, log: Path) -> None:
        self._arn = function.function_arn
        self._invocations: queue.Queue[Invocation] = queue.Queue()
        self._replies: queue.Queue[Reply] = queue.Queue()
        self._api = ThreadingHTTPServer(("127.0.0.1", 0), self._runtime_api())
        threading.Thread(target=self._api.serve_forever, daemon=True).start()
        # The key's id tells the recorder who calls, and in which role.
        self.key_id = f"{function.role.rsplit('/', 1)[1]}.{uuid.uuid4().hex}"
        environment = function.environment_vars | {
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_SESSION_TOKEN": "session/token+with=signs",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": function.region,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._api.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": function.function_name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_size),
        }
        with log.open("ab") as output:
            self.process = subprocess.Popen([bootstrap], env=environment, stdout=output, stderr=output)

    def _runtime_api(self) -> type[BaseHTTPRequestHandler]:
        invocations, replies, arn = self._invocations, self._replies, self._arn

        class RuntimeApi(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                invocation = invocations.get()
                headers = {
                    "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
                    "Lambda-Runtime-Deadline-Ms": str(round(invocation.deadline * 1000)),
                    "Lambda-Runtime-Invoked-Function-Arn": arn,
                }
                self.answer(200, headers, invocation.event)

            def do_POST(self) -> None:
                payload = self.rfile.read(int(self.headers["Content-Length"])).decode()
                self.answer(202, {}, b"")
                replies.put(Reply(payload, failed=self.path.endswith("/error")))

            def answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
                self.send_response_only(status)
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        return RuntimeApi

    def invoke(self, invocation: Invocation) -> Reply:
        self._invocations.put(invocation)
        while self.is_alive() and time.time() < invocation.deadline:
            try:
                return self._replies.get(timeout=0.2)
            except queue.Empty:
                continue
        kind = "Sandbox.Timedout" if self.is_alive() else "Runtime.ExitError"
        self.kill()
        return Reply(json.dumps({"errorType": kind, "errorMessage": "The runtime has gone"}), failed=True)

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_memory_kib(self) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Lambdas:
    """Takes the place of moto's Docker containers. Invocations at the same time get an instance each."""

    def __init__(self, folder: Path, endpoint: str) -> None:
        self.log = folder / "lambdas.log"
        self.invocations = 0
        self._folder, self._endpoint = folder, endpoint
        self._lock = threading.Lock()
        self._instances: dict[str, Instance] = {}
        self._idle: dict[str, list[Instance]] = defaultdict(list)
        LambdaFunction._invoke_lambda = lambda function, event=None: self._invoke(function, event)

    def kill(self, key_id: str) -> None:
        self._instances[key_id].kill()

    def cpu_seconds(self) -> float:
        """Of the instances that are alive, like the next."""
        return sum(instance.cpu_seconds() for instance in self._instances.values() if instance.is_alive())

    def peak_memory_kib(self) -> int:
        return max(instance.peak_memory_kib() for instance in self._instances.values() if instance.is_alive())

    def close(self) -> None:
        for instance in list(self._instances.values()):
            instance.kill()

    def _invoke(self, function: LambdaFunction, event: Any) -> tuple[str, bool, str]:
        version = json.dumps([function.function_arn, function.code_sha_256, function.environment_vars])
        with self._lock:
            idle = self._idle[version]
            instance = idle.pop() if idle else self._start(function)
        reply = instance.invoke(Invocation(json.dumps(event).encode(), time.time() + function.timeout))
        with self._lock:
            self.invocations += 1
            if instance.is_alive():
                idle.append(instance)
        return reply.payload, reply.failed, ""

    def _start(self, function: LambdaFunction) -> Instance:
        bootstrap = self._folder / f"code-{function.code_sha_256.encode().hex()[:16]}" / "bootstrap"
        if not bootstrap.exists():
            with zipfile.ZipFile(io.BytesIO(function.code_bytes)) as code:
                code.extract("bootstrap", bootstrap.parent)
                # As on AWS, it runs only if the zip says that it may.
                os.chmod(bootstrap, code.getinfo("bootstrap").external_attr >> 16 & 0o777)
        instance = Instance(function, bootstrap, self._endpoint, self.log)
        self._instances[instance.key_id] = instance
        return instance
