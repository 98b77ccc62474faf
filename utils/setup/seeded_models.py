"""Networks of the benchmark that have no trained weights to download."""

from typing import Any

import torch
from torch import nn


def settle(model: Any, shape: list[int]) -> Any:
    """Gives the batch norms the statistics of their inputs, as training would.

    Activations then stay near 1. The positive shifts keep the network from being
    chaotic, which a trained one is not: each layer would enlarge any rounding error.
    """
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = None
            nn.init.uniform_(norm.weight, 0.5, 1)
            nn.init.uniform_(norm.bias, 0.25, 1.25)
    with torch.no_grad():
        model.train()(torch.randn(shape))
    return model.eval()


def convolution(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class SplitStage(nn.Module):
    """YOLOv8's C2f: half of the channels pass through blocks, and all steps are joined."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.half_width, self.residual = outputs // 2, residual
        self.enter = convolution(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(convolution(outputs // 2, outputs // 2, 3) for _ in "ab"))
            for _ in range(depth)
        )
        self.leave = convolution((2 + depth) * outputs // 2, outputs)

    def forward(self, x: Any) -> Any:
        steps = list(self.enter(x).split([self.half_width] * 2, 1))
        for block in self.blocks:
            step = block(steps[-1])
            steps.append(steps[-1] + step if self.residual else step)
        return self.leave(torch.cat(steps, 1))


class Pyramid(nn.Module):
    """YOLOv8's SPPF: three poolings in a row, side by side with their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = convolution(width, width // 2)
        self.leave = convolution(2 * width, width)

    def forward(self, x: Any) -> Any:
        steps = [self.enter(x)]
        for _ in range(3):
            steps.append(nn.functional.max_pool2d(steps[-1], 5, 1, 2))
        return self.leave(torch.cat(steps, 1))


class DetectionHead(nn.Module):
    """Gives each cell of each scale a box, in pixels, and a score for each class."""

    BINS, CLASSES, STRIDES = 16, 80, (8, 16, 32)

    def __init__(self, widths: list[int], side: int) -> None:
        super().__init__()
        self.boxes, self.scores = (
            nn.ModuleList(
                nn.Sequential(
                    convolution(width, outputs, 3),
                    convolution(outputs, outputs, 3),
                    nn.Conv2d(outputs, outputs, 1),
                )
                for width in widths
            )
            for outputs in (4 * self.BINS, self.CLASSES)
        )
        # A distance is the mean of a distribution over the bins.
        self.mean = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.mean.weight.data = torch.arange(float(self.BINS)).view(1, -1, 1, 1)
        cells = torch.tensor(
            [
                (x + 0.5, y + 0.5, stride)
                for stride in self.STRIDES
                for y in range(side // stride)
                for x in range(side // stride)
            ]
        ).T
        self.centres, self.strides = cells[None, :2].clone(), cells[2:].clone()

    def forward(self, scales: list[Any]) -> Any:
        sizes = [4 * self.BINS, self.CLASSES]
        maps = [
            torch.cat([boxes(x), scores(x)], 1).view(1, sum(sizes), -1)
            for x, boxes, scores in zip(scales, self.boxes, self.scores, strict=True)
        ]
        bins, logits = torch.cat(maps, 2).split(sizes, 1)
        shares = bins.view(1, 4, self.BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.mean(shares).view(1, 4, -1).chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, logits.sigmoid()], 1)


class Detector(nn.Module):
    """The layers and widths of YOLOv8n."""

    def __init__(self, side: int) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> Any:
            halve = convolution(width // 2, width, 3, 2)
            return nn.Sequential(halve, SplitStage(width, width, depth, True))

        self.fine = nn.Sequential(convolution(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.middle = stage(128, 2)
        self.coarse = nn.Sequential(stage(256, 1), Pyramid(256))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.up = nn.ModuleList(SplitStage(3 * w, w, 1, False) for w in (128, 64))
        self.shrink = nn.ModuleList(convolution(w, w, 3, 2) for w in (64, 128))
        self.down = nn.ModuleList(SplitStage(3 * w, 2 * w, 1, False) for w in (64, 128))
        self.head = DetectionHead([64, 128, 256], side)

    def forward(self, images: Any) -> Any:
        fine = self.fine(images)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up[0](torch.cat([self.enlarge(coarse), middle], 1))
        fine = self.up[1](torch.cat([self.enlarge(middle), fine], 1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.shrink[1](middle), coarse], 1))
        return self.head([fine, middle, coarse])


class Tagger(nn.Module):
    """Two LSTM layers, and a label for each step."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.labels = nn.Linear(width, 32)

    def forward(self, features: Any) -> Any:
        return self.labels(self.lstm(features)[0])


class Picked(nn.Module):
    """Gives some entries of the dictionary that a torchvision model makes for an image."""

    def __init__(self, model: Any, keys: list[str]) -> None:
        super().__init__()
        self.model, self.keys = model, keys

    def forward(self, image: Any) -> Any:
        found = self.model(image)
        return tuple(
            (found[0] if isinstance(found, list) else found)[k] for k in self.keys
        )


def make_ssdlite(shape: list[int]) -> Any:
    from torchvision.models import detection

    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    layers = nn.Sequential(model.backbone)
    layers.forward = lambda x: model.head(list(model.backbone(x).values()))
    layers.head = model.head
    settle(layers, [4, *shape[1:]])
    # Scores spread out, as a trained model's do, and so few of them nearly tie.
    for head in model.head.classification_head.module_list:
        nn.init.normal_(head[-1].weight, std=3 / head[-1].in_channels ** 0.5)
    return Picked(model, ["boxes", "scores", "labels"])


def make_segmenter(shape: list[int]) -> Any:
    from torchvision.models import segmentation

    model = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return Picked(settle(model, [4, *shape[1:]]), ["out"])


def make(name: str, shape: list[int]) -> Any:
    import timm

    torch.manual_seed(0)
    if name == "yolo":
        return settle(Detector(shape[-1]), shape)
    if name == "ssdlite":
        return make_ssdlite(shape)
    if name == "deeplab":
        return make_segmenter(shape)
    if name == "lstm":
        return Tagger(shape[-1])
    if name == "perceptron":
        return nn.Sequential(nn.Linear(shape[-1], 64), nn.ReLU(), nn.Linear(64, 10))
    return settle(timm.create_model(name), [4, *shape[1:]])
