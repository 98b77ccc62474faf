"""Compares tuned code, -O0 and ONNX Runtime on generated graphs."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from tenon_utils import BUILD, JOBS
from tenon_utils.graphs.compare import find_fault, shrink
from tenon_utils.graphs.steps import generate


def check(seed: int, flags: list[str], folder: Path) -> bool:
    find = partial(find_fault, flags=flags, special=seed % 4 == 3)
    graph = generate(seed)
    if not (first := find(graph)):
        return True
    graph = shrink(graph, lambda smaller: bool(find(smaller)))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{seed}.onnx"
    onnx.save(graph.model(), path)
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **graph.feeds())
    ops = ", ".join(node.op_type for node in graph.nodes)
    print(f"{path} ({ops}): {find(graph) or first}", flush=True)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-graphs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="default: 100")
    parser.add_argument(
        "--flag", action="append", default=[], help="for the tuned compile; may repeat"
    )
    parser.add_argument(
        "--output", type=Path, default=BUILD / "graphs", help="for the graphs that fail"
    )
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.count)
    with ThreadPoolExecutor(JOBS) as pool:
        passed = sum(
            pool.map(partial(check, flags=args.flag, folder=args.output), seeds)
        )
    print(f"{passed} passed, {len(seeds) - passed} failed")
    sys.exit(passed != len(seeds))


if __name__ == "__main__":
    main()
