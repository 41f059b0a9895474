"""Rasterizes an image's annotations and collects its captions."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from PIL import Image

from scenewright.data.dataset import Sample
from scenewright.data.formats.annotations import SceneBuilder
from scenewright.data.formats.class_lists import BACKGROUND
from scenewright.data.formats.index import ImageRecord
from scenewright.data.scene_captions import generate_captions
from scenewright.errors import ScenewrightError
from scenewright.scene.classes import IGNORE_LABEL, ClassList
from scenewright.scene.io.categories import DatasetCategory
from scenewright.scene.layers import SegmentationMaps

SIDED_CLASS_PATTERN = re.compile(r"\b[lr]\b|\b(left|right)|(left|right)\b")  # as in "l eye" or "leftlung"
DIGEST_DTYPE = "<i8"


def compute_pixel_hash(image: Image.Image) -> bytes:
    """Return a 64-bit digest of the pixels, which is independent of the file's name, labels and captions."""
    return hashlib.sha256(image.tobytes()).digest()[:8]


@dataclass(frozen=True)
class SampleBuilder:
    """With `allow_captions_only`, a captioned image needs no annotation."""

    classes: ClassList
    category_lists: Sequence[Sequence[DatasetCategory]]
    allow_captions_only: bool

    @cached_property
    def _sided_labels(self) -> set[int]:
        return {label for label, entry in enumerate(self.classes.entries) if SIDED_CLASS_PATTERN.search(entry.name)}

    def build_sample(
        self, record: ImageRecord, image: Image.Image, used_categories: set[tuple[int, str]] | None = None
    ) -> Sample:
        """If `record` has no captions, this stores generated ones in it. `used_categories` gains its mask values."""
        captions = tuple(filter(None, (" ".join(text.split()) for text in chain(*record.captions.values()))))
        if not record.annotations and not (captions and self.allow_captions_only):
            raise ScenewrightError("it has no caption" if self.allow_captions_only else "it has no labels")
        builder = SceneBuilder(SegmentationMaps.blank(*image.size), self.classes, self.category_lists)
        for annotation in record.list_annotations():
            annotation.rasterize(builder)
        if used_categories is not None:
            used_categories.update(builder.used_categories)
        layers = builder.layers
        if BACKGROUND.name in self.classes:
            layers.labels[layers.labels == IGNORE_LABEL] = self.classes.get_label(BACKGROUND.name)
        if not captions and not record.generated_captions:
            record.generated_captions = generate_captions(layers, self.classes)
        has_sides = bool(self._sided_labels and self._sided_labels & layers.count_class_pixels().keys())
        return Sample(image, layers, captions or record.generated_captions, builder.attributes, has_sides=has_sides)
