"""Models on an accelerator: placement, transfers, streams and the runtime.

They run on OpenCL, and on the driver of test/Plugin/Inputs/Vendor.cpp, which delays
all work for as long as the plan's waits allow.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tenon
from harness import (
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)

from tenon_utils.runtime import Session

VENDOR = ROOT / "build" / "test" / "Plugin" / "libvendor.so"
OPENCL = ["--target", "opencl"]
HEAD = '<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>'

# Unfused, its kernels have three distinct functions, which PoCL compiles once.
BRANCHES = """g (float[n, 64] x, float[n, 64] y) => (p, q) {
    [a] a = Tanh(x)    [b] b = Tanh(y)    [c] c = Add(x, y)
    [d] d = Sub(a, c)  [e] e = Tanh(b)    [f] f = Tanh(c)
    [g] g = Add(e, f)  [h] h = Tanh(d)    [i] i = Sub(g, a)
    [p] p = Add(h, i)  [q] q = Sub(b, g) }"""

SPLIT = """g (float[n, 64] x) => (y) {
    [first] a = Tanh(x)  [custom] b = vendor.Reverse(a)  [last] y = Add(b, a) }"""

LOOKUP = """g (int64[3] i) => (y) <float[4] table = {1, 2, 4, 8}> {
    [pick] a = Gather(table, i)  y = Tanh(a) }"""


@pytest.fixture
def build(tmp_path):
    """Compiles a graph in ONNX's text for OpenCL."""

    def build(text, *flags):
        path = save_model(HEAD + text, tmp_path)
        return compile_model(path, *OPENCL, "--plugin", VENDOR, *flags)

    return build


def inspect(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)


def placements(compiled):
    kernels = inspect(compiled)["kernels"]
    return {node: (k["device"], k["reason"]) for k in kernels for node in k["nodes"]}


def transfers(compiled):
    return [transfer["name"] for transfer in inspect(compiled)["transfers"]]


def assert_runs(compiled, *runs, plugins=(), expect=None):
    """Checks each run in turn, all in one session."""
    with closing(Session(compiled, 1, runs[0], plugins)) as session:
        assert session.target == "opencl"
        for feeds in runs:
            session.bind(feeds)
            session.run()
            source = compiled.with_name("model.onnx")
            wanted = expect(**feeds) if expect else run_reference(source, feeds)
            for pair in zip(session.outputs(), wanted, strict=True):
                assert_matches(*pair)


def assert_runs_on_both(compiled, *runs):
    for plugins in [], [VENDOR]:
        assert_runs(compiled, *runs, plugins=plugins)


def pair(rows):
    return {"x": floats(rows, 64), "y": floats(rows, 64)}


def vendor_counts(text):
    return {call: int(n) for call, n in re.findall(r"vendor: (\w+) (\d+)", text)}


def test_network(check):
    g = Graph()
    x = g.input("x", ["n", 3, 10, 10])
    a = g.node("Relu", g.node("Conv", x, floats(8, 3, 3, 3), floats(8), pads=[1] * 4))
    b = g.node("Add", a, g.node("Conv", a, floats(8, 8, 1, 1)))
    c = g.node("Flatten", g.node("MaxPool", b, kernel_shape=[5, 5], strides=[5, 5]))
    g.result("Softmax", g.node("MatMul", c, floats(32, 5) / 50))
    runs = [{"x": floats(n, 3, 10, 10)} for n in (2, 0)]
    for file in check(g, *runs, flags=[*OPENCL, "--no-fallback"]).values():
        report = inspect(file)
        assert {kernel["device"] for kernel in report["kernels"]} == {"opencl"}
        assert [transfer["to"] for transfer in report["transfers"]] == ["opencl", "cpu"]
        assert report["targets"][0]["weight_bytes"] == 0


def test_the_compiler_runs_what_it_compiles(build):
    """Its LLVM and the one inside an OpenCL driver share a process."""
    source, feeds = build(BRANCHES).with_name("model.onnx"), pair(2)
    tool("tenon", "run", *run_arguments(source, feeds), *OPENCL, "--disable-fusion")
    found = np.load(source.parent / "outputs" / "output_0.npy")
    assert_matches(found, run_reference(source, feeds)[0])


# Placement


def test_custom_op_in_the_middle(build):
    compiled = build(SPLIT)
    placed = placements(compiled)
    assert placed["first"] == placed["last"] == ("opencl", "it is the target")
    assert placed["custom"][0] == "cpu"
    assert "custom op" in placed["custom"][1]
    assert transfers(compiled) == ["upload x", "download a", "upload b", "download y"]
    text = tool("tenon", "inspect", compiled).stdout
    assert re.search(r"custom +cpu +stream \d +custom +opencl cannot run it", text)
    assert re.search(r"upload x +to opencl +stream 0 +256\*n bytes", text)

    def expect(x):
        return [np.tanh(x)[::-1, ::-1] + np.tanh(x)]

    runs = [{"x": floats(n, 64)} for n in (2, 2, 50, 1)]
    assert_runs(compiled, *runs, plugins=[VENDOR], expect=expect)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-fallback"], "node 'custom' (Reverse): opencl cannot run it, and --no"),
        (["--place=custom=opencl"], "opencl cannot run it, but it is pinned there"),
        (["--place=frist=cpu"], "cannot place 'frist'"),
    ],
)
def test_refused_placement(tmp_path, flags, message):
    path = save_model(HEAD + SPLIT, tmp_path)
    flags = [*OPENCL, "--plugin", VENDOR, *flags]
    assert message in tool("tenon", "compile", path, *flags, status=1).stderr


def test_pins_split_a_fused_kernel(build):
    text = """g (float[n, 64] x) => (y) {
        [first] a = Add(x, x)  ["odd, {name}"] b = Tanh(a)  [last] y = Add(b, x) }"""
    assert len(inspect(build(text))["kernels"]) == 1
    for flag in "--place=odd\\, {name}=cpu", "--pass=TanhOnCpu":
        compiled = build(text, flag, "--no-fallback")
        assert placements(compiled) == {
            "first": ("opencl", "it is the target"),
            "odd, {name}": ("cpu", "it is pinned"),
            "last": ("opencl", "it is the target"),
        }
    assert_runs_on_both(compiled, {"x": floats(3, 64)})


def test_a_size_that_depends_on_data(build):
    compiled = build("""g (float[n, 64] x, int64[1] k) => (y) <int64[1] zero = {0}> {
        [twice] end = Add(k, k)  [act] a = Tanh(x)  b = Slice(a, zero, end)
        y = Tanh(b) }""")
    placed = placements(compiled)
    assert placed["twice"] == ("cpu", "it is small, and the host reads its result")
    assert placed["act"][0] == "opencl"
    assert [name for name in transfers(compiled) if "down" in name] == ["download y"]
    runs = [{"x": floats(9, 64), "k": np.array([k])} for k in (1, 4, 0)]
    assert_runs_on_both(compiled, *runs)


def test_control_flow(build, capfd):
    compiled = build("""g (float[2, 64] x, int64 trips, bool c) => (y, all) {
        w = Tanh(x)
        last, all = Loop(trips, , x) <body = body (int64 i, bool go, float[2, 64] s)
            => (bool on, float[2, 64] t, float[2, 64] u) {
          on = Identity(go)  t = Add(s, w)  u = Tanh(s) }>
        y = If(c) <
          then_branch = yes () => (float[2, 64] a) { a = Add(last, w) },
          else_branch = no () => (float[2, 64] b) { b = Identity(w) }> }""")
    runs = [
        {"x": floats(2, 64), "trips": np.array(trips), "c": np.array(c)}
        for trips, c in [(3, True), (3, True), (1, False)]
    ]
    assert_runs_on_both(compiled, *runs)

    # The captured `w` stays on the device, so an iteration uploads only `s`.
    uploads = []
    for trips in 1, 11:
        capfd.readouterr()
        assert_runs(compiled, runs[0] | {"trips": np.array(trips)}, plugins=[VENDOR])
        uploads.append(vendor_counts(capfd.readouterr().err)["upload"])
    assert uploads[1] - uploads[0] == 10


def emit(source, *flags):
    return tool(
        "tenon", "compile", source, *OPENCL, *flags, "--emit=asm", "-o", "-"
    ).stdout


@pytest.mark.parametrize(
    "attributes",
    [
        {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
        {"nearest_mode": "round_prefer_ceil"},
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        {"mode": "cubic", "antialias": 1},
    ],
)
def test_resize_has_no_float64_on_the_device(tmp_path, attributes):
    """The CPU makes the table of coordinates, so it picks the pixels."""
    g = Graph()
    x = g.input("x", [1, 2, "h", "w"])
    g.result("Resize", x, None, [1, 1, 0.7, 1.3], **attributes)
    g.result(
        "Resize", x, None, None, g.input("to", [2], np.int64), axes=[2, 3], **attributes
    )
    source = save_model(g, tmp_path)
    code = emit(source, "--no-fallback")
    assert ("_resample" if "mode" in attributes else "_gather") in code
    assert "double" not in code and "fp64" not in code
    compiled = compile_model(source, *OPENCL, "--no-fallback")
    downloads = [name for name in transfers(compiled) if "download" in name]
    assert sorted(downloads) == [f"download {output.name}" for output in g.outputs]
    if "nearest_mode" in attributes:
        feeds = {"x": floats(1, 2, 10, 90), "to": np.array([15, 20])}
        on_cpu = run_model(compile_model(source, name="cpu"), feeds)
        for found, wanted in zip(run_model(compiled, feeds), on_cpu, strict=True):
            np.testing.assert_array_equal(found, wanted)


def test_float64_inside_an_op_stays_on_the_cpu(build):
    compiled = build("""g (float[n, 64] x) => (y, z) {
        [act] a = Tanh(x)  [product] y = ReduceProd<axes = [1]>(a)
        z = ReduceLogSum<axes = [1]>(x) }""")
    placed = placements(compiled)
    assert placed["act"][0] == "opencl"
    assert placed["product"] == ("cpu", "it computes in float64")
    assert "double" not in emit(compiled.with_name("model.onnx"))
    assert_runs(compiled, {"x": np.abs(floats(3, 64)) + 2})


# Streams


def test_branches_get_streams(build):
    def streams(*flags):
        report = inspect(build(BRANCHES, "--disable-fusion", *flags))
        return [{k["stream"] for k in report[key]} for key in ("kernels", "transfers")]

    assert streams("--streams=1") == [{0}, {0}]
    assert streams("--streams=2") == [{0, 1}, {0, 1}]
    assert len(streams()[0]) > 2


def test_random_streams(tmp_path):
    """Each assignment gives the same bits. Two kernels on the CPU add transfers."""
    path, feeds = save_model(HEAD + BRANCHES, tmp_path), pair(3)
    flags = [*OPENCL, "--disable-fusion", "--place=e=cpu", "--place=f=cpu"]

    def outputs(compiled, plugins):
        with closing(Session(compiled, 1, feeds, plugins)) as session:
            # A second run replays graphs, where the driver has them.
            for _ in range(2):
                session.run()
                yield session.outputs()

    wanted, _ = outputs(compile_model(path, *flags, "--streams=1"), [])
    for found, expected in zip(wanted, run_reference(path, feeds), strict=True):
        assert_matches(found, expected)
    files = set()
    for seed in range(1, 101):
        shuffle = f"tenon-assign-streams{{streams={2 + seed % 4} seed={seed}}}"
        compiled = compile_model(
            path, *flags, f"--pass=after-stream-assignment={shuffle}", name=str(seed)
        )
        files.add(compiled.read_bytes().replace(shuffle.encode(), b"")[32:])
        for plugins in [], [VENDOR]:
            for found in outputs(compiled, plugins):
                np.testing.assert_array_equal(found, wanted, f"seed {seed}")
    assert len(files) == 100


def test_each_wait_is_needed(build, tmp_path):
    build(BRANCHES, "--disable-fusion", "--place=e=cpu", "--dump-ir", tmp_path / "ir")
    (plan,) = (tmp_path / "ir").glob("*-tenon-plan-memory.mlir")
    tool("tenon-opt", plan, "--tenon-verify-plan")
    lines = plan.read_text().splitlines(keepends=True)
    waits = [i for i, line in enumerate(lines) if "plan.wait" in line]
    assert len(waits) >= 4
    for i in waits:
        plan.write_text("".join(lines[:i] + lines[i + 1 :]))
        error = tool("tenon-opt", plan, "--tenon-verify-plan", status=1).stderr
        assert "but does not wait for it" in error


# The runtime


def test_weights_go_up_once_and_runs_replay(build, capfd):
    text = """g (float[1] x, float[1] y) => (z) <float[2] w = {3, -1}> {
        a = Add(x, w)  b = Add(y, w)  c = Tanh(a)  d = Tanh(b)  z = Add(c, d) }"""
    runs = [{"x": floats(1), "y": floats(1)} for _ in range(5)]
    assert_runs(build(text, "--disable-fusion"), *runs, plugins=[VENDOR])
    assert (
        vendor_counts(capfd.readouterr().err).items()
        >= {
            "upload": 1 + 2 * 5,
            "download": 5,
            # The weights and the arena.
            "allocate": 2,
            "free": 2,
            # Those of the first run, and those that the second captures.
            "launch": 2 * 5,
            "capture": 1,
            "replay": 4,
        }.items()
    )


def test_a_failed_capture_costs_only_time(build, monkeypatch, capfd):
    # The first run has 11 launches.
    monkeypatch.setenv("VENDOR_FAIL", "launch:15")
    runs = [pair(2) for _ in range(3)]
    assert_runs(build(BRANCHES, "--disable-fusion"), *runs, plugins=[VENDOR])
    counts = vendor_counts(capfd.readouterr().err)
    assert counts["capture"] == 1
    assert "replay" not in counts


def test_shapes_change_between_runs(build):
    runs = [pair(rows) for rows in (2, 2, 2, 3, 3, 40, 40, 0, 2, 2)]
    assert_runs_on_both(build(BRANCHES, "--disable-fusion"), *runs)


def test_sessions_run_at_once(build):
    compiled = build(BRANCHES, "--disable-fusion")
    jobs = [[pair(rows) for _ in range(5)] for rows in (1, 2, 3)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda runs: assert_runs(compiled, *runs), jobs))


@pytest.mark.parametrize("plugins", [[], [VENDOR]])
def test_a_failed_check_names_its_node(build, plugins):
    good, bad = {"i": np.array([3, 0, -2])}, {"i": np.array([0, 4, 1])}
    with closing(Session(build(LOOKUP), 1, good, plugins)) as session:
        for _ in range(2):
            session.bind(bad)
            with pytest.raises(SystemExit, match=r"node 'pick' \(Gather\): .*index"):
                session.run()
            session.bind(good)
            for _ in range(3):
                session.run()
                assert_matches(session.outputs()[0], np.tanh(np.float32([8, 1, 4])))


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("open:1", "target 'opencl' cannot run: the card is unplugged"),
        ("allocate:1", "the device 'Lazy 9000' cannot allocate 0 bytes: it is full"),
        ("allocate:2", r"the device 'Lazy 9000' cannot allocate \d+ bytes: it is full"),
        ("launch:2", "kernel 'b': the device 'Lazy 9000' cannot launch it: the card"),
        ("finish:1", "the device 'Lazy 9000' cannot finish its work: a kernel hung"),
    ],
)
def test_errors_of_a_driver(build, monkeypatch, failure, message):
    compiled, feeds = build(BRANCHES, "--disable-fusion"), pair(2)
    monkeypatch.setenv("VENDOR_FAIL", failure)
    arguments = [*run_arguments(compiled, feeds), "--plugin", VENDOR]
    error = tool("tenon-run", *arguments, status=1).stderr
    assert re.search(f"error: .*{message}", error)


def test_too_large_for_opencl(build):
    compiled = build("""g (float[1] x, int64[1] n) => (y) {
        a = Expand(x, n)  y = ReduceMax(a) }""")
    feeds = {"x": floats(1), "n": np.array([2**44])}
    error = tool("tenon-run", *run_arguments(compiled, feeds), status=1).stderr
    assert f"cannot allocate {2**46} bytes: the device has no buffer that" in error


def test_falls_back_to_the_best_target(build, tmp_path, monkeypatch):
    feeds = pair(2)
    alone = build(BRANCHES, "--disable-fusion")
    source = alone.with_name("model.onnx")
    flags = ["--target=x86-64,opencl,x86-64-v3", "--disable-fusion"]
    several = compile_model(source, *flags, name="several")
    unused = compile_model(
        save_model(HEAD + "g (float[n, 64] x) => (y) {[t] y = Tanh(x)}", tmp_path),
        *OPENCL,
        "--place=t=cpu",
        name="unused",
    )
    assert not tool("tenon-run", *run_arguments(several, feeds)).stderr
    wanted = run_model(alone, feeds)

    monkeypatch.setenv("TENON_OPENCL_DEVICE", "99")
    error = tool("tenon-run", *run_arguments(alone, feeds), status=1).stderr
    assert "'99', which is not the number of a device: 0 is '" in error
    monkeypatch.delenv("TENON_OPENCL_DEVICE")

    (tmp_path / "no-drivers").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "no-drivers"))
    reason = "target 'opencl' cannot run: OpenCL has no device"
    assert reason in tool("tenon-run", *run_arguments(alone, feeds), status=1).stderr
    note = tool("tenon-run", *run_arguments(several, feeds)).stderr
    assert f"note: using target 'x86-64-v3', as {reason}" in note
    for found, expected in zip(run_model(several, feeds), wanted, strict=True):
        assert_matches(found, expected)
    # No kernel is on the device, so no driver is opened.
    assert_matches(run_model(unused, {"x": feeds["x"]})[0], np.tanh(feeds["x"]))


def test_damage_to_the_device_code(build):
    compiled = build(LOOKUP)
    text = tool(
        "tenon",
        "compile",
        compiled.with_name("model.onnx"),
        *OPENCL,
        "--emit=asm",
        "-o",
        "-",
    ).stdout.encode()
    assert b"reqd_work_group_size" in text
    content = compiled.read_bytes()
    compiled.write_bytes(content.replace(text, text.swapcase()))
    error = tool("tenon", "check", compiled, status=1).stderr
    assert "the checksum of its code is wrong" in error


def test_what_a_loop_carries_stays_on_the_device(build):
    # Of the carried values, one grows, and two change places.
    compiled = build("""g (int64 trips, float[n, 64] x, float[n, 64] y) => (p, q, r) {
      a, q, r = Loop (trips, , x, y, x) <body = b (int64 i, bool go, float[n, 64] u,
          float[n, 64] v, float[?, 64] rows) => (bool more, float[n, 64] s, float[n, 64] t,
          float[?, 64] longer) {
        more = Identity (go)  s = Tanh (v)  t = Add (u, v)
        longer = Concat <axis = 0> (rows, s) }>
      p = Tanh (a) }""")
    assert len(transfers(compiled)) == 5
    runs = [pair(3) | {"trips": np.array(trips)} for trips in (0, 1, 40, 2)]
    assert_runs_on_both(compiled, *runs)


@pytest.mark.parametrize("plugins", [[], [VENDOR]])
def test_state_stays_on_the_device(build, plugins):
    text = """g (float[n, 64] x, float[1, 64] h, float[t, 64] past) => (y, hn, present) {
      rows = Tanh (x)  present = Concat <axis = 0> (past, rows)
      mean = ReduceMean <axes = [0]> (present)  hn = Add (h, mean)  y = Tanh (hn) }"""
    compiled = build(text, "--state=auto")
    assert transfers(compiled) == ["upload x", "download y"]
    session = tenon.load(compiled, plugins=plugins, device="opencl").session()
    h, past = np.zeros((1, 64), np.float32), np.zeros((0, 64), np.float32)
    for index, rows in enumerate([1, 1, 1, 50, 1, 300, 2]):
        x = floats(rows, 64)
        past = np.concatenate([past, np.tanh(x)])
        h = h + past.mean(0)
        assert_matches(session.run({"x": x})["y"], np.tanh(h))
        if index == 3:
            assert_matches(session.get_state()["past"], past)
        if index == 4:
            session.set_state({"h": (h := -h)})
