"""`tenon compile --tune`, and the files that it writes. No test depends on a time."""

import numpy as np
import pytest
from harness import Graph, compile_model, run_model, save_model, tool, whole

A, B = whole(90, 700), whole(700, 100)
PRODUCT = "x86-64.packed.90x100x700"
TARGET = ["--target", "x86-64"]


@pytest.fixture
def model(tmp_path):
    g = Graph()
    g.result("MatMul", g.input("a", A.shape), B)
    return save_model(g, tmp_path)


def test_tune_adds_to_its_file_and_can_be_repeated(model, tmp_path):
    file = tmp_path / "tuning.txt"
    file.write_text("aarch64.packed.1x2x3 1x1b4\n")
    tuned = compile_model(model, *TARGET, "--tune", file, name="tuned")
    lines = [line.split()[0] for line in file.read_text().splitlines()]
    assert [x for x in lines if x != "#"] == ["aarch64.packed.1x2x3", PRODUCT]
    again = compile_model(model, *TARGET, "--tuning", file)
    assert again.read_bytes() == tuned.read_bytes()
    np.testing.assert_array_equal(run_model(tuned, {"a": A})[0], A @ B)


def test_each_schedule_changes_the_code_and_not_the_result(model, tmp_path):
    file, texts = tmp_path / "tuning.txt", set()
    ends = {"1x1b4": "\r\n", "8x1b2": "\r", "8x1b8": "\r", "1x6b8": "\n"}
    for schedule, end in ends.items():
        file.write_text(f"\ufeff# A comment{end}{PRODUCT}\t{schedule} {end}")
        flags = [*TARGET, "--tuning", file]
        texts.add(
            tool("tenon", "compile", model, *flags, "--emit=asm", "-o", "-").stdout
        )
        (found,) = run_model(compile_model(model, *flags), {"a": A})
        np.testing.assert_array_equal(found, A @ B)
    assert len(texts) >= 3


def test_bad_files(model, tmp_path):
    file = tmp_path / "tuning.txt"
    file.write_text(f"{PRODUCT} 8x6b4\n")
    done = tool("tenon", "compile", model, *TARGET, "--tuning", file)
    assert "8x6b4' does not fit its target" in done.stderr
    file.write_text("\nnot a schedule\n")
    for flag in ["--tune", "--tuning"]:
        done = tool("tenon", "compile", model, flag, file, status=1)
        assert "tuning.txt: error: line 2 is not" in done.stderr
    assert file.read_text() == "\nnot a schedule\n"
    tool("tenon", "compile", model, "--tune", file, "-O0", status=2)
