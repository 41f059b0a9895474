"""Benchmark cases specific to the storybook dataset: unusual positions, proxy classes, and text-only prompts."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

from scenewright.data.storybook import caption_templates
from scenewright.data.storybook.background_sampling import BackgroundSpec
from scenewright.data.storybook.captions import Caption, generate_caption, normalize_caption
from scenewright.data.storybook.catalog import ASSETS, CELL_SIZE, GROUNDED, PROXY_KINDS, InstanceSpec
from scenewright.data.storybook.world import Storybook
from scenewright.evaluation.benchmark import BenchmarkCase, ExpectedObject, build_sketch_case
from scenewright.scene.classes import ClassList

DATASET_SIZE = 10**9  # samples are rendered on demand
PROXY_ATTRIBUTES = [("kind", kind) for kind in PROXY_KINDS]


def build_storybook_benchmark(count: int, seed: int, art: Path | None = None) -> list[BenchmarkCase]:
    """Return `count` cases of each group, with combinations and phrasings that are excluded from training."""
    dataset = Storybook(DATASET_SIZE, seed, art, held_out=True)
    groups = [_generate_sketch_cases(dataset, group) for group in ("unusual", "stand-in")]
    groups.append(_generate_prompt_cases(dataset))
    return [case for group in groups for case in islice(group, count)]


def _generate_sketch_cases(dataset: Storybook, group: str) -> Iterator[BenchmarkCase]:
    for index in range(len(dataset)):
        background, _, instances = dataset.get_sample_spec(index)
        matches = [
            x.attributes.kind in PROXY_KINDS if group == "stand-in" else _is_misplaced(x, background) for x in instances
        ]
        if instance_ids := [instance_id for instance_id, is_match in enumerate(matches, start=1) if is_match]:
            yield build_sketch_case(group, dataset[index], dataset.classes, index, PROXY_ATTRIBUTES, instance_ids)


def _is_misplaced(instance: InstanceSpec, background: BackgroundSpec) -> bool:
    """Whether an instance of a ground class is in the sky or on the sea."""
    in_sky = instance.is_airborne and not background.backdrop
    on_sea = background.ground == "sea" and instance.bottom > (background.horizon + 1) * CELL_SIZE
    return instance.attributes.kind in GROUNDED and not background.patchwork and (in_sky or on_sea)


def _generate_prompt_cases(dataset: Storybook) -> Iterator[BenchmarkCase]:
    for index in range(len(dataset)):
        background, _, instances = dataset.get_sample_spec(index)
        caption = generate_caption(background, instances, Random(index), held_out=index % 2 == 0)
        if caption.instance_phrases and not background.patchwork:
            expected = [_build_expected_object(*pair, instances, dataset.classes) for pair in caption.instance_phrases]
            expected += [
                ExpectedObject(dataset.classes.get_label(name), {}) for name in _list_stuff(caption, background)
            ]
            times = {caption_templates.TIMES[background.time], caption_templates.CLEAR_TIMES.get(background.time)}
            attributes = {"time": background.time} if times & set(caption.background_phrases) else {}
            yield BenchmarkCase("text", caption.text, None, expected, attributes, dataset[index].image)


def _build_expected_object(
    phrase: str, group: list[InstanceSpec], instances: list[InstanceSpec], classes: ClassList
) -> ExpectedObject:
    instance, attributes = group[0], {}
    if not instance.attributes.is_person:
        if instance.class_name not in ASSETS[instance.attributes.kind].nouns:
            attributes["kind"] = instance.attributes.kind
        if instance.attributes.colour in normalize_caption(phrase):
            attributes["colour"] = instance.attributes.colour
    count = sum(x.class_name == instance.class_name or x.attributes.kind == instance.attributes.kind for x in instances)
    return ExpectedObject(classes.get_label(instance.class_name), attributes, count if count == len(group) else None)


def _list_stuff(caption: Caption, background: BackgroundSpec) -> list[str]:
    templates = [
        (background.ground, caption_templates.GROUNDS.get(background.ground)),
        (background.ground, caption_templates.BEACH),
        (background.ground or "sky", caption_templates.PLACES.get(background.place)),
        (background.backdrop, caption_templates.BACKDROPS.get(background.backdrop)),
        (background.crossing, caption_templates.CROSSINGS.get(background.crossing)),
    ]
    return [name for name, template in templates if template in caption.background_phrases]
