"""Three sentences that Piper speaks, as input for speech models."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16000
PHONEMES = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ. "  # noqa: RUF001
    "ɐ kəmpˈaɪlɚ ɹˈiːdz ɐ mˈɑːdəl ænd ɹˈaɪts fˈæst kˈoʊd fɔːɹ ðə məʃˈiːn. "  # noqa: RUF001
    "ðˈɛn wiː mˈɛʒɚ hˌaʊ lˈɔŋ ɪt tˈeɪks, ænd tɹˈaɪ tə mˌeɪk ɪt fˈæstɚ."  # noqa: RUF001
)


def speak() -> Any:
    model, text = (
        huggingface_hub.hf_hub_download("rhasspy/piper-voices", name)
        for name in (VOICE, VOICE + ".json")
    )
    config = json.loads(Path(text).read_bytes())
    ids = [config["phoneme_id_map"][c][0] for c in f"^_{'_'.join(PHONEMES)}_$"]
    feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
    feed["scales"] = np.array([0, 1, 0], np.float32)
    sound = onnxruntime.InferenceSession(model).run(None, feed)[0].ravel()
    times = np.arange(0, len(sound), config["audio"]["sample_rate"] / RATE)
    return np.interp(times, np.arange(len(sound)), sound)
