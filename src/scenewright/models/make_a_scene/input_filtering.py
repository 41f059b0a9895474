"""Drops the classes and attributes that a model was not trained on, with a warning."""

import numpy as np

from scenewright.errors import format_names, format_suggestions, warn
from scenewright.models.letterbox import Letterbox
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, InstanceAttributes
from scenewright.scene.layers import SegmentationMaps


def fit_known_classes(layers: SegmentationMaps, letterbox: Letterbox, model: MakeASceneComponents) -> SegmentationMaps:
    """Fit `layers` to the canvas. An unknown class becomes its fallback class if that is known, or else unlabeled."""
    classes, known = model.classes, {model.classes[label].name: label for label in model.config.labels}
    changes, present = [], layers.count_class_pixels()
    if not present:
        warn("the scene is entirely unpainted, so the model samples one")
    for label in present:
        if (entry := classes[label]).name in known:
            continue
        mask = layers.labels == label
        if entry.like in known and classes[known[entry.like]].thing == entry.thing:
            layers = layers._replace(labels=np.where(mask, known[entry.like], layers.labels))
            changes.append(f"{entry.name} (drawn as {entry.like})")
        else:
            layers = layers.erase(mask)
            changes.append(f"{entry.name} (left out)")
    if changes:
        warn(f"the model does not know the classes {format_names(changes)}; it knows {format_names(sorted(known))}")
    layers, min_side = letterbox.fit_layers(layers), model.instance_conditioner.min_extent
    if small := {classes[item.label].name for item in layers.list_instances() if max(item.mask.shape) < min_side}:
        warn(f"instances under {min_side:.0f} pixels of the image may not be drawn: {format_names(sorted(small))}")
    return layers


def filter_known_attributes(attributes: InstanceAttributes, model: MakeASceneComponents) -> InstanceAttributes:
    vocabulary, pairs = model.config.attribute_vocabulary, {pair for row in attributes.values() for pair in row.items()}
    pairs -= {BEHIND_ATTRIBUTE} if model.config.drawings else set()
    if unknown := sorted((name, value) for name, value in pairs if value not in vocabulary.get(name, ())):
        names = [
            f"{name}: {value}"
            + format_suggestions(value if name in vocabulary else name, vocabulary.get(name, vocabulary))
            for name, value in unknown
        ]
        warn(f"ignored attributes that the model does not know: {format_names(names)}; see `scenewright info`")
    return {key: dict(pair for pair in row.items() if pair not in unknown) for key, row in attributes.items()}
