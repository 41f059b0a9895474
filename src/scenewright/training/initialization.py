"""The initial model of a run: a new one that is sized for the dataset, or a pretrained one with resized embeddings."""

from dataclasses import replace
from typing import NamedTuple

from scenewright.data.dataset import Dataset
from scenewright.data.statistics import DatasetStatistics
from scenewright.data.subsets import remap_dataset_classes
from scenewright.errors import ScenewrightError, warn
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.make_a_scene.instance_conditioning import create_instance_conditioner
from scenewright.networks.config import AspectRange, MakeASceneConfig
from scenewright.scene.io.categories import extend_classes
from scenewright.text.bpe import BpeTokenizer
from scenewright.training.recipe import Recipe
from scenewright.training.resize_embeddings import resize_embeddings

MAX_DRAWING_SAMPLE_COUNT = 20_000
MAX_NEW_SQUARE_KINDS = 100


class InitialState(NamedTuple):
    """`data` uses the model's class list. `frozen_stages` are the tokenizer stages that need not run."""

    components: MakeASceneComponents
    data: Dataset
    frozen_stages: tuple[str, ...]


def initialize_from_scratch(recipe: Recipe, data: Dataset, statistics: DatasetStatistics) -> InitialState:
    tokenizer = BpeTokenizer.train(statistics.word_counts, recipe.text_vocab_size)
    labels = range(len(data.classes)) if recipe.include_all_classes else statistics.labels
    config = MakeASceneConfig(
        architecture=recipe.architecture,
        text_vocab_size=tokenizer.bpe.get_vocab_size(),
        labels=tuple(labels),
        thing_labels=tuple(label for label in labels if data.classes[label].thing),
        attribute_vocabulary=statistics.attribute_vocabulary if recipe.architecture.layout_model else {},
    )
    config = config.model_copy(update={"drawings": _collect_drawings(config, data)})
    return InitialState(MakeASceneComponents.from_config(config, data.classes, tokenizer), data, ())


def initialize_from_pretrained(
    base: MakeASceneComponents, recipe: Recipe, data: Dataset, statistics: DatasetStatistics
) -> InitialState:
    """Classes are matched by name."""
    config, entries = base.config, [data.classes[label] for label in statistics.labels]
    classes = extend_classes(base.classes, entries)
    new_labels = [label for entry in entries if (label := classes.get_label(entry.name)) not in config.labels]
    new_words = [word for word, _ in statistics.word_counts.most_common() if word not in base.text_tokenizer.words]
    if dropped_words := new_words[recipe.text_vocab_size :]:
        warn(f"dropped the {len(dropped_words):,} rarest of the new words, such as {', '.join(dropped_words[:10])}")
    tokenizer = base.text_tokenizer.add_words(new_words[: recipe.text_vocab_size])
    has_layout_model = config.architecture.layout_model is not None
    # VQ-SEG must be trained on a new class before it can be sampled, unless the layout model places its instances.
    stale = ["scene"] * any(not (has_layout_model and classes[label].thing) for label in new_labels)
    frozen = tuple(name for name in ("scene", "image") if name not in (*config.missing_stages, *stale))
    vocabulary = statistics.attribute_vocabulary if has_layout_model else {}
    kind_count = len({*vocabulary.get("kind", ())} - {*config.attribute_vocabulary.get("kind", ())})
    if not config.drawings and config.architecture.has_decoder_conditioning and kind_count > MAX_NEW_SQUARE_KINDS:
        raise ScenewrightError(
            f"this model draws objects in squares, and cannot learn {kind_count} new kinds in other boxes;"
            " start from storybook instead, with a subdirectory for each of your characters"
        )
    # A photo model's new class starts as its fallback class, such as water as sea. Drawings share too little.
    known = {} if has_layout_model else {classes[label].name: label for label in config.labels}
    sources = {label: known[classes[label].like] for label in new_labels if classes[label].like in known}
    data, added_labels = remap_dataset_classes(data, classes), list(dict.fromkeys(new_labels))
    drawings = _collect_drawings(config, data)
    components = resize_embeddings(base, classes, added_labels, vocabulary, tokenizer, sources, drawings)
    if recipe.sampling:
        architecture = config.architecture.model_copy(update={"sampling": recipe.sampling})
        components = replace(components, config=components.config.model_copy(update={"architecture": architecture}))
    return InitialState(components, data, frozen)


def _collect_drawings(config: MakeASceneConfig, data: Dataset) -> dict[str, AspectRange]:
    metadata = map(data.get_metadata, range(min(len(data), MAX_DRAWING_SAMPLE_COUNT)))
    return create_instance_conditioner(config).collect_drawings(x for item in metadata for x in item.instances)
