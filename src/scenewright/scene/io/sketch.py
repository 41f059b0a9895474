"""Parse a sketch in the class colors, with any brush and file format.

A blend of two class colors can equal a third, so a pixel's own color is not reliable. Only *uniform regions*, connected
components with a flat interior, are trusted. Every other pixel takes the label of the nearest one, unless it lies in a
region that `small_regions` recovers. A large sketch is parsed from a subsample; see `subsampling`.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from scenewright.errors import ScenewrightError, warn
from scenewright.io.file_io import PathLike
from scenewright.io.image_io import convert_to_rgba, convert_to_srgb
from scenewright.scene.classes import IGNORE_LABEL, ClassList
from scenewright.scene.io.color_matching import (
    FLAT_TOLERANCE,
    MAX_COLOR_DISTANCE,
    MIN_FLAT_PIXELS,
    find_flat_pixels,
    match_palette,
)
from scenewright.scene.io.small_regions import compute_blend_distances, recover_small_regions
from scenewright.scene.io.subsampling import SubsampledSketch, merge_fragments
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, Region, SegmentationMaps, fill_from_nearest

# Color distances are Euclidean, in levels from 0 to 255.
PEAK_RADIUS = 5  # of the colors within 3 radii, most are within 1 in a uniform region, but a third in a gradient
MIN_REGION_FRACTION = 0.005  # of the image area; a smaller region of an unknown color joins its neighbor
MAX_BLEND_DISTANCE = 40  # from the line segment between two class colors
MIN_MATCHING_FRACTION = 0.25  # of the pixels near a class color; a photo has fewer, and no small regions to recover
SUBSAMPLE_SIDE = 256  # pixels along the longer side, for statistics that need only a sample
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


class _UnknownColor(NamedTuple):
    rgb: Array
    is_large: bool = True  # covers at least MIN_REGION_FRACTION of the image


def parse_sketch(image: Image.Image, classes: ClassList, path: PathLike, white_is_unlabeled: bool) -> SegmentationMaps:
    """Black and transparent pixels are unlabeled. With `white_is_unlabeled`, so is white that meets the top edge."""
    palette = np.array([*(entry.rgb for entry in classes.entries), BLACK], np.int32)  # IGNORE_LABEL indexes black
    pixels = _read_pixels(image, palette)
    sketch = SubsampledSketch(pixels, palette)
    if _is_gray(rgb := sketch.samples):
        _reject_id_map(image, pixels[..., :3], palette, path)
    if sketch.has_only_class_colors:
        labels = sketch.match_exact_labels()
    else:
        labels, distances = sketch.sample_matches, sketch.sample_distances
        trusted = _find_uniform_regions(rgb, labels, is_matching := distances <= MAX_COLOR_DISTANCE)
        labels = fill_from_nearest(labels, trusted)
        if is_matching.mean() >= MIN_MATCHING_FRACTION:
            recover_small_regions(rgb, labels, trusted, palette)
        if unknown := _find_unknown_color(rgb, labels, trusted, distances, palette):
            message = _format_unknown_color(unknown, palette, classes, path)
            if unknown.is_large:
                raise ScenewrightError(message)
            warn(message)
        labels = sketch.upsample_labels(labels)
    if white_is_unlabeled:
        _clear_white_canvas(labels, palette, classes, path)
    if sketch.stride == 1 or sketch.has_only_class_colors:
        return SegmentationMaps.from_labels(labels, classes)
    return merge_fragments(labels, classes, sketch.stride**2)


def _read_pixels(image: Image.Image, palette: Array) -> Array:
    """Return [H, W, 4] uint8: RGB, black where transparent, and a constant that pads a pixel to 32 bits.

    Some editors convert the pixels when they embed an ICC profile and others only tag them, so the interpretation that
    is closer to `palette` is used.
    """
    candidates = []
    for variant in (image, convert_to_srgb(image)) if "icc_profile" in image.info else (image,):
        if variant.mode == "RGB" and not variant.has_transparency_data:  # Pillow stores RGB with this padding
            packed = np.frombuffer(variant.tobytes("raw", "RGBX"), "<u4")
        else:
            packed = np.frombuffer(convert_to_rgba(variant).tobytes(), "<u4")
            packed = (packed & 0xFFFFFF) * (packed >= 128 << 24)  # alpha is the most significant byte
        candidates.append(packed.view(np.uint8).reshape(image.height, image.width, 4))
    if len(candidates) == 1:
        return candidates[0]
    return min(candidates, key=lambda pixels: match_palette(_subsample_pixels(pixels), palette)[1].mean())


def _subsample_pixels(array: Array) -> Array:
    step = -(-max(array.shape[:2]) // SUBSAMPLE_SIDE)
    return array[::step, ::step]


def _is_histogram_peak(rgb: Array, color: Array) -> bool:
    distances = np.linalg.norm(rgb.astype(np.float32) - color, axis=-1)
    return bool((distances <= PEAK_RADIUS).sum() >= 0.5 * (distances <= 3 * PEAK_RADIUS).sum())


def _find_uniform_regions(rgb: Array, labels: Array, near: Array) -> Array:
    """Return [H, W] bool: the components of `near` pixels with one label that have a flat interior."""
    flat = find_flat_pixels(rgb, FLAT_TOLERANCE)
    trusted = np.zeros(labels.shape, bool)
    candidates = np.where(near, labels + 2, 0)
    for value, region in enumerate(ndimage.find_objects(candidates), start=1):
        if region is None:
            continue
        components, _ = ndimage.label(candidates[region] == value, EIGHT_CONNECTIVITY)
        flat_counts = np.bincount(components[flat[region]], minlength=components.max() + 1)
        accepted = np.zeros(len(flat_counts), bool)
        for index, box in enumerate(ndimage.find_objects(components), start=1):
            if flat_counts[index] >= min(MIN_FLAT_PIXELS, labels.size):
                pixels = rgb[region][box][(components[box] == index) & flat[region][box]]
                color = np.median(pixels[:: 1 + len(pixels) // 1000], axis=0)
                accepted[index] = _is_histogram_peak(_crop_neighborhood(rgb, region, box, len(pixels)), color)
        trusted[region] |= accepted[components]
    return trusted


def _crop_neighborhood(rgb: Array, region: Region, box: Region, area: int) -> Array:
    """Return the pixels in and around `box`, which is relative to `region`, subsampled by the component's thickness."""
    thickness = area // max(side.stop - side.start for side in box)
    margin, step = 4 + 2 * thickness, 1 + thickness // 8
    rows, columns = (
        slice(max(0, outer.start + inner.start - margin), outer.start + inner.stop + margin, step)
        for outer, inner in zip(region, box, strict=True)
    )
    return rgb[rows, columns]


def _find_unknown_color(
    rgb: Array, labels: Array, trusted: Array, distances: Array, palette: Array
) -> _UnknownColor | None:
    """Return the color of a region that is neither a class color nor a blend of those present, or None."""
    sample, untrusted = _subsample_pixels(rgb), ~_subsample_pixels(trusted)
    if not untrusted.any():
        return None if trusted.any() else _UnknownColor(rgb[0, 0])
    class_colors = palette[np.unique(_subsample_pixels(labels)[~untrusted])].astype(np.float32)
    colors, inverse, counts = np.unique(sample[untrusted], axis=0, return_inverse=True, return_counts=True)
    if len(class_colors) == 0:
        return _UnknownColor(colors[counts.argmax()])
    unmatched = untrusted & (_subsample_pixels(distances) > MAX_COLOR_DISTANCE)
    for color in colors[np.argsort(-counts)[:8]]:
        close = unmatched & (np.linalg.norm(sample - color.astype(int), axis=-1) <= PEAK_RADIUS)
        if ndimage.binary_erosion(close).mean() > MIN_REGION_FRACTION / 2 and _is_histogram_peak(sample, color):
            return _UnknownColor(color)
    is_outlier = compute_blend_distances(colors.astype(np.float32), class_colors) > MAX_BLEND_DISTANCE
    unexplained = np.zeros(untrusted.shape, bool)
    unexplained[untrusted] = is_outlier[inverse]
    interior = ndimage.binary_erosion(unexplained, iterations=2)
    is_large = bool(interior.mean() > MIN_REGION_FRACTION)
    if not is_large and ndimage.binary_erosion(untrusted, iterations=4).mean() > 0.5:
        return _UnknownColor(colors[counts.argmax()])
    return (
        _UnknownColor(colors[np.bincount(inverse[interior[untrusted]]).argmax()], is_large) if interior.any() else None
    )


def _format_unknown_color(unknown: _UnknownColor, palette: Array, classes: ClassList, path: PathLike) -> str:
    distances = np.linalg.norm(palette[:-1] - unknown.rgb, axis=1)
    names = ", ".join(f"{classes[label].name} {classes[label].colour}" for label in distances.argsort()[:3])
    area = f"{path} has a {'large' if unknown.is_large else 'small'} area in #{bytes(unknown.rgb).hex()}"
    if distances.min() <= MAX_COLOR_DISTANCE:
        cause = "which is too blurred or noisy to match a class's colour"
        advice = "paint it with a hard brush, and save it as PNG"
    else:
        cause = "which is no class's colour"
        advice = "`scenewright scene palette` lists the colours, and `scenewright scene import` reads label maps"
    return f"{area}, {cause} (nearest: {names}); {advice if unknown.is_large else 'it takes the class around it'}"


def _is_gray(rgb: Array) -> bool:
    return np.array_equal(rgb[..., 0], rgb[..., 1]) and np.array_equal(rgb[..., 1], rgb[..., 2])


def _reject_id_map(image: Image.Image, rgb: Array, palette: Array, path: PathLike) -> None:
    """Raise for a grayscale map of class IDs, which cannot be decoded without its dataset's class list."""
    if image.format == "JPEG" or not _is_gray(rgb):
        return
    distances = match_palette(rgb, palette)[1]
    levels = np.flatnonzero(np.bincount(rgb[..., 0].ravel()))
    is_binary = image.mode in ("1", "L") and levels.tolist() == [0, 255]
    is_integer = image.mode.startswith("I")
    if is_binary or is_integer or (find_flat_pixels(rgb, 0) & (distances > 0)).mean() > MIN_REGION_FRACTION:
        values = np.unique(np.asarray(image)) if is_integer else levels
        raise ScenewrightError(
            f"{path} is a grey map of ids ({', '.join(map(str, values[:6]))}{', ...' * (len(values) > 6)}), which "
            "could follow several numberings; give its class list with `scenewright scene import --labels`"
        )


def _clear_white_canvas(labels: Array, palette: Array, classes: ClassList, path: PathLike) -> None:
    """Unlabel white that is connected to the top edge, in place. White is also COCO's color for snow."""
    is_white_label = (palette == WHITE).all(1)
    if is_white_label[labels[0]].any():
        is_white = is_white_label[labels]
        components, count = ndimage.label(is_white)
        labels[np.isin(np.arange(count + 1), components[0, is_white[0]])[components]] = IGNORE_LABEL
        other_white = labels[is_white & (labels != IGNORE_LABEL)]
        remainder = f", and other white as {classes[other_white[0]].name}" if other_white.size else ""
        warn(f"the white that meets the top edge of {path} was read as unpainted canvas{remainder}")
