"""The list of recipes."""

from collections.abc import Callable
from dataclasses import dataclass

from tenon_utils.graphs.builder import Step


@dataclass
class Recipe:
    build: Step
    fusions: tuple[str, ...]
    # How often it is chosen.
    weight: float


RECIPES: list[Recipe] = []


def recipe(*fusions: str, weight: float = 1) -> Callable[[Step], Step]:
    def register(build: Step) -> Step:
        RECIPES.append(Recipe(build, fusions, weight))
        return build

    return register
