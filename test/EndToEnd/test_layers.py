"""Holds the includes of the source to the table in docs/architecture.md."""

import graphlib
import os
import re
from dataclasses import dataclass

import pytest
from harness import ROOT

PROMISED = "include/tenon"
UNSTABLE = "include/unstable/tenon"
SUFFIXES = {".h", ".c", ".cpp", ".td", ".def", ".in", ".inc"}
# TableGen's has no "#".
INCLUDE = re.compile(r'^[ \t]*#?[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)
LLVM = ("llvm/", "llvm-c/", "mlir/", "mlir-c/", "lld/")


@dataclass
class Row:
    name: str
    uses: set[str]
    may_use_llvm: bool


def get_home(path):
    """Where a file would be if headers lay beside their sources."""
    return path.replace(f"{UNSTABLE}/Dialect/", "dialects/").replace(UNSTABLE, "lib")


def read_table(page):
    """Each row by each of its paths. A row uses all that the rows it names use."""
    section = page.split("## The source\n")[1]
    table = re.search(r"^\| Folder .*\n.*\n((?:\|.*\n)+)", section, re.MULTILINE)
    rows, by_name = {PROMISED: Row(PROMISED, {PROMISED}, False)}, {}
    for line in table[1].splitlines():
        paths, _, uses, llvm = (cell.strip() for cell in line.split("|")[1:5])
        paths = re.findall("`(.*?)`", paths)
        assert llvm in ("yes", "no", "in part"), line
        row = Row(paths[0], {paths[0], PROMISED}, llvm != "no")
        for name in re.findall("`(.*?)`", uses):
            assert name in by_name, f"{row.name} may use only rows above it, not {name}"
            row.uses |= by_name[name].uses
        by_name[row.name.removeprefix("lib/")] = row
        rows |= {re.sub("^tenon/", "lib/", path): row for path in paths}
    return rows


def read_sources():
    return {
        str(path.relative_to(ROOT)): path.read_text()
        for top in ("lib", "include", "dialects")
        for path in (ROOT / top).rglob("*")
        if path.suffix in SUFFIXES
    }


class Source:
    def __init__(self, page, texts):
        self.rows, self.texts = read_table(page), texts
        self.includes = {
            path: [
                found
                for name in INCLUDE.findall(text)
                for found in self.resolve(path, name)
            ]
            for path, text in texts.items()
        }

    def find_row(self, path):
        home = get_home(path) + "/"
        owners = [folder for folder in self.rows if home.startswith(folder + "/")]
        return self.rows[max(owners, key=len)] if owners else None

    def resolve(self, path, name):
        """The files of Tenon's or of LLVM's that an include may stand for."""
        for folder in (os.path.dirname(path), "include", "include/unstable"):
            if (found := os.path.normpath(f"{folder}/{name}")) in self.texts:
                return [found]
        if name.startswith(LLVM):
            return [name]
        if name.startswith("tenon/"):
            # The build generates it.
            return [f"include/unstable/{name}"]
        # Any folder may be an include directory, but the file's own come first.
        name = re.sub(r"^(\.\.?/)+", "", name)
        found = [other for other in self.texts if other.endswith(f"/{name}")]
        own = [other for other in found if self.find_row(other) is self.find_row(path)]
        return own or found

    def find_llvm(self, path, seen):
        """A chain of includes from `path` to a header of LLVM's, if there is one."""
        if path.startswith(LLVM):
            return [path]
        seen.add(path)
        for other in self.includes.get(path, []):
            if other not in seen and (chain := self.find_llvm(other, seen)):
                return [path, *chain]
        return []

    def find_cycle(self):
        """Among the dialects, which share a row."""

        def get_folder(path):
            top, name, *_ = get_home(path).split("/")
            return f"{top}/{name}" if top == "dialects" else None

        uses = {}
        for path, others in self.includes.items():
            if folder := get_folder(path):
                used = {get_folder(other) for other in others} - {folder, None}
                uses.setdefault(folder, set()).update(used)
        try:
            graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            return sorted(set(error.args[1]))
        return []

    def find_faults(self):
        for path, others in sorted(self.includes.items()):
            row = self.find_row(path)
            if not row:
                yield f"{path} is in no folder of the table"
                continue
            for other in others:
                used = self.find_row(other)
                if not other.startswith(LLVM) and (
                    not used or used.name not in row.uses
                ):
                    yield f"{row.name} may not use {other}, which {path} includes"
            if not row.may_use_llvm and (chain := self.find_llvm(path, set())):
                yield f"{row.name} may not use LLVM: {' -> '.join(chain)}"
        if cycle := self.find_cycle():
            yield f"these use each other: {', '.join(cycle)}"


@pytest.fixture(scope="module")
def page():
    return (ROOT / "docs/architecture.md").read_text()


def test_each_folder_includes_only_what_its_row_allows(page):
    faults = list(Source(page, read_sources()).find_faults())
    assert not faults, "\n".join(faults)


def test_each_row_has_files(page):
    source = Source(page, read_sources())
    found = {row.name for path in source.texts if (row := source.find_row(path))}
    assert found == {row.name for row in source.rows.values()}


def test_the_tests_mirror_the_source():
    def list_folders(top):
        files = (path for path in (ROOT / top).glob("*/**/*") if path.is_file())
        return {path.relative_to(ROOT / top).parts[0] for path in files}

    own = {"Dialect", "EndToEnd", "Frozen", "Fuzz", "lib", "__pycache__"}
    assert list_folders("test") - own <= list_folders("lib")
    assert list_folders("test/Dialect") <= list_folders("dialects")


TREE = {
    f"{PROMISED}/Runtime.h": "",
    f"{UNSTABLE}/Support/Origin.h": '#include "mlir/IR/Location.h"',
    f"{UNSTABLE}/Dialect/NN/NN.h": "",
    f"{UNSTABLE}/Dialect/Plan/Plan.h": '#include "tenon/Dialect/NN/NN.h"',
    f"{UNSTABLE}/Pipeline/Compile.h": '#include "tenon/Support/Origin.h"',
    "lib/Frontend/SourceGraph.h": "#include <tenon/Runtime.h>",
    "lib/Target/CPU/Gemm.h": "",
}


@pytest.mark.parametrize(
    ("path", "line", "fault"),
    [
        ("lib/Registry/A.cpp", '#include "tenon/Pipeline/Compile.h"', "use include/"),
        ("lib/Registry/A.cpp", "#  include <tenon/Pipeline/Compile.h>", "use include/"),
        ("lib/Registry/A.cpp", '#include "tenon/CodeGen/Passes.h.inc"', "use include/"),
        (f"{UNSTABLE}/Registry/A.td", 'include "tenon/CodeGen/A.td"', "use include/"),
        ("lib/CodeGen/A.cpp", '#include "../Target/CPU/Gemm.h"', "use lib/Target"),
        ("lib/Target/GPU/A.cpp", '#include "Target/CPU/Gemm.h"', "use lib/Target"),
        ("lib/Transforms/A.cpp", '#include "SourceGraph.h"', "use lib/Frontend"),
        ("lib/Runtime/A.cpp", '#include "llvm/ADT/StringRef.h"', "use LLVM"),
        ("lib/Runtime/A.cpp", '#include "tenon/Support/Origin.h"', "use LLVM"),
        ("lib/Build/Language/A.cpp", '#include "llvm/ADT/StringRef.h"', "use LLVM"),
        (f"{PROMISED}/A.h", '#include "tenon/Dialect/NN/NN.h"', "use include/unstable"),
        ("dialects/NN/A.cpp", '#include "tenon/Dialect/Plan/Plan.h"', "each other"),
        ("lib/Other/A.cpp", "", "in no folder"),
    ],
)
def test_a_fault_is_found(page, path, line, fault):
    assert not list(Source(page, TREE).find_faults())
    (found,) = Source(page, TREE | {path: line}).find_faults()
    assert fault in found


def test_a_row_names_only_rows_above_it(page):
    circular = page.replace("| `Support` | no |", "| `Runtime` | no |", 1)
    with pytest.raises(AssertionError, match="only rows above it"):
        read_table(circular)
