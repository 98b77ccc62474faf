"""Runs each paragraph of a file as a Tenonfile, and checks its error."""

import subprocess
import sys
from pathlib import Path

cases = Path(sys.argv[1]).read_text().split("\n\n")[1:]
folder = Path(sys.argv[2])
folder.mkdir(exist_ok=True)
wrong = 0
for case in cases:
    source, _, expected = case.strip().rpartition("\n# ")
    (folder / "Tenonfile").write_text(source)
    done = subprocess.run(
        ["tenon", "build", "--dry-run"], cwd=folder, capture_output=True, text=True
    )
    if done.returncode != 1 or not done.stderr.startswith(f"Tenonfile:{expected}"):
        print(f"{case}\ngave status {done.returncode} and\n{done.stderr}")
        wrong += 1
sys.exit(wrong > 0 or not cases)
