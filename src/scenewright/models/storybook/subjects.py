"""Interprets a parsed prompt: one subject for each instance to draw, with its attributes and its relation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from scenewright.data.storybook.catalog import COLORS, HAIRSTYLES, AssetSpec, get_asset_spec
from scenewright.models.storybook import lexicon
from scenewright.models.storybook.kinds import KIND_ATTRIBUTE
from scenewright.models.storybook.prompt_parser import Mention, ParsedPrompt

MAX_SUBJECTS = 10
PLURAL_COUNT = 3  # for a plural without a number
SMALL_SCALE, LARGE_SCALE = 0.75, 1.35
CLOTHING_PHRASE_LENGTH = 3  # words after a noun that can have the color of its clothes, as in "wearing a red"
GROUP_COLORS = ("blue", "red", "green", "yellow", "purple")  # of the clothes of several animals of one kind


@dataclass(eq=False)
class Subject:
    """`attributes` are those that the prompt states, and `defaults` those that it implies by stating nothing."""

    kind: str
    asset: AssetSpec
    attributes: dict[str, str]
    defaults: dict[str, str] = field(default_factory=dict)
    scale: float = 1
    side: str = ""  # "left", "middle" or "right"
    relation: str = ""  # a key of `lexicon.RELATION_WORDS`, which relates it to `anchor`
    anchor: Subject | None = None
    is_airborne: bool = False
    is_optional: bool = False  # a further instance of a plural without a number, which a sketch need not have
    is_prop: bool = False  # implied by the place


class SubjectBuilder:
    """`assets` has the model's kinds, and `list_poses` their poses. `effective_words` collects the words used."""

    def __init__(self, assets: Mapping[str, AssetSpec], list_poses: Callable[[str], Collection[str]]) -> None:
        self._assets, self._list_poses = assets, list_poses
        self.effective_words: set[str] = set()

    def build_subjects(self, parsed: ParsedPrompt, with_contact: bool) -> list[Subject]:
        """Return the subjects in the prompt's order, and then the place's props."""
        groups: list[tuple[Mention, list[Subject]]] = []
        for mention in parsed.mentions:
            earlier = next((group for other, group in groups if other.kind == mention.kind), None)
            # In "a dog sees a cat, and the dog runs" there is one dog.
            is_repeated = mention.prefix == ["the"] or get_asset_spec(mention.kind).zone == "sky"
            group = (
                earlier if earlier and is_repeated else self._expand_mention(mention, mention is parsed.mentions[-1])
            )
            groups.append((mention, group))
        for (mention, group), (following, anchors) in pairwise(groups):
            if group is not anchors:
                self._link_subjects(group[0], anchors[0], [*_list_link_words(mention), *following.prefix], with_contact)
        # Beyond the limit, each mention keeps its first instances.
        ranks = {subject: rank for _, group in groups for rank, subject in enumerate(group)}
        kept = sorted(ranks, key=ranks.__getitem__)[:MAX_SUBJECTS]
        subjects = [subject for subject in ranks if subject in kept]
        props = set(lexicon.PLACE_PROPS.get(parsed.place, ())) & self._assets.keys() if with_contact else set()
        props -= {subject.kind for subject in subjects}
        return subjects + [
            Subject(kind, self._assets[kind], {KIND_ATTRIBUTE: kind}, is_prop=True) for kind in sorted(props)
        ]

    def _expand_mention(self, mention: Mention, is_last: bool) -> list[Subject]:
        kind, words = mention.kind, [*mention.prefix, *mention.suffix]
        asset = self._assets.get(kind) or get_asset_spec(kind)
        attributes = self._read_attributes(mention, asset)
        triples = zip(words, words[1:], [*words[2:], ""], strict=False)
        sides = [lexicon.SIDE_BY_WORD.get(word) for first, word, last in triples if first == "the" and last != "of"]
        side = next(filter(None, reversed(sides)), "")
        scale = SMALL_SCALE if lexicon.SMALL_WORDS & {*mention.prefix} else 1.0
        scale = LARGE_SCALE if lexicon.LARGE_WORDS & {*mention.prefix} else scale
        # In "a boy flying a kite", the verb has an object.
        is_airborne = bool(lexicon.AIRBORNE_WORDS & {*(words if is_last or not mention.suffix else words[:-1])})
        count = mention.max_count or PLURAL_COUNT
        subjects = []
        for index in range(count):
            defaults = {"pose": "standing"} if "standing" in self._list_poses(kind) else {}
            if asset.color and (asset.style == "figure" or not asset.allows_any_color):
                is_varied = count > 1 and asset.style == "figure" and bool(asset.file)
                defaults["colour"] = GROUP_COLORS[index % len(GROUP_COLORS)] if is_varied else asset.color
            subject = Subject(kind, asset, dict(attributes), defaults, scale, side, is_airborne=is_airborne)
            subject.is_optional = index > 0 and not mention.max_count
            subjects.append(subject)
        return subjects

    def _read_attributes(self, mention: Mention, asset: AssetSpec) -> dict[str, str]:
        """Return the kind, pose, facing and color that `mention` states."""
        kind, words = mention.kind, [*mention.prefix, *mention.suffix]
        # The layout model chooses for a noun such as "child".
        attributes = {KIND_ATTRIBUTE: kind} if mention.is_specific and kind in self._assets else {}
        if pose_words := [word for word in words if lexicon.POSE_BY_WORD.get(word) in self._list_poses(kind)]:
            attributes["pose"] = lexicon.POSE_BY_WORD[pose_words[0]]
            self.effective_words.update(pose_words)
        for previous, word in pairwise(words):
            if word in ("left", "right") and previous in lexicon.FACING_WORDS and asset.style != "frontal":
                attributes["facing"] = word
        color_words = mention.suffix[:CLOTHING_PHRASE_LENGTH] if asset.style == "figure" else mention.prefix
        if kind not in HAIRSTYLES and asset.is_recolorable and (colors := [x for x in color_words if x in COLORS]):
            attributes["colour"] = colors[0]
        return attributes

    def _link_subjects(self, subject: Subject, anchor: Subject, words: Sequence[str], with_contact: bool) -> None:
        word = next((word for word in reversed(words) if word in lexicon.RELATION_BY_WORD), "")
        relation = lexicon.RELATION_BY_WORD.get(word, "")
        if relation == "holding" and {"to", "at"} & {*words}:  # "reading to a child", "eating at a table"
            return
        if relation and (with_contact or relation not in lexicon.CONTACT_RELATIONS):
            subject.relation, subject.anchor = relation, anchor
            self.effective_words.add(word)
            pose = "sleeping" if (relation, anchor.kind) == ("in", "bed") else "sitting"
            is_seat = anchor.asset.classes[0] != "house"
            if relation in ("riding", "in", "on") and is_seat and pose in self._list_poses(subject.kind):
                subject.defaults["pose"] = pose
            stated_pose = subject.attributes.get("pose", "")
            if relation == "following" and stated_pose in self._list_poses(anchor.kind):  # in a chase, both run
                anchor.defaults["pose"] = stated_pose


def _list_link_words(mention: Mention) -> list[str]:
    """Return the words that lead to the next mention: in "on the beach and under", only "under"."""
    words = mention.suffix
    is_boundary = [word in (",", "and") or word in lexicon.LOCATION_WORDS for word in words]
    return words[len(words) - is_boundary[::-1].index(True) :] if any(is_boundary) else words
