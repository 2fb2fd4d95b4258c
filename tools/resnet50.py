"""Export Microsoft's trained ResNet-50 (v1.5) as a SavedModel.

    python -m tools.resnet50 build/resnet50

The model takes "image", RGB from 0 to 255 in float32[?,224,224,3], and gives "probabilities" of
ImageNet's 1,000 classes, whose names are the lines of assets.extra/labels.txt.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from keras import layers
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"


def build(weights: dict[str, np.ndarray], depths: list[int], preprocessing: dict[str, Any]) -> keras.Model:
    """Rebuild the network around PyTorch's weights, whose shapes give each layer's size."""

    def apply(layer: layers.Layer, x: Any, *values: np.ndarray) -> Any:
        y = layer(x)
        layer.set_weights(values)
        return y

    def convolve(x: Any, name: str, stride: int = 1) -> Any:
        kernel = weights[f"{name}.convolution.weight"].transpose(2, 3, 1, 0)
        size, filters = kernel.shape[0], kernel.shape[3]
        if stride > 1 and size > 1:  # PyTorch pads both sides, where "same" would pad one more than the other
            x = layers.ZeroPadding2D(size // 2)(x)
        x = apply(layers.Conv2D(filters, size, stride, "same" if stride == 1 else "valid", use_bias=False), x, kernel)
        norm = (weights[f"{name}.normalization.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return apply(layers.BatchNormalization(epsilon=1e-5), x, *norm)

    image = keras.Input((224, 224, 3))
    mean, deviation = (255 * np.array(preprocessing[key]) for key in ("image_mean", "image_std"))
    x = layers.Normalization(mean=mean, variance=deviation**2)(image)
    x = layers.ReLU()(convolve(x, "resnet.embedder.embedder", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name, stride = f"resnet.encoder.stages.{stage}.layers.{block}", 2 if stage > 0 and block == 0 else 1
            y = layers.ReLU()(convolve(x, f"{name}.layer.0"))
            y = layers.ReLU()(convolve(y, f"{name}.layer.1", stride))
            shortcut = convolve(x, f"{name}.shortcut", stride) if block == 0 else x
            x = layers.ReLU()(shortcut + convolve(y, f"{name}.layer.2"))
    x = layers.GlobalAveragePooling2D()(x)
    x = apply(layers.Dense(1000, "softmax"), x, weights["classifier.1.weight"].T, weights["classifier.1.bias"])
    return keras.Model(image, {"probabilities": x})


def main() -> None:
    """Download, convert and save."""
    parser = argparse.ArgumentParser(prog="python -m tools.resnet50", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    config, preprocessing = (
        json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text())
        for name in ("config.json", "preprocessor_config.json")
    )
    model = build(load_file(hf_hub_download(REPOSITORY, "model.safetensors")), config["depths"], preprocessing)
    model.export(str(folder), verbose=False, input_signature=[tf.TensorSpec([None, 224, 224, 3], name="image")])
    labels = folder / "assets.extra" / "labels.txt"
    labels.parent.mkdir(exist_ok=True)
    labels.write_text("".join(config["id2label"][str(i)] + "\n" for i in range(1000)))
    print(f"wrote {folder}")


if __name__ == "__main__":
    main()
