"""A `runnel serve` process on loopback."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

RUNNEL = Path(os.environ["RUNNEL"])
WILD = Path(os.environ["WILD"])
THREE, TWO = WILD / "serving-half-plus-three", WILD / "serving-half-plus-two-cpu"


class Server:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process, self.log = process, log

    def await_log(self, text: str) -> None:
        while text not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.02)


@contextlib.contextmanager
def running(command: list[str | Path], ready: str, variables: dict[str, str] | None = None) -> Iterator[Server]:
    """Start a server and wait until it logs that it is ready. It must later stop cleanly on SIGTERM."""
    command, environment = [*command, "--host=127.0.0.1"], os.environ | (variables or {})
    with tempfile.NamedTemporaryFile() as log:
        with subprocess.Popen(command, env=environment, stderr=log) as process:
            try:
                server = Server(process, Path(log.name))
                server.await_log(ready)
                yield server
            finally:
                process.terminate()
        assert process.returncode == 0, server.log.read_text()


def free_ports(count: int) -> int:
    """Return the first of some free ports in a row."""
    while True:
        with contextlib.ExitStack() as held, contextlib.suppress(OSError):
            first: int = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in range(first + 1, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
