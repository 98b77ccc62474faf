"""Prints where Tenon's headers or its CMake package are."""

import argparse

from tenon import get_cmake_dir, get_include

parser = argparse.ArgumentParser(prog="python -m tenon", description=__doc__)
choice = parser.add_mutually_exclusive_group(required=True)
choice.add_argument("--include-dir", action="store_true", help="the folder for -I")
choice.add_argument("--cmake-dir", action="store_true", help="the value of Tenon_DIR")
print(get_include() if parser.parse_args().include_dir else get_cmake_dir())
