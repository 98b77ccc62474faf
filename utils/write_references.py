"""Writes the references of the commands and of the runtime's C interface, from each
command's --help and from the comments of Runtime.h."""

import argparse
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

HEADER = Path(__file__).resolve().parents[1] / "include/tenon/Runtime.h"

# A declaration at the start of a line: a macro, or text up to a ";" outside braces.
DECLARATION = r"#define \w+ .+|(?!extern)[A-Za-z][^;{]*(?:\{[^}]*\}[^;]*)?;"
# A comment, and the declarations that follow with no line between.
GROUP = re.compile(rf"^((?:///.*\n)*)((?:(?:{DECLARATION})\n)+)", re.MULTILINE)
NAME = re.compile(
    r"^#define (\w+)|(tenon_\w+)\(|^(?:\}|typedef.*) (\w+);", re.MULTILINE
)


def describe_commands(programs: Path) -> Iterator[str]:
    def get_help(*command: str) -> str:
        program, *words = command
        return subprocess.check_output(
            [programs / program, *words, "--help"], text=True
        )

    listing = get_help("tenon").split("Commands:\n")[1].split("\n\n")[0]
    names = [f"tenon {line.split()[0]}" for line in listing.splitlines()]
    yield "# Commands and flags"
    for name in ["tenon", *names, "tenon-run", "tenon-run bench"]:
        yield f"## {name}"
        yield f"```\n{get_help(*name.split())}```"


def describe_interface() -> Iterator[str]:
    text = HEADER.read_text()
    yield "# The runtime's C interface"
    yield re.sub(r"(?m)^// ?", "", text.split("\n\n")[0])
    for comment, code in GROUP.findall(text):
        yield "## " + ", ".join("".join(name) for name in NAME.findall(code))
        yield f"```c\n{code}```"
        if comment:
            yield re.sub(r"(?m)^/// ?", "", comment).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of `tenon`")
    parser.add_argument("folder", type=Path, help="where the pages go")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, parts in [
        ("commands.md", describe_commands(args.programs)),
        ("c-interface.md", describe_interface()),
    ]:
        (args.folder / name).write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
