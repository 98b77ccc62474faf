"""Finds the parts of a language model in the folder that an exporter has written."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenon._errors import Error
from tenon._model import FilePath, Model
from tenon._options import as_list, parse_options
from tenon._session import open_cached

# optimum's names, then onnxruntime-genai's. A compiled file goes before its source.
ENCODERS = "encoder_model", "encoder"
STEPS = "decoder_with_past_model", "decoder_model_merged", "model", "decoder"


@dataclass
class Parts:
    step: Model
    """The decoder, whose cache is state."""
    encoder: Model | None = None
    first: Model | None = None
    """For the prompt, if only that also computes the cache of the cross-attention."""
    config: dict[str, Any] = field(default_factory=dict)

    def get_tokens(self, key: str) -> list[int]:
        value = self.config.get(key)
        return [] if value is None else as_list(value)


def _find(folder: Path, *stems: str) -> Path | None:
    paths = (
        place / f"{stem}{suffix}"
        for place in (folder, folder / "onnx")
        for stem in stems
        for suffix in (".tenon", ".onnx")
    )
    return next(filter(Path.is_file, paths), None)


def _read_config(folder: Path) -> dict[str, Any]:
    for name in ("generation_config.json", "genai_config.json", "config.json"):
        if (path := folder / name).is_file():
            try:
                config = json.loads(path.read_bytes())
                return dict(config["model"] if "genai" in name else config)
            except (ValueError, KeyError, TypeError) as error:
                raise Error(f"{path}: error: it cannot be read: {error}") from error
    return {}


def load_parts(model: FilePath, device: str, options: dict[str, Any]) -> Parts:
    def load(path: Path, **own: Any) -> Model:
        # A compiled file has had its flags.
        flags = options if path.suffix == ".tenon" else own | options
        return open_cached(path, parse_options(flags), device)

    def load_decoder(path: Path, has_past: bool) -> Model:
        merged = {"use_cache_branch": [has_past]} if "merged" in path.name else None
        state = "auto" if has_past else None
        return load(path, state=state, last_token=True, freeze=merged)

    folder = Path(os.fsdecode(model))
    if not folder.is_dir():
        return Parts(load_decoder(folder, True), config=_read_config(folder.parent))
    step = _find(folder, *STEPS)
    if step is None:
        names = ", ".join(f"{stem}.onnx" for stem in STEPS)
        raise Error(f"{folder}: error: the folder has no decoder; those are {names}")
    parts = Parts(load_decoder(step, True), config=_read_config(folder))
    if encoder := _find(folder, *ENCODERS):
        parts.encoder = load(encoder)
        first = _find(folder, "decoder_model", "decoder_model_merged")
        parts.first = load_decoder(first, False) if first else None
    return parts
