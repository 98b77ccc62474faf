"""Small networks of every common kind of layer, with a dynamic batch size."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

# Builds a model. It may be given a batch size, and a value for other dynamic extents.
Network = Callable[[tuple[int, int] | None], Any]

NETWORKS: dict[str, Network] = {}
WITH_LOOPS: list[str] = []
# Without TensorFlow's own ops, the converter refuses these too.
WITH_FLEX_OPS = ["causal_attention", "ranking", "spectral_mask"]
QUANTIZED = ["mlp", "mobile_block", "conv1d"]

Body = Callable[..., Any]


def network(
    *shapes: tuple[int | None, ...], dtype: str = "float32", loops: bool = False
) -> Callable[[Body], Body]:
    """Registers a function of Keras tensors. `shapes` leave out the batch."""

    def register(body: Body) -> Body:
        def build(size: tuple[int, int] | None) -> Any:
            batch, extent = size or (None, None)
            inputs = [
                keras.Input([n or extent for n in shape], batch, dtype, name=f"x{i}")
                for i, shape in enumerate(shapes)
            ]
            return keras.Model(inputs if len(inputs) > 1 else inputs[0], body(*inputs))

        NETWORKS[body.__name__] = build
        if loops:
            WITH_LOOPS.append(body.__name__)
        return body

    return register


def chain(x: Any, *steps: Any) -> Any:
    for step in steps:
        x = step(x)
    return x


@network((10,))
def mlp(x: Any) -> Any:
    return chain(
        x,
        layers.Dense(16, "relu"),
        layers.BatchNormalization(),
        layers.Dropout(0.3),
        layers.Dense(4, "softmax"),
    )


@network((8,))
def activations(x: Any) -> Any:
    names = """celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu
        log_sigmoid log_softmax mish relu6 selu silu soft_shrink softplus softsign
        squareplus tanh_shrink"""
    results = [layers.Activation(name)(x) for name in names.split()]
    return layers.Concatenate()([*results, layers.PReLU()(x), layers.ReLU(1.0, 0.1)(x)])


@network((None, None, 3))
def convnet(x: Any) -> Any:
    return chain(
        x,
        layers.Rescaling(0.5, 0.1),
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPooling2D(2),
        layers.Conv2D(8, 3, 2, "same", groups=2),
        layers.AveragePooling2D(2, padding="same"),
        layers.GlobalMaxPooling2D(),
        layers.Dense(3),
    )


@network((16, 16, 8))
def mobile_block(x: Any) -> Any:
    y = chain(
        x,
        layers.Conv2D(16, 1, activation="hard_silu"),
        layers.ZeroPadding2D(),
        layers.DepthwiseConv2D(3),
        layers.BatchNormalization(),
    )
    gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
    y = y * layers.Conv2D(16, 1, activation="sigmoid")(gate)
    return x + layers.SeparableConv2D(8, 3, padding="same")(y)


@network((None, None, 3))
def unet(x: Any) -> Any:
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    low = layers.Conv2D(8, 3, 2, "same")(skip)
    ups = [
        layers.Conv2DTranspose(4, 3, 2, "same")(low),
        layers.UpSampling2D()(low),
        layers.UpSampling2D(interpolation="bilinear")(low),
    ]
    return layers.Cropping2D(1)(layers.Conv2D(2, 1)(layers.Concatenate()([skip, *ups])))


@network((None, None, 4))
def dilated(x: Any) -> Any:
    x = layers.Conv2D(4, 3, padding="same", dilation_rate=2)(x)
    return layers.DepthwiseConv2D(3, padding="same", dilation_rate=3)(x)


@network((None, 4))
def conv1d(x: Any) -> Any:
    return chain(
        x,
        layers.Conv1D(8, 3, padding="same", activation="relu"),
        layers.MaxPooling1D(),
        layers.SeparableConv1D(6, 3),
        layers.GlobalAveragePooling1D(),
    )


@network((None, 4))
def wavenet(x: Any) -> Any:
    for rate in (1, 2, 4):
        y = layers.Conv1D(8, 2, padding="causal", dilation_rate=rate)(x)
        x = x + ops.tanh(y[..., :4]) * ops.sigmoid(y[..., 4:])
    return layers.UpSampling1D()(layers.Conv1DTranspose(2, 4, 2)(x))


@network((None, 12))
def reshaped_depthwise(x: Any) -> Any:
    return layers.DepthwiseConv2D(3)(layers.Reshape((-1, 3, 4))(x))


@network((4, 6, 6, 2))
def conv3d(x: Any) -> Any:
    return chain(
        x,
        layers.Conv3D(4, 3, padding="same"),
        layers.Conv3DTranspose(2, 2, 2),
        layers.Flatten(),
        layers.Dense(3),
    )


@network((None, None, 8))
def normalizations(x: Any) -> Any:
    kinds = [
        layers.LayerNormalization(),
        layers.GroupNormalization(2),
        layers.RMSNormalization(),
        layers.UnitNormalization(),
        layers.Normalization(mean=0.5, variance=2.0),
    ]
    return [kind(x) for kind in kinds]


@network((None, None, 3))
def resizing(x: Any) -> Any:
    return [
        layers.Resizing(7, 9)(x),
        layers.Resizing(15, 5, "nearest")(x),
        layers.CenterCrop(8, 8)(layers.Resizing(10, 12)(x)),
    ]


@network((6,), (6,))
def merging(a: Any, b: Any) -> Any:
    kinds = [layers.Average, layers.Maximum, layers.Multiply, layers.Subtract]
    cosine = layers.Dot(1, normalize=True)([a, b])
    joined = layers.Concatenate()([cosine, *(kind()([a, b]) for kind in kinds)])
    return layers.Permute((2, 1))(layers.RepeatVector(2)(joined))


@network((6,))
def discretization(x: Any) -> Any:
    return layers.Dense(2)(layers.Discretization([-1, 0, 1], output_mode="one_hot")(x))


@network((None,), dtype="int32")
def masked_embedding(x: Any) -> Any:
    y = layers.Embedding(20, 8, mask_zero=True)(x)
    return layers.Dense(2)(layers.GlobalAveragePooling1D()(y))


@network((None, 16))
def causal_attention(x: Any) -> Any:
    x = x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x)
    return x + chain(x, layers.Dense(32, "gelu"), layers.Dense(16))


@network((None,), dtype="int32")
def masked_encoder(x: Any) -> Any:
    y = layers.Embedding(20, 16, mask_zero=True)(x)
    y = layers.MultiHeadAttention(4, 4)(y, y)
    return layers.GlobalAveragePooling1D()(layers.LayerNormalization()(y))


@network((None, 16), (5, 16))
def grouped_attention(x: Any, memory: Any) -> Any:
    return layers.GroupQueryAttention(4, 4, 2)(x, memory)


@network((None, 8), (None, 8))
def classic_attention(query: Any, value: Any) -> Any:
    luong = layers.Attention(use_scale=True)([query, value], use_causal_mask=True)
    return luong + layers.AdditiveAttention()([query, value])


@network((16, 16, 3))
def vision_transformer(x: Any) -> Any:
    x = layers.Reshape((16, 48))(ops.image.extract_patches(x, 4))
    x = layers.EinsumDense("abc,cd->abd", (16, 8), bias_axes="d")(x)
    return layers.Dense(3)(layers.MultiHeadAttention(2, 4)(x, x)[:, 0])


@network((None, 6))
def ranking(x: Any) -> Any:
    values, indices = ops.top_k(x, 3)
    best = ops.one_hot(ops.argmax(x, -1), 6)
    picked = ops.take_along_axis(ops.cumsum(x, 1), indices, 2)
    return [values + picked, ops.where(x > 0, best, ops.sort(x)), indices]


@network((400,))
def spectrogram(x: Any) -> Any:
    def features(signal: Any) -> Any:
        power = tf.abs(tf.signal.stft(signal, 100, 40)) ** 2
        mel = tf.signal.linear_to_mel_weight_matrix(16, 65)
        return tf.math.log(tf.tensordot(power, mel, 1) + 1)

    return layers.Dense(4)(layers.Lambda(features, (8, 16))(x))


@network((600,))
def mel_spectrogram(x: Any) -> Any:
    return layers.MelSpectrogram(128, 64, num_mel_bins=12)(x)


@network((400,))
def spectral_mask(x: Any) -> Any:
    real, imaginary = ops.stft(x, 64, 16, 64)
    gain = layers.Dense(33, "sigmoid")(ops.sqrt(real * real + imaginary * imaginary))
    return ops.istft((real * gain, imaginary * gain), 64, 16, 64)


@network((None, 5), loops=True)
def lstm(x: Any) -> Any:
    return chain(
        x, layers.LSTM(8, return_sequences=True), layers.LSTM(6), layers.Dense(3)
    )


@network((None, 5), loops=True)
def gru(x: Any) -> Any:
    return layers.GRU(8, return_sequences=True, return_state=True)(x)


@network((None, 5), loops=True)
def simple_rnn(x: Any) -> Any:
    cells = [layers.SimpleRNNCell(6), layers.GRUCell(4, reset_after=False)]
    return layers.RNN(cells, go_backwards=True)(x)


@network((None,), dtype="int32", loops=True)
def masked_bilstm(x: Any) -> Any:
    return chain(
        x,
        layers.Embedding(20, 6, mask_zero=True),
        layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
        layers.Bidirectional(layers.GRU(4)),
    )


@network((None, 5), (None, 3), loops=True)
def encoder_decoder(source: Any, target: Any) -> Any:
    _, *state = layers.LSTM(6, return_state=True)(source)
    decoded = layers.LSTM(6, return_sequences=True)(target, initial_state=state)
    return layers.Dense(4, "softmax")(decoded)


@network((None, 6, 6, 2), loops=True)
def conv_lstm(x: Any) -> Any:
    return layers.ConvLSTM2D(3, 3, padding="same")(x)


@network((None, 6, 6, 2), loops=True)
def time_distributed(x: Any) -> Any:
    return layers.TimeDistributed(layers.Conv2D(3, 3))(x)


@network((None, 4), loops=True)
def mapped_rows(x: Any) -> Any:
    def each(rows: Any) -> Any:
        sums = tf.scan(lambda total, row: 0.5 * total + row, rows)
        return tf.cond(tf.reduce_sum(rows) > 0, lambda: sums, lambda: -rows)

    return layers.Lambda(lambda batch: tf.map_fn(each, batch), (None, 4))(x)
