"""Tests `tenon build`, `test` and `clean`, and the examples of docs/tenonfile.md."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from harness import BIN, ROOT, Graph, floats, run_reference

PAGE = (ROOT / "docs/tenonfile.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "TENON_CACHE_DIR"} | {
    "PATH": f"{BIN}:{os.environ['PATH']}",
    "CXX": "clang++",
}


def make_net(activation="Relu", **attributes):
    """Its scale is folded into the weights, which gives the cache new ones to keep."""
    g = Graph()
    x = g.node("Conv", g.input("x", ["n", 3, 32, 32]), floats(8, 3, 3, 3) / 4)
    g.node(activation, g.node("Mul", x, floats(8, 1, 1)), **attributes)
    g.nodes[-1].output[0] = "y"
    g.output("y")
    return g.model()


class Project:
    def __init__(self, folder, text=None):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        if text:
            self.write("Tenonfile", text)

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(text)

    def add_net(self, name, **options):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(make_net(), self / name, **options)

    def add_plugin_example(self):
        """The files of the page's first example."""
        source = ROOT / "docs/examples/custom-relu/CustomRelu.cpp"
        shutil.copy(source, self / "custom_relu.cpp")
        model = make_net("LeakyRelu", alpha=0.25)
        x = floats(1, 3, 32, 32)
        np.save(self / "x.npy", x)
        np.save(self / "y.npy", run_reference(model.SerializeToString(), {"x": x})[0])
        node = model.graph.node[-1]
        node.op_type, node.domain = "CustomRelu", "com.example"
        node.attribute[0].name = "beta"
        model.opset_import.add(domain="com.example", version=1)
        onnx.save(model, self / "net.onnx")

    def copy(self, folder):
        leftovers = shutil.ignore_patterns("tenon-out", ".tenon-cache")
        return Project(shutil.copytree(self.folder, folder, ignore=leftovers))

    def start(self, command, **variables):
        return subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.folder,
            env=ENVIRONMENT | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command, status=0, **variables):
        return finish(self.start(command, **variables), status)

    def build(self, flags="", **variables):
        """Gives the last line."""
        return self.run(f"tenon build {flags}", **variables).splitlines()[-1]

    def outputs(self):
        return read_files(self / "tenon-out", "[!.]*")


def finish(process, status=0):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert status is None or process.returncode == status, output
    return output


def read_files(folder, pattern="*/[!.]*"):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.glob(pattern)}


def flip_bit(path, offset):
    """Keeps the file's size and time stamp."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")


@pytest.fixture
def pair(project):
    """Two models, of which the second has external data."""
    project.write(
        "Tenonfile", '[model(name = n, src = n + "/net.onnx") for n in ["a", "b"]]'
    )
    project.add_net("a/net.onnx")
    project.add_net(
        "b/net.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    return project


def test_examples_of_the_page(project):
    def settle(text):
        """Actions end in any order."""
        return sorted(re.sub(r"\[\d+/", "[", text).splitlines())

    project.add_plugin_example()
    project.add_net("zoo/small.onnx")
    project.add_net("zoo/old/other.onnx")
    commands = 0
    for language, text in BLOCKS:
        if language == "python":
            project.write(text.split()[1], text)
        elif language == "console":
            for step in text.split("$ ")[1:]:
                command, _, shown = step.partition("\n")
                output = project.run(command, status=int("error:" in shown))
                assert settle(output) == settle(shown), command
                commands += 1
    assert commands == PAGE.count("\n$ ")


def test_plugin_example_is_incremental_and_equals_the_flags(project, tmp_path):
    project.write("Tenonfile", BLOCKS[0][1])
    project.add_plugin_example()
    assert project.run("tenon test").endswith("3 built, 0 cached\n1 passed, 0 failed\n")
    project.run("touch *")
    assert project.build() == "0 built, 3 cached"

    other = project.copy(tmp_path / "elsewhere")
    shutil.copy(project / "tenon-out/ops.so", tmp_path / "libother.so")
    other.run(
        f"tenon compile $PWD/net.onnx --plugin {tmp_path}/libother.so --target host "
        "--pass after-fusion=canonicalize,cse --skip ConvActivationFusion "
        "--input-shape x=4x3x32x32"
    )
    assert (other / "net.tenon").read_bytes() == project.outputs()["net_b4.tenon"]
    cache = str(project / ".tenon-cache")
    assert other.build(TENON_CACHE_DIR=cache) == "0 built, 3 cached"
    assert other.outputs() == project.outputs()


def test_kernels_and_passes_from_plugins(project):
    project.run(f"cp '{ROOT}'/docs/examples/{{custom-op/*,stages/Stages.cpp}} .")
    project.write("converter.cfg", "[registry]\nplugin_path=lib/kernels.so\n")
    x = floats(2, 4)
    np.savez(project / "data.npz", x=x, y=x + 11)
    text = """
plugin(name = "kernels", srcs = ["Template.cpp"], copts = ["-O0"])
plugin(name = "passes", srcs = ["Stages.cpp"], copts = ["-O0"])
model(name = "m", src = "model.onnxtxt", config = "converter.cfg",
      plugins = [":passes"], stages = {"after-optimize": [%r]})
model_test(name = "t", model = ":m", inputs = {"x": "data.npz"},
           expected = {"y": "data.npz"})
"""
    project.write("Tenonfile", text % "cse")
    project.run("tenon build kernels && mkdir lib && cp tenon-out/kernels.so lib")
    assert project.run("tenon test").endswith("2 built, 1 cached\n1 passed, 0 failed\n")

    # The pass is also scheduled at an earlier stage, whose state it may rely on.
    project.write("Tenonfile", text % "ReportOutputs")
    assert project.run("tenon build").count("an output has the shape") == 2
    project.run("echo >> lib/kernels.so")
    assert "built m: 'lib/kernels.so' changed\n" in project.run("tenon build --explain")


def test_attributes_equal_flags(project):
    g = Graph()
    g.output(g.node("Neg", g.node("Add", g.input("a=b,c", [1, 1]), g.input("k", [3]))))
    onnx.save(g.model(), project / "m.onnx")
    np.save(project / "k.npy", floats(3))
    project.write(
        "Tenonfile",
        """
pipeline(name = "base", O0 = True, streams = 3, skip = ["cse"])
pipeline(name = "more", pipeline = ":base", streams = 2)
model(name = "m", src = "m.onnx", pipeline = ":more", O0 = False, format = "onnx",
      skip = ["tenon-simplify"], disable_fusion = True, outputs = ["Add_0"],
      input_shapes = {"a=b,c": ["max", None]}, freeze = {"k": "k.npy"},
      targets = ["x86-64", "x86-64-v3"], weights = None)
model(name = "s", src = "m.onnx", pipeline = ":base", emit = "asm", dump_ir = "ir")
""",
    )
    assert project.build() == "2 built, 0 cached"
    project.run(
        "tenon compile m.onnx --streams 2 --skip cse,tenon-simplify --disable-fusion "
        r"--outputs Add_0 --input-shape 'a\=b\,c=[max]x?' --freeze k=k.npy "
        "--target x86-64,x86-64-v3 && tenon compile m.onnx -O0 --streams 3 --emit asm"
    )
    assert project.outputs() == {
        "m.tenon": (project / "m.tenon").read_bytes(),
        "s.s": (project / "m.s").read_bytes(),
    }
    shutil.rmtree(project / "ir")
    assert project.build() == "1 built, 1 cached"
    assert (project / "ir/00-imported.mlir").exists()


def test_content_alone_decides(pair):
    assert pair.build() == "2 built, 0 cached"
    before = pair.outputs()
    weights = onnx.load(pair / "a/net.onnx").graph.initializer[0].raw_data
    flip_bit(pair / "a/net.onnx", (pair / "a/net.onnx").read_bytes().find(weights) + 2)
    assert pair.build("--dry-run") == "1 to build, 1 cached"
    assert pair.outputs() == before
    output = pair.run("tenon build --explain")
    assert output.endswith("built a: 'a/net.onnx' changed\n1 built, 1 cached\n")
    assert pair.outputs()["a.tenon"] != before["a.tenon"]

    # Through a link, as a download cache lays its files out.
    pair.run("cd b && mv data old && cp old new && ln -s old data")
    assert pair.build() == "0 built, 2 cached"
    flip_bit(pair / "b/new", 2)
    pair.run("ln -sf new b/data")
    assert "built b: 'b/data' changed\n" in pair.run("tenon build --explain")
    assert pair.outputs()["b.tenon"] != before["b.tenon"]

    pair.run("ln -sf old b/data")
    assert pair.build() == "0 built, 2 cached"
    flip_bit(pair / "tenon-out/b.tenon", 100)
    assert pair.build() == "0 built, 2 cached"
    assert pair.outputs()["b.tenon"] == before["b.tenon"]


def test_another_build_of_tenon_rebuilds(pair):
    pair.build("a")
    program = Path(shutil.copy(BIN / "tenon", pair / "tenon"))
    assert pair.run("./tenon build a") == "0 built, 1 cached\n"
    build_id = re.search("Build ID: (.*)", pair.run("llvm-readelf -n tenon"))[1]
    flip_bit(program, program.read_bytes().find(bytes.fromhex(build_id)))
    assert "built a: Tenon changed\n" in pair.run("./tenon build a --explain")


def test_each_stage_resumes_with_the_same_bytes(project):
    project.add_net("net.onnx")
    project.write("Tenonfile", 'model(name = "net", src = "net.onnx")')
    project.build()
    for attribute, flag, stage in [
        ('targets = ["x86-64"]', "--target x86-64", "after-stream-assignment"),
        ("streams = 2", "--streams 2", "after-optimize"),
        ('stages = {"4": ["cse"]}', "--pass after-optimize=cse", "after-fusion"),
        ("O0 = True", "-O0", "after-infer-shape"),
        ('stages = {"1": "cse"}', "--pass after-infer-shape=cse", "before-infer-shape"),
    ]:
        project.write("Tenonfile", f'model(name="net", src="net.onnx", {attribute})')
        assert f"resumed after stage '{stage}'" in project.run("tenon build --explain")
        project.run(f"tenon compile net.onnx {flag}")
        assert project.outputs() == read_files(project.folder, "net.tenon")


def test_stages_share_their_weights(project):
    g = Graph()
    weights = floats(256, 256)
    x = g.node("Relu", g.node("MatMul", g.input("x", [1, 256]), weights))
    g.result("MatMul", x, g.node("Exp", weights))
    onnx.save(g.model(), project / "net.onnx")
    project.write("Tenonfile", 'model(name = "net", src = "net.onnx")')
    project.build()
    stored = sum(map(len, read_files(project / ".tenon-cache").values()))
    # The output, and the one tensor that was folded.
    assert 1 < (stored - len(project.outputs()["net.tenon"])) / weights.nbytes < 1.5


def test_damaged_cache_files_are_never_used(pair):
    pair.build("a")
    outputs, cache = pair.outputs(), pair / ".tenon-cache"
    good = read_files(cache)
    compiled = next(n for n in good if good[n] == outputs["a.tenon"])
    folded = [n for n in good if len(good[n]) == 8 * 3 * 3 * 3 * 4]
    assert folded
    entries = [name for name in good if name.startswith("entries")]
    for damaged in [[compiled], [compiled, *folded], entries, good]:
        for name in damaged:
            flip_bit(cache / name, -3)
        pair.run("tenon clean")
        assert not (pair / "tenon-out").exists()
        assert pair.build("a") == "1 built, 0 cached"
        assert pair.outputs() == outputs
        assert read_files(cache) == good


def test_cache_is_shared_and_limited(pair, tmp_path):
    cache, flag = tmp_path / "cache", "--cache-dir ../cache"
    other, third = pair.copy(tmp_path / "other"), pair.copy(tmp_path / "third")
    for process in [p.start(f"tenon build {flag}") for p in (pair, other, pair)]:
        finish(process)
    assert third.build(flag) == "0 built, 2 cached"
    assert pair.outputs() == other.outputs() == third.outputs()

    # What was used last stays.
    for path in cache.glob("*/*"):
        os.utime(path, (0, 0))
    third.run(f"tenon clean && tenon build a {flag}")
    limit = len(third.outputs()["a.tenon"]) + 1000
    assert pair.build(f"{flag} --cache-size {limit}") == "0 built, 2 cached"
    assert sum(map(len, read_files(cache).values())) <= limit
    third.run("tenon clean")
    assert "would build b\n1 to build" in third.run(f"tenon build --dry-run {flag}")


def test_killed_builds_leave_nothing_broken(pair, tmp_path):
    whole = pair.copy(tmp_path / "whole")
    whole.build()
    outputs, cache = whole.outputs(), read_files(whole / ".tenon-cache")
    kills = 0
    while True:
        # Each build dies as soon as it has begun a few more files.
        goal = len(read_files(pair / ".tenon-cache")) + 2
        process = pair.start("exec tenon build")
        while process.poll() is None:
            if len(list((pair / ".tenon-cache").glob("*/[!.]*"))) >= goal:
                process.kill()
            time.sleep(0.001)
        finish(process, None)
        assert pair.outputs().items() <= outputs.items()
        assert read_files(pair / ".tenon-cache").items() <= cache.items()
        if process.returncode != -signal.SIGKILL:
            break
        kills += 1
    assert kills > 0 and process.returncode == 0
    assert pair.outputs() == outputs


def test_failures(pair):
    pair.build()
    before = pair.outputs()
    pair.write("a/net.onnx", "no model")
    flip_bit(pair / "b/data", 2)
    output = pair.run("tenon build -j1", status=1)
    assert "a/net.onnx: error: " in output
    assert "Tenonfile:1:2: error: model 'a' failed" in output
    assert output.endswith("0 built, 0 cached\n") and pair.outputs() == before
    output = pair.run("tenon build -j1 --keep-going", status=1)
    assert output.endswith("1 built, 0 cached\n")
    assert pair.outputs()["a.tenon"] == before["a.tenon"]


def test_model_tests(project):
    g = Graph()
    g.result("Neg", g.input("x", [3]))
    onnx.save(g.model(), project / "m.onnx")
    arrays = {"x": [100, np.nan, 1], "near": [-101, np.nan, -1], "nan": [-100, 0, -1]}
    for name, values in (arrays | {"short": [1]}).items():
        np.save(project / f"{name}.npy", np.float32(values))
    project.write(
        "Tenonfile",
        """
def check(name, file, model = ":m", output = "Neg_0", **limits):
    model_test(name = name, model = model, inputs = {"x": "x.npy"},
               expected = {output: file + ".npy"}, **limits)
model(name = "m", src = "m.onnx")
model(name = "broken", src = "x.npy")
check("relative", "near", rtol = 0.01)
check("absolute", "near", atol = 1)
check("strict", "near", rtol = 0.009)
check("nan", "nan", atol = 1e30)
check("shape", "short")
check("name", "near", output = "<y>")
check("unbuilt", "near", model = ":broken")
""",
    )
    output = project.run("tenon test --keep-going --junit out.xml", status=1)
    assert output.endswith("1 built, 0 cached\n2 passed, 5 failed\n")
    suite = ElementTree.parse(project / "out.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == list("741")
    messages = {c.get("name"): "".join(e.get("message") for e in c) for c in suite}
    assert messages["relative"] == messages["absolute"] == ""
    assert "element 0 is -100, but -101 is expected" in messages["strict"]
    assert "element 1 is" in messages["nan"]
    assert "it is float32 3, but float32 1 is expected" in messages["shape"]
    assert "there is no output '<y>'" in messages["name"]
    assert project.run("tenon test :relative").endswith("1 passed, 0 failed\n")


def test_plugins_follow_their_headers(project):
    project.write("Tenonfile", 'plugin(name="p", srcs=["p.cpp"], includes=["my dir"])')
    project.write("p.cpp", '#include "a.h"\nint f() { return N; }\n')
    project.write("my dir/a.h", '#include "b$.h"\n')
    project.write("my dir/b$.h", "#define N 2\n")
    assert project.build() == "1 built, 0 cached"
    before = project.outputs()
    flip_bit(project / "my dir/b$.h", -2)
    assert "built p: 'my dir/b$.h' changed" in project.run("tenon build --explain")
    assert project.outputs() != before

    project.write("edit", '#!/bin/sh\nclang++ "$@" && echo >> p.cpp\n')
    output = project.run("chmod +x edit && tenon build", status=1, CXX="./edit")
    assert "'p.cpp' changed during the build" in output


def test_actions_overlap_within_jobs_and_memory(project):
    project.write("Tenonfile", '[plugin(name = n, srcs = ["p.o"]) for n in ["a", "b"]]')
    project.write("p.o", "")
    # A stand-in for the compiler, which waits a while for the other action to start.
    project.write(
        "cxx",
        """#!/bin/bash
echo -n '(' >> log
for i in $(seq $PATIENCE); do grep -q '(.*(' log || sleep 0.1; done
echo -n ')' >> log
touch "${@: -2:1}"
""",
    )
    (project / "cxx").chmod(0o755)
    for flags, order in [
        ("-j2 --memory 1G", "(())"),
        ("-j1", "()()"),
        ("-j2 --memory 1000M", "()()"),
    ]:
        project.run("rm -rf log tenon-out .tenon-cache")
        project.build(flags, CXX="./cxx", PATIENCE="600" if order == "(())" else "3")
        assert (project / "log").read_text() == order


def test_large_external_data_is_built_once_its_size_is_known(project):
    g = Graph()
    g.result("Add", g.input("x", [1]), np.ones(5 << 20, np.float32))
    onnx.save(g.model(), project / "m.onnx", save_as_external_data=True, location="d")
    project.write("Tenonfile", 'model(name = "m", src = "m.onnx")')
    assert project.build("--memory 1") == "1 built, 0 cached"
    project.run("tenon compile m.onnx")
    assert project.outputs() == read_files(project.folder, "m.tenon")


@pytest.fixture
def cluster(tmp_path):
    """Runs the page's commands on a free port. Gives the flags and the workers."""
    install = [
        ROOT / "utils/setup/install",
        "dask",
        ROOT / "utils/dask/environment.yml",
    ]
    prefix = subprocess.check_output(install, text=True).strip()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    *servers, client = dict(BLOCKS)["sh"].replace("8786", port).splitlines()
    with contextlib.ExitStack() as stack:
        homes = {}
        for index, line in enumerate(servers):
            home = tmp_path / f"dask{index}"
            home.mkdir()
            process = subprocess.Popen(
                [f"{prefix}/bin/dask", *line.removesuffix("&").split()[1:]],
                cwd=home,
                env=ENVIRONMENT | {"DASK_TEMPORARY_DIRECTORY": str(home)},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            homes[home] = process
        wait = f"import distributed as d; d.Client('{client.split()[-1]}', timeout=300)"
        python = f"{prefix}/bin/python"
        subprocess.run([python, "-c", f"{wait}.wait_for_workers(2, 300)"], check=True)
        yield f"{client} --python {python}", dict(list(homes.items())[1:])


def test_dask_gives_the_same_bytes_though_a_worker_is_lost(pair, tmp_path, cluster):
    command, workers = cluster
    pair.add_plugin_example()
    pair.add_net("../outside.onnx")
    pair.write(
        "Tenonfile",
        (pair / "Tenonfile").read_text()
        + '\nmodel(name = "outside", src = "../outside.onnx")\n'
        + BLOCKS[0][1],
    )
    local = pair.copy(tmp_path / "local")
    local.build()

    process, lost = pair.start(f"exec {command}"), None
    while not lost and process.poll() is None:
        for home, worker in workers.items():
            # While the worker is stopped, a job that it has begun cannot be over.
            worker.send_signal(signal.SIGSTOP)
            os.waitpid(worker.pid, os.WUNTRACED)
            if not lost and any(home.glob("*/*/*/job/job.json")):
                lost = home
                worker.kill()
            worker.send_signal(signal.SIGCONT)
        time.sleep(0.02)
    assert finish(process).endswith("6 built, 0 cached\n")
    assert lost and pair.outputs() == local.outputs()
    assert pair.build() == "0 built, 6 cached"

    # The stages are on the worker that is left, which also reports errors.
    for streams in (2, 3):
        pair.write("Tenonfile", f'model(name="a", src="a/net.onnx", streams={streams})')
        output = pair.run(f"{command} --explain")
    assert "resumed after stage 'after-optimize'" in output
    pair.write(
        "Tenonfile",
        'model(name="a", src="a/net.onnx", input_shapes={"x": [1, 2, 9, 9]})',
    )
    assert "a/net.onnx: error: " in pair.run(command, status=1)


def test_dask_needs_its_python(pair):
    output = pair.run("tenon build --dask unused --python ./gone", status=1)
    assert "gone: error: cannot run it" in output
    assert output.endswith("0 built, 0 cached\n")
