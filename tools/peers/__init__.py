"""Time runnel against TensorFlow, ONNX Runtime and OpenVINO.

    python -m tools.peers WORKER MODEL[:BATCH]... [--chart FILE.svg]

WORKER is the program built from internal/cmd/peerworker. Each MODEL is a SavedModel folder with
one input and one output. Every engine runs in a process of its own, in float32, on the same number
of threads, and must give TensorFlow's answer. They then take turns, so that a change in the
machine's speed falls on all of them, and an engine's time is the median of its rounds' medians.
RUNNEL_ISA=avx2 holds every engine to AVX2, which takes a C compiler.
"""

import os
import sys

# Both peers would otherwise report their use to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
