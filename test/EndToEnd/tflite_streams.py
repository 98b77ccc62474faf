"""TFLite models that keep state, and the results of TFLite itself for 50 calls of each.

With the package ai-edge-litert on the path, running this file prints
Inputs/tflite-streams.txt.
"""

import tempfile
from pathlib import Path

import numpy as np
from tflite_kernels import I8, draw, recurrent
from tflite_models import Model

CALLS = 50


def reals(*shape, scale=0.4):
    return draw(I8, *shape).astype(np.float32) * np.float32(scale / 128)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def lstm_inputs(m, salt):
    """The weights of one direction, and its state."""
    blocks = [reals(salt + 4, 6, 5), reals(salt + 4, 6, 6), reals(salt + 4, 6)]
    w, r, b = (list(block[:4]) for block in blocks)
    return [*w, *r, *[None] * 3, *b, None, None], [m.state(zeros(2, 6)) for _ in "hc"]


def float_layers(m):
    tanh = {"fused_activation_function": "TANH"}
    x, first = m.feed(reals(3, 2, 5)), m.feed(reals(2, 5))
    sequence, timed = zeros(3, 2, 6), tanh | {"time_major": True}
    weights, state = lstm_inputs(m, 0)
    inputs = [x, *weights, *state, *[None] * 4]
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, sequence, "SequenceLSTM", **timed)
    weights, state = lstm_inputs(m, 1)
    m.op("LSTM", [first, *weights, *state, *[None] * 4], sequence[0], "LSTM", **tanh)
    (w0, s0), (w1, s1) = lstm_inputs(m, 2), lstm_inputs(m, 3)
    inputs, both = [x, *w0, *w1, *s0, *s1, *[None] * 9], (sequence, sequence)
    m.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, both, "BidirectionalLSTM", **timed)

    def rnn():
        return [reals(6, 5), reals(6, 6), reals(6), m.state(zeros(2, 6))]

    m.op("RNN", [first, *rnn()], sequence[0], "RNN", **tanh)
    m.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn()], sequence, "SequenceRNN", **timed)
    inputs = [x, *rnn(), *rnn(), *[None] * 3]
    m.op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, both, "BidirectionalRNN", **timed)
    inputs = [first, reals(12, 5), reals(12, 7), reals(6), m.state(zeros(2, 84))]
    m.op("SVDF", inputs, sequence[0], "SVDF", rank=2)


def handle(m, name):
    tensor = m.op("VAR_HANDLE", [], np.int32(0), "VarHandle", shared_name=name)
    m.graph["tensors"][tensor.index]["type"] = "RESOURCE"
    return tensor


def resource_variables(m):
    """A ring of frames, a counter that is read twice, and a variable that never changes."""
    firsts = {"ring": reals(4, 3), "count": np.int32([7]), "gain": reals(3, scale=2)}
    once = Model(m)
    for name, value in firsts.items():
        once.op("ASSIGN_VARIABLE", [handle(once, name), value], ())
    once.returns()
    m.op("CALL_ONCE", [], (), "CallOnce", init_subgraph_index=once.index)
    ring, count, gain = (handle(m, name) for name in firsts)

    def read(variable, name):
        return m.op("READ_VARIABLE", [variable], firsts[name])

    frame = m.op("MUL", [m.feed(reals(1, 3)), read(gain, "gain")], zeros(1, 3), "Mul")
    parts = [read(ring, "ring"), frame]
    window = m.op("CONCATENATION", parts, zeros(5, 3), "Concatenation", axis=0)
    m.op(
        "ASSIGN_VARIABLE",
        [ring, m.op("SLICE", [window, [1, 0], [4, 3]], zeros(4, 3))],
        (),
    )
    before = read(count, "count")
    m.op("ASSIGN_VARIABLE", [count, m.op("ADD", [before, [2]], [0], "Add")], ())
    m.returns(window, before, read(count, "count"))


MODELS = [float_layers, recurrent, resource_variables]


def summarize(build, m, run):
    """A line for each output, with three sums that each depend on every element of it."""
    calls = [
        run({name: np.roll(value, 7 * call) for name, value in m.feeds.items()})
        for call in range(CALLS)
    ]
    for index, outputs in enumerate(zip(*calls, strict=True)):
        values = np.ravel(outputs).astype(np.float64)
        yield [build.__name__, str(index), *draw(I8, 3, len(values)) @ values]


def open_tflite(path):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    reference = OpResolverType.BUILTIN_REF
    tflite = Interpreter(str(path), experimental_op_resolver_type=reference)
    tflite.allocate_tensors()

    def run(feeds):
        for port in tflite.get_input_details():
            tflite.set_tensor(port["index"], feeds[port["name"]])
        tflite.invoke()
        return [
            tflite.get_tensor(port["index"]) for port in tflite.get_output_details()
        ]

    return run


def main():
    for build in MODELS:
        m = Model()
        build(m)
        with tempfile.TemporaryDirectory() as folder:
            for name, index, *sums in summarize(
                build, m, open_tflite(m.save(Path(folder)))
            ):
                print(name, index, *(f"{x:.3f}" for x in sums))


if __name__ == "__main__":
    main()
