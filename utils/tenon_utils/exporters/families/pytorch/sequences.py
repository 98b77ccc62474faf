"""Networks for text and audio: recurrent, convolutional and with attention."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tenon_utils.exporters.families.pytorch.cases import (
    AUDIO,
    FEATURES,
    TOKENS,
    VOCABULARY,
    case,
    floats,
    integers,
)

LENGTHS = integers("batch", low=1, high=8)


@case("wavenet", AUDIO, length=(100, 37, 1500))
class WaveNet(nn.Module):
    def __init__(self, layers: int = 10) -> None:
        super().__init__()
        self.gates = nn.ModuleList(
            nn.Conv1d(4, 8, 2, dilation=2**i, padding=2**i) for i in range(layers)
        )
        self.mixes = nn.ModuleList(nn.Conv1d(4, 4, 1) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        skips = 0
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            value, gain = gate(x)[:, :, : -gate.padding[0]].chunk(2, 1)
            y = mix(value.tanh() * gain.sigmoid())
            x, skips = x[:, :, -y.size(2) :] + y, skips + y
        return skips


@case("wavenet_padded", AUDIO, length=(100, 37, 1500))
class PaddedWaveNet(nn.Module):
    def __init__(self, layers: int = 10) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(4, 4, 2, dilation=2**i) for i in range(layers)
        )

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            y = conv(functional.pad(x, (conv.dilation[0], 0))).tanh()
            x = x + y[:, :, : x.size(2)]
        return x


@case("vocoder", AUDIO)
def vocoder() -> Any:
    normalize = nn.utils.parametrizations.weight_norm
    return nn.Sequential(
        normalize(nn.ConvTranspose1d(4, 8, 8, 4, 2)),
        nn.LeakyReLU(0.1),
        normalize(nn.Conv1d(8, 8, 3, dilation=3, padding=3)),
        nn.GLU(1),
        nn.ConvTranspose1d(4, 1, 3, 2, 1, output_padding=1),
        nn.Tanh(),
    )


@case("lstm", FEATURES)
def lstm() -> Any:
    return nn.LSTM(16, 8, 2, batch_first=True, bidirectional=True)


@case("gru_with_state", floats("length", "batch", 16), floats(2, "batch", 8))
@case(
    "gru_of_fixed_length",
    floats(6, "batch", 16),
    floats(2, "batch", 8),
    exporters=["dynamo"],
)
def gru_with_state() -> Any:
    return nn.GRU(16, 8, 2)


@case("lstm_cell", floats("batch", 16), floats("batch", 8), floats("batch", 8))
class LstmStep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(16, 8)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> Any:
        return self.cell(x, (hidden, cell))


@case("packed_lstm", TOKENS, LENGTHS)
class PackedLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 8)
        self.lstm = nn.LSTM(8, 8, batch_first=True)

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        rnn = nn.utils.rnn
        packed = rnn.pack_padded_sequence(self.embed(tokens), lengths, True, False)
        y, (hidden, _) = self.lstm(packed)
        return rnn.pad_packed_sequence(y, True)[0], hidden[-1]


@case("crnn", floats("batch", 1, 8, "width"))
class TextRecognizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(1, 8, 3, 1, 1), nn.MaxPool2d((8, 2)))
        self.rnn, self.linear = nn.RNN(8, 8, bidirectional=True), nn.Linear(16, 11)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.conv(x).squeeze(2).permute(2, 0, 1)
        return self.linear(self.rnn(columns)[0]).log_softmax(2)


@case("text_cnn", TOKENS)
class TextCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 8, padding_idx=0)
        self.convs = nn.ModuleList(nn.Conv2d(1, 4, (k, 8)) for k in (2, 3))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens).unsqueeze(1)
        return torch.cat([c(x).relu().squeeze(3).max(2)[0] for c in self.convs], 1)


@case("transformer_encoder", FEATURES, LENGTHS)
@case(
    "transformer_encoder_of_fixed_length",
    floats("batch", 9, 16),
    LENGTHS,
    exporters=["trace"],
)
class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(
            16, 2, 32, activation="gelu", batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        is_padding = torch.arange(x.size(1)) >= lengths[:, None]
        y = self.encoder(x, src_key_padding_mask=is_padding)
        return functional.normalize(y.masked_fill(is_padding[..., None], 0).sum(1))


@case("cross_attention", FEATURES, floats("batch", "other", 8))
class CrossAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 4, kdim=8, vdim=8, batch_first=True)

    def forward(self, x: Tensor, memory: Tensor) -> Any:
        return self.attention(x, memory, memory)


@case("gpt", TOKENS)
class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.place = nn.Embedding(VOCABULARY, 16), nn.Embedding(64, 16)
        self.norm, self.qkv = nn.LayerNorm(16), nn.Linear(16, 48)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, length = tokens.shape
        x = self.embed(tokens) + self.place(torch.arange(length))
        q, k, v = (
            self.qkv(self.norm(x)).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        )
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + functional.gelu(y.transpose(1, 2).reshape_as(x), approximate="tanh")
        return x[:, [-1]] @ self.embed.weight.T


@case("rotary_cache", FEATURES, floats(2, "batch", 2, "other", 4), other=(5, 0, 9))
class CachedAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(16, 32)

    def forward(self, x: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        past, length = cache.size(3), x.size(1)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        heads = self.qkv(x).view(x.size(0), length, 8, 4).transpose(1, 2)
        q, k, v = heads.split((4, 2, 2), 1)
        places = torch.arange(past, past + length)
        angles = torch.outer(places.float(), torch.tensor([1.0, 0.1])).repeat(1, 2)
        q, k = (
            t * angles.cos() + torch.cat((-t[..., 2:], t[..., :2]), -1) * angles.sin()
            for t in (q, k)
        )
        cache = torch.cat((cache, torch.stack((k, v))), 3)
        k, v = cache.repeat_interleave(2, 2)
        mask = torch.full((length, past + length), -torch.inf).triu(past + 1)
        return (q @ k.transpose(2, 3) / 2 + mask).softmax(-1) @ v, cache


@case("relative_attention", FEATURES)
class RelativeAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.randn(127, 16))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        scores = x @ self.places[64 - length : 63 + length].T
        shifted = functional.pad(scores, (1, 0)).view(batch, 2 * length, length)[:, 1:]
        return (shifted.view_as(scores)[..., :length] / 4).softmax(-1) @ x


@case("experts", FEATURES)
class MixtureOfExperts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(16, 4)
        self.experts = nn.ModuleList(nn.Linear(16, 16) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        weights, choices = self.router(rows).softmax(-1).topk(2)
        y = torch.zeros_like(rows)
        for index, expert in enumerate(self.experts):
            row, slot = torch.where(choices == index)
            y[row] += expert(rows[row]) * weights[row, slot, None]
        return y.view_as(x)


@case("recommender", TOKENS, floats("batch", 4))
class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bag = nn.EmbeddingBag(VOCABULARY, 8)
        self.dense = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ELU())
        self.top = nn.Linear(8, 1)

    def forward(self, items: Tensor, features: Tensor) -> Tensor:
        return self.top(self.bag(items) * self.dense(features)).squeeze(-1).sigmoid()


@case("stft", floats("batch", "length"), length=(400, 257, 1000))
class LogMel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(64))
        self.register_buffer("filters", torch.rand(8, 33))

    def forward(self, x: Tensor) -> Tensor:
        # The TorchScript exporter has no complex tensors.
        is_complex = not torch.jit.is_tracing()
        spectrum = torch.stft(x, 64, 16, window=self.window, return_complex=is_complex)
        power = spectrum.abs() ** 2 if is_complex else spectrum.pow(2).sum(-1)
        return (self.filters @ power).clamp(min=1e-10).log10()
