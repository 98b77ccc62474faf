"""Runs a script with Tenon in place of ONNX Runtime.

python -m tenon.onnxruntime SCRIPT [ARGUMENT...]
python -m tenon.onnxruntime -m MODULE [ARGUMENT...]
"""

import os
import runpy
import sys

from tenon import replace_onnxruntime


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    if not is_module and not os.path.exists(sys.argv[0]):
        sys.exit(f"{sys.argv[0]}: error: there is no such file")
    # As `python SCRIPT` does, in place of the working directory.
    if not is_module and not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    replace_onnxruntime()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
