"""Renders upright figures, people and animals, with their ground-truth human-part and face-part labels."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageChops, ImageDraw, ImageFilter

from scenewright.data.storybook.animal_poses import draw_sleep_marks
from scenewright.data.storybook.catalog import COLORS, HAIRS, SKINS, SpriteAttributes
from scenewright.data.storybook.costumes import COSTUMES, Color, Costume
from scenewright.data.storybook.sprites import Sprite
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS

UNIT = 3  # pixels; a standing figure is 100 units tall
MARGIN = 30  # units around that, for hats
CANVAS_SIZE = UNIT * (100 + 2 * MARGIN)
NECK = (50, 42)  # the fixed point when the head is scaled
ANIMAL_HEAD_BOX = (17, -12, 81, 52)


class _Fill(NamedTuple):
    """`weights` (0 to 255) mix the person's skin, hair and clothing colors; `fixed` is added to the result."""

    weights: Color = (0, 0, 0)
    fixed: Color = (0, 0, 0)


SKIN, NOSE, HAIR, BROWS = _Fill((255, 0, 0)), _Fill((205, 0, 0)), _Fill((0, 255, 0)), _Fill((0, 170, 0))
CLOTH = _Fill((0, 0, 255))
DARK, LIPS, TEETH = _Fill(fixed=(44, 32, 44)), _Fill(fixed=(196, 72, 80)), _Fill(fixed=(255, 250, 245))
TROUSERS, SHOES = _Fill(fixed=(58, 66, 104)), _Fill(fixed=(88, 54, 44))

CHORD_ANGLES = {"smile": (0, 180), "frown": (180, 360)}


class _Skeleton(NamedTuple):
    """The three joints of each limb, first that on the image's left. `angle` rotates counterclockwise, in degrees."""

    arms: tuple[list[int], list[int]]
    legs: tuple[list[int], list[int]]
    angle: float = 0


ARMS_DOWN = [39, 48, 32, 58, 30, 68], [61, 48, 68, 58, 70, 68]
ARMS_UP = [39, 48, 28, 49, 22, 37], [61, 48, 72, 49, 78, 37]
LEGS_STRAIGHT = [44, 70, 44, 81, 44, 92], [56, 70, 56, 81, 56, 92]
SKELETONS = {
    "standing": _Skeleton(ARMS_DOWN, LEGS_STRAIGHT),
    "waving": _Skeleton((ARMS_UP[0], ARMS_DOWN[1]), LEGS_STRAIGHT),
    "cheering": _Skeleton(ARMS_UP, LEGS_STRAIGHT),
    "walking": _Skeleton(
        ([39, 48, 32, 58, 24, 63], [61, 48, 69, 57, 73, 66]), ([45, 70, 39, 81, 35, 92], [55, 70, 59, 82, 67, 91])
    ),
    "running": _Skeleton(
        ([39, 48, 29, 57, 20, 49], [61, 48, 74, 53, 74, 65]), ([45, 70, 31, 77, 30, 90], [55, 70, 62, 85, 77, 85]), 10
    ),
    "jumping": _Skeleton(
        ([39, 48, 27, 43, 17, 33], [61, 48, 73, 43, 83, 33]), ([44, 70, 29, 78, 36, 89], [56, 70, 71, 78, 66, 89])
    ),
    "sitting": _Skeleton(
        ([39, 48, 33, 58, 27, 64], [61, 48, 66, 58, 60, 67]), ([46, 72, 31, 73, 20, 76], [56, 75, 41, 80, 29, 81])
    ),
    "sleeping": _Skeleton(([39, 48, 36, 58, 44, 63], [61, 48, 64, 58, 56, 63]), LEGS_STRAIGHT, 90),
}


class FigureTemplate(NamedTuple):
    """A figure without its colors. `weights` has the shares of skin, hair and clothes, which `image` lacks."""

    image: Image.Image
    human: Image.Image
    face: Image.Image
    weights: Image.Image

    def render_sprite(self, attributes: SpriteAttributes, size: tuple[int, int]) -> Sprite:
        costume, sprite = COSTUMES[attributes.kind], Sprite(*self[:3]).resize(size)
        colors = (
            costume.fur or SKINS[attributes.skin],
            HAIRS[attributes.hair or costume.hair],
            COLORS[attributes.colour],
        )
        matrix = tuple(value / 255 for row in zip(*colors, strict=True) for value in (*row, 0))
        colored = self.weights.resize(size, Image.Resampling.BICUBIC).convert("RGB").convert("RGB", matrix)
        image = ImageChops.add(colored, sprite.image.convert("RGB"))
        image.putalpha(sprite.image.getchannel("A"))
        return Sprite.plain(image) if costume.fur else sprite._replace(image=image)


class FigureCanvas:
    """Draws each primitive into the image, the color weights and the label maps."""

    def __init__(self) -> None:
        self.layers = FigureTemplate(*(Image.new(mode, (CANVAS_SIZE,) * 2) for mode in ("RGBA", "L", "L", "RGBA")))
        self.scale = 1.0  # around NECK

    def to_pixels(self, points: Sequence[float]) -> list[float]:
        return [UNIT * (MARGIN + NECK[i % 2] + self.scale * (value - NECK[i % 2])) for i, value in enumerate(points)]

    def draw_part(self, shape: str, points: Sequence[float], fill: _Fill, part: str, width: float = 0) -> None:
        xy, radius = self.to_pixels(points), width * UNIT * self.scale / 2
        mask = Image.new("L", (CANVAS_SIZE, CANVAS_SIZE))
        draw = ImageDraw.Draw(mask)
        if shape == "limb":
            draw.line(xy, fill=255, width=round(2 * radius))
            for joint in zip(xy[::2], xy[1::2], strict=True):
                draw.circle(joint, radius, fill=255)
        elif shape == "ring":
            draw.ellipse(xy, outline=255, width=round(2 * radius))
        elif shape in CHORD_ANGLES:
            draw.chord(xy, *CHORD_ANGLES[shape], fill=255)
        else:
            getattr(draw, shape)(xy, fill=255)
        box = mask.getbbox()
        mask = mask.crop(box)
        if part in FACE_PARTS:
            shade = mask
            self.layers.face.paste(FACE_PARTS.index(part) + 1, box, mask)
        else:  # darken the rim, to match the soft shading of the other sprites
            shade = mask.crop((-1, -1, mask.width + 1, mask.height + 1)).filter(ImageFilter.BoxBlur(3.3 * UNIT))
            shade = shade.crop((1, 1, mask.width + 1, mask.height + 1)).point(lambda level: 168 + 0.34 * level)
            self.layers.human.paste(HUMAN_PARTS.index(part), box, mask)
        for target, color in ((self.layers.weights, fill.weights), (self.layers.image, fill.fixed)):
            target.paste(ImageChops.multiply(Image.new("RGB", mask.size, color), shade.convert("RGB")), box, mask)

    def paste_image(self, image: Image.Image, box: Sequence[float]) -> None:
        left, top, right, bottom = map(round, self.to_pixels(box))
        image = image.resize((right - left, bottom - top), Image.Resampling.LANCZOS)
        self.layers.image.alpha_composite(image, (left, top))
        self.layers.weights.paste("black", (left, top), image)


def draw_figure(attributes: SpriteAttributes, head: Image.Image | None) -> FigureTemplate:
    """Draw a frontal view that looks slightly left. The figure's left side is on the image's right."""
    canvas, costume, skeleton = FigureCanvas(), COSTUMES[attributes.kind], SKELETONS[attributes.pose]
    hairstyle = attributes.hairstyle or costume.hairstyle
    if hairstyle == "long":
        canvas.draw_part("limb", [50, 20, 50, 32], HAIR, "hair", 40)
    _draw_body(canvas, costume, skeleton)
    canvas.scale = costume.head_scale
    if head:
        canvas.paste_image(head, ANIMAL_HEAD_BOX)
    else:
        _draw_head(canvas, hairstyle, "asleep" if attributes.pose == "sleeping" else attributes.mood or "happy")
    for shape, points, color, part, width in costume.accessories:
        canvas.scale = costume.head_scale if part in ("hat", "hair") else 1
        canvas.draw_part(shape, points, _Fill(fixed=color) if color else CLOTH, part, width)
    layers = [
        x.rotate(skeleton.angle, Image.Resampling.BILINEAR if x.mode == "RGBA" else Image.Resampling.NEAREST)
        for x in canvas.layers
    ]
    if attributes.pose == "sleeping":
        draw_sleep_marks(layers[0], UNIT * (MARGIN + 54), UNIT * (MARGIN + 27), 11 * UNIT)
    box = Sprite(*layers[:3]).mask.getbbox()
    return FigureTemplate(*(layer.crop(box) for layer in layers))


def _draw_body(canvas: FigureCanvas, costume: Costume, skeleton: _Skeleton) -> None:
    draw, suit = canvas.draw_part, costume.limbs and _Fill(fixed=costume.limbs)
    if costume.tail and skeleton is not SKELETONS["sleeping"]:
        draw("limb", [58, 68, 74, 74, 82, 64], SKIN, "pants", costume.tail)
    for side, leg in zip(("right", "left"), skeleton.legs, strict=True):
        if costume.has_dress or costume.fur or (not costume.hairstyle and not suit):
            draw("limb", leg, SKIN, f"{side} leg", 7 if costume.has_dress else 11)
        else:
            draw("limb", leg, suit or TROUSERS, "pants", 11)
        x, y = leg[-2:]
        foot = [x - 3, y - 5, x - 2, y] if skeleton is SKELETONS["sitting"] else [x - 4, y + 4, x, y + 4]
        draw("limb", foot, SKIN if costume.fur else SHOES, f"{side} shoe", 8)
    garment = "dress" if costume.has_dress else "upper clothes"
    body = [41, 43, 59, 43, 69, 81, 31, 81] if costume.has_dress else [39, 43, 61, 43, 63, 72, 37, 72]
    draw(*(("ellipse", [33, 38, 67, 78]) if costume.fur else ("polygon", body)), CLOTH, garment)
    for side, arm in zip(("right", "left"), skeleton.arms, strict=True):
        draw("limb", arm, suit or SKIN, f"{side} arm", 9 if costume.fur else 7)
    draw("limb", [35, 50, 42, 46, 58, 46, 65, 50], CLOTH, garment, 10)


def _draw_head(canvas: FigureCanvas, hairstyle: str, mood: str) -> None:
    draw = canvas.draw_part
    tufts = {"bunches": [(29, 19), (71, 19)], "bun": [(67, 7)], "curly": [(34, 16), (39, 7), (61, 7), (66, 16)]}
    for x, y in tufts.get(hairstyle, []):
        draw("ellipse", [x - 7, y - 7, x + 7, y + 8], HAIR, "hair")
    if hairstyle:
        draw("ellipse", [31, 0, 69, 34], HAIR, "hair")
    draw("ellipse", [32.5, 8, 66, 42], SKIN, "face")
    if hairstyle:
        draw("ellipse", [36, 2, 64, 15], HAIR, "hair")
    if hairstyle == "beard":
        draw("smile", [33, 16, 65, 45], HAIR, "hair")
    for x, inwards in ((41, 1), (55, -1)):
        tilt, height = inwards * (mood == "sad"), 17.5 if mood == "surprised" else 18.5
        draw("limb", [x - 2.5, height + tilt, x + 2.5, height - tilt], BROWS, "eyebrows", 1.5)
        if mood == "asleep":
            draw("limb", [x - 3, 24, x, 25.5, x + 3, 24], DARK, "eyes", 1.6)
        else:
            draw("ellipse", [x - 2.3, 21, x + 2.3, 27], DARK, "eyes")
    draw("ellipse", [46, 26.5, 50, 30], NOSE, "nose")
    if mood == "asleep":
        draw("limb", [45, 34, 51, 34], LIPS, "outer mouth", 2)
    elif mood == "happy":
        draw("smile", [41.5, 26.5, 54.5, 38.5], LIPS, "outer mouth")
        draw("smile", [43.5, 30.5, 52.5, 36.5], TEETH, "inner mouth")
    elif mood == "sad":
        draw("frown", [42.5, 32.5, 53.5, 41.5], LIPS, "outer mouth")
        draw("frown", [44.5, 34.5, 51.5, 38.5], DARK, "inner mouth")
    else:
        draw("ellipse", [44, 31, 52, 39.5], LIPS, "outer mouth")
        draw("ellipse", [45.5, 32.5, 50.5, 38], DARK, "inner mouth")
