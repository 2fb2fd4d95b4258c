"""Run every engine on one model, in alternating rounds."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

RUNNEL = "runnel"
TOLERANCE = 1e-3
SETTLE_SECONDS = 0.25  # for the last engine's threads to stop spinning


@dataclass
class Result:
    """One engine's figures on one model."""

    load_seconds: float
    peak_bytes: int = 0
    rounds: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The time of a call."""
        return statistics.median(self.rounds)


class Worker:
    """An engine's process, which has given its first answer."""

    def __init__(self, name: str, command: list[str], log: Path, stack: ExitStack) -> None:
        self.name, self.log = name, log
        pipes = subprocess.PIPE
        errors = stack.enter_context(log.open("w"))
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=errors, text=True)
        )
        self.result = Result(self._number())

    def _number(self) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} failed:\n{self.log.read_text()[-3000:]}")
        return float(line)

    def time(self, seconds: float) -> None:
        """Take a turn."""
        time.sleep(SETTLE_SECONDS)
        print(seconds, file=self.process.stdin, flush=True)
        self.result.rounds.append(self._number())
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.result.peak_bytes = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def program(engine: str, worker: Path, scratch: Path) -> list[str | Path]:
    """Return the start of an engine's command. RUNNEL_ISA=avx2 holds the peers to AVX2 as well."""
    if engine == RUNNEL:
        return [worker]
    peer: list[str | Path] = [sys.executable, "-m", "tools.peers.engines", engine]
    cap, library = os.environ.get("RUNNEL_ISA"), scratch / "avx2.so"
    if not cap:
        return peer
    if cap != "avx2":
        sys.exit(f"RUNNEL_ISA is {cap}, and the peers can be held only to avx2")
    if not library.exists():
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("avx2.c")], check=True)
    return ["env", f"LD_PRELOAD={library}", *peer]


def as_onnx(model: Path) -> Path:
    """Convert a model, unless that is done."""
    path = model.with_suffix(".onnx")
    if not path.exists() or path.stat().st_mtime < (model / "saved_model.pb").stat().st_mtime:
        partial = path.with_suffix(".partial.onnx")
        done = subprocess.run(
            [sys.executable, "-m", "tools.peers.convert", model, partial], capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"cannot convert {model}:\n{done.stderr[-3000:]}")
        os.replace(partial, path)
    return path


def sample(converted: Path, batch: int) -> np.ndarray:
    """Draw an input: token ids, pixels or standardised features."""
    spec = onnx.load(converted).graph.input[0].type.tensor_type
    shape = (batch, *(d.dim_value for d in spec.shape.dim[1:]))
    rng = np.random.default_rng(0)
    if spec.elem_type == onnx.TensorProto.INT32:
        return rng.integers(0, 1000, shape, dtype=np.int32)
    if len(shape) < 4:
        return rng.standard_normal(shape, dtype=np.float32)
    # Smooth like a photo. On white noise some seeded networks blow up, and no two engines agree.
    down, across = (np.maximum(0, 1 - np.abs(np.linspace(0, 7, n)[:, None] - np.arange(8))) for n in shape[1:3])
    coarse = rng.uniform(0, 255, (batch, 8, 8, shape[3]))
    return np.einsum("yi,xj,bijc->byxc", down, across, coarse, optimize=True).astype(np.float32, order="C")


def check(name: str, got: np.ndarray, want: np.ndarray) -> None:
    """Stop unless an engine's answer is TensorFlow's."""
    allowed = TOLERANCE * (np.abs(want) + np.sqrt(np.mean(want**2))) + 1e-6
    if got.shape != want.shape or not np.all(np.abs(got - want) <= allowed):
        sys.exit(f"{name} does not give TensorFlow's answer: got {got.ravel()[:4]}, want {want.ravel()[:4]}")


def race(worker: Path, model: Path, batch: int, threads: int, rounds: int, seconds: float) -> dict[str, Result]:
    """Return each engine's figures. A model that brings its own input is one that only TensorFlow runs."""
    own_input = model / "sample.npy"
    paths = {"TensorFlow": model, "TensorFlow+oneDNN": model}
    if own_input.exists():
        x = np.load(own_input)
    else:
        paths["ONNX Runtime"], paths["OpenVINO"] = as_onnx(model), model
        x = sample(paths["ONNX Runtime"], batch)
    paths[RUNNEL] = model
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        np.save(folder / "x.npy", x)
        workers = []
        for name, path in paths.items():
            command = [*program(name, worker, folder), path, folder / "x.npy", folder / f"{name}.npy", threads]
            workers.append(Worker(name, [*map(str, command)], folder / f"{name}.log", stack))
            check(name, np.load(folder / f"{name}.npy"), np.load(folder / "TensorFlow.npy"))
        for _ in range(rounds):
            for w in workers:
                w.time(seconds)
        return {w.name: w.result for w in workers}
