"""Renders an instance's sprite from its attributes: selects the artwork, recolors, poses and mirrors it."""

from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from scenewright.data.storybook.animal_poses import close_eyes, pose_quadruped
from scenewright.data.storybook.artwork import prepare_artwork, recolor
from scenewright.data.storybook.catalog import SpriteAttributes, get_asset_spec
from scenewright.data.storybook.custom_characters import CustomCharacters
from scenewright.data.storybook.figure_rendering import FigureTemplate, draw_figure
from scenewright.data.storybook.sprites import Sprite
from scenewright.scene.instance_geometry import encode_shape_mask

SPRITE_CACHE_SIZE = 16  # a sample's sprites are rendered for its image and again for its maps
SHADOW_HEIGHT = 0.09  # relative to the instance's height


class SpriteRenderer:
    def __init__(self, assets: dict[str, Image.Image], custom_characters: CustomCharacters) -> None:
        self._artwork, self.custom_characters = prepare_artwork(assets), custom_characters
        self._get_template, self._get_mask = cache(self._draw_template), cache(self._encode_mask)
        self.render_sprite = lru_cache(SPRITE_CACHE_SIZE)(self._render_sprite)

    def get_aspect_ratio(self, attributes: SpriteAttributes) -> float:
        width, height = self._get_template(_select_shape_attributes(attributes)).image.size
        return width / height

    def render_mask(self, attributes: SpriteAttributes) -> bytes:
        """Return the encoded shape mask."""
        return self._get_mask(_select_shape_attributes(attributes)._replace(facing=attributes.facing))

    def _encode_mask(self, attributes: SpriteAttributes) -> bytes:
        mask = np.asarray(self._get_template(attributes._replace(facing="")).image.getchannel("A")) >= 128
        return encode_shape_mask(mask[:, ::-1] if attributes.facing == "right" else mask)

    def _render_sprite(self, attributes: SpriteAttributes, size: tuple[int, int]) -> Sprite:
        """Stretch the drawing to `size` (width, height)."""
        color = attributes.colour if get_asset_spec(attributes.kind).hues else ""
        template = self._get_template(_select_shape_attributes(attributes)._replace(colour=color))
        sprite = (
            template.render_sprite(attributes, size) if isinstance(template, FigureTemplate) else template.resize(size)
        )
        return sprite.mirror() if attributes.facing == "right" else sprite

    def _draw_template(self, attributes: SpriteAttributes) -> Sprite | FigureTemplate:
        """Return the drawing at its full size, facing left and without a margin."""
        kind, pose, asset = attributes.kind, attributes.pose, get_asset_spec(attributes.kind)
        if kind in self.custom_characters:
            return Sprite.plain(self.custom_characters[kind][pose]).crop_to_content()
        image = self._artwork.get(kind)
        if image and asset.hues and attributes.colour not in ("", asset.color):
            image = recolor(image, asset.hues, attributes.colour)
        if image and pose == "sleeping":
            image = close_eyes(image, kind)
        if image is None or asset.style == "figure":
            return draw_figure(attributes, image)
        return Sprite.plain(pose_quadruped(image, pose) if pose else image).crop_to_content()


def _select_shape_attributes(attributes: SpriteAttributes) -> SpriteAttributes:
    return SpriteAttributes(attributes.kind, hairstyle=attributes.hairstyle, pose=attributes.pose, mood=attributes.mood)


def render_shadow(width: int, height: int) -> Image.Image:
    """Return the alpha mask of the shadow under an instance of this size."""
    patch = Image.new("L", (width, max(3, round(SHADOW_HEIGHT * height))))
    ImageDraw.Draw(patch).ellipse([0.06 * width, 1, 0.94 * width, patch.height - 2], 70)
    return patch.filter(ImageFilter.BoxBlur(height / 80))
