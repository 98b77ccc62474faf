"""Prints the tables of docs/language-models.md, and fails if a result is wrong."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tenon_utils import ROOT, models
from tenon_utils.bench.report import describe_cpu, megabytes, ratio, table
from tenon_utils.bench.timing import thread_counts
from tenon_utils.generation import prepare, speed

MODELS = "smollm2", "seeded-1b"
PARTS = "speed", "memory", "accuracy", "whisper"
LONG_PROMPT = 8000


def read_json(*command: object) -> Any:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}error: {command[0]} failed")
    return json.loads(done.stdout)


def run_script(name: str, *arguments: object, family: str = "onnxruntime") -> Any:
    script = Path(__file__).with_name(f"{name}.py")
    return read_json(prepare.find_python(family), "-P", script, *arguments)


def time_llama_cpp(model: str, threads: int) -> dict[str, float]:
    bench = [prepare.get_llama_cpp() / "build/bin/llama-bench", "-o", "json"]
    bench += [
        "-m",
        prepare.get_gguf(model),
        "-t",
        str(threads),
        "-r",
        str(speed.REPEATS),
    ]
    contexts = ",".join(map(str, speed.CONTEXTS))
    rows = read_json(*bench, "-p", speed.PROMPT, "-n", 0)
    rows += read_json(*bench, "-p", 0, "-n", speed.STEPS, "-d", contexts)
    return {str(row["n_depth"] or "prompt"): max(row["samples_ts"]) for row in rows}


def compile_decoder(model: str, folder: Path) -> Path:
    path = folder / f"{model}.tenon"
    if not path.exists():
        source = prepare.get_genai(model, "int4") / "model.onnx"
        models.tenon("compile", source, "--state=auto", "--last-token", "-o", path)
    return path


def measure_bandwidth(folder: Path, threads: int) -> float:
    source = folder / "probe.onnxtxt"
    source.write_text(
        '<ir_version: 8, opset_import: ["" : 17]> m (float[1] x) => (y) { y = Relu(x) }'
    )
    flags = "--profile", "--json", "--threads", threads
    report = read_json(models.find_program("tenon"), "bench", source, *flags)
    return float(report["memory_gb_per_s"] * 1e9)


def report_speed(args: argparse.Namespace, folder: Path) -> bool:
    rows = []
    for model in args.models:
        source, compiled = (
            prepare.get_genai(model, "int4"),
            compile_decoder(model, folder),
        )
        row_bytes = run_script("memory", compiled, 1)["row"]
        for threads in args.threads:
            own = run_script("speed", "tenon", compiled, threads)
            peers = [run_script("speed", "genai", source, threads)]
            peers.append(time_llama_cpp(model, threads))
            bandwidth = measure_bandwidth(folder, threads)
            for work, tokens in own.items():
                others, share = [peer[work] for peer in peers], ""
                if work != "prompt":
                    cache = (int(work) + speed.STEPS // 2) * row_bytes
                    read = tokens * (compiled.stat().st_size + cache)
                    share = f"{read / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s"
                name = f"Decoding at {work}" if share else f"Prompt of {speed.PROMPT}"
                speeds = [f"{x:.1f}" for x in (tokens, *others)]
                lead = ratio(tokens / max(others))
                rows.append([model, threads, name, *speeds, lead, share])
    titles = ["Model", "Threads", "Tokens a second", "Tenon", "onnxruntime-genai"]
    print(table([*titles, "llama.cpp", "Over the better", "Of the bandwidth"], rows))
    return True


def report_memory(args: argparse.Namespace, folder: Path) -> bool:
    rows = []
    for model in args.models:
        source = prepare.get_genai(model, "int4").glob("model.onnx*")
        compiled = compile_decoder(model, folder)
        used = run_script("memory", compiled, LONG_PROMPT)
        size, cache = compiled.stat().st_size, used["row"] * LONG_PROMPT
        growth = ratio(size / sum(path.stat().st_size for path in source))
        sizes = size, cache, used["peak"] - size - cache
        rows.append([model, growth, *map(megabytes, sizes)])
    titles = ["Model", "File over its source", "File, MB"]
    print(table([*titles, f"Cache of {LONG_PROMPT} tokens, MB", "All else, MB"], rows))
    return True


def report_accuracy(_: argparse.Namespace, __: Path) -> bool:
    folders = [prepare.get_genai("smollm2", kind) for kind in ("fp32", "int4")]
    found = run_script("accuracy", *folders, ROOT / "LICENSE.TXT")
    print(f"float32: {found['same']} of {found['of']} greedy tokens are ONNX Runtime's")
    print(
        f"int4: perplexity {found['own']:.3f}, and {found['peer']:.3f} in ONNX Runtime"
    )
    is_close = abs(found["own"] / found["peer"] - 1) <= 0.01
    return bool(is_close and found["same"] == found["of"])


def report_whisper(args: argparse.Namespace, _: Path) -> bool:
    rows, is_right = [], True
    for threads in args.threads:
        found = run_script("whisper", prepare.get_whisper(), threads, family="optimum")
        times = [f"{found[name] * 1e3:.0f}" for name in ("own", "peer")]
        rows.append([threads, *times, ratio(found["peer"] / found["own"])])
        is_right &= found["own text"] == found["peer text"]
    print(table(["Threads", "Whisper-tiny, ms", "optimum, ms", "Over optimum"], rows))
    print(f"Tenon:{found['own text']}\noptimum:{found['peer text']}")
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench-generation", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=thread_counts, default=[1, 2])
    args = parser.parse_args()
    reports = report_speed, report_memory, report_accuracy, report_whisper
    print(describe_cpu())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENON_SESSION_CACHE"] = folder
        for part, report in zip(PARTS, reports, strict=True):
            if part in args.parts and not report(args, Path(folder)):
                sys.exit(f"error: Tenon's results differ in the part '{part}'")


main()
