"""Describes a PyTorch module and its inputs, for both exporters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import nn

Factory = TypeVar("Factory", bound=Callable[[], Any])

# A dynamic dimension's size in each run. The module is exported at the first.
SIZES = {
    "batch": (2, 1, 3),
    "height": (32, 45, 64),
    "width": (48, 37, 32),
    "length": (12, 7, 33),
    "other": (5, 9, 2),
}


@dataclass
class Input:
    shape: Sequence[int | str]
    dtype: Any = torch.float32
    # The range of integers and bools. Floats are normally distributed.
    low: int = 0
    high: int = 2

    def draw(self, sizes: Mapping[str, int]) -> Any:
        shape = [sizes[d] if isinstance(d, str) else d for d in self.shape]
        if self.dtype.is_floating_point:
            return torch.randn(shape, dtype=self.dtype)
        return torch.randint(self.low, self.high, shape).to(self.dtype)

    def get_dynamic_axes(self) -> dict[int, str]:
        return {axis: d for axis, d in enumerate(self.shape) if isinstance(d, str)}


def floats(*shape: int | str) -> Input:
    return Input(shape)


def integers(*shape: int | str, low: int = 0, high: int) -> Input:
    return Input(shape, torch.int64, low, high)


IMAGE = floats("batch", 3, "height", "width")
AUDIO = floats("batch", 4, "length")
FEATURES = floats("batch", "length", 16)
VOCABULARY = 50
TOKENS = integers("batch", "length", high=VOCABULARY)


@dataclass
class Case:
    factory: Callable[[], Any]
    inputs: Sequence[Input]
    sizes: Mapping[str, Sequence[int]]
    # "dynamo", or for the TorchScript exporter "trace" or "script".
    exporters: Sequence[str]

    def draw_runs(self) -> list[tuple[Any, ...]]:
        runs = zip(*self.sizes.values(), strict=True)
        sizes = [dict(zip(self.sizes, run, strict=True)) for run in runs]
        return [tuple(x.draw(run) for x in self.inputs) for run in sizes]

    def build(self, example: tuple[Any, ...]) -> Any:
        """Fresh weights hide faults: many are 0 or 1, and a deep net's signal dies out."""
        module = self.factory().eval()
        norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d)]
        with torch.no_grad():
            for parameter in module.parameters():
                parameter += 0.05 * torch.randn_like(parameter)
            for norm in norms:
                norm.momentum, norm.eps = 1.0, 1e-2
                norm.train()
            module(*example)
        return module.eval()


CASES: dict[str, Case] = {}


def case(
    name: str,
    *inputs: Input,
    exporters: Sequence[str] = ("dynamo", "trace"),
    **sizes: Sequence[int],
) -> Callable[[Factory], Factory]:
    """Registers a class of modules, or a function that makes one."""

    def register(factory: Factory) -> Factory:
        CASES[name] = Case(factory, inputs, SIZES | sizes, exporters)
        return factory

    return register
