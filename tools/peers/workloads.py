"""Export two models that only TensorFlow and runnel run: python -m tools.peers.workloads FOLDER.

FOLDER's name is Ranker or Decoder. It also gets sample.npy, the input to time it on.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

RNG = np.random.default_rng(0)
BUCKETS, VOCABULARY, WIDTH, HEADS, STEPS = 10_000, 4000, 256, 4, 32
CATEGORIES = [f"category{i}" for i in range(8)]


def weights(*shape: int) -> tf.Variable:
    """Draw a matrix that keeps its input's scale."""
    return tf.Variable((RNG.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32))


class Ranker(tf.Module):
    """Scores 64 serialized tf.Examples from hashed embeddings and dense features."""

    spec = tf.TensorSpec([None], tf.string, "examples")

    def __init__(self) -> None:
        self.tables = [weights(BUCKETS, 16) for _ in CATEGORIES]
        self.layers = [weights(16 * len(CATEGORIES) + 32, 256), weights(256, 128), weights(128, 1)]

    def __call__(self, examples: tf.Tensor) -> tf.Tensor:
        """Return a score for each."""
        specs = {name: tf.io.VarLenFeature(tf.string) for name in CATEGORIES}
        parsed = tf.io.parse_example(examples, {**specs, "dense": tf.io.FixedLenFeature([32], tf.float32)})
        parts = [parsed["dense"]]
        for name, table in zip(CATEGORIES, self.tables, strict=True):
            ids = parsed[name].with_values(tf.strings.to_hash_bucket_fast(parsed[name].values, BUCKETS))
            parts.append(tf.nn.safe_embedding_lookup_sparse(table, ids))
        x = tf.concat(parts, 1)
        for w in self.layers[:-1]:
            x = tf.nn.relu(x @ w)
        return x @ self.layers[-1]

    @staticmethod
    def sample() -> np.ndarray:
        """Draw the candidates. Each ends in a bytes feature, since NumPy drops trailing zero bytes."""
        examples = []
        for _ in range(64):
            dense, words = tf.train.Example(), tf.train.Example()
            dense.features.feature["dense"].float_list.value.extend(RNG.standard_normal(32))
            for name in CATEGORIES:
                words.features.feature[name].bytes_list.value.extend(b"id%d" % i for i in RNG.integers(0, 10**6, 3))
            examples.append(dense.SerializeToString() + words.SerializeToString())
        return np.array(examples)


class Decoder(tf.Module):
    """Decodes greedily with two transformer layers, whose keys and values grow on each turn."""

    spec = tf.TensorSpec([None], tf.int32, "start")

    def __init__(self) -> None:
        self.embedding, self.head = tf.Variable(64 * weights(VOCABULARY, WIDTH)), weights(WIDTH, VOCABULARY)
        sizes = [(WIDTH, WIDTH)] * 4 + [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
        self.layers = [[weights(*size) for size in sizes] for _ in range(2)]

    def __call__(self, start: tf.Tensor) -> tf.Tensor:
        """Return the last turn's logits."""

        def turn(logits: tf.Tensor, caches: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            x, grown = tf.gather(self.embedding, tf.argmax(logits, -1)), []
            for i, (wq, wk, wv, wo, up, down) in enumerate(self.layers):
                q, k, v = (tf.reshape(x @ w, [-1, HEADS, 1, WIDTH // HEADS]) for w in (wq, wk, wv))
                k, v = tf.concat([caches[2 * i], k], 2), tf.concat([caches[2 * i + 1], v], 2)
                x += tf.reshape(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 8) @ v, [-1, WIDTH]) @ wo
                x += tf.nn.gelu(x @ up) @ down
                grown += [k, v]
            return x @ self.head, grown

        empty = [tf.zeros([tf.size(start), HEADS, 0, WIDTH // HEADS])] * 4
        shapes = (tf.TensorShape([None, VOCABULARY]), [tf.TensorShape([None, HEADS, None, WIDTH // HEADS])] * 4)
        first = (tf.one_hot(start, VOCABULARY), empty)
        return tf.while_loop(lambda *_: True, turn, first, shapes, maximum_iterations=STEPS)[0]

    @staticmethod
    def sample() -> np.ndarray:
        """Give one first token."""
        return np.array([7], np.int32)


def export(folder: Path) -> None:
    """Write the model that the folder is named after."""
    model = Ranker() if folder.name == "Ranker" else Decoder()
    serve = tf.function(lambda x: {"y": model(x)}, autograph=False).get_concrete_function(model.spec)
    tf.saved_model.save(model, str(folder), serve)
    np.save(folder / "sample.npy", model.sample())


if __name__ == "__main__":
    export(Path(sys.argv[1]))
