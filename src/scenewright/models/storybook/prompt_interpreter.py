"""What a prompt means to one model, whose kinds, poses and words may be fewer or more than the catalog's."""

from collections.abc import Mapping, Sequence
from itertools import chain

from scenewright.data.storybook.catalog import HAIRSTYLES, AssetSpec, get_asset_spec, list_attribute_names, list_poses
from scenewright.models.storybook.boxes.drawing_cells import find_drawing
from scenewright.models.storybook.contacts import is_behind_anchor
from scenewright.models.storybook.kinds import KIND_ATTRIBUTE, KIND_CLASSES
from scenewright.models.storybook.lexicon import build_noun_table
from scenewright.models.storybook.placeholders import read_placeholder_facing
from scenewright.models.storybook.prompt_parser import ParsedPrompt, PromptParser
from scenewright.models.storybook.subject_matching import match_subjects
from scenewright.models.storybook.subjects import Subject, SubjectBuilder
from scenewright.networks.config import MakeASceneConfig
from scenewright.scene.attributes import BEHIND_ATTRIBUTE, Attributes, InstanceAttributes
from scenewright.scene.classes import ClassList
from scenewright.scene.instance_geometry import InstanceGeometry
from scenewright.text.bpe import BpeTokenizer, split_words

LYING_ASPECT_RATIO = 1.25  # a figure in a wider box lies down

Instances = Mapping[int, InstanceGeometry]


class PromptInterpreter:
    """A model without `config.drawings` draws only squares, so it has no contacts, props or poses of animals."""

    def __init__(self, config: MakeASceneConfig, classes: ClassList, tokenizer: BpeTokenizer) -> None:
        self._config, self._classes, self._tokenizer = config, classes, tokenizer
        class_names = [classes[label].name for label in config.thing_labels]
        # A custom character has a class of its own, whose name is also its noun and its kind.
        custom = {*class_names} - {*chain(*KIND_CLASSES.values())}
        self._assets = {
            kind: AssetSpec("", (kind,), (kind,)) if kind in custom else get_asset_spec(kind)
            for kind in config.attribute_vocabulary.get(KIND_ATTRIBUTE, ())
        }
        class_nouns = {" ".join(split_words(name)): name for name in class_names}
        custom_nouns = {noun: name for noun, name in class_nouns.items() if name in custom}
        self.kind_by_noun = class_nouns | build_noun_table(self._assets) | custom_nouns
        self._parser = PromptParser(tokenizer.words, self.kind_by_noun)
        self.attribute_names: dict[str | None, set[str]] = {}  # for `LayoutSampler`
        if config.drawings and (kinds := self._assets.keys() & KIND_CLASSES.keys() - custom):
            self.attribute_names = {None: {KIND_ATTRIBUTE}, **{kind: list_attribute_names(kind) for kind in kinds}}

    def parse_prompt(self, text: str) -> ParsedPrompt | None:
        """Return None for a model that was not trained on the storybook's captions."""
        if self._assets.keys().isdisjoint(KIND_CLASSES):
            return None
        return self._parser.parse(self._tokenizer.normalize_words(text))

    def build_subjects(self, parsed: ParsedPrompt) -> tuple[list[Subject], set[str]]:
        """Also return the words that had an effect."""
        builder = SubjectBuilder(self._assets, self._list_poses)
        return builder.build_subjects(parsed, bool(self._config.drawings)), builder.effective_words

    def list_missing_subjects(self, parsed: ParsedPrompt, instances: Instances) -> list[Subject]:
        subjects = self.build_subjects(parsed)[0]
        present = self._match_subjects(subjects, instances, {}).values()
        kinds = {subject.kind for subject in present}
        return [item for item in subjects if item not in present and not (item.is_optional and item.kind in kinds)]

    def get_aspect_ratio(self, subject: Subject) -> float:
        attributes = {**subject.defaults, **subject.attributes, KIND_ATTRIBUTE: subject.kind}
        return self._config.drawings[key][1] if (key := find_drawing(self._config, 0, attributes)) else 1

    def assign_attributes(self, parsed: ParsedPrompt, instances: Instances, preferred: InstanceAttributes) -> Instances:
        """Add the attributes that the prompt or a mask determines. The layout model samples the others."""
        matches, assigned = self._match_subjects(self.build_subjects(parsed)[0], instances, preferred), {}
        for key, instance in instances.items():
            subject, preference = matches.get(key), preferred.get(key, {})
            stated = subject.attributes if subject else {}
            kind = {**preference, **stated, **instance.attributes}.get(KIND_ATTRIBUTE, "")
            if not kind and not parsed.has_learned_words:  # a kind that the class only represents must be named
                kind = self.kind_by_noun.get(self._classes[instance.label].name, "")
                kind = "" if kind in HAIRSTYLES else kind
            implied = self._infer_attributes(instance, kind, subject)
            if preference.get(KIND_ATTRIBUTE) == kind:  # a mention may contradict the other preferences
                kept_names = {*implied, BEHIND_ATTRIBUTE[0]} if subject else preference.keys()
                implied |= {name: value for name, value in preference.items() if name in kept_names}
            known = filter(self._is_known, {KIND_ATTRIBUTE: kind, **implied, **stated}.items())
            assigned[key] = instance._replace(attributes={**dict(known), **instance.attributes})
        return assigned

    def _infer_attributes(self, instance: InstanceGeometry, kind: str, subject: Subject | None) -> dict[str, str]:
        implied = dict(subject.defaults) if subject and subject.kind == kind else {}
        style = self._assets[kind].style if kind in self._assets else "figure"
        if style != "frontal" and (facing := read_placeholder_facing(instance.shape_mask)):
            implied["facing"] = facing
        else:  # an outline may show another pose
            implied.pop("pose", None)
        if subject and is_behind_anchor(subject):
            implied.update([BEHIND_ATTRIBUTE])
        if self._config.drawings and style == "figure" and instance.width > LYING_ASPECT_RATIO * instance.height:
            implied["pose"] = "sleeping"
        return implied

    def _is_known(self, pair: tuple[str, str]) -> bool:
        return pair == BEHIND_ATTRIBUTE or pair[1] in self._config.attribute_vocabulary.get(pair[0], ())

    def _list_poses(self, kind: str) -> list[str]:
        poses = list_poses(kind) if kind in HAIRSTYLES or self._config.drawings else ()
        return [pose for pose in poses if self._is_known(("pose", pose))]

    def _match_subjects(
        self, subjects: Sequence[Subject], instances: Instances, preferred: InstanceAttributes
    ) -> dict[int, Subject]:
        keys = sorted(instances, key=lambda key: instances[key].center_x)
        class_names = {key: self._classes[instances[key].label].name for key in keys}
        fixed: dict[int, Attributes] = {key: instances[key].attributes for key in keys}
        return match_subjects(subjects, class_names, fixed, preferred)
