"""Compares tuned code, -O0 and ONNX Runtime on generated graphs."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue

from tenon_utils import BUILD, JOBS
from tenon_utils.graphs.compare import JUDGES
from tenon_utils.graphs.generate import BATCH
from tenon_utils.graphs.recipes import RECIPES
from tenon_utils.graphs.search import check_batch
from tenon_utils.graphs.worker import Worker


def summarize(counts: Counter[str]) -> None:
    print(f"{'Graphs in which a fusion':40} {'fired':>6} nearly fired")
    for name in sorted({name for recipe in RECIPES for name in recipe.fusions}):
        print(
            f"{name:40} {counts[f'{name} fired']:6} {counts[f'{name} nearly fired']:12}"
        )
    for judge in JUDGES:
        print(f"{counts[judge]} outputs agreed with {judge}")
    print(
        f"A graph had {counts['nodes'] / max(counts['graphs'], 1):.1f} nodes on average"
    )
    print(f"{counts['graphs'] - counts['failed']} passed, {counts['failed']} failed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-graphs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="default: 200")
    parser.add_argument(
        "--target",
        default="",
        help="of the tuned code; default: host and x86-64-v3 in turn",
    )
    parser.add_argument(
        "--output", type=Path, default=BUILD / "graphs", help="for the graphs that fail"
    )
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.count)
    batches = [list(batch) for _, batch in groupby(seeds, lambda seed: seed // BATCH)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for _ in range(JOBS):
        idle.put(Worker())

    def check(batch: list[int]) -> Counter[str]:
        worker = idle.get()
        try:
            return check_batch(worker, batch, args.output, args.target)
        finally:
            idle.put(worker)

    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(JOBS) as pool:
        for more in pool.map(check, batches):
            counts += more
            if counts["graphs"] % 1000 < more["graphs"]:
                print(
                    f"{counts['graphs']} graphs so far, {counts['failed']} failed",
                    flush=True,
                )
    while not idle.empty():
        idle.get().close()
    summarize(counts)
    sys.exit(counts["failed"] > 0)


if __name__ == "__main__":
    main()
