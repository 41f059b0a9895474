"""Generates captions for a sample. Like human captions, they vary in wording and omit some details."""

import re
from collections import defaultdict
from random import Random
from typing import NamedTuple

from scenewright.data.storybook import caption_templates as templates
from scenewright.data.storybook.background_sampling import BackgroundSpec, choose_weighted
from scenewright.data.storybook.caption_templates import PhraseTemplates
from scenewright.data.storybook.catalog import (
    ACTION_POSES,
    ASSETS,
    CELL_SIZE,
    InstanceSpec,
    SpriteAttributes,
    get_asset_spec,
)

SMALL_EXTENT, LARGE_EXTENT = 56, 140  # pixels

NounPhrases = list[tuple[str, list[InstanceSpec]]]  # each phrase with the instances that it names


class Caption(NamedTuple):
    """A caption's text, with the instances and background properties that it mentions."""

    text: str
    instance_phrases: NounPhrases
    background_phrases: tuple[PhraseTemplates, ...]


def normalize_caption(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))


def generate_caption(
    background: BackgroundSpec, instances: list[InstanceSpec], rng: Random, held_out: bool = False
) -> Caption:
    """With `held_out`, the sentence template is one that is excluded from training."""
    phrases = _choose_background_phrases(background, rng)
    mentioned = tuple(phrases)
    # A user who sketches the objects may leave them out of the prompt.
    if not instances or (all(instance.is_plain for instance in instances) and rng.random() < 0.15):
        prefix = [choose_weighted(rng, templates.EMPTY)] if not instances and rng.random() < 0.6 else []
        if phrases and not prefix and rng.random() < 0.5:
            prefix.append(choose_weighted(rng, phrases.pop(0).bare))
        return Caption(" ".join(prefix + [choose_weighted(rng, x.prepositional) for x in phrases]), [], mentioned)
    noun_phrases = _describe_instances(instances, rng)
    objects = _join_phrases(noun_phrases, background, rng)
    if rng.random() < 0.08 and not held_out:  # keyword style
        keywords = [re.sub(r"^an? ", "", objects), *(choose_weighted(rng, x.bare) for x in phrases)]
        return Caption(", ".join(keywords), noun_phrases, mentioned)
    context = [choose_weighted(rng, x.prepositional) for x in phrases]
    if rng.random() < 0.25:
        objects += " " + choose_weighted(rng, templates.VERBS.get(instances[-1].attributes.zone, ("is",)))
    template = choose_weighted(rng, templates.HELD_OUT_TEMPLATES if held_out else templates.SENTENCE_TEMPLATES)
    last = context.pop() if context and "{last}" in template else ""
    text = template.format(objects=objects, context=" ".join(context), last=last)
    return Caption(re.sub(r"\s+", " ", text).strip(" ,").replace(" .", "."), noun_phrases, mentioned)


def _choose_background_phrases(background: BackgroundSpec, rng: Random) -> list[PhraseTemplates]:
    """Choose which of location, weather and time to mention. Non-default values are nearly always mentioned."""
    if background.patchwork:
        options = [(templates.PATCHWORK, 1.0)]
    elif background.place:
        is_moon = background.ground == "gravel" and rng.random() < 0.8
        options = [(templates.MOON if is_moon else templates.PLACES[background.place], 1.0)]
    elif (background.ground, background.backdrop) == ("sand", "sea"):
        options = [(templates.BEACH, 0.95)]
    else:
        options = [(templates.GROUNDS[background.ground], 0.45 if background.ground == "grass" else 0.95)]
        if backdrop := background.backdrop:
            options.append((templates.BACKDROPS[backdrop], 0.55 if backdrop in ("mountain", "tree") else 0.93))
    if background.crossing and not background.patchwork:
        options.append((templates.CROSSINGS[background.crossing], 0.93))
    if background.weather == "clear" and rng.random() < 0.35 and background.time in templates.CLEAR_TIMES:
        options.append((templates.CLEAR_TIMES[background.time], 1))
    else:
        if background.weather in templates.WEATHERS:
            options.append((templates.WEATHERS[background.weather], 0.3 if background.weather == "cloudy" else 0.98))
        options.append((templates.TIMES[background.time], 0.3 if background.time == "day" else 0.97))
    return [phrases for phrases, probability in options if rng.random() < probability]


def _describe_instances(instances: list[InstanceSpec], rng: Random) -> NounPhrases:
    groups: dict[object, list[InstanceSpec]] = defaultdict(list)
    separate_people = rng.random() < (0.9 if sum(instance.attributes.is_person for instance in instances) < 3 else 0.4)
    for instance in sorted(instances, key=lambda instance: instance.center_x):
        attributes = instance.attributes
        person_key = instance if separate_people else "people"
        groups[person_key if attributes.is_person else attributes._replace(facing="", skin="")].append(instance)
    ordered = sorted(groups.values(), key=lambda _: rng.random())
    # Instances of one class are named from left to right, so that word order identifies them.
    class_names = {instance.class_name for instance in instances}
    queues = {name: [group for group in groups.values() if group[0].class_name == name] for name in class_names}
    ordered = [queues[group[0].class_name].pop(0) for group in ordered]
    if len(ordered) > 1 and all(instance.is_plain for instance in ordered[-1]) and rng.random() < 0.04:
        ordered.pop()
    return [(_describe_group(group, rng, brief=len(ordered) > 2), group) for group in ordered]


def _join_phrases(noun_phrases: NounPhrases, background: BackgroundSpec, rng: Random) -> str:
    names, groups = [name for name, _ in noun_phrases], [group for _, group in noun_phrases]
    if len(names) == 2 and len(groups[0]) == len(groups[1]) == 1 and rng.random() < 0.4:
        relation = choose_weighted(rng, templates.RELATIONS[_choose_relation(groups[0][0], groups[1][0], rng)])
        return f"{names[0]} {relation} {names[1]}"
    if len(names) <= 2 and rng.random() < 0.2 * len(names):
        names = [name + _describe_side(group, background, rng) for name, group in noun_phrases]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {choose_weighted(rng, templates.CONJUNCTIONS)} {names[-1]}"


def _choose_relation(a: InstanceSpec, b: InstanceSpec, rng: Random) -> str:
    overlaps_in_x = abs(a.center_x - b.center_x) < (a.width + b.width) / 2
    if overlaps_in_x and (a.bottom <= b.top or b.bottom <= a.top):
        return "above" if a.top < b.top else "below"
    if overlaps_in_x:
        return "behind" if a.bottom < b.bottom else "before"
    if rng.random() < 0.6:
        return "left" if a.center_x < b.center_x else "right"
    return "beside" if abs(a.bottom - b.bottom) <= 2 * CELL_SIZE else "with"


def _describe_side(group: list[InstanceSpec], background: BackgroundSpec, rng: Random) -> str:
    sides = {int(x > 0.41) + int(x > 0.59) for x in (instance.center_x / background.size[0] for instance in group)}
    return " " + choose_weighted(rng, templates.SIDES[sides.pop()]) if len(sides) == 1 else ""


def _describe_group(group: list[InstanceSpec], rng: Random, brief: bool) -> str:
    """Return one noun phrase for all instances of `group`."""
    attributes, words, suffix = group[0].attributes, [], ""
    if rng.random() < 0.06:
        words.append(choose_weighted(rng, templates.FILLERS))
    if all(instance.extent < SMALL_EXTENT for instance in group) and rng.random() < 0.5:
        words.append(choose_weighted(rng, templates.SMALL))
    elif all(instance.extent > LARGE_EXTENT for instance in group) and rng.random() < 0.5:
        words.append(choose_weighted(rng, templates.LARGE))
    if any(instance.is_airborne for instance in group):
        words.append(choose_weighted(rng, templates.AIRBORNE_WORDS))
    if attributes.is_person and len(group) > 1:
        kinds = {instance.attributes.kind for instance in group}
        noun = attributes.kind if len(kinds) == 1 else "child" if kinds == {"boy", "girl"} else "person"
    elif attributes.is_person:
        adjectives, noun, suffix = _describe_person(attributes, rng, 0.4 if brief else 1)
        words += adjectives
    else:
        asset = get_asset_spec(attributes.kind)
        noun = asset.nouns[0] if rng.random() < 0.5 else choose_weighted(rng, asset.nouns)
        color_probability = 0.2 if attributes.colour == asset.color else 0.8 if asset.allows_any_color else 1
        if asset.style == "figure":
            suffix = f" in {attributes.colour}" if attributes.colour != asset.color else ""
        elif attributes.colour and rng.random() < color_probability:
            words.append(attributes.colour)
    if attributes.pose in ACTION_POSES and all(instance.attributes.pose == attributes.pose for instance in group):
        verb = choose_weighted(rng, templates.POSES[attributes.pose])
        if verb.endswith("ing") and rng.random() < 0.3:
            words.append(verb)
        else:
            suffix += f" {verb}"
    if len(group) > 1:
        number = choose_weighted(rng, templates.NUMBERS[len(group)])
        return " ".join([number, *words, templates.pluralize(noun)]) + suffix
    if attributes.facing and rng.random() < 0.08:
        suffix += f" {choose_weighted(rng, templates.FACING)} {attributes.facing}"
    if not (attributes.is_person or words or attributes.kind in ASSETS) and rng.random() < 0.7:
        return noun  # a custom character's name takes no article
    article = choose_weighted(rng, {"an" if [*words, noun][0][0] in "aeiou" else "a": 14, **templates.ARTICLES})
    return " ".join([article, *words, noun]) + suffix


def _describe_person(attributes: SpriteAttributes, rng: Random, detail: float) -> tuple[list[str], str, str]:
    """Return the adjectives, the noun and the suffix. `detail` scales the probability of optional attributes."""
    detail *= choose_weighted(rng, (0.3, 1, 1.6))
    adjectives, features = [], []
    if rng.random() < (0.2 if attributes.mood == "happy" else 0.95):
        adjectives.append(choose_weighted(rng, templates.MOODS[attributes.mood]))
    if attributes.pose not in ACTION_POSES and rng.random() < 0.3 * detail:
        adjectives.append(attributes.pose)
    hair = [choose_weighted(rng, templates.HAIRS[attributes.hair])] if rng.random() < 0.5 * detail else []
    if attributes.hair == "grey" and not hair:
        adjectives.append(choose_weighted(rng, templates.OLD))
    mention_style = rng.random() < 0.35 * detail
    if mention_style and attributes.hairstyle not in templates.HAIRSTYLES:
        hair.insert(0, attributes.hairstyle)
    if len(hair) == 1 and hair[0] in ("blond", "blonde", "ginger") and rng.random() < 0.4:
        adjectives.append(hair[0])
    elif hair:
        features.append(" ".join([*hair, "hair"]))
    if mention_style and attributes.hairstyle in templates.HAIRSTYLES:
        features.append(choose_weighted(rng, templates.HAIRSTYLES[attributes.hairstyle]))
    if rng.random() < 0.3 * detail:
        features.append(f"{choose_weighted(rng, templates.SKINS[attributes.skin])} skin")
    suffix = [f" with {' and '.join(features)}"] if features else []
    if rng.random() < 0.6 * detail:
        color = attributes.colour
        outfit = f"a {color} {choose_weighted(rng, templates.OUTFITS[attributes.kind in ('girl', 'woman')])}"
        clothes = choose_weighted(rng, (f"in {color}", f"in {outfit}", f"wearing {outfit}", f"dressed in {color}"))
        suffix.insert(choose_weighted(rng, (0, 1, 1)), f" {clothes}")
    return adjectives, choose_weighted(rng, templates.PEOPLE[attributes.kind]), "".join(suffix)
