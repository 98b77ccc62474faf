"""TensorFlow's complex numbers and Fourier transforms, against NumPy's."""

import numpy as np
from graphdef import Graph, Raw, refusal
from harness import floats

C = np.complex64


def feed_complex(g, *shape):
    real, imaginary = floats(2, *shape)
    return g.add("Complex", real, imaginary), real + 1j * imaginary


def expect_complex(g, expected, *op, **attributes):
    name = g.add(*op, **attributes)
    g.expect(expected.real, "Real", name)
    g.expect(expected.imag, "Imag", name)


def test_transforms(tmp_path):
    g, x = Graph(), floats(2, 3, 5)
    name, z = feed_complex(g, 2, 3, 5)
    for suffix, lengths in {"": [7], "2D": [2, 8], "3D": [3, 2, 4]}.items():
        axes = range(-len(lengths), 0)
        expect_complex(g, np.fft.fftn(z, axes=axes), "FFT" + suffix, name, Tcomplex=C)
        expect_complex(g, np.fft.ifftn(z, axes=axes), "IFFT" + suffix, name)
        expect_complex(g, np.fft.rfftn(x, lengths, axes), "RFFT" + suffix, x, lengths)
        g.expect(np.fft.irfftn(z, lengths, axes), "IRFFT" + suffix, name, lengths)
    g.check(tmp_path)


def test_complex_arithmetic(tmp_path):
    g, x = Graph(), floats(3)
    (p, a), (q, b) = feed_complex(g, 2, 3), feed_complex(g, 3)
    for op, y in {"AddV2": a + b, "Sub": a - b, "Mul": a * b, "RealDiv": a / b}.items():
        expect_complex(g, y, op, p, q, T=C)
    for op, y in {"Conj": a.conj(), "Exp": np.exp(a), "Square": a * a}.items():
        expect_complex(g, y, op, p, T=C)
    expect_complex(g, a.T, "Transpose", p, [1, 0], T=C)
    expect_complex(g, a.sum(-1), "Sum", p, -1, T=C)
    expect_complex(g, np.hstack([a, a]), "ConcatV2", p, p, -1, T=C)
    expect_complex(g, x + 0j, "Cast", x, SrcT=np.float32, DstT=C)
    expect_complex(g, b, "Const", value=b.astype(C))
    repeated = (
        "dtype: DT_COMPLEX64 tensor_shape { dim { size: 2 } } scomplex_val: [1, 2]"
    )
    expect_complex(g, np.full(2, 1 + 2j), "Const", value=Raw(f"tensor {{{repeated}}}"))
    g.expect(np.int32([2, 3]), "Shape", p, T=C)
    g.expect(a.real, "Cast", p, SrcT=C, DstT=np.float32)
    g.expect(np.angle(a), "Angle", p)
    g.check(tmp_path)


def test_a_magnitude_does_not_overflow(tmp_path):
    g = Graph()
    real = np.float32([3e30, 0, -np.inf, np.inf, np.nan, 3])
    imaginary = np.float32([-4e30, 0, 1, np.inf, 1, 3])
    g.expect(np.hypot(real, imaginary), "ComplexAbs", g.add("Complex", real, imaginary))
    g.check(tmp_path)


def test_complex_refusals(tmp_path):
    g = Graph()
    z, _ = feed_complex(g, 3)
    assert f"the output '{z}' is complex" in refusal(g.save(tmp_path))
    g.add("Real", g.add("Tanh", z, T=C))
    assert "(Tanh): this op is not supported on complex" in refusal(g.save(tmp_path))
