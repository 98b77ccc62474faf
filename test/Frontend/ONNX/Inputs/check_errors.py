"""Checks that each file of a folder is refused as its own CHECK lines say."""

import subprocess
import sys
from pathlib import Path

files = sorted(Path(sys.argv[1]).iterdir())
failures = []
for file in files:
    done = subprocess.run(["tenon-translate", file], capture_output=True)
    checked = subprocess.run(["FileCheck", file], input=done.stderr)
    if done.returncode != 1 or checked.returncode != 0:
        failures.append(file.name)
if failures or not files:
    sys.exit(f"failed: {failures or 'no files'}")
