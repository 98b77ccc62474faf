"""TFLite's hybrid kernels read weights as int8, also where the file says UINT8."""

import numpy as np
import pytest
from harness import floats, integers
from tflite_models import Model, Quantized

SCALE = 2**-7


@pytest.mark.parametrize("zero", [0, 128])
def test_weights_typed_uint8(tmp_path, zero):
    m = Model()

    def weights(*shape):
        """The tensor as TensorFlow 1 stored it, and what it stands for."""
        codes = integers(-127, 128, *shape, dtype=np.int8)
        return Quantized(codes.view(np.uint8), SCALE, zero), codes * np.float32(SCALE)

    x, bias, (w, real) = floats(2, 16), floats(4), weights(4, 16)
    y = x @ real.T + bias
    m.op("FULLY_CONNECTED", [m.feed(x), w, bias], y, "FullyConnected")

    image, kernel = x.reshape(1, 1, 2, 16), w.value.reshape(4, 1, 1, 16)
    inputs = [m.feed(image), Quantized(kernel, SCALE, zero), bias]
    m.op("CONV_2D", inputs, y.reshape(1, 1, 2, 4), "Conv2D", stride_h=1, stride_w=1)

    state = np.zeros((2, 4), np.float32)
    inputs = [m.feed(x), w, weights(4, 4)[0], bias, m.state(state)]
    m.op("RNN", inputs, y, "RNN")

    filters, taps = weights(4, 3)
    history = m.state(np.zeros((2, 12), np.float32))
    filtered = x @ real.T * taps[:, -1] + bias
    m.op("SVDF", [m.feed(x), w, filters, bias, history], filtered, "SVDF", rank=1)

    gate = 1 / (1 + np.exp(-y))
    inputs = [m.feed(x), *[w] * 4, *[weights(4, 4)[0]] * 4, *[None] * 3, *[bias] * 4]
    inputs += [None, None, m.state(state), m.state(state)]
    hidden = gate * np.tanh(gate * np.tanh(y))
    m.op("LSTM", inputs, hidden, "LSTM", fused_activation_function="TANH")

    # TFLite refuses a table with a zero point.
    table = Quantized(w.value, SCALE)
    m.op("EMBEDDING_LOOKUP", [m.feed([3, 0]), table], real[[3, 0]])
    table = Quantized(w.value, [SCALE * 2**i for i in range(4)])
    m.op("EMBEDDING_LOOKUP", [m.feed([2]), table], real[[2]] * 4)
    m.check(tmp_path)


def test_dequantize_reads_uint8_as_unsigned(tmp_path):
    m, x = Model(), Quantized(np.uint8([0, 128, 255]), 0.5, 128)
    m.op("DEQUANTIZE", [x], np.float32([-64, 0, 63.5]))
    m.check(tmp_path)
