"""Make what the peers need of a SavedModel: python -m tools.peers.convert MODEL OUT.onnx."""

import subprocess
import sys

import numpy as np
import onnx


def rewrite_erfc(graph: onnx.GraphProto) -> None:
    """Write Erfc, which tf2onnx leaves unconverted, as 1 - Erf."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(1, np.float32), one))
        nodes.append(onnx.helper.make_node("Erf", node.input, [erf]))
        nodes.append(onnx.helper.make_node("Sub", [one, erf], node.output))
    del graph.node[:]
    graph.node.extend(nodes)


def convert(model: str, out: str) -> None:
    """Convert with tf2onnx."""
    command = [sys.executable, "-m", "tf2onnx.convert", "--saved-model", model, "--output", out, "--opset", "17"]
    subprocess.run(command, check=True)
    converted = onnx.load(out)
    rewrite_erfc(converted.graph)
    onnx.save(converted, out)


if __name__ == "__main__":
    convert(*sys.argv[1:])
