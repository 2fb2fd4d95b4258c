"""Views, joins and control flow, and the random graphs made of those and of layers."""

from collections.abc import Callable

import tensorflow as tf

from tools.differential import layers
from tools.differential.builder import Builder, Inputs, Value
from tools.differential.layers import Pattern


def random_graph(inputs: Inputs, x: tf.Tensor, y: tf.Tensor, control: tf.Tensor) -> list[tf.Tensor]:
    """Trace the graph for a seed. Its results are its last value and a few from along the way."""
    b = Builder(inputs, [x, y], control)
    last = _grow(b, b.inputs[0], b.random.randint(2, 7))
    return [v.tensor for v in [last, *b.random.sample(b.values, b.pick(0, 0, 1, 2))]]


def _grow(b: Builder, x: Value, steps: int) -> Value:
    for _ in range(steps):
        x = b.note(b.pick(*_ANY_RANK, *_BY_RANK[x.rank])(b, x))
    return x


def _block(b: Builder, x: Value) -> Value:
    """Grow something of x's shape, whose insides stay hidden from the rest of the graph."""
    outside, b.depth = list(b.values), b.depth + 1
    y = _grow(b, x, b.pick(1, 2))
    if y.layout is not x.layout:
        summary = Value(tf.reduce_mean(y.tensor, list(range(y.rank - 1)))[None], y.channels, 2)
        y = x.like(x.tensor + layers.project(b, summary, x.channels).tensor)
    elif y.channels != x.channels:
        y = layers.project(b, y, x.channels)
    b.values, b.depth = outside, b.depth - 1
    return y


def _fork(b: Builder, x: Value) -> Value:
    return x.like(layers.either_order(b, tf.add, _block(b, x).tensor, x.tensor)) if b.depth < 2 else x


def _concat(b: Builder, x: Value) -> Value:
    if b.chance(0.25):
        return Value(tf.concat([x.tensor, b.partner(x).tensor], b.random.randrange(x.rank - 1)), x.channels, x.rank)
    parts = [x, b.partner(x, same_channels=False), layers.dense(b, x)][: b.pick(2, 3)]
    b.random.shuffle(parts)
    joined = x.like(tf.concat([p.tensor for p in parts], b.pick(-1, x.rank - 1)), sum(p.channels for p in parts))
    return joined if joined.channels < 64 else layers.project(b, joined, b.width())


def _split(b: Builder, x: Value) -> Value:
    if x.channels == 1:
        return x.like(tf.pad(x.tensor, [[0, 0]] * (x.rank - 1) + [[1, 2]]), 4)
    if x.channels % 2 == 0 and b.chance(0.5):
        value, gate = tf.split(x.tensor, 2, -1)
        return x.like(value * tf.sigmoid(gate), x.channels // 2)
    cut = b.random.randrange(1, x.channels)
    sizes = [cut, x.channels - cut]
    parts = tf.split(x.tensor, sizes, -1) if b.chance(0.5) else [x.tensor[..., :cut], x.tensor[..., cut:]]
    return b.pick(*[b.note(x.like(part, size)) for part, size in zip(parts, sizes, strict=True)])


def _view(b: Builder, x: Value) -> Value:
    t, shape = x.tensor, tf.shape(x.tensor)
    order = b.random.sample(range(x.rank), x.rank)
    back = [order.index(axis) for axis in range(x.rank)]

    def moved(tensor: tf.Tensor) -> Value:
        return Value(tensor, x.channels, tensor.shape.rank)

    choices: list[Callable[[], Value]] = [
        lambda: x.like(tf.reshape(layers.chain(b, moved(tf.reshape(t, [-1, x.channels]))).tensor, shape)),
        lambda: x.like(tf.transpose(tf.tanh(tf.transpose(t, order)), back)),
        lambda: x.like(tf.transpose(tf.transpose(t, order), back)),
        lambda: x.like(tf.squeeze(tf.expand_dims(t, 1) * 1.5, 1)),
        lambda: x.like(tf.unstack(tf.stack([b.partner(x).tensor, t], axis := b.pick(0, 1, -1)), 2, axis)[1]),
        lambda: x.like(tf.reverse(t, [b.random.randrange(x.rank)])),
        lambda: moved(t[b.pick(slice(-1, None), slice(None, 2), slice(None, None, 2))]),
        lambda: moved(tf.expand_dims(t, 1) if x.rank < 4 else tf.reshape(t, [shape[0], -1, x.channels])),
    ]
    if x.rank > 2:
        choices += [
            lambda: moved(t[:, b.pick(0, -1, slice(None, None, 2), slice(-2, None))]),
            lambda: moved(b.pick(tf.reduce_mean, tf.reduce_max)(t, b.pick([1], list(range(1, x.rank - 1))))),
            lambda: moved(tf.transpose(t, [1, 0, *range(2, x.rank)])),
        ]
    return b.pick(*choices)()


def _where(b: Builder, x: Value) -> Value:
    """Selection by the inputs' own numbers, which rounding cannot change."""
    if x.layout is b.inputs[0].layout:
        mask = b.pick(*b.inputs).tensor[..., 0] > 0
        if b.chance(0.5):
            return x.like(tf.where(mask[..., None], x.tensor, b.partner(x).tensor))
        kept = tf.gather_nd(x.tensor, tf.where(mask))
        return Value(tf.concat([kept, b.weights(1, x.channels)], 0), x.channels, 2)  # never empty
    axis = b.random.randrange(x.rank - 1)
    chosen = tf.where(tf.range(tf.shape(x.tensor)[axis]) % (b.control + 1) < 1)[:, 0]
    return Value(tf.gather(x.tensor, chosen, axis=axis), x.channels, x.rank)


def _branch(b: Builder, x: Value) -> Value:
    if b.depth >= 2:
        return x

    def grown() -> tf.Tensor:
        return _block(b, x).tensor

    if b.chance(0.3):
        return x.like(_shaped(x, tf.switch_case(b.control, [grown, lambda: x.tensor, grown])))
    return x.like(_shaped(x, tf.cond(b.control > b.pick(0, 1), grown, b.pick(grown, lambda: b.partner(x).tensor))))


def _loop(b: Builder, x: Value) -> Value:
    if b.depth >= 1:
        return x

    def body(i: tf.Tensor, p: tf.Tensor, q: tf.Tensor) -> list[tf.Tensor]:
        step = _shaped(x, tf.tanh(_block(b, x.like(p)).tensor / 2))
        return [i + 1, *b.pick([step, q], [step, p], [q, step], [step, step])]

    turns, loose = b.pick(b.control, b.control, 2), tf.TensorShape([None] * x.rank)
    start = [0, x.tensor, b.partner(x).tensor]
    _, p, q = tf.while_loop(lambda i, *_: i < turns, body, start, [tf.TensorShape([]), loose, loose])
    b.note(x.like(_shaped(x, q)))
    return x.like(_shaped(x, p))


def _recur(b: Builder, x: Value) -> Value:
    """An LSTM over tensor lists."""
    units = b.width()
    w, u, offset = b.kernel(x.channels, 4 * units), b.kernel(units, 4 * units), b.weights(4 * units)

    def step(state: tuple[tf.Tensor, ...], row: tf.Tensor) -> tuple[tf.Tensor, ...]:
        gates = tf.nn.bias_add(tf.matmul(row, w) + tf.matmul(state[0], u), offset)
        if b.chance(0.2):
            gates += row[:, :1]  # so that the row's product cannot simply move out of the loop
        return tuple(map(_loosened, layers.lstm_cell(b, gates, state[1])))

    start = _loosened(tf.zeros([tf.shape(x.tensor)[0], units]))
    states = tf.scan(step, tf.transpose(x.tensor, [1, 0, 2]), (start, start), reverse=b.chance(0.3))
    return x.like(tf.transpose(b.pick(*states), [1, 0, 2]), units)


def _loosened(matrix: tf.Tensor) -> tf.Tensor:
    """Hide a matrix's shape from tracing, which wants a loop's to be no more exact at the start than later."""
    return tf.compat.v1.placeholder_with_default(matrix, [None, None])


def _shaped(like: Value, tensor: tf.Tensor) -> tf.Tensor:
    """Tell tracing the shape that control flow hid from it."""
    tensor.set_shape(like.tensor.shape)
    return tensor


_ANY_RANK: list[Pattern] = [
    *[layers.dense, layers.chain, _view] * 2,
    *[layers.layer_norm, layers.activation, layers.batch_norm, layers.residual],
    *[_fork, _concat, _split, _where, _branch, _loop],
]
_BY_RANK: dict[int, list[Pattern]] = {
    2: [*[layers.dense] * 3, layers.lstm_step],
    3: [*[layers.attention] * 4, layers.layer_norm, layers.excite, layers.reshaped_conv, _recur, _recur],
    4: [
        *[layers.conv] * 9,
        *[layers.depthwise, layers.bottleneck, layers.downsample, layers.pool] * 3,
        *[layers.excite, layers.upsample, layers.reshaped_conv],
    ],
}
