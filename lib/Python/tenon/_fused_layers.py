"""Decomposes the fused ops of PyTorch's transformer layers, which its ONNX exporter lacks."""

from typing import Any

import torch
from torch.nn import functional

# The `mask_type` of a mask of batch x keys. Any other broadcasts to the scores.
PADDING_MASK = 1


def _attend(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    output_weight: Any,
    output_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    matrices, biases = qkv_weight.unflatten(0, (3, -1)), qkv_bias.unflatten(0, (3, -1))
    q, k, v = (
        functional.linear(x, matrices[i], biases[i])
        .unflatten(-1, (heads, -1))
        .transpose(1, 2)
        for i, x in enumerate((query, key, value))
    )
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == PADDING_MASK else mask
        # The fused ops hide each key whose mask is not zero, even if the mask is a float.
        scores = scores + torch.where(mask != 0, -torch.inf, 0).to(scores.dtype)
    weights = scores.softmax(-1)
    mixed = (weights @ v).transpose(1, 2).flatten(2)
    output = functional.linear(mixed, output_weight, output_bias)
    if not need_weights:
        return output, output.new_empty(0)
    return output, weights.mean(1) if average_weights else weights


def _encode(
    x: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    output_weight: Any,
    output_bias: Any,
    uses_gelu: bool,
    is_pre_norm: bool,
    epsilon: float,
    scale1: Any,
    shift1: Any,
    scale2: Any,
    shift2: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    def attend(y: Any) -> Any:
        layers = qkv_weight, qkv_bias, output_weight, output_bias
        return _attend(y, y, y, width, heads, *layers, mask, False, False, mask_type)[0]

    def feed_forward(y: Any) -> Any:
        activate = functional.gelu if uses_gelu else functional.relu
        hidden = activate(functional.linear(y, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, scale, shift in (attend, scale1, shift1), (feed_forward, scale2, shift2):
        if is_pre_norm:
            x = x + block(functional.layer_norm(x, [width], scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, shift, epsilon)
    return x


def decompose(program: Any) -> Any:
    table = {
        torch.ops.aten._native_multi_head_attention.default: _attend,
        torch.ops.aten._transformer_encoder_layer_fwd.default: _encode,
    }
    is_needed = any(node.target in table for node in program.graph.nodes)
    return program.run_decompositions(table) if is_needed else program
