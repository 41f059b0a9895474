"""Converts a segmenter's output to a scene with instances and their attributes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from scenewright.networks.segmenter import AttributeVocabulary, SegmenterOutput
from scenewright.scene.attributes import Attributes
from scenewright.scene.classes import ClassList
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, SegmentationMaps, fill_from_nearest, resize_nearest

MIN_INSTANCE_AREA = 0.0025  # as a fraction of the image; anything smaller is an artifact
MIN_STUFF_AREA = 0.01
MAX_CANDIDATE_COUNT = 400  # of the pixels' predicted boxes
VOTE_IOU, MEMBER_IOU = 0.65, 0.45  # with a candidate box, to vote for it and to belong to its instance
MIN_BOX_FILL = 0.06  # votes per box area; rejects the averaged box of the few pixels between two instances


class PanopticPrediction(NamedTuple):
    """`attributes[0]` describes the stuff. `agreement` is the fraction of an instance that has one class or kind."""

    layers: SegmentationMaps
    attributes: dict[int, Attributes]
    agreement: dict[int, float]


def postprocess_panoptic(
    logits: SegmenterOutput,
    size: tuple[int, int],
    labels: Sequence[int],
    vocabulary: AttributeVocabulary,
    classes: ClassList,
) -> PanopticPrediction:
    """`logits` are those of one image, with a channel for each of `labels`. `size` is the result's (width, height)."""
    is_thing = np.array([classes[label].thing for label in labels])
    probabilities = logits.labels[0].float().softmax(0).cpu()
    coarse = _cluster_instances(probabilities[is_thing].sum(0).numpy() > 0.5, logits.box_offsets[0].cpu().numpy())
    votes = [_resize_maps(scores[0].float().softmax(0).cpu(), coarse.shape).numpy() for scores in logits.attributes]
    thing_scores = probabilities.numpy() * is_thing[:, None, None]
    identity_scores = [thing_scores / thing_scores.sum(0).clip(1e-9), *votes[:1]]  # class, and kind

    resized = _resize_maps(probabilities, size[::-1])
    layers = SegmentationMaps.blank(*size)
    if coarse.any():
        ids = fill_from_nearest(coarse, coarse > 0) * ndimage.binary_dilation(coarse > 0, EIGHT_CONNECTIVITY)
        layers.instances[:] = resize_nearest(ids, *size) * (resized[is_thing].sum(0) > 0.5).numpy()
    if not is_thing.all():
        layers.labels[:] = np.array(labels)[~is_thing][resized[~is_thing].max(0).indices.numpy()]
        is_visible = layers.instances == 0
        # Stuff that is predicted behind an instance can protrude from it, so only a class's visible area counts.
        areas = np.bincount(layers.labels[is_visible], minlength=len(classes)) / layers.labels.size
        is_artifact = layers.find_small_components(MIN_STUFF_AREA) | (areas[layers.labels] < MIN_STUFF_AREA)
        layers = layers.erase(is_artifact & is_visible).fill_unlabeled()

    attributes = {0: _vote_attributes(votes, coarse == 0, vocabulary)} if (coarse == 0).any() else {}
    agreement = {}
    for instance_id in np.unique(coarse[coarse > 0]).tolist():
        mask = coarse == instance_id
        layers.labels[layers.instances == instance_id] = labels[thing_scores[:, mask].sum(1).argmax()]
        attributes[instance_id] = _vote_attributes(votes, mask, vocabulary)
        has_kind = next(iter(vocabulary), None) in attributes[instance_id]
        scores = [maps[:, mask] for maps in identity_scores[: 1 + has_kind]]
        agreement[instance_id] = max(float((row.argmax(0) == row.sum(1).argmax()).mean()) for row in scores)
    return PanopticPrediction(layers, attributes, agreement)


def apply_instance_masks(planned: SegmentationMaps, predicted: SegmentationMaps) -> SegmentationMaps:
    """Give each `planned` instance the `predicted` mask inside its bounding box. Lower instances are in front."""
    refined = planned.remove_instances().map_layers(np.copy)
    for instance_id, label, region, _ in sorted(planned.list_instances(), key=lambda item: item.region[0].stop):
        is_free = refined.instances[region] == 0
        mask = (predicted.instances[region] > 0) & (is_free | (predicted.labels[region] == label))
        refined.labels[region][mask], refined.instances[region][mask] = label, instance_id
    return refined


def _cluster_instances(thing_mask: Array, offsets: Array) -> Array:
    """Return instance IDs. Each pixel of `thing_mask` predicts a box, and a box with enough votes is an instance."""
    ids, centers = np.zeros(thing_mask.shape, int), np.argwhere(thing_mask) + 0.5
    boxes = np.hstack([centers - offsets[:2, thing_mask].T, centers + offsets[2:, thing_mask].T])
    candidates = boxes[:: len(boxes) // MAX_CANDIDATE_COUNT + 1]
    ious, is_free, selected = _compute_iou(candidates, boxes), np.ones(len(boxes), bool), []
    min_votes = np.maximum(MIN_INSTANCE_AREA * thing_mask.size, MIN_BOX_FILL * _compute_area(candidates))
    while ((votes := (ious[:, is_free] > VOTE_IOU).sum(1)) >= min_votes).any():
        selected.append(np.argmax(votes * (votes >= min_votes)))
        is_free &= ious[selected[-1]] < MEMBER_IOU
    if not selected:
        return ids
    ids[thing_mask] = np.where(is_free, 0, 1 + ious[selected].argmax(0))
    return fill_from_nearest(ids, ids > 0) * ndimage.binary_propagation(ids > 0, EIGHT_CONNECTIVITY, thing_mask)


def _compute_iou(boxes: Array, others: Array) -> Array:
    """Return the [n, m] IoU of [n, 4] and [m, 4] boxes in corner format."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    intersection = sides.clip(0).prod(-1)
    return np.asarray(intersection / (_compute_area(boxes)[:, None] + _compute_area(others) - intersection))


def _compute_area(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(-1))


def _vote_attributes(votes: list[Array], mask: Array, vocabulary: AttributeVocabulary) -> Attributes:
    indices = (int(scores[:, mask].sum(1).argmax()) for scores in votes)  # 0: the attribute does not apply
    return {name: vocabulary[name][index - 1] for name, index in zip(vocabulary, indices, strict=True) if index}


def _resize_maps(maps: Tensor, shape: Sequence[int]) -> Tensor:
    return F.interpolate(maps[None], tuple(shape), mode="bilinear")[0]
