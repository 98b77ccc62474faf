"""Runs clang-format and clang-tidy on C and C++, and ruff and mypy on Python."""

import argparse
import subprocess
import sys
from pathlib import Path

from tenon_utils import ROOT, tidy

FOLDERS = [".ci", "dialects", "docs", "include", "lib", "test", "tools", "utils"]


def is_python(path: Path) -> bool:
    if path.suffix:
        return path.suffix in (".py", ".pyi")
    with path.open("rb") as file:
        line = file.readline()
    return line.startswith(b"#!") and b"python" in line


def run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders")
    paths: list[Path] = [path.resolve() for path in parser.parse_args().paths]
    for path in paths:
        if not path.exists() or not path.is_relative_to(ROOT):
            parser.error(f"{path} is no file or folder of this checkout")
    if not paths or ROOT in paths:
        paths = [ROOT / folder for folder in FOLDERS]
    files = sorted(
        {f for path in paths for f in (path, *path.rglob("*")) if f.is_file()}
    )

    # What earlier releases were tested with must stay as it is.
    files = [file for file in files if not file.is_relative_to(ROOT / "test/Frozen")]
    cpp = [file for file in files if file.suffix in (".c", ".cpp", ".h")]
    python = [file for file in files if is_python(file)]
    typed = [file for file in python if not file.is_relative_to(ROOT / "test")]
    passed = {
        "clang-format": run(["clang-format", "--dry-run", "--Werror"], cpp),
        "ruff check": run(["ruff", "check", "--quiet"], python),
        "ruff format": run(["ruff", "format", "--quiet", "--diff"], python),
        "mypy": run(["mypy", "--no-error-summary"], typed),
        "clang-tidy": not cpp or tidy.check(cpp),
    }
    if failed := [tool for tool, ok in passed.items() if not ok]:
        sys.exit(f"error: lint failed: {', '.join(failed)}")
    print(f"Lint passed on {len(cpp)} C++ and {len(python)} Python files")


if __name__ == "__main__":
    main()
