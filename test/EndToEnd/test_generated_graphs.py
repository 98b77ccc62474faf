"""A fixed set of generated graphs, and the means by which a fault is found."""

import re
import signal

import numpy as np
import onnx
import pytest
from harness import ROOT, assert_matches, run_reference, save_model, tool

from tenon_utils.graphs.builder import Builder
from tenon_utils.graphs.compare import (
    EACH_OTHER,
    EVALUATOR,
    Checker,
    judge,
    read_report,
)
from tenon_utils.graphs.generate import BATCH, finish, generate
from tenon_utils.graphs.graph import merge
from tenon_utils.graphs.recipes import RECIPES
from tenon_utils.graphs.running import FaultError
from tenon_utils.graphs.search import check_batch
from tenon_utils.graphs.values import UnfitError
from tenon_utils.graphs.worker import Worker


@pytest.fixture(scope="module")
def worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.mark.parametrize("first", range(0, 15 * BATCH, BATCH))
def test_graphs(worker, tmp_path, first):
    counts = check_batch(worker, range(first, first + BATCH), tmp_path)
    assert (counts["graphs"], counts["failed"]) == (BATCH, 0)


def test_graphs_are_valid():
    for seed in range(200):
        onnx.checker.check_model(generate(seed).model(), full_check=True)


def test_a_seed_gives_one_graph():
    assert generate(5).model() == generate(5).model() != generate(6).model()


def test_every_fusion_has_a_recipe():
    page = (ROOT / "docs" / "fusions.md").read_text()
    # Another test holds that page to the registry.
    names = re.findall(r"^\| `([A-Z]\w+)` \| (?!Nothing)", page, re.MULTILINE)
    assert set(names) == {name for recipe in RECIPES for name in recipe.fusions}


def try_recipe(folder, recipe, seeds):
    """For each seed's graph: whether it has a flaw, and the fusions that fire in it."""
    graphs, flaws = [], {}
    for seed in seeds:
        b = Builder(seed, opset=21, runs=2)
        b.miss_share = 1 if seed % 3 == 2 else 0
        if b.attempt(recipe.build, ""):
            graphs.append(finish(b))
            flaws[str(seed)] = bool(b.flaw)
    path = save_model(merge(graphs).model(), folder)
    flags = ["--report-fusions", "--emit=mlir", "-o", folder / "model.mlir"]
    notes = read_report([tool("tenon", "compile", path, *flags).stderr])
    for seed, flaw in flaws.items():
        yield flaw, {name for s, name, what in notes if (s, what) == (seed, "fired")}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.build.__name__)
def test_a_recipe_hits_and_misses(tmp_path, recipe):
    unfired, unmissed = set(recipe.fusions), set(recipe.fusions)
    for first in range(0, 60, 6):
        for has_flaw, fired in try_recipe(tmp_path, recipe, range(first, first + 6)):
            if has_flaw:
                unmissed &= fired
            else:
                unfired -= fired
        if not unfired and not unmissed:
            break
    assert not unfired and not unmissed


def start(runs=2):
    b = Builder(0, opset=21, runs=runs)
    b.dynamic_share = 0
    return b


def test_a_value_next_to_a_step_is_left_out():
    b = start()
    x = b.feed([2], lambda sizes, run: np.float32([0.1, 0.25]))
    b.node("Floor", x)
    b.node("Floor", b.node("Mul", x, 3.0))
    with pytest.raises(UnfitError):
        b.node("Floor", b.node("Mul", x, 10.0))


def test_a_magnified_error_is_left_out():
    b = start()
    x = b.node("Add", b.input([5]), 1000.0)
    b.node("Sub", x, 10.0)
    with pytest.raises(UnfitError):
        b.node("Sub", x, 1000.0)


def test_the_judges():
    b = start(runs=3)
    x = b.feed([2], lambda sizes, run: np.float32([np.inf if run == 2 else 1, 2]))
    largest, total, half = (
        b.node("ReduceMax", x),
        b.node("ReduceSum", x),
        b.node("Mul", x, 0.5),
    )
    five, seven = np.float32([5]), np.float32([7])
    assert judge(b.graph, largest, 2, five, five) == EACH_OTHER
    for name, run, tuned in [(largest, 2, seven), (largest, 0, five), (total, 2, five)]:
        with pytest.raises(FaultError):
            judge(b.graph, name, run, five, tuned)
    right = np.float32([0.5, 1])
    with pytest.raises(FaultError):
        judge(b.graph, half, 0, right, right + np.float32(2e-4))
    b.graph.tensors[half].values[0] = right + 1
    assert judge(b.graph, half, 0, right, right) == EVALUATOR


def test_an_outlier_hides_no_error():
    b = start()
    x = b.feed([2, 2], lambda sizes, run: np.float32([[1e5, 1e5], [1, 2]]))
    y = b.node("MatMul", x, np.float32([[0.3], [0.7]]))
    right = b.graph.tensors[y].values[0]
    judge(b.graph, y, 0, right, right + np.float32([[0.01], [0]]))
    with pytest.raises(FaultError):
        judge(b.graph, y, 0, right, right + np.float32([[0], [1e-4]]))


class WrongWorker:
    """Runs a model with ONNX Runtime, but as if each Sub were an Add in tuned code."""

    def call(self, function, *arguments):
        return (generate if function is generate else self.run)(*arguments)

    def run(self, model, options, runs, threads):
        model = onnx.load_from_string(model)
        for node in model.graph.node:
            if node.op_type == "Sub" and "O0" not in options:
                node.op_type = "Add"
        names = [output.name for output in model.graph.output]
        results = (run_reference(model.SerializeToString(), feeds) for feeds in runs)
        return [dict(zip(names, values, strict=True)) for values in results], []


def test_a_fault_is_shrunk_to_its_node(tmp_path, capsys):
    def has_sub(seed):
        return any(node.op_type == "Sub" for node in generate(seed).nodes)

    first = next(filter(has_sub, range(1000))) // BATCH * BATCH
    counts = check_batch(WrongWorker(), range(first, first + BATCH), tmp_path)
    paths = list(tmp_path.glob("*.onnx"))
    assert 0 < counts["failed"] == len(paths) < BATCH
    for path in paths:
        assert [node.op_type for node in onnx.load(path).graph.node] == ["Sub"]
        inputs, outputs = (
            np.load(path.with_suffix(f".{role}1.npz")) for role in ("inputs", "outputs")
        )
        assert_matches(*run_reference(path, dict(inputs)), *outputs.values())
    assert "tuned against -O0" in capsys.readouterr().out


def test_a_refusal_and_a_crash_are_faults(worker):
    graph = generate(0)
    assert "no-such-target" in Checker(worker, {"target": "no-such-target"}).find_fault(
        graph
    )
    worker.process.send_signal(signal.SIGKILL)
    assert Checker(worker).find_fault(graph) == "-O0: the process ended with SIGKILL"
    assert Checker(worker).find_fault(graph) == ""
