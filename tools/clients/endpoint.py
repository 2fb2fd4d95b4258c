"""A server in the place of a SageMaker endpoint."""

import contextlib
import io
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import requests
from sagemaker.tensorflow import TensorFlowPredictor

from .server import RUNNEL, Server, free_ports, running

HEADERS = {"ContentType": "Content-Type", "Accept": "Accept", "CustomAttributes": "X-Amzn-SageMaker-Custom-Attributes"}


class Endpoint(Server):
    def __init__(self, server: Server, port: int) -> None:
        super().__init__(server.process, server.log)
        self.url = f"http://127.0.0.1:{port}"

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


@contextlib.contextmanager
def deploy(files: dict[str, Path | str], **variables: str) -> Iterator[Endpoint]:
    """Pack folders and texts into a model.tar.gz and serve it."""
    with tempfile.TemporaryDirectory() as scratch:
        archive, port = Path(scratch, "model.tar.gz"), free_ports(3)
        with tarfile.open(archive, "w:gz") as packed:
            for name, content in files.items():
                if isinstance(content, str):
                    Path(scratch, "text").write_text(content)
                packed.add(content if isinstance(content, Path) else Path(scratch, "text"), name)
        variables |= {"BIND_TO_PORT": str(port), "SAFE_PORT_RANGE": f"{port + 1}-{port + 2}"}
        with running(
            [RUNNEL, "serve", "--sagemaker", f"--model_base_path={archive}"],
            "serving SageMaker's routes",
            {f"SAGEMAKER_{name}": value for name, value in variables.items()},
        ) as server:
            endpoint = Endpoint(server, port)
            assert requests.get(f"{endpoint.url}/ping", timeout=120).status_code == 200
            yield endpoint
