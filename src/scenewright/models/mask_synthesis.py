"""Synthetic data for existing masks: new images, with each mask unchanged as their label."""

import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from scenewright.data.mask_set import MaskSet
from scenewright.data.scene_captions import generate_captions
from scenewright.errors import ScenewrightError, format_names, warn
from scenewright.io import file_io, run_directory
from scenewright.io.file_io import MAX_DATA_BYTES, PathLike, read_bytes, write_bytes
from scenewright.io.progress import track_progress
from scenewright.io.run_directory import compute_digest
from scenewright.models.base import Pipeline, ScenePipeline
from scenewright.models.synthetic import PROGRESS_DIRECTORY, check_prompt_list
from scenewright.models.validation import MAX_SIDE, Size, check_prompt, check_request, check_type
from scenewright.models.warning_summary import summarize_warnings
from scenewright.scene.io.categories import is_void
from scenewright.scene.scene import Scene

MAX_IMAGE_COUNT = 10**7  # of a run
LOCK_TIMEOUT_SECONDS = 60


class _Item(NamedTuple):
    """One image to generate. `version` counts the images of its mask, from 0."""

    mask: Path
    name: str
    version: int


def generate_from_masks(
    model: ScenePipeline,
    masks: PathLike,
    output: PathLike,
    *,
    classes: PathLike | None = None,
    captions: PathLike | None = None,
    prompts: Sequence[str] | None = None,
    count: int = 1,
    seed: int = 0,
    guidance: float | None = None,
    rank: int = 0,
    world_size: int = 1,
) -> Path:
    """Write `count` images for each mask in the directory `masks`, as `images/NAME.png` beside a copy in `masks/`.

    A mask's text is its caption in the file `captions`, or else one of `prompts`, or else a list of its classes.
    An image depends only on its name, its mask, its text and `seed`. So repeating the call resumes a run or extends
    it, and `world_size` processes, each with its own `rank`, can share one.
    """
    check_type("model", model, Pipeline, "the result of scenewright.load")
    for name, path in {"masks": masks, "output": output, "classes": classes or "", "captions": captions or ""}.items():
        check_type(name, path, str | os.PathLike, "a path")
    for name, number in {"seed": seed, "rank": rank, "world_size": world_size}.items():
        check_type(name, number, int, "an integer")
    check_request("", seed, count, guidance)
    if not 0 <= rank < world_size:
        raise ScenewrightError(f"rank must be from 0 to world_size - 1, got rank={rank} and world_size={world_size}")
    if prompts is not None:
        check_prompt_list(prompts)
    model, output = model.require_scenes().allow_unusable_prompts().disable_outline_roughening(), Path(output)
    if output.resolve().is_relative_to(Path(masks).resolve()):
        raise ScenewrightError(f"{output} is inside {masks}, so its files would be read as masks; choose another")
    mask_set = MaskSet(masks, classes, captions)
    items = _list_items(mask_set, count)
    pending = [item for item in items[rank::world_size] if not _is_done(item, output)]
    descriptions = _describe_masks(model, mask_set, dict.fromkeys(item.mask for item in pending), prompts)
    if not (output / "images").exists():  # a resumed run reads too few masks to judge
        mask_set.check_id_offset()
    categories = [entry.model_dump(exclude_none=True) for entry in mask_set.categories]
    settings = {"model": model.fingerprint, "classes": compute_digest(categories), "seed": seed, "guidance": guidance}
    caption_digest = captions and compute_digest(file_io.read_text(captions, MAX_DATA_BYTES))
    _join_run(output, settings | {"captions": caption_digest, "prompts": prompts and compute_digest(prompts)})
    write_bytes(output / "classes.json", (json.dumps(categories, indent=0) + "\n").encode())

    texts = [descriptions[item.mask].get_text(item.version) for item in pending]
    pictures = model.generate_batch(
        texts,
        scenes=_LazyScenes(model, mask_set, pending),
        seeds=[_hash_to_integer(seed, item.name) for item in pending],
        sizes=[descriptions[item.mask].size for item in pending],
        guidances=[guidance] * len(pending),
    )
    with summarize_warnings():
        for item, picture in zip(pending, track_progress(pictures, "generate", len(pending)), strict=True):
            write_bytes(_get_mask_path(item, output), read_bytes(item.mask, MAX_DATA_BYTES))
            if picture.text:
                write_bytes(output / "captions" / f"{item.name}.txt", f"{picture.text}\n".encode())
            picture.save(_get_image_path(item, output))  # last: it marks the item as done
    if all(_get_image_path(item, output).exists() for item in items):  # so no other process is writing images
        for partial_file in output.glob(f"*/**/{file_io.PARTIAL_FILE_PATTERN}"):
            partial_file.unlink(missing_ok=True)
    return output


def _hash_to_integer(*values: object) -> int:
    return int(compute_digest(values)[:15], 16)


def _get_image_path(item: _Item, output: Path) -> Path:
    return output / "images" / f"{item.name}.png"


def _get_mask_path(item: _Item, output: Path) -> Path:
    return output / "masks" / f"{item.name}{item.mask.suffix.lower()}"


def _list_items(mask_set: MaskSet, count: int) -> list[_Item]:
    """The images of the mask NAME are called NAME, NAME-2, NAME-3 and so on."""
    if (total := count * len(mask_set.files)) > MAX_IMAGE_COUNT:
        raise ScenewrightError(f"count={count:,} gives {total:,} images; the limit is {MAX_IMAGE_COUNT:,}")
    suffixes = ["", *(f"-{number}" for number in range(2, count + 1))]
    names = {mask: mask_set.get_name(mask) for mask in mask_set.files}
    items = [_Item(mask, name + suffix, i) for mask, name in names.items() for i, suffix in enumerate(suffixes)]
    [(name, use_count)] = Counter(item.name.casefold() for item in items).most_common(1)
    if use_count > 1:
        first, second, *_ = (item for item in items if item.name.casefold() == name)
        raise ScenewrightError(f"{first.mask} and {second.mask} would both give {first.name}.png; rename one")
    return items


def _is_done(item: _Item, output: Path) -> bool:
    if not (_get_image_path(item, output).exists() and (copy := _get_mask_path(item, output)).exists()):
        return False
    if read_bytes(copy, MAX_DATA_BYTES) != read_bytes(item.mask, MAX_DATA_BYTES):
        raise ScenewrightError(f"{item.mask} differs from {copy}; delete that copy to generate its image again")
    return True


class _MaskDescription(NamedTuple):
    size: Size
    texts: Sequence[str]
    first_index: int  # in `texts`

    def get_text(self, version: int) -> str:
        return self.texts[(self.first_index + version) % len(self.texts)]


def _describe_masks(
    model: ScenePipeline, mask_set: MaskSet, masks: Collection[Path], prompts: Sequence[str] | None
) -> dict[Path, _MaskDescription]:
    """Read all `masks`, so that one which is invalid, or has a class that `model` lacks, is refused at the start."""
    known_labels = set(model.config.known_labels or range(len(model.classes)))
    descriptions, unknown_names, has_things = {}, dict[str, Path](), False
    for mask in track_progress(masks, "read", len(masks)):
        for name in sorted(mask_set.read_class_names(mask)):
            if not is_void(name) and not (name in model.classes and model.classes.get_label(name) in known_labels):
                unknown_names.setdefault(name, mask)
        if unknown_names:
            continue
        scene = mask_set.load_scene(mask, model.classes)
        if max(scene.size) > MAX_SIDE:
            raise ScenewrightError(f"{mask} is {scene.size[0]}x{scene.size[1]}; the limit is {MAX_SIDE} pixels a side")
        has_things |= bool(scene.layers.instances.any())
        captions = mask_set.get_captions(mask)
        for caption in captions:
            check_prompt(caption)
        first_index = 0 if captions or not prompts else _hash_to_integer(mask_set.get_name(mask))
        texts = captions or prompts or generate_captions(scene.layers, model.classes)
        descriptions[mask] = _MaskDescription(scene.size, texts, first_index)
    if unknown_names:
        raise ScenewrightError(
            f"{model.name} does not know the classes {format_names([*unknown_names])}, as in"
            f" {next(iter(unknown_names.values()))}, so its images would not match their masks; check --classes, or"
            " fine-tune it on images with those classes: `scenewright train DATA --from MODEL`"
        )
    if has_things and not model.follows_outlines:
        warn(f"{model.name} draws a thing inside its bounding box, and not along the outline in its mask")
    return descriptions


def _join_run(output: Path, settings: dict[str, Any]) -> None:
    """Start the run in `output`, or check that it has these `settings`. The lock is held only meanwhile."""
    state_directory = output / PROGRESS_DIRECTORY
    run_directory.check_directory_unused(output, state_directory)
    with file_io.wrap_write_errors(output), FileLock(state_directory / run_directory.LOCK_FILE, LOCK_TIMEOUT_SECONDS):
        run_directory.bind_run_settings(output, state_directory, settings)


@dataclass(frozen=True)
class _LazyScenes(Sequence[Scene]):
    """Decodes an item's mask only when `generate_batch` reaches it."""

    model: ScenePipeline
    mask_set: MaskSet
    items: Sequence[_Item]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.mask_set.load_scene(self.items[index].mask, self.model.classes)
