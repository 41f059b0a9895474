"""Instance attributes, such as kind, color and facing direction. Users know a set of them as a `look`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from scenewright.errors import ScenewrightError, format_error
from scenewright.scene.layers import SegmentationMaps

MAX_ATTRIBUTES = 32
MAX_ATTRIBUTE_LENGTH = 100  # characters in an attribute name or value
MAX_VALUES = 1024  # per attribute: a model has embeddings for each value

Attributes = Mapping[str, str]  # attribute name -> value
InstanceAttributes = Mapping[int, Attributes]  # by instance ID
AttributeVocabulary = dict[str, tuple[str, ...]]  # attribute name -> possible values

AttributeString = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=MAX_ATTRIBUTE_LENGTH)
]
ValidatedAttributes = Annotated[dict[AttributeString, AttributeString], Field(max_length=MAX_ATTRIBUTES)]

# An instance with this attribute is the mirror image of one without it.
MIRRORED_ATTRIBUTE = ("facing", "right")
# An instance with this attribute is drawn behind all without it, although its mask may cover theirs.
BEHIND_ATTRIBUTE = ("depth", "behind")

_ATTRIBUTES_ADAPTER = TypeAdapter(ValidatedAttributes)


class CanvasScene(NamedTuple):
    """A scene on a model's canvas."""

    layers: SegmentationMaps
    attributes: InstanceAttributes


def build_attribute_vocabulary(instance_attributes: Iterable[Attributes]) -> AttributeVocabulary:
    return sort_attribute_vocabulary(Counter(pair for attributes in instance_attributes for pair in attributes.items()))


def sort_attribute_vocabulary(pair_counts: Counter[tuple[str, str]]) -> AttributeVocabulary:
    """Group (name, value) pairs by name, most frequent name first: the order in which a layout model samples them."""
    pairs, name_counts = sorted(pair_counts), Counter[str]()
    for (name, _), count in pair_counts.items():
        name_counts[name] += count
    vocabulary = {name: tuple(value for key, value in pairs if key == name) for name, _ in name_counts.most_common()}
    if len(vocabulary) > MAX_ATTRIBUTES:
        raise ScenewrightError(f"the looks have {len(vocabulary)} attribute names; the limit is {MAX_ATTRIBUTES}")
    for name, values in vocabulary.items():
        if len(values) > MAX_VALUES:
            raise ScenewrightError(f"the attribute {name!r} has {len(values)} values; the limit is {MAX_VALUES}")
    return vocabulary


def validate_attributes(attributes: Attributes) -> Attributes:
    """Return `attributes` in lower case, with surrounding whitespace stripped."""
    try:
        return _ATTRIBUTES_ADAPTER.validate_python(attributes)
    except ValidationError as error:
        raise ScenewrightError(f"look must map names to values, as in colour: red; {format_error(error)}") from error
