"""A sprite: an RGBA image with its part labels."""

from typing import NamedTuple, Self

from PIL import Image, ImageOps

from scenewright.scene.classes import HUMAN_PARTS, MIRRORED_PARTS


class Sprite(NamedTuple):
    """An RGBA image, and its human-part and face-part label maps as mode L images of the same size."""

    image: Image.Image
    human: Image.Image
    face: Image.Image

    @classmethod
    def plain(cls, image: Image.Image) -> Self:
        return cls(image, Image.new("L", image.size), Image.new("L", image.size))

    @property
    def mask(self) -> Image.Image:
        return self.image.getchannel("A").point([0] * 128 + [255] * 128)

    def crop_to_content(self) -> Sprite:
        box = self.mask.getbbox()
        return Sprite(*(layer.crop(box) for layer in self))

    def resize(self, size: tuple[int, int]) -> Sprite:
        methods = (Image.Resampling.BICUBIC, Image.Resampling.NEAREST, Image.Resampling.NEAREST)
        return Sprite(*(layer.resize(size, method) for layer, method in zip(self, methods, strict=True)))

    def mirror(self) -> Sprite:
        image, human, face = map(ImageOps.mirror, self)
        return Sprite(image, human.point(MIRRORED_PARTS + [0] * (256 - len(HUMAN_PARTS))), face)
