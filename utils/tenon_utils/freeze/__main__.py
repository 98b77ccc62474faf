"""Adds the current interfaces and file format to what test/Frozen keeps."""

import argparse
import re
import shutil
from pathlib import Path

from tenon_utils import ROOT
from tenon_utils.freeze import (
    FROZEN,
    INCLUDE,
    files,
    get_files_folder,
    get_headers_folder,
    names,
)


def copy_without_comments(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(re.sub(r"(?m)^ *(//.*)?\n", "", source.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/freeze", description=__doc__)
    parser.add_argument(
        "--unreleased",
        action="store_true",
        help="also replace the lists, and the headers and files of the current versions",
    )
    replace: bool = parser.parse_args().unreleased
    headers, stored = get_headers_folder(), get_files_folder()
    if replace or not headers.exists():
        for name in ("Runtime.h", "Runtime/Device.h", "Plugin/Interface.h"):
            copy_without_comments(INCLUDE / "tenon" / name, headers / "tenon" / name)
    if replace or not stored.exists():
        shutil.rmtree(stored, ignore_errors=True)
        stored.mkdir()
        files.write_files(stored)
    # A field may be added with no new version, and is frozen from then on.
    schema, kept = ROOT / "lib/Format/Model.fbs", FROZEN / "Model.fbs"
    if not replace and (problem := files.check_schema(schema)):
        raise SystemExit(f"error: {problem}")
    copy_without_comments(schema, kept)
    for kind, list_names in names.LISTS.items():
        lines = set(list_names()) | (set() if replace else names.read_list(kind))
        names.get_path(kind).write_text("".join(f"{n}\n" for n in sorted(lines)))


if __name__ == "__main__":
    main()
