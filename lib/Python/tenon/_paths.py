"""Finds Tenon's other files from a wheel, a build folder or an installation."""

from pathlib import Path


def _find(folder: str, proof: str) -> str:
    for parent in Path(__file__).absolute().parents:
        if (parent / folder / proof).exists():
            return str(parent / folder)
    raise FileNotFoundError(f"this copy of Tenon lacks {folder}/{proof}")


def get_include() -> str:
    """The folder to pass to `-I` for `tenon/Plugin.h` and `tenon/Runtime.h`."""
    return _find("include", "tenon/Plugin.h")


def get_cmake_dir() -> str:
    """The value of `Tenon_DIR` for `find_package(Tenon)`."""
    return _find("lib/cmake/Tenon", "TenonConfig.cmake")
