"""Geometric scene edits: select a target, and relabel, add, remove or move it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from scenewright.errors import ScenewrightError
from scenewright.io.image_io import flatten_alpha
from scenewright.scene.attributes import InstanceAttributes
from scenewright.scene.classes import ClassList, normalize_class_name
from scenewright.scene.layers import VERTICAL_FILL_COST, Array, Instance, Region, SegmentationMaps

Box = tuple[float, float, float, float]  # left, top, width and height, from 0 to 1
Target = str | Image.Image | Array  # a class or kind, one instance ("dog#2"), a mask, or an [H, W] bool selection

BOX_TOLERANCE = 1e-6
MAX_SINGLE_ASPECT_RATIO = 1.5


def read_mask(mask: Image.Image, size: tuple[int, int]) -> Array:
    """Return [H, W] bool at `size`: the opaque pixels of a `mask` with transparency, else its bright pixels."""
    if abs(mask.width * size[1] / size[0] - mask.height) > 0.02 * mask.height + 1:
        raise ScenewrightError(f"the mask is {mask.width}x{mask.height}, not in the proportions of {size[0]}x{size[1]}")
    alpha = mask.convert("RGBA").getchannel("A")
    levels = alpha if np.asarray(alpha).min() < 128 else flatten_alpha(mask).convert("L")
    gray = np.asarray(levels.resize(size, Image.Resampling.BOX))
    if not gray.any():
        raise ScenewrightError("the mask covers nothing: paint in white on black, or in any colour on transparent")
    return gray > gray.max() / 2


def parse_target(target: str) -> tuple[str, int | None]:
    """Return the name and the ordinal of `dog#2`. `dog` has no ordinal."""
    match = re.fullmatch(r"(.*?)\s*#\s*(\d{1,9})\s*", target)
    return (match[1], int(match[2])) if match else (target, None)


def select_target(
    layers: SegmentationMaps, classes: ClassList, attributes: InstanceAttributes, target: Target
) -> Array:
    """Return [H, W] bool. A mask selects all of each instance that it covers by more than half, and none of others."""
    if isinstance(target, np.ndarray):
        return target
    if isinstance(target, Image.Image):
        selection = read_mask(target, layers.size)
        for instance in layers.list_instances():
            selection[instance.region][instance.mask] = selection[instance.region][instance.mask].mean() > 0.5
        if not selection.any():
            raise ScenewrightError("the mask covers only a small part of an object; cover more than half of it")
        return selection
    if not isinstance(target, str):
        raise ScenewrightError(f"target must be a class name or a mask as a PIL image, got {type(target).__name__}")
    name, ordinal = parse_target(target)
    (label, required), present = classes.resolve_name(name), layers.count_class_pixels()
    instances = find_instances(layers, classes, attributes, name)
    if not instances and (required or label not in present):
        kinds = [kind for kind in classes.kinds if find_instances(layers, classes, attributes, kind)]
        names = dict.fromkeys([*(classes[label].name for label in present), *kinds])
        raise ScenewrightError(f"the scene has no {name}; it has {', '.join(names)}")
    if ordinal is None:
        instance_ids = [instance.instance_id for instance in instances]
        return np.isin(layers.instances, instance_ids) if instances else layers.labels == label
    if not 1 <= ordinal <= len(instances):
        count = f"{len(instances)}, counted from 1" if instances else f"no instances of it, so say just {name}"
        raise ScenewrightError(f"there is no {target}: the scene has {count}")
    instances.sort(key=lambda instance: instance.region[1].start + instance.region[1].stop)
    return layers.instances == instances[ordinal - 1].instance_id


def find_instances(
    layers: SegmentationMaps, classes: ClassList, attributes: InstanceAttributes, name: str
) -> list[Instance]:
    """Return the instances of the class or kind `name`. A kind is matched by attributes, since its class can vary."""

    def has_attributes(instance: Instance, expected: Mapping[str, str]) -> bool:
        return expected.items() <= attributes.get(instance.instance_id, {}).items()

    (label, required), instances = classes.resolve_name(name), layers.list_instances()
    if single := classes.single_kinds.get(normalize_class_name(name)):
        required = single[1]
    if required:
        return [instance for instance in instances if has_attributes(instance, required)]
    excluded = [classes.kinds[kind][1] for kind in classes.proxy_kinds]
    members = [instance for instance in instances if instance.label == label]
    # A rabbit that was painted as a dog matches "dog" only if the scene has no real one.
    return [member for member in members if not any(has_attributes(member, kind) for kind in excluded)] or members


def remove_selection(layers: SegmentationMaps, selection: Array) -> SegmentationMaps:
    """Fill `selection` from the surrounding stuff. If it has instances, only those are removed."""
    if (instance_mask := selection & (layers.instances > 0)).any():
        selection = instance_mask
    return layers.erase(selection).fill_unlabeled(selection, VERTICAL_FILL_COST if instance_mask.any() else 1)


def relabel_selection(layers: SegmentationMaps, classes: ClassList, selection: Array, label: int) -> SegmentationMaps:
    """Assign `label`. A thing class gets an instance per selected instance, or else per connected component."""
    instance_ids = layers.instances * selection
    if not classes[label].thing:
        return _assign_label(layers, selection, label, 0)
    if not instance_ids.any():
        instance_ids = SegmentationMaps.from_labels(np.where(selection, label, -1), classes).instances
    return _assign_label(layers, instance_ids > 0, label, instance_ids + layers.instances.max())


def resolve_added_name(classes: ClassList, name: str, box: Box, size: tuple[int, int]) -> tuple[int, Mapping[str, str]]:
    """In a compact `box`, "tree" is one tree. In a wide one it is the stuff class."""
    resolved, (rows, columns) = classes.resolve_name(name), box_to_region(box, size)
    single = classes.single_kinds.get(normalize_class_name(name))
    is_compact = columns.stop - columns.start <= min(MAX_SINGLE_ASPECT_RATIO * (rows.stop - rows.start), 0.75 * size[0])
    return (classes.get_label(single[0]), single[1]) if single and is_compact else resolved


def add_region(layers: SegmentationMaps, classes: ClassList, label: int, box: Box) -> SegmentationMaps:
    """Fill `box` with `label`: a thing in front of all instances, or stuff behind them."""
    selection = np.zeros(layers.labels.shape, bool)
    selection[box_to_region(box, layers.size)] = True
    if classes[label].thing:
        return _assign_label(layers, selection, label, layers.instances.max() + 1)
    return _assign_label(layers, selection & (layers.instances == 0), label, 0)


def move_selections(layers: SegmentationMaps, moves: Sequence[tuple[Array, Sequence[float]]]) -> SegmentationMaps:
    """Fit each selection's bounding box to its box, simultaneously. A box of only (left, top) keeps the size."""
    moved, patches = layers, []
    for target_mask, box in moves:
        selection = instance_mask if (instance_mask := target_mask & (layers.instances > 0)).any() else target_mask
        if np.shape(box) not in ((2,), (4,)):
            raise ScenewrightError(f"box must be (left, top) or (left, top, width, height), got {box!r}")
        [(rows, columns)] = ndimage.find_objects(selection.astype(int))
        extent = box[2:] or np.divide(selection[rows, columns].shape, selection.shape)[::-1]
        region = box_to_region((box[0], box[1], extent[0], extent[1]), layers.size)
        patch = SegmentationMaps(*(layer[rows, columns] for layer in layers.erase(~selection)))
        patches.append((region, patch.resize(*selection[region].shape[::-1])))
        moved = remove_selection(moved, selection)
    for region, patch in patches:
        visible = (patch.labels >= 0) & ((patch.instances > 0) | (moved.instances[region] == 0))
        for layer, values in zip(moved, patch, strict=True):
            np.copyto(layer[region], values, where=visible)
    return moved


def _assign_label(layers: SegmentationMaps, mask: Array, label: int, instance_ids: Array | int) -> SegmentationMaps:
    result = layers.erase(mask)
    result.labels[mask] = label
    np.copyto(result.instances, instance_ids, where=mask)
    return result


def box_to_region(box: Box, size: tuple[int, int]) -> Region:
    if np.shape(box) != (4,) or np.asarray(box).dtype.kind not in "iuf":
        raise ScenewrightError(f"box must be four numbers (left, top, width, height), got {box!r}")
    left, top, width, height = box
    is_inside = min(left, top) >= 0 and max(left + width, top + height) <= 1 + BOX_TOLERANCE
    if not is_inside or min(width, height) <= 0 or np.isnan(box).any():
        values = ", ".join(f"{side:.3g}" for side in box)
        raise ScenewrightError(f"box (left, top, width, height) must lie between 0 and 1, got {values}")
    x, y = min(round(left * size[0]), size[0] - 1), min(round(top * size[1]), size[1] - 1)
    return slice(y, max(y + 1, round((top + height) * size[1]))), slice(x, max(x + 1, round((left + width) * size[0])))
