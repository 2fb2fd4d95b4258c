"""What the checks share."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tools.deploy.containers import ARCHIVE, ROOT, Image


def pytest_sessionstart() -> None:
    """The image listens on every interface, so there must be none but loopback."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("run these with `make check-deploy`, which cuts them off from the network")


@pytest.fixture(scope="session")
def image(tmp_path_factory: pytest.TempPathFactory) -> Image:
    return Image(ARCHIVE, tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """TensorFlow Serving's half_plus_three, under its own name and the default one."""
    folder = tmp_path_factory.mktemp("models")
    source = Path(os.environ["SHARED"], "conformance/wild/serving-half-plus-three")
    for name in ("model", "saved_model_half_plus_three"):
        shutil.copytree(source, folder / name / "00000123")
    return folder


@pytest.fixture(scope="session")
def credentials(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An accelerator's certificate and token, made by the commands in the manual."""
    folder = tmp_path_factory.mktemp("credentials")
    manual = (ROOT / "docs/deploy.md").read_text()
    commands = re.findall(r"^openssl (?:.*\\\n)*.*", manual, re.MULTILINE)
    subprocess.run("\n".join(commands), shell=True, check=True, cwd=folder, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def hosts(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An /etc/hosts that stands in for the cluster's DNS."""
    file = tmp_path_factory.mktemp("etc") / "hosts"
    file.write_text("127.0.0.1 accelerators\n")
    return file
