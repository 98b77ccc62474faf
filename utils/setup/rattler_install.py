"""Installs packages from conda-forge on a machine that has no conda program."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, cache: Path, packages: list[str]) -> None:
    client = rattler.Client.default_client()
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
        add_pip_as_python_dependency=True,
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=cache / "packages",
        client=client,
        execute_link_scripts=True,
        show_progress=sys.stderr.isatty(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("packages", nargs="+")
    args = parser.parse_args()
    asyncio.run(install(args.prefix, args.cache, args.packages))


if __name__ == "__main__":
    main()
