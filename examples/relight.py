"""Writes night, fog, autumn and sunny versions of daylight photos, as extra training data for the landscape model.

    python examples/relight.py "photos/train-{0..2}.tar" names.txt relit.tar

Few real photos show a field, a beach or a river at night or in fog. A model that never sees one keeps that class in its
daylight colors, whatever the prompt says.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from webdataset import TarWriter

from scenewright.data.dataset import Dataset
from scenewright.data.folder import Folder
from scenewright.data.mask_snapping import snap_mask
from scenewright.data.transforms import sample_index_by_class
from scenewright.scene.layers import Array

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
SUNSHINE_PATTERN = re.compile(r"\b(sunny|sunshine|blue sky)\b")
DAYLIGHT_PATTERN = re.compile(rf"{SUNSHINE_PATTERN.pattern}|\b(by day|daylight|noon|overcast|cloudy day|gr[ae]y sky)\b")
# A caption with one of these words would contradict the new light.
LIGHT_OR_COLOR_PATTERN = re.compile(
    r"\b(day|daylight|noon|afternoon|morning|sun\w*|sky|clouds|summer|spring|winter|autumn|fall|hazy|misty"
    r"|blue|turquoise|green|golden|yellow|orange|red|pink|purple|white)\b"
)
MIN_VEGETATION_FRACTION = 0.15  # of the image, for autumn
VOID_MASK_VALUE = 255  # for the label -1

Masks = dict[str, Array]  # [H, W, 1] weights from 0 to 1, by class name
Transform = Callable[[Array, Masks, np.random.Generator], Array]


def desaturate_pixels(pixels: Array, fraction: float) -> Array:
    return pixels + fraction * ((pixels @ LUMA_WEIGHTS)[..., None] - pixels)


def apply_night(pixels: Array, masks: Masks, rng: np.random.Generator) -> Array:
    """Darken the sky and the ground to their own mean luma, since a daylight sky is far brighter than the ground."""
    contrasted = desaturate_pixels(pixels, rng.uniform(0.45, 0.75)) ** 1.4
    contrasted *= rng.uniform((0.65, 0.9, 1.1), (0.9, 1, 1.45))
    regions = (masks["sky"], rng.uniform(0.14, 0.28)), (1 - masks["sky"], rng.uniform(0.14, 0.24))
    luma = (contrasted @ LUMA_WEIGHTS)[..., None]
    gains = [mask * min(0.8, target / np.average(luma, weights=mask + 1e-6)) for mask, target in regions]
    return contrasted * sum(gains)


def apply_fog(pixels: Array, masks: Masks, rng: np.random.Generator) -> Array:
    """Blend towards gray with distance, which is approximated by the height in the image."""
    rows = np.linspace(0, 1, len(pixels))[:, None, None]
    near, far = rng.uniform(0.75, 0.95), rng.uniform(0.1, 0.35)
    transmission = (far + (near - far) * rows) * (1 - 0.7 * masks["sky"])
    fog_color = rng.uniform(0.62, 0.85) * rng.uniform((0.95, 0.99, 0.99), (1.01, 1.01, 1.06))
    return transmission * desaturate_pixels(pixels, rng.uniform(0.35, 0.6)) + (1 - transmission) * fog_color


def apply_autumn(pixels: Array, masks: Masks, rng: np.random.Generator) -> Array:
    """Replace green with patches from rust to gold, at about the same luma."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    greenness = np.minimum(green - blue + 0.02, green - 0.85 * red) / (green + 0.05)
    noise = ndimage.gaussian_filter(rng.normal(size=red.shape), 10)[..., None]
    goldness = (rng.uniform(0.3, 0.7) + 0.25 * noise / noise.std() + 0.3 * masks["grass"]).clip(0, 1)
    colors = (1 - goldness) * (1.75, 0.8, 0.4) + goldness * (1.35, 1.02, 0.45)
    weights = (8 * greenness[..., None]).clip(0, 1) * (1 - masks["sky"] - masks["sea"])
    return pixels + weights * (colors * (pixels @ LUMA_WEIGHTS)[..., None] - pixels)


def apply_sunshine(pixels: Array, masks: Masks, rng: np.random.Generator) -> Array:
    """Raise the midtones of a dark photo. Without these samples, night and fog also dull the model's daylight."""
    gamma = np.log(rng.uniform(0.48, 0.58)) / np.log((pixels @ LUMA_WEIGHTS).mean())
    return desaturate_pixels(pixels ** np.clip(gamma, 0.6, 1), -0.15)


CONDITIONS: tuple[tuple[Transform, tuple[str, ...]], ...] = (
    (apply_night, ("at night", "at night", "at midnight", "on a dark night", "under the night sky")),
    (apply_fog, ("in the fog", "in the fog", "in the mist", "on a foggy morning", "on a misty day")),
    (apply_autumn, ("in autumn", "in autumn", "in the fall")),
    (apply_sunshine, ("on a sunny day", "on a sunny day", "in bright sunshine", "at noon", "by day", "in daylight")),
)


def write_relit_shard(data: Dataset, class_names: list[str], path: str, count: int) -> None:
    """Write `count` samples, with the classes and the conditions balanced. A mask holds indices of `class_names`."""
    rng, mask_values = np.random.default_rng(0), np.full(len(data.classes) + 1, VOID_MASK_VALUE, np.uint8)
    mask_values[[*map(data.classes.get_label, class_names)]] = range(len(class_names))
    with TarWriter(path) as writer:
        written_count = 0
        while written_count < count:
            index, _ = sample_index_by_class(data, rng)
            captions = data.get_metadata(index).captions
            subjects = [caption for caption in captions if not LIGHT_OR_COLOR_PATTERN.search(caption)]
            transform, phrases = CONDITIONS[written_count % len(CONDITIONS)]
            source_pattern = SUNSHINE_PATTERN if transform is apply_sunshine else DAYLIGHT_PATTERN
            if not (subjects and any(map(source_pattern.search, captions))):
                continue
            sample = data[index]
            labels = snap_mask(sample.layers.labels, sample.image)
            masks = {
                name: ndimage.gaussian_filter(1.0 * (labels == data.classes.get_label(name)), 2)[..., None]
                for name in ("sky", "sea", "grass", "tree")
            }
            if transform is apply_autumn and (masks["grass"] + masks["tree"]).mean() < MIN_VEGETATION_FRACTION:
                continue
            pixels = transform(np.asarray(sample.image) / 255, masks, rng)
            fields = {
                "png": Image.fromarray((255 * pixels.clip(0, 1)).round().astype(np.uint8)),
                "mask.png": Image.fromarray(mask_values[sample.layers.labels]),
                "txt": "\n".join(f"{subject} {rng.choice(phrases)}" for subject in subjects),
            }
            writer.write({"__key__": f"relit{written_count:06}", **fields})
            written_count += 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "classes", "output"):
        parser.add_argument(name)
    parser.add_argument("--count", type=int, default=1600)
    arguments = parser.parse_args()
    dataset = Folder(arguments.data, classes=arguments.classes)
    names = Path(arguments.classes).read_text("utf-8").splitlines()
    write_relit_shard(dataset, names, arguments.output, arguments.count)
