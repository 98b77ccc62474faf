"""Plans random graphs with tenon-opt, and checks each plan by brute force."""

import itertools
import random
import re
import subprocess
from dataclasses import dataclass, field

VALUE = r"%\w+"
# The rows of each tensor, which has 4 columns.
ROWS = ["1", "4", "5", "16", "100", "n", "3*n", "m", "m*n"]
SYMBOLS = [{"n": 1, "m": 9}, {"n": 7, "m": 2}, {"n": 0, "m": 33}]


def tensor(rows: str) -> str:
    if rows.isdigit():
        return f"tensor<{rows}x4xf32>"
    return f"tensor<?x4xf32, #nn.extents<{rows}>>"


def make_graph(rng: random.Random, name: str) -> str:
    arguments = {f"%arg{i}": rows for i, rows in enumerate(ROWS)}
    rows = dict(arguments)
    lines = []
    for i in range(rng.randint(5, 80)):
        x = rng.choice(list(rows)[-rng.choice([1, 3, 12]) :])
        op = rng.choice(["neg", "add", "add", "matmul", "reshape", "slice"])
        operands, attributes, result = [x], "", rows[x]
        if op == "add":
            operands.append(rng.choice([y for y in rows if rows[y] == result]))
        elif op == "matmul":
            operands.append(rng.choice([y for y in rows if rows[y] == "4"]))
        elif op == "reshape":
            attributes = f"{{shape = #nn.extents<{result}, 4>}}"
        elif op == "slice":
            result = rng.choice(ROWS)
            attributes = f"{{starts = #nn.extents<0, 0>, sizes = #nn.extents<{result}, 4>, steps = array<i64: 1, 1>}}"
        types = ", ".join(tensor(rows[y]) for y in operands)
        lines.append(
            f"%{i} = nn.{op} {', '.join(operands)} {attributes} : ({types}) -> {tensor(result)}"
        )
        rows[f"%{i}"] = result
    outputs = [*rng.choices(list(rows), k=6), list(rows)[-1]]
    types = ", ".join(tensor(rows[y]) for y in outputs)
    signature = ", ".join(f"{x}: {tensor(r)}" for x, r in arguments.items())
    body = "\n".join(lines)
    return f"func.func @{name}({signature}) -> ({types}) {{\n{body}\nreturn {', '.join(outputs)} : {types}\n}}\n"


def evaluate(extent: str, symbols: dict[str, int]) -> int:
    return int(eval(extent, {"div": lambda a, b: a // b, **symbols}))


def get_results(function: str) -> list[int]:
    """A hash of the expression behind each result, with or without kernels."""
    values = {f"%arg{i}": i for i in range(len(ROWS))}
    kernel: list[str] = []
    for line in function.splitlines()[1:]:
        names = re.findall(VALUE, line.split(" into(")[0])
        if "plan.kernel" in line:
            kernel = names
        elif "^bb0" in line:
            values.update(zip(names, [values[x] for x in kernel[1:]], strict=True))
        elif "plan.yield" in line:
            values[kernel[0]] = values[names[0]]
        elif "nn.cast" in line:
            values[names[0]] = values[names[1]]
        elif op := re.search(r"= (nn\.\w+).* -> (.*)", line):
            values[names[0]] = hash((*op.groups(), *(values[x] for x in names[1:])))
        elif "return" in line:
            return [values[x] for x in names]
    raise AssertionError("no return")


@dataclass
class Slot:
    offset: str
    rows: str
    # The kernels that touch it; the first writes it.
    uses: list[int] = field(default_factory=list)


def check_order_and_memory(function: str) -> None:
    arena = ""
    slots: dict[str, Slot] = {}
    # The kernel and the buffer behind each value.
    sources: dict[str, tuple[int, str]] = {}
    # The kernels that end before each kernel, and before each stream's next one.
    before: list[set[int]] = []
    ended: dict[str, set[int]] = {}
    waits: list[int] = []
    outputs = []
    for line in function.splitlines():
        names = re.findall(VALUE, line)
        if found := re.search(r"plan.arena #nn.extents<(.*)>", line):
            arena = found[1]
        elif found := re.search(
            r"slot at #nn.extents<(.*)> -> tensor<(?:\?.*<(.*)>>|(\d+))", line
        ):
            slots[names[0]] = Slot(found[1], found[2] or found[3])
        elif found := re.search(r"plan.output (\d+)", line):
            outputs.append(int(found[1]))
        elif "nn.reshape" in line and names[1] in sources:
            sources[names[0]] = sources[names[1]]
        elif "plan.wait" in line:
            waits.append(sources[names[0]][0])
        elif found := re.search(r"plan.kernel .* stream (\d+)", line):
            known = ended.setdefault(found[1], set())
            read = [sources[x] for x in names[1:-1] if x in sources]
            known.update(*(before[k] for k in waits))
            assert not known & set(waits), f"a wait is implied: {line}"
            known.update(waits)
            producers = {k for k, _ in read}
            assert set(waits) <= producers <= known, f"wrong waits: {line}"
            step, waits = len(before), []
            before.append(set(known))
            known.add(step)
            sources[names[0]] = (step, names[-1])
            for _, buffer in [*read, sources[names[0]]]:
                if buffer in slots:
                    slots[buffer].uses.append(step)
    assert sorted(outputs) == list(range(7))

    for symbols in SYMBOLS:
        spans = []
        for slot in slots.values():
            begin = evaluate(slot.offset, symbols)
            end = begin + 16 * evaluate(slot.rows, symbols)
            assert begin % 64 == 0 and 0 <= begin <= end <= evaluate(arena, symbols)
            spans.append((begin, end, slot))
        for a, b in itertools.combinations(spans, 2):
            if max(a[0], b[0]) < min(a[1], b[1]):
                assert set(a[2].uses) <= before[b[2].uses[0]], f"{a} overlaps {b}"


def run(text: str, *flags: str) -> list[str]:
    command = ["tenon-opt", *flags]
    printed = subprocess.check_output(command, input=text, text=True)
    return printed.split("func.func")[1:]


def main() -> None:
    rng = random.Random(0)
    text = "".join(make_graph(rng, f"graph{i}") for i in range(100))
    graphs = run(text)
    for fuse, streams in itertools.product(["false", "true"], [1, 2, 5]):
        plans = run(
            text,
            f"--tenon-form-kernels=fuse={fuse}",
            f"--tenon-assign-streams=streams={streams}",
            "--tenon-derive-waits",
            "--tenon-plan-memory",
            "--tenon-verify-plan",
        )
        for graph, plan in zip(graphs, plans, strict=True):
            assert get_results(plan) == get_results(graph), plan
            check_order_and_memory(plan)


if __name__ == "__main__":
    main()
