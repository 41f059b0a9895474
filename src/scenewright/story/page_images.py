"""The directory of a book's generated images. A file's name has a hash of all inputs of its image."""

import io
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import InMemoryFile, write_bytes
from scenewright.io.image_io import read_image
from scenewright.io.progress import track_progress
from scenewright.io.run_directory import compute_digest
from scenewright.models.base import ScenePipeline
from scenewright.models.output import Picture
from scenewright.scene.io.png_metadata import compute_image_digest
from scenewright.story.page_resolution import ResolvedPage

KEY_LENGTH = 10
PAGE_METADATA_KEY = "scenewright:page"  # a PNG text chunk: the digest of the pixels as generated


def generate_page_images(pages: Mapping[int, ResolvedPage], directory: Path, model: ScenePipeline) -> dict[int, Path]:
    """Create each page's file, and return the paths by page number.

    An existing image with the same key, possibly retouched, is reused under any page number. Each new image is written
    as soon as it is generated, so an interrupted run keeps its progress.
    """
    keys = {number: _compute_page_key(page, model) for number, page in pages.items()}
    files = {number: directory / f"{number:03}-{key}.png" for number, key in keys.items()}
    sources = {file.stem[4:]: file for file in sorted(directory.glob("[0-9][0-9][0-9]-*.png"), reverse=True)}
    missing = {key: number for number, key in keys.items() if key not in sources}
    batch = [pages[number] for number in missing.values()]
    pictures = model.generate_batch(
        [page.text for page in batch],
        scenes=[page.scene for page in batch],
        seeds=[page.seed for page in batch],
        sizes=[model.get_max_native_size(page.scene) for page in batch],
    )
    progress = track_progress(pictures, "draw", len(batch))
    for (key, number), picture in zip(missing.items(), progress, strict=True):
        write_bytes(files[number], _encode_page(picture))
        sources[key] = files[number]
    for number, file in files.items():
        if not file.exists():
            write_bytes(file, sources[keys[number]].read_bytes())
    return files


def remove_stale_images(directory: Path, files: Collection[Path], keep: Collection[Path], model: ScenePipeline) -> None:
    """Delete only duplicates of `files` and unmodified output of `model`, since other files may be the user's work.

    `files` are the generated images in use, and `keep` the other images in use.
    """
    used, current = {path.resolve() for path in (*files, *keep)}, {file.name[3:]: file for file in files}
    for file in [file for file in directory.glob("[0-9][0-9][0-9]-*.png") if file.resolve() not in used]:
        with suppress(ScenewrightError, OSError):
            if (current_file := current.get(file.name[3:])) and current_file.read_bytes() == file.read_bytes():
                file.unlink()
                continue
            if (image := read_image(file)).info.get(PAGE_METADATA_KEY) != compute_image_digest(image):
                continue
            picture = Picture.open(file, model.classes)
            if file.stem[4:] == _compute_page_key(ResolvedPage(picture.text, picture.scene, picture.seed), model):
                file.unlink()


def _compute_page_key(page: ResolvedPage, model: ScenePipeline) -> str:
    return compute_digest([model.fingerprint, page.text, page.seed, page.scene.digest])[:KEY_LENGTH]


def _encode_page(picture: Picture) -> bytes:
    """Add PAGE_METADATA_KEY to the PNG. Other chunks cannot reveal an edit that keeps the prompt, scene and seed."""
    image, png_info, buffer = read_image(InMemoryFile(picture.to_bytes(), "page")), PngInfo(), io.BytesIO()
    for key, value in {**image.info, PAGE_METADATA_KEY: compute_image_digest(image)}.items():
        png_info.add_text(str(key), value)
    image.save(buffer, "PNG", pnginfo=png_info, compress_level=1)
    return buffer.getvalue()
