"""Holds this build to what test/Frozen keeps of every release."""

import json
import re
import subprocess

import numpy as np
import pytest
import tenon
from harness import ROOT, assert_matches, tool

from tenon_utils import freeze
from tenon_utils.freeze import FROZEN, files, headers, names

STORED = sorted(FROZEN.glob("format-*/*.tenon"))
HEADERS = sorted(FROZEN.glob("plugin-*"))
SCHEMA = ROOT / "lib/Format/Model.fbs"


def describe(path):
    return str(path.relative_to(FROZEN))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return freeze.build_plugin(HEADERS[0], tmp_path_factory.mktemp("plugin"))


def check_outputs(model, stored):
    tensors = np.load(stored.with_suffix(".npz"))
    outputs = model.run({info.name: tensors[info.name] for info in model.inputs})
    assert {info.name for info in model.inputs} | set(outputs) == set(tensors)
    for name, found in outputs.items():
        assert_matches(
            found.astype(str) if found.dtype == object else found, tensors[name]
        )


def contains(found, kept):
    """A report may gain keys, and nothing else."""
    if isinstance(kept, dict):
        return all(key in found and contains(found[key], kept[key]) for key in kept)
    if isinstance(kept, list):
        return len(found) == len(kept) and all(map(contains, found, kept))
    return found == kept


def test_the_current_versions_are_kept():
    assert freeze.get_headers_folder() in HEADERS, "run utils/freeze"
    kept = {path.stem for path in STORED if path.parent == freeze.get_files_folder()}
    assert kept == set(files.FILES), "run utils/freeze"


@pytest.mark.parametrize("stored", STORED, ids=describe)
def test_a_stored_file_opens_whole(stored, plugin, tmp_path):
    report = json.loads(tool("tenon", "inspect", stored, "--json").stdout)
    assert contains(report, json.loads(stored.with_suffix(".json").read_text()))
    tool("tenon", "inspect", stored, "--svg", tmp_path / "picture.svg")

    # The mock of CUDA serves only new processes, such as the program below.
    if stored.stem == "cuda":
        return
    targets, plugins = ["portable"], [plugin] if stored.stem == "custom" else []
    if stored.stem != "portable":
        model = tenon.load(stored, plugins=plugins)
        check_outputs(model, stored)
        targets = model.targets
    if "portable" in targets:
        check_outputs(tenon.compile(stored, plugins=plugins), stored)
    if stored.stem == "state":
        # The cache then holds x twice, and the sum of the first run is kept too.
        tensors = np.load(stored.with_suffix(".npz"))
        assert_matches(model.run({"x": tensors["x"]})["y"], 3 * tensors["y"])
    if stored.stem in ("dynamic", "opencl"):
        with pytest.raises(tenon.Error, match=r"node 'pick' \(Gather\): .*range"):
            model.run({"x": np.ones((1, 9), np.float32), "rows": [1]})


@pytest.mark.parametrize("folder", HEADERS, ids=describe)
def test_a_plugin_of_each_version(folder, tmp_path):
    plugin = freeze.build_plugin(folder, tmp_path)
    model = tenon.compile(FROZEN / "models/custom.onnxtxt", plugins=[plugin])
    check_outputs(model, freeze.get_files_folder() / "custom.tenon")


@pytest.mark.parametrize("folder", HEADERS, ids=describe)
def test_a_program_of_each_version(folder, tmp_path, mock_cuda):
    library, program = ROOT / "build/lib/libtenon_runtime.so", tmp_path / "run"
    source = FROZEN / "programs/run.c"
    flags = ["-I", folder, library, f"-Wl,-rpath,{library.parent}"]
    freeze.capture("gcc", source, *flags, "-o", program)
    for stored in STORED:
        if stored.stem in ("tuned", "cuda"):
            tensors = np.load(stored.with_suffix(".npz"))
            y = subprocess.check_output([program, stored], input=tensors["x"].tobytes())
            assert_matches(np.frombuffer(y, np.float32), tensors["y"].ravel())


@pytest.mark.parametrize("kind", names.LISTS)
def test_names_only_grow(kind):
    problems = names.compare(names.read_list(kind), set(names.LISTS[kind]()))
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("TENON_RUN_FAILED = 4", "TENON_RUN_FAILED = 6", "TENON_RUN_FAILED = 4"),
        ("} TenonTensor;", "int more;\n} TenonTensor;", "TenonTensor has 4 fields"),
        ("int64_t threads;", "int32_t threads;", "threads: int64_t"),
        ("const char *tenon_version(void);", "", "tenon_version"),
        ("} TenonLoadOptions;", "int64_t more;\n} TenonLoadOptions;", None),
    ],
)
def test_a_changed_header_shows(tmp_path, old, new, problem):
    header, changed = freeze.INCLUDE / "tenon/Runtime.h", tmp_path / "Runtime.h"
    changed.write_text(header.read_text().replace(old, new))
    found = names.compare(set(headers.list_c(header)), set(headers.list_c(changed)))
    breaks = [line for line in found if line.startswith("removed")]
    assert found and len(breaks) == bool(problem)
    assert all(problem in line for line in breaks)


def test_a_table_cannot_grow_and_keep_its_version():
    first = "version 1 of Table.h: 9 declarations"
    grown, raised = (f"version {n} of Table.h: 10 declarations" for n in (1, 2))
    assert "raise its version" in names.compare({first, grown}, {grown})[0]
    assert not names.compare({first, raised}, {raised})


def test_the_schema_conforms():
    assert not files.check_schema(SCHEMA)
    fields = [
        re.sub(r"//.*|\s", "", s.read_text()) for s in (SCHEMA, FROZEN / "Model.fbs")
    ]
    assert fields[0] == fields[1], "run utils/freeze"


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("}\n\nroot_type", "  more:int32;\n}\n\nroot_type", True),
        ("  graph:string;", "  more:int32;\n  graph:string;", False),
        ("  graph:string;", "", False),
        ("scratch_bytes:uint32", "scratch_bytes:uint64", False),
        ("stream:int32", "stream:int32 = 1", False),
    ],
)
def test_a_changed_schema_shows(tmp_path, old, new, is_allowed):
    assert old in SCHEMA.read_text()
    (tmp_path / "Model.fbs").write_text(SCHEMA.read_text().replace(old, new))
    assert bool(files.check_schema(tmp_path / "Model.fbs")) != is_allowed
