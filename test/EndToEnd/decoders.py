"""Small seeded language models, in the forms that exporters write."""

import numpy as np
import onnx
from harness import Graph, floats, integers, run_reference

WORDS, HEADS, SHARED, SIZE, LAYERS = 96, 4, 2, 16, 2
WIDTH = HEADS * SIZE
MICROSOFT = {"domain": "com.microsoft"}


def name_output(g, tensor, name):
    g.nodes.append(onnx.helper.make_node("Identity", [tensor], [name]))
    g.output(name)


def pack(columns, depth=WIDTH):
    """The operands of a MatMulNBits after its first."""
    codes = integers(0, 256, columns, depth // 32, 16, dtype=np.uint8)
    return codes, abs(floats(columns, depth // 32)) / 16


def project(g, x, operands):
    sizes = {"K": WIDTH, "N": len(operands[1]), "bits": 4, "block_size": 32}
    return g.node("MatMulNBits", x, *operands, **sizes, **MICROSOFT)


def add_caches(g, layer, size=SIZE, part=""):
    names = [f"past_key_values.{layer}.{part}{kind}" for kind in ("key", "value")]
    return [g.input(name, ["batch", SHARED, "past", size]) for name in names]


def group_query_decoder():
    """As onnxruntime-genai's builder writes it, with a tied embedding in 4 bits."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "length"], np.int64)
    mask = g.input("attention_mask", ["batch", "total"], np.int64)
    last = g.node("Sub", g.node("ReduceSum", mask, [1], keepdims=0), 1)
    total = g.node("Gather", g.node("Shape", mask), 1)
    lengths = [g.node("Cast", x, to=onnx.TensorProto.INT32) for x in (last, total)]
    codes, scales = pack(WORDS)
    table = g.constant(codes), g.constant(scales)
    rows = g.node("Reshape", table[0], [WORDS, WIDTH // 2])
    x = g.node("GatherBlockQuantized", rows, ids, table[1], block_size=32, **MICROSOFT)
    angles = np.outer(np.arange(700), 0.5 ** np.arange(SIZE // 2)).astype(np.float32)
    presents = []
    for layer in range(LAYERS):
        packed = project(g, x, pack(WIDTH + 2 * SHARED * SIZE))
        inputs = packed, None, None, *add_caches(g, layer, "size"), *lengths
        heads = {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": 1}
        tables = np.cos(angles), np.sin(angles)
        heard, *caches = g.node(
            "GroupQueryAttention", *inputs, *tables, outputs=3, **heads, **MICROSOFT
        )
        presents += zip(caches, (f"{layer}.key", f"{layer}.value"), strict=True)
        x = g.node("Add", x, project(g, heard, pack(WIDTH)))
        x = g.node("SimplifiedLayerNormalization", x, floats(WIDTH))
    sizes = {"K": WIDTH, "N": WORDS, "bits": 4, "block_size": 32}
    name_output(g, g.node("MatMulNBits", x, *table, **sizes, **MICROSOFT), "logits")
    for tensor, name in presents:
        name_output(g, tensor, f"present.{name}")
    return g


def split_heads(g, x, weights):
    heads = g.node("Reshape", g.node("MatMul", x, weights), [0, 0, -1, SIZE])
    return g.node("Transpose", heads, perm=[0, 2, 1, 3])


def repeat_heads(g, x):
    copies = g.node(
        "Expand", g.node("Unsqueeze", x, [2]), [1, 1, HEADS // SHARED, 1, 1]
    )
    shape = g.node("Shape", x)
    ends = [g.node("Slice", shape, [start], [end]) for start, end in ((0, 1), (2, 4))]
    wanted = g.node("Concat", ends[0], [HEADS], ends[1], axis=0)
    return g.node("Reshape", copies, wanted, allowzero=1)


def attend(g, query, key, value, mask=None):
    key = g.node("Transpose", repeat_heads(g, key), perm=[0, 1, 3, 2])
    scores = g.node("Mul", g.node("MatMul", query, key), 0.25)
    weights = g.node("Softmax", g.node("Add", scores, mask) if mask else scores)
    heard = g.node("MatMul", weights, repeat_heads(g, value))
    return g.node(
        "Reshape", g.node("Transpose", heard, perm=[0, 2, 1, 3]), [0, 0, WIDTH]
    )


def spelt_decoder(has_past=True, crosses=False):
    """As optimum writes it. With `crosses`, it also attends to an encoder's output."""
    g, random = Graph(), np.random.default_rng(1)

    def draw(*shape):
        return random.standard_normal(shape, np.float32) / 4

    ids = g.input("input_ids", ["batch", "length"], np.int64)
    x, part = g.node("Gather", draw(WORDS, WIDTH), ids), "decoder." * crosses
    key, value = (split_heads(g, x, draw(WIDTH, SHARED * SIZE)) for _ in "kv")
    if has_past:
        key, value = (
            g.node("Concat", past, new, axis=2)
            for past, new in zip(add_caches(g, 0, part=part), (key, value), strict=True)
        )
    length, total = (
        g.node("Gather", g.node("Shape", tensor), axis)
        for tensor, axis in ((ids, 1), (key, 2))
    )
    queries = g.node("Add", g.node("Range", 0, length, 1), g.node("Sub", total, length))
    keys = g.node("Range", 0, total, 1)
    visible = g.node("LessOrEqual", keys, g.node("Unsqueeze", queries, [1]))
    mask = g.node("Where", visible, 0.0, -np.inf)
    x = g.node(
        "Add", x, attend(g, split_heads(g, x, draw(WIDTH, WIDTH)), key, value, mask)
    )
    presents = {f"{part}key": key, f"{part}value": value}
    if crosses:
        weights, names = draw(2, WIDTH, SHARED * SIZE), ("encoder.key", "encoder.value")
        if has_past:
            shape = ["batch", SHARED, "frames", SIZE]
            cross = [g.input(f"past_key_values.0.{name}", shape) for name in names]
        else:
            source = g.input("encoder_hidden_states", ["batch", "frames", WIDTH])
            cross = [split_heads(g, source, matrix) for matrix in weights]
            presents |= zip(names, cross, strict=True)
        x = g.node("Add", x, attend(g, split_heads(g, x, draw(WIDTH, WIDTH)), *cross))
    name_output(g, g.node("MatMul", x, draw(WIDTH, WORDS)), "logits")
    for name, tensor in presents.items():
        name_output(g, tensor, f"present.0.{name}")
    return g


def get_logits(path, tokens, **more):
    """ONNX Runtime's, for each token of `[batch, length]`, from a run with an empty cache."""
    tokens = np.int64(tokens)
    known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)} | more
    empty = np.zeros((len(tokens), SHARED, 0, SIZE), np.float32)
    names = [port.name for port in onnx.load(path).graph.input]
    return run_reference(path, {name: known.get(name, empty) for name in names})[0]


def decode_greedily(path, prompt, count, **more):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(get_logits(path, [tokens], **more)[0, -1].argmax()))
    return tokens[len(prompt) :]
