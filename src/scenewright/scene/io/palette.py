"""Export the class colors as a legend image, or as swatches for an image editor."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike, write_bytes
from scenewright.scene.classes import SceneClass

COLUMN_COUNT, COLUMN_WIDTH, ROW_HEIGHT, MARGIN = 6, 190, 50, 24
TEXT_COLOR, MUTED_COLOR = "#22222a", "#74747e"


def save_palette(classes: Sequence[SceneClass], path: PathLike) -> None:
    write_bytes(path, encode_palette(classes, path))


def encode_palette(classes: Sequence[SceneClass], path: PathLike) -> bytes:
    """By `path`'s suffix: a legend (.png), or swatches for GIMP, Krita and Inkscape (.gpl) or for Adobe (.ase)."""
    writers = {".png": _encode_legend, ".gpl": _encode_gpl, ".ase": _encode_ase}
    if (writer := writers.get(Path(path).suffix.lower())) is None:
        raise ScenewrightError(f"cannot write {path}: a palette's file name must end in {', '.join(writers)}")
    return writer(sorted(classes, key=lambda entry: (entry.thing, entry.name)))


def _encode_legend(classes: Sequence[SceneClass]) -> bytes:
    groups = {"Stuff": [c for c in classes if not c.thing], "Things": [c for c in classes if c.thing]}
    row_counts = {title: -(-len(entries) // COLUMN_COUNT) for title, entries in groups.items() if entries}
    height = 2 * MARGIN + ROW_HEIGHT * (sum(row_counts.values()) + 2 * len(row_counts))
    image = Image.new("RGB", (2 * MARGIN + COLUMN_COUNT * COLUMN_WIDTH, height), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    top = MARGIN
    for title, row_count in row_counts.items():
        draw.text((MARGIN, top), title, TEXT_COLOR, ImageFont.load_default(22))
        for index, entry in enumerate(groups[title]):
            x, y = MARGIN + index // row_count * COLUMN_WIDTH, top + (1 + index % row_count) * ROW_HEIGHT
            draw.rectangle((x, y, x + 44, y + 38), entry.rgb, MUTED_COLOR)
            draw.text((x + 54, y), entry.name, TEXT_COLOR, font)
            draw.text((x + 54, y + 19), entry.colour, MUTED_COLOR, font)
        top += (row_count + 2) * ROW_HEIGHT
    footnote = "Black and transparent are unpainted: the model fills them."
    draw.text((MARGIN, top - ROW_HEIGHT // 2), footnote, MUTED_COLOR, font)
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _encode_gpl(classes: Sequence[SceneClass]) -> bytes:
    lines = ["{:3} {:3} {:3}\t{}\n".format(*entry.rgb, " ".join(entry.name.split())) for entry in classes]
    return "".join(["GIMP Palette\nName: Scenewright\nColumns: 8\n#\n", *lines]).encode()


def _encode_ase(classes: Sequence[SceneClass]) -> bytes:
    """Adobe Swatch Exchange 1.0: big-endian blocks of type 1, each a UTF-16 name and a normal (2) RGB colour."""
    blocks = []
    for entry in classes:
        name = f"{entry.name}\0".encode("utf-16-be")
        body = struct.pack(f">H{len(name)}s4s3fH", len(name) // 2, name, b"RGB ", *(v / 255 for v in entry.rgb), 2)
        blocks.append(struct.pack(">HI", 1, len(body)) + body)
    return b"".join([struct.pack(">4sHHI", b"ASEF", 1, 0, len(blocks)), *blocks])
