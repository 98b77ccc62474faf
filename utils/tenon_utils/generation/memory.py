"""Usage: memory.py MODEL.tenon TOKENS. Prints the bytes that loading and a prompt take."""

import json
import math
import re
import sys
from pathlib import Path

import tenon


def read_status(field: str) -> int:
    text = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", text)[0]) << 10


before, count = read_status("VmRSS"), int(sys.argv[2])
model = tenon.load(sys.argv[1])
next(tenon.generate(model, range(100, 100 + count), stop=[]))
row = sum(
    4 * math.prod(e for e in state.shape or () if isinstance(e, int))
    for state in model.states
)
print(json.dumps({"peak": read_status("VmHWM") - before, "row": row}))
