"""The role of each word in the storybook's captions, derived from the templates that generate them."""

import re
from collections.abc import Collection, Iterable, Mapping

from scenewright.data.storybook import caption_templates as templates
from scenewright.data.storybook.catalog import ASSETS, COLORS, HAIRSTYLES
from scenewright.text.bpe import split_words


def _collect_words(*groups: Iterable[str]) -> frozenset[str]:
    return frozenset(split_words(" ".join(phrase for group in groups for phrase in group)))


def _index_words(table: Mapping[str, Iterable[str]]) -> dict[str, str]:
    return {word: key for key, words in table.items() for word in _collect_words(words)}


def build_noun_table(known_kinds: Collection[str]) -> dict[str, str]:
    """Return each noun's kind. A shared noun belongs to the kind of that name, or else to the first that has it.

    A person of a kind that the model lacks, such as a king, is still a person.
    """
    assets = {kind: asset for kind, asset in ASSETS.items() if kind in known_kinds or asset.classes == ("person",)}
    nouns = [*((kind, asset.nouns) for kind, asset in assets.items()), *templates.PEOPLE.items()]
    return {noun: kind for kind, names in reversed(nouns) for noun in names} | {kind: kind for kind in assets}


KIND_BY_NOUN = build_noun_table(ASSETS)
NOUN_WORDS = _collect_words(KIND_BY_NOUN, map(templates.pluralize, KIND_BY_NOUN))  # also parts, such as "alarm"
GENERIC_NOUNS = _collect_words(["child children kid kids person people"])  # each names several kinds

COUNTS = {"a": 1, "an": 1, "one": 1, "single": 1, "pair": 2, "six": 6, "seven": 7}
COUNTS |= {word: count for count, words in templates.NUMBERS.items() for word in words if " " not in word}
DETERMINERS = _collect_words(COUNTS, templates.ARTICLES, ["some"])
NEGATIONS = _collect_words(["no without"])
CONNECTORS = _collect_words(
    [", . and also with in on at by to of up down over under above below beneath behind before after beside near next"],
    ["among across along through past against during as when is are was"],
)

POSE_BY_WORD = _index_words(templates.POSES)
VERB_HOMOGRAPHS = {"waves": "waving"}  # otherwise a background
COLLECTIVE_NOUNS = {"family": "man and a girl and a boy and a woman"}
RELATION_WORDS = {
    "riding": ["riding rides ride rode"],
    "holding": ["holding holds hold carrying carries hugging hugs eating eats reading reads wearing wears"],
    "in": ["in inside into driving drives"],
    "on": ["on onto upon top crossing crosses"],
    "under": ["under underneath beneath below"],
    "above": ["above over"],
    "behind": ["behind"],
    "before": ["front"],
    "left": ["left"],
    "right": ["right"],
    "following": ["following follows chasing chases"],
}
RELATION_BY_WORD = _index_words(RELATION_WORDS)
CONTACT_RELATIONS = ("riding", "holding", "in", "on", "under")
SIDE_BY_WORD = _index_words({"left": ["left"], "middle": ["middle centre center"], "right": ["right"]})
FACING_WORDS = _collect_words(templates.FACING)
AIRBORNE_WORDS = _collect_words(templates.AIRBORNE_WORDS, ["flies soaring gliding"])

# Words without effect, unless a subject takes a pose or a relation from them.
_ACTIONS = _collect_words(
    templates.VERBS["land"], templates.RELATIONS["beside"], templates.RELATIONS["with"], POSE_BY_WORD, ["hiding"]
)
_EFFECTIVE = _collect_words(["standing waving cheering alone together went hiding"], FACING_WORDS, AIRBORNE_WORDS)
ACTION_WORDS = _collect_words(_ACTIONS, templates.AIRBORNE_WORDS) - CONNECTORS - {"all", "itself"}
INERT_WORDS = (ACTION_WORDS - _EFFECTIVE) | _collect_words(templates.FILLERS)

SMALL_WORDS, LARGE_WORDS = _collect_words(templates.SMALL, ["baby"]), _collect_words(templates.LARGE)
SIZE_WORDS = SMALL_WORDS | LARGE_WORDS
COLOR_WORDS = _collect_words(COLORS, (asset.color for asset in ASSETS.values()), *templates.HAIRS.values()) - {"dark"}
OBJECT_ONLY_COLORS = COLOR_WORDS - _collect_words(COLORS, *templates.HAIRS.values())
PERSON_MODIFIERS = _collect_words(*templates.MOODS.values(), templates.OLD, ["waving cheering"])
CLOTHING_WORDS = _collect_words(*templates.OUTFITS.values(), ["wearing dressed"])
PERSON_FEATURES = _collect_words(CLOTHING_WORDS, ["hair skin beard bun bunches pigtails curly"])
BACKGROUND_MODIFIERS = _collect_words(
    ["bare bright clear deep empty falling fine fluffy hot late open paved pouring quiet rocky strange tall wooden"]
)
HAIR_AND_SKIN_MODIFIERS = _collect_words(*HAIRSTYLES.values(), *templates.SKINS.values()) - PERSON_FEATURES - {"dark"}
MODIFIERS = SIZE_WORDS | COLOR_WORDS | PERSON_MODIFIERS | BACKGROUND_MODIFIERS | INERT_WORDS | HAIR_AND_SKIN_MODIFIERS
MODIFIERS |= _collect_words(templates.AIRBORNE_WORDS, ["standing"])

# The words of each ground, backdrop, time of day and weather.
_TABLES = templates.GROUNDS, templates.BACKDROPS, templates.CROSSINGS, templates.TIMES, templates.CLEAR_TIMES
_BACKGROUNDS = [entry for table in (*_TABLES, templates.WEATHERS, templates.PLACES) for entry in table.values()]
BACKGROUND_GROUPS = [
    _collect_words(*entry) for entry in (*_BACKGROUNDS, templates.BEACH, templates.PATCHWORK, templates.MOON)
]
BACKGROUND_GROUPS.append(_collect_words(templates.EMPTY))
BACKGROUND_WORDS = _collect_words(*BACKGROUND_GROUPS) - DETERMINERS - CONNECTORS - MODIFIERS
BACKGROUND_WORDS -= {"edge", "front", "it", "out", "inside", "into"}
_CONDITIONS = (*templates.TIMES.values(), *templates.CLEAR_TIMES.values(), *templates.WEATHERS.values())
LOCATION_WORDS = BACKGROUND_WORDS - _collect_words(*(phrases for entry in _CONDITIONS for phrases in entry))
LOCATION_WORDS |= {"snow"}
DEFAULT_LOCATION, EMPTY_SCENE = "in a meadow", "an empty landscape"

# The phrases that name each place. A bare "moon" is the one in the sky.
PLACE_PHRASES = {name: {*entry.bare, *entry.prepositional} for name, entry in templates.PLACES.items()}
PLACE_PHRASES["moon"] = set(templates.MOON.prepositional)
PLACE_PHRASES["room"], PLACE_PHRASES["bedroom"] = PLACE_PHRASES["bedroom"], {"bedroom", "nursery"}
PLACE_PROPS = {
    "bedroom": ("bed", "window"),
    "room": ("window",),
    "kitchen": ("stove",),
    "classroom": ("blackboard", "table"),
    "underwater": ("coral",),
    "space": ("planet",),
    "moon": ("earth",),
}
# Where a kind is, if the prompt names no location.
_HABITATS = {
    "under the sea": ", ".join(["coral", *(kind for kind, asset in ASSETS.items() if asset.zone == "sea")]),
    "on the sea": "boat, canoe, speedboat, ferry, island",
    "in a pond": "swan",
    "on the beach": "crab, lobster, shell",
    "in the snow": "penguin, polar bear, snowman, santa, sled",
    "in the desert": "camel, cactus, scorpion",
    "in the bedroom": "bed, mirror",
    "in the living room": "sofa, television, bath, toilet",
    "in a storm": "lightning",
    "in the kitchen": "stove, table, chef, bowl, teapot",
    "in the classroom": "teacher, blackboard",
    "in space": "planet, satellite",
}
HABITAT_BY_KIND = {kind: phrase for phrase, kinds in _HABITATS.items() for kind in kinds.split(", ")}

# All other words of the captions, such as "picture", "left" and "middle". They name nothing to draw.
NEUTRAL_WORDS = _collect_words(
    (re.sub(r"{\w+}", "", template) for template in templates.SENTENCE_TEMPLATES),
    *(*templates.VERBS.values(), *templates.RELATIONS.values(), *templates.SIDES, *BACKGROUND_GROUPS),
    *(templates.CONJUNCTIONS, templates.FACING, RELATION_BY_WORD),
)


def is_recolorable(kind: str, color: str) -> bool:
    """Whether the training data has instances of `kind` in `color`. For a person, that is hair or clothes."""
    if kind in HAIRSTYLES:
        return color not in OBJECT_ONLY_COLORS
    asset, names = ASSETS.get(kind), {color, {"gray": "grey", "orange": "ginger"}.get(color)}
    return bool(asset and (asset.color in names or (asset.is_recolorable and color in COLORS)))
