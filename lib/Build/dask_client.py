"""Runs the jobs of `tenon build --dask ADDRESS` on a Dask cluster.

`tenon` embeds this script. Each line of standard input names a job's folder. When the
job is over, its files are in that folder, and the line "STATUS NAME" is printed.
"""

import functools
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
import weakref
from pathlib import Path
from typing import Any

# Well below the largest message that Dask can send.
CHUNK_BYTES = 64 << 20

RESULTS = re.compile(r"log|report\.json|result\d*")

Files = dict[str, list[bytes]]


def read_chunks(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        return list(iter(functools.partial(file.read, CHUNK_BYTES), b""))


def write_files(folder: Path, files: Files) -> None:
    for name, chunks in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            file.writelines(chunks)


def run_job(description: bytes, inputs: Files) -> tuple[int, Files]:
    """Runs on a worker, where `tenon` checks each input against its hash."""
    from distributed import get_worker

    program = json.loads(description)["program"]
    program = shutil.which(program) or shutil.which("tenon")
    if not program:
        return 1, {"log": [b"the Dask worker: error: tenon is not on its PATH\n"]}
    home = Path(get_worker().local_directory).resolve()
    cache = os.path.abspath(os.environ.get("TENON_CACHE_DIR") or home / "tenon-cache")
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        # The project lies deep enough that no ".." leads out of the scratch folder.
        depth = max((Path(name).parts.count("..") for name in inputs), default=0)
        project, job = Path(scratch, *["_"] * (depth + 1)), Path(scratch, "job")
        project.mkdir(parents=True)
        write_files(project, inputs)
        # A command may run one of its sources.
        for name in inputs:
            (project / name).chmod(0o700)
        write_files(job, {"job.json": [description]})
        with (job / "log").open("wb") as log:
            status = subprocess.call(
                [program, "build", "--run-job", job],
                cwd=project,
                env={**os.environ, "TENON_CACHE_DIR": cache},
                stdout=log,
                stderr=log,
            )
        files = (path for path in job.iterdir() if RESULTS.fullmatch(path.name))
        return status, {path.name: read_chunks(path) for path in files}


class Session:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.lock = threading.Lock()
        # Dask drops a task with its last future, so each job holds those it needs.
        self.pending: dict[Path, tuple[Any, ...]] = {}
        self.chunks: weakref.WeakValueDictionary[str, Any] = (
            weakref.WeakValueDictionary()
        )

    def upload(self, path: Path, digest: str) -> list[Any]:
        """Unlike scattered data, a task's result outlives the loss of a worker."""
        futures = []
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size, CHUNK_BYTES):
                key = f"tenon-input-{digest}-{offset}"
                future = self.chunks.get(key)
                if future is None:
                    file.seek(offset)
                    future = self.client.submit(bytes, file.read(CHUNK_BYTES), key=key)
                    self.chunks[key] = future
                futures.append(future)
        return futures

    def submit(self, folder: Path) -> None:
        try:
            description = (folder / "job.json").read_bytes()
            inputs = {
                name: self.upload(Path(path), digest)
                for name, (path, digest) in json.loads(description)["inputs"].items()
            }
            future = self.client.submit(run_job, description, inputs, pure=False)
        except Exception as error:
            return self.fail(folder, error)
        self.pending[folder] = (future, inputs)
        future.add_done_callback(functools.partial(self.finish, folder))

    def finish(self, folder: Path, future: Any) -> None:
        try:
            status, files = future.result()
            wanted = filter(RESULTS.fullmatch, files)
            write_files(folder, {name: files[name] for name in wanted})
        # A cancelled future raises what is not an Exception.
        except BaseException as error:
            self.fail(folder, error)
        else:
            self.answer(folder, status)

    def fail(self, folder: Path, error: BaseException) -> None:
        try:
            (folder / "log").write_text(f"Dask: error: {error!r}\n")
        finally:
            self.answer(folder, 1)

    def answer(self, folder: Path, status: int) -> None:
        self.pending.pop(folder, None)
        with self.lock:
            os.write(1, b"%d %s\n" % (status, os.fsencode(folder.name)))


def main(address: str) -> None:
    try:
        from distributed import Client
    except ImportError as error:
        sys.exit(f"{sys.executable}: error: {error}; install it, or use --python")
    warnings.filterwarnings("ignore", "Sending large graph")
    # Each job reports its own failure, which Dask would repeat with a stack trace.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address)
    except Exception as error:
        sys.exit(f"{address}: error: cannot connect to a Dask scheduler: {error}")
    with client:
        if not client.nthreads():
            print(f"{address}: waiting for a worker to join", file=sys.stderr)
        session = Session(client)
        for line in sys.stdin.buffer:
            session.submit(Path(os.fsdecode(line.rstrip(b"\n"))))


if __name__ == "__main__":
    main(sys.argv[1])
