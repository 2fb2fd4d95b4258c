"""A server in the place of tensorflow_model_server, and calls to it through TensorFlow Serving's stubs."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc, predict_pb2, prediction_service_pb2_grpc

from .server import RUNNEL, Server, free_ports, running


class ModelServer(Server):
    def __init__(self, server: Server, channel: grpc.Channel, rest_port: int) -> None:
        super().__init__(server.process, server.log)
        self.predictions = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(channel)
        self.url = f"http://127.0.0.1:{rest_port}/v1/models"


@contextlib.contextmanager
def serve(*flags: str) -> Iterator[ModelServer]:
    """Run the binary under TensorFlow Serving's name."""
    with tempfile.TemporaryDirectory() as scratch:
        program, port = Path(scratch, "tensorflow_model_server"), free_ports(2)
        program.symlink_to(RUNNEL)
        with (
            running([program, f"--port={port}", f"--rest_api_port={port + 1}", *flags], "Exporting HTTP") as server,
            grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.max_receive_message_length", -1)]) as channel,
        ):
            yield ModelServer(server, channel, port + 1)


@contextlib.contextmanager
def copies(models: dict[str, Path]) -> Iterator[Path]:
    """Copy models into a new folder, each to a path such as NAME/VERSION."""
    with tempfile.TemporaryDirectory() as root:
        for path, model in models.items():
            shutil.copytree(model, Path(root, path))
            Path(root, path).chmod(0o755)
        yield Path(root)


def predict_request(model: str, inputs: dict[str, Any], **spec: Any) -> Any:
    tensors = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
    return predict_pb2.PredictRequest(model_spec={"name": model, **spec}, inputs=tensors)
