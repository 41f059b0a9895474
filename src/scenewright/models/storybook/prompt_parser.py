"""Finds the objects that a prompt names, and the words that the storybook model cannot act on.

The model has only seen well-formed captions. Given "a red and a dog", the remainder of "a red yak and a dog", it would
supply a noun of its own. So a noun phrase whose noun is unknown is dropped whole.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scenewright.data.storybook.caption_templates import pluralize
from scenewright.data.storybook.catalog import HAIRSTYLES, get_asset_spec
from scenewright.models.storybook import lexicon
from scenewright.text.base import is_punctuation

LEADING_WORDS = {*lexicon.DETERMINERS, *lexicon.NEGATIONS, "of"}  # can precede a determiner in the same phrase
PREDICATE_MARKERS = {"in", "is", "are", "was", "wearing"}  # a color after one of these is not a noun


@dataclass
class Mention:
    kind: str
    max_count: int | None  # None for a plural without a number
    is_specific: bool = True  # false for a noun of several kinds, such as "child"
    prefix: list[str] = field(default_factory=list)  # its determiners, modifiers and unknown words
    suffix: list[str] = field(default_factory=list)  # the words up to the next mention


@dataclass
class ParsedPrompt:
    words: list[str] = field(default_factory=list)  # for the text encoder
    background_words: list[str] = field(default_factory=list)  # those of `words` that describe the background
    mentions: list[Mention] = field(default_factory=list)
    inert_words: list[str] = field(default_factory=list)  # known, but without effect in this prompt
    expanded_words: set[str] = field(default_factory=set)  # unknown, but replaced by known ones
    is_empty: bool = False
    has_subject: bool = False  # the prompt starts with its first mention, as a character's description does
    has_background: bool = False
    has_location: bool = False  # a background other than a time or a weather
    place: str = ""  # a key of `lexicon.PLACE_PHRASES`
    has_learned_words: bool = False  # from fine-tuning on other captions, so they may name any object

    @property
    def is_usable(self) -> bool:
        return bool(self.mentions) or self.has_background or self.has_learned_words


class _Phrase(NamedTuple):
    prefix: list[str]  # determiners, modifiers and unknown words
    head: str  # the word that ends the prefix, or "" if that is a connector or a determiner


class PromptParser:
    def __init__(self, known_words: Collection[str], kind_by_noun: Mapping[str, str]) -> None:
        self._known_words = known_words
        self._singulars = kind_by_noun.keys()
        self._plurals = {pluralize(noun): kind for noun, kind in kind_by_noun.items()}
        self._nouns = {noun: kind for noun, kind in (self._plurals | {**kind_by_noun}).items() if self._is_known(noun)}
        self._max_noun_length = max((len(noun.split()) for noun in self._nouns), default=1)

    def parse(self, words: Sequence[str]) -> ParsedPrompt:
        """`words` are the result of `split_words`."""
        result, previous = ParsedPrompt(is_empty=not words), ""
        words = [word for word in words if self._is_known(word) or not is_punctuation(word)]
        for prefix, head in self._split_phrases([*self._rewrite_words(words, result)]):
            last_mention = result.mentions[-1] if result.mentions else None
            if head and lexicon.NEGATIONS.isdisjoint(prefix):
                is_first = previous in ("", ",") and not result.mentions
                self._add_phrase(result, prefix, head, previous)
                result.has_subject |= is_first and bool(result.mentions)
            else:
                self._add_headless_phrase(result, [*prefix, head] if head else prefix, previous)
            if result.mentions and result.mentions[-1] is last_mention:
                is_dropped = not head and not lexicon.DETERMINERS.isdisjoint(prefix)  # it ends a relation
                result.mentions[-1].suffix += [*prefix, "," if is_dropped else head] if head or is_dropped else prefix
            if head not in lexicon.BACKGROUND_WORDS or previous not in ("", ","):  # "a snowy owl" is a subject
                previous = head or prefix[-1]
        while result.words and result.words[0] in (",", "and", "of"):  # left over from a dropped phrase
            del result.words[0]
        if result.mentions and not any(mention.kind in HAIRSTYLES for mention in result.mentions):
            person_words = lexicon.PERSON_MODIFIERS | lexicon.PERSON_FEATURES
            if any(get_asset_spec(mention.kind).style == "figure" for mention in result.mentions):
                person_words -= lexicon.CLOTHING_WORDS
            result.inert_words += [word for word in result.words if word in person_words]
        inert = {*result.inert_words, *lexicon.INERT_WORDS}
        result.inert_words = [word for word in dict.fromkeys(words) if word in inert and self._is_known(word)]
        self._add_place(result)
        return result

    def _rewrite_words(self, words: Sequence[str], result: ParsedPrompt) -> Iterator[str]:
        """Read "waves" after a noun as a verb, and a lone "family" as its members. "A duck family" is not people."""
        for previous, word, following in zip(["", *words], words, [*words[1:], ""], strict=False):
            if previous in self._singulars:
                yield lexicon.VERB_HOMOGRAPHS.get(word, word)
            elif word in lexicon.COLLECTIVE_NOUNS and following != "of" and not self._is_known(word):
                result.expanded_words.add(word)
                yield from lexicon.COLLECTIVE_NOUNS[word].split()
            else:
                yield word

    def _add_place(self, result: ParsedPrompt) -> None:
        """Without a location, append the habitat of the first mention that has one."""
        habitats = [lexicon.HABITAT_BY_KIND.get(mention.kind, "") for mention in result.mentions]
        habitat = next((phrase for phrase in habitats if phrase and self._is_known(phrase)), "")
        if not result.has_location and not _find_place(result.words):
            result.words += habitat.split()
            result.background_words += (habitat or lexicon.DEFAULT_LOCATION).split()
        result.place = _find_place(result.words)

    def _is_known(self, phrase: str) -> bool:
        return all(word in self._known_words for word in phrase.split())

    def _split_phrases(self, words: Sequence[str]) -> Iterator[_Phrase]:
        prefix: list[str] = []
        padded = ["", *self._join_compounds(words), "", ""]
        for index, word in enumerate(padded[1:-2], start=1):
            last, following = prefix[-1] if prefix else "", padded[index + 1]
            is_prefix = word in lexicon.DETERMINERS or word in lexicon.MODIFIERS or not self._is_known(word)
            joins_modifiers = word in (",", "and") and {last, following} <= lexicon.MODIFIERS
            if word == "baby":  # "a baby elephant"
                is_prefix = following in self._nouns or word not in self._nouns
            elif word in self._nouns and is_prefix:  # "orange"
                is_prefix = padded[index - 1] in PREDICATE_MARKERS or self._continues_phrase(*padded[index + 1 :][:2])
            is_new_phrase = word in lexicon.DETERMINERS and not set(prefix) <= LEADING_WORDS
            if word in lexicon.ACTION_WORDS and not prefix and padded[index - 1] in self._nouns and is_prefix:
                yield _Phrase([word], "")  # in "a wolf chasing pigs", it is the wolf that runs
            elif is_new_phrase or (self._is_verb(word) and not self._is_known(last)):  # "a red yak chasing dogs"
                yield _Phrase(prefix, "")
                prefix = [word]
            elif is_prefix or joins_modifiers or (last, word) == ("pair", "of"):
                prefix.append(word)
            else:
                if word in lexicon.CONNECTORS and prefix:
                    yield _Phrase(prefix, "")
                yield _Phrase([] if word in lexicon.CONNECTORS else prefix, word)
                prefix = []
        if prefix:
            yield _Phrase(prefix, "")

    def _join_compounds(self, words: Sequence[str]) -> Iterator[str]:
        """Yield a noun of several words, such as "teddy bear", as one."""
        index = 0
        while index < len(words):
            spans = (words[index : index + length] for length in range(self._max_noun_length, 1, -1))
            span = next((span for span in spans if " ".join(span) in self._nouns), [words[index]])
            yield " ".join(span)
            index += len(span)

    def _is_verb(self, word: str) -> bool:
        return word in lexicon.ACTION_WORDS or (word.endswith("ing") and not self._is_known(word))

    def _continues_phrase(self, word: str, following: str) -> bool:
        """Whether `word` shows that the word before it is an adjective, as in "an orange cat"."""
        if word in (",", "and"):
            return following in lexicon.COLOR_WORDS
        if self._is_verb(word):
            return False
        groups = self._nouns, lexicon.MODIFIERS, lexicon.PERSON_FEATURES, lexicon.BACKGROUND_WORDS
        return not self._is_known(word) or any(word in group for group in groups)

    def _add_phrase(self, result: ParsedPrompt, prefix: list[str], head: str, previous: str) -> None:
        result.words += [*filter(self._is_known, prefix), *head.split()]
        modifiers = [word for word in prefix if word in lexicon.MODIFIERS and self._is_known(word)]
        counts = [lexicon.COUNTS[word] for word in prefix if word in lexicon.COUNTS]
        # "The trees" are a forest, but "a tree" and "three trees" are instances.
        is_mass = head in lexicon.BACKGROUND_WORDS and head not in self._singulars and not counts
        if (kind := self._nouns.get(head)) and not is_mass and (previous, head) != ("at", "home"):
            is_single = head in self._singulars and (head not in self._plurals or "the" in prefix)
            count = counts[-1] if counts else 1 if is_single else None
            if result.mentions and not prefix and not result.mentions[-1].suffix:  # "a pirate ship" is only a ship
                modifier = result.mentions.pop()
                prefix, count = modifier.prefix, modifier.max_count if is_single or modifier.max_count != 1 else None
                result.inert_words.append(previous)
            result.mentions.append(Mention(kind, count, head not in lexicon.GENERIC_NOUNS, prefix))
            result.inert_words += [word for word in modifiers if not _applies_to_kind(word, kind)]
        elif head in lexicon.BACKGROUND_WORDS:
            result.has_background = True
            result.background_words += [previous] if previous in lexicon.CONNECTORS else []
            result.background_words += [*filter(self._is_known, prefix), head]
            result.has_location |= head in lexicon.LOCATION_WORDS
            # "dark" also describes an object or a feature, to which its other modifiers then belong.
            groups = [group for group in lexicon.BACKGROUND_GROUPS if head in group or head == "dark"]
            unmatched = [word for word in modifiers if not any(word in group for group in groups)]
            result.inert_words += [word for word in unmatched if head != "dark" and not word.endswith("ing")]
        elif head in lexicon.NOUN_WORDS and head not in lexicon.CONNECTORS:
            result.inert_words.append(head)
        elif not any(head in words for words in (lexicon.CONNECTORS, lexicon.PERSON_FEATURES, lexicon.NEUTRAL_WORDS)):
            result.has_learned_words = True

    def _add_headless_phrase(self, result: ParsedPrompt, words: list[str], previous: str) -> None:
        """Keep a predicate, as in "a girl in red" or "a boy waving". Drop a phrase whose noun is unknown or negated."""
        is_noun_phrase = not lexicon.DETERMINERS.isdisjoint(words) or not lexicon.NEGATIONS.isdisjoint(words)
        kept = [] if is_noun_phrase else [word for word in words if self._is_known(word)]
        if any(not self._is_known(word) and not word.endswith("ing") for word in words):
            kept = [word for word in kept if word.endswith("ing") and previous in self._nouns]
        kept = [word for word in kept if word != "baby"]  # for a model that has it only as a size
        result.inert_words += [word for word in words if word in lexicon.MODIFIERS and word not in kept]
        for color in lexicon.OBJECT_ONLY_COLORS.intersection(kept):
            if not any(lexicon.is_recolorable(mention.kind, color) for mention in result.mentions):
                result.inert_words.append(color)
        while not kept and result.words and result.words[-1] in lexicon.CONNECTORS:
            del result.words[-1]
        result.words += kept


def _find_place(words: Sequence[str]) -> str:
    text = f" {' '.join(words)} "
    return next((name for name, phrases in lexicon.PLACE_PHRASES.items() if any(f" {x} " in text for x in phrases)), "")


def _applies_to_kind(modifier: str, kind: str) -> bool:
    if modifier in lexicon.COLOR_WORDS:
        return lexicon.is_recolorable(kind, modifier)
    if modifier in lexicon.PERSON_MODIFIERS or modifier in lexicon.HAIR_AND_SKIN_MODIFIERS:
        return kind in HAIRSTYLES
    return modifier not in lexicon.BACKGROUND_MODIFIERS
