"""Go's protobuf runtime panics at start if two packages register one name, so runnel must use none of TensorFlow's."""

import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from google.protobuf.compiler import plugin_pb2
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_management_pb2,
    prediction_log_pb2,
)

from .model_server import copies
from .server import THREE

PROJECT = Path(__file__).parents[2]
MODULE = "github.com/runnel-ml/runnel"


def generate(module: Path) -> None:
    """Write Go for TensorFlow Serving's protos and all that they import, from the descriptors in its Python package."""
    request, seen = plugin_pb2.CodeGeneratorRequest(parameter="paths=source_relative"), set()

    def add(file: Any) -> None:
        if file.name in seen:
            return
        seen.add(file.name)
        for dependency in file.dependencies:
            add(dependency)
        proto = request.proto_file.add()
        file.CopyToProto(proto)
        if not file.name.startswith("google/protobuf/"):
            proto.options.go_package = f"linked/{file.name.removesuffix('.proto')}_pb"
            request.file_to_generate.append(file.name)

    for messages in get_model_metadata_pb2, get_model_status_pb2, model_management_pb2, prediction_log_pb2:
        add(messages.DESCRIPTOR)
    plugin = ["go", "run", "google.golang.org/protobuf/cmd/protoc-gen-go"]
    response = plugin_pb2.CodeGeneratorResponse.FromString(
        subprocess.check_output(plugin, input=request.SerializeToString(), cwd=PROJECT)
    )
    assert not response.error, response.error
    for file in response.file:
        folder = module / f"{file.name.removesuffix('.pb.go')}_pb"
        folder.mkdir(parents=True)
        (folder / "messages.go").write_text(file.content)


class LinkedTest(unittest.TestCase):
    def test_a_program_with_both_sets_of_protos_answers(self) -> None:
        with copies({"model/1": THREE, "linked": Path(__file__).parent / "testdata/linked"}) as root:
            module = root / "linked"
            for name in "go.mod", "go.sum":
                shutil.copy(PROJECT / name, module)
            edits = ["-module=linked", f"-require={MODULE}@v0.0.0", f"-replace={MODULE}={PROJECT}"]
            subprocess.check_call(["go", "mod", "edit", *edits], cwd=module)
            generate(module)
            answer = subprocess.check_output(["go", "run", ".", root / "model"], cwd=module, text=True)
        self.assertEqual(answer, "tensorflow.serving.PredictResponse [3.5 4 5.5]\n")
