"""Compares `torch.compile` and `tenon.compile` with eager PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import tenon
import timm
import torch
import transformers
from torch.testing._internal.two_tensor import TwoTensor

from tenon_utils.bench.report import milliseconds, ratio
from tenon_utils.clients.programs import time_best
from tenon_utils.models import TOLERANCE

BATCHES = (2, 5)


def compare(found: Any, expected: Any) -> None:
    wanted = np.asarray(expected)
    np.testing.assert_allclose(
        np.asarray(found), wanted, 0, TOLERANCE * abs(wanted).max()
    )


def get_first(outputs: Any) -> Any:
    return outputs if isinstance(outputs, torch.Tensor) else outputs[0]


def load_models() -> Iterator[tuple[str, Any, Callable[[int], Any]]]:
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    yield "ResNet-18", resnet.eval(), lambda n: torch.randn(n, 3, 224, 224)
    bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    yield "BERT base", bert.eval(), lambda n: torch.randint(1000, 9000, (n, 64))


def race(with_inductor: bool) -> Iterator[list[str]]:
    """Gives the model, the batch, the time, the speed over each peer, and the frozen time."""
    for name, model, make_input in load_models():
        own = torch.compile(model, backend="tenon", dynamic=True)
        options = {"frozen_weights": True}
        frozen = torch.compile(model, backend="tenon", dynamic=True, options=options)
        inductor = torch.compile(model) if with_inductor else None
        for batch in BATCHES:
            x = make_input(batch)
            with torch.no_grad():
                for compiled in (own, frozen):
                    compare(get_first(compiled(x)), get_first(model(x)))
                seconds = time_best(partial(own, x))
                speeds = [
                    None if peer is None else time_best(partial(peer, x)) / seconds
                    for peer in (model, inductor)
                ]
                unchecked = milliseconds(time_best(partial(frozen, x)))
            yield [
                name,
                str(batch),
                milliseconds(seconds),
                *map(ratio, speeds),
                unchecked,
            ]


def expect_error(work: Callable[[], object], text: str) -> None:
    try:
        work()
    except tenon.Error as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"there was no error with '{text}'")


def check_shared_graph() -> None:
    """Modules of one class share a graph, but each is compiled once with its own weights."""
    layers = [torch.nn.Sequential(torch.nn.Linear(6, 6)).eval() for _ in range(10)]
    x = torch.randn(2, 6)
    with torch.no_grad(), mock.patch("tenon.compile", wraps=tenon.compile) as counted:
        for layer in layers * 2:
            compare(torch.compile(layer, backend="tenon")(x), layer(x))
    assert counted.call_count == len(layers), counted.call_count


def check_transformer_layers() -> None:
    """Without gradients, these layers call fused ops."""
    x = torch.randn(3, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [2], [4]])
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
    make_layer = partial(torch.nn.TransformerEncoderLayer, 16, 2, 24, batch_first=True)
    attention = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    calls = [
        (make_layer(), (x,), {"src_key_padding_mask": padding}),
        (make_layer(activation="gelu", norm_first=True), (x, causal, padding), {}),
        (torch.nn.TransformerEncoder(make_layer(), 2), (x,), {}),
        (attention, (x, x, x), {"attn_mask": causal}),
        (attention, (x, x, x, padding), {"average_attn_weights": False}),
        (attention, (x, x, x), {"need_weights": False}),
    ]
    for layer, arguments, keywords in calls:
        torch.compiler.reset()
        for parameter in layer.eval().parameters():
            parameter.data.normal_(0, 0.3)
        with torch.no_grad():
            own = torch.compile(layer, backend="tenon", fullgraph=True)
            found, expected = own(*arguments, **keywords), layer(*arguments, **keywords)
        for ours, theirs in zip(found, expected, strict=True):
            if theirs is not None:
                compare(ours, theirs)


def check_contract() -> None:
    """What may go wrong silently: changed weights, gradients and changes in place."""
    layers = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU()
    model, x = torch.nn.Sequential(*layers).eval(), torch.randn(4, 8)
    own = torch.compile(model, backend="tenon")
    changes: list[Callable[[], object]] = [
        lambda: None,
        lambda: layers[0].weight[3, 5].add_(1),
        lambda: layers[0].weight.data.mul_(2),
        lambda: layers[0].weight.data[2, 1].add_(1),
        lambda: layers[0].bias.detach().numpy().put(3, 9),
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
    wrapped = torch.nn.Parameter(TwoTensor(x, x + 1), requires_grad=False)
    compare(torch.compile(lambda y: y * wrapped, backend="tenon")(x).b, x * (x + 1))
    expect_error(lambda: own(x).sum().backward(), "has no gradients")
    expect_error(lambda: tenon.compile(model.train(), example_inputs=x), "in place")
