"""Synthetic data: generated images with their scenes as labels, in the COCO panoptic format."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as rle

from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike, read_json, write_atomically, write_bytes
from scenewright.io.progress import track_progress
from scenewright.io.run_directory import compute_digest, lock_run_directory
from scenewright.models.base import Pipeline, ScenePipeline
from scenewright.models.registry import get_model_kind
from scenewright.models.validation import Size, build_seed_range, check_prompt, check_type
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.scene import Scene

PROGRESS_DIRECTORY = ".progress"
INDEX_FILES = {"panoptic": "panoptic.json", "shapes": "instances.json", "captions": "captions.json"}


def generate_set(
    model: ScenePipeline,
    prompts: Sequence[str],
    output: PathLike,
    *,
    count: int | None = None,
    seed: int = 0,
    size: int | Size | None = None,
    guidance: float | None = None,
) -> Path:
    """Image n has the prompt `prompts[n % len(prompts)]` and the seed `seed + n`. Repeat the call to resume it."""
    check_type("model", model, Pipeline, "the result of scenewright.load")
    check_type("output", output, str | os.PathLike, "a path")
    check_prompt_list(prompts)
    if not (get_model_kind(model.config).has_scenes and model.can_sample_scenes):
        raise ScenewrightError(f"{model.name} cannot sample a scene, so its images would have no labels")
    check_type("seed", seed, int, "an integer")
    output, indices = Path(output), range(len(build_seed_range(seed, len(prompts) if count is None else count)))
    for text in prompts[: len(indices)]:  # before the run directory is tied to these prompts
        model.check_prompt_usable(text)
    settings = {"model": model.fingerprint, "prompts": compute_digest(prompts), "seed": seed, "size": str(size)}
    with lock_run_directory(output, output / PROGRESS_DIRECTORY, settings | {"guidance": guidance}):
        record_paths = [output / PROGRESS_DIRECTORY / f"{index:08}.json" for index in indices]
        pending = [index for index in indices if not record_paths[index].exists()]
        pictures = model.disable_outline_roughening().generate_batch(
            [prompts[index % len(prompts)] for index in pending],
            seeds=[seed + index for index in pending],
            sizes=[size] * len(pending),
            guidances=[guidance] * len(pending),
        )
        progress = track_progress(pending, "generate")
        for index, picture in zip(progress, pictures, strict=True):
            name = f"{index:08}.png"
            segments, record = _build_annotations(model.refine_instance_masks(picture), index + 1, name, picture.text)
            picture.save(output / "images" / name)
            segments.save(content := io.BytesIO(), "PNG")
            write_bytes(output / "annotations" / "panoptic" / name, content.getbuffer())
            write_bytes(record_paths[index], json.dumps(record).encode())  # last: it marks the image as done
        _write_index(model, output / "annotations", sorted((output / PROGRESS_DIRECTORY).glob("[0-9]*.json")))
    return output


def check_prompt_list(prompts: Sequence[str]) -> None:
    if isinstance(prompts, str) or not isinstance(prompts, Sequence):
        raise ScenewrightError(f"prompts must be a list of strings, got {type(prompts).__name__}")
    if not prompts:
        raise ScenewrightError("there are no prompts")
    for text in prompts:
        check_prompt(text)


def _build_annotations(scene: Scene, image_id: int, name: str, text: str) -> tuple[Image.Image, dict[str, Any]]:
    """Return the panoptic PNG, and the image's entries in each index file."""
    layers, (width, height) = scene.layers, scene.size
    keys = layers.instances.astype(np.int64) * len(scene.classes) + layers.labels
    id_map, segments, shapes = np.zeros((height, width, 3), np.uint8), [], []
    for segment_id, key in enumerate(np.unique(keys[layers.labels != IGNORE_LABEL]).tolist(), start=1):
        id_map[mask := keys == key] = segment_id % 256, segment_id // 256 % 256, segment_id // 256**2
        encoded = rle.encode(np.asfortranarray(mask, np.uint8))
        category, box = scene.classes[key % len(scene.classes)].id, rle.toBbox(encoded).tolist()
        info = {"category_id": category, "iscrowd": 0, "area": int(rle.area(encoded)), "bbox": box}
        segments.append({"id": segment_id, **info})
        shapes.append({"image_id": image_id, "segmentation": encoded | {"counts": encoded["counts"].decode()}, **info})
    return Image.fromarray(id_map), {
        "images": [{"id": image_id, "file_name": name, "width": width, "height": height}],
        "panoptic": [{"image_id": image_id, "file_name": name, "segments_info": segments}],
        "shapes": shapes,
        "captions": [{"image_id": image_id, "caption": text}],
    }


def _write_index(model: ScenePipeline, directory: Path, record_paths: list[Path]) -> None:
    categories = [
        {"id": entry.id, "name": entry.name, "isthing": int(entry.thing), "color": entry.rgb}
        for entry in (model.classes[label] for label in sorted(model.config.known_labels or ()))
    ]
    for kind, name in INDEX_FILES.items():
        header = {"info": {"description": f"Generated and model-labelled by Scenewright's {model.name} model"}}
        with write_atomically(directory / name) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
            file.write(json.dumps(header if kind == "captions" else header | {"categories": categories})[:-1])
            for key, source in (("images", "images"), ("annotations", kind)):
                file.write(f', "{key}": [')
                entries = (entry for path in record_paths for entry in read_json(path)[source])
                for index, entry in enumerate(entries):  # streamed, so memory use does not grow with the dataset
                    file.write(",\n" * (index > 0) + json.dumps({"id": index + 1, **entry}))
                file.write("]")
            file.write("}\n")
