"""Poses for assets that show only one: a quadruped's by warping it, and closed eyes for sleeping."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# The center and radius of an eye, as percentages of the asset's size. A frontal head has a mirrored second one.
PROFILE_EYES = {
    "dog": (23, 34, 5), "cat": (20.5, 38, 5), "horse": (19.5, 19, 3.5), "elephant": (20.5, 43.5, 5),
    "rabbit": (27, 43, 4), "pig": (24, 52, 5), "tiger": (20.5, 40.5, 4), "mouse": (22, 40, 4),
    "unicorn": (19.5, 19, 3.5),
}  # fmt: skip
FRONTAL_EYES = {
    "fox": (36, 54, 6), "wolf": (36, 52, 6), "bear": (36, 51, 6), "polar bear": (36, 51, 6), "panda": (34, 51, 5),
    "koala": (31, 52, 5), "raccoon": (35, 55, 5), "hamster": (36, 56, 6), "frog": (27, 27, 13), "piglet": (35, 44, 6),
    "robot": (37, 44, 8), "alien": (30, 50, 15), "monster": (37, 48, 9),
}  # fmt: skip
EYELID_COLOR, SLEEP_MARK_COLOR = (44, 32, 44), (110, 130, 240)
HIP_LEVEL = 0.66  # of the height; the legs are below it
# For each pose: the legs' relative length, how far their feet spread, and the clockwise rotation in degrees.
QUADRUPED_POSES = {
    "walking": (1, 0.16, 0),
    "running": (0.75, 0.5, -4),
    "jumping": (0.9, 0.4, 26),
    "sleeping": (0.22, 0.1, 0),
}
SITTING_SLOPE = 0.3  # by how much the rump is lowered, relative to the height


def close_eyes(image: Image.Image, kind: str) -> Image.Image:
    """Cover each eye with the color around it, and draw an eyelid."""
    eyes: list[tuple[float, float, float]] = [PROFILE_EYES[kind]] if kind in PROFILE_EYES else []
    if eye := FRONTAL_EYES.get(kind):
        eyes = [eye, (100 - eye[0], *eye[1:])]
    if kind == "lion":  # a frontal head on a body in profile
        eyes = [(26.5, 34, 4), (41, 34, 4)]
    closed, (rows, columns) = image.copy(), np.indices(image.size[::-1])
    for x, y, radius in np.array(eyes) * image.height / 100:
        distance = np.hypot(columns - x, rows - y)
        ring = np.asarray(image)[(distance > radius) & (distance < 1.3 * radius)]
        draw = ImageDraw.Draw(closed)
        draw.circle((x, y), radius, tuple(np.median(ring, 0).astype(int).tolist()))
        draw.arc([x - radius, y - radius, x + radius, y + radius / 2], 20, 160, EYELID_COLOR, image.height // 45)
    return closed


def draw_sleep_marks(image: Image.Image, left: float, bottom: float, side: float) -> None:
    """Draw two letters Z, which rise to the right."""
    for x, y, size in ((left, bottom, 0.7 * side), (left + side, bottom - 0.5 * side, side)):
        points = [(x, y - size), (x + size, y - size), (x, y), (x + size, y)]
        ImageDraw.Draw(image).line(points, SLEEP_MARK_COLOR, round(size / 4), "curve")


def pose_quadruped(image: Image.Image, pose: str) -> Image.Image:
    if pose == "standing":
        return image
    image = image.crop(image.getchannel("A").point([0] * 128 + [255] * 128).getbbox())
    rows, columns = np.meshgrid(
        np.arange(image.height), np.arange(-image.width // 2, image.width * 3 // 2), indexing="ij"
    )
    y, x = rows / image.height, columns / image.width  # of the result; below, they become those of the source
    leg_length, spread, angle = QUADRUPED_POSES.get(pose, (1, 0, 0))
    if pose == "sitting":  # lower the rump to the ground, which shortens the hind legs
        x = x * 1.2
        hip = HIP_LEVEL + SITTING_SLOPE * ((x - 0.25) / 0.5).clip(0, 1)
        y = np.where(y < hip, y - hip + HIP_LEVEL, HIP_LEVEL + (y - hip) / (1 - hip) * (1 - HIP_LEVEL))
    else:
        depth = (y - HIP_LEVEL).clip(0) / leg_length
        y, x = np.minimum(y, HIP_LEVEL) + depth, 0.5 + (x - 0.5) / (1 + spread * depth / (1 - HIP_LEVEL))
    coordinates = [y * image.height, x * image.width]
    channels = [
        ndimage.map_coordinates(np.asarray(band), coordinates, order=1) for band in image.convert("RGBa").split()
    ]
    posed = Image.merge("RGBa", [*map(Image.fromarray, channels)]).convert("RGBA")
    if pose == "sleeping":
        posed = posed.crop((0, -image.width // 4, posed.width, posed.height))
        draw_sleep_marks(posed, 0.85 * image.width, 0.25 * image.width, image.width / 7)
    return posed.rotate(-angle, Image.Resampling.BICUBIC, expand=True)
