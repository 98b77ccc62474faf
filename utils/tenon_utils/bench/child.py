"""A small process that prints the seconds and the peak bytes of memory of one job.

A program's peak starts at that of the process that started it, so the benchmark,
which is large, cannot measure its own children.
"""

import os
import re
import resource
import sys
import time
from pathlib import Path


def wait_for(command: tuple[str, ...]) -> resource.struct_rusage:
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        sys.exit(f"error: {command[0]} ended with {os.waitstatus_to_exitcode(status)}")
    return usage


def run_program(*command: str) -> tuple[float, int]:
    start = time.perf_counter()
    usage = wait_for(command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def use_processor(*command: str) -> tuple[float, int]:
    """As above, in CPU seconds."""
    usage = wait_for(command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def read_memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+)", status, re.M)[0]) * 1024


def start_onnxruntime(model: str, inputs: str, threads: str) -> tuple[float, int]:
    """Leaves out all that Python and the imports take, which favours ONNX Runtime."""
    import numpy as np
    import onnxruntime as ort

    feeds = dict(np.load(inputs))
    before, start = read_memory("VmRSS"), time.perf_counter()
    options = ort.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    session.run(None, feeds)
    return time.perf_counter() - start, read_memory("VmHWM") - before


if __name__ == "__main__":
    job = {
        "program": run_program,
        "processor": use_processor,
        "onnxruntime": start_onnxruntime,
    }[sys.argv[1]]
    print(*job(*sys.argv[2:]))  # type: ignore[operator]
