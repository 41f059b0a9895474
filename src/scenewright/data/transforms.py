"""Resizing, cropping and augmentation of samples."""

import re

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from scenewright.data.dataset import Dataset, Sample
from scenewright.io.image_grid import PREVIEW_COUNT
from scenewright.networks.config import TokenModelConfig
from scenewright.scene.layers import Array, SegmentationMaps

CONTACT_WEIGHT = 12  # extra crop weight of a cell where two instances touch
MAX_ZOOM = 1.35
CLASS_CANDIDATE_COUNT = 24  # images, among whose classes one is chosen
EXPOSURE_JITTER, WHITE_BALANCE_JITTER = 0.08, 0.03  # the largest relative changes


def resize_to_grid(sample: Sample, architecture: TokenModelConfig) -> Sample:
    grid = architecture.find_nearest_grid(*sample.image.size)
    return sample.resize_and_center_crop(*architecture.get_image_size(grid))


def augment_sample(
    sample: Sample, architecture: TokenModelConfig, rng: np.random.Generator, scale: int = 1, force: bool = False
) -> Sample:
    """Return a random crop at `scale` times the nearest grid's size.

    Unless `force` is set, a sample of exactly that grid's size is returned unchanged: it may be aligned to the grid.
    """
    width, height = architecture.get_image_size(architecture.find_nearest_grid(*sample.image.size))
    if sample.image.size == (width, height) and not force:
        return sample
    return random_resized_crop(sample, (width * scale, height * scale), rng)


def sample_augmented(data: Dataset, architecture: TokenModelConfig, rng: np.random.Generator, force: bool) -> Sample:
    return augment_sample(data[int(rng.integers(len(data)))], architecture, rng, force=force)


def augment_photo(sample: Sample, size: tuple[int, int], rng: np.random.Generator) -> Sample:
    """Return a random crop of `size`, with a slightly changed exposure and white balance."""
    crop = random_resized_crop(sample, size, rng)
    gains = 1 + EXPOSURE_JITTER * rng.uniform(-1, 1) + WHITE_BALANCE_JITTER * rng.uniform(-1, 1, (3, 1))
    lookup_table = (gains * np.arange(256)).round().clip(0, 255).astype(int)
    return crop._replace(image=crop.image.point(lookup_table.ravel().tolist()))


def load_preview_samples(data: Dataset, architecture: TokenModelConfig) -> list[Sample]:
    return [resize_to_grid(data[index], architecture) for index in range(min(PREVIEW_COUNT, len(data)))]


def sample_index_by_class(data: Dataset, rng: np.random.Generator) -> tuple[int, int | None]:
    """Return an image's index and one of its labels, such that a rare label is nearly as likely as a common one."""
    candidates = rng.integers(len(data), size=CLASS_CANDIDATE_COUNT).tolist()
    indices = {label: index for index in candidates for label in data.get_metadata(index).labels}
    label = int(rng.choice(sorted(indices))) if indices else None
    return (candidates[0] if label is None else indices[label]), label


def sample_crop_corner(
    layers: SegmentationMaps,
    side: int,
    stride: int,
    on_instance: bool,
    rng: np.random.Generator,
    label: int | None = None,
) -> tuple[int, int]:
    """Return the top and left of a square crop on the token grid, near an instance or else near `label`."""
    limits = (np.array(layers.labels.shape) - side) // stride
    corner, center = rng.integers(limits + 1), None
    centers = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    if on_instance and (instance_ids := layers.instances[centers]).any():
        center = rng.choice(np.argwhere(instance_ids), p=_compute_crop_weights(instance_ids))
    elif label is not None and (is_match := layers.labels[centers] == label).any():
        center = rng.choice(np.argwhere(is_match))
    if center is not None:
        corner = (center - side // stride // 2 + rng.integers(-1, 2, 2)).clip(0, limits)
    return int(corner[0]) * stride, int(corner[1]) * stride


def _compute_crop_weights(instance_ids: Array) -> Array:
    """Return a probability for each instance cell. Small instances and contacts are the hardest to learn."""
    is_contact = (ndimage.maximum_filter(instance_ids, 3) > instance_ids)[instance_ids > 0]
    areas = np.bincount(instance_ids.ravel())[instance_ids[instance_ids > 0]]
    weights = (1 + CONTACT_WEIGHT * is_contact) / areas**0.75
    return np.asarray(weights / weights.sum())


def random_resized_crop(sample: Sample, size: tuple[int, int], rng: np.random.Generator) -> Sample:
    """Return a random crop of `size`, mirrored half the time unless a class, caption or attribute has a side."""
    scale = min(sample.image.width / size[0], sample.image.height / size[1]) / rng.uniform(1, MAX_ZOOM)
    width, height = (max(1, int(side * scale)) for side in size)
    left, top = rng.integers([sample.image.width - width + 1, sample.image.height - height + 1]).tolist()
    crop = sample.crop(left, top, width, height)
    image, layers = crop.image.resize(size, Image.Resampling.BICUBIC), crop.layers.resize(*size)
    has_sides = sample.has_sides or re.search(r"(?i)\b(left|right)\b", f"{sample.captions} {sample.attributes}")
    if rng.random() < 0.5 and not has_sides:
        image, layers = ImageOps.mirror(image), layers.mirror()
    return crop._replace(image=image, layers=layers)
