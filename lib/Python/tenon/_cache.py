"""Keeps what an InferenceSession compiles, under a digest of all that it depends on.

KEY.json lists the files that only the compilation could name, such as external data. The
model is KEY-STAMP.tenon, where STAMP covers the state of those.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tenon import _native
from tenon._errors import Error
from tenon._model import Model, compile_source, open_model
from tenon._options import Options

MOST_BYTES = 4 << 30


def _get_folder() -> Path | None:
    if (named := os.environ.get("TENON_SESSION_CACHE")) is not None:
        return Path(named) if named else None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "tenon", "sessions") if os.path.isabs(base) else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _stamp(files: Iterable[str | Path]) -> str:
    """Changes when one of the files does. No program can set a file's ctime back."""
    states = []
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            states.append(
                (str(file), status.st_ino, status.st_size, status.st_ctime_ns)
            )
    return _digest(states)


def _describe_machine() -> list[object]:
    """The compiler, the processor, and the libraries that may be found by name."""
    module = Path(_native.__file__)
    files = [module, module.parent / "lib" / "libTenon.so"]
    for variable in ("TENON_PLUGIN_PATH", "LD_LIBRARY_PATH"):
        for folder in filter(None, os.environ.get(variable, "").split(":")):
            files += sorted(Path(folder).glob("libtenon_op_*.so"))
    with open("/proc/cpuinfo") as lines:
        features = next((n for n in lines if n.startswith(("flags", "Features"))), "")
    return [_stamp(files), features, os.environ.get("TENON_PLUGIN_PATH")]


def _make_key(path: str, content: bytes, options: Options) -> str:
    # Any flag may name a file, as --flag=FILE or --flag=NAME=FILE.
    words = [flag.split("=", n)[-1] for flag in options.flags for n in (1, 2)]
    frozen = [
        (name, code, bits.shape, hashlib.sha256(bits.data).digest())
        for name, (code, bits) in options.frozen.items()
    ]
    return _digest(
        hashlib.sha256(content).digest(),
        os.path.dirname(os.path.abspath(path)),
        options.flags,
        _stamp(filter(os.path.isfile, words)),
        frozen,
        _describe_machine(),
    )


def _evict(folder: Path) -> None:
    """Removes the files that were used longest ago, but never the latest."""
    files = [(file.stat(), file) for file in folder.glob("?" * 32 + "-*.tenon")]
    files.sort(key=lambda pair: -pair[0].st_mtime_ns)
    total = 0
    for index, (status, file) in enumerate(files):
        total += status.st_size
        if index and total > MOST_BYTES:
            file.unlink()


def _store(folder: Path, key: str, model: Model, record: dict[str, list[str]]) -> None:
    # The files hold native code, which no other user may replace.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    model.save(folder / f"{key}-{_stamp(record['files'])}.tenon")
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
        json.dump(record, file)
    os.replace(file.name, folder / f"{key}.json")
    _evict(folder)


def compile_cached(path: str, content: bytes, options: Options) -> Model:
    """A cache that is damaged or cannot be written only costs a compilation."""
    folder = _get_folder()
    # Nothing tells what a Python function depends on, and the rest write reports.
    is_wanted = any(
        flag.startswith(("--dump", "--report", "--verify")) for flag in options.flags
    )
    if folder is None or options.plugins or is_wanted:
        return compile_source(path, content, options)[0]

    key = _make_key(path, content, options)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, Error):
        record = json.loads((folder / f"{key}.json").read_text())
        stored = folder / f"{key}-{_stamp(record['files'])}.tenon"
        model = open_model(path, str(stored), record["libraries"])
        with contextlib.suppress(OSError):
            os.utime(stored)
        return model

    model, files = compile_source(path, content, options)
    libraries = [os.path.abspath(name) for name in model._native.get_plugins()]
    files = [*map(os.path.abspath, files), *libraries]
    with contextlib.suppress(OSError, Error):
        _store(folder, key, model, {"files": files, "libraries": libraries})
    return model
