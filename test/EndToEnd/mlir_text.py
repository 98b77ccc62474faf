"""Writes small models as MLIR text, and checks them against NumPy's results."""

import json
import re
from collections import Counter

import numpy as np
from harness import LEVELS, assert_matches, compile_model, run_model, tool


def element(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return "i1"
    return f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def tensor(array):
    sizes = "".join(f"{size}x" for size in array.shape)
    return f"tensor<{sizes}{element(array.dtype)}>"


def dense(array):
    return f'dense<"0x{np.ascontiguousarray(array).tobytes().hex()}"> : {tensor(array)}'


class Function:
    """A function under construction. `$x` in its text is the type of `%x`."""

    def __init__(self, **feeds):
        self.feeds = feeds
        self.types = {name: tensor(value) for name, value in feeds.items()}
        self.lines, self.results = [], {}

    def add(self, text):
        self.lines.append(re.sub(r"\$(\w+)", lambda m: self.types[m[1]], text))

    def constant(self, name, array):
        self.types[name] = tensor(array)
        self.add(f"%{name} = arith.constant {dense(array)}")

    def filled(self, name, like, value="0.0"):
        self.types[name], scalar = tensor(like), element(like.dtype)
        self.add(f"""%{name}.value = arith.constant {value} : {scalar}
          %{name}.empty = tensor.empty() : ${name}
          %{name} = linalg.fill ins(%{name}.value : {scalar})
              outs(%{name}.empty : ${name}) -> ${name}""")

    def result(self, expected, text, initial=None):
        """Returns `%r` of `text`, which may use `%e`: empty, or filled with `initial`."""
        expected, name = np.asarray(expected), f"r{len(self.results)}"
        self.types[name] = tensor(expected)
        self.results[name] = expected
        if initial is None:
            self.add(f"%{name}e = tensor.empty() : ${name}")
        else:
            self.filled(f"{name}e", expected, initial)
        text = re.sub(r"%e\b", f"%{name}e", text)
        self.add(re.sub(r"([%$])r\b", rf"\1{name}", text))

    def text(self):
        inputs = ", ".join(f"%{name}: {self.types[name]}" for name in self.feeds)
        names = ", ".join(f"%{name}" for name in self.results)
        types = ", ".join(self.types[name] for name in self.results)
        body = "\n".join(self.lines)
        return f"func.func @f({inputs}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"

    def check(self, folder, path=None, **tolerances):
        """Returns the file that was compiled with tuned code."""
        path = path or save(folder, self.text())
        for level, flags in LEVELS.items():
            compiled = compile_model(path, *flags, name=level)
            outputs = run_model(compiled, self.feeds)
            for found, name in zip(outputs, self.results, strict=True):
                label = f"{name} at {level}"
                assert_matches(found, self.results[name], label, **tolerances)
        return compiled


def save(folder, text, name="model.mlir"):
    path = folder / name
    path.write_text(text)
    return path


def inspect(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)


def count_ops(compiled):
    return Counter(inspect(compiled)["ops"])
