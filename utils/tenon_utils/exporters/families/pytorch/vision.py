"""Networks for images: torchvision's, made narrow and shallow, and the usual heads."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models, ops

from tenon_utils.exporters.families.pytorch.cases import IMAGE, case, floats

LARGE: dict[str, Any] = {"height": (72, 97, 64), "width": (88, 65, 128)}


def conv_block(inputs: int, outputs: int, stride: int = 1) -> Any:
    return ops.Conv2dNormActivation(inputs, outputs, stride=stride)


@case("resnet", IMAGE)
def resnet() -> Any:
    block = models.resnet.BasicBlock
    shortcut = ops.Conv2dNormActivation(8, 16, 1, 2, activation_layer=None)
    return nn.Sequential(
        ops.Conv2dNormActivation(3, 8, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        block(8, 8),
        block(8, 16, 2, shortcut),
        models.resnet.Bottleneck(16, 4),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 10),
    )


@case("mobilenet_v3", IMAGE)
def mobilenet_v3() -> Any:
    block = models.mobilenetv3.InvertedResidualConfig
    blocks = [
        block(8, 3, 16, 8, True, "RE", 2, 1, 1.0),
        block(8, 5, 24, 16, True, "HS", 2, 1, 1.0),
        block(16, 5, 32, 16, False, "HS", 1, 1, 1.0),
    ]
    return models.MobileNetV3(blocks, 32, num_classes=10)


@case("efficientnet", IMAGE)
def efficientnet() -> Any:
    blocks = [
        models.efficientnet.FusedMBConvConfig(2, 3, 2, 8, 8, 1),
        models.efficientnet.MBConvConfig(4, 5, 2, 8, 16, 2),
    ]
    return models.EfficientNet(blocks, 0.2, num_classes=10)


@case("shufflenet", IMAGE, **LARGE)
def shufflenet() -> Any:
    return models.ShuffleNetV2([2, 1, 1], [8, 16, 16, 32, 32], num_classes=10)


@case("densenet", IMAGE)
def densenet() -> Any:
    return models.DenseNet(4, (2, 2), 8, num_classes=10)


@case("squeezenet", IMAGE)
def squeezenet() -> Any:
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        models.squeezenet.Fire(8, 4, 8, 8),
        nn.AvgPool2d(2, 2, ceil_mode=True),
        nn.LocalResponseNorm(3),
    )


@case("convnext", IMAGE)
def convnext() -> Any:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(8, 16, 1), stage(16, None, 1)], num_classes=10)


@case("vit", floats("batch", 3, 32, 32))
def vit() -> Any:
    return models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=10)


@case("swin", IMAGE, **LARGE)
def swin() -> Any:
    return models.SwinTransformer([4, 4], 8, [2, 2], [1, 2], [4, 4], num_classes=10)


@case("video", floats("batch", 3, "other", "height", "width"))
def video() -> Any:
    return nn.Sequential(
        models.video.resnet.Conv2Plus1D(3, 8, 4, stride=2),
        nn.MaxPool3d((1, 2, 2)),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
    )


class UNet(nn.Module):
    def __init__(self, depth: int = 3) -> None:
        super().__init__()
        self.stem = conv_block(3, 4)
        self.downs = nn.ModuleList(conv_block(4, 4) for _ in range(depth))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(4, 4, 2, 2) for _ in range(depth))
        self.joins = nn.ModuleList(conv_block(8, 4) for _ in range(depth))

    def align(self, x: Tensor, skip: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(functional.max_pool2d(x, 2))
        for up, join in zip(self.ups, self.joins, strict=True):
            x = join(torch.cat(self.align(up(x), skips.pop()), 1))
        return x


@case("unet_pad", IMAGE, height=(45, 32, 70), width=(37, 48, 33))
class PaddingUNet(UNet):
    def align(self, x: Tensor, skip: Tensor) -> list[Tensor]:
        dy, dx = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
        return [skip, functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])]


@case("unet_crop", IMAGE, height=(45, 32, 70), width=(37, 48, 33))
class CroppingUNet(UNet):
    def align(self, x: Tensor, skip: Tensor) -> list[Tensor]:
        top, left = (skip.size(2) - x.size(2)) // 2, (skip.size(3) - x.size(3)) // 2
        return [skip[:, :, top : top + x.size(2), left : left + x.size(3)], x]


@case("deeplab", IMAGE)
class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_block(3, 8, 2)
        self.aspp = models.segmentation.deeplabv3.ASPP(8, [2, 4], 8)

    def forward(self, x: Tensor) -> Tensor:
        scores = self.aspp(self.stem(x))
        return functional.interpolate(scores, x.shape[-2:], mode="bilinear")


@case("fpn", IMAGE)
class FeaturePyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(conv_block(c, 8, 2) for c in (3, 8, 8))
        top = ops.feature_pyramid_network.LastLevelMaxPool()
        self.pyramid = ops.FeaturePyramidNetwork([8, 8, 8], 8, top)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = OrderedDict()
        for index, stage in enumerate(self.stages):
            levels[str(index)] = x = stage(x)
        return list(self.pyramid(levels).values())


@case("yolo_head", IMAGE)
class YoloHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(c, 20, 3, 2, 1) for c in (3, 20))

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for level, stage in enumerate(self.stages):
            x = functional.silu(stage(x))
            batch, _, height, width = x.shape
            ys, xs = torch.meshgrid(
                torch.arange(height), torch.arange(width), indexing="ij"
            )
            centers = torch.stack((xs, ys)).view(1, 2, -1) + 0.5
            bins, scores = x.flatten(2).split((16, 4), 1)
            weights = bins.view(batch, 4, 4, -1).softmax(2)
            near, far = (weights * torch.arange(4.0)[:, None]).sum(2).chunk(2, 1)
            boxes = torch.cat((centers - near, centers + far), 1) * 2 ** (level + 1)
            levels.append(torch.cat((boxes, scores.sigmoid()), 1))
        return torch.cat(levels, 2)


@case("nms", floats("length", 4), floats("length", 3))
class Suppression(nn.Module):
    def forward(self, boxes: Tensor, logits: Tensor) -> tuple[Tensor, ...]:
        boxes = ops.box_convert(boxes.sigmoid(), "cxcywh", "xyxy")
        scores, labels = logits.softmax(1).max(1)
        is_likely = scores > 0.45
        boxes, scores, labels = boxes[is_likely], scores[is_likely], labels[is_likely]
        kept = ops.nms(boxes + 2 * labels[:, None], scores, 0.3)[:10]
        return boxes[kept], scores[kept], labels[kept]


@case("roi_align", floats(1, 4, "height", "width"), floats("other", 4))
class RoiHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(36, 5)

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        boxes = ops.box_convert(boxes.sigmoid() * 30, "xywh", "xyxy")
        boxes = ops.clip_boxes_to_image(boxes, x.shape[-2:])
        return self.linear(ops.roi_align(x, [boxes], 3, sampling_ratio=2).flatten(1))


@case("keypoints", IMAGE)
class HeatmapPeaks(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        peaks = x * (functional.max_pool2d(x, 3, 1, 1) == x)
        scores, places = peaks.flatten(2).topk(5)
        rows = places // x.size(3)
        return scores, rows, places - rows * x.size(3)


@case("style_transfer", IMAGE)
def style_transfer() -> Any:
    return nn.Sequential(
        nn.ReflectionPad2d(2),
        nn.Conv2d(3, 8, 5, 2),
        nn.InstanceNorm2d(8, affine=True),
        nn.PReLU(8),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(8, 12, 3, padding=1, padding_mode="replicate"),
        nn.PixelShuffle(2),
        nn.Tanh(),
    )


@case("diffusion_block", IMAGE, floats("batch"))
class DiffusionBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 8, 4, 4), nn.GroupNorm(2, 8)
        self.time, self.qkv = nn.Linear(8, 16), nn.Conv2d(8, 24, 1)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        angles = time[:, None] * torch.exp(-torch.arange(4.0))
        embedding = self.time(torch.cat((angles.sin(), angles.cos()), -1))
        scale, shift = embedding[..., None, None].chunk(2, 1)
        x = functional.silu(self.norm(self.stem(x)) * (1 + scale) + shift)
        q, k, v = self.qkv(x).flatten(2).chunk(3, 1)
        weights = torch.einsum("bci,bcj->bij", q, k).softmax(-1)
        return x + torch.einsum("bij,bcj->bci", weights, v).view_as(x)


@case("flow_warp", IMAGE)
class FlowWarp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.flow = nn.Conv2d(3, 2, 3, padding="same")

    def forward(self, x: Tensor) -> Tensor:
        ys, xs = (torch.arange(size) * 2 / (size - 1) - 1 for size in x.shape[2:])
        grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)
        grid = grid + 0.1 * self.flow(x).permute(0, 2, 3, 1)
        return functional.grid_sample(
            x, grid, padding_mode="border", align_corners=True
        )
