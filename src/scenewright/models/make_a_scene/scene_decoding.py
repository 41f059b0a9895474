"""Converts VQ-SEG's logits for sampled scene tokens to a scene without decoder artifacts."""

import numpy as np
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from scenewright.models.validation import Size
from scenewright.networks.config import MakeASceneConfig
from scenewright.networks.preprocessing import get_face_channels
from scenewright.scene.classes import HUMAN_PARTS, ClassList
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, SegmentationMaps

MIN_COMPONENT_AREA = 0.003  # as a fraction of the scene; a smaller connected component is an artifact
MIN_STUFF_AREA = 0.05  # likewise, for the total area of a stuff class
MIN_CLASS_FRACTION = 0.3  # of a connected component of things; a class with less is merged into the largest
MIN_GAP_WIDTH = 0.08  # as a fraction of the side; stuff in a narrower gap beside an instance is unreliable


def _upsample_argmax(logits: Tensor, size: Size) -> tuple[Array, Array]:
    """Return each pixel's maximum and argmax of [C, H, W] `logits`. Upsampling first gives smoother boundaries."""
    present = logits.argmax(0).unique()  # only these channels need upsampling
    scores, indices = F.interpolate(logits[None, present].float(), size[::-1], mode="bilinear")[0].max(0)
    return scores.cpu().numpy(), present[indices].cpu().numpy()


def decode_scene_logits(logits: Tensor, size: Size, config: MakeASceneConfig, classes: ClassList) -> SegmentationMaps:
    """Convert [m, H, W] `logits` to layers of `size`."""
    count = len(config.labels)
    labels = np.array(config.labels, np.int16)[_upsample_argmax(logits[:count], size)[1]]
    components, _ = ndimage.label(np.isin(labels, config.thing_labels), EIGHT_CONNECTIVITY)
    for component_id, region in enumerate(ndimage.find_objects(components), start=1):
        mask = components[region] == component_id
        areas = np.bincount(labels[region][mask], minlength=len(classes))
        labels[region][mask & (areas[labels[region]] < MIN_CLASS_FRACTION * mask.sum())] = areas.argmax()

    layers = SegmentationMaps.from_labels(labels, classes)
    if (is_instance := layers.instances > 0).any():
        scores, part = _upsample_argmax(logits[get_face_channels(config.scene_channels)], size)
        layers.human[:] = _upsample_argmax(logits[count : count + len(HUMAN_PARTS)], size)[1] * is_instance
        layers.face[:] = np.where(scores > 0, part + 1, 0) * (layers.human > 0)
    is_spurious = np.isin(labels, find_spurious_stuff_labels(layers, classes))
    return layers.erase(layers.find_small_components(MIN_COMPONENT_AREA) | is_spurious).fill_unlabeled()


def find_spurious_stuff_labels(layers: SegmentationMaps, classes: ClassList) -> list[int]:
    """Occluded area counts too, since a fence or a river may be visible only between instances."""
    min_area, areas = MIN_STUFF_AREA * layers.labels.size, layers.count_class_pixels()
    small = [label for label, area in areas.items() if not classes[label].thing and area < min_area]
    background_areas = extract_background(layers).count_class_pixels() if small and layers.instances.any() else areas
    return [label for label in small if background_areas.get(label, 0) < min_area]


def extract_background(sampled: SegmentationMaps) -> SegmentationMaps:
    """Return only the stuff. Narrow gaps count as occluded, or an artifact in one would spread behind instances."""
    side = round(MIN_GAP_WIDTH * min(sampled.labels.shape)) | 1
    is_wide_stuff = ndimage.grey_opening(sampled.instances == 0, side, mode="constant")
    visible = sampled.erase(~is_wide_stuff)
    visible = visible.erase(visible.find_small_components(MIN_COMPONENT_AREA))
    return (visible if visible.count_class_pixels() else sampled).remove_instances()


def merge_scenes(sketch: SegmentationMaps, sampled: SegmentationMaps) -> SegmentationMaps:
    """Composite `sketch` over `sampled`, dropping sampled instances that overlap those of `sketch`."""
    overlapping = np.unique(sampled.instances[(sketch.instances > 0) & (sampled.instances > 0)])
    background = sampled.erase(np.isin(sampled.instances, overlapping)).fill_unlabeled()
    return sketch.composite_over(background).fill_unlabeled()
