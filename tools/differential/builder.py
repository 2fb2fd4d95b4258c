"""The state of a random graph as it grows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
import tensorflow as tf

T = TypeVar("T")


class Inputs:
    """A graph's inputs: two tensors whose last dimension is their channels, and a small whole number."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._random = random.Random(f"inputs {seed}")
        self.rank = self._random.choice([2, 3, 3, 4, 4, 4])
        # A few graphs are large enough for threads, Winograd and more than one tile of everything.
        self.large = self._random.random() < 0.12
        self.widths = [16, 24, 32, 33, 48, 64] if self.large else [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 20]
        self.channels = [self._random.choice(self.widths), self._random.choice(self.widths[:3])]
        self.declared: Literal["batch", "rank"] = self._random.choice(["batch", "batch", "rank"])

    def calls(self) -> list[list[Any]]:
        """Return the inputs of several calls, whose shapes both grow and shrink."""
        numbers = np.random.default_rng([self.seed, 0])
        calls, middle = [], self._middle()
        for batch in self._random.sample([1, 2, 3] if self.large else [1, 2, 3, 5], 3):
            tensors = [numbers.standard_normal([batch, *middle, c], np.float32) for c in self.channels]
            calls.append([*tensors, np.int32(self._random.randrange(4))])
            if self.declared == "rank":
                middle = self._middle()
        return calls

    def _middle(self) -> list[int]:
        low, high = {3: (9, 70), 4: (6, 15)}.get(self.rank, (0, 0)) if self.large else (1, 8)
        return [self._random.randint(low, high) for _ in range(self.rank - 2)]


@dataclass
class Value:
    """A tensor with known channels. Values of one layout agree in all their other dimensions."""

    tensor: tf.Tensor
    channels: int
    rank: int
    layout: object = field(default_factory=object)

    def like(self, tensor: tf.Tensor, channels: int | None = None) -> "Value":
        """Return a value of the same layout."""
        return Value(tensor, channels or self.channels, self.rank, self.layout)


class Builder:
    """The values so far, any of which a later op may use again, and the source of choices."""

    def __init__(self, inputs: Inputs, tensors: Sequence[tf.Tensor], control: tf.Tensor) -> None:
        self.random = random.Random(f"graph {inputs.seed}")
        self._numbers = np.random.default_rng([inputs.seed, 1])
        self._widths = inputs.widths
        layout = object()
        self.inputs = [Value(x, c, inputs.rank, layout) for x, c in zip(tensors, inputs.channels, strict=True)]
        self.values = list(self.inputs)
        self.control = control
        self.depth = 0  # of loops and branches

    def chance(self, probability: float) -> bool:
        """Return true that often."""
        return self.random.random() < probability

    def pick(self, *choices: T) -> T:
        """Return one of the choices."""
        return self.random.choice(choices)

    def width(self) -> int:
        """Return a number of channels."""
        return self.pick(*self._widths)

    def weights(self, *shape: int, scale: float = 1) -> Any:
        """Return normally distributed numbers."""
        return np.asarray(self._numbers.standard_normal(shape) * scale, np.float32)

    def kernel(self, *shape: int) -> Any:
        """Return weights that keep a product's size near that of its input."""
        return self.weights(*shape, scale=float(np.prod(shape[:-1])) ** -0.5)

    def positive(self, *shape: int) -> Any:
        """Return numbers near 1."""
        return np.asarray(self._numbers.uniform(0.5, 1.5, shape), np.float32)

    def note(self, value: Value) -> Value:
        """Offer a value for later use, which keeps it from being fused away."""
        self.values.append(value)
        return value

    def partner(self, x: Value, same_channels: bool = True) -> Value:
        """Return an earlier value that can be combined with x, or else x."""
        fits = [v for v in self.values if v.layout is x.layout and (v.channels == x.channels or not same_channels)]
        return self.pick(*([v for v in fits if v.tensor is not x.tensor] or [x]))

    def broadcast(self, x: Value) -> Any:
        """Return a constant of any shape that stretches to x's."""
        ones = [1] * self.random.randrange(x.rank)
        shape = self.pick([], [*ones, 1], [x.channels], [x.channels], [*ones, x.channels])
        known = x.tensor.shape.as_list()
        if x.rank > 2 and known[-2] is not None and self.chance(0.2):
            shape = [known[-2], self.pick(1, x.channels)]
        return self.positive(*shape) * np.float32(self.pick(1, 1, -1))
