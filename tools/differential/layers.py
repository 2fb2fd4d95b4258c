"""The layers of networks, written in the several ways that exporters write them, and nearly so.

Nothing here is discontinuous in a computed number, since rounding would then decide the answer.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tools.differential.builder import Builder, Value

Pattern = Callable[[Builder, Value], Value]


def either_order(b: Builder, op: Callable[[Any, Any], tf.Tensor], x: Any, y: Any) -> tf.Tensor:
    """Apply a binary op to its operands as given, or swapped."""
    return op(x, y) if b.chance(0.6) else op(y, x)


def _shared(b: Builder, like: Value, tensor: tf.Tensor) -> tf.Tensor:
    """Sometimes let the middle of a pattern be used again."""
    return b.note(like.like(tensor)).tensor if b.chance(0.15) else tensor


def activation(b: Builder, x: Value) -> Value:
    """An activation, as one op or as loose arithmetic."""
    t, near = x.tensor, b.pick(1.0, 1.0, 1.0, 1.25)  # a pattern with a wrong constant must not match
    choices: list[Callable[[], tf.Tensor]] = [
        *[lambda: tf.nn.relu(t)] * 3,
        lambda: tf.nn.relu6(t * b.pick(1.0, 4.0)),
        lambda: tf.nn.relu6(t),
        lambda: tf.nn.leaky_relu(t, b.pick(0.2, 0.01, 1.5, -0.5)),
        lambda: b.pick(tf.tanh, tf.sigmoid, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign)(t),
        lambda: tf.clip_by_value(t, b.pick(-1.0, 0.0), b.pick(0.5, 6.0)),
        lambda: either_order(b, tf.maximum, t, b.pick(0.0, -0.5)),
        lambda: tf.nn.silu(t),
        lambda: either_order(b, tf.multiply, t, _shared(b, x, tf.sigmoid(t if near == 1 else t * near))),
        lambda: tf.nn.gelu(t, approximate=b.chance(0.5)),
        lambda: 0.5 * t * (near + _shared(b, x, tf.math.erf(t / math.sqrt(2)))),
        lambda: 0.5 * t * tf.math.erfc(-t * (near * math.sqrt(0.5))),
        lambda: t * tf.nn.relu6(t + 3.0) * (near / 6),
        lambda: t * (tf.nn.relu6(t + 3.0 * near) / 6.0),
    ]
    return x.like(b.pick(*choices)())


def bias(b: Builder, x: Value) -> Value:
    """BiasAdd, or the addition or subtraction of a constant."""
    if b.chance(0.6):
        return x.like(tf.nn.bias_add(x.tensor, b.weights(x.channels, scale=0.5)))
    return x.like(either_order(b, b.pick(tf.add, tf.add, tf.subtract), x.tensor, b.broadcast(x)))


def batch_norm(b: Builder, x: Value) -> Value:
    """Batch norm for inference."""
    mean, offset = b.weights(x.channels, scale=0.3), b.weights(x.channels, scale=0.3)
    variance, scale = b.positive(x.channels), b.positive(x.channels) * b.pick(1, -1)
    if x.rank == 4 and b.chance(0.5):
        return x.like(tf.compat.v1.nn.fused_batch_norm(x.tensor, scale, offset, mean, variance, is_training=False)[0])
    if b.chance(0.5):
        return x.like(tf.nn.batch_normalization(x.tensor, mean, variance, offset, tf.constant(scale), 1e-3))
    return x.like(_shared(b, x, (x.tensor - mean) * tf.math.rsqrt(variance + 1e-3)) * scale + offset)


def residual(b: Builder, x: Value) -> Value:
    """The sum with an earlier value, or something like one."""
    other = b.partner(x).tensor
    if x.rank > 2 and b.chance(0.15):
        other = tf.reduce_mean(other, b.pick([1], [-1], list(range(1, x.rank - 1))), keepdims=True)
    op = b.pick(tf.add, tf.add, tf.add, lambda p, q: p - 0.5 * q, tf.maximum)
    return x.like(either_order(b, op, x.tensor, other))


def _with_epilogue(b: Builder, y: Value) -> Value:
    steps: list[Pattern] = [step for step in (bias, batch_norm, residual, activation) if b.chance(0.6)]
    if b.chance(0.2):
        b.random.shuffle(steps)
    for step in steps:
        y = step(b, y.like(_shared(b, y, y.tensor)))
    return y


def project(b: Builder, x: Value, channels: int) -> Value:
    """A product with a constant matrix."""
    t, w = x.tensor, b.kernel(x.channels, channels)
    letters = "abd"[: x.rank - 1]
    choices: list[Callable[[], tf.Tensor]] = [
        *[lambda: tf.matmul(t, w)] * 2,
        lambda: tf.matmul(t, w.T.copy(), transpose_b=True),
        lambda: tf.einsum(f"{letters}c,ce->{letters}e", t, w),
        lambda: tf.tensordot(t, w, [[x.rank - 1], [0]]),
    ]
    return x.like(b.pick(*choices)(), channels)


def dense(b: Builder, x: Value) -> Value:
    """A dense layer."""
    return _with_epilogue(b, project(b, x, b.pick(x.channels, b.width())))


def _window(b: Builder, x: Value, height: int, width: int, stride: int) -> tuple[tf.Tensor, str, object]:
    """Choose the padding for a window; return the input, the mode and the output's layout."""
    if b.chance(0.6):
        return x.tensor, "SAME", x.layout if stride == 1 else object()
    top, left = b.random.randrange(height), b.random.randrange(width)
    extra = b.pick(0, 0, 0, 1)
    amounts = [[0, 0], [top, height - 1 - top + extra], [left, width - 1 - left], [0, 0]]
    padded = tf.pad(x.tensor, amounts, constant_values=b.pick(0, 0, 0, 0.5))
    if b.chance(0.1):
        b.note(Value(padded, x.channels, 4))
    return padded, b.pick("VALID", "VALID", "VALID", "SAME"), object()


def conv(b: Builder, x: Value, strides: tuple[int, ...] = (1, 1, 2)) -> Value:
    """A convolution: plain, strided, dilated or grouped."""
    height, width = b.pick((1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (1, 3), (2, 2), (5, 3))
    stride = b.pick(*strides)
    dilation = b.pick(1, 1, 1, 2) if stride == 1 else 1
    channels = b.pick(x.channels, b.width())
    groups = 2 if x.channels % 2 == 0 and channels % 2 == 0 and b.chance(0.1) else 1
    t, padding, layout = _window(b, x, (height - 1) * dilation + 1, (width - 1) * dilation + 1, stride)
    y = tf.nn.conv2d(t, b.kernel(height, width, x.channels // groups, channels), stride, padding, dilations=dilation)
    return _with_epilogue(b, Value(y, channels, 4, layout))


def reshaped_conv(b: Builder, x: Value) -> Value:
    """A convolution that TensorFlow follows with a Squeeze or a BatchToSpaceND, or whose window suits Winograd."""
    channels, rate = b.pick(x.channels, b.width()), b.pick(1, 2, 3)
    if x.rank == 3:
        y = tf.nn.convolution(x.tensor, b.kernel(b.pick(1, 3, 5), x.channels, channels), 1, "SAME", dilations=rate)
    else:
        window = b.pick((3, 3), (5, 5), (1, 7), (7, 1), (3, 1))
        y = tf.nn.convolution(x.tensor, b.kernel(*window, x.channels, channels), 1, "SAME", dilations=rate)
    return _with_epilogue(b, x.like(y, channels))


def depthwise(b: Builder, x: Value) -> Value:
    """A depthwise convolution."""
    size, stride, multiplier = b.pick(3, 3, 5, 2, 1), b.pick(1, 1, 2), b.pick(1, 1, 1, 2) if x.channels < 20 else 1
    t, padding, layout = _window(b, x, size, size, stride)
    w = b.weights(size, size, x.channels, multiplier, scale=1 / size)
    y = tf.nn.depthwise_conv2d(t, w, [1, stride, stride, 1], padding)
    return _with_epilogue(b, Value(y, x.channels * multiplier, 4, layout))


def _pointwise(b: Builder, x: Value, channels: int, stride: int = 1) -> Value:
    y = tf.nn.conv2d(x.tensor, b.kernel(1, 1, x.channels, channels), stride, b.pick("SAME", "VALID"))
    return Value(y, channels, 4, x.layout if stride == 1 else object())


def bottleneck(b: Builder, x: Value) -> Value:
    """MobileNet's block: widen, filter each channel, and narrow again."""
    wide = _with_epilogue(b, _pointwise(b, x, x.channels + b.width()))
    return _with_epilogue(b, _pointwise(b, depthwise(b, wide), x.channels))


def downsample(b: Builder, x: Value) -> Value:
    """The end of a ResNet stage, most of whose pixels the strided 1x1 windows after it discard."""
    for _ in range(b.pick(1, 2)):
        y = conv(b, x, strides=(1,)) if b.chance(0.7) else depthwise(b, x)
        if y.layout is x.layout and b.chance(0.7):
            y = bias(b, _pointwise(b, y, x.channels))
            skip = b.pick(x.tensor, x.tensor, tf.nn.avg_pool2d(x.tensor, [1, 9], [1, 99], "SAME"))
            y = x.like(tf.nn.relu(either_order(b, tf.add, y.tensor, skip)))
        x = y
    stride, channels = b.pick(2, 2, 3), b.pick(x.channels, b.width())
    main = _pointwise(b, x, channels, stride)
    if b.chance(0.5):
        pooled = channels == x.channels and b.chance(0.5)
        skip = tf.nn.max_pool2d(x.tensor, 1, stride, "VALID") if pooled else _pointwise(b, x, channels, stride).tensor
        b.note(main.like(skip))
    return _with_epilogue(b, main)


def lstm_cell(b: Builder, gates: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the output and the new memory, with the gates in any order, and rarely with one used twice."""
    admit, forget, fresh, emit = b.random.sample(tf.split(gates, 4, b.pick(1, -1)), 4)
    forget = b.pick(*[forget] * 6, admit, forget + 1)
    kept = either_order(b, tf.multiply, tf.sigmoid(forget), memory)
    memory = either_order(b, tf.add, kept, tf.sigmoid(admit) * tf.tanh(fresh))
    return either_order(b, tf.multiply, tf.sigmoid(emit), tf.tanh(memory)), memory


def lstm_step(b: Builder, x: Value) -> Value:
    """One step of an LSTM outside any loop, whose memory may need broadcasting."""
    memory = b.pick(x.tensor, b.partner(x).tensor, x.tensor[:1], b.broadcast(x))
    output, memory = lstm_cell(b, project(b, x, 4 * x.channels).tensor, memory)
    b.note(x.like(memory))
    return x.like(output)


def upsample(b: Builder, x: Value) -> Value:
    """A transposed convolution, brought back down so that graphs stay small."""
    size, channels, shape = b.pick(2, 3), b.width(), tf.shape(x.tensor)
    w = b.weights(size, size, channels, x.channels, scale=x.channels**-0.5)
    y = tf.nn.conv2d_transpose(x.tensor, w, [shape[0], 2 * shape[1], 2 * shape[2], channels], 2)
    y = _with_epilogue(b, Value(y, channels, 4)).tensor
    return x.like(tf.nn.avg_pool2d(y, 2, 2, "VALID"), channels)


def pool(b: Builder, x: Value) -> Value:
    """Max or average pooling."""
    size, stride = b.pick(1, 2, 3), b.pick(1, 2)
    if b.chance(0.4):
        x = x.like(tf.nn.relu(x.tensor))  # which makes padding with zeros harmless to a maximum
    t, padding, layout = _window(b, x, size, size, stride)
    return Value(b.pick(tf.nn.max_pool2d, tf.nn.avg_pool2d)(t, size, stride, padding), x.channels, 4, layout)


def excite(b: Builder, x: Value) -> Value:
    """Squeeze and excitation."""
    pooled = Value(tf.reduce_mean(x.tensor, list(range(1, x.rank - 1)), keepdims=True), x.channels, x.rank)
    return x.like(either_order(b, tf.multiply, x.tensor, tf.sigmoid(project(b, pooled, x.channels).tensor)))


def layer_norm(b: Builder, x: Value) -> Value:
    """Layer norm and its relatives. The large epsilon keeps a nearly constant row well conditioned."""
    t, epsilon = x.tensor, b.pick(0.01, 0.1)
    axes = b.pick([-1], [-1], [x.rank - 1], [1], list(range(1, x.rank)))
    scale, offset = b.positive(x.channels), b.weights(x.channels)
    mean, variance = tf.nn.moments(t, axes, keepdims=True)
    choices: list[Callable[[], tf.Tensor]] = [
        lambda: tf.nn.batch_normalization(t, mean, variance, offset, scale, epsilon),
        lambda: t * (inverse := tf.math.rsqrt(variance + epsilon) * scale) + (-mean * inverse + offset),
        lambda: _shared(b, x, t - mean) / tf.sqrt(variance + epsilon) * b.broadcast(x) + offset,
        lambda: t * tf.math.rsqrt(tf.reduce_mean(tf.square(t), axes, keepdims=True) + epsilon) * scale,
    ]
    y = b.pick(*choices)()
    return x.like(y + b.pick(mean, variance) if b.chance(0.1) else y)


def attention(b: Builder, x: Value) -> Value:
    """Multi-head attention, by Einsum as in Keras or by transposes and products."""
    heads, size, shape = b.pick(1, 2, 3), b.pick(2, 4, 8, 16), tf.shape(x.tensor)
    sources = [x, *[b.partner(x, same_channels=False) if b.chance(0.3) else x] * 2]

    def weigh(scores: tf.Tensor) -> tf.Tensor:
        scores = b.pick(scores * size**-0.5, scores / size**0.5)
        if b.chance(0.4):
            order = tf.range(shape[1])
            scores += tf.cast(b.pick(order[:, None], b.control) < order, tf.float32) * -1e4
        return tf.nn.softmax(scores)

    if b.chance(0.5):
        q, k, v = (
            tf.einsum("abc,cde->abde", s.tensor, b.kernel(s.channels, heads * size).reshape(-1, heads, size))
            + b.weights(heads, size, scale=0.2)
            for s in sources
        )
        mixed = tf.einsum("acbe,aecd->abcd", weigh(tf.einsum("aecd,abcd->acbe", k, q)), v)
    else:
        q, k, v = (
            tf.transpose(tf.reshape(project(b, s, heads * size).tensor, [shape[0], -1, heads, size]), [0, 2, 1, 3])
            for s in sources
        )
        mixed = tf.transpose(tf.matmul(weigh(tf.matmul(q, k, transpose_b=True)), v), [0, 2, 1, 3])
    merged = x.like(tf.reshape(mixed, [shape[0], shape[1], heads * size]), heads * size)
    return _with_epilogue(b, project(b, merged, x.channels))


def chain(b: Builder, x: Value) -> Value:
    """A run of elementwise ops."""
    for _ in range(b.random.randint(1, 5)):
        x = x.like(_shared(b, x, _elementwise(b, x)))
    return x


def _elementwise(b: Builder, x: Value) -> tf.Tensor:
    t, other = x.tensor, b.pick(b.partner(x).tensor, b.broadcast(x))
    choices: list[Callable[[], tf.Tensor]] = [
        lambda: either_order(b, b.pick(tf.add, tf.minimum, tf.maximum), t, other),
        lambda: either_order(b, tf.subtract, t, other * 0.75),
        lambda: either_order(b, tf.multiply, t, tf.tanh(other)),
        lambda: either_order(b, tf.multiply, t, b.broadcast(x)),
        lambda: t / (tf.square(other) + 1),
        lambda: b.pick(tf.abs, tf.negative, tf.identity, tf.stop_gradient, tf.sin, tf.math.erf)(t),
        lambda: b.pick(tf.sqrt, tf.math.rsqrt, tf.math.log, tf.math.reciprocal)(tf.abs(t) + 0.5),
        lambda: tf.exp(-tf.math.squared_difference(tf.tanh(t), tf.tanh(other))),
        lambda: tf.add_n([t, b.partner(x).tensor, t]) / 2,
        lambda: t - b.pick(tf.reduce_mean, tf.reduce_max)(t, b.random.randrange(x.rank), keepdims=True) / 2,
        lambda: b.pick(tf.nn.softmax, tf.nn.log_softmax)(t),
        lambda: tf.cast(tf.cast(t, tf.float64) * 1.5, tf.float32),
        lambda: activation(b, x).tensor,
    ]
    return b.pick(*choices)()
