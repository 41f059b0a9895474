"""Resizes a trained model for additional classes, attributes and words, and preserves its learned weights."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import torch

from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks.config import AspectRange
from scenewright.networks.parameter_groups import KeyedParameter, collect_parameter_groups
from scenewright.networks.segmenter import BOX_SIDE_COUNT
from scenewright.scene.attributes import AttributeVocabulary
from scenewright.scene.classes import ClassList
from scenewright.text.bpe import BpeTokenizer


def _list_keyed_parameters(components: MakeASceneComponents) -> Iterator[KeyedParameter]:
    """Yield every parameter whose shape depends on the classes, attributes or words."""
    config, transformer, tokenizer = components.config, components.transformer, components.scene_tokenizer
    words, labels = [("word", index) for index in range(config.text_vocab_size)], config.labels
    channels = [*labels, *(("other", index) for index in range(config.scene_channels - len(labels)))]
    yield from (KeyedParameter(weight, words) for weight in (transformer.text.embedding, transformer.text.logits))
    yield KeyedParameter(tokenizer.encoder.stem.weight, channels, axis=1)
    interleaved = config.architecture.scene_tokenizer.backbone.kind != "conv"  # `pixel_shuffle` takes blocks
    yield from (KeyedParameter(weight, channels, 0, interleaved) for weight in tokenizer.decoder.head.parameters())
    if features := transformer.features:
        yield KeyedParameter(features.word_embedding.weight, words)
        yield KeyedParameter(features.hint.stem.weight, labels, axis=1)
        yield KeyedParameter(features.scene.stem.weight, channels, axis=1)
    modules: list[Any] = [module for network in components.networks.values() for module in network.modules()]
    for module in modules:
        if hasattr(module, "list_keyed_parameters"):
            yield from module.list_keyed_parameters(config)
    if components.segmenter:
        head, outputs = components.segmenter.head, [*(("side", side) for side in range(BOX_SIDE_COUNT)), *labels]
        yield from (KeyedParameter(weight, outputs, interleaved=True) for weight in head.decoder.head.parameters())
        pairs = [(name, value) for name, values in config.attribute_vocabulary.items() for value in (None, *values)]
        yield from (KeyedParameter(weight, [None, *pairs]) for weight in head.trait_logits.parameters())


@torch.no_grad()
def resize_embeddings(
    base: MakeASceneComponents,
    classes: ClassList,
    labels: Sequence[int],
    attributes: AttributeVocabulary,
    tokenizer: BpeTokenizer,
    sources: Mapping[int, int] = MappingProxyType({}),
    drawings: Mapping[str, AspectRange] = MappingProxyType({}),
) -> MakeASceneComponents:
    """Add the `labels`, `attributes` and `drawings` that `base` lacks.

    `classes` and `tokenizer` must extend those of `base`. `sources` maps a new label to one of `base`, whose weights it
    starts with.
    """
    config, known = base.config, base.config.attribute_vocabulary
    new_labels = [label for label in labels if label not in config.labels]
    merged = {name: (*known.get(name, ()), *attributes.get(name, ())) for name in {**known, **attributes}}
    fields = {
        "text_vocab_size": tokenizer.bpe.get_vocab_size(),
        "labels": (*config.labels, *new_labels),
        "thing_labels": (*config.thing_labels, *(label for label in new_labels if classes[label].thing)),
        "attribute_vocabulary": {name: tuple(dict.fromkeys(values)) for name, values in merged.items()},
        "drawings": config.drawings | {key: value for key, value in drawings.items() if key not in config.drawings},
        "outline_roughness": {} if new_labels else config.outline_roughness,  # other data may have exact masks
    }
    resized = MakeASceneComponents.from_config(config.model_copy(update=fields), classes, tokenizer)
    embeddings = {x for network in resized.networks.values() for x in collect_parameter_groups(network).embeddings}
    copied = set()
    for old, new in zip(_list_keyed_parameters(base), _list_keyed_parameters(resized), strict=True):
        # New embedding rows stay random. Other new rows are the mean of the old, so they never have the top logit.
        if new.weight not in embeddings:
            new.view_by_key()[:] = old.view_by_key().mean(0)
        indices = {key: index for index, key in enumerate(new.keys)}
        new.view_by_key()[[indices[key] for key in old.keys]] = old.view_by_key()
        for label, source in sources.items():
            if label in indices and source in indices:
                new.view_by_key()[indices[label]] = new.view_by_key()[indices[source]]
        copied.add(new.weight)
    for name, network in resized.networks.items():
        updated = {key: weight for key, weight in network.named_parameters() if weight in copied}
        network.load_state_dict(base.networks[name].state_dict() | updated)
    return resized
