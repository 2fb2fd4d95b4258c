"""A server on loopback, in the place of a SageMaker endpoint."""

import contextlib
import io
import os
import socket
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import requests
from sagemaker.tensorflow import TensorFlowPredictor

HEADERS = {"ContentType": "Content-Type", "Accept": "Accept", "CustomAttributes": "X-Amzn-SageMaker-Custom-Attributes"}


class Endpoint:
    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
        self.process, self.url, self.log = process, f"http://127.0.0.1:{port}", log

    def post(self, body: str, content_type: str = "application/json") -> requests.Response:
        return requests.post(f"{self.url}/invocations", body, headers={"Content-Type": content_type}, timeout=120)

    def invoke_endpoint(self, **request: Any) -> dict[str, Any]:
        """Do what the platform does with the SDK's call."""
        headers = {header: request[field] for field, header in HEADERS.items() if field in request}
        response = requests.post(f"{self.url}/invocations", request["Body"], headers=headers, timeout=120)
        assert response.status_code == 200, response.text
        return {"Body": io.BytesIO(response.content), "ContentType": response.headers["Content-Type"]}

    def predictor(self, **options: Any) -> Any:
        return TensorFlowPredictor("local", SimpleNamespace(sagemaker_runtime_client=self), **options)

    def await_log(self, text: str) -> None:
        while text not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.02)


def free_ports(count: int) -> int:
    """Return the first of some free ports in a row."""
    while True:
        with contextlib.ExitStack() as held, contextlib.suppress(OSError):
            first: int = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in range(first + 1, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


@contextlib.contextmanager
def deploy(files: dict[str, Path | str], **variables: str) -> Iterator[Endpoint]:
    """Pack folders and texts into a model.tar.gz and serve it. The server must then stop cleanly on SIGTERM."""
    with tempfile.TemporaryDirectory() as scratch:
        archive, log, port = Path(scratch, "model.tar.gz"), Path(scratch, "log"), free_ports(3)
        with tarfile.open(archive, "w:gz") as packed:
            for name, content in files.items():
                if isinstance(content, str):
                    Path(scratch, "text").write_text(content)
                packed.add(content if isinstance(content, Path) else Path(scratch, "text"), name)
        variables |= {"BIND_TO_PORT": str(port), "SAFE_PORT_RANGE": f"{port + 1}-{port + 2}"}
        command = [os.environ["RUNNEL"], "serve", "--sagemaker", "--host=127.0.0.1", f"--model_base_path={archive}"]
        environment = os.environ | {f"SAGEMAKER_{name}": value for name, value in variables.items()}
        with log.open("wb") as output, subprocess.Popen(command, env=environment, stderr=output) as process:
            try:
                endpoint = Endpoint(process, port, log)
                endpoint.await_log("serving SageMaker's routes")
                assert requests.get(f"{endpoint.url}/ping", timeout=120).status_code == 200
                yield endpoint
            finally:
                process.terminate()
        assert process.returncode == 0, log.read_text()
