"""Matmuls, attention, recurrent layers, transforms and classical models."""

from functools import partial

import numpy as np

from tenon_utils.layers.layer import Free, Layer, Recipe


def linear(rows: tuple[int, int], dtype: type, g: Layer) -> None:
    depth, columns = g.channels(128, 768), g.channels(128, 1024)
    x = g.input(g.free(*rows), depth, dtype=dtype)
    g("MatMul", x, g.weights(depth, columns).astype(dtype))


def linear_gelu(g: Layer) -> None:
    depth, columns = g.channels(128, 384), g.channels(256, 1536)
    x = g.input(g.free(16, 256), depth)
    g("Gelu", g("Gemm", x, g.weights(columns, depth), g.normal(columns), transB=1))


def multiply_inputs(g: Layer, **attributes: int) -> None:
    rows, depth, columns = g.free(48, 512), g.size(64, 768), g.free(64, 768)
    right = (columns, depth) if attributes else (depth, columns)
    g("Gemm", g.input(rows, depth), g.input(*right), **attributes)


def multiply_batches(g: Layer) -> None:
    batch, length = g.size(4, 12), g.free(32, 256)
    g("MatMul", g.input(batch, length, 64), g.input(batch, 64, length))


def multiply_integers(g: Layer) -> None:
    depth, columns = g.channels(128, 768), g.channels(128, 1024)
    x = g.input(g.free(16, 256), depth, dtype=np.uint8)
    g("MatMulInteger", x, g.integers(256, depth, columns, dtype=np.int8))


def contract(g: Layer) -> None:
    shape = 2, g.free(16, 192), g.size(4, 8), 32
    g("Einsum", g.input(*shape), g.input(*shape), equation="bqhd,bkhd->bhqk")


def attend(g: Layer, **attributes: int) -> None:
    shape = 1, g.size(4, 8), g.free(32, 512), 64
    g("Attention", *(g.input(*shape) for _ in range(3)), **attributes)


def rotate(g: Layer) -> None:
    length = g.free(16, 512)
    positions = g.feed(np.arange(length)[None], (1, length))
    x = g.input(1, g.size(4, 16), length, 64)
    g("RotaryEmbedding", x, *g.uniform(-1, 1, 2, 2 * length, 32), positions)


def recur(op: str, gates: int, batch: int, g: Layer) -> None:
    features, hidden = g.channels(32, 128), g.channels(64, 256)
    weights = (g.weights(gates * hidden, n)[None] for n in (features, hidden))
    x = g.input(g.free(8, 64), batch, features)
    g(op, x, *weights, g.normal(1, 2 * gates * hidden), hidden_size=hidden)


def transform(g: Layer) -> None:
    length = 1 << g.size(9, 13)
    g("DFT", g.input(g.free(2, 4), Free(length), 1), "", np.array(1))


def spectrogram(g: Layer) -> None:
    window = np.hanning(512).astype(np.float32)
    g("STFT", g.input(1, g.free(4000, 160000), 1), np.array(160), window)


def forest(g: Layer) -> None:
    trees, features, depth = g.size(30, 300), 32, 6
    inner, size = 2**depth - 1, 2 ** (depth + 1) - 1
    ids = np.tile(np.arange(size), trees)
    tree_ids, is_inner = np.repeat(np.arange(trees), size), ids < inner
    leaves = trees * (size - inner)
    g(
        "ai.onnx.ml.TreeEnsembleRegressor",
        g.input(g.free(16, 2000), features),
        n_targets=1,
        nodes_treeids=tree_ids,
        nodes_nodeids=ids,
        nodes_featureids=g.integers(features, ids.size),
        nodes_values=g.normal(ids.size).tolist(),
        nodes_modes=np.where(is_inner, "BRANCH_LEQ", "LEAF").tolist(),
        nodes_truenodeids=(2 * ids + 1) * is_inner,
        nodes_falsenodeids=(2 * ids + 2) * is_inner,
        target_treeids=tree_ids[~is_inner],
        target_nodeids=ids[~is_inner],
        target_ids=[0] * leaves,
        target_weights=g.normal(leaves).tolist(),
    )


def support_vectors(g: Layer) -> None:
    count, features = g.size(100, 1000), 32
    g(
        "ai.onnx.ml.SVMRegressor",
        g.input(g.free(16, 500), features),
        n_supports=count,
        kernel_type="RBF",
        kernel_params=[0.02, 0.0, 3.0],
        support_vectors=g.normal(count * features).tolist(),
        coefficients=g.normal(count).tolist(),
        rho=[0.5],
    )


LAYERS: dict[str, Recipe] = {
    "MatMul": partial(linear, (24, 256), np.float32),
    "MatMul of one row": partial(linear, (1, 1), np.float32),
    "MatMul of a few rows": partial(linear, (4, 6), np.float32),
    "MatMul float64": partial(linear, (24, 128), np.float64),
    "Gemm and Gelu": linear_gelu,
    "Gemm of two inputs": multiply_inputs,
    "Gemm of two inputs, transposed": partial(multiply_inputs, transB=1),
    "MatMul of batches": multiply_batches,
    "MatMulInteger": multiply_integers,
    "Einsum": contract,
    "Attention": attend,
    "Attention causal": partial(attend, is_causal=1),
    "RotaryEmbedding": rotate,
    "LSTM": partial(recur, "LSTM", 4, 1),
    "LSTM of a batch": partial(recur, "LSTM", 4, 16),
    "GRU": partial(recur, "GRU", 3, 1),
    "DFT": transform,
    "STFT": spectrogram,
    "TreeEnsembleRegressor": forest,
    "SVMRegressor": support_vectors,
}
