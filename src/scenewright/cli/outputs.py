"""Where `generate` writes. A file is overwritten only if an option names it."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scenewright.cli.resume_log import ResumeLog, open_resume_log
from scenewright.errors import ScenewrightError, warn
from scenewright.io.file_io import check_writable, reserve_path
from scenewright.io.image_io import read_image
from scenewright.models.output import METADATA_KEY, Picture, get_image_format
from scenewright.models.validation import build_seed_range
from scenewright.scene.io import png_metadata

IMAGE_KEY, SCENE_KEY = "picture", "scene"  # stored in resume logs


class OutputWriter:
    """Validates its paths on construction, before any generation. `source` is the input scene's path."""

    def __init__(self, text: str, picture: Path | None, scene: Path | None, count: int, source: Path | None) -> None:
        paths = [path for path in (picture, scene, source) if path]
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise ScenewrightError("-o, --save-scene and --scene must name different files")
        self._is_directory = picture is None or os.path.isdir(picture)
        if picture and not self._is_directory:
            get_image_format(picture)
            check_writable(picture)
        if scene:
            check_scene_output(scene, is_overwritten=count == 1)
        stem = "-".join(re.findall(r"\w+", text.lower()))[:48].strip("-") or "picture"
        picture = picture if picture and not self._is_directory else Path(picture or "", f"{stem}.png")
        self._paths = {IMAGE_KEY: picture} | ({SCENE_KEY: scene} if scene else {})
        self._count, self._counters = count, {key: itertools.count(1) for key in self._paths}
        self._log: ResumeLog | None = None

    @contextmanager
    def resume_seeds(self, request: object, seed: int | None) -> Iterator[range]:
        """Yield the remaining seeds. If the same `request` was interrupted, keep and print the files that it wrote."""
        if self._count == 1:
            yield build_seed_range(seed)
            return
        real_paths = [os.path.realpath(path) for path in self._paths.values()]
        with open_resume_log(self._paths[IMAGE_KEY].parent, [request, seed, self._count, real_paths]) as self._log:
            seeds = build_seed_range(self._log.first_seed if seed is None else seed, self._count)
            existing = ([self._find_existing(key, seed) for key in self._paths] for seed in seeds)
            if done := [*itertools.takewhile(all, existing)]:
                warn(f"resuming a run that was interrupted after {len(done):,} of {self._count:,} images")
                print(*itertools.chain(*done), sep="\n", flush=True)
            yield seeds[len(done) :]

    def save(self, picture: Picture) -> list[Path]:
        """Write the image, and its scene if requested, and return their paths."""
        savers, seed = {IMAGE_KEY: picture.save, SCENE_KEY: picture.save_scene}, picture.seed
        return [self._find_existing(key, seed) or self._write_output(key, seed, savers[key]) for key in self._paths]

    def _find_existing(self, key: str, seed: int) -> Path | None:
        """Return the file that an interrupted run wrote. Delete it if it was only reserved."""
        if not self._log or not (name := self._log.names.get((key, seed))):
            return None
        path = self._paths[key].parent / Path(name).name
        if path.is_file() and not path.stat().st_size:
            path.unlink()
        return path if path.is_file() else None

    def _write_output(self, key: str, seed: int, save: Callable[[Path], None]) -> Path:
        path = self._paths[key]
        if key == IMAGE_KEY and self._is_directory:
            path = path.with_stem(f"{path.stem}-{seed}")
            names: Iterator[Path] = itertools.chain([path], _number_paths(path, itertools.count(1)))
        elif self._count > 1:
            names = _number_paths(path, self._counters[key])
        else:
            save(path)
            return path
        while True:
            with reserve_path(path := next(names)) as is_reserved:
                if is_reserved:
                    if self._log:
                        self._log.add(key, seed, path.name)
                    save(path)
                    return path


def _number_paths(path: Path, numbers: Iterator[int]) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}-{number}") for number in numbers)


def check_scene_output(path: Path, is_overwritten: bool = True) -> None:
    png_metadata.check_scene_path(path)
    check_writable(path)
    if is_overwritten and path.exists() and not _is_unedited_scene(path):
        raise ScenewrightError(f"{path} is an image or a painted scene; choose another name")


def _is_unedited_scene(path: Path) -> bool:
    image = read_image(path)
    return METADATA_KEY not in image.info and png_metadata.deserialize_scene(image, path) is not None
