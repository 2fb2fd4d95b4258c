"""Train the models that examples/service and examples/text embed.

    python -m tools.example_models

The flowers are scikit-learn's copy of R. A. Fisher's iris measurements (1936). The lines of code come from the
standard libraries of Go and Python and from TensorFlow's headers; only their commonest tokens are kept.
"""

import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_iris

EXAMPLES = Path(__file__).parents[1] / "examples"


def train(model: keras.Model, x: np.ndarray, y: np.ndarray, epochs: int) -> None:
    """Fit on four fifths of the examples, and report the accuracy on the rest."""
    held_out = np.arange(len(y)) % 5 == 0
    trainer = keras.Model(model.inputs[0], model.outputs[0])  # keeps the optimiser's state out of the export
    trainer.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    trainer.fit(x[~held_out], y[~held_out], 128, epochs, verbose=0)
    right = np.argmax(model(x[held_out]), 1) == y[held_out]
    print(f"{right.sum()} of {len(right)} held-out examples are right")


def export(name: str, parts: list[keras.Layer], serve: Callable[..., dict[str, tf.Tensor]], x: tf.TensorSpec) -> None:
    """Save a function of some layers as an example's model."""
    archive, folder = keras.export.ExportArchive(), EXAMPLES / name / "model"
    for part in parts:
        archive.track(part)
    archive.add_endpoint("serving_default", serve, [x])
    shutil.rmtree(folder, ignore_errors=True)
    archive.write_out(str(folder), verbose=False)
    (folder / "fingerprint.pb").unlink()


def flowers() -> None:
    """Tell three species of iris apart by four lengths."""
    x, y = load_iris(return_X_y=True)
    scale = layers.Normalization(mean=x.mean(0), variance=x.var(0))
    model = keras.Sequential([keras.Input((4,)), scale, layers.Dense(16, "relu"), layers.Dense(3, "softmax")])
    train(model, x, y, epochs=150)
    export("service", [model], lambda x: {"probabilities": model(x)}, tf.TensorSpec([None, 4], name="lengths"))


def code_lines(folder: str, pattern: str, count: int) -> list[str]:
    """Sample the lines of some source files, leaving out comments."""
    rng, files = np.random.default_rng(1), sorted(Path(folder).glob(pattern))
    texts = (files[i].read_text(errors="ignore") for i in rng.permutation(len(files))[:300])
    lines = {line.strip() for text in texts for line in text.splitlines()[:400]}
    kept = sorted(x for x in lines if 15 < len(x) < 100 and x.isascii() and not x.startswith(("//", "# ", "*", "/*")))
    return [kept[i] for i in rng.permutation(len(kept))[:count]]


def languages() -> None:
    """Tell a line's programming language, with the tokeniser and the vocabulary inside the model."""
    count = 10_000
    go_root = subprocess.run(["go", "env", "GOROOT"], check=True, capture_output=True, text=True).stdout.strip()
    sources = {
        "C++": code_lines(tf.sysconfig.get_include(), "tensorflow/core/[fkl]*/*[!b].h", count),
        "Go": code_lines(go_root, "src/[a-b,d-q,t]*/*.go", count),
        "Python": code_lines(sysconfig.get_path("stdlib"), "*.py", count),
    }
    lines = [line for some in sources.values() for line in some]
    tokens = layers.TextVectorization(
        max_tokens=1000,
        standardize=lambda line: tf.strings.regex_replace(line, r":=|::|->|\W", r" \0 "),
        output_mode="multi_hot",
    )
    tokens.adapt(tf.data.Dataset.from_tensor_slices(lines).batch(4096))
    model = keras.Sequential([keras.Input((1000,)), layers.Dense(len(sources), "softmax")])
    train(model, np.float32(tokens(lines)), np.repeat(range(len(sources)), list(map(len, sources.values()))), epochs=5)

    def serve(line: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = model(tf.cast(tokens(line), tf.float32))
        return {"language": tf.gather(list(sources), tf.argmax(scores, 1)), "probability": tf.reduce_max(scores, 1)}

    export("text", [tokens, model], serve, tf.TensorSpec([None], tf.string, name="line"))


if __name__ == "__main__":
    keras.utils.set_random_seed(1)
    flowers()
    languages()
