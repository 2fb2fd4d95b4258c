"""Train the small CNN that examples/digits embeds, and save some digits that it never saw.

    python -m tools.digits

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, 1998): 1,797 digits of 8 by 8 pixels.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_digits

EXAMPLE = Path(__file__).parents[1] / "examples" / "digits"
HELD_OUT = 360


def distort(digit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a digit as another hand and pen might have drawn it: slanted, stretched, thinner or bolder."""
    matrix = np.eye(2) + rng.normal(0, [[0.05, 0.1], [0.17, 0.13]])
    offset = 3.5 + rng.normal(0, [0.15, 0.3]) - matrix @ [3.875, 3.875]
    large = ndimage.affine_transform(digit, matrix / 4, offset, (32, 32), order=1, mode="grid-constant")
    sharpened = np.clip((large - rng.uniform(0.25, 0.6)) * rng.uniform(1.2, 6) + 0.5, 0, 1) * (large > 0.05)
    return sharpened.reshape(8, 4, 8, 4).mean((1, 3))


def network() -> keras.Model:
    """Return an untrained model of about 10,000 weights."""
    x = ink = keras.Input((8, 8, 1))
    for filters, stride in [(16, 1), (24, 2), (24, 1)]:
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(filters, 3, stride, "same", use_bias=False)(x)))
    x = layers.Dropout(0.2)(layers.Flatten()(layers.MaxPooling2D()(x)))
    return keras.Model(ink, layers.Dense(10, "softmax")(x))


def main() -> None:
    """Train on all but the last digits, and report the accuracy on those."""
    keras.utils.set_random_seed(1)
    rng = np.random.default_rng(1)
    data = load_digits()
    digits, labels = np.float32(data.images / 16), data.target
    seen = digits[:-HELD_OUT]
    copies = np.concatenate([seen, *([distort(digit, rng) for digit in seen] for _ in range(19))])

    model, epochs, batch = network(), 8, 64
    trainer = keras.Model(model.input, model.output)  # keeps the optimiser's state out of the export
    rate = keras.optimizers.schedules.CosineDecay(5e-3, epochs * len(copies) // batch)
    trainer.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    trainer.fit(copies[..., None], np.tile(labels[:-HELD_OUT], 20), batch, epochs, verbose=2)
    right = np.argmax(model(digits[-HELD_OUT:, ..., None]), 1) == labels[-HELD_OUT:]
    print(f"{right.sum()} of {HELD_OUT} held-out digits are right")

    shutil.rmtree(EXAMPLE / "model", ignore_errors=True)
    exported = keras.Model(model.input, {"probabilities": model.output})
    exported.export(str(EXAMPLE / "model"), verbose=False, input_signature=[tf.TensorSpec([None, 8, 8, 1], name="ink")])
    (EXAMPLE / "model" / "fingerprint.pb").unlink()
    (EXAMPLE / "samples").mkdir(exist_ok=True)
    for label in range(10):
        ink = np.pad(digits[labels == label][-1], 2)
        Image.fromarray(np.uint8(np.round(255 * (1 - ink)))).save(EXAMPLE / "samples" / f"{label}.png")


if __name__ == "__main__":
    main()
