"""torchvision's whole detectors on a tiny backbone: resizing, anchors, NMS and mask pasting."""

from typing import Any

from torch import Tensor, nn
from torchvision import ops
from torchvision.models import detection

from tenon_utils.exporters.families.pytorch.cases import case, floats

CHANNELS = 32
CLASSES = 3
PICTURE = floats(3, "height", "width")
RESIZING = {"min_size": 48, "max_size": 80}


class Detector(nn.Module):
    def __init__(self, architecture: Any, **options: Any) -> None:
        super().__init__()
        backbone = nn.Sequential(nn.Conv2d(3, CHANNELS, 8, 8), nn.Tanh())
        backbone.out_channels = CHANNELS
        self.detector = architecture(backbone, **RESIZING, **options)

    def forward(self, picture: Tensor) -> list[Tensor]:
        return list(self.detector([picture])[0].values())


def make_anchors() -> Any:
    return detection.rpn.AnchorGenerator(((16,),), ((0.5, 1.0, 2.0),))


def make_two_stage(architecture: Any, **options: Any) -> Any:
    return Detector(
        architecture,
        rpn_anchor_generator=make_anchors(),
        rpn_post_nms_top_n_test=20,
        box_roi_pool=make_pool(),
        box_head=detection.faster_rcnn.TwoMLPHead(CHANNELS * 9, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, CLASSES),
        box_detections_per_img=5,
        **options,
    )


def make_pool() -> Any:
    return ops.MultiScaleRoIAlign(["0"], 3, 2)


# torch.export cannot follow their data-dependent Python.
@case("faster_rcnn", PICTURE, exporters=["trace"])
def faster_rcnn() -> Any:
    return make_two_stage(detection.FasterRCNN)


@case("mask_rcnn", PICTURE, exporters=["trace"])
def mask_rcnn() -> Any:
    return make_two_stage(
        detection.MaskRCNN,
        mask_roi_pool=make_pool(),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(CHANNELS, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, CLASSES),
    )


@case("keypoint_rcnn", PICTURE, exporters=["trace"])
def keypoint_rcnn() -> Any:
    return make_two_stage(
        detection.KeypointRCNN,
        keypoint_roi_pool=make_pool(),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(CHANNELS, [8]),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(8, 4),
    )


@case("retinanet", PICTURE, exporters=["trace"])
def retinanet() -> Any:
    return Detector(
        detection.RetinaNet,
        num_classes=CLASSES,
        anchor_generator=make_anchors(),
        score_thresh=0.01,
        detections_per_img=5,
    )


@case("ssd", PICTURE, exporters=["trace"])
def ssd() -> Any:
    def build(backbone: Any, **_: Any) -> Any:
        backbone.out_channels = [CHANNELS]
        anchors = detection.anchor_utils.DefaultBoxGenerator([[2]])
        return detection.ssd.SSD(
            backbone, anchors, (48, 48), CLASSES, detections_per_img=5
        )

    return Detector(build)
