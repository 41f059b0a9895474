"""The browser's representation of a scene: a background label map, and movable instances (stamps) above it."""

from collections.abc import Collection
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from scenewright.errors import ScenewrightError
from scenewright.scene.attributes import ValidatedAttributes
from scenewright.scene.classes import IGNORE_LABEL, ClassList
from scenewright.scene.instance_geometry import make_superellipse_mask
from scenewright.scene.layers import VERTICAL_FILL_COST, Array, SegmentationMaps, resize_nearest
from scenewright.scene.operations import Box, box_to_region
from scenewright.scene.scene import Scene

MAX_SIDE = 1024
MAX_STAMPS = 100

SideLength = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class StrictModel(BaseModel):
    """Rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Raster(StrictModel):
    """A run-length encoded label map: (value, count) pairs in row-major order."""

    width: SideLength
    height: SideLength
    runs: list[tuple[Annotated[int, Field(ge=IGNORE_LABEL, lt=2**15)], Annotated[int, Field(ge=1)]]]

    @model_validator(mode="after")
    def _check_pixel_count(self) -> Self:
        if (total := sum(count for _, count in self.runs)) != self.width * self.height:
            raise ValueError(f"runs must add up to width * height = {self.width * self.height}, got {total}")
        return self

    @classmethod
    def from_array(cls, values: Array) -> Raster:
        flat = values.ravel().astype(int)
        starts = np.flatnonzero(np.diff(flat, prepend=flat[0] - 1))
        runs = zip(flat[starts].tolist(), np.diff(starts, append=len(flat)).tolist(), strict=True)
        return cls(width=values.shape[1], height=values.shape[0], runs=list(runs))

    def to_array(self) -> Array:
        values, counts = zip(*self.runs, strict=True)
        return np.repeat(np.array(values, np.int16), counts).reshape(self.height, self.width)


class Stamp(StrictModel):
    """One instance. `shape` is a binary mask that is resized to `box`; the default is a superellipse."""

    label: int = Field(ge=0)
    box: Box = Field(description="Left, top, width and height, from 0 to 1.")
    look: ValidatedAttributes = {}
    shape: Raster | None = None
    id: str | None = Field(default=None, max_length=100, description="Chosen by the client, and returned unchanged.")
    sampled: ValidatedAttributes = Field(
        default={},
        description="Attributes to reuse from an earlier image. Unlike `look`, the saved scene does not fix them.",
    )


class Canvas(StrictModel):
    """Labels are those listed by `/api/models`, and -1 is unlabeled. Later stamps occlude earlier ones."""

    paint: Raster
    stamps: list[Stamp] = Field(default=[], max_length=MAX_STAMPS)

    @classmethod
    def from_scene(cls, scene: Scene) -> Canvas:
        scale = min(1, MAX_SIDE / max(scene.size))
        width, height = (max(1, round(side * scale)) for side in scene.size)
        blank = Raster(width=width, height=height, runs=[(IGNORE_LABEL, width * height)])
        return cls(paint=blank).merge_scene(scene, ())

    def merge_scene(self, scene: Scene, known_labels: Collection[int]) -> Canvas:
        """Add what a model sampled in `scene`. Paint and stamps of `known_labels` are kept, even where occluded."""
        paint, layers = self.paint.to_array(), scene.layers.resize(self.paint.width, self.paint.height)
        kept = Canvas(paint=self.paint, stamps=[stamp for stamp in self.stamps if stamp.label in known_labels])
        matched_ids = kept.match_instances(scene).keys()
        added = [instance for instance in layers.list_instances() if instance.instance_id not in matched_ids]
        added = sorted(added[: MAX_STAMPS - len(kept.stamps)], key=lambda instance: instance.region[0].stop)
        stamps = []
        for instance in added:
            attributes, shape = dict(scene.looks.get(instance.instance_id, {})), Raster.from_array(instance.mask)
            stamps.append(Stamp(label=instance.label, box=instance.get_box(layers.size), look=attributes, shape=shape))
        foreground = np.isin(layers.instances, [*matched_ids, *(instance.instance_id for instance in added)])
        background = layers.erase(foreground).fill_unlabeled(foreground, VERTICAL_FILL_COST)
        is_kept = np.isin(paint, [label for label in known_labels if not scene.classes[label].thing])
        return Canvas(paint=Raster.from_array(np.where(is_kept, paint, background.labels)), stamps=stamps + kept.stamps)

    def match_instances(self, scene: Scene) -> dict[int, int]:
        """Map the ID of each instance of `scene` to the index of the stamp that covers most of it, if any."""
        index_map, matches = resize_nearest(self.rasterize_stamps(), *scene.size), {}
        for instance_id, label, region, mask in scene.layers.list_instances():
            index = int(np.bincount(index_map[region][mask] + 1).argmax()) - 1
            if index >= 0 and self.stamps[index].label == label:
                matches[instance_id] = index
        return matches

    def rasterize_stamps(self) -> Array:
        """Return [H, W]: the index of the topmost stamp, or -1."""
        index_map = np.full((self.paint.height, self.paint.width), -1, np.int32)
        for index, stamp in enumerate(self.stamps):
            covered = index_map[box_to_region(stamp.box, (self.paint.width, self.paint.height))]
            size = covered.shape[::-1]
            covered[
                resize_nearest(stamp.shape.to_array(), *size) > 0 if stamp.shape else make_superellipse_mask(*size)
            ] = index
        return index_map

    def to_scene(self, classes: ClassList, with_sampled: bool = False) -> Scene:
        """With `with_sampled`, the scene also fixes each stamp's `sampled` attributes."""
        labels = self.paint.to_array()
        if (max_label := max([labels.max(), *(stamp.label for stamp in self.stamps)])) >= len(classes):
            raise ScenewrightError(f"canvas has label {max_label}, but the model has only {len(classes)} labels")
        layers, index_map, attributes = SegmentationMaps.from_labels(labels, classes), self.rasterize_stamps(), {}
        first_id = int(layers.instances.max()) + 1
        for index, stamp in enumerate(self.stamps):
            mask = index_map == index
            layers.labels[mask] = stamp.label
            layers.instances[mask] = (first_id + index) * classes[stamp.label].thing
            attributes[first_id + index] = {**stamp.sampled, **stamp.look} if with_sampled else stamp.look
        return Scene(layers, classes, attributes)
