"""Gives boxed objects model-labelled outlines with SAM 2.1 (Ravi et al.), so that training can cut them out."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm
from transformers import Sam2Config, Sam2Model

from siamfcpp_ros.datasets.indexed import INDEX, read_indexed
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import write_atomically
from siamfcpp_ros.network.layers import IMAGENET_DEVIATION, IMAGENET_MEAN
from siamfcpp_ros.training.devices import reduced_precision
from siamfcpp_ros.training.sampler import decoded

SAM = "facebook/sam2.1-hiera-tiny"
# SAM was made for 1,024 pixels. It still outlines an object that fills much of a small view, thirty times as fast.
VIEW = 224
VIEW_OVER_OBJECT = 1.3, 5  # the least and the most, by the object's longer side
LEAST_EXPECTED_IOU = 0.6
LEAST_BOX_IOU = 0.75  # between the outline's bounds and the label
LEAST_WHOLENESS = 0.9  # the share of the mask in its largest piece


class Outliner:
    def __init__(self, device: torch.device) -> None:
        config: Any = Sam2Config.from_pretrained(SAM)
        config.vision_config.backbone_feature_sizes = [[VIEW // stride] * 2 for stride in (4, 8, 16)]
        config.prompt_encoder_config.image_size = VIEW
        network: Any = Sam2Model.from_pretrained(SAM, config=config)
        self._network = network.to(device, reduced_precision(device) or torch.float32).eval()

    def outlines(self, image: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The index and the outline of each box (left, top, right, bottom) that gets a trustworthy one."""
        for members, corner, side in views(boxes, max(image.shape[:2])):
            zoom = VIEW / side
            to_view = np.column_stack([zoom * np.eye(2), zoom * (0.5 - corner) - 0.5])
            sharp = cv2.GaussianBlur(image, (0, 0), 0.4 / zoom) if zoom < 0.7 else image
            view = cv2.warpAffine(sharp, to_view, (VIEW, VIEW), borderMode=cv2.BORDER_REPLICATE)
            prompts = zoom * (boxes[members] - np.tile(corner, 2))
            for index, prompt, mask in zip(members, prompts, self._masks(view, prompts), strict=True):
                if (outline := outline_of(mask, prompt)) is not None:
                    yield index, (outline + 0.5) / zoom + corner - 0.5

    @torch.inference_mode()
    def _masks(self, view: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """A mask is empty where SAM doubts it."""
        pixels = torch.from_numpy((view[..., ::-1] - np.array(IMAGENET_MEAN)) / IMAGENET_DEVIATION).permute(2, 0, 1)
        pixels, prompts = (
            each[None].to(self._network.device, self._network.dtype) for each in (pixels, torch.from_numpy(boxes))
        )
        answer = self._network(pixel_values=pixels, input_boxes=prompts, multimask_output=False)
        logits = torch.nn.functional.interpolate(answer.pred_masks[0].float(), (VIEW, VIEW), mode="bilinear")[:, 0]
        return ((logits > 0) & (answer.iou_scores[0, :, :, None] >= LEAST_EXPECTED_IOU)).byte().cpu().numpy()


def views(boxes: np.ndarray, image_side: int) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Squares that show every box large enough, each as its boxes' indices, its corner and its side.

    A view costs the same however many boxes it holds, so each takes in as many as it can.
    """
    least, most = VIEW_OVER_OBJECT
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    waiting = np.argsort(sides).tolist()
    while waiting:
        members = waiting[:1]
        for index in waiting[1:]:
            if np.ptp(boxes[[*members, index]].reshape(-1, 2), axis=0).max() <= most * sides[members[0]]:
                members.append(index)
        points = boxes[members].reshape(-1, 2)
        side = np.ptp(points, axis=0).max() + (least - 1) * sides[members[0]]
        side = max(side, min(2 * sides[members[0]], image_side))
        yield np.array(members), (points.min(axis=0) + points.max(axis=0) - side) / 2, float(side)
        waiting = [index for index in waiting if index not in members]


def outline_of(mask: np.ndarray, box: np.ndarray) -> np.ndarray | None:
    """None unless the mask is one piece that fills the box: otherwise it is a part, or the object is half hidden."""
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(each) for each in pieces]
    if max(areas, default=0) <= LEAST_WHOLENESS * sum(areas):
        return None
    points = cv2.approxPolyDP(pieces[int(np.argmax(areas))], 0.7, closed=True)[:, 0]
    near, far = points.min(axis=0), points.max(axis=0) + 1
    common = (np.minimum(far, box[2:]) - np.maximum(near, box[:2])).clip(0).prod()
    return points if common >= LEAST_BOX_IOU * ((far - near).prod() + (box[2:] - box[:2]).prod() - common) else None


def outline_dataset(source: Path, copy: Path, outliner: Outliner, smallest: float) -> None:
    """Copies a folder of images with an index. The copy's index grows by an image at a time, so that it can resume."""
    read_indexed(source)  # names any fault in the index
    entries = [json.loads(line) for line in (source / INDEX).read_text("utf-8-sig").splitlines() if line.strip()]
    index = copy / INDEX
    done = index.read_text().split("\n")[:-1] if index.exists() else []  # a stopped run may have left half a line
    if [json.loads(line)["file"] for line in done] != [entry["file"] for entry in entries[: len(done)]]:
        raise UserError(f"{copy} holds other data than {source}: choose another folder")
    write_atomically(index, "".join(f"{line}\n" for line in done))
    with index.open("a", buffering=1) as lines:
        for entry in tqdm(entries[len(done) :], source.name, len(entries), initial=len(done), mininterval=2):
            image, target = source / entry["file"], copy / entry["file"]
            if not target.resolve().is_relative_to(copy.resolve()):
                raise UserError(f"{source / INDEX} names {entry['file']}, which is outside its folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image, target)
            if bare := [each for each in entry["objects"] if _wants_outline(each, smallest)]:
                boxes = np.array([each["box"] for each in bare], float)
                boxes[:, 2:] += boxes[:, :2]
                for number, outline in outliner.outlines(decoded(image), boxes):
                    bare[number] |= {"polygon": outline.round(1).tolist(), "outlined_by": SAM}
            print(json.dumps(entry), file=lines)


def _wants_outline(labelled: dict[str, Any], smallest: float) -> bool:
    width, height = labelled["box"][2:]
    return not labelled.get("polygon") and width > 0 and smallest**2 <= width * height < np.inf
