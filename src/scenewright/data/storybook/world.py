"""The storybook data set. Each sample is rendered from the seed and its index."""

from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenewright.data.dataset import Sample, SampleMetadata
from scenewright.data.storybook.assets import CREDIT, load_assets
from scenewright.data.storybook.background_rendering import STUFF, StuffRegion, render_background
from scenewright.data.storybook.background_sampling import BackgroundSpec, sample_background, sample_stuff_regions
from scenewright.data.storybook.captions import generate_caption, normalize_caption
from scenewright.data.storybook.catalog import DEFAULT_COUNT, InstanceSpec
from scenewright.data.storybook.custom_characters import CustomCharacters
from scenewright.data.storybook.instance_sampling import sample_instances
from scenewright.data.storybook.sprite_rendering import SpriteRenderer, render_shadow
from scenewright.scene.attributes import Attributes
from scenewright.scene.classes import load_coco_classes
from scenewright.scene.instance_geometry import InstanceGeometry
from scenewright.scene.io.categories import DatasetCategory, build_classes
from scenewright.scene.layers import Array, SegmentationMaps

CAPTIONS_PER_IMAGE = 3
SHADOW_COLOR = (20, 16, 40)
SHADOWLESS_STUFF = ("sky", "sea", "river", "water")


class SampleSpec(NamedTuple):
    background: BackgroundSpec
    regions: list[StuffRegion]
    instances: list[InstanceSpec]  # back to front


class Storybook:
    """Landscapes and rooms with animals, people, creatures, vehicles, buildings and props.

    `art` is an asset directory to use instead of the npm package. No caption equals a prompt in `reserved`, ignoring
    case and punctuation. `held_out` enables the combinations and caption templates that training excludes.
    """

    credit = f"The storybook world, drawn by Scenewright. {CREDIT}"

    def __init__(
        self,
        count: int = DEFAULT_COUNT,
        seed: int = 0,
        art: Path | None = None,
        reserved: Iterable[str] = (),
        held_out: bool = False,
        custom_characters: CustomCharacters | None = None,
    ) -> None:
        self.sprite_renderer = SpriteRenderer(load_assets(art), custom_characters or {})
        categories = [DatasetCategory(id=1, name=name, thing=True) for name in custom_characters or ()]
        self.classes = build_classes(categories, load_coco_classes())
        self._count, self._seed, self._held_out = count, seed, held_out
        self._reserved = frozenset(map(normalize_caption, reserved))
        self._stuff_labels = np.array([self.classes.get_label(name) for name in STUFF], np.int16)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Sample:
        spec = self.get_sample_spec(index)
        image, stuff = self._render_image(index, spec, 1)
        layers = SegmentationMaps.blank(*image.size)._replace(labels=self._stuff_labels.take(stuff))
        for instance_id, instance in enumerate(spec.instances, start=1):
            sprite = self.sprite_renderer.render_sprite(instance.attributes, (instance.width, instance.height))
            region = np.s_[instance.top : instance.bottom, instance.left : instance.left + instance.width]
            values = self.classes.get_label(instance.class_name), instance_id, sprite.human, sprite.face
            mask = np.asarray(sprite.mask) > 0
            for layer, value in zip(layers, values, strict=True):
                np.copyto(layer[region], np.asarray(value), where=mask)
        attributes = {i: _get_attributes(instance) for i, instance in enumerate(spec.instances, start=1)}
        captions, boxes = self._generate_captions(index, spec), tuple(map(self._get_geometry, spec.instances))
        return Sample(image, layers, captions, attributes, {"time": spec.background.time}, amodal_instances=boxes)

    def get_metadata(self, index: int) -> SampleMetadata:
        spec = self.get_sample_spec(index)
        names = ["sky", *(x.name for x in spec.regions), *(x.class_name for x in spec.instances)]
        labels, instances = frozenset(map(self.classes.get_label, names)), map(self._get_geometry, spec.instances)
        return SampleMetadata(labels, self._generate_captions(index, spec), spec.background.size, tuple(instances))

    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        return self._render_image(index, self.get_sample_spec(index), scale)[0]

    def get_sample_spec(self, index: int) -> SampleSpec:
        if not 0 <= index < self._count:
            raise IndexError(index)
        rng = Random(f"plan {self._seed} {index}")
        background = sample_background(rng)
        regions = sample_stuff_regions(background, rng)
        return SampleSpec(background, regions, sample_instances(background, self.sprite_renderer, rng, self._held_out))

    def _get_geometry(self, instance: InstanceSpec) -> InstanceGeometry:
        label, mask = self.classes.get_label(instance.class_name), self.sprite_renderer.render_mask(instance.attributes)
        box = instance.center_x, instance.bottom, instance.width, instance.height
        return InstanceGeometry(label, *box, _get_attributes(instance), mask)

    def _generate_captions(self, index: int, spec: SampleSpec) -> tuple[str, ...]:
        rng, captions = Random(f"words {self._seed} {index}"), list[str]()
        while len(captions) < CAPTIONS_PER_IMAGE:
            text = generate_caption(spec.background, spec.instances, rng, self._held_out).text
            if not self._reserved or normalize_caption(text) not in self._reserved:
                captions.append(text)
        return tuple(captions)

    def _render_image(self, index: int, spec: SampleSpec, scale: int) -> tuple[Image.Image, Array]:
        background, rng = spec.background, np.random.default_rng([self._seed, index])
        image, stuff = render_background(spec.regions, background.conditions, background.size, rng, scale)
        for instance in spec.instances:
            left, top, width, height = (
                scale * x for x in (instance.left, instance.top, instance.width, instance.height)
            )
            sprite = self.sprite_renderer.render_sprite(instance.attributes, (width, height)).image
            ground = stuff[top + height - 1, left + width // 2]
            if instance.attributes.zone == "land" and STUFF[ground] not in SHADOWLESS_STUFF:
                shadow = render_shadow(width, height)
                image.paste(SHADOW_COLOR, (left, top + height - shadow.height * 2 // 3), shadow)
            image.paste(sprite, (left, top), sprite)
        return image, stuff


def _get_attributes(instance: InstanceSpec) -> Attributes:
    return {name: value for name, value in instance.attributes._asdict().items() if value}
