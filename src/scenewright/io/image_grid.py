"""Image grids for training previews."""

from collections.abc import Sequence

from PIL import Image

PREVIEW_COUNT = 6


def make_image_grid(columns: Sequence[Sequence[Image.Image]]) -> Image.Image:
    width = max(image.width for column in columns for image in column) + 2
    height = max(image.height for column in columns for image in column) + 2
    grid = Image.new("RGB", (width * len(columns), height * max(map(len, columns))), "white")
    for x, column in enumerate(columns):
        for y, image in enumerate(column):
            grid.paste(image, (x * width + 1, y * height + 1))
    return grid
