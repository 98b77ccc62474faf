"""The code behind the scripts in utils/. It runs inside utils/env."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(os.environ["TENON_CACHE"])
TOOLCHAIN = Path(os.environ["TENON_ENV"])
JOBS = int(os.environ["TENON_JOBS"])
