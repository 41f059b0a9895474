import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightError
from scenewright.io.file_io import reserve_path, write_atomically, write_bytes
from scenewright.io.image_io import flatten_alpha, read_image


def test_failed_write_keeps_the_old_file_and_removes_the_temporary_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ScenewrightError, match="no space"), write_atomically(tmp_path / "a") as partial:
        partial.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_overwrite_keeps_permissions_and_symlinks(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    write_bytes(tmp_path / "link", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_reserve_path_is_exclusive_and_removes_an_unused_file(tmp_path):
    with reserve_path(tmp_path / "a") as first, reserve_path(tmp_path / "a") as second:
        assert (first, second) == (True, False)
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("side", [7000, 100_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    content = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ScenewrightError, match="too large"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.gif"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.9])
def test_truncated_image_is_rejected(tmp_path, name, fraction):
    Image.effect_noise((64, 64), 50).save(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(ScenewrightError, match=name):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("RGBA", (1, 1), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.fromarray(np.full((1, 1), 100 * 257, np.uint16)), (100, 100, 100)),
        (Image.new("CMYK", (1, 1), (255, 0, 0, 0)), (0, 255, 255)),
    ],
)
def test_flatten_alpha_converts_to_srgb(image, expected):
    assert flatten_alpha(image).getpixel((0, 0)) == expected


def encode_png(depth, color_type, pixel, **chunks):
    """Encode one pixel directly from the PNG specification."""
    header = struct.pack(">IIBBBBB", 1, 1, depth, color_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(b"\0" + pixel), "IEND": b""}
    named = [name.encode() + body for name, body in parts.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(x)}sI", len(x) - 4, x, zlib.crc32(x)) for x in named)


@pytest.mark.parametrize(
    ("content", "level"),
    [
        (encode_png(8, 2, b"\x80" * 3, gAMA=struct.pack(">I", 100_000)), 188),  # 50% linear intensity
        (encode_png(16, 0, b"\x80\x80", gAMA=struct.pack(">I", 100_000)), 188),
        (encode_png(8, 2, b"\x80" * 3, gAMA=struct.pack(">I", 45_455)), 128),
        (encode_png(8, 2, b"\x80" * 3, gAMA=struct.pack(">I", 0)), 128),
        (encode_png(8, 2, b"\x80" * 3, gAMA=struct.pack(">I", 100_000), sRGB=b"\0"), 128),
        (encode_png(16, 0, b"\x40\x00", tRNS=b"\x40\x00"), 255),
        (encode_png(16, 2, b"\x40\x00" * 3, tRNS=b"\x40\x00" * 3), 255),
        (encode_png(4, 0, b"\x40", tRNS=b"\x00\x04"), 255),
    ],
    ids=range(8),
)
def test_png_gamma_and_color_key_are_applied_once(tmp_path, content, level):
    (tmp_path / "a.png").write_bytes(content)
    assert flatten_alpha(flatten_alpha(read_image(tmp_path / "a.png"))).getpixel((0, 0)) == (level,) * 3
