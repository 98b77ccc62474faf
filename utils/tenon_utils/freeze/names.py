"""Lists the public names of the current build, one a line."""

import inspect
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tenon
from tenon import backend, plugin

from tenon_utils import BUILD
from tenon_utils.freeze import FROZEN, INCLUDE, capture, headers, read_version
from tenon_utils.models import find_program

REFERENCE = BUILD / "docs/reference"
# The attributes of each rule. Those that take the flags of `compile` are tried for more.
SHARED = (
    "name pipeline inputs input_shapes plugins stages targets data extra_stages gates"
)
RULES = {
    "gate": "name stage check",
    "genrule": "name srcs outs cmd env",
    "glob": "",
    "library": f"src {SHARED}",
    "model": f"src {SHARED}",
    "model_test": "name model inputs expected rtol atol",
    "pipeline": SHARED,
    "plugin": "name srcs includes copts linkopts data mlir",
    "stage": "name after passes",
}


def list_symbols(library: Path) -> Iterator[str]:
    flags = ["--dynamic", "--defined-only", "--just-symbol-name"]
    for symbol in capture("llvm-nm", *flags, library).split():
        yield f"{library.name} exports {symbol}"


def list_c() -> Iterator[str]:
    yield from list_symbols(BUILD / "lib/libtenon_runtime.so")
    with tempfile.TemporaryDirectory() as folder:
        library, model = Path(folder, "libnet.so"), FROZEN / "models/math.onnxtxt"
        flags = ["--emit=shared", "-O0", "-o"]
        capture(find_program("tenon"), "compile", model, *flags, library)
        yield from list_symbols(library)
        yield from headers.list_c(library.with_suffix(".h"))
    yield from (shared := set(headers.list_c(INCLUDE / "tenon/Runtime.h")))
    # With these lines, a header cannot grow and keep its version.
    for file, macro in [
        ("Runtime/Device.h", "TENON_DEVICE_VERSION"),
        ("Plugin/Interface.h", "TENON_PLUGIN_VERSION"),
        ("Runtime/HostApi.h", "TENON_HOST_API_VERSION"),
    ]:
        yield from (own := set(headers.list_c(INCLUDE / "tenon" / file)) - shared)
        shared |= own
        version = read_version(f"include/tenon/{file}", macro)
        yield f"version {version} of {file}: {len(own)} declarations"


def list_flags(program: str, *words: str) -> list[str]:
    text = capture(find_program(program), *words, "--help").split("\nFlags:\n")[1]
    heads = re.findall(r"(?m)^  (-[^\s,]+)(?:, (-\S+))?", text)
    return [flag for head in heads for flag in head if flag]


def list_commands() -> Iterator[str]:
    page = (REFERENCE / "commands.md").read_text()
    for command in re.findall("(?m)^## (.*)", page):
        yield from (f"{command} {flag}" for flag in list_flags(*command.split()))
    with tempfile.TemporaryDirectory() as folder:
        command = [find_program("tenon"), "compile", FROZEN / "models/math.onnxtxt"]
        # The refusal of an unknown name lists the known ones.
        for flag in ("--skip", "--target"):
            arguments = [*command, flag, "unknown"]
            error = subprocess.run(
                arguments, cwd=folder, capture_output=True, text=True
            )
            for choices in re.findall(r"(?m) are ([\w, +-]+)$", error.stderr):
                yield from (f"{flag} {name}" for name in re.split(", | and ", choices))


def list_attributes(rule: str, candidates: set[str]) -> set[str]:
    """The candidates that the rule does not refuse as unknown."""
    while True:
        with tempfile.TemporaryDirectory() as folder:
            arguments = ", ".join(f"{name} = None" for name in sorted(candidates))
            Path(folder, "Tenonfile").write_text(f"{rule}({arguments})\n")
            command = [str(find_program("tenon")), "build", "--dry-run"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if not (unknown := re.search(r"has no parameter '(\w+)'", done.stderr)):
            # A rule that exists misses its name, and `glob` its patterns.
            return candidates | {""} if f"{rule}() needs" in done.stderr else set()
        candidates = candidates - {unknown[1]}


def list_tenonfile() -> Iterator[str]:
    flags = {f.lstrip("-").replace("-", "_") for f in list_flags("tenon", "compile")}
    flags -= {
        "h",
        "help",
        "o",
        "print_pipeline",
        "input_shape",
        "plugin",
        "pass",
        "target",
    }
    for rule, own in RULES.items():
        candidates = set(own.split()) | (flags if "targets" in own else set())
        yield from (f"{rule}({name})" for name in list_attributes(rule, candidates))


def list_parameters(name: str, function: Any) -> Iterator[str]:
    for index, found in enumerate(inspect.signature(function).parameters.values()):
        place = f"{index}: " if found.kind <= found.POSITIONAL_OR_KEYWORD else ""
        if found.name != "self":
            yield f"{name}({place}{found.name})"


def list_python() -> Iterator[str]:
    for module in (tenon, plugin, backend):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isfunction(member):
                yield from list_parameters(path, member)
            for owner in getattr(member, "__mro__", ()):
                if not owner.__module__.startswith("tenon"):
                    continue
                for field in {*vars(owner), *inspect.get_annotations(owner)}:
                    # Users make only these themselves.
                    if field == "__init__" and name in ("InferenceSession", "Plugin"):
                        yield from list_parameters(path, member)
                    elif not field.startswith("_"):
                        yield f"{path}.{field}"
                        if inspect.isroutine(value := getattr(member, field, None)):
                            yield from list_parameters(f"{path}.{field}", value)
    page = (REFERENCE / "python.md").read_text()
    for option in re.findall(r"(?m)^- `(\w+)`, for `-", page):
        yield f"tenon.compile({option})"


def list_ops() -> Iterator[str]:
    """Plugins create these by name, and portable files store them."""
    for page in ("nn.md", "qnn.md", "ml.md"):
        for section in (REFERENCE / page).read_text().split("\n### `")[1:]:
            op = section.split("`")[0]
            operands = section.partition("#### Operands:")[2].split("####")[0]
            yield f"{op}({', '.join(re.findall(r'(?m)^. `(.*?)`', operands))})"
            for name, kind in re.findall(r"<code>(\w+)</code></td><td>(.*?)<", section):
                yield f"{op} {name}: {kind.split('::')[-1]}"


LISTS: dict[str, Callable[[], Iterator[str]]] = {
    "c": list_c,
    "cpp": headers.list_cpp,
    "commands": list_commands,
    "tenonfile": list_tenonfile,
    "python": list_python,
    "ops": list_ops,
}


def get_path(kind: str) -> Path:
    return FROZEN / f"names/{kind}.txt"


def read_list(kind: str) -> set[str]:
    return set(get_path(kind).read_text().splitlines())


def compare(kept: set[str], current: set[str]) -> list[str]:
    """Says what to do about each difference."""
    versions = {line.split(":")[0] for line in current}
    problems = [f"new, so run utils/freeze: {line}" for line in sorted(current - kept)]
    for line in sorted(kept - current):
        if not line.startswith("version "):
            problems.append(f"removed or changed, which breaks programs: {line}")
        elif line.split(":")[0] in versions:
            problems.append(f"the header has changed, so raise its version: {line}")
    return problems
