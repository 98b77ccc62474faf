"""Writes the Tenonfiles of the language's tests and of the manual into a folder."""

import re
import sys
from pathlib import Path

from tenon_utils import ROOT

RULES = """\
plugin(name = "p", srcs = ["p.cpp"], includes = ["."], copts = ["-g"], linkopts = ["-lm"])
pipeline(name = "base", plugins = [":p"], stages = {"after-fusion": ["cse"]}, O0 = True)
pipeline(name = "more", pipeline = ":base", targets = ["host"], streams = 2, O0 = False)
model(name = "m", src = "a.onnx", pipeline = ":more", input_shapes = {"x": [1, "n", None]})
model_test(name = "t", model = ":m", inputs = {"x": "x.npy"}, expected = {"y": "y.npy"}, rtol = 1)
library(name = "l", src = "a.onnx", emit = "shared", skip = ["cse"], place = {"n": "cpu"})
[model(name = f[:-5], src = f) for f in glob(["**/*.onnx"], exclude = ["b*"])]
genrule(name = "g", srcs = ["a b.py", ":p"], outs = ["d/g.onnx"], env = {"A": None},
    cmd = "python '$(location a b.py)' $(SRCS) $$A >$@")
stage(name = "s", after = "after-fusion", passes = ["cse"])
stage(name = "s2", after = ":s")
gate(name = "small", check = lambda m: m.arena_bytes < 99 and m.nodes[0] == m.nodes[-1])
gate(name = "few", stage = ":s2", check = lambda m: print(m, dir(m), m.ops.get("relu")))
model(name = "n", src = ":g", extra_stages = [":s2"], gates = [":small", ":few"], data = [":l"])
plugin(name = "q", srcs = ["q.cpp", "q.td"], data = [":d/g.onnx"])
model_test(name = "u", model = ":n", expected = ":m")
load("a.tenonrc", "items", put = "add")
"""

texts = [RULES, *RULES.splitlines()]
for name in ["values.test", "errors.test"]:
    for paragraph in (ROOT / "test" / "Build" / name).read_text().split("\n\n"):
        texts.append(re.sub(r"(?m)^#.*\n?", "", paragraph))
        if name == "values.test":
            texts += [
                line for line in paragraph.splitlines() if line.startswith("print(")
            ]
texts += re.findall(
    r"(?s)```python\n(.*?)```", (ROOT / "docs" / "tenonfile.md").read_text()
)
for number, text in enumerate(texts):
    Path(sys.argv[1], str(number)).write_text(text + "\n")
