"""Kinds of instance that have no class of their own, such as rabbit or girl. Importing this needs no torch."""

from dataclasses import replace

from scenewright.data.storybook.caption_templates import pluralize
from scenewright.data.storybook.catalog import ASSETS, HAIRSTYLES
from scenewright.models.storybook.lexicon import GENERIC_NOUNS, build_noun_table
from scenewright.networks.config import MakeASceneConfig
from scenewright.scene.classes import ClassList

KIND_ATTRIBUTE = "kind"
# The classes that can represent each kind, the usual one first.
KIND_CLASSES = {kind: asset.classes for kind, asset in ASSETS.items()} | dict.fromkeys(HAIRSTYLES, ("person",))


def add_kinds(config: MakeASceneConfig, classes: ClassList) -> ClassList:
    """Return `classes` with each kind that the model was trained on, and their synonyms and plurals.

    A class of the same name wins if the model knows it.
    """
    known_classes = {classes[label].name for label in config.labels}
    trained = [kind for kind in config.attribute_vocabulary.get(KIND_ATTRIBUTE, ()) if kind in KIND_CLASSES]
    trained = [kind for kind in trained if KIND_CLASSES[kind][0] in known_classes]
    kinds = {kind: (KIND_CLASSES[kind][0], {KIND_ATTRIBUTE: kind}) for kind in trained}
    nouns = {
        noun: kind for noun, kind in build_noun_table(kinds).items() if kind in kinds and noun not in GENERIC_NOUNS
    }
    aliases = {name: kinds[kind] for noun, kind in nouns.items() for name in (pluralize(noun), noun)}
    kinds = {name: kind for name, kind in kinds.items() if name not in known_classes}
    # A noun such as "tree" keeps meaning its class, which then has a kind for a single instance.
    singles = {name: kind for name, kind in aliases.items() if name in known_classes and name != kind[0]}
    aliases = {name: kind for name, kind in aliases.items() if name not in known_classes and name not in kinds}
    proxy_kinds = frozenset(kind for kind in kinds if len(KIND_CLASSES[kind]) > 1)
    return replace(classes.add_kinds(kinds), proxy_kinds=proxy_kinds, kind_aliases=aliases, single_kinds=singles)
