"""ONNX's Fourier transforms, windows and linear algebra."""

import numpy as np
import pytest
from harness import (
    Graph,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_model,
    save_model,
)


def to_complex(x):
    return x[..., 0] + 1j * x[..., 1]


def to_parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def test_static_lengths(check):
    """One matrix, three factors, and a prime."""
    g, wanted = Graph(20), []
    for length, inverse in [(1, 0), (12, 1), (2048, 0), (37, 0)]:
        x = floats(2, length, 2)
        g.result("DFT", g.feed(x), inverse=inverse)
        wanted.append(to_parts((np.fft.ifft if inverse else np.fft.fft)(to_complex(x))))
    check(g, expected=wanted)


def test_one_side(check):
    g, wanted = Graph(17), []
    real, half = floats(2, 9, 3, 1), floats(2, 5, 3, 2)
    for length in [None, 5]:
        g.result("DFT", g.feed(real), length, onesided=1)
        wanted.append(to_parts(np.fft.rfft(real[..., 0], length, 1)))
        g.result("DFT", g.feed(half), length, onesided=1, inverse=1)
        wanted.append(to_parts(np.fft.irfft(to_complex(half), length, 1))[..., :1])
    check(g, expected=wanted)


def test_axis_and_length_of_a_run(tmp_path):
    g, x = Graph(20), floats(3, 4, 700, 2)
    numbers = [g.input(name, [], np.int64) for name in ["length", "axis"]]
    g.result("DFT", g.input("x", [3, "a", "b", 2]), *numbers)
    compiled = compile_model(save_model(g, tmp_path))
    for axis, length in [(0, 2), (1, 1), (-2, 1000)]:
        run = {"x": x, "length": np.int64(length), "axis": np.int64(axis)}
        wanted = np.fft.fft(to_complex(x.astype(np.float64)), length, axis % 4)
        assert_matches(*run_model(compiled, run), to_parts(wanted))


def test_stft(check):
    g = Graph(17)
    x = g.input("x", ["n", "t", 1])
    g.result("STFT", x, 16, floats(64))
    g.result("STFT", x, g.feed(5), None, g.feed(8), onesided=0)
    g.result("STFT", g.feed(floats(2, 20)), 3, floats(8), 8)
    check(g, {"x": floats(2, 100, 1)}, {"x": floats(1, 64, 1)}, atol=1e-4)


def test_windows_and_mel_filters(check):
    g = Graph(17)
    for op in ["HannWindow", "HammingWindow", "BlackmanWindow"]:
        g.result(op, 8)
        g.result(op, g.feed(np.int32(5)), periodic=0, output_datatype=11)
    g.result("MelWeightMatrix", 40, 512, 16000, 20.0, 7600.0)
    edges = np.float32(0), np.float32(4000)
    g.result("MelWeightMatrix", *map(g.feed, [8, 16, 8192, *edges]))
    check(g)


EQUATIONS = {
    "ij,jk->ki": [(2, 3), (3, 4)],
    "bhqd, bhkd -> bhqk": [(2, 1, 3, 4), (2, 3, 5, 4)],
    "...ij,...j": [(2, 1, 3, 4), (5, 4)],
    "a...b,c->c...a": [(2, 3, 4), (2,)],
    "iji->ji": [(3, 2, 3)],
    "iii": [(3, 3, 3)],
    "bA": [(2, 3)],
    "ij,ij->": [(2, 1), (2, 3)],
    "ab,bc,cb,d->ad": [(2, 3), (3, 4), (4, 3), (2,)],
    ",i->i": [(), (3,)],
    "ij,jk": [(2, 0), (0, 3)],
}


def test_einsum(check):
    g, wanted = Graph(), []
    for equation, shapes in EQUATIONS.items():
        for operands in (
            [floats(*s) for s in shapes],
            [integers(-9, 9, *s) for s in shapes],
        ):
            g.result("Einsum", *map(g.feed, operands), equation=equation)
            wanted.append(np.einsum(equation, *operands))
    check(g, expected=wanted)


def test_einsum_of_dynamic_extents(check):
    g = Graph()
    x = g.input("x", ["b", "t", "d"])
    g.result("Einsum", x, floats(4, 3, 2), equation="btd,dhk->bhtk")
    g.result("Einsum", x, x, equation="btd,bsd->bts")
    check(g, {"x": floats(2, 3, 4)}, {"x": floats(1, 7, 4)})


def test_det(check):
    g = Graph()
    special = [
        [[0, 1], [1, 0]],
        [[1, 2], [2, 4]],
        [[0, 1], [0, 2]],
        [[1, np.nan], [0, 1]],
    ]
    inputs = [floats(2, 3, 7, 7), np.float32(special), floats(0, 0)]
    g.result("Det", g.input("x", ["a", 3, "n", "n"]))
    for x in inputs[1:]:
        g.result("Det", g.feed(x))
    with np.errstate(invalid="ignore"):
        check(g, {"x": inputs[0]}, expected=[np.linalg.det(x) for x in inputs])


@pytest.mark.parametrize("length", [1, 2, 64, 97, 4096, 5000])
def test_a_dynamic_length_picks_its_algorithm(check, length):
    x = floats(2, length, 2)
    spectrum = np.fft.fft(x[..., 0].astype(float) + 1j * x[..., 1])
    g = Graph()
    g.result("DFT", g.input("x", [2, "n", 2]))
    expected = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    check(g, {"x": x}, expected=[expected], atol=2e-6 * length**0.5)
