"""The vocabulary and templates of storybook captions."""

import re
from typing import NamedTuple


class PhraseTemplates(NamedTuple):
    """Synonymous phrases for a location, time or weather: as bare nouns, and with a preposition."""

    bare: tuple[str, ...]
    prepositional: tuple[str, ...]


def _split(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _combine(nouns: str, prepositions: str, irregular: str = "") -> PhraseTemplates:
    """Combine every preposition with every noun. The `irregular` phrases are repeated to about the same total."""
    bare = _split(nouns)
    prepositional = [f"{preposition} {noun}" for preposition in _split(prepositions) for noun in bare]
    extra = _split(irregular) if irregular else ()
    without_articles = (noun.removeprefix("the ").removeprefix("a ") for noun in bare)
    return PhraseTemplates(
        (*bare, *without_articles), (*prepositional, *extra * max(1, len(prepositional) // max(1, len(extra))))
    )


GROUNDS = {
    "grass": _combine("the grass, a meadow, a field, the park, a grassy hill, a farm, a lawn, green hills, a pasture",
                      "in, on", "in the countryside, on the savanna, up a hill, on the green grass"),
    "flower": _combine("the flowers, a garden, a field of flowers, the daisies", "in, among", "in spring"),
    "sand": _combine("the sand, the desert, the dunes, sandy ground, a hot desert", "in, on, across"),
    "snow": _combine("the snow, a snowy field, a snowy slope, deep snow, the ice, snowy ground", "in, on, through",
                     "in winter, in the snow"),
    "road": _combine("the road, a street, a highway, a road, the street", "on, down, along, in"),
    "sea": _combine("the sea, the ocean, the water, the waves, a lake, the open sea", "on, over, in, across",
                    "out at sea"),
    "dirt": _combine("bare ground, the mud, the dirt, the soil, a muddy yard", "on, in"),
    "pavement": _combine("the pavement, a sidewalk, a paved yard, a square, a playground", "on, in"),
    "wooden floor": _combine("a wooden floor, a deck, the floorboards, a porch, a pier, a stage", "on"),
}  # fmt: skip
BEACH = _combine("the beach, a sandy beach, the seaside, the shore, the seashore, a beach", "on, at, to, along")
BACKDROPS = {
    "mountain": _combine("the mountains, a mountain, the peaks, tall mountains, rocky cliffs",
                         "in, below, near, by, above", "with mountains behind, in a valley"),
    "tree": _combine("the forest, the woods, a forest, some trees, the trees, a wood",
                     "in, by, near, past, in front of", "with trees behind, at the edge of a forest"),
    "sea": _combine("the sea, the ocean, the coast, a bay, a lake", "by, near, beside"),
    "building": _combine("the city, a town, tall buildings, a city, the skyline, skyscrapers", "in, near", "in town"),
    "fence": _combine("a fence, a wooden fence, the fence", "by, near, along, in front of"),
    "brick wall": _combine("a brick wall, a wall, the wall", "by, near, against, in front of"),
}  # fmt: skip
CROSSINGS = {
    "river": _combine("a river, the river, a stream, a brook, the riverbank", "by, beside, near, at"),
    "road": _combine("a road, a lane, the road, a path", "by, beside, near"),
}
PLACES = {
    "bedroom": _combine("the bedroom, a bedroom, her bedroom, his room, the nursery, the living room, a room", "in",
                        "at home, indoors"),
    "kitchen": _combine("the kitchen, a kitchen", "in"),
    "classroom": _combine("the classroom, a classroom, class, the library", "in"),
    "cave": _combine("a cave, the cave, a den, a burrow, a dark cave, a tunnel", "in, inside, into"),
    "underwater": _combine("the seabed", "on", "under the sea, underwater, under the water, under the ocean"),
    "pond": _combine("a pond, the pond, a puddle, a pool", "in, by, at, on, into"),
    "jungle": _combine("the jungle, a jungle, the rainforest", "in, through"),
    "autumn": _combine("autumn, the autumn, the fall, the autumn leaves, the autumn forest, the autumn woods", "in",
                       "on an autumn day"),
    "space": _combine("space, outer space, the galaxy", "in, through, into"),
}  # fmt: skip
MOON = _combine("the moon", "on, to", "on the moon in space")
PATCHWORK = _combine("a patchwork land, a strange land, a dream", "in")
TIMES = {
    "day": _combine("the morning, the afternoon, the day, daytime, daylight, a bright day, summer", "in, during",
                    "by day, at noon, at midday, one morning, on a fine day"),
    "sunset": _combine("sunset, dusk, twilight, sundown, sunrise, dawn, evening", "at",
                       "in the evening, as the sun goes down, one evening, under an orange sky, at sunset"),
    "night": _combine("night, midnight, bedtime, nighttime", "at",
                      "after dark, in the night, in the dark, late at night, on a dark night, at night"),
}  # fmt: skip
CLEAR_TIMES = {
    "day": _combine("the sun, the sunshine, a clear sky, a blue sky, a sunny morning, bright sunlight", "in, under",
                    "on a sunny afternoon, on a clear morning, one sunny day"),
    "night": _combine("the moon, the stars, a starry sky, moonlight, a starry night, the night sky", "under, beneath",
                      "by moonlight, on a clear night, in moonlight"),
}  # fmt: skip
WEATHERS = {
    "cloudy": _combine("clouds, a cloudy sky, fluffy clouds, the clouds", "under, beneath, with"),
    "rain": _combine("the rain, a storm, a shower, rainy weather, pouring rain", "in",
                     "as it rains, when it is raining"),
    "snowfall": _combine("falling snow, a blizzard, a snowstorm, snowflakes", "in, with",
                         "as it snows, when it is snowing"),
}  # fmt: skip

_PREFIXES = _split(
    "a picture of, a drawing of, an illustration of, here is, i can see, this is, there is, there are, "
    "there was, once upon a time, draw, show me, please paint, a cartoon of, a scene with, look at"
)
SENTENCE_TEMPLATES = {
    "{objects} {context}": 20,
    "{objects} {context}.": 4,
    "{last}, {objects} {context}": 3,
    "{objects} {context}, {last}": 1,
    **{prefix + " {objects} {context}": 0.25 for prefix in _PREFIXES},
}
HELD_OUT_TEMPLATES = (
    "{context} there is {objects} {last}",
    "{last} i can see {objects}, {context}.",
    "{objects}, {last} {context}",
)
EMPTY = _split("a landscape, an empty landscape, a quiet view, an empty scene, nobody, scenery")
VERBS = {
    "land": _split(
        "standing, waiting, playing, grazing, driving, parked, eating, is, are, stands, plays, went, goes, lives, "
        "alone, together, all by itself, having fun, riding"
    ),
    "air": _split("flying, flies, soaring, up high, high in the sky, in the air, in the sky, gliding"),
    "water": _split("sailing, sails, drifting, bobbing"),
    "sea": _split("swimming, swims, swim, diving"),
}
POSES = {
    "standing": _split("standing, stands, stand, stood"),
    "waving": ("waving",),
    "cheering": _split("cheering, cheers"),
    "walking": _split("walking, walks, walk, walked, marching, strolling"),
    "running": _split("running, runs, run, ran, racing, races, galloping, chasing, chases"),
    "jumping": _split("jumping, jumps, jump, jumped, hopping, hops, leaping, leaps, dancing, dances"),
    "sitting": _split("sitting, sits, sit, sat, resting"),
    "sleeping": _split("sleeping, sleeps, sleep, asleep, slept, sleepy, napping, dreaming, lying"),
}
CONJUNCTIONS = {"and": 14, "with": 3, "near": 1, "and also": 0.3, "and there is": 0.3, "meets": 0.3}
RELATIONS = {
    "above": _split("above, over, high above, flying over"),
    "below": _split("below, under, beneath, looking up at, flying"),
    "behind": _split("behind, hiding behind"),
    "before": _split("in front of, before"),
    "left": _split("to the left of, left of"),
    "right": _split("to the right of, right of"),
    "beside": _split("next to, beside, by, playing with, holding, following, feeding"),
    "with": _split("with, and, watching, sees, finds, flying, looking at"),
}
SIDES = (
    _split("on the left, at the left, on the left side"),
    _split("in the middle, in the centre, in the center"),
    _split("on the right, at the right, on the right side"),
)
FACING = _split("facing, looking, going")
ARTICLES = {"the": 2, "one": 0.7, "my": 0.4, "his": 0.3, "her": 0.3, "their": 0.15, "our": 0.1, "a single": 0.2}
NUMBERS = {
    2: _split("two, two, 2, a pair of"),
    3: _split("three, three, 3"),
    4: _split("four, 4"),
    5: _split("five, 5"),
}
PLURALS = {"person": "people", "child": "children", "mouse": "mice", "goose": "geese", "ox": "oxen", "cactus": "cacti",
           "tomato": "tomatoes", "potato": "potatoes", "volcano": "volcanoes"}  # fmt: skip
PLURALS |= {
    noun: noun for noun in _split("sheep, broccoli, deer, cattle, bison, moose, grapes, sweets, bricks, sticks")
}
PLURAL_ENDINGS = {
    "fish$": "fish",
    "man$": "men",
    "(?<=l|a)f$": "ves",
    "(?<=[^aeiou])y$": "ies",
    "(?<=s|x)$|(?<=[cs]h)$": "es",
}
SMALL, LARGE = _split("small, little, tiny, distant"), _split("big, large, huge, giant, enormous")
AIRBORNE_WORDS = _split("floating, flying, hovering")
FILLERS = _split("cute, lovely, friendly, nice, pretty, funny, beautiful, brave, young, new, magic, lonely, busy, toy")

PEOPLE = {
    "boy": {"boy": 8, "child": 1, "kid": 0.5, "person": 0.3, "brother": 0.3, "son": 0.2},
    "girl": {"girl": 8, "child": 1, "kid": 0.5, "person": 0.3, "sister": 0.3, "daughter": 0.2},
    "man": {"man": 8, "person": 1, "father": 0.5, "dad": 0.3, "daddy": 0.3, "uncle": 0.2},
    "woman": {"woman": 8, "person": 1, "mother": 0.5, "mum": 0.2, "mom": 0.2, "lady": 0.5}
    | {"mummy": 0.2, "mommy": 0.2, "aunt": 0.2},
}
OLD = _split("old, elderly")
MOODS = {
    "happy": _split("happy, smiling, cheerful, laughing"),
    "sad": _split("sad, unhappy, crying, worried"),
    "surprised": _split("surprised, amazed, scared, shocked"),
}
HAIRS = {"black": ("black", "dark"), "brown": ("brown",), "blond": ("blond", "blonde", "fair", "golden"),
         "ginger": ("ginger", "red"), "grey": ("grey", "gray", "white")}  # fmt: skip
HAIRSTYLES = {"bunches": ("bunches", "pigtails"), "beard": ("a beard",), "bun": ("a bun",)}
SKINS = {"light": ("light", "pale", "fair"), "tan": ("tan", "olive"), "dark": ("dark", "brown")}
OUTFITS = {True: _split("dress, dress, frock, coat"), False: _split("shirt, shirt, sweater, jumper, top, coat, jacket")}


def pluralize(noun: str) -> str:
    *modifiers, head = noun.split()
    ending = next((pair for pair in PLURAL_ENDINGS.items() if re.search(pair[0], head)), ("$", "s"))
    return " ".join([*modifiers, PLURALS.get(head) or re.sub(*ending, head, count=1)])
