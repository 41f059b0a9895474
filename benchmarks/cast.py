"""Measures whether the storybook model draws each kind recognizably, and whether it fills a sketched box."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from scipy import ndimage

import scenewright
from scenewright import Scene
from scenewright.data.storybook.catalog import ASSETS, SpriteAttributes, list_poses
from scenewright.data.storybook.world import Storybook
from scenewright.evaluation.feature_extractors import DinoFeatureExtractor
from scenewright.io.image_grid import make_image_grid
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.instance_geometry import fit_extent
from scenewright.scene.layers import SegmentationMaps

CROP_SIZE = 128
BACKGROUND = (166, 214, 150)  # of the reference drawings, between the colors of grass and sky
BOX_SIZES = [(64, 128), (80, 112), (104, 104), (120, 84), (144, 72)]  # width and height, from 1:2 to 2:1
BOX_KIND_COUNT = 16
MIN_COLOR_DIFFERENCE = 45  # in 8-bit levels, between an object and the sand in its row

Row = tuple[str, str]


def _pad_to_square(image: Image.Image) -> Image.Image:
    return ImageOps.pad(image, (CROP_SIZE, CROP_SIZE), color=BACKGROUND)


def _render_references() -> list[Image.Image]:
    """Return each kind's default drawing, facing left."""
    renderer, images = Storybook(1).sprite_renderer, []
    for kind, asset in ASSETS.items():
        attributes = SpriteAttributes(kind, asset.color, skin="tan", pose=next(iter(list_poses(kind)), ""))
        sprite = renderer.render_sprite(attributes, fit_extent(CROP_SIZE, renderer.get_aspect_ratio(attributes))).image
        images.append(_pad_to_square(Image.alpha_composite(Image.new("RGBA", sprite.size, BACKGROUND), sprite)))
    return [image.convert("RGB") for image in images]


@torch.no_grad()
def _measure_recognition(model: MakeAScenePipeline) -> Iterator[Row]:
    crops: dict[str, list[Image.Image]] = {"the image": [], "the tokens alone": []}
    texts = [f"a {kind} in a meadow by day" for kind in ASSETS]
    for picture in model.generate_batch(texts, seeds=range(len(texts))):
        [instance] = picture.scene.layers.list_instances()
        blank = CanvasScene(SegmentationMaps.blank(*picture.image.size), {})
        unconditioned = model.decode_image(np.array(picture.tokens), blank)
        for images, image in zip(crops.values(), (picture.image, unconditioned), strict=True):
            crop = Image.fromarray(np.asarray(image)[instance.region])
            is_mirrored = picture.looks[instance.instance_id].get("facing") == "right"
            images.append(_pad_to_square(ImageOps.mirror(crop) if is_mirrored else crop))
    dino = DinoFeatureExtractor()

    def embed_images(images: list[Image.Image]) -> torch.Tensor:
        return F.normalize(torch.from_numpy(np.stack([dino(image) for image in images])))

    references = embed_images(_render_references())
    Path("out").mkdir(exist_ok=True)
    for index, (name, images) in enumerate(crops.items()):
        nearest = (embed_images(images) @ references.T).argmax(1).tolist()
        hit_count = sum(expected == actual for expected, actual in enumerate(nearest))
        make_image_grid([images[column::21] for column in range(21)]).save(f"out/cast-{index}.png")
        yield f"A named kind is recognized in {name}", f"{hit_count} of {len(ASSETS)}"


def _find_object_box(image: Image.Image) -> tuple[slice, slice]:
    pixels = np.asarray(image, int)
    differs = np.abs(pixels - np.median(pixels[:, :32], 1, keepdims=True)).max(-1) > MIN_COLOR_DIFFERENCE
    mask = ndimage.binary_opening(differs, np.ones((3, 3), bool))
    return next(iter(ndimage.find_objects(mask.astype(int))), np.s_[0:0, 0:0])


def _measure_box_iou(model: MakeAScenePipeline) -> Iterator[Row]:
    """The object's box is that of the pixels that differ from a background of sand."""
    kinds, ious = Random(0).sample(list(ASSETS), BOX_KIND_COUNT), {size: [] for size in BOX_SIZES}
    for seed, (kind, (width, height)) in enumerate(itertools.product(kinds, BOX_SIZES)):
        box = [0.5 - width / 512, 0.75 - height / 256, width / 256, height / 256]
        scene = Scene.from_spec({"size": "256", "regions": ["sand", {kind: box}]}, model.classes)
        drawn, sketched = np.zeros((256, 256), bool), np.zeros((256, 256), bool)
        drawn[_find_object_box(model.generate("by day", scene=scene, seed=seed).image)] = True
        sketched[192 - height : 192, 128 - width // 2 : 128 + width // 2] = True
        ious[width, height].append((drawn & sketched).sum() / (drawn | sketched).sum())
    by_size = ", ".join(f"{width}x{height} {np.mean(values):.2f}" for (width, height), values in ious.items())
    yield "IoU of an object's box with the sketched one", f"{np.mean([*ious.values()]):.2f}: {by_size}"


def benchmark_cast() -> Iterator[Row]:
    """The storybook model's cast"""
    warnings.simplefilter("ignore", scenewright.ScenewrightWarning)
    model = scenewright.load(device="cpu")
    yield from _measure_box_iou(model)
    yield from _measure_recognition(model)
