"""Editing: compare two scenes, resample the tokens that differ, and blend their pixels into the image."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageChops
from scipy import ndimage

from scenewright.errors import ScenewrightError
from scenewright.models.extraction import check_domain
from scenewright.models.inpainting import build_blend_mask, downsample_mask, feather_inward, upsample_mask
from scenewright.models.letterbox import Letterbox
from scenewright.models.output import Picture
from scenewright.models.request import GenerationOutput, GenerationRequest
from scenewright.models.validation import Size
from scenewright.networks.config import GridShape
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array
from scenewright.scene.operations import read_mask
from scenewright.scene.scene import Scene

if TYPE_CHECKING:
    from scenewright.models.base import ScenePipeline

MAX_LOG_ASPECT_ERROR = 0.02  # between an edited image and its new scene
MIN_TOKEN_AGREEMENT = 0.1  # between stored and re-encoded tokens, for the stored ones to count as this model's


def edit_picture(
    model: ScenePipeline,
    picture: Picture,
    request: GenerationRequest,
    scene: Scene,
    mask: Image.Image | None,
    is_global: bool,
) -> Picture:
    """Regenerate what `scene` changes and what `mask` covers or, if `is_global`, all of `picture`."""
    letterbox, grid = request.letterbox, request.grid
    _check_aspect_ratio(scene.size, picture.image.size)
    old_layers = letterbox.fit_layers(picture.scene.remap_classes(model.classes).layers)
    old = CanvasScene(old_layers, model.filter_attributes(picture.looks))
    old_tokens, is_imported = _get_image_tokens(model, picture, letterbox)
    new = model.preprocess_scene(scene, letterbox)
    new = new._replace(layers=model.complete_backgrounds([request._replace(sketch=new)])[0])
    pixel_mask = np.zeros(new.layers.labels.shape, bool)
    if mask:
        pixel_mask = letterbox.fit_mask(read_mask(mask, letterbox.content_size))
    old, new = model.transfer_attributes(request, old, new, pixel_mask, keep_all=not is_global)

    token_mask = model.compute_edit_mask(grid, old, new)
    if is_imported:  # its pixels do not follow the conditioning, so a side effect on that is no reason to resample
        token_mask &= _find_edit_area(model, grid, old, new)
    token_mask |= downsample_mask(pixel_mask, grid) | is_global
    if not token_mask.any():
        return replace(picture, scene=letterbox.crop_scene(new.layers, model.classes, scene), looks=new.attributes)

    tokens, token_mask = model.inpaint_tokens(request, new, old_tokens, token_mask)
    output = GenerationOutput(new, tokens, model.decode_image(tokens, new, letterbox.scale))
    edited = model.build_picture(request, scene, output)
    alpha = letterbox.crop_image(build_blend_mask(token_mask, model.architecture.image_tokenizer.backbone.stride))
    if is_imported and not is_global and model.follows_outlines:
        area = Image.fromarray(_find_edited_pixels(model, grid, old, new, pixel_mask))
        area = letterbox.crop_image(area.convert("L"), Image.Resampling.NEAREST)
        alpha = ImageChops.darker(alpha, feather_inward(area, letterbox.scale))
    return replace(edited, image=Image.composite(edited.image, picture.image.convert("RGB"), alpha))


def _get_image_tokens(model: ScenePipeline, picture: Picture, letterbox: Letterbox) -> tuple[Array, bool]:
    """Return the tokens, and whether the image may be imported, as any without a prompt may be.

    Prefer the stored tokens. Two models may share a name, so they must agree with the pixels.
    """
    encoded = model.encode_image(letterbox.fit_image(picture.image))
    if [len(row) for row in picture.tokens] == [letterbox.grid[1]] * letterbox.grid[0]:
        stored = np.array(picture.tokens)
        is_valid = 0 <= stored.min() <= stored.max() < model.architecture.image_tokenizer.quantizer.size
        if is_valid and (stored == encoded).mean() > MIN_TOKEN_AGREEMENT:
            return stored, not picture.text
    check_domain(model, picture.image, encoded, picture.scene.remap_classes(model.classes), letterbox)
    return encoded, True


def _find_edit_area(model: ScenePipeline, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
    """Return the [h, w] tokens of the relabeled pixels, with a margin, and of the edited instances."""
    area = ndimage.binary_dilation(downsample_mask(old.layers.labels != new.layers.labels, grid), EIGHT_CONNECTIVITY)
    if (is_edited := _find_edited_instances(old, new)).any():
        area |= model.compute_edit_mask(grid, new, new._replace(layers=new.layers.erase(is_edited)))
    return np.asarray(area)


def _find_edited_pixels(
    model: ScenePipeline, grid: GridShape, old: CanvasScene, new: CanvasScene, mask: Array
) -> Array:
    """Return the [H, W] relabeled pixels. An instance and the user's `mask` get a margin, since they are imprecise."""
    is_relabeled = old.layers.labels != new.layers.labels
    is_imprecise = mask | (is_relabeled & (old.layers.instances > 0)) | _find_edited_instances(old, new)
    tokens = ndimage.binary_dilation(downsample_mask(is_imprecise, grid), EIGHT_CONNECTIVITY)
    return np.asarray(is_relabeled | upsample_mask(tokens, model.architecture.image_tokenizer.backbone.stride))


def _find_edited_instances(old: CanvasScene, new: CanvasScene) -> Array:
    """Return the [H, W] mask of the instances of `new` that were added, moved, resized or given other attributes.

    An instance that another one merely occludes is not among them.
    """
    is_edited = np.zeros(new.layers.labels.shape, bool)
    for instance_id, label, region, mask in new.layers.list_instances():
        old_id = int(np.bincount(old.layers.instances[region][mask]).argmax())
        has_grown = (old.layers.labels[region][mask] != label).any()
        has_shrunk = not new.layers.instances[old.layers.instances == old_id].all()
        if has_grown or has_shrunk or old.attributes.get(old_id, {}) != new.attributes.get(instance_id, {}):
            is_edited[region] |= mask
    return is_edited


def _check_aspect_ratio(scene_size: Size, image_size: Size) -> None:
    if abs(math.log(scene_size[0] / scene_size[1] * image_size[1] / image_size[0])) > MAX_LOG_ASPECT_ERROR:
        sizes = [f"{width}x{height}" for width, height in (scene_size, image_size)]
        raise ScenewrightError(f"the scene is {sizes[0]}, which is not the aspect ratio of the {sizes[1]} image")
