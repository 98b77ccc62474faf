"""Fills a family's store. Run as a program, it is the part inside the family's environment."""

import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from tenon_utils import ROOT
from tenon_utils.exporters.model import Exported, Exporter
from tenon_utils.exporters.store import Store

CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)


def install(store: Store) -> Path:
    """Gives the Python of the family's environment."""
    setup = ROOT / "utils/setup"
    named = re.search(r"^# Base: (\w+)$", store.requirements.read_text(), re.MULTILINE)
    base: list[str | Path] = ["env", ROOT / "environment.yml"]
    if named:
        base = [named[1], setup / f"{named[1]}-environment.yml"]
    done = subprocess.run(
        [
            setup / "install-venv",
            f"exporters-{store.family}",
            store.requirements,
            *base,
        ],
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        sys.exit(f"error: cannot install {store.requirements}")
    return Path(done.stdout.strip()) / "bin/python"


def fill(
    store: Store, patterns: list[str], keep_stale: bool, python: Path | None
) -> None:
    """Exports the models that match a pattern, unless the store has them."""
    log = store.folder / "export.log"
    while store.find_missing(patterns, keep_stale) != []:
        python = python or install(store)
        store.folder.mkdir(parents=True, exist_ok=True)
        print(f"Exporting {store.family}; the log is {log}", flush=True)
        with log.open("w") as file:
            status = subprocess.run(
                [
                    python,
                    "-P",
                    "-m",
                    __name__,
                    store.family,
                    str(keep_stale),
                    *patterns,
                ],
                stdout=file,
                stderr=file,
                env={**os.environ, "PYTHONPATH": str(ROOT / "utils")},
            ).returncode
        missing = store.find_missing(patterns, keep_stale)
        if missing and -status in CRASHES:
            cause = signal.Signals(-status).name
            store.write(missing[0], f"the exporter or its runtime ended with {cause}")
        elif missing != []:
            sys.exit(f"error: exporting {store.family} failed; see {log}")


def export(exporter: Exporter, folder: Path) -> list[Exported] | str:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        result = exporter(folder)
    except Exception as error:
        traceback.print_exc()
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = str(cause).strip().partition("\n")[0]
        return f"{type(cause).__name__}: {first_line}"
    models = result if isinstance(result, list) else [result]
    if not models or any(len(model.runs) < 2 for model in models):
        sys.exit(f"error: {folder.name} needs a model with two runs or more")
    return models


def main(family: str, keep_stale: str, *patterns: str) -> None:
    store = Store(family)
    module = importlib.import_module(f"tenon_utils.exporters.families.{family}")
    exporters: dict[str, Exporter] = module.MODELS
    store.write_names(list(exporters))
    for name in store.find_missing(list(patterns), keep_stale == "True") or []:
        print(f"==== {name}", flush=True)
        store.write(name, export(exporters[name], store.folder / name))


if __name__ == "__main__":
    main(*sys.argv[1:])
