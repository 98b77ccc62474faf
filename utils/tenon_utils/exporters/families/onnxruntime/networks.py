"""Small float models with seeded weights, as the input of ONNX Runtime's tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

from tenon_utils.exporters.model import Values

HEADS, WIDTH, WORDS = 4, 64, 100


@dataclass
class Source:
    path: Path
    feeds: Sequence[Values]


Network = Callable[[Path], Source]


def save(
    folder: Path, module: nn.Module, *feeds: dict[str, Tensor], opset: int = 17
) -> Source:
    """An axis is dynamic if the feeds differ in it."""
    path, first = folder / "source.onnx", feeds[0]
    axes = {
        name: {
            axis: f"size_{axis}"
            for axis, extent in enumerate(value.shape)
            if any(feed[name].shape[axis] != extent for feed in feeds)
        }
        for name, value in first.items()
    }
    torch.onnx.export(
        module.eval(),
        tuple(first.values()),
        path,
        input_names=list(first),
        dynamic_axes=axes,
        opset_version=opset,
        dynamo=False,
    )
    return Source(path, [{k: np.asarray(v) for k, v in f.items()} for f in feeds])


class Call(nn.Module):
    """Takes the arguments `names` by position, and gives the first output."""

    def __init__(self, inner: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.inner, self.names = inner, names

    def forward(self, *inputs: Tensor) -> Any:
        return self.inner(**dict(zip(self.names, inputs, strict=True)))[0]


def images(folder: Path, module: nn.Module) -> Source:
    # New norms have a mean of 0 and a variance of 1, under which values vanish.
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
    module.train()(torch.randn(8, 3, 64, 64))
    feeds = {"x": torch.randn(2, 3, 64, 64)}, {"x": torch.randn(1, 3, 32, 96)}
    return save(folder, module, *feeds)


def resnet(folder: Path) -> Source:
    block = torchvision.models.resnet.BasicBlock
    stem = nn.Conv2d(3, 32, 7, 2, 3), nn.BatchNorm2d(32), nn.ReLU()
    shortcut = nn.Conv2d(32, 40, 1, 2)
    body = nn.MaxPool2d(3, 2, 1), block(32, 32), block(32, 40, 2, shortcut)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(40, 24), nn.ReLU()
    return images(folder, nn.Sequential(*stem, *body, *head, nn.Linear(24, 10)))


def mobilenet(folder: Path) -> Source:
    v3 = torchvision.models.mobilenet_v3_small()
    v2 = torchvision.models.mobilenetv2.InvertedResidual(40, 40, 1, 4)
    return images(folder, nn.Sequential(*v3.features[:6], v2))


class Pyramid(nn.Module):
    """Upsampling, concatenation, groups, pools and a broadcast sum."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 16, 3, 1, 1), nn.LeakyReLU(0.1))
        self.coarse = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(16, 32, 3, 1, 1))
        self.joined = nn.Sequential(
            nn.BatchNorm2d(80), nn.SiLU(), nn.Conv2d(80, 64, 1), nn.GELU()
        )
        self.grouped = nn.Conv2d(64, 64, 3, 1, 2, dilation=2, groups=2)
        self.head = nn.Conv2d(64, 5, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        coarse = self.coarse(fine).sigmoid()
        parts = [
            functional.interpolate(coarse, scale_factor=2, mode=mode)
            for mode in ("nearest", "bilinear")
        ]
        y = self.grouped(self.joined(torch.cat([fine, *parts], 1)))
        y = y + functional.adaptive_avg_pool2d(y, 1)
        return self.head(y).permute(0, 2, 3, 1).softmax(-1)


def pyramid(folder: Path) -> Source:
    return images(folder, Pyramid())


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, 32)
        self.lstm = nn.LSTM(32, 24, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = nn.Linear(48, 7)

    def forward(self, ids: Tensor) -> Any:
        return self.tags(self.lstm(self.words(ids))[0])


def tokens(*names: str) -> list[dict[str, Tensor]]:
    """Two batches, in which the first row is padded."""
    feeds = []
    for shape in (2, 9), (3, 17):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, -3:] = 0
        highs = {"token_type_ids": 2}
        feeds.append(
            {
                name: mask
                if name.endswith("attention_mask")
                else torch.randint(highs.get(name, WORDS), shape)
                for name in names
            }
        )
    return feeds


def lstm(folder: Path) -> Source:
    return save(folder, Tagger(), *tokens("ids"))


class BertLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mixed = (
            nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )
        self.wide = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, penalty: Tensor) -> Any:
        query, key, value = (
            linear(x).view(*x.shape[:2], HEADS, WIDTH // HEADS).permute(0, 2, 1, 3)
            for linear in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5 + penalty
        heard = (scores.softmax(-1) @ value).permute(0, 2, 1, 3).contiguous()
        x = self.first(self.mixed(heard.view(*heard.shape[:2], WIDTH)) + x)
        return self.second(self.wide(x) + x)


class Bert(nn.Module):
    """The optimizer finds no Attention or EmbedLayerNormalization in the BERT of transformers 5."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.types, self.places = (
            nn.Embedding(rows, WIDTH) for rows in (WORDS, 2, 32)
        )
        self.positions = torch.arange(32)[None]
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList([BertLayer(), BertLayer()])

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Any:
        places = self.places(self.positions[:, : ids.shape[1]])
        x = self.norm(self.words(ids) + self.types(types) + places)
        penalty = (1.0 - mask[:, None, None, :].float()) * -10000.0
        for layer in self.layers:
            x = layer(x, penalty)
        return x


def configure(kind: str, **sizes: Any) -> Any:
    common = {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": 2,
        "intermediate_size": 2 * WIDTH,
        "vocab_size": WORDS,
        "initializer_range": 0.1,
        "attn_implementation": "eager",
    }
    return transformers.AutoConfig.for_model(kind, **common | sizes)


def perturb(module: nn.Module) -> nn.Module:
    """New biases are 0 and new scales 1, which would hide a wrong use of them."""
    for parameter in module.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def bert(folder: Path) -> Source:
    feeds = tokens("input_ids", "attention_mask", "token_type_ids")
    return save(folder, perturb(Bert()), *feeds)


def transformer(
    kind: str, make_feeds: Callable[[], list[dict[str, Tensor]]], **sizes: Any
) -> Network:
    def network(folder: Path) -> Source:
        module = perturb(transformers.AutoModel.from_config(configure(kind, **sizes)))
        feeds = make_feeds()
        return save(folder, Call(module, list(feeds[0])), *feeds)

    return network


def speech() -> list[dict[str, Tensor]]:
    return [
        {"input_features": torch.randn(len(f["decoder_input_ids"]), 80, 40), **f}
        for f in tokens("decoder_input_ids", "decoder_attention_mask")
    ]


text = partial(tokens, "input_ids", "attention_mask")
gpt2 = transformer("gpt2", text, use_cache=False)
clip = transformer("clip_text_model", text)
t5 = transformer(
    "t5",
    partial(text, "decoder_input_ids"),
    d_kv=16,
    d_ff=128,
    num_decoder_layers=2,
    num_layers=2,
    use_cache=False,
)
vit = transformer(
    "vit",
    lambda: [{"pixel_values": torch.randn(n, 3, 32, 32)} for n in (2, 1)],
    image_size=32,
    patch_size=8,
)
whisper = transformer(
    "whisper",
    speech,
    decoder_layers=2,
    decoder_attention_heads=HEADS,
    encoder_ffn_dim=128,
    decoder_ffn_dim=128,
    max_source_positions=20,
    pad_token_id=0,
    use_cache=False,
)


class Diffusion(nn.Module):
    """The residual block and the gated feed-forward layer of a diffusion UNet."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTH, 3, 2, 1)
        self.block = nn.Sequential(
            nn.GroupNorm(32, WIDTH), nn.SiLU(), nn.Conv2d(WIDTH, WIDTH, 3, 1, 1)
        )
        self.norm, self.layer_norm = nn.GroupNorm(32, WIDTH), nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Any:
        x = self.stem(x)
        x = self.norm(x + self.block(x)).flatten(2).transpose(1, 2)
        value, gate = self.up(self.layer_norm(x)).chunk(2, -1)
        return self.down(value * functional.gelu(gate)) + x


def unet(folder: Path) -> Source:
    return images(folder, perturb(Diffusion()))
