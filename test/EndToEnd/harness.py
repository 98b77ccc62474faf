"""Builds ONNX models, runs them with Tenon, and compares with ONNX Runtime.

    def test_add(check):
        g = Graph()
        x = g.input("x", ["n", 3])
        g.result("Add", x, floats(3))
        check(g, {"x": floats(2, 3)}, {"x": floats(5, 3)})

`check` is the fixture form of `check_model`.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import op_coverage
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"

# The flags of the plain lowering and of the tuned default.
LEVELS = {"O0": ["-O0"], "tuned": []}

CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()
# A target that this machine cannot run is covered by the tests in test/Target/CPU.
TARGETS = [
    target
    for target, flag in [
        ("x86-64", "sse2"),
        ("x86-64-v3", "avx2"),
        ("x86-64-v4", "avx512vl"),
    ]
    if flag in CPU_FLAGS
]

_random = np.random.default_rng(0)


def reseed():
    global _random
    _random = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    """Normally distributed values, the same in every run of a test."""
    return np.asarray(_random.standard_normal(shape), dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.asarray(_random.integers(low, high, shape, dtype))


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return integers(-3, 4, *shape).astype(np.float32)


class Graph:
    """A model under construction. Tensors are their names."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes, self.inputs, self.outputs, self.initializers = [], [], [], []
        self.feeds = {}
        # Of other domains than the default one. One that is not here has version 1.
        self.versions = {}

    def input(self, name, shape, dtype=np.float32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def feed(self, value):
        """An input of static shape, which `check_model` fills with `value`."""
        value, name = np.asarray(value), f"in{len(self.inputs)}"
        self.feeds[name] = value
        return self.input(name, value.shape, value.dtype)

    def constant(self, value):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        """An input is a name, a constant's value, or None to leave it out."""
        names = [
            x if isinstance(x, str) else "" if x is None else self.constant(x)
            for x in inputs
        ]
        name = f"{op}_{len(self.nodes)}"
        results = [name, *(f"{name}_{i}" for i in range(1, outputs))]
        self.nodes.append(helper.make_node(op, names, results, name, **attributes))
        return name if outputs == 1 else results

    def output(self, *names):
        self.outputs += [onnx.ValueInfoProto(name=name) for name in names]

    def result(self, op, *inputs, **attributes):
        """A node whose outputs are also outputs of the model."""
        names = self.node(op, *inputs, **attributes)
        self.output(*([names] if isinstance(names, str) else names))
        return names

    def model(self):
        graph = helper.make_graph(
            self.nodes, "test", self.inputs, self.outputs, self.initializers
        )
        opsets = [helper.make_opsetid("", self.opset)]
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets += [helper.make_opsetid(d, self.versions.get(d, 1)) for d in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def tool(name, *arguments, status=0):
    """Runs one of Tenon's programs and checks its exit status."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        compiles = (name, *arguments[:1], status) == ("tenon", "compile", 0)
        done = subprocess.run(
            [BIN / name, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            env=os.environ | {"TENON_PARSER_LOG": log.name} if compiles else None,
        )
        op_coverage.note_compilation(log.read())
    assert done.returncode == status, done.stderr
    return done


def save_model(model, folder):
    """`model` is a Graph, a ModelProto, ONNX text, or the path of a saved one."""
    if isinstance(model, Path):
        return model
    if isinstance(model, Graph):
        model = model.model()
    elif isinstance(model, str):
        model = onnx.parser.parse_model(model)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def compile_model(path, *flags, name="model"):
    compiled = path.with_name(f"{name}.tenon")
    tool("tenon", "compile", path, "-o", compiled, *flags)
    return compiled


def run_arguments(compiled, feeds):
    """Saves the inputs, and returns the arguments of `tenon-run` for them."""
    arguments = [compiled, "--output-dir", compiled.parent / "outputs"]
    for index, (name, value) in enumerate(feeds.items()):
        file = compiled.with_name(f"input_{index}.npy")
        np.save(file, value)
        escaped = name.replace(",", "\\,").replace("=", "\\=")
        arguments += ["--input", f"{escaped}={file}"]
    return arguments


def run_model(compiled, feeds, *flags):
    folder = compiled.parent / "outputs"
    for old in folder.glob("*.npy"):
        old.unlink()
    tool("tenon-run", *run_arguments(compiled, feeds), *flags)
    count = len(list(folder.glob("*.npy")))
    return [np.load(folder / f"output_{index}.npy") for index in range(count)]


def run_reference(path, feeds):
    """ONNX Runtime's outputs, with its optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options).run(None, feeds)


def assert_matches(found, expected, label="", rtol=1e-4, atol=1e-5):
    """Types, shapes, integers, NaNs and infinities must be equal."""
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol, atol, err_msg=label)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=label)
    op_coverage.note_comparison()


def check_model(folder, model, *runs, flags=(), expected=None, **tolerances):
    """Compiles `model` once at each level, and checks each run's outputs.

    A run is a dict of inputs, to which a Graph's own feeds are added. Where ONNX
    Runtime lacks an op or departs from the specification, `expected` gives the
    outputs of the one run. Returns the compiled file of each level.
    """
    path = save_model(model, folder)
    names = [o.name for o in onnx.load(path, load_external_data=False).graph.output]
    own = model.feeds if isinstance(model, Graph) else {}
    runs = [own | run for run in runs or [{}]]
    answers = [expected] if expected else [run_reference(path, run) for run in runs]
    files = {}
    for level, level_flags in LEVELS.items():
        files[level] = compile_model(path, *level_flags, *flags, name=level)
        for index, (run, answer) in enumerate(zip(runs, answers, strict=True)):
            outputs = run_model(files[level], run)
            for name, found, wanted in zip(names, outputs, answer, strict=True):
                label = f"output '{name}' of run {index}, {level}"
                assert_matches(found, wanted, label, **tolerances)
    return files


def check_bits(folder, model, expected):
    """Checks a Graph's outputs at each level, through files that hold any type.

    Values must be equal, and so must the signs of zeros. Any NaN matches another.
    """
    path, arguments = save_model(model, folder), []
    for name, value in (model.feeds if isinstance(model, Graph) else {}).items():
        onnx.save_tensor(numpy_helper.from_array(value), folder / f"{name}.pb")
        arguments += ["--input", f"{name}={folder / name}.pb"]
    names = [o.name for o in onnx.load(path, load_external_data=False).graph.output]
    for level, flags in LEVELS.items():
        outputs = ["--output-dir", folder / level, "--output-format", "pb"]
        tool("tenon-run", compile_model(path, *flags), *arguments, *outputs)
        for index, (name, wanted) in enumerate(zip(names, expected, strict=True)):
            file, label = folder / level / f"output_{index}.pb", f"'{name}', {level}"
            found = numpy_helper.to_array(onnx.load_tensor(file))
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), label
            with np.errstate(invalid="ignore"):
                numbers = (found == found) | (wanted == wanted)
            bits = f"u{found.itemsize}"
            np.testing.assert_array_equal(
                found[numbers].view(bits), wanted[numbers].view(bits), label
            )
    op_coverage.note_comparison()


def assert_run_fails(compiled, feeds, op, message):
    """The run must end with `message`, and name a node of type `op`."""
    stderr = tool("tenon-run", *run_arguments(compiled, feeds), status=1).stderr
    assert f"({op}): " in stderr and message in stderr, stderr
