"""Generates captions from a scene, for images that have none."""

import re
from collections import defaultdict

from scenewright.scene.classes import ClassList
from scenewright.scene.layers import SegmentationMaps

MIN_AREA_FRACTION = 0.01  # of the image, for a class to be named
MIN_INSTANCE_FRACTION = 0.01  # of the largest instance of its class, for an instance to be counted
MAX_CLASS_COUNTS = (6, 2)  # in the long and the short caption
COUNT_WORDS = ("a", "two", "three", "four")
IRREGULAR_PLURALS = {"person": "people", "sheep": "sheep", "knife": "knives", "mouse": "mice"}


def generate_captions(layers: SegmentationMaps, classes: ClassList) -> tuple[str, ...]:
    """Return a long and a short caption that name the largest classes, things first."""
    areas, instance_areas = layers.count_class_pixels(), defaultdict[int, list[int]](list)
    for instance in layers.list_instances():
        instance_areas[instance.label].append(int(instance.mask.sum()))
    labels = [label for label in areas if areas[label] >= MIN_AREA_FRACTION * layers.labels.size]
    labels.sort(key=lambda label: (not instance_areas[label], -areas[label]))
    phrases = [_format_phrase(classes[i].name, instance_areas[i]) for i in labels if classes[i].name != "background"]
    captions = (" and ".join(filter(None, (", ".join(phrases[:n][:-1]), *phrases[:n][-1:]))) for n in MAX_CLASS_COUNTS)
    return tuple(dict.fromkeys(captions))


def _format_phrase(name: str, instance_areas: list[int]) -> str:
    """Stray mask pixels form tiny connected components, which are not counted."""
    name = re.sub(r" (other|stuff)$", "", name)  # COCO-Stuff's sky-other
    if not instance_areas or re.search(r"[^su]s$", name):  # stuff, or a name that is already plural
        return name
    min_area = MIN_INSTANCE_FRACTION * max(instance_areas)
    if (count := sum(area >= min_area for area in instance_areas)) == 1:
        return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    suffix = "es" if name.endswith(("s", "ch", "sh", "x")) else "s"
    plural = IRREGULAR_PLURALS.get(name) or re.sub(r"(?<=[^aeiou])y$", "ie", name) + suffix
    return f"{COUNT_WORDS[count - 1] if count <= len(COUNT_WORDS) else 'many'} {plural}"
