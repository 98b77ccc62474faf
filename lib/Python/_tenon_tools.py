"""Starts the wheel's programs. It lies outside the package, whose import would slow them."""

import os
import signal
import sys


def _start(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tenon", "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def tenon() -> None:
    _start("tenon")


def tenon_lsp_server() -> None:
    _start("tenon-lsp-server")


def tenon_opt() -> None:
    _start("tenon-opt")


def tenon_run() -> None:
    _start("tenon-run")


def tenon_translate() -> None:
    _start("tenon-translate")
