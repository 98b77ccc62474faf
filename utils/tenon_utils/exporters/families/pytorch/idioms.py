"""What models do between their layers: indexing, masking, reshaping and control flow."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tenon_utils.exporters.families.pytorch.cases import (
    AUDIO,
    FEATURES,
    IMAGE,
    TOKENS,
    VOCABULARY,
    case,
    floats,
    integers,
)


@case("squeeze_all", IMAGE)
class SqueezeAll(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(3, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(functional.adaptive_avg_pool2d(x, 1).squeeze()).softmax(-1)


@case("squeeze_axis", FEATURES)
class SqueezeAxis(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.squeeze(0).relu().sum(-1)


@case("repeat_interleave", floats("length", 8), integers("length", high=4))
class LengthRegulator(nn.Module):
    def forward(self, x: Tensor, durations: Tensor) -> tuple[Tensor, Tensor]:
        return x.repeat_interleave(durations, 0), x.repeat_interleave(3, 0)


@case("interpolate", IMAGE)
class Interpolate(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        half = (x.size(2) // 2, x.size(3) // 2)
        return (
            functional.interpolate(x, scale_factor=1.5),
            functional.interpolate(x, scale_factor=0.5, mode="bilinear"),
            functional.interpolate(x, half, mode="bicubic"),
            functional.interpolate(x, (20, 30), mode="bilinear", align_corners=True),
            functional.interpolate(x.flatten(2), scale_factor=2, mode="linear"),
        )


@case("pad_to_multiple", IMAGE, height=(45, 32, 70), width=(37, 48, 33))
class PadToMultiple(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(48, 48, 3, padding=1, padding_mode="circular")

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        padded = functional.pad(
            x, (0, (8 - width % 8) % 8, 0, (8 - height % 8) % 8), "reflect"
        )
        y = functional.pixel_shuffle(
            self.conv(functional.pixel_unshuffle(padded, 4)), 4
        )
        return x + y[..., :height, :width]


@case("unfold", IMAGE)
def unfold() -> nn.Module:
    return nn.Unfold(3, dilation=2, padding=1, stride=2)


@case("fold", IMAGE)
class Patches(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        patches = functional.unfold(x, 3, padding=1, stride=2).softmax(1)
        return patches, functional.fold(patches, x.shape[2:], 3, padding=1, stride=2)


@case("frames", floats("batch", 64))
class Frames(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        frames = x.unfold(1, 16, 8)
        return frames.std(-1), frames.logsumexp(-1)


@case("slice_assignment", FEATURES)
class SliceAssignment(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        y[:, 1:, 0::2] = x[:, :-1, 0::2].sin()
        y[..., 1::2] = x[..., 1::2].cos()
        y[:, 0] += x[:, -1]
        return y


@case("boolean_masks", FEATURES, TOKENS)
class BooleanMasks(nn.Module):
    def forward(self, x: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        is_kept = (tokens > 10) & (tokens != 20)
        y = x.clone()
        y[y < 0] = 0
        return y[is_kept], is_kept.nonzero(), x[x > 1], is_kept.any(1)


@case("masked_scatter", FEATURES, TOKENS)
class MaskedScatter(nn.Module):
    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        is_image = (tokens < 20).unsqueeze(-1).expand_as(x)
        return x.masked_scatter(is_image, x.flip(1))


@case("gather", FEATURES, TOKENS)
class Gather(nn.Module):
    def forward(self, x: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        order = x[..., 0].argsort(1, descending=True)
        return (
            x[torch.arange(x.size(0)), tokens.argmax(1)],
            x.gather(1, order[..., None].expand(-1, -1, 16)),
            functional.one_hot(tokens, VOCABULARY).float().cumsum(1),
            x.roll(2, 1)[:, ::3],
        )


@case("graph_convolution", floats("length", 8), integers(2, "width", high=7))
class GraphConvolution(nn.Module):
    def forward(self, x: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        source, target = edges
        degree = x.new_zeros(x.size(0)).scatter_add(
            0, target, x.new_ones(target.size(0))
        )
        index = target[:, None].expand(-1, 8)
        total = torch.zeros_like(x).scatter_add(0, index, x.index_select(0, source))
        largest = x.scatter_reduce(0, index, x[source], "amax")
        return total / degree.clamp(min=1)[:, None], largest


@case("nearest_neighbors", floats("batch", "length", 3), floats("batch", "other", 3))
class NearestNeighbors(nn.Module):
    def forward(self, points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        distances = (queries[:, :, None] - points[:, None]).norm(dim=-1)
        distances, nearest = distances.topk(3, largest=False)
        return distances, points[torch.arange(points.size(0))[:, None, None], nearest]


@case("top_p", floats("batch", VOCABULARY))
class TopP(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        ordered, order = logits.sort(descending=True)
        is_dropped = ordered.softmax(-1).cumsum(-1) > 0.8
        is_dropped = is_dropped.scatter(1, order, is_dropped)
        return logits.masked_fill(is_dropped, -torch.inf).log_softmax(-1)


@case("branch", FEATURES, exporters=["script"])
class Branch(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) if x.sum() > 0 else x.tanh()


@case("cond", FEATURES, exporters=["dynamo"])
class Cond(Branch):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cond(x.sum() > 0, self.linear, lambda y: y.tanh(), (x,))


@case("loop_with_list", FEATURES, exporters=["script"])
class Recurrence(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        state, states = torch.zeros(x.size(0), 16), []
        for step in range(x.size(1)):
            state = torch.tanh(self.linear(state) + x[:, step])
            states.append(state)
        return torch.stack(states, 1)


@case("while_loop", TOKENS, exporters=["script"])
class GreedyDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        while tokens.size(1) < 20 and bool((tokens[:, -1] != 0).all()):
            chosen = self.embed(tokens).mean(1).argmin(-1, keepdim=True)
            tokens = torch.cat((tokens, chosen), 1)
        return tokens


@case("loop_over_chunks", AUDIO, exporters=["script"])
class Chunks(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if x.size(2) % 4 != 0:
            x = functional.pad(x, (0, 4 - x.size(2) % 4))
        y = torch.zeros_like(x)
        for start in range(0, x.size(2), 4):
            y[:, :, start : start + 4] = x[:, :, start : start + 4].softmax(-1)
        return y
