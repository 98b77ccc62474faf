"""Compares `torch.compile` and `tenon.compile` with eager PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tenon
import timm
import torch
import transformers

from tenon_utils.bench.report import milliseconds, ratio
from tenon_utils.clients.programs import time_best

BATCHES = (2, 5)


def compare(found: Any, expected: Any) -> None:
    scale = float(expected.abs().max())
    np.testing.assert_allclose(np.asarray(found), expected.numpy(), 0, 1e-4 * scale)


def get_first(outputs: Any) -> Any:
    return outputs if isinstance(outputs, torch.Tensor) else outputs[0]


def load_models() -> Iterator[tuple[str, Any, Callable[[int], Any]]]:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    yield "ResNet-18", resnet.eval(), lambda n: torch.randn(n, 3, 224, 224)
    bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    yield "BERT base", bert.eval(), lambda n: torch.randint(1000, 9000, (n, 64))


def race(with_inductor: bool) -> Iterator[list[str]]:
    """Gives the model, the batch, the time, and the speed over each peer."""
    for name, model, make_input in load_models():
        own = torch.compile(model, backend="tenon", dynamic=True)
        inductor = torch.compile(model) if with_inductor else None
        for batch in BATCHES:
            x = make_input(batch)
            with torch.no_grad():
                compare(get_first(own(x)), get_first(model(x)))
                seconds = time_best(partial(own, x))
                speeds = [
                    None if peer is None else time_best(partial(peer, x)) / seconds
                    for peer in (model, inductor)
                ]
            yield [name, str(batch), milliseconds(seconds), *map(ratio, speeds)]


def expect_error(work: Callable[[], object], text: str) -> None:
    try:
        work()
    except tenon.Error as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"there was no error with '{text}'")


def check_contract() -> None:
    """What may go wrong silently: changed weights, gradients and changes in place."""
    layers = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU()
    model, x = torch.nn.Sequential(*layers).eval(), torch.randn(4, 8)
    own = torch.compile(model, backend="tenon")
    changes: list[Callable[[], object]] = [
        lambda: None,
        lambda: layers[0].weight[3, 5].add_(1),
        lambda: layers[0].weight.data.mul_(2),
        lambda: layers[1].running_mean.add_(1),
    ]
    with torch.no_grad():
        for change in changes:
            change()
            compare(own(x), model(x))
        for rows in (3, 6):
            compare(own(x[:1].repeat(rows, 1)), model(x[:1].repeat(rows, 1)))
        shapes = ({0: torch.export.Dim("batch")},)
        program = torch.export.export(model, (x,), dynamic_shapes=shapes)
        for compiled in (
            tenon.compile(program),
            tenon.compile(model, example_inputs=(x,), dynamic_shapes=shapes),
        ):
            (found,) = compiled.run({compiled.inputs[0].name: x[:3]}).values()
            compare(found, model(x[:3]))
    view = torch.compile(lambda whole: whole.view(-1), backend="tenon")
    assert view(x).data_ptr() == x.data_ptr()
    expect_error(lambda: own(x).sum().backward(), "has no gradients")
    expect_error(lambda: tenon.compile(model.train(), example_inputs=x), "in place")
