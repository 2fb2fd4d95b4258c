"""Time ResNet-50 on runnel and on eager PyTorch with cuDNN, from pageable host memory and back.

PyTorch gets channels-last tensors, cuDNN's autotuner and its own default of TF32 in float32 convolutions.
Each figure is the mean time of a call in the best round. The script `run` starts this beside cuda.test.
"""

import argparse
import re
import subprocess
import time

import torch
from torch import nn

PRECISIONS = {"float32": torch.float32, "float16": torch.float16}


def normed(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    """A convolution and its batch norm, which has no need of a bias."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    """It strides in its first convolution, as Keras's does. Torchvision's strides in the second, which costs more."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        narrow = [normed(inputs, width, 1, stride), nn.ReLU(inplace=True), normed(width, width, 3)]
        self.body = nn.Sequential(*narrow, nn.ReLU(inplace=True), normed(width, 4 * width, 1))
        self.shortcut = nn.Identity() if inputs == 4 * width else normed(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Add the body to the shortcut."""
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    """The network that runnel's benchmark runs, with other weights."""
    layers, inputs = [normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 if block else stride))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)).eval()


def time_torch(precision: str, batch: int, options: argparse.Namespace) -> float:
    """Return milliseconds. Copying the result to the host waits for the card."""
    dtype, images = PRECISIONS[precision], torch.rand(batch, 224, 224, 3)
    model = resnet50().to(options.torch_device, dtype, memory_format=torch.channels_last)
    rounds = []
    with torch.inference_mode():
        for _ in range(1 + options.rounds):
            start = time.perf_counter()
            for _ in range(options.calls):
                model(images.to(options.torch_device).to(dtype).permute(0, 3, 1, 2)).float().cpu()
            rounds.append(time.perf_counter() - start)
    return 1e3 * min(rounds[1:]) / options.calls  # the first round tunes


def time_runnel(precision: str, batch: int, options: argparse.Namespace) -> float:
    """Return milliseconds. The benchmark fails unless it gets TensorFlow's answer."""
    command = ["./cuda.test", "-test.run=^$", f"-test.bench=ResNet50/{precision}/batch={batch}$"]
    command += [f"-test.benchtime={options.calls}x", f"-test.count={options.rounds}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    times = re.findall(r"([\d.]+) ns/op", done.stdout)
    if done.returncode or not times:
        raise SystemExit(f"runnel's benchmark failed:\n{done.stdout}")
    return min(map(float, times)) / 1e6


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(prog="gpu-check/run", description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", choices=(1, 64), default=(1, 64))
    parser.add_argument("--calls", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-device", default="cuda:0", help="cpu, to try this script with no card")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {options.torch_device}, cuDNN {torch.backends.cudnn.version()}")
    print("precision  batch   runnel ms  PyTorch ms  runnel/PyTorch")
    for precision in PRECISIONS:
        for batch in options.batches:
            ours, theirs = time_runnel(precision, batch, options), time_torch(precision, batch, options)
            print(f"{precision:9}  {batch:5}  {ours:10.3f}  {theirs:10.3f}  {ours / theirs:14.2f}", flush=True)


if __name__ == "__main__":
    main()
