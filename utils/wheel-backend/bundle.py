"""Makes a staged wheel independent of the toolchain: bundle.py PACKAGE TOOLCHAIN LICENCES.

It copies in the shared libraries that the package needs, checks that the rest is what the
platform tag promises, and collects the licences.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PLATFORM = "manylinux_2_35_x86_64"
# What each system with that tag has.
SYSTEM_LIBRARIES = re.compile(
    r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so\.\d"
)
SYSTEM_VERSIONS = {
    "GLIBC": (2, 35),
    "GLIBCXX": (3, 4, 30),
    "CXXABI": (1, 3, 13),
    "GCC": (12, 0, 0),
}
# The conda packages whose code is linked in. LLVM has a copy of xxHash.
LINKED_PACKAGES = "flatbuffers libstdcxx libzlib lld llvmdev mlir nanobind xxhash"


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def is_linked(path: Path) -> bool:
    """Whether it is an x86-64 program or shared library."""
    with path.open("rb") as file:
        header = file.read(20)
    return header[:4] == b"\x7fELF" and header[16] in (2, 3) and header[18] == 62


def rename(library: str) -> str:
    """A process has one library of each name, and may have another version of this one."""
    return library.replace(".so", "-tenon.so", 1)


def check_versions(file: Path) -> None:
    needs = run("readelf", "--version-info", file).partition("Version needs")[2]
    for family, number in re.findall(r"Name: ([A-Z]+)_([0-9.]+)", needs):
        version = tuple(map(int, number.split(".")))
        if version > SYSTEM_VERSIONS.get(family, version):
            sys.exit(
                f"error: {file.name} needs {family}_{number}, but {PLATFORM} lacks it"
            )


def bundle(package: Path, toolchain: Path) -> set[str]:
    """Gives the names of the libraries that it has copied."""
    libraries = package / "lib"
    pending = [f for f in package.rglob("*") if f.is_file() and is_linked(f)]
    pending = [file for file in pending if not file.is_symlink()]
    own = {file.name for file in libraries.iterdir()}
    copied: set[str] = set()
    while pending:
        file = pending.pop()
        run("strip", "--strip-unneeded", file)
        check_versions(file)
        edits: list[str] = []
        needed = run("patchelf", "--print-needed", file).split()
        needed = [name for name in needed if not SYSTEM_LIBRARIES.fullmatch(name)]
        for name in sorted(set(needed) - own):
            edits += ["--replace-needed", name, rename(name)]
            if name not in copied:
                copied.add(name)
                pending.append(libraries / rename(name))
                shutil.copyfile(toolchain / "lib" / name, pending[-1])
        if file.name in map(rename, copied):
            edits += ["--set-soname", file.name]
        if edits:
            run("patchelf", *edits, file)
        # Unlike a RUNPATH, an RPATH goes before LD_LIBRARY_PATH.
        place = f"$ORIGIN/{os.path.relpath(libraries, file.parent)}"
        search = (
            ["--force-rpath", "--set-rpath", place] if needed else ["--remove-rpath"]
        )
        run("patchelf", *search, file)
    return copied


def collect_licences(toolchain: Path, libraries: set[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for path in sorted((toolchain / "conda-meta").glob("*.json")):
        record = json.loads(path.read_text())
        name, files = record["name"], record["files"]
        is_copied = any(f"lib/{library}" in files for library in libraries)
        if not is_copied and name not in LINKED_PACKAGES.split():
            continue
        texts = Path(record.get("extracted_package_dir", "/"), "info", "licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / name, dirs_exist_ok=True)
        for file in files:
            if file.startswith("share/licenses/"):
                (folder / name).mkdir(exist_ok=True)
                shutil.copy(toolchain / file, folder / name)
        if not (folder / name).exists():
            sys.exit(
                f"error: the licence of {name} is no longer among the downloaded packages; "
                f"delete {toolchain} to install them again"
            )
        lines.append(f"{name} {record['version']}: {record['license']}\n")
    # LLVM's own licence file lacks this notice, which is the header's first comment.
    header = (toolchain / "include/llvm/Support/ConvertUTF.h").read_bytes()
    start = header.index(b"/*\n * Copyright")
    (folder / "Unicode.txt").write_bytes(header[start : header.index(b"*/", start) + 3])
    notice = Path(__file__).with_name("NOTICE.txt").read_text()
    (folder / "NOTICE.txt").write_text(notice.replace("@PACKAGES@\n", "".join(lines)))


def main() -> None:
    package, toolchain, licences = map(Path, sys.argv[1:])
    collect_licences(toolchain, bundle(package, toolchain), licences)


if __name__ == "__main__":
    main()
