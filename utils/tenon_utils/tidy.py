"""Runs clang-tidy, and remembers by content which files passed."""

import hashlib
import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tenon_utils import BUILD, CACHE, JOBS, ROOT, TOOLCHAIN

CONFIG = ROOT / ".clang-tidy"
PLUGIN = ROOT / "utils/tidy/OwnCodeOnly.cpp"
PLUGIN_ENVIRONMENT = PLUGIN.with_name("environment.yml")
RESULTS = CACHE / "tidy-results"

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
FINDING = re.compile(r"^(?=\S.*:\d+:\d+: (?:error|warning): )", re.MULTILINE)


def read(path: Path) -> str:
    return path.read_text(errors="surrogateescape")


def digest(parts: Iterable[str]) -> str:
    """A hash that is the same in every checkout."""
    text = "\0".join([str(TOOLCHAIN), *parts]).replace(f"{ROOT}/", "")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


@dataclass
class Unit:
    """A file and the command that compiles it."""

    file: Path
    arguments: list[str]

    @cached_property
    def contents(self) -> dict[Path, str]:
        """The file and all that it may include from the checkout, whatever #if says."""
        words = (word.removeprefix("-I") for word in self.arguments)
        folders = [
            Path(w) for w in words if w.startswith(f"{ROOT}/") and Path(w).is_dir()
        ]
        found: dict[Path, str] = {}
        pending = [self.file]
        while pending:
            if (path := pending.pop()) not in found:
                found[path] = read(path)
                for name in INCLUDE.findall(found[path]):
                    places = (folder / name for folder in (path.parent, *folders))
                    pending += [place.resolve() for place in places if place.is_file()]
        return found

    @cached_property
    def stamp(self) -> Path:
        """The file that exists once these contents have passed."""
        texts = [f"{path}\0{text}" for path, text in self.contents.items()]
        tools = [read(path) for path in (CONFIG, PLUGIN, Path(__file__))]
        return RESULTS / digest([*tools, *self.arguments, *texts])


def install_clang_headers() -> list[str]:
    """Returns the flags that find them."""
    command = [f"{ROOT}/utils/setup/install", "tidy", str(PLUGIN_ENVIRONMENT)]
    prefix = subprocess.check_output(command, text=True).rstrip("\n")
    return ["-DNDEBUG", "-idirafter", f"{prefix}/include"]


def build_plugin() -> Path:
    library = RESULTS / f"{digest([read(PLUGIN), read(PLUGIN_ENVIRONMENT)])}.so"
    if not library.exists():
        command = [
            "clang++",
            "-std=c++20",
            "-fPIC",
            "-shared",
            *install_clang_headers(),
        ]
        with tempfile.TemporaryDirectory(dir=RESULTS) as scratch:
            built = Path(scratch, library.name)
            subprocess.check_call([*command, PLUGIN, "-o", built])
            built.rename(library)
    return library


def make_units(files: list[Path]) -> list[Unit]:
    """One unit for each source, and for each header that none of those includes."""
    entries = json.loads(read(BUILD / "compile_commands.json"))
    commands = {Path(entry["file"]): entry["command"] for entry in entries}

    def make(file: Path) -> Unit:
        if file in commands:
            return Unit(file, shlex.split(commands[file]))
        compiler, *flags = (
            ["clang", "-std=c11"]
            if file.suffix == ".c"
            else ["clang++", "-xc++", "-std=c++20"]
        )
        flags += [
            f"-I{ROOT}/include",
            f"-I{ROOT}/include/unstable",
            "-isystem",
            f"{BUILD}/include",
        ]
        flags += install_clang_headers() if file == PLUGIN else []
        return Unit(file, [f"{TOOLCHAIN}/bin/{compiler}", *flags, "-c", str(file)])

    units = [make(file) for file in files if file.suffix != ".h"]
    covered = {path for unit in units for path in unit.contents}
    return units + [make(file) for file in files if file not in covered]


def run(unit: Unit, plugin: Path) -> str:
    """Returns what is wrong with the unit, or nothing."""
    entry = {
        "directory": str(BUILD),
        "file": str(unit.file),
        "arguments": unit.arguments,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        flags = [
            "--quiet",
            f"--load={plugin}",
            f"--config-file={CONFIG}",
            f"-p={folder}",
        ]
        done = subprocess.run(
            ["clang-tidy", *flags, unit.file],
            capture_output=True,
            text=True,
            errors="replace",
        )
    # Without the plugin, clang-tidy complains but goes on, fifty times more slowly.
    if done.returncode or "-load request ignored" in done.stderr:
        return done.stdout or f"clang-tidy failed on {unit.file}:\n{done.stderr}"
    if all(read(path) == text for path, text in unit.contents.items()):
        unit.stamp.touch()
    return ""


def check(files: list[Path]) -> bool:
    build = [f"{ROOT}/utils/build", "--quiet", "tenon-headers", "tenon-pch"]
    if subprocess.run(build).returncode:
        return False
    RESULTS.mkdir(exist_ok=True)
    units = make_units(files)
    stale = [unit for unit in units if not unit.stamp.exists()]
    print(
        f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} cached",
        flush=True,
    )
    if not stale:
        return True
    plugin = build_plugin()
    shown: set[str] = set()
    with ThreadPoolExecutor(JOBS) as pool:
        for output in pool.map(lambda unit: run(unit, plugin), stale):
            # A header's findings come once for each source that includes it.
            for finding in FINDING.split(output):
                if finding and finding not in shown:
                    shown.add(finding)
                    print(finding, end="", flush=True)
    return not shown
