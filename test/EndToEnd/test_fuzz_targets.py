"""Gives each fuzz target its seeds and its kept findings, in the ordinary build."""

import subprocess

import pytest

from tenon_utils import BUILD, fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_replay(target, tmp_path):
    def replay(files):
        program = BUILD / "bin" / f"tenon-replay-{target}"
        done = subprocess.run([program, *files], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stdout[-300:] + done.stderr[-2000:]
        return done.stdout

    fuzz.write_seeds(target, tmp_path / "seeds")
    seeds = list((tmp_path / "seeds").iterdir())
    # Seeds that are all refused at the door would lead the fuzzer nowhere.
    assert replay(seeds).count(b": accepted\n") > len(seeds) / 4
    replay((fuzz.SOURCES / target).glob("Inputs/*"))
