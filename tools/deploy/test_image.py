"""The image, started as it says."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tools.deploy.containers import ARCHIVE, ROOT, Image, answers, check_walk_through, fetch, running


def test_is_small_and_unprivileged(image: Image) -> None:
    unpacked = sum(file.lstat().st_size for file in image.files.rglob("*"))
    print(f"{ARCHIVE.stat().st_size} bytes, {unpacked} unpacked")
    assert ARCHIVE.stat().st_size < unpacked < 40e6
    assert not image.config["User"].startswith("0")


@pytest.mark.parametrize(
    ("env", "args", "folder", "name"),
    [
        ({}, [], "/models", "model"),
        ({"MODEL_NAME": "saved_model_half_plus_three", "MODEL_BASE_PATH": "/srv"}, [], "/srv", None),
        ({}, ["--model_name=other"], "/models", "other"),
    ],
)
def test_serves_and_is_healthy(
    image: Image, models: Path, env: dict[str, str], args: list[str], folder: str, name: str | None
) -> None:
    form, *health = image.config["Healthcheck"]["Test"]
    assert form == "CMD" and not image.succeeds(health)
    server = image.command(image.config["Entrypoint"] + args, env, {folder: models})
    with running(server, lambda: image.succeeds(health)):
        check_walk_through(name or env["MODEL_NAME"])


def test_answers_sagemaker(image: Image, models: Path) -> None:
    server = image.command([*image.config["Entrypoint"], "serve"], {}, {"/opt/ml/model": models / "model"})
    with running(server, answers(8080, "/ping")):
        assert json.loads(fetch(8080, "/invocations", b"[1, 2]")) == {"predictions": [[3.5, 4.0]]}


@pytest.mark.parametrize(("arch", "qemu"), [("arm64", "qemu-aarch64-static"), ("armv7", "qemu-arm-static")])
def test_arm_images_run_a_model(tmp_path: Path, arch: str, qemu: str) -> None:
    archive = ARCHIVE.with_name(f"runnel-image-{arch}.tar")
    if not archive.exists() or not shutil.which(qemu):
        pytest.skip(f"it needs `make image` and {qemu}")
    binary = Image(archive, tmp_path).files / "usr/bin/runnel"
    command = [qemu, str(binary), "run", "examples/edge/model.runnel", "examples/digits/samples", "--top=1"]
    lines = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout.splitlines()
    assert [json.loads(line)["top"][0]["class"] for line in lines] == list(range(10))
