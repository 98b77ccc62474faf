"""Ctrl-C, cancellation, forks and the exit, while Python is in a native call."""

import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from test_processes import LOOP

PRELUDE = f"""
import os, signal, sys, threading, time
import numpy as np, onnx, tenon

signal.signal(signal.SIGINT, signal.default_int_handler)
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
parse = lambda text: onnx.parser.parse_model(HEADER + text)
loop = onnx.parser.parse_model({LOOP!r})
small = parse("m (float[1] x) => (y) <float a = {{1}}> {{ b = Exp(a) y = Add(x, b) }}")

def works():
    return abs(tenon.compile(small).run({{"x": [1]}})["y"][0] - 1 - np.e) < 1e-6

def is_interrupted(call):
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        return True

def in_child(call):
    if not (child := os.fork()):
        signal.alarm(100)
        os._exit(0 if call() else 1)
    return os.waitpid(child, 0)[1] == 0

def verify_for_ever(**options):
    tenon.compile(loop, verify=True, inputs={{"x": np.zeros(1, "f")}}, **options)
"""


def python(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and not done.stderr, done.stderr


@pytest.mark.parametrize("options", [tenon.RunOptions, onnxruntime.RunOptions])
def test_terminate(options, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", "")
    session, given = tenon.InferenceSession(onnx.parser.parse_model(LOOP)), options()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(session.run, None, {"x": [0]}, given) for _ in range(2)]
        threading.Timer(0.2, setattr, (given, "terminate", True)).start()
        for run in runs:
            with pytest.raises(tenon.Error, match="the run was cancelled"):
                run.result()
    with pytest.raises(tenon.Error, match="the run was cancelled"):
        session.run(None, {"x": [1]}, given)
    given.terminate = False
    assert session.run(None, {"x": [1]}, given) == [2]


def test_is_cancelled():
    model = tenon.compile(onnx.parser.parse_model(LOOP))
    with pytest.raises(tenon.Error, match="the run was cancelled"):
        model.run({"x": [0]}, is_cancelled=[True, False, False].pop)
    with pytest.raises(IndexError):
        model.run({"x": [0]}, is_cancelled=[False].pop)
    assert model.run({"x": [2]}, is_cancelled=lambda: False)["y"] == np.float32(4)


def test_ctrl_c_in_a_run():
    python("""
        model = tenon.compile(loop)
        assert is_interrupted(lambda: model.run({"x": [0]}))
        assert model.run({"x": [2]})["y"] == 4
    """)


def test_a_handler_that_does_not_raise_lets_a_run_go_on():
    python("""
        model, seen = tenon.compile(loop), []
        signal.signal(signal.SIGALRM, lambda *_: seen.append(model.run({"x": [2]})["y"]))
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            model.run({"x": [0]}, is_cancelled=lambda: len(seen) > 2)
        except tenon.Error:
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert seen[:3] == [4] * 3
    """)


@pytest.mark.parametrize("plugins", ["[]", "[plugin]"])
def test_ctrl_c_in_a_compilation(plugins):
    python(f"""
        plugin = tenon.Plugin("idle")
        plugin.graph_pass(name="own")(lambda graph: None)
        assert is_interrupted(lambda: verify_for_ever(plugins={plugins}))
        assert works()
    """)


def test_ctrl_c_in_a_plugin_and_in_the_wait_for_a_turn():
    python("""
        plugin, entered = tenon.Plugin("slow"), threading.Event()
        plugin.graph_pass(name="own")(lambda graph: entered.set() or time.sleep(1000))
        slow = lambda: tenon.compile(small, plugins=[plugin])
        assert is_interrupted(slow) and works()
        entered.clear()
        threading.Thread(target=slow, daemon=True).start()
        entered.wait()
        assert is_interrupted(works) and is_interrupted(slow)
    """)


def test_a_fork_while_a_plugin_runs():
    python("""
        plugin, results = tenon.Plugin("forks"), []

        @plugin.graph_pass()
        def fork(graph):
            results.append(in_child(works))
            thread = threading.Thread(target=lambda: results.append(in_child(works)))
            thread.start()
            thread.join()

        tenon.compile(small, plugins=[plugin])
        assert results == [True, True]
    """)


def test_forks_while_other_threads_compile_load_and_run(tmp_path):
    """The children live on, so one that kept the linker's pipe would stop the parent."""
    python(f"""
        path, done = {str(tmp_path / "loop.tenon")!r}, threading.Event()
        tenon.compile(loop).save(path)
        model, feed = tenon.load(path), {{"x": np.ones(1 << 18, "f")}}
        calls = [works, lambda: tenon.load(path), lambda: model.run(feed, threads=2)["y"].all()]

        def repeat(call):
            while not done.wait(0.001):
                assert call()

        threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        (reader, writer), children = os.pipe(), []
        for _ in range(20):
            time.sleep(0.013)
            children.append(os.fork())
            if not children[-1]:
                os.close(writer)
                signal.alarm(200)
                os.read(reader, 1)
                os._exit(0 if all(call() for call in calls) else 1)
        done.set()
        for thread in threads:
            thread.join()
        os.close(writer)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 20
    """)


def test_the_exit_while_daemon_threads_work():
    python("""
        model = tenon.compile(loop)

        def run_often():
            while True:
                model.run({"x": [1]})

        for call in (verify_for_ever, run_often, lambda: model.run({"x": [0]})):
            threading.Thread(target=call, daemon=True).start()
        time.sleep(0.3)
    """)
