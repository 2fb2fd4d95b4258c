"""Runs the image's own files under bubblewrap, as a container engine would."""

import json
import shutil
import subprocess
import tarfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ARCHIVE = ROOT / "dist" / "runnel-image-amd64.tar"


class Image:
    """An archive for `docker load`, unpacked."""

    def __init__(self, archive: Path, folder: Path) -> None:
        shutil.unpack_archive(archive, folder)
        (manifest,) = json.loads((folder / "manifest.json").read_text())
        self.config = json.loads((folder / manifest["Config"]).read_text())["config"]
        self.files = folder / "files"
        for layer in manifest["Layers"]:
            with tarfile.open(folder / layer) as tar:
                tar.extractall(self.files, filter="tar")

    def command(self, argv: Sequence[str], env: Mapping[str, str], mounts: Mapping[str, Path]) -> list[str]:
        """Return a command line that runs argv as the image's user, with all its files read-only."""
        user, group = self.config["User"].split(":")
        line = ["bwrap", "--unshare-user", "--uid", user, "--gid", group, "--cap-drop", "ALL", "--unshare-pid"]
        line += ["--die-with-parent", "--clearenv", "--proc", "/proc", "--dev", "/dev"]
        for top in self.files.iterdir():
            if top.name in ("etc", "tmp", "models"):  # to mount things in
                line += ["--dir", f"/{top.name}"]
            else:
                line += ["--ro-bind", str(top), f"/{top.name}"]
        for target, source in ({f"/etc/{p.name}": p for p in (self.files / "etc").iterdir()} | dict(mounts)).items():
            line += ["--ro-bind", str(source), target]
        for name, value in (dict(pair.split("=", 1) for pair in self.config["Env"]) | dict(env)).items():
            line += ["--setenv", name, value]
        return [*line, "--remount-ro", "/", *argv]

    def succeeds(self, argv: Sequence[str]) -> bool:
        """Run a health check."""
        return subprocess.run(self.command(argv, {}, {}), capture_output=True).returncode == 0


@contextmanager
def running(command: Sequence[object], ready: Callable[[], object], **options: Any) -> Iterator[None]:
    """Keep a server running, from when it is ready."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            deadline = time.monotonic() + 120
            while not holds(ready):
                assert process.poll() is None and time.monotonic() < deadline, f"it did not start: {command}"
                time.sleep(0.1)
            yield
        finally:
            process.kill()
    while holds(ready):  # what bubblewrap started outlives it for a moment
        time.sleep(0.05)


def holds(condition: Callable[[], object]) -> bool:
    """Count a refused connection as false."""
    try:
        return bool(condition())
    except OSError:
        return False


def fetch(port: int, path: str, body: bytes | None = None) -> bytes:
    """Make a request, which must succeed."""
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read()


def answers(port: int, path: str) -> Callable[[], bool]:
    """Return a probe."""
    return lambda: fetch(port, path) is not None


def check_walk_through(model: str) -> None:
    """Make the request of Amazon's ECS walk-through."""
    answer = fetch(8501, f"/v1/models/{model}:predict", b'{"instances": [1.0, 2.0, 5.0]}')
    assert json.loads(answer) == {"predictions": [3.5, 4.0, 5.5]}
