"""Compares Tenon with each format's own runtime, on small models that real exporters write."""

import argparse
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from tenon_utils import BUILD, ROOT
from tenon_utils.exporters.compare import judge
from tenon_utils.exporters.export import fill
from tenon_utils.exporters.model import Exported
from tenon_utils.exporters.store import FAMILIES, Store
from tenon_utils.graphs.worker import Worker

LEAST_MODELS = 150
LEAST_PERCENT = 98
MESSAGE_CHARACTERS = 500
# Where the specification's own reference and the runtime disagree. These do not match.
DISPUTED = {
    "onnxruntime/static/operators-pyramid": "ONNX rounds a linear Resize of uint8, "
    "and ONNX Runtime truncates it",
}


def report(verdict: str, name: str, message: str) -> None:
    print(f"{verdict:11} {name}", flush=True)
    if message:
        print(textwrap.indent(message[:MESSAGE_CHARACTERS], "    "), flush=True)


def list_models(
    store: Store, patterns: list[str]
) -> Iterator[tuple[str, Exported | str]]:
    """Each model's name, and the model or why there is none."""
    for name in store.read_names(patterns) or []:
        record = store.read(name)
        assert record
        if isinstance(record.result, str):
            yield name, record.result
        elif len(record.result) == 1:
            yield name, record.result[0]
        else:
            yield from ((f"{name}/{m.path.stem}", m) for m in record.result)


def check(store: Store, patterns: list[str], verbose: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    with closing(Worker()) as worker:
        for name, model in list_models(store, patterns):
            if isinstance(model, str):
                verdict, message = "not counted", model
            else:
                try:
                    verdict, message = worker.call(judge, model)
                except Exception as error:
                    verdict, message = "crashed", f"{type(error).__name__}: {error}"
            reason = DISPUTED.get(f"{store.family}/{name}")
            if reason and verdict == "wrong":
                verdict, message = "disputed", f"{reason}: {message}"
            counts[verdict] += 1
            if verbose or verdict != "matched":
                report(verdict, f"{store.family}/{name}", message)
    return counts


def count_tried(counts: Counter[str]) -> int:
    return counts.total() - counts["not counted"]


def summarize(counts: Counter[str]) -> str:
    tried, matched = count_tried(counts), counts["matched"]
    others = ("refused", "disputed", "wrong", "crashed", "not counted")
    return f"{matched} of {tried} match ({matched / max(tried, 1):.1%}); " + ", ".join(
        f"{counts[verdict]} {verdict}" for verdict in others
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="utils/check-exporters", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="FAMILY[/NAME]",
        help="which may hold wildcards; default: all",
    )
    parser.add_argument(
        "--python", type=Path, help="export with this Python, and install nothing"
    )
    parser.add_argument(
        "--keep-stale",
        action="store_true",
        help="keep the models that an earlier version of their family exported",
    )
    parser.add_argument(
        "--build", type=Path, default=BUILD, help="the build folder of the Tenon to try"
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also name the models that match"
    )
    args = parser.parse_args()
    if not (args.build / "python/tenon").is_dir():
        parser.error(f"{args.build} has no Python package; run utils/build")
    return args


def main() -> None:
    args = parse_arguments()
    os.environ["PYTHONPATH"] = f"{ROOT / 'utils'}:{args.build.resolve() / 'python'}"
    os.environ["TENON_SESSION_CACHE"] = ""
    patterns = [p if "/" in p else f"{p}/*" for p in args.patterns or ["*"]]
    families = sorted(path.parent.name for path in FAMILIES.glob("*/requirements.txt"))
    counts = {}
    for family in families:
        if any(fnmatchcase(family, p.partition("/")[0]) for p in patterns):
            store = Store(family)
            fill(store, patterns, args.keep_stale, args.python)
            counts[family] = check(store, patterns, args.verbose)
    total = sum(counts.values(), Counter[str]())
    if not total:
        sys.exit(
            f"error: no model has such a name; the families are {', '.join(families)}"
        )
    for family, some in counts.items():
        print(f"{family}: {summarize(some)}")
    print(summarize(total), flush=True)
    tried = count_tried(total)
    if tried < (least := 1 if args.patterns else LEAST_MODELS):
        sys.exit(f"error: {tried} models were tried, but {least} must be")
    is_enough = total["matched"] * 100 >= tried * LEAST_PERCENT
    sys.exit(not is_enough or total["wrong"] + total["crashed"] > 0)


if __name__ == "__main__":
    main()
