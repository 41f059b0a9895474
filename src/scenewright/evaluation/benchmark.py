"""Benchmark cases: a prompt, an optional sketch, and the objects that the generated image must contain."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from scenewright.data.dataset import Sample
from scenewright.data.sketch_augmentation import simulate_sketch
from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import PathLike, read_text
from scenewright.scene.attributes import Attributes, AttributeString
from scenewright.scene.classes import ClassList
from scenewright.scene.operations import Box
from scenewright.scene.scene import Scene

FILES = ("sketches.jsonl", "prompts.jsonl")


class ExpectedObject(NamedTuple):
    """A class that must be present, with `attributes` and, if they are given, `instance_count` and `box`."""

    label: int
    attributes: Attributes
    instance_count: int | None = None
    box: Box | None = None


class BenchmarkCase(NamedTuple):
    """`reference_image` is a real image that satisfies the case, if there is one."""

    group: str
    text: str
    scene: Scene | None
    expected: list[ExpectedObject]
    image_attributes: Attributes
    reference_image: Image.Image | None = None


def build_sketch_case(
    group: str,
    sample: Sample,
    classes: ClassList,
    seed: int,
    required_attributes: Collection[tuple[str, str]],
    instance_ids: Collection[int] | None = None,
) -> BenchmarkCase:
    """Simulate a sketch of `sample`. `instance_ids` selects the instances to score, by default all."""
    sketch = simulate_sketch(sample.layers, np.random.default_rng(seed))
    expected = []
    for instance in sketch.list_instances():
        if instance_ids is None or instance.instance_id in instance_ids:
            pairs = sample.attributes.get(instance.instance_id, {}).items()
            attributes = dict(pair for pair in pairs if pair in required_attributes)
            expected.append(ExpectedObject(instance.label, attributes, box=instance.get_box(sketch.size)))
    return BenchmarkCase(group, sample.captions[0], Scene(sketch, classes), expected, {}, sample.image)


class _ObjectSpec(BaseModel):
    """Extra keys are attributes."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, AttributeString]

    name: str = Field(alias="class")
    count: PositiveInt | None = None
    box: Box | None = None


class _CaseSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = ""
    file: str | None = None
    unusual: bool = False
    things: list[_ObjectSpec] = []
    shows: list[_ObjectSpec] = []
    time: AttributeString | None = None


def read_benchmark(path: PathLike, classes: ClassList) -> list[BenchmarkCase]:
    files = [file for name in FILES if (file := Path(path, name)).exists()]
    if not files:
        raise ScenewrightError(f"{path} is not an exam: it has neither {' nor '.join(FILES)}")
    return [case for file in files for case in _read_cases(file, classes)]


def _read_cases(file: Path, classes: ClassList) -> Iterator[BenchmarkCase]:
    for line_number, text in enumerate(read_text(file).split("\n"), start=1):
        if not text.strip():
            continue
        try:
            spec = _CaseSpec.model_validate_json(text)
            scene = Scene.open(file.parent / spec.file, classes) if spec.file else None
            objects = spec.things + spec.shows
            expected = [ExpectedObject(classes.get_label(x.name), x.model_extra or {}, x.count, x.box) for x in objects]
        except (ValidationError, ScenewrightError) as error:
            raise ScenewrightError(f"{file}, line {line_number}: {format_error(error)}") from error
        group = "unusual" if spec.unusual else "sketch" if scene else "text"
        yield BenchmarkCase(group, spec.text, scene, expected, {"time": spec.time} if spec.time else {})
