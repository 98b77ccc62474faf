"""Builds the manual and the generated reference into a searchable site, in build/site."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tenon_utils import BUILD, ROOT

DOCS, REFERENCE = ROOT / "docs", BUILD / "docs/reference"
LINK = re.compile(r"\[([^\]]+)\]\((?!https?:|#)([^)#\s]+)(#[^)]*)?\)")
SETTINGS = {
    "site_name": "Tenon",
    "site_dir": str(BUILD / "site"),
    "use_directory_urls": False,
    "theme": {"name": "material", "font": False},
    "markdown_extensions": ["pymdownx.superfences"],
    "validation": {"omitted_files": "warn", "anchors": "warn"},
}
Section = dict[str, list[dict[str, str]]]


def read_index() -> list[Section]:
    _, *sections = (DOCS / "index.md").read_text().split("\n## ")
    rows = re.compile(r"^\| \[(.+?)\]\((.+?)\)", re.MULTILINE)
    return [
        {text.partition("\n")[0]: [{title: page} for title, page in rows.findall(text)]}
        for text in sections
    ]


def adapt_links(page: Path) -> str:
    """The site lacks the source code, so a link to that becomes its text."""

    def adapt(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(page.parent / link[2]))
        if not target.exists():
            sys.exit(f"{page}: error: there is no file {link[2]}")
        return link[0] if target.is_relative_to(DOCS) and target.is_file() else link[1]

    return LINK.sub(adapt, page.read_text())


def gather(folder: Path) -> list[Section]:
    """Copies the pages, and gives the sections that the index lacks."""
    shutil.copytree(DOCS, folder, ignore=shutil.ignore_patterns("tenon-out", ".*"))
    for page in folder.rglob("*.md"):
        page.write_text(adapt_links(DOCS / page.relative_to(folder)))
    shutil.copytree(
        REFERENCE, folder / "generated", ignore=shutil.ignore_patterns("*.d")
    )
    examples = sorted(page.parent.name for page in folder.glob("examples/*/README.md"))
    generated = sorted(page.stem for page in REFERENCE.glob("*.md"))
    return [
        {"Examples": [{name: f"examples/{name}/README.md"} for name in examples]},
        {"Generated reference": [{n: f"generated/{n}.md"} for n in generated]},
    ]


def main() -> None:
    argparse.ArgumentParser(prog="utils/docs", description=__doc__).parse_args()
    if not REFERENCE.exists():
        sys.exit("error: there is no generated reference; run utils/build first")
    with tempfile.TemporaryDirectory() as scratch:
        pages = ["index.md", *read_index(), *gather(Path(scratch, "docs"))]
        # JSON is YAML too.
        settings = Path(scratch, "mkdocs.yml")
        settings.write_text(json.dumps(SETTINGS | {"nav": pages}))
        command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
        if subprocess.run([*command, "-f", str(settings)]).returncode:
            sys.exit(1)
    print(f"To read it: python3 -m http.server -b 127.0.0.1 -d {BUILD / 'site'}")


if __name__ == "__main__":
    main()
