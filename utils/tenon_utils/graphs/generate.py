"""Turns a seed into a graph, and into the way in which it is compiled and run."""

from dataclasses import dataclass

from tenon_utils.graphs.builder import Builder
from tenon_utils.graphs.graph import Graph, get_reads
from tenon_utils.graphs.recipes import RECIPES
from tenon_utils.graphs.reference import SPECIAL_RUN
from tenon_utils.graphs.steps import STEPS, TYPES

# This many seeds in a row share their settings, and so can share a model.
BATCH = 8
FEWEST_NODES = 6


@dataclass(frozen=True)
class Settings:
    opset: int
    runs: int
    threads: int
    is_avx2: bool


def get_settings(seed: int) -> Settings:
    """The periods have no common factor, so every combination comes up."""
    batch = seed // BATCH
    return Settings(
        opset=[21, 23, 21, 18, 21, 19, 22][batch % 7],
        runs=SPECIAL_RUN + batch % 2,
        threads=2 if batch % 5 == 4 else 1,
        is_avx2=batch % 3 == 2,
    )


def finish(b: Builder) -> Graph:
    """An extra output inside a pattern keeps its fusion from dropping that value."""
    graph = b.graph
    read = {name for node in graph.nodes for name in get_reads(node)}
    made = [name for node in graph.nodes for name in node.output]
    outputs = [x for x in made if x not in read or b.chance(0.03)]
    outputs += [x for x in graph.sources() if b.chance(0.01) and b.dtype(x).kind != "V"]
    return graph.cut(list(dict.fromkeys(graph.outputs + outputs)))


def generate(seed: int) -> Graph:
    settings = get_settings(seed)
    b = Builder(seed, settings.opset, settings.runs)
    results: list[str] = []
    # A step that does not fit is tried again, so that the hard ones are no rarer.
    while len(b.graph.nodes) < FEWEST_NODES or (len(results) < 2 and b.chance(0.6)):
        is_recipe = b.chance(0.3 if results else 0.6)
        weights = {r.build: r.weight for r in RECIPES} if is_recipe else STEPS
        (step,) = b.random.choices(list(weights), list(weights.values()))
        for _ in range(2 if results else 6):
            # Going back shares a value between two users.
            x = b.pick(*results) if results and b.chance(0.2) else "".join(results[-1:])
            if not x and not is_recipe:
                x = b.input(
                    b.any_shape(b.pick(0, 1, 2, 2, 3, 3, 4, 4, 5)), b.pick(*TYPES)
                )
            if y := b.attempt(step, x):
                results.append(y)
                break
    return finish(b)
